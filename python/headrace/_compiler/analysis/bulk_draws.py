"""Makes many draws with one call of NumPy's sampler, where that gives the same numbers.

A sampler that is given a `size` takes from its generator exactly what so many single draws would.
Several draws of a function go together if they are of one distribution, each with its parameters.
"""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

Resolve = Callable[[ast.expr], Any]
"""What a variable or a stored attribute is now. It runs none of the user's code."""

SAMPLERS: dict[str, Callable[..., tuple[Any, ...]]] = {
    "uniform": lambda low=0, high=1, size=None: ("uniform", low, high),
    "rand": lambda *size: ("uniform", 0, 1),
    "random": lambda size=None: ("uniform", 0, 1),
    "random_sample": lambda size=None: ("uniform", 0, 1),
    "normal": lambda loc=0, scale=1, size=None: ("normal", loc, scale),
    "randn": lambda *size: ("normal", 0, 1),
    "standard_normal": lambda size=None: ("normal", 0, 1),
    "randint": lambda low, high=None, size=None: (
        ("randint", 0, low) if high is None else ("randint", low, high)
    ),
    "beta": lambda a, b, size=None: ("beta", a, b),
    "exponential": lambda scale=1, size=None: ("exponential", scale),
    "gamma": lambda shape, scale=1, size=None: ("gamma", shape, scale),
    "lognormal": lambda mean=0, sigma=1, size=None: ("lognormal", mean, sigma),
}
"""The samplers that give a number or an array, which can be stacked with others. Each entry gives
the distribution and its parameters. None takes a `dtype`: narrow integers are drawn in groups."""

_GENERATORS = (np.random.Generator, np.random.RandomState)
_NUMBERS = (int, float, np.int32, np.int64, np.float32, np.float64)
_MOST_ITEMS = 256
"""With more in one call's draws, the calls cost little beside the numbers."""
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.USub: operator.neg,
}


class _Draw(NamedTuple):
    generator: Any
    distribution: str
    parameters: list[Any]


def sampler_of(call: ast.Call, resolve: Resolve) -> Any:
    """The method that `call` calls, if it is one of NumPy's `SAMPLERS`, and else None."""
    if not isinstance(call.func, ast.Attribute) or call.func.attr not in SAMPLERS:
        return None
    owner = resolve(call.func.value)
    is_known = owner is np.random or type(owner) in _GENERATORS
    sampler: Any = getattr(owner, call.func.attr, None) if is_known else None
    return sampler if type(getattr(sampler, "__self__", None)) in _GENERATORS else None


def draw_in_bulk(
    calls: Sequence[ast.Call],
    samplers: Sequence[Any],
    resolve: Resolve,
    first: Sequence[Any],
    count: int,
) -> list[np.ndarray] | None:
    """For each of `calls`, its `first` value and those of the following rounds, `count` in all.

    It gives None, and has drawn nothing, if they must be made one by one.
    """
    shapes = [getattr(value, "shape", ()) for value in first]
    sizes = list(map(math.prod, shapes))
    if sum(sizes) > _MOST_ITEMS:
        return None
    try:
        draws = [_draw_of(*pair, resolve) for pair in zip(calls, samplers, strict=True)]
    except (TypeError, LookupError, ArithmeticError):
        return None
    generator, distribution, parameters = draws[0]
    if any(it.generator is not generator or it.distribution != distribution for it in draws):
        return None
    if any(it.parameters != parameters for it in draws):
        columns = zip(*(it.parameters for it in draws), strict=True)
        parameters = [np.repeat(column, sizes) for column in columns]
    rest = getattr(generator, distribution)(*parameters, size=(count - 1, sum(sizes)))
    results, start = [], 0
    for value, shape, size in zip(first, shapes, sizes, strict=True):
        result = np.empty((count, *shape), np.result_type(value))
        result[0] = value
        result[1:] = rest[:, start : start + size].reshape(count - 1, *shape)
        results.append(result)
        start += size
    return results


def _draw_of(call: ast.Call, sampler: Any, resolve: Resolve) -> _Draw:
    distribution, *parameters = SAMPLERS[sampler.__name__](
        *(_argument(node, resolve) for node in call.args),
        **{keyword.arg or "": _argument(keyword.value, resolve) for keyword in call.keywords},
    )
    exactly = _small_integer if distribution == "randint" else float
    return _Draw(sampler.__self__, distribution, list(map(exactly, parameters)))


def _argument(node: ast.expr, resolve: Resolve) -> Any:
    """A number, a tuple or None, which is the same however often it is evaluated."""
    match node:
        case ast.Constant():
            value: Any = node.value
        case ast.Tuple():
            value = tuple(_argument(item, resolve) for item in node.elts)
        case ast.UnaryOp():
            value = _OPERATORS[type(node.op)](_argument(node.operand, resolve))
        case ast.BinOp():
            operands = _argument(node.left, resolve), _argument(node.right, resolve)
            value = _OPERATORS[type(node.op)](*operands)
        case _:
            value = resolve(node)
    if value is not None and type(value) not in (tuple, *_NUMBERS):
        raise TypeError("an argument is not a plain number")
    return value


def _small_integer(bound: Any) -> int:
    """A bound that keeps its value in an array of NumPy's default integers."""
    if abs(integer := operator.index(bound)) >= 2**31:
        raise TypeError("a bound is large")
    return integer
