"""The arguments that describe a table's columns, as the engine takes them."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from headrace._errors import PipelineError
from headrace._values import as_dtype

_TEXT_TYPES = {"U": "str", "T": "str", "S": "bytes", "O": "object"}


def as_list(items: Any) -> list[Any] | None:
    """One name or position, or any collection of them."""
    if items is None:
        return None
    if isinstance(items, str) or not isinstance(items, Iterable):
        return [items]
    return sorted(items) if isinstance(items, (set, frozenset)) else list(items)


def as_hints(record_defaults: Any, *, nested: bool = False) -> list[dict[str, Any]]:
    """One hint for each entry. If columns may be `nested`, a list or a dict under a name is that
    column's default."""
    entries: Iterable[tuple[Any, Any]]
    # In a list, a Python number sets the type too, as a NumPy scalar does.
    python_numbers = False
    if record_defaults is None:
        entries = []
    elif isinstance(record_defaults, Mapping):
        entries = record_defaults.items()
    elif isinstance(record_defaults, (list, tuple)) or getattr(record_defaults, "ndim", 0) == 1:
        entries, python_numbers = enumerate(record_defaults), True
    else:
        entries = [(None, record_defaults)]
    hints = []
    for column, entry in entries:
        if nested and isinstance(column, str) and _is_nested(entry):
            hints.append({"column": column, "default": _fill(entry)})
            continue
        hints.append({"column": column, **_hint(entry, python_numbers)})
        if column is None and isinstance(entry, (str, bytes, int, float, np.generic)):
            # One default for all columns goes to those that it suits, and changes no type.
            hints[-1].pop("dtype", None)
    return hints


def _is_nested(entry: Any) -> bool:
    if isinstance(entry, Mapping):
        return not entry or not entry.keys() <= {"dtype", "default"}
    return isinstance(entry, (list, tuple)) or (isinstance(entry, np.ndarray) and entry.ndim > 0)


def _fill(entry: Any) -> Any:
    if isinstance(entry, Mapping):
        return {"dict": [[key, _fill(item)] for key, item in entry.items()]}
    if _is_nested(entry):
        return {"list": list(map(_fill, entry))}
    if "default" not in (hint := _hint(entry, python_numbers=False)):
        raise PipelineError(f"record_defaults: {entry!r} is a type, not a value")
    return hint["default"]


def _hint(entry: Any, python_numbers: bool) -> dict[str, Any]:
    if isinstance(entry, Mapping):
        # The engine's own form, as `headrace inspect --json` gives it.
        return dict(entry)
    if entry is None:
        return {"default": "none"}
    if isinstance(entry, (type, np.dtype)) or hasattr(entry, "as_numpy_dtype"):
        return {"dtype": _type_name(as_dtype(entry))}
    if isinstance(entry, (str, bytes)):
        text = entry if isinstance(entry, str) else entry.decode()
        return {"dtype": "str" if isinstance(entry, str) else "bytes", "default": {"text": text}}
    # `tf.data` writes a default as `[0.0]`, and a column without one as `[]`.
    if isinstance(entry, (list, tuple)) and len(entry) == 1:
        return _hint(entry[0], python_numbers)
    array = np.asarray(entry)
    if array.size == 0:
        return {"dtype": _type_name(array.dtype)}
    if array.size == 1 and isinstance(array.item(), (str, bytes)):
        return _hint(array.item(), python_numbers)
    if array.size > 1 or not isinstance(array.item(), (int, float)):
        raise PipelineError(f"record_defaults: {entry!r} is neither a type nor one value")
    hint: dict[str, Any] = {"default": {"number": repr(array.item())}}
    if python_numbers or type(entry) not in (int, float):
        hint["dtype"] = _type_name(array.dtype)
    return hint


def _type_name(dtype: np.dtype[Any]) -> str:
    return _TEXT_TYPES.get(dtype.kind, dtype.name)
