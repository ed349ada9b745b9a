"""Rules for making arrays and converting their dtypes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.layout import is_strided
from headrace._compiler.numpy_rules.operands import (
    Emit,
    Inputs,
    Rule,
    constant,
    convert,
    dtype_of,
    entries,
    fresh,
    has_traced,
    native_dtype,
)
from headrace._compiler.numpy_rules.shapes import at_least

_SCALAR_TYPES = (
    *(np.bool_, np.float16, np.float32, np.float64),
    *(np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint16, np.uint32, np.uint64),
)


def _keep_layout(order: Any) -> None:
    """The layout in memory changes no item, but Fortran's would change NumPy's later sums."""
    if order == "F":
        raise NotImplementedError("order='F' is not native; leave it out")


def _astype(
    emit: Emit,
    result: Any,
    a: Any,
    dtype: Any,
    *,
    order: Any = "K",
    casting: Any = "unsafe",
    copy: Any = True,
) -> Any:
    if casting == "same_value":
        raise NotImplementedError("a cast that checks values is not native; use hr.cast")
    _keep_layout(order)
    return emit("cast", convert(emit, a), dtype=native_dtype(result.dtype).name)


def _array(
    emit: Emit,
    result: Any,
    a: Any,
    dtype: Any = None,
    *,
    order: Any = None,
    copy: Any = None,
    ndmin: Any = 0,
) -> Any:
    _keep_layout(order)
    if copy is False and order == "C" and is_strided(emit, a):
        raise NotImplementedError("NumPy may have to copy this array; leave out `copy=False`")
    constant(emit, ndmin, "ndmin")
    return at_least(emit, fresh(emit, a, result.dtype), result.ndim)


def _contiguous(emit: Emit, result: Any, a: Any, dtype: Any = None) -> Any:
    is_scalar = np.ndim(emit.example(a)) == 0 and emit.is_traced(a)
    return fresh(emit, [a] if is_scalar else a if has_traced(emit, a) else result, result.dtype)


def _copy(emit: Emit, result: Any, a: Any, order: Any = "K") -> Any:
    _keep_layout(order)
    return fresh(emit, a)


def _broadcast_to(emit: Emit, result: Any, array: Any, shape: Any) -> Any:
    inputs = Inputs(emit, convert(emit, array))
    return inputs.emit("broadcast_to", shape=inputs.integers(entries(emit, shape)))


def _fill(emit: Emit, result: Any, value: Any) -> Any:
    return convert(emit, value, result.dtype, wrap=not has_traced(emit, value))


def _full(emit: Emit, result: Any, shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return _broadcast_to(emit, result, _fill(emit, result, fill_value), shape)


def _full_like(emit: Emit, result: Any, a: Any, fill_value: Any, dtype: Any = None) -> Any:
    return emit("full_like", convert(emit, a), _fill(emit, result, fill_value))


def _filled(value: int, emit: Emit, result: Any, shape: Any, dtype: Any = None) -> Any:
    return _full(emit, result, shape, value)


def _filled_like(value: int, emit: Emit, result: Any, a: Any, dtype: Any = None) -> Any:
    return _full_like(emit, result, a, value)


def _fixed(emit: Emit, result: Any, *args: Any, **kwargs: Any) -> Any:
    """For a function that is native only on constants, whose result is then one too."""
    constant(emit, [*args, *kwargs.values()], "an argument")
    if not isinstance(result, np.ndarray):
        raise NotImplementedError("only the array is native; leave out the other results")
    return fresh(emit, result.copy())


def _arange(emit: Emit, result: Any, *bounds: Any, step: Any = None, dtype: Any = None) -> Any:
    if not has_traced(emit, [*bounds, step]):
        return _fixed(emit, result)
    start, stop, *steps = (0, *bounds) if len(bounds) == 1 else bounds
    step = next((x for x in (*steps[:1], step) if x is not None), 1)
    if any(dtype_of(emit, x).kind not in "iu" for x in (start, stop, step)):
        raise NotImplementedError("computed bounds must be integers; scale the result instead")
    if result.dtype.kind not in "iu" and (
        has_traced(emit, [start, step]) or (start, step) != (0, 1)
    ):
        raise NotImplementedError("this range of floats is not native; use `astype` on integers")
    inputs = Inputs(emit)
    start, stop, step = inputs.integers((start, stop, step))
    items = inputs.emit("arange", start=start, stop=stop, step=step)
    return emit("cast", items, dtype=native_dtype(result.dtype).name, checked=True)


# The result of each of these may be its input, or a view of it.
VIEW_RULES: dict[object, Rule] = {
    **dict.fromkeys((np.asarray, np.asanyarray, np.array), _array),
    "astype": _astype,
    np.ascontiguousarray: _contiguous,
    np.broadcast_to: _broadcast_to,
}

RULES: dict[object, Rule] = {
    **VIEW_RULES,
    **dict.fromkeys(_SCALAR_TYPES, _array),
    **dict.fromkeys((np.copy, "copy"), _copy),
    **dict.fromkeys((np.eye, np.identity, np.linspace, np.tri), _fixed),
    np.zeros: partial(_filled, 0),
    np.ones: partial(_filled, 1),
    np.empty: partial(_filled, 0),
    np.full: _full,
    np.zeros_like: partial(_filled_like, 0),
    np.ones_like: partial(_filled_like, 1),
    np.empty_like: partial(_filled_like, 0),
    np.full_like: _full_like,
    np.arange: _arange,
}
