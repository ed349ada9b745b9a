"""What the NumPy rules share: the tracer's interface, and turning arguments into kernel inputs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import numpy as np

Rule = Callable[..., Any]

ROUNDS_AS_KERNELS = np.lib.NumpyVersion(np.__version__) >= "2.3.0"
"""Earlier versions add up long rows in blocks, and some have no shortcuts for simple powers."""

_BFLOAT16 = "bfloat16"
_DTYPES = {"bool", "float16", _BFLOAT16, "float32", "float64"} | {
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}


class Emit(Protocol):
    """Records kernels for the rules. A handle that it returns counts as a traced value."""

    @property
    def exact(self) -> bool: ...

    def __call__(self, kernel: str, /, *inputs: Any, **params: Any) -> Any: ...

    def example(self, value: Any, /) -> Any: ...

    def is_traced(self, value: Any, /) -> bool: ...


def is_sequence(emit: Emit, value: Any) -> bool:
    return not emit.is_traced(value) and isinstance(value, (tuple, list))


def has_traced(emit: Emit, value: Any) -> bool:
    if is_sequence(emit, value):
        return any(has_traced(emit, item) for item in value)
    return emit.is_traced(value)


def example(emit: Emit, value: Any) -> Any:
    """The concrete value, of lists and tuples too."""
    if is_sequence(emit, value):
        return [example(emit, item) for item in value]
    return emit.example(value)


def rank(emit: Emit, value: Any) -> int:
    return np.ndim(example(emit, value))


def dtype_of(emit: Emit, value: Any) -> np.dtype[Any]:
    return np.asarray(example(emit, value)).dtype


def is_weak(emit: Emit, value: Any) -> bool:
    """Whether it is a Python int or float, which takes the dtype of what it meets."""
    return type(emit.example(value)) in (int, float)


def is_float(dtype: np.dtype[Any]) -> bool:
    return dtype.kind == "f" or dtype.name == _BFLOAT16


def is_half(dtype: np.dtype[Any]) -> bool:
    return is_float(dtype) and dtype.itemsize == 2


def constant(emit: Emit, value: Any, name: str) -> Any:
    if has_traced(emit, value):
        raise NotImplementedError(f"`{name}` depends on the element; pass a constant")
    return value


def axis_of(emit: Emit, axis: Any, ndim: int) -> int:
    if ndim == 0:
        raise NotImplementedError("a scalar has no axis; leave out `axis`")
    return operator.index(constant(emit, axis, "axis")) % ndim


def axes_of(emit: Emit, axes: Any, ndim: int) -> list[int]:
    """One axis or several, or all for `None`, counted from the start."""
    if constant(emit, axes, "axis") is None:
        return list(range(ndim))
    return [axis_of(emit, axis, ndim) for axis in np.atleast_1d(axes)]


def require_inexact(emit: Emit, what: str) -> None:
    if emit.exact:
        raise NotImplementedError(
            f"native {what} may differ from NumPy's in the last bits; drop `exact=True` to allow it"
        )


def require_c_order(order: Any) -> None:
    if order not in ("C", None):
        raise NotImplementedError(f"order={order!r} is not native; transpose the array instead")


def native_dtype(dtype: Any) -> np.dtype[Any]:
    resolved: np.dtype[Any] = np.dtype(dtype)
    if resolved.name not in _DTYPES or not resolved.isnative:
        raise NotImplementedError(f"dtype {resolved} is not native; use a bool, int or float dtype")
    return resolved


def convert(emit: Emit, value: Any, dtype: Any = None, *, wrap: bool = False) -> Any:
    """A kernel input for `np.asarray(value, dtype)`.

    A Python int that does not fit is an error, as in arithmetic, unless it may `wrap`.
    """
    own = dtype_of(emit, value)
    dtype = native_dtype(own if dtype is None else dtype)
    if not has_traced(emit, value):
        with np.errstate(all="ignore"):
            return np.asarray(value).astype(dtype) if wrap else np.asarray(value, dtype)
    if is_sequence(emit, value):
        if wrap:
            return convert(emit, convert(emit, value), dtype)
        return emit("stack", *(_item(emit, item, dtype) for item in value), axis=0)
    if native_dtype(own) == dtype:
        return value
    if wrap or type(emit.example(value)) is not int:
        return emit("cast", value, dtype=dtype.name)
    if dtype == np.float32:
        # NumPy rounds a Python int to a double first.
        value = emit("cast", value, dtype="float64")
    return emit("cast", value, dtype=dtype.name, checked=True)


def _item(emit: Emit, value: Any, dtype: np.dtype[Any]) -> Any:
    """An item of a list that becomes an array. NumPy checks the range of such scalars."""
    if emit.is_traced(value) and rank(emit, value) == 0 and dtype_of(emit, value).kind in "iu":
        return convert_item(emit, value, dtype)
    return convert(emit, value, dtype)


def convert_item(emit: Emit, value: Any, dtype: np.dtype[Any]) -> Any:
    """A value that is stored into an array of `dtype`; an integer scalar has to fit."""
    if not has_traced(emit, value):
        stored = np.empty(np.shape(value), native_dtype(dtype))
        with np.errstate(all="ignore"):
            stored[...] = value
        return stored
    own = dtype_of(emit, value)
    if rank(emit, value) == 0 and own != dtype and own.kind in "iu" and dtype.kind in "iu":
        return emit("cast", value, dtype=dtype.name, checked=True)
    return convert(emit, value, dtype)


def movable(emit: Emit, value: Any) -> Any:
    """An input for a kernel that only moves items, and so takes arrays of strings too."""
    concrete = emit.example(value)
    if isinstance(concrete, np.ndarray) and concrete.dtype == object:
        return value
    return convert(emit, value)


def fresh(emit: Emit, value: Any, dtype: Any = None) -> Any:
    """Like `convert`, but always a new handle."""
    converted = convert(emit, value, dtype)
    if converted is not value and emit.is_traced(converted):
        return converted
    return emit("cast", converted, dtype=dtype_of(emit, converted).name)


def ufunc(emit: Emit, op: str, *operands: Any) -> Any:
    """Applies a universal function to operands that have one dtype already."""
    return emit("ufunc", *operands, op=op)


def entries(emit: Emit, sizes: Any) -> list[Any]:
    """The integers of an argument that may be one of them or several."""
    if emit.is_traced(sizes) and rank(emit, sizes) > 0:
        count = len(emit.example(sizes))
        # How many there are decides the result's rank, so any other number has to fail.
        vector = emit("reshape", sizes, shape=[count])
        return [emit("index", vector, index=[{"at": at}]) for at in range(count)]
    return list(sizes) if rank(emit, sizes) > 0 else [sizes]


class Inputs:
    """A kernel's inputs. A computed integer joins them, and its parameter says which it is."""

    def __init__(self, emit: Emit, *arrays: Any) -> None:
        self._emit = emit
        self._inputs = list(arrays)

    def integer(self, value: Any) -> int | dict[str, int]:
        if self._emit.is_traced(value):
            self._inputs.append(value)
            return {"input": len(self._inputs) - 1}
        return max(-(2**63), min(operator.index(value), 2**63 - 1))

    def integers(self, values: Iterable[Any]) -> list[int | dict[str, int]]:
        return [self.integer(value) for value in values]

    def emit(self, kernel: str, **params: Any) -> Any:
        return self._emit(kernel, *self._inputs, **params)


def reshaped(emit: Emit, array: Any, shape: Iterable[Any]) -> Any:
    inputs = Inputs(emit, array)
    return inputs.emit("reshape", shape=inputs.integers(shape))


def flat(emit: Emit, array: Any) -> Any:
    return array if rank(emit, array) == 1 else reshaped(emit, array, [-1])
