"""Rules for TensorFlow's arithmetic, shapes and random numbers."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace import _arrays, random
from headrace._compiler.tensorflow_rules.rule import alike, axes, needs, rule, sizes, tensor


def _is_text(value: Any) -> bool:
    is_array = isinstance(value, np.ndarray)
    return isinstance(value, str | bytes) or (is_array and value.dtype.kind in "OSU")


def binary(function: Callable[..., Any], x: Any, y: Any, name: Any = None) -> Any:
    if _is_text(x) or _is_text(y):
        return function(tensor(x), tensor(y))
    x, y = alike(x, y)
    if function is operator.truediv and x.dtype.kind in "iu":
        dtype = np.float32 if x.dtype.itemsize <= 2 else np.float64
        x, y = x.astype(dtype), y.astype(dtype)
    if function in (operator.floordiv, operator.mod) and x.dtype.kind in "iu":
        needs(np.all(y != 0), "a division by zero")
    return function(x, y)


def operate(function: Callable[..., Any], dtype: Any, x: Any, y: Any) -> Any:
    """An operator, where one operand is a tensor of `dtype`."""
    return binary(function, tensor(x, dtype), tensor(y, dtype))


def unary(function: Callable[..., Any], x: Any, name: Any = None) -> Any:
    return function(tensor(x))


def _reduce(
    function: Callable[..., Any],
    input_tensor: Any,
    axis: Any = None,
    keepdims: bool = False,
    name: Any = None,
) -> Any:
    x = tensor(input_tensor)
    is_exact = function not in (np.mean, np.std, np.var) or x.dtype.kind == "f"
    needs(is_exact, "the mean of integers")
    return function(x, axis=axes(axis), keepdims=keepdims).astype(x.dtype)


_BINARY = {
    "add": operator.add, "subtract": operator.sub, "multiply": operator.mul,
    "divide truediv": operator.truediv, "math.floordiv": operator.floordiv,
    "math.floormod": operator.mod, "pow": operator.pow, "maximum": np.maximum,
    "minimum": np.minimum, "equal": operator.eq, "not_equal": operator.ne, "less": operator.lt,
    "less_equal": operator.le, "greater": operator.gt, "greater_equal": operator.ge,
    "logical_and": operator.and_, "logical_or": operator.or_,
}  # fmt: skip
_UNARY = {
    "abs": np.abs, "negative": np.negative, "sqrt": np.sqrt, "square": np.square, "exp": np.exp,
    "math.log": np.log, "math.log1p": np.log1p, "floor": np.floor, "math.ceil": np.ceil,
    "round": np.round, "sign": np.sign, "sin": np.sin, "cos": np.cos, "tanh": np.tanh,
    "math.is_nan": np.isnan, "math.is_finite": np.isfinite, "logical_not": np.logical_not,
}  # fmt: skip
_REDUCTIONS = {
    "reduce_sum": np.sum, "reduce_mean": np.mean, "reduce_max": np.max, "reduce_min": np.min,
    "reduce_prod": np.prod, "reduce_any": np.any, "reduce_all": np.all,
    "math.reduce_std": np.std, "math.reduce_variance": np.var,
}  # fmt: skip
_FAMILIES: Any = ((_BINARY, binary), (_UNARY, unary), (_REDUCTIONS, _reduce))
for _table, _call in _FAMILIES:
    for _names, _function in _table.items():
        rule(_names)(functools.partial(_call, _function))


@rule("convert_to_tensor constant")
def _convert(value: Any, dtype: Any = None, *, name: Any = None) -> Any:
    return tensor(value, dtype)


@rule("identity stop_gradient")
def _identity(input: Any, name: Any = None) -> Any:
    return tensor(input)


@rule("cast")
def _cast(x: Any, dtype: Any, name: Any = None) -> Any:
    return tensor(x).astype(dtype)


@rule("one_hot")
def _one_hot(
    indices: Any,
    depth: Any,
    on_value: Any = None,
    off_value: Any = None,
    axis: Any = None,
    dtype: Any = None,
    name: Any = None,
) -> Any:
    needs(axis in (None, -1), "another axis")
    given = [value for value in (on_value, off_value) if value is not None]
    if not given:
        return _arrays.one_hot(tensor(indices), int(depth), dtype=dtype or np.float32)
    dtype = dtype or tensor(given[0]).dtype
    on, off = tensor(1 if on_value is None else on_value, dtype), tensor(off_value or 0, dtype)
    return np.where(_arrays.one_hot(tensor(indices), int(depth)) > 0, on, off)


@rule("clip_by_value")
def _clip(t: Any, clip_value_min: Any, clip_value_max: Any, name: Any = None) -> Any:
    t, low, high = alike(tensor(t), clip_value_min, clip_value_max)
    return np.maximum(np.minimum(t, high), low)


@rule("where")
def _where(condition: Any, x: Any = None, y: Any = None, name: Any = None) -> Any:
    needs(x is not None and not _is_text(x), "the positions, or a choice of strings")
    return np.where(tensor(condition), *alike(x, y))


@rule("argmax")
def _argmax(input: Any, axis: Any = None, output_type: Any = np.int64, name: Any = None) -> Any:
    return np.argmax(tensor(input), axes(axis) or 0).astype(output_type)


@rule("argmin")
def _argmin(input: Any, axis: Any = None, output_type: Any = np.int64, name: Any = None) -> Any:
    return np.argmin(tensor(input), axes(axis) or 0).astype(output_type)


@rule("shape")
def _shape(input: Any, out_type: Any = None, name: Any = None) -> Any:
    return np.array(list(np.shape(input)), out_type or np.int32)


@rule("size")
def _size(input: Any, out_type: Any = None, name: Any = None) -> Any:
    return np.asarray(tensor(input).size, out_type or np.int32)


@rule("ensure_shape")
def ensure_shape(x: Any, shape: Any, name: Any = None) -> Any:
    for found, wanted in zip(np.shape(x), () if shape is None else shape, strict=False):
        needs(wanted is None or found == wanted, "another shape")
    return tensor(x)


@rule("reshape")
def _reshape(tensor: Any, shape: Any, name: Any = None) -> Any:
    return np.reshape(_identity(tensor), sizes(shape))


@rule("expand_dims")
def _expand_dims(input: Any, axis: Any, name: Any = None) -> Any:
    return np.expand_dims(tensor(input), int(axis))


@rule("squeeze")
def _squeeze(input: Any, axis: Any = None, name: Any = None) -> Any:
    return np.squeeze(tensor(input), axes(axis))


@rule("transpose")
def _transpose(a: Any, perm: Any = None, conjugate: bool = False, name: Any = None) -> Any:
    return np.transpose(tensor(a), axes(perm))


@rule("reverse")
def _reverse(tensor: Any, axis: Any, name: Any = None) -> Any:
    return np.flip(_identity(tensor), sizes(axis))


@rule("concat")
def _concat(values: Any, axis: Any, name: Any = None) -> Any:
    return np.concatenate(alike(*values), int(axis))


@rule("stack")
def _stack(values: Any, axis: Any = 0, name: Any = None) -> Any:
    return np.stack(alike(*values), int(axis))


@rule("unstack")
def _unstack(value: Any, num: Any = None, axis: Any = 0, name: Any = None) -> Any:
    return list(np.moveaxis(tensor(value), int(axis), 0))


@rule("split")
def _split(
    value: Any, num_or_size_splits: Any, axis: Any = 0, num: Any = None, name: Any = None
) -> Any:
    needs(isinstance(num_or_size_splits, int), "parts of given sizes")
    return np.split(tensor(value), num_or_size_splits, int(axis))


@rule("tile")
def _tile(input: Any, multiples: Any, name: Any = None) -> Any:
    return np.tile(tensor(input), sizes(multiples))


@rule("pad")
def _pad(
    tensor: Any, paddings: Any, mode: str = "CONSTANT", constant_values: Any = 0, name: Any = None
) -> Any:
    x, widths = _identity(tensor), [sizes(pair) for pair in paddings]
    if mode.lower() == "constant":
        return np.pad(x, widths, constant_values=constant_values)
    for size, pair in zip(x.shape, widths, strict=True):
        needs(max(pair) < size, "a reflection wider than the tensor")
    return np.pad(x, widths, "reflect" if mode.lower() == "reflect" else "symmetric")


@rule("slice")
def _slice(input_: Any, begin: Any, size: Any, name: Any = None) -> Any:
    x, parts = tensor(input_), []
    for whole, start, count in zip(x.shape, sizes(begin), sizes(size), strict=True):
        stop = whole if count == -1 else start + count
        needs(0 <= start <= stop <= whole, "a slice out of range")
        parts.append(slice(start, stop))
    return x[tuple(parts)]


@rule("gather")
def _gather(params: Any, indices: Any, *, axis: Any = None, name: Any = None) -> Any:
    needs(np.all(tensor(indices) >= 0), "a negative index")
    return np.take(tensor(params), tensor(indices), axes(axis) or 0)


@rule("fill")
def _fill(dims: Any, value: Any, name: Any = None) -> Any:
    return np.full(sizes(dims), tensor(value))


@rule("zeros")
def _zeros(shape: Any, dtype: Any = np.float32, name: Any = None) -> Any:
    return np.zeros(axes(shape), dtype)


@rule("ones")
def _ones(shape: Any, dtype: Any = np.float32, name: Any = None) -> Any:
    return np.ones(axes(shape), dtype)


@rule("zeros_like")
def _zeros_like(input: Any, dtype: Any = None, name: Any = None) -> Any:
    return np.zeros_like(tensor(input), dtype)


@rule("ones_like")
def _ones_like(input: Any, dtype: Any = None, name: Any = None) -> Any:
    return np.ones_like(tensor(input), dtype)


@rule("random.uniform", draws=True)
def _uniform(
    shape: Any,
    minval: Any = 0,
    maxval: Any = None,
    dtype: Any = np.float32,
    seed: int | None = None,
    name: Any = None,
) -> Any:
    if np.dtype(dtype).kind == "f":
        high = 1 if maxval is None else maxval
        return random.uniform(minval, high, sizes(shape) or None, dtype=dtype, seed=seed)
    needs(maxval is not None, "integers of any size")
    return random.integers(minval, maxval, sizes(shape) or None, dtype, seed=seed)


@rule("random.normal", draws=True)
def _normal(
    shape: Any,
    mean: Any = 0.0,
    stddev: Any = 1.0,
    dtype: Any = np.float32,
    seed: int | None = None,
    name: Any = None,
) -> Any:
    return random.normal(mean, stddev, sizes(shape) or None, dtype=dtype, seed=seed)
