"""Sends an operator or a known function to the module for the types of its operands."""

from __future__ import annotations

import inspect
import math
import operator
import os
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._compiler.numpy_rules.composites import COMPOSITES
from headrace._compiler.reading import bytecode, known
from headrace._compiler.reading.captured import is_array, is_container
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle, name_of
from headrace._compiler.tracing import arrays, lists, paths, scalars, tensorflow, text
from headrace._compiler.tracing.frames import Closure
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import (
    NUMBERS,
    ONE_SHOT,
    Traced,
    Unusual,
    examples,
    is_list,
    leaves,
    varies,
)
from headrace._pitfalls import SPREAD_OVER_INTEGERS, is_spread

if TYPE_CHECKING:
    from headrace._compiler.tracing.tracer import Tracer


def compute(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    rec = tracer.rec
    if function in bytecode.IN_PLACE:
        return _operate_in_place(tracer, function, *args)
    if function in arrays.UFUNCS and not kwargs:
        return operate(tracer, function, args)
    args = [list(arg) if isinstance(arg, ONE_SHOT) else arg for arg in args]
    tracer.check_plain((args, kwargs))
    if type(function) is np.ufunc and len(args) == function.nin + 1 and function.nout == 1:
        args, kwargs = args[:-1], kwargs | {"out": args[-1]}
    if not varies((args, kwargs)):
        return arrays.call(rec, function, function, args, kwargs)
    if isinstance(function, type) and issubclass(function, BaseException):
        raise Unusual("it raises an exception")
    for leaf in leaves((args, kwargs)):
        if type(leaf) is Traced:
            leaf.check_known()
    if function in COMPOSITES and not tracer.trusted:
        return _compose(tracer, function, args, kwargs)
    first = args[0] if args else None
    is_alone = len(args) == 1 and not kwargs and type(first) is Traced

    if function is bytecode.join_text:
        return text.concat(rec, args)
    if function is format or (function is str and is_alone):
        return text.to_str(rec, *args)
    if function is str and kind_of(first) is bytes:
        return text.call_method(rec, first, "decode", args[1:], kwargs)
    if function in text.PATH_FUNCTIONS and not kwargs:
        return text.call_path_function(rec, function, args)
    if isinstance(function, type) and known.is_path_class(function) and not kwargs:
        return paths.make(rec, function, args)
    if function is os.fspath:
        os.fspath(examples(first))
        return text.fspath(first)
    if (
        function is np.frombuffer
        and kind_of(first) is bytes
        and len(args) + len(kwargs) <= 2
        and kwargs.keys() <= {"dtype"}
        and not varies((args[1:], kwargs))
    ):
        return arrays.from_buffer(rec, *args, **kwargs)
    if is_alone and text.is_text(first):
        if function is kind_of(first):
            return first
        if function is int or function is float:
            return text.to_number(rec, function, first)  # type: ignore[arg-type]
    if scalars.handles(function) and not kwargs:
        return scalars.call(rec, function, args)
    if function is range:
        return range(*args)
    if function is divmod:
        return operate(tracer, operator.floordiv, args), operate(tracer, operator.mod, args)
    if function is pow and len(args) == 2:
        return operate(tracer, operator.pow, args)
    if function is math.prod and len(args) == 1:
        return accumulate(tracer, operator.mul, first, kwargs.get("start", 1))
    if is_alone and function in (np.shape, np.ndim, np.isscalar):
        if function is np.shape:
            return rec.shape(first)  # type: ignore[arg-type]
        return first.ndim if function is np.ndim else first.kind not in (np.ndarray, list)  # type: ignore[union-attr]
    return arrays.call(rec, function, function, args, kwargs)


def _compose(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    composite: Any = COMPOSITES[function]
    tracer.rec.watch((args, kwargs))
    expected = function(*examples(args), **examples(kwargs))
    try:
        inspect.signature(composite).bind(*args, **kwargs)
    except TypeError as error:
        raise Obstacle(f"{name_of(function)} has no native form here: {error}", OWN_MAP) from None
    found = Closure.of(tracer, composite, trusted=True)(*args, **kwargs)
    arrays.check_agrees(tracer.rec, function, found, expected)
    return found


def operate(tracer: Tracer, function: Any, operands: list[Any]) -> Any:
    rec, kinds = tracer.rec, [kind_of(operand) for operand in operands]
    if any(map(tensorflow.owns, operands)):
        tracer.check_plain(operands)
        return tensorflow.operate(rec, tracer.call_ours, function, operands)
    is_numpy = any(issubclass(kind, np.ndarray | np.generic) for kind in kinds)
    is_repeat = function is operator.mul and any(issubclass(kind, np.integer) for kind in kinds)
    is_list_operand = list in kinds and (not is_numpy or (is_repeat and np.ndarray not in kinds))
    if is_list_operand and any(type(operand) is Traced for operand in operands):
        return _operate_on_list(tracer, function, operands)
    is_joining = function in (operator.add, operator.mul, operator.or_) and not is_numpy
    if (is_joining or is_repeat) and any(map(is_container, operands)):
        return function(*(operator.index(x) if type(x) is Traced else x for x in operands))
    tracer.check_plain(operands)
    if not varies(operands):
        return arrays.fold(rec, function, function, operands, {})
    if object in kinds:
        raise Obstacle("it computes with a Python object in the element", OWN_MAP)
    if function is operator.truediv and any(map(paths.is_path, operands)):
        return paths.make(rec, type(function(*examples(operands))), operands)
    if any(map(text.is_text, operands)) and (np.ndarray not in kinds or function is operator.mod):
        return text.operate(rec, function, operands)
    if all(kind in NUMBERS for kind in kinds):
        return scalars.operate(rec, function, operands)
    if is_numpy:
        if function is operator.add:
            _check_not_spread(tracer, operands)
        return arrays.operate(rec, function, operands)
    if not any(type(operand) is Traced for operand in operands):
        # Containers compare their items, which records each test.
        rec.watch(operands)
        return function(*operands)
    if all(kind in (*NUMBERS, type(None), tuple, list) for kind in kinds):
        return function(*examples(operands))  # Unlike types: never equal, or an error.
    raise Obstacle(f"`{function.__name__}` has no native form for these types", OWN_MAP)


def _operate_on_list(tracer: Tracer, function: Any, operands: list[Any]) -> Any:
    """An operator on a list, where it or the other operand is traced."""
    for operand in operands:
        if type(operand) is Traced:
            operand.check_known()
    if function is operator.add:
        return lists.join(tracer.rec, *operands)
    if function is operator.mul:
        return lists.repeat(tracer.rec, *sorted(operands, key=lambda x: kind_of(x) is not list))
    expected = function(*examples(operands))
    if not all(kind_of(operand) is list for operand in operands):
        if function not in (operator.eq, operator.ne):
            raise Obstacle(f"`{function.__name__}` has no native form for these types", OWN_MAP)
        return expected
    return operate(tracer, function, [list(operand) for operand in operands])


def _check_not_spread(tracer: Tracer, operands: list[Any]) -> None:
    """Leaves `ids + [eos]` to the interpreter, which refuses it."""
    for array, items in (operands, operands[::-1]):
        if not (type(array) is Traced and array.kind is np.ndarray and kind_of(items) is list):
            continue
        first = examples(items)[:1]
        if first and is_spread(array.dtype, array.ndim, first[0]):
            is_longer = tracer.call(operator.ne, [tracer.call(len, [items], {}), 1], {})
            tracer.rec.require(is_longer, SPREAD_OVER_INTEGERS)


def _operate_in_place(tracer: Tracer, function: Any, target: Any, other: Any) -> Any:
    plain = bytecode.IN_PLACE[function]
    if type(target) is Traced and target.kind is np.ndarray:
        tracer.check_plain(other)
        if function is operator.iadd:
            _check_not_spread(tracer, [target, other])
        return arrays.operate_in_place(tracer.rec, function, plain, target, other)
    if is_list(target):
        if function is operator.iadd and not is_list(other):
            other = list(tracer.iterate(other))
        return lists.replace(tracer.rec, target, operate(tracer, plain, [target, other]))
    if is_array(target) or isinstance(target, list | dict | set):
        tracer.check_own(target)
        return function(target, tracer.iterate(other) if function is operator.iadd else other)
    return operate(tracer, plain, [target, other])


def accumulate(tracer: Tracer, function: Any, items: Any, total: Any) -> Any:
    for item in tracer.iterate(items):
        total = operate(tracer, function, [total, item])
    return total
