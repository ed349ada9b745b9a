"""Arrow data, as `from_tensor_slices` takes it and `to_arrow` gives it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._errors import DataError, PipelineError, WrongTypeError
from headrace._native import ArrowData


def is_hugging_face(data: Any) -> bool:
    return any(cls.__module__ == "datasets.arrow_dataset" for cls in type(data).__mro__)


def from_hugging_face(dataset: Any) -> ArrowData:
    """The rows and columns that a `datasets.Dataset` shows, in its order."""
    shown = dataset.format
    if shown["type"] == "custom":
        raise PipelineError(
            "from_tensor_slices: the dataset has a transform, which its stored rows lack. "
            "Use Dataset.from_source, or pass dataset.with_format(None) and transform in map."
        )
    table = dataset.data.table
    if shown["columns"] is not None and not shown["output_all_columns"]:
        table = table.select([name for name in table.column_names if name in shown["columns"]])
    # `shuffle`, `select`, `filter` and `train_test_split` keep the table, and note rows of it.
    rows = dataset._indices
    return ArrowData(table, None if rows is None else rows.column(0).to_numpy().astype(np.int64))


def as_column(data: Any) -> ArrowData | None:
    """A pyarrow array or a Polars series as it is held, unless NumPy suits it better."""
    library = type(data).__module__.partition(".")[0]
    if library == "pyarrow" and hasattr(data, "__arrow_c_array__"):
        import pyarrow as pa

        data = pa.chunked_array([data])
    if library not in ("pyarrow", "polars") or not hasattr(data, "__arrow_c_stream__"):
        return None
    # Arrow would be given only the addresses of Python objects.
    if library == "polars" and data.dtype.is_object():
        return None
    column = ArrowData(data)
    return None if column.suits_numpy() else column


def as_reader(tables: Iterable[ArrowData], schema: Any) -> Any:
    """A `pyarrow.RecordBatchReader` of `tables`. Without a `schema`, the first one's holds."""
    import pyarrow as pa

    rest = map(pa.table, tables)
    first: Any = next(rest, None)
    if schema is None and first is None:
        raise DataError("to_arrow: the dataset is empty, so it has no columns. Pass schema=.")
    is_stated, schema = schema is not None, first.schema if schema is None else schema

    def conform(table: Any) -> Any:
        try:
            if set(table.column_names) != set(schema.names):
                raise pa.ArrowInvalid(f"its columns are {table.column_names}")
            table = table.select(schema.names)
            if not is_stated:
                # A cast alone would turn numbers into text.
                pa.unify_schemas([schema, table.schema], promote_options="permissive")
            return table.cast(schema)
        except pa.ArrowException as error:
            raise WrongTypeError(
                f"to_arrow: a batch does not fit the schema ({error}). Pass schema= with a type "
                "that holds every row."
            ) from None

    def batches(table: Any) -> Iterator[Any]:
        while table is not None:
            yield from (table if table.schema == schema else conform(table)).to_batches()
            table = next(rest, None)

    return pa.RecordBatchReader.from_batches(schema, batches(first))
