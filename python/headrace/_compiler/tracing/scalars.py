"""Python's own `int`, `float` and `bool`, traced. Where int64 and float64 would differ from them,
the element is left to Python."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np

from headrace._compiler.reading.known import words
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle, name_of
from headrace._compiler.tracing import arrays
from headrace._compiler.tracing.traced import NUMBERS, Recorder, Traced, Unusual, examples

_DTYPES = {bool: np.dtype(bool), int: np.dtype(np.int64), float: np.dtype(np.float64)}
_CHECKED = {operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, operator.pow}
_MAY_RAISE = {operator.truediv, operator.floordiv, operator.mod, operator.pow}
_COMPARISONS = {operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge}
_ROUNDINGS = {round: np.rint, math.floor: np.floor, math.ceil: np.ceil, int: None, math.trunc: None}
_MATH = {
    getattr(math, name): getattr(np, name)
    for name in words("""
        sqrt exp log log2 log10 log1p expm1 sin cos tan tanh sinh cosh asin acos atan atan2 fabs
        radians degrees isnan isinf isfinite copysign pow""")
}
_WHOLE_IN_FLOAT = 2**53


def kind_of(value: Any) -> type:
    return value.kind if type(value) is Traced else type(value)


def is_number(value: Any) -> bool:
    """Whether it is a Python number, a NumPy scalar or a 0-d array."""
    if type(value) is Traced:
        return value.dtype is not None and value.ndim == 0
    return type(value) in NUMBERS or isinstance(value, np.number | np.bool_)


def _as(rec: Recorder, value: Any, kind: type) -> Any:
    """The NumPy scalar that holds the value as a `kind`."""
    if type(value) is not Traced:
        return _DTYPES[kind].type(value)
    return arrays.astype(rec, value.as_kind(value.dtype.type), _DTYPES[kind])


def _weak(found: Traced, expected: Any) -> Traced:
    if type(expected) not in NUMBERS or found.dtype != _DTYPES[type(expected)]:
        raise Unusual("a number is of an unusual type")
    result = found.as_kind(type(expected))
    is_close = type(expected) is float and math.isclose(result.example, expected, rel_tol=1e-12)
    if not (result.example == expected or is_close or expected != expected):
        raise Unusual("a number is out of range")
    return result


def _require_finite(rec: Recorder, number: Traced) -> None:
    size = arrays.operate(rec, abs, [number])
    rec.require(arrays.operate(rec, operator.lt, [size, math.inf]), "a result is not finite")


def operate(rec: Recorder, function: Any, operands: list[Any]) -> Traced:
    """An operator on Python numbers."""
    expected = function(*examples(operands))
    kinds = set(map(kind_of, operands))
    if type(expected) is int:
        if function is operator.neg:
            function, operands = operator.sub, [0, *operands]
        elif function is operator.lshift:
            power = (
                operate(rec, operator.pow, [2, operands[1]])
                if type(operands[1]) is Traced
                else 2 ** operands[1]
            )
            function, operands = operator.mul, [operands[0], power]
        wide = [_as(rec, operand, int) for operand in operands]
        if function in _CHECKED:
            return _weak(rec("checked", *wide, op=arrays.UFUNCS[function].__name__), expected)
        found = arrays.operate(rec, function, wide)
        if function is abs or function is operator.rshift:
            sign = found if function is abs else wide[1]
            rec.require(arrays.operate(rec, operator.ge, [sign, 0]), "a number is out of range")
        return _weak(found, expected)

    common = (
        float if type(expected) is float or float in kinds else bool if kinds == {bool} else int
    )
    if function is operator.pow and float not in kinds:
        rec.require(rec.call(operator.lt, [operands[1], 0], {}), "a power is an integer")
    if common is float and (function in _COMPARISONS or float not in kinds):
        # Python compares and divides integers exactly, however large.
        for operand in (operand for operand in operands if kind_of(operand) is int):
            size = arrays.operate(rec, abs, [_as(rec, operand, float)])
            rec.require(
                arrays.operate(rec, operator.lt, [size, _WHOLE_IN_FLOAT]), "a number is large"
            )
    found = arrays.operate(rec, function, [_as(rec, operand, common) for operand in operands])
    if function in _MAY_RAISE:
        _require_finite(rec, found)
    return _weak(found, expected)


def to_bool(rec: Recorder, value: Traced) -> Any:
    if not is_number(value):
        return bool(value)
    return _as(rec, value, bool).as_kind(bool)


def item(rec: Recorder, value: Traced) -> Traced:
    """`value.item()`."""
    expected = value.example.item()
    if value.ndim:
        value = arrays.call(rec, "reshape", lambda x, shape: x.reshape(shape), [value, ()], {})
    return call(rec, type(expected), [value]) if type(expected) is not bool else to_bool(rec, value)


def handles(function: Any) -> bool:
    return function in _ROUNDINGS or function in _MATH or function in (float, operator.index)


def call(rec: Recorder, function: Any, args: list[Any]) -> Any:
    """`int`, `float`, `round` or a function of `math`."""
    if not all(map(is_number, args)) or (len(args) > 1 and function not in (math.atan2, math.pow)):
        raise Obstacle(
            f"{name_of(function)} has no native form with these arguments", "use NumPy's"
        )
    expected, value = function(*examples(args)), args[0]
    if function in _MATH:
        ufunc = _MATH[function]
        found = arrays.call(rec, ufunc, ufunc, [_as(rec, arg, float) for arg in args], {})
        if type(expected) is float:
            _require_finite(rec, found)
        return _weak(found, expected)
    if function is float:
        return _weak(_as(rec, value, float), expected)
    if type(expected) is not int:
        raise Obstacle(f"{name_of(function)} does not give an integer here", OWN_MAP)
    if value.dtype.kind not in "biu":
        value, ufunc = _as(rec, value, float), _ROUNDINGS[function]
        value = arrays.call(rec, ufunc, ufunc, [value], {}) if ufunc else value
    if not np.can_cast(value.dtype, np.int64):
        arrays.require_in_range(rec, value, _DTYPES[int])
    return _weak(_as(rec, value, int), expected)


def extreme(rec: Recorder, function: Any, items: list[Any]) -> Any:
    """`min` or `max`. The result has the type of the item that wins, so unlike types branch."""
    best, beats = items[0], operator.lt if function is min else operator.gt
    for other in items[1:]:
        wins, kind = rec.call(beats, [other, best], {}), kind_of(best)
        if (
            type(wins) is Traced
            and is_number(best)
            and kind is kind_of(other)
            and kind is not np.ndarray
        ):
            pair = [_as(rec, x, kind) if kind in NUMBERS else x for x in (other, best)]
            best = arrays.call(rec, np.where, np.where, [arrays.strong(wins), *pair], {}).as_kind(
                kind
            )
        elif wins:
            best = other
    return best
