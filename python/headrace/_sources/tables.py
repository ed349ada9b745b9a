"""Files whose records are dicts: CSV, JSON Lines, Parquet, Arrow and WebDataset."""

from __future__ import annotations

import os
import types
from collections.abc import Callable, Iterable
from typing import Any, Literal

from headrace._core import build
from headrace._dataset import Dataset
from headrace._errors import PipelineError
from headrace._filters import as_filter
from headrace._function import Function
from headrace._paths import as_path
from headrace._record_defaults import as_hints, as_list
from headrace._sources.records import FileDataset, Files, IndexChoice, index_folder

Columns = Iterable[str | int] | str | None


def _given(**params: Any) -> dict[str, Any]:
    """Those that are set. The others stay out of a cache's key, so older caches match."""
    return {name: value for name, value in params.items() if value is not None}


class CsvDataset(FileDataset):
    """The rows of CSV files, as dicts.

    Each column is int64, float64, bool or `str`, as the first megabyte shows. Its type then stays:
    a cell that does not fit is an error. Codes such as `007` and words such as `NA` are text.

    Args:
        files: A path, a pattern, a list of them or a dataset of them.
        record_defaults: A type, or a value for empty cells, for each column: a dict by name, a
            list in order, or one entry for all. An empty number without a default is an error.
        compression_type: `"GZIP"`, `"ZLIB"`, `"ZSTD"` or `""`. By default the contents say.
        columns: The names or positions to read. `select_cols` is the same.
        exclude_cols: The names or positions to leave out.
        header: Whether the first row holds names. By default yes, without `column_names`.
        column_names: Names for all the columns.
        field_delim: By default whichever of `,`, `;`, tab and `|` fits. With a space after it, as
            in `", "`, any spaces at the start of a cell are dropped.
        use_quote_delim: Whether double quotes enclose cells. By default they do, unless the file
            shows that they are plain text.
        escapechar: A backslash, if one escapes the quotes in a cell, as Spark writes. By default
            the first megabyte shows.
        na_value: Text, or a list of it, that marks a missing number, or text with a default.
        decimal: `"."` or `","`.
        thousands: The character between groups of digits.
        skip_rows: How many lines come before the header.
        skip_empty_rows: Whether to leave out rows that are only delimiters.
        encoding: By default UTF-8, or what a byte order mark says.
        index: As for `TFRecordDataset`.
    """

    def __init__(
        self,
        files: Files = (),
        record_defaults: Any = None,
        compression_type: str | None = None,
        *,
        columns: Columns = None,
        select_cols: Columns = None,
        exclude_cols: Columns = None,
        header: bool | None = None,
        column_names: Iterable[str] | None = None,
        field_delim: str | None = None,
        use_quote_delim: bool | None = None,
        escapechar: str | None = None,
        na_value: Iterable[str] | str = (),
        decimal: str = ".",
        thousands: str | None = None,
        skip_rows: int | None = None,
        skip_empty_rows: bool = False,
        encoding: str | None = None,
        index: IndexChoice = None,
        filenames: Files | None = None,
        buffer_size: int | None = None,
    ) -> None:
        if columns is not None and select_cols is not None:
            raise PipelineError("csv: columns and select_cols are one argument. Pass only one.")
        super().__init__(
            "csv",
            files if filenames is None else filenames,
            index,
            record_defaults=as_hints(record_defaults),
            compression_type=compression_type,
            columns=as_list(select_cols if columns is None else columns),
            exclude_cols=as_list(exclude_cols),
            header=header,
            column_names=as_list(column_names),
            field_delim=field_delim,
            use_quote_delim=use_quote_delim is None or bool(use_quote_delim),
            na_value=as_list(na_value),
            decimal=decimal,
            thousands=thousands,
            skip_rows=skip_rows,
            skip_empty_rows=skip_empty_rows,
            encoding=encoding,
            **_given(quotes_are_stated=True if use_quote_delim else None, escapechar=escapechar),
        )


class JsonLinesDataset(FileDataset):
    """The objects of JSON Lines files, as dicts.

    Every row has the keys that the first megabyte shows, with the same types. Lists are arrays. A
    key that is null or absent is `None`, or its default.

    Args:
        files: A path, a pattern, a list of them or a dataset of them.
        columns: The keys to read. Others are passed over.
        record_defaults: A type or a default for each key, as a dict, or one entry for all. The
            type `object` takes each row's value as it is.
        compression_type, encoding, index: As for `CsvDataset`.
    """

    def __init__(
        self,
        files: Files,
        columns: Columns = None,
        *,
        record_defaults: Any = None,
        compression_type: str | None = None,
        encoding: str | None = None,
        index: IndexChoice = None,
    ) -> None:
        super().__init__(
            "json_lines",
            files,
            index,
            columns=as_list(columns),
            record_defaults=as_hints(record_defaults, nested=True),
            compression_type=compression_type,
            encoding=encoding,
        )


