"""Helps the engine with the Python objects that it does not know itself."""

from __future__ import annotations

import collections
import functools
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._errors import WrongTypeError
from headrace._native import Plan

NUMPY_SCALAR = np.generic
_MOST_AXES = 64
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)


def simplify(value: Any) -> Any:
    """`value` as a plain array, dict or string, or itself if it is to pass through untouched."""
    if isinstance(value, np.ndarray):
        return value if hasattr(value, "mask") else _plain_array(np.asarray(value))
    if isinstance(value, list):
        return list_as_array(value)
    if isinstance(value, np.str_):
        return str(value)
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    if isinstance(value, Mapping):
        return dict(value)
    plan = inspect.getattr_static(value, "_plan", None)
    return plan if isinstance(plan, Plan) else value


def _plain_array(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if array.dtype.kind in "SUT":
        return array.astype(object)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"]).view()


def list_as_array(items: list[Any]) -> Any:
    """A list of numbers or of strings, nested evenly, as an array. Any other list is returned."""
    leaf: Any = items
    for _ in range(_MOST_AXES):
        if not (isinstance(leaf, (list, tuple)) and leaf):
            break
        leaf = leaf[0]
    try:
        if isinstance(leaf, (str, bytes)):
            # NumPy's own string types would drop trailing zero bytes.
            array = np.array(items, dtype=object)
            is_even = all(isinstance(item, (str, bytes)) for item in array.flat)
            return array if is_even else items
        if isinstance(leaf, (*_NUMBERS, np.ndarray, list)):
            array = np.array(items)
            if array.dtype == np.float64 and isinstance(leaf, (int, np.integer)):
                return _as_whole_numbers(items, array)
            return array if array.dtype.kind in "biuf" or array.dtype.name == "bfloat16" else items
    except ValueError:
        pass
    return items


def _as_whole_numbers(items: list[Any], floats: np.ndarray[Any, Any]) -> Any:
    """NumPy rounds integers to floats if some fit only uint64, as 64-bit hashes do."""
    if not (floats >= 2**63).any():
        return floats
    exact = np.array(items, object)
    if not all(isinstance(item, (int, np.integer)) for item in exact.flat):
        return floats
    return exact.astype(np.uint64) if floats.min() >= 0 else items


def as_array(value: Any) -> np.ndarray[Any, Any]:
    """An image or another library's tensor as an array, without a copy if it can be."""
    if hasattr(value, "detach"):
        value = value.detach()
        if str(value.dtype) == "torch.bfloat16":
            import ml_dtypes

            return value.float().numpy().astype(ml_dtypes.bfloat16)
    return _plain_array(np.asarray(value))


def as_dtype(dtype: Any) -> np.dtype[Any]:
    """NumPy's dtype for its own, TensorFlow's or PyTorch's, or for a name."""
    if type(dtype).__module__ == "torch":
        dtype = str(dtype).removeprefix("torch.")
    if isinstance(dtype, str) and dtype == "bfloat16":
        import ml_dtypes

        dtype = ml_dtypes.bfloat16
    return np.dtype(getattr(dtype, "as_numpy_dtype", dtype))


def as_parameter(value: Any) -> Any:
    """`value` one step nearer to JSON."""
    if isinstance(value, (type, np.dtype)) or type(value).__name__ in ("DType", "dtype"):
        return _type_name(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "__dataclass_fields__"):
        return {name: getattr(value, name) for name in value.__dataclass_fields__}
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, range):
        return list(value)
    raise WrongTypeError(f"an argument cannot be of type {type(value).__name__}")


@functools.lru_cache(typed=True)
def _type_name(value: Any) -> str:
    dtype = as_dtype(value)
    return {"S": "bytes", "O": "bytes", "U": "str"}.get(dtype.kind, dtype.name)


@functools.cache
def named_tuple_class(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields)
