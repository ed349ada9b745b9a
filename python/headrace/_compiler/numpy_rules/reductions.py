"""Rules for functions that reduce or scan axes."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.layout import is_strided
from headrace._compiler.numpy_rules.operands import (
    ROUNDS_AS_KERNELS,
    Emit,
    Rule,
    axes_of,
    axis_of,
    constant,
    convert,
    dtype_of,
    example,
    flat,
    is_float,
    is_half,
    rank,
    require_inexact,
    ufunc,
)


def _reduce(emit: Emit, op: str, array: Any, axis: Any, keepdims: Any) -> Any:
    axes = axes_of(emit, axis, rank(emit, array))
    return emit(
        "reduce", array, op=op, axes=axes, keepdims=bool(constant(emit, keepdims, "keepdims"))
    )


def _addends(emit: Emit, array: Any, dtype: np.dtype[Any]) -> Any:
    """The items in the dtype that they are totalled in, if NumPy's total can be matched."""
    if is_half(dtype):
        raise NotImplementedError(f"totals in {dtype} are not native; pass `dtype=np.float32`")
    items = np.asarray(example(emit, array))
    # NumPy's order of additions follows the layout in memory, and the buffers of a cast.
    is_whole = items.dtype.kind in "biu" and items.dtype.itemsize <= 2 and dtype == np.float64
    is_in_order = items.flags.c_contiguous and not is_strided(emit, array)
    if is_float(dtype) and not (is_in_order and (items.dtype == dtype or is_whole)):
        require_inexact(emit, "totals of a strided or converted array")
    if is_float(dtype) and not ROUNDS_AS_KERNELS:
        require_inexact(emit, "totals of floats before NumPy 2.3")
    return convert(emit, array, dtype, wrap=True)


def _total(
    op: str,
    emit: Emit,
    result: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: Any = False,
) -> Any:
    return _reduce(emit, op, _addends(emit, a, result.dtype), axis, keepdims)


def _extreme(
    op: str, emit: Emit, result: Any, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    return _reduce(emit, op, convert(emit, a, np.asarray(result).dtype), axis, keepdims)


def _ptp(emit: Emit, result: Any, a: Any, axis: Any = None, *, keepdims: Any = False) -> Any:
    a = convert(emit, a)
    return ufunc(emit, "subtract", *(_reduce(emit, op, a, axis, keepdims) for op in ("max", "min")))


def _count_nonzero(
    emit: Emit, result: Any, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    return _reduce(emit, "sum", convert(emit, convert(emit, a, bool), np.int64), axis, keepdims)


def _average(emit: Emit, items: Any, axis: Any, keepdims: Any, ddof: Any = 0) -> Any:
    """The sum over the count less `ddof`, divided in float64 as NumPy does it."""
    count = emit("size", items, axes=axes_of(emit, axis, rank(emit, items)))
    count = convert(emit, count, np.float64, wrap=True)
    if constant(emit, ddof, "ddof"):
        count = ufunc(emit, "subtract", count, np.float64(ddof))
        count = ufunc(emit, "maximum", count, np.float64(0))
    total = _reduce(emit, "sum", items, axis, keepdims)
    return ufunc(emit, "divide", convert(emit, total, np.float64), count)


def _require_float(result: Any) -> np.dtype[Any]:
    if not is_float(result.dtype):
        raise NotImplementedError("an average in integers is not native; cast the result instead")
    return result.dtype


def _mean(
    emit: Emit, result: Any, a: Any, axis: Any = None, dtype: Any = None, *, keepdims: Any = False
) -> Any:
    final = _require_float(result)
    wide = np.dtype(np.float32) if final == np.float16 and dtype is None else final
    mean = _average(emit, _addends(emit, a, wide), axis, keepdims)
    return convert(emit, convert(emit, mean, wide) if result.ndim else mean, final)


def _var(
    emit: Emit,
    result: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    final = _require_float(result)
    if np.promote_types(dtype_of(emit, a), final) != final:
        raise NotImplementedError("a narrower `dtype` is not native; cast the array first")
    items = _addends(emit, a, final)
    deviations = ufunc(
        emit, "subtract", items, convert(emit, _average(emit, items, axis, True), final)
    )
    squares = ufunc(emit, "multiply", deviations, deviations)
    return convert(emit, _average(emit, squares, axis, keepdims, ddof), final)


def _std(
    emit: Emit,
    result: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: Any = False,
) -> Any:
    return ufunc(emit, "sqrt", _var(emit, result, a, axis, dtype, ddof=ddof, keepdims=keepdims))


def _norm(
    emit: Emit, result: Any, x: Any, ord: Any = None, axis: Any = None, keepdims: Any = False
) -> Any:
    is_vector = len(axes_of(emit, axis, rank(emit, x))) == 1
    if constant(emit, ord, "ord") not in ((None, 1, 2) if is_vector else (None, "fro")):
        raise NotImplementedError(f"the norm of order {ord} is not native; write it with `sum`")
    require_inexact(emit, "norms")
    items = _addends(emit, x, result.dtype)
    if ord == 1:
        return _reduce(emit, "sum", ufunc(emit, "absolute", items), axis, keepdims)
    return ufunc(
        emit, "sqrt", _reduce(emit, "sum", ufunc(emit, "multiply", items, items), axis, keepdims)
    )


def _along(emit: Emit, array: Any, axis: Any) -> tuple[Any, int]:
    if axis is None:
        return flat(emit, array), 0
    return array, axis_of(emit, axis, rank(emit, array))


def _arg_extreme(
    largest: bool, emit: Emit, result: Any, a: Any, axis: Any = None, *, keepdims: Any = False
) -> Any:
    items, along = _along(emit, convert(emit, a), axis)
    found = emit("arg_extreme", items, largest=largest, axis=along)
    if not constant(emit, keepdims, "keepdims"):
        return found
    new_axes = ["new_axis"] * (rank(emit, a) if axis is None else 1)
    return emit("index", found, index=[{"slice": [None] * 3}] * along + new_axes)


def _cumsum(emit: Emit, result: Any, a: Any, axis: Any = None, dtype: Any = None) -> Any:
    items, along = _along(emit, convert(emit, a, result.dtype, wrap=True), axis)
    return emit("cumsum", items, axis=along)


_BY_NAME: dict[str, Rule] = {
    **{op: partial(_total, op) for op in ("sum", "prod")},
    **{op: partial(_extreme, op) for op in ("min", "max", "any", "all")},
    "mean": _mean,
    "var": _var,
    "std": _std,
    "argmax": partial(_arg_extreme, True),
    "argmin": partial(_arg_extreme, False),
    "cumsum": _cumsum,
}

RULES: dict[object, Rule] = {
    **{key: rule for name, rule in _BY_NAME.items() for key in (name, getattr(np, name))},
    np.amin: _BY_NAME["min"],
    np.amax: _BY_NAME["max"],
    np.ptp: _ptp,
    np.count_nonzero: _count_nonzero,
    np.linalg.norm: _norm,
}
