"""Parsing CSV records."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from headrace._kernel import apply
from headrace._record_defaults import as_hints, as_list


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: Iterable[str] | str = "",
    select_cols: Sequence[int] | None = None,
) -> Any:
    """The cells of one CSV record as a tuple, or of a batch of records as a tuple of arrays.

    Args:
        records: `bytes` or `str`, or an array of them.
        record_defaults: For each cell a type, or a value that sets the type and stands in for an
            empty cell. Python numbers are int64 and float64.
        field_delim: The character between cells.
        use_quote_delim: Whether double quotes enclose cells.
        na_value: Text, or a list of it, that stands for an empty cell.
        select_cols: The positions to read, in ascending order. By default all.
    """
    return apply(
        "decode_csv",
        records,
        record_defaults=as_hints(list(record_defaults)),
        field_delim=field_delim,
        use_quote_delim=use_quote_delim,
        na_value=as_list(na_value),
        select_cols=as_list(select_cols),
    )
