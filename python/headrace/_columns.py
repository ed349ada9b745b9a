"""Turns what `from_tensor_slices` is given into a nest of arrays."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace import _arrow, _nest
from headrace._errors import DataError, WrongTypeError
from headrace._native import ArrowData
from headrace._values import as_array, list_as_array

_KNOWN = ("headrace", "pandas", "polars", "pyarrow")
_NUMBERS = (bool, int, float, np.bool_, np.number)


def as_columns(data: Any, path: str = "") -> Any:
    library = type(data).__module__.partition(".")[0]
    if isinstance(data, tuple):
        return _nest.rebuild(data, [as_columns(x, f"{path}[{i}]") for i, x in enumerate(data)])
    if library == "pyarrow" and hasattr(data, "column_names"):
        data = _by_name(data.column_names, data.columns)
    elif library in ("pandas", "polars") and hasattr(data, "columns"):
        data = _by_name(list(data.columns), [data[name] for name in data.columns])
    elif _arrow.is_hugging_face(data):
        data = _arrow.from_hugging_face(data)
    elif hasattr(data, "__arrow_c_stream__") and library not in _KNOWN:
        data = ArrowData(data)
    elif library == "pyarrow" and hasattr(data, "read_all"):
        return as_columns(data.read_all(), path)
    if isinstance(data, ArrowData) and (named := data.columns()):
        data = _by_name(*map(list, zip(*named, strict=True)))
    if isinstance(data, Mapping):
        columns = _by_name(list(data), list(data.values()))
        return {name: as_columns(x, f"{path}[{name!r}]") for name, x in columns.items()}
    where = f"from_tensor_slices: {f'column {path}' if path else 'the data'}"
    arrow = data if isinstance(data, ArrowData) else _arrow.as_column(data)
    if arrow is None:
        return _as_column(data, where)
    arrow.check()
    return arrow


def _by_name(names: list[Any], columns: list[Any]) -> dict[str, Any]:
    by_name = dict(zip(map(str, names), columns, strict=True))
    if len(by_name) < len(names):
        raise DataError(f"from_tensor_slices: column names repeat in {names}. Rename them.")
    return by_name


def _as_column(data: Any, where: str) -> np.ndarray[Any, Any]:
    # Their conversion to NumPy would turn a missing value into NaN, or unmask it.
    if hasattr(data, "has_nulls") and data.has_nulls():
        data = data.to_list()
    elif isinstance(nulls := getattr(data, "null_count", 0), int) and nulls:
        data = data.to_pylist()
    elif _has_masked_cells(data):
        data = data.tolist()
    if isinstance(data, (list, range)):
        data = list_as_array(list(data))
        return _as_cells(data, where) if isinstance(data, list) else data
    array = as_array(data)
    if array.ndim == 0:
        raise WrongTypeError(
            f"{where} is a single {type(data).__name__}, which has no rows. Pass an array or a "
            "list, or use from_tensors for one element."
        )
    if array.dtype.kind == "O":
        return _as_cells(array.ravel().tolist(), where, array.shape)
    if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16":
        return array
    return np.fromiter(array, object, len(array))


def _has_masked_cells(data: Any) -> bool:
    if isinstance(data, np.ndarray):
        return bool(np.any(getattr(data, "mask", False)))
    dtype = getattr(data, "dtype", None)
    return hasattr(dtype, "na_value") and bool(getattr(data, "hasnans", False))


def _kind(cell: Any) -> str:
    if cell is None or type(cell).__name__ in ("NAType", "NaTType"):
        return "missing"
    if isinstance(cell, _NUMBERS):
        return "a number"
    if isinstance(cell, (list, np.ndarray)):
        return "a list"
    return "text" if isinstance(cell, (str, bytes)) else "an object"


def _as_cells(
    cells: list[Any], where: str, shape: tuple[int, ...] | None = None
) -> np.ndarray[Any, Any]:
    """Cells of one kind, as numbers if they are that. Lists of unequal length stay apart."""
    shape = shape or (len(cells),)
    kinds = [_kind(cell) for cell in cells]
    if len(set(kinds)) > 1:
        # pandas marks a missing cell of any kind with NaN.
        has_others = bool(set(kinds) - {"a number", "missing"})
        pairs = zip(kinds, cells, strict=True)
        kinds = ["missing" if has_others and k == "a number" and c != c else k for k, c in pairs]
        usual = next(kind for kind in kinds if kind != "missing")
        odd = next(index for index, kind in enumerate(kinds) if kind != usual)
        raise DataError(
            f"{where}, row {np.unravel_index(odd, shape)[0]}: the cell is {kinds[odd]} "
            f"({cells[odd]!r:.80}), but other cells are {usual}. Fill or drop that row, or convert "
            "the column to one type."
        )
    if kinds and kinds[0] in ("a number", "a list"):
        array = list_as_array(cells)
        if isinstance(array, np.ndarray):
            return array.reshape(shape + array.shape[1:])
    return np.fromiter(cells, object, len(cells)).reshape(shape)
