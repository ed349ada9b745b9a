"""TensorFlow's tensors and functions, traced.

A traced tensor is an array that behaves as TensorFlow's. Each call is made twice on the traced
element, by its rule and by TensorFlow itself, and stays native only if the two agree.
"""

from __future__ import annotations

import functools
import inspect
import operator
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._compiler.reading.captured import is_mapping
from headrace._compiler.reading.known import is_tensorflow
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle, name_of
from headrace._compiler.tensorflow_rules import Rule
from headrace._compiler.tensorflow_rules import arrays as rules
from headrace._compiler.tracing import arrays
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import Recorder, Symbolic, Traced, examples, varies

Run = Callable[[Any, list[Any], dict[str, Any]], Any]
"""Traces a call of headrace's own code."""


class Shape(Symbolic):
    """What `tensor.shape` gives. It can be indexed, and given to TensorFlow's functions."""

    def __init__(self, sizes: tuple[Any, ...]) -> None:
        self.sizes = sizes

    def __getitem__(self, index: Any) -> Any:
        return Shape(self.sizes[index]) if type(index) is slice else self.sizes[index]


def is_tensor(value: Any) -> bool:
    return is_tensorflow(kind_of(value), "EagerTensor")


def owns(value: Any) -> bool:
    """Whether it is a tensor, dense or sparse."""
    return is_tensorflow(kind_of(value), "EagerTensor", "SparseTensor")


def without_shapes(value: Any) -> Any:
    """Arguments with a list for each `Shape`."""
    if type(value) is Shape:
        return list(value.sizes)
    if type(value) in (list, tuple):
        return type(value)(map(without_shapes, value))
    return {k: without_shapes(x) for k, x in value.items()} if type(value) is dict else value


def _plain(value: Any) -> Any:
    """An argument with NumPy's values and dtypes in place of TensorFlow's."""
    if type(value) is Traced:
        if not owns(value):
            return value
        return value.as_kind(np.ndarray if value.ndim else getattr(value.dtype, "type", bytes))
    if is_tensor(value):
        return value.numpy()
    if is_tensorflow(type(value), "DType"):
        return bytes if value.name == "string" else np.dtype(value.as_numpy_dtype)
    if is_tensorflow(type(value), "TensorShape"):
        return value.as_list() if value.rank is not None else None
    if type(value) is slice:
        return slice(*map(_plain, (value.start, value.stop, value.step)))
    if type(value) in (list, tuple):
        return type(value)(map(_plain, value))
    return {key: _plain(item) for key, item in value.items()} if is_mapping(value) else value


def call(rec: Recorder, run: Run, real: Any, rule: Rule, args: list[Any], kwargs: Any) -> Any:
    """`real(*args, **kwargs)`, by its rule."""
    args, kwargs = without_shapes((args, kwargs))
    rec.watch((args, kwargs))
    expected = real(*examples(args), **examples(kwargs))
    if not (rule.draws or varies((args, kwargs)) or real.__name__ == "read_file"):
        return expected
    name = name_of(real)
    try:
        inspect.signature(rule.call).bind(*args, **kwargs)
    except TypeError as error:
        raise Obstacle(f"{name} has no native form here: {error}", OWN_MAP) from None
    return _adopt(rec, rule, run(rule.call, _plain(args), _plain(kwargs)), expected, name)


def _adopt(rec: Recorder, rule: Rule, found: Any, expected: Any, name: str) -> Any:
    """A rule's result as TensorFlow's kinds of object."""
    if isinstance(expected, dict):
        return {key: _adopt(rec, rule, found[key], x, name) for key, x in expected.items()}
    if isinstance(expected, list | tuple):
        pairs = zip(found, expected, strict=True)
        return type(expected)(_adopt(rec, rule, *pair, name) for pair in pairs)
    is_list = is_tensorflow(type(expected), "SparseTensor") and expected.shape.rank == 1
    items = expected.values if is_list else expected
    if not (is_tensor(items) and _agrees(rule, examples(found), items.numpy())):
        raise Obstacle(f"the native form of {name} differs from TensorFlow's here", OWN_MAP)
    if not varies(found):
        return expected
    rec.trace.expect_type(found.register)
    result = found.as_kind(type(expected))
    if is_list:
        result.set_example(expected)
    return result


def _agrees(rule: Rule, found: Any, expected: Any) -> bool:
    found, expected = (np.array(x, object if type(x) is bytes else None) for x in (found, expected))
    if (found.dtype, found.ndim) != (expected.dtype, expected.ndim):
        return False
    if rule.draws or not rule.levels:
        return rule.draws or arrays.agree(found, expected, exact=False)
    if found.shape != expected.shape:
        return False
    found, expected = found.astype(float), expected.astype(float)
    white = 255 if np.abs(expected).max(initial=0) > 1 else 1
    white = max(white, np.abs(expected).max(initial=0))
    return bool(np.abs(found - expected).sum() <= rule.levels * white / 255 * found.size)


def operate(rec: Recorder, run: Run, function: Any, operands: list[Any]) -> Any:
    """An operator, where one of the operands is a tensor."""
    rule = functools.partial(rules.unary, function)
    if len(operands) > 1:
        dtype = _plain(examples(next(filter(owns, operands))).dtype)
        rule = functools.partial(rules.operate, function, dtype)
    return call(rec, run, function, Rule(rule), operands, {})


def get_item(rec: Recorder, run: Run, tensor: Any, index: Any) -> Any:
    return call(rec, run, operator.getitem, Rule(operator.getitem), [tensor, index], {})


def attribute(rec: Recorder, run: Run, owner: Any, name: str) -> Any:
    """An attribute of a traced tensor or of its shape. A method comes as a function to call."""
    if type(owner) is Shape:
        if name in ("rank", "ndims"):
            return len(owner.sizes)
        if name == "as_list":
            return _Method(lambda: list(owner.sizes))
    elif name == "dtype":
        return owner.example.dtype
    elif not is_tensor(owner):
        if name == "values":
            return owner.as_kind(type(owner.example.values))
    elif name in ("shape", "get_shape"):
        shape = Shape(rec.shape(_plain(owner)) if owner.ndim else ())
        return shape if name == "shape" else _Method(lambda: shape)
    elif name == "ndim":
        return owner.ndim
    elif name == "numpy":
        return _Method(lambda: _plain(owner))
    elif name == "set_shape":
        return shape_setter(rec, run, owner)
    raise Obstacle(f"`.{name}` of a TensorFlow tensor has no native form", OWN_MAP)


def shape_setter(rec: Recorder, run: Run, tensor: Any) -> Any:
    """`tensor.set_shape`, which only checks."""

    def set_shape(shape: Any) -> None:
        if "tensorflow" not in sys.modules:
            raise Obstacle("it calls set_shape without TensorFlow", "leave it out")
        real = sys.modules["tensorflow"].ensure_shape
        call(rec, run, real, Rule(rules.ensure_shape), [tensor, shape], {})

    return _Method(set_shape)


class _Method(Symbolic):
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)
