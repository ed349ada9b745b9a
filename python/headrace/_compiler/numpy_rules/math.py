"""Rules for universal functions and the other item-by-item functions."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.operands import (
    ROUNDS_AS_KERNELS,
    Emit,
    Rule,
    constant,
    convert,
    dtype_of,
    example,
    fresh,
    has_traced,
    is_float,
    is_half,
    is_weak,
    rank,
    require_inexact,
    ufunc,
)

_EXACT = (
    *(np.negative, np.absolute, np.invert, np.rint, np.sqrt, np.signbit),
    *(np.add, np.subtract, np.multiply, np.divide, np.floor_divide, np.remainder, np.fmod),
    *(np.maximum, np.minimum, np.copysign),
    *(np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.left_shift, np.right_shift),
)
_TRANSCENDENTAL = (
    *(np.exp, np.exp2, np.expm1, np.log, np.log2, np.log10, np.log1p, np.cbrt, np.hypot),
    *(np.sin, np.cos, np.tan, np.arcsin, np.arccos, np.arctan, np.arctan2),
    *(np.sinh, np.cosh, np.tanh),
)
_LOGICAL = {
    np.logical_and: "bitwise_and",
    np.logical_or: "bitwise_or",
    np.logical_xor: "bitwise_xor",
    np.logical_not: "invert",
}
_MIRRORED = {"greater": "less", "greater_equal": "less_equal"}
# Beyond this many weights, NumPy's BLAS is the faster.
_LARGEST_MATRIX = 4096


def _loop(emit: Emit, function: np.ufunc, operands: Any, dtype: Any) -> tuple[np.dtype[Any], ...]:
    """The dtypes of the operands and the result in the loop that NumPy picks."""
    kinds = [type(emit.example(x)) if is_weak(emit, x) else dtype_of(emit, x) for x in operands]
    if len(kinds) != function.nin:
        raise NotImplementedError("an output argument is not native; assign the result instead")
    fixed = {} if dtype is None else {"signature": (None,) * function.nin + (np.dtype(dtype),)}
    try:
        return function.resolve_dtypes((*kinds, None), **fixed)  # type: ignore[arg-type]
    except TypeError as error:
        raise NotImplementedError(f"{function.__name__} needs numbers: {error}") from None


def _promoted(emit: Emit, function: np.ufunc, operands: Any, dtype: Any = None) -> list[Any]:
    *dtypes, _ = _loop(emit, function, operands, dtype)
    return [convert(emit, x, to) for x, to in zip(operands, dtypes, strict=True)]


def _plain(function: np.ufunc, emit: Emit, result: Any, *operands: Any, dtype: Any = None) -> Any:
    if function in _TRANSCENDENTAL:
        require_inexact(emit, function.__name__)
    return ufunc(emit, function.__name__, *_promoted(emit, function, operands, dtype))


def _rounding(op: str, emit: Emit, result: Any, x: Any) -> Any:
    if not is_float(result.dtype):
        return fresh(emit, x, result.dtype)
    return ufunc(emit, op, convert(emit, x, result.dtype))


def _classify(op: str, emit: Emit, result: Any, x: Any) -> Any:
    return ufunc(emit, op, convert(emit, x, None if is_float(dtype_of(emit, x)) else np.float32))


def _logical(op: str, emit: Emit, result: Any, *operands: Any) -> Any:
    if len(operands) != (1 if op == "invert" else 2):
        raise NotImplementedError("an output argument is not native; assign the result instead")
    return ufunc(emit, op, *(convert(emit, x, bool) for x in operands))


def _compare(function: np.ufunc, emit: Emit, result: Any, a: Any, b: Any) -> Any:
    op = function.__name__
    dtypes = [dtype_of(emit, a), dtype_of(emit, b)]
    if op in ("equal", "not_equal") and all(dtype.kind in "OSU" for dtype in dtypes):
        return _compare_strings(emit, a, b, negate=op == "not_equal")
    if all(dtype.kind in "biu" for dtype in dtypes):
        operands = _exact_integers(emit, a, b)
    else:
        operands = _promoted(emit, function, (a, b))
    if op in _MIRRORED:
        return ufunc(emit, _MIRRORED[op], *reversed(operands))
    return ufunc(emit, op, *operands)


def _exact_integers(emit: Emit, a: Any, b: Any) -> list[Any]:
    """Two integer operands in a dtype that holds both; NumPy compares them by value."""

    def narrowest(x: Any, other: Any) -> np.dtype[Any]:
        theirs = dtype_of(emit, other)
        if is_weak(emit, x) and not emit.is_traced(x) and theirs.kind != "b":
            limits = np.iinfo(theirs)
            return theirs if limits.min <= x <= limits.max else dtype_of(emit, x)
        return dtype_of(emit, x)

    common = np.promote_types(narrowest(a, b), narrowest(b, a))
    if common.kind == "f":
        return [emit("cast", convert(emit, x), dtype="int64", checked=True) for x in (a, b)]
    return [convert(emit, x, common) for x in (a, b)]


def _compare_strings(emit: Emit, a: Any, b: Any, *, negate: bool) -> Any:
    def operand(x: Any) -> Any:
        if emit.is_traced(x) or type(x) in (str, bytes):
            return x
        return np.asarray(constant(emit, x, "a list of strings")).astype(object)

    equal = emit("text_equal", operand(a), operand(b))
    return ufunc(emit, "invert", equal) if negate else equal


def _power(emit: Emit, result: Any, base: Any, exponent: Any) -> Any:
    dtype = np.asarray(result).dtype
    is_array = rank(emit, base) > 0
    fixed = None if has_traced(emit, exponent) or np.ndim(exponent) > 0 else exponent
    base = convert(emit, base, dtype)
    has_shortcuts = is_array and dtype.kind == "f" and not is_half(dtype)
    if is_float(dtype) and not (has_shortcuts and ROUNDS_AS_KERNELS):
        require_inexact(emit, "power")
    # NumPy too has shortcuts for arrays to these powers.
    if fixed == 2:
        return ufunc(emit, "multiply", base, base)
    if has_shortcuts:
        if fixed == 0.5:
            return ufunc(emit, "sqrt", base)
        if fixed == -1:
            return ufunc(emit, "divide", dtype.type(1), base)
        require_inexact(emit, "power")
    return ufunc(emit, "power", base, convert(emit, exponent, dtype))


def _sign(emit: Emit, result: Any, x: Any) -> Any:
    x = convert(emit, x, result.dtype)
    sign = ufunc(emit, "sign", x)
    # Only bfloat16 keeps the sign of a zero.
    return ufunc(emit, "copysign", sign, x) if result.dtype.name == "bfloat16" else sign


def _square(emit: Emit, result: Any, x: Any) -> Any:
    x = convert(emit, x, result.dtype)
    return ufunc(emit, "multiply", x, x)


def _reciprocal(emit: Emit, result: Any, x: Any) -> Any:
    if not is_float(result.dtype):
        raise NotImplementedError("the reciprocal of integers is not native; write `1 / x`")
    return ufunc(emit, "divide", result.dtype.type(1), convert(emit, x, result.dtype))


def _scaled(factor: float, emit: Emit, result: Any, x: Any) -> Any:
    require_inexact(emit, "angle conversion")
    wide = np.dtype(np.float32) if is_half(result.dtype) else result.dtype
    product = ufunc(emit, "multiply", convert(emit, x, wide), wide.type(factor))
    return convert(emit, product, result.dtype)


def _divmod(emit: Emit, result: Any, a: Any, b: Any) -> Any:
    operands = _promoted(emit, np.floor_divide, (a, b))
    return ufunc(emit, "floor_divide", *operands), ufunc(emit, "remainder", *operands)


def _clip(
    emit: Emit,
    result: Any,
    a: Any,
    a_min: Any = None,
    a_max: Any = None,
    *,
    min: Any = None,
    max: Any = None,
) -> Any:
    dtype, own = result.dtype, dtype_of(emit, a)

    def bound(value: Any, is_lower: bool) -> Any:
        """NumPy ignores a Python int that lies beyond all integers of the dtype."""
        if value is not None and own.kind in "iu" and type(emit.example(value)) is int:
            limit = np.iinfo(own).min if is_lower else np.iinfo(own).max
            if not emit.is_traced(value) and (value <= limit if is_lower else value >= limit):
                return None
        return None if value is None else convert(emit, value, dtype)

    low = bound(min if a_min is None else a_min, is_lower=True)
    high = bound(max if a_max is None else a_max, is_lower=False)
    if low is None and high is None:
        return fresh(emit, a, dtype)
    op = "maximum" if high is None else "minimum" if low is None else "clip"
    return ufunc(emit, op, convert(emit, a, dtype), *(x for x in (low, high) if x is not None))


def _where(emit: Emit, result: Any, condition: Any, x: Any, y: Any) -> Any:
    def branch(value: Any) -> Any:
        return convert(emit, value, result.dtype, wrap=not emit.is_traced(value))

    return emit("where", convert(emit, condition, bool), branch(x), branch(y))


def _round(emit: Emit, result: Any, a: Any, decimals: Any = 0) -> Any:
    decimals, dtype = constant(emit, decimals, "decimals"), np.asarray(result).dtype
    if dtype.kind in "iu" and decimals >= 0:
        return fresh(emit, a, dtype)
    if not is_float(dtype) or abs(decimals) > 22 or (decimals and dtype.kind != "f"):
        raise NotImplementedError(f"rounding {dtype} to {decimals} decimals is not native")
    a = convert(emit, a, dtype)
    if decimals == 0:
        return ufunc(emit, "rint", a)
    scale = convert(emit, 10.0 ** abs(decimals), dtype)
    there, back = ("multiply", "divide") if decimals > 0 else ("divide", "multiply")
    return ufunc(emit, back, ufunc(emit, "rint", ufunc(emit, there, a, scale)), scale)


def _nan_to_num(
    emit: Emit,
    result: Any,
    x: Any,
    copy: Any = True,
    nan: Any = 0.0,
    posinf: Any = None,
    neginf: Any = None,
) -> Any:
    if not constant(emit, copy, "copy") and isinstance(emit.example(x), np.ndarray):
        raise NotImplementedError("it is native only with copy=True; assign the result instead")
    dtype, x = result.dtype, fresh(emit, x)
    if dtype.kind != "f":
        return x
    limits, cleaned = np.finfo(dtype), x
    for found, replacement in (
        (ufunc(emit, "isnan", x), nan),
        (ufunc(emit, "equal", x, dtype.type(np.inf)), limits.max if posinf is None else posinf),
        (ufunc(emit, "equal", x, dtype.type(-np.inf)), limits.min if neginf is None else neginf),
    ):
        cleaned = emit("where", found, convert(emit, replacement, dtype), cleaned)
    return cleaned


def _matmul(emit: Emit, result: Any, a: Any, b: Any) -> Any:
    dtype = result.dtype
    if rank(emit, a) == 0 or rank(emit, b) not in (1, 2) or is_half(dtype) or dtype.kind == "b":
        raise NotImplementedError(
            "a product is native only for an array of integers, float32 or float64 times a "
            "vector or a matrix"
        )
    if rank(emit, b) == 2 and np.size(example(emit, b)) > _LARGEST_MATRIX:
        raise NotImplementedError("a product with a large matrix is faster in NumPy, on a batch")
    if is_float(dtype):
        require_inexact(emit, "matrix products")
    return emit("matmul", convert(emit, a, dtype), convert(emit, b, dtype))


RULES: dict[object, Rule] = {
    **{function: partial(_plain, function) for function in _EXACT + _TRANSCENDENTAL},
    **{function: partial(_logical, op) for function, op in _LOGICAL.items()},
    **{f: partial(_rounding, f.__name__) for f in (np.floor, np.ceil, np.trunc)},
    **{f: partial(_classify, f.__name__) for f in (np.isnan, np.isinf, np.isfinite)},
    **{
        function: partial(_compare, function)
        for function in (np.equal, np.not_equal, np.less, np.less_equal)
    },
    **{function: partial(_compare, function) for function in (np.greater, np.greater_equal)},
    **dict.fromkeys((np.deg2rad, np.radians), partial(_scaled, math.pi / 180)),
    **dict.fromkeys((np.rad2deg, np.degrees), partial(_scaled, 180 / math.pi)),
    **dict.fromkeys((np.clip, "clip"), _clip),
    **dict.fromkeys((np.round, np.around, "round"), _round),
    **dict.fromkeys((np.matmul, np.dot, "dot"), _matmul),
    np.positive: lambda emit, result, x: fresh(emit, x),
    np.fabs: partial(_rounding, "absolute"),
    np.power: _power,
    np.sign: _sign,
    np.square: _square,
    np.reciprocal: _reciprocal,
    np.divmod: _divmod,
    np.where: _where,
    np.nan_to_num: _nan_to_num,
}
