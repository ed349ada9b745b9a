"""A dataset's elements in another library's form."""

from __future__ import annotations

from typing import Any

from headrace._arrow import as_reader
from headrace._core import Core


class Exporting(Core):
    def to_arrow(self, batch_size: int = 8192, schema: Any = None) -> Any:
        """One pass over a dataset of dicts, as a `pyarrow.RecordBatchReader`.

        Numbers, strings and lists are handed over where they lie, without a copy. Arrays are
        lists, and dicts and tuples are structs.

        Args:
            batch_size: The number of rows in each record batch.
            schema: The `pyarrow.Schema` to cast them to. By default the first batch's.
        """
        return as_reader(self._then("arrow_batches", batch_size=batch_size), schema)
