"""Helps the engine with the Python objects that it does not know itself."""

from __future__ import annotations

import collections
import contextlib
import enum
import functools
import inspect
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._clip import as_clip_if_fit, is_clip
from headrace._errors import WrongTypeError
from headrace._native import Plan
from headrace._sound import as_sound, rate_of

_MOST_AXES = 64
_NUMBERS = (bool, int, float, np.bool_, np.integer, np.floating)


class Origin(enum.IntEnum):
    """The kind of object that one of the engine's arrays stands for."""

    NATIVE = 0
    PYTHON = 1
    ZERO_DIM = 2
    TORCH = 3
    TENSORFLOW = 4
    JAX = 5
    CLIP = 6
    SOUND = 7
    """The bits above its low byte hold the sample rate."""


def simplify(value: Any) -> tuple[Any, int]:
    """`value` as a plain array, list, dict or string, or itself if it passes through untouched."""
    if origin := _framework_of(value):
        with contextlib.suppress(TypeError, RuntimeError, ImportError):
            return as_array(value), origin
    elif is_clip(value):
        return _plain_array(np.asarray(value)), Origin.CLIP
    elif rate := rate_of(value):
        return _plain_array(np.asarray(value)), rate << 8 | Origin.SOUND
    elif isinstance(value, np.ndarray):
        value = value if hasattr(value, "mask") else _plain_array(np.asarray(value))
    elif isinstance(value, list):
        value = list(value)
    elif isinstance(value, np.str_) or (isinstance(value, str) and type(value).__name__ == "str"):
        value = str.__str__(value)
    elif isinstance(value, (bytearray, memoryview)):
        value = bytes(value)
    elif isinstance(value, Mapping):
        value = dict(value)
    elif isinstance(plan := inspect.getattr_static(value, "_plan", None), Plan):
        value = plan
    return value, Origin.NATIVE


def _framework_of(value: Any) -> Origin | None:
    """The framework of a tensor on the CPU that is no more than its items."""
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "torch", "Tensor" if value.is_cpu and not (value.requires_grad or value.is_nested):
            return Origin.TORCH
        case "tensorflow", "EagerTensor" if "CPU" in value.device:
            return Origin.TENSORFLOW
        case "jaxlib", "ArrayImpl" if not value.weak_type and len(devices := value.devices()) == 1:
            return Origin.JAX if next(iter(devices)).platform == "cpu" else None
    return None


def from_array(array: Any, origin: int) -> Any:
    """The object that an array or a scalar stands for."""
    array = np.asarray(array)
    if origin == Origin.CLIP:
        return as_clip_if_fit(array)
    if origin & 0xFF == Origin.SOUND:
        return as_sound(array, origin >> 8)
    if origin == Origin.TORCH:
        import torch

        if array.dtype.name == "bfloat16":
            return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
        return torch.from_numpy(array)
    if origin == Origin.TENSORFLOW:
        import tensorflow as tf

        with tf.device("CPU"):
            return tf.convert_to_tensor(array)
    if origin == Origin.JAX:
        import jax

        return jax.device_put(array, jax.local_devices(backend="cpu")[0])
    return array


def _plain_array(array: np.ndarray[Any, Any]) -> np.ndarray[Any, Any]:
    if array.dtype.kind in "SUT":
        return array.astype(object)
    return np.require(array, array.dtype.newbyteorder("="), ["C", "A"]).view()


def list_as_array(items: list[Any]) -> Any:
    """A source's even column of numbers or strings as an array. Any other list is returned."""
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
    if isinstance(value, bytes):
        with contextlib.suppress(UnicodeDecodeError):
            return value.decode()
    raise WrongTypeError(f"an argument cannot be of type {type(value).__name__}")


@functools.lru_cache(typed=True)
def _type_name(value: Any) -> str:
    dtype = as_dtype(value)
    return {"S": "bytes", "O": "bytes", "U": "str"}.get(dtype.kind, dtype.name)


@functools.cache
def named_tuple_class(name: str, fields: tuple[str, ...]) -> type:
    return collections.namedtuple(name, fields)