class _KeyedDataset(FileDataset):
    """A source that gains by knowing which keys the function after it looks up."""

    def map(self, map_func: Callable[..., Any], *args: Any, **kwargs: Any) -> Dataset:
        keys = _keys_looked_up(map_func)
        if not keys or self._recipe is None or self._recipe.inputs:
            return super().map(map_func, *args, **kwargs)
        name, params, inputs, functions, values = self._recipe
        narrowed = build(name, {**params, "looked_up": keys}, inputs, functions, values)
        return narrowed.map(map_func, *args, **kwargs)

    map.__doc__ = Dataset.map.__doc__


def _keys_looked_up(function: Any) -> list[str]:
    """The keys that `function` reads, if all it does with its argument is `argument["key"]`.

    The choice is part of a saved state and can change the order of a large shuffle. So it is made
    only where every release makes it: for keys that are written in the function itself.
    """
    if not isinstance(function, types.FunctionType):
        return []
    code, keys = function.__code__, Function(function).effects().keys or []
    is_captured = bool(set(code.co_varnames[:1]) & set(code.co_cellvars))
    is_direct = set(keys) <= set(code.co_consts) and "get" not in code.co_names
    return keys if is_direct and not is_captured else []


class _ColumnDataset(_KeyedDataset):
    """A source of files that store each column apart."""

    _operator: str

    def __init__(
        self,
        files: Files,
        columns: Columns = None,
        *,
        filters: Any = None,
        record_defaults: Any = None,
        time_unit: Literal["s", "ms", "us", "ns"] | None = None,
        partitioning: Literal["hive"] | None = "hive",
        index: bool | None = None,
    ) -> None:
        if partitioning not in ("hive", None):
            raise PipelineError(f"{self._operator}: partitioning must be 'hive' or None")
        params: dict[str, Any] = {
            "columns": as_list(columns),
            "record_defaults": as_hints(record_defaults, nested=True),
            **_given(
                filters=None if filters is None else as_filter(filters),
                time_unit=time_unit,
                partitions=None if partitioning else False,
            ),
        }
        if isinstance(files, (str, bytes, os.PathLike)):
            # A file that is named alone differs from a list of one: its folders give no columns.
            params["index"], folder = index_folder(index)
            Dataset.__init__(self, self._operator, params, values=[as_path(files), folder])
        else:
            super().__init__(self._operator, files, index, **params)


class ParquetDataset(_ColumnDataset):
    """The rows of Parquet files, as dicts. Lists are arrays, structs are dicts and null is `None`.

    Every row has the columns of all the files, in a type that holds the values of all.

    Args:
        files: A path, a folder, a pattern, a list of them or a dataset of them.
        columns: The columns to read. A `map` straight after, whose function only looks up keys
            by name, chooses them by itself.
        filters: Conditions that a row must meet, as in `[("year", ">=", 2024)]`, or a list of such
            lists of which it must meet one. Files and row groups with no such row are not read.
        record_defaults: A value for the nulls of each column, as a dict, or one for all.
        time_unit: The unit that timestamps, times and durations count. By default the finest
            that any file has.
        partitioning: `None` if folders such as `year=2024` should give no columns.
        index: Whether a shuffle keeps the decoded columns in memory, which makes it a full
            permutation. By default it does if they take up to 2 GiB.
    """

    _operator = "parquet"


class ArrowDataset(_ColumnDataset):
    """The rows of Arrow IPC files and streams, Feather files, or a folder that `datasets` wrote
    with `save_to_disk`. Its rows and its arguments are those of `ParquetDataset`."""

    _operator = "arrow"


class WebDataset(_KeyedDataset):
    """The samples of tar archives, as dicts from each member's extension to its `bytes`.

    Neighbouring members with one stem are a sample. `__key__` is the stem, `__url__` the archive.

    Args:
        files: A path, a pattern such as `shard-{000..127}.tar`, a list or a dataset of them.
        columns: The keys to give, which every sample must have. `"jpg;png"` is either, as `jpg`.
        split_at: The dot at which a name's stem ends. The format's rule is the first.
        compression_type, index: As for `CsvDataset`.
    """

    def __init__(
        self,
        files: Files,
        columns: Iterable[str] | str | None = None,
        *,
        split_at: Literal["first", "last"] = "first",
        compression_type: str | None = None,
        index: IndexChoice = None,
    ) -> None:
        super().__init__(
            "webdataset",
            files,
            index,
            columns=as_list(columns),
            split_at=split_at,
            compression_type=compression_type,
        )
