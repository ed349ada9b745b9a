"""A hash of the data behind a `from_source` object, by which a saved state knows it again.

Only its columns count: the lists, arrays and tables that have one entry for each item. Its other
fields, such as an epoch or a transform, may well differ when a job resumes. So may its folders.
"""

from __future__ import annotations

import hashlib
import os
import sys
from collections.abc import Iterator, Sized
from typing import Any

import numpy as np

from headrace._compiler.analysis.reads import Written

_MOST_ROWS = 1 << 14
"""A longer column is sampled evenly, and so is a larger array."""
_MOST_BYTES = 1 << 24
_DEEPEST = 4


def columns_digest(source: Any, written: Written) -> str:
    digest = hashlib.sha256()
    for column in _columns(source, None, written, _DEEPEST):
        digest.update(_text_of(column, _DEEPEST).encode(errors="replace"))
    return digest.hexdigest()[:16]


def _is_table(value: Any) -> bool:
    return type(value).__module__.split(".")[0] in ("pandas", "polars", "pyarrow")


def _is_array(value: Any) -> bool:
    return isinstance(value, (np.ndarray, getattr(sys.modules.get("torch"), "Tensor", ())))


def _columns(value: Any, length: int | None, written: Written, depth: int) -> Iterator[Any]:
    """Those of `length`, and those of any source that `value` wraps, as a `Subset` does."""
    if (id(value), None) in written or depth < 0:
        return
    is_array = _is_array(value) and value.ndim > 0
    if (
        is_array
        or isinstance(value, list | tuple | range)
        or (_is_table(value) and isinstance(value, Sized))
    ):
        if length in (None, len(value)):
            yield value
        elif isinstance(value, list | tuple) and len(value) <= _MOST_ROWS:
            for part in value:
                if not isinstance(part, list | tuple | dict):
                    yield from _columns(part, length, written, depth - 1)
    elif isinstance(value, dict):
        for name in sorted(key for key in value if isinstance(key, str))[:_MOST_ROWS]:
            yield from _columns(
                value[name], len(value) if length is None else length, written, depth - 1
            )
    elif isinstance(value, Sized) and hasattr(value, "__getitem__") and hasattr(value, "__dict__"):
        for name, field in sorted(vars(value).items()):
            if (id(value), name) not in written:
                yield from _columns(field, len(value), written, depth - 1)


def _text_of(value: Any, depth: int) -> str:
    if isinstance(value, str | os.PathLike):
        text = os.fspath(value)
        return str(text if " " in str(text) and not os.path.isabs(text) else os.path.basename(text))
    if isinstance(value, int | float | np.generic | range) or value is None:
        return repr(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value[:_MOST_ROWS]).hexdigest()
    is_whole = depth == _DEEPEST
    if _is_array(value):
        return _array_text(value, _MOST_BYTES if is_whole else 1024, depth)
    if isinstance(value, dict) and depth > 0:
        return _text_of(list(value.values()), depth)
    if not (isinstance(value, list | tuple) or (is_whole and _is_table(value))) or depth <= 0:
        return ""
    step = max(1, len(value) // (_MOST_ROWS if is_whole else 16))
    if _is_table(value):
        value, step = _rows_of(value, max(step, len(value) // 1024)), 1
    return ",".join(_text_of(item, depth - 1) for item in value[::step])


def _array_text(array: Any, most_bytes: int, depth: int) -> str:
    if array.ndim:
        array = array[:: max(1, array.nbytes // most_bytes)]
    if not isinstance(array, np.ndarray):
        array = (
            array.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        )
    if array.dtype.kind in "OUT":
        return _text_of(array.ravel().tolist(), depth)
    return hashlib.sha256(array.tobytes()).hexdigest()


def _rows_of(table: Any, step: int) -> list[Any]:
    if hasattr(table, "to_pylist"):
        return [table.slice(row, 1).to_pylist()[0] for row in range(0, len(table), step)]
    return (
        list(np.asarray(getattr(table, "iloc", table)[::step], object).tolist())
        if hasattr(table, "__getitem__")
        else []
    )
