"""The built-in functions that arrange or inspect values, with traced ones among them."""

from __future__ import annotations

import abc
import functools
import operator
import typing
from types import BuiltinMethodType, FunctionType, UnionType
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._compiler.reading import bytecode
from headrace._compiler.reading.captured import (
    is_array,
    is_container,
    is_mapping,
)
from headrace._compiler.reading.obstacle import Obstacle, unknown
from headrace._compiler.tracing import computing, lists, lookups, scalars, text
from headrace._compiler.tracing.frames import Closure
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import (
    NUMBER_KINDS,
    ONE_SHOT,
    Parent,
    Symbolic,
    Traced,
    is_list,
    leaves,
    varies,
)

if TYPE_CHECKING:
    from headrace._compiler.tracing.tracer import Tracer

_HIGHER_ORDER = (map, filter, functools.reduce)


def _is(tracer: Tracer, a: Any, b: Any) -> bool:
    if a is b:
        return True
    for one, other in ((a, b), (b, a)):
        is_unique = other is None or other is ... or isinstance(other, type) or is_container(other)
        if type(one) is Traced and not (other is None or (is_unique and one.kind is not object)):
            if kind_of(one) is bool and type(other) is bool:
                return bool(one) is other
            if one.kind is object or issubclass(kind_of(other), one.kind):
                raise Obstacle("it compares values of the element with `is`", "use ==")
    return False


def _is_in(tracer: Tracer, item: Any, container: Any) -> Any:
    rec = tracer.rec
    if text.is_text(container) and varies((item, container)):
        return text.contains(rec, container, item)
    if is_list(container):
        is_number = container.ndim == 1 and kind_of(item) is NUMBER_KINDS[container.dtype] is int
        container = container.as_kind(np.ndarray) if is_number else list(container)
    if type(container) is Traced or is_array(container):
        found = computing.operate(tracer, operator.eq, [container, item])
        return tracer.call(bool, [tracer.call(np.any, [found], {})], {})
    if isinstance(container, ONE_SHOT):
        container = list(container)
    if type(item) is Traced and is_container(container) and lookups.can_find(container, item):
        return lookups.contains(rec, container, item)
    searched = list(container) if is_mapping(container) else container
    tracer.check_plain((item, searched))
    rec.watch((item, searched))
    return item in container


def _is_instance(tracer: Tracer, value: Any, classes: Any) -> bool:
    if isinstance(classes, tuple | UnionType):
        options = classes if isinstance(classes, tuple) else classes.__args__
        return any(_is_instance(tracer, value, cls) for cls in options)
    if type(classes) not in (type, abc.ABCMeta) and "__instancecheck__" in vars(type(classes)):
        raise unknown(classes, "tests against")
    return issubclass(_type(tracer, value), classes)


def _type(tracer: Tracer, value: Any) -> type:
    if type(value) is Traced:
        value.check_known()
        return value.kind
    if isinstance(value, Symbolic):
        return FunctionType if type(value) is Closure else BuiltinMethodType
    return type(value)


def arrange(tracer: Tracer, function: Any, args: list[Any], kwargs: dict[str, Any]) -> Any:
    rec = tracer.rec
    if function is operator.getitem:
        return tracer.get_item(*args)
    if function is operator.is_:
        return _is(tracer, *args)
    if function is bytecode.is_in:
        return _is_in(tracer, *args)
    if function is isinstance:
        return _is_instance(tracer, *args)
    if function is type:
        return _type(tracer, *args)
    if function is super:
        return Parent(*args)
    if function is hasattr:
        return tracer.has_attribute(*args)
    if function is getattr:
        return (
            tracer.attribute(*args[:2])
            if len(args) == 2 or tracer.has_attribute(*args[:2])
            else args[2]
        )
    if function in (slice, typing.cast, functools.partial, issubclass):
        return function(*args, **kwargs)
    first: Any = args[0] if args else None
    if function is callable:
        return hasattr(_type(tracer, first), "__call__") and callable(first)  # noqa: B004
    if function is bool or function is operator.not_:
        truth = scalars.to_bool(rec, first) if type(first) is Traced else tracer.truth(first)
        return truth if function is bool else computing.operate(tracer, operator.eq, [truth, False])
    if function is len and type(first) is Traced:
        first.check_known()
        if text.is_text(first):
            return text.run(rec, "len", len(first.example), first)
        return rec.shape(first)[0]
    if function is len and is_array(first):
        return tracer.attribute(first, "shape")[0]
    if is_list(first) and len(args) == 1 and not kwargs and first.ndim == 1:
        if function is list:
            return first.as_kind(list)
        if (
            function in (sum, min, max)
            and (found := lists.reduce(rec, function, first)) is not None
        ):
            return found
    if function is operator.delitem:
        tracer.check_own(first)
    if function in _HIGHER_ORDER:
        args = [tracer.callback(first), *args[1:]]
    if function is sum:
        items, start = list(tracer.iterate(first)), (*args, kwargs.get("start", 0))[1]
        if not any(isinstance(leaf, Symbolic) or is_array(leaf) for leaf in leaves((items, start))):
            tracer.check_plain((items, start))
            return sum(items, start)
        if bytecode.VERSION >= (3, 12) and sum(kind_of(x) is float for x in [*items, start]) > 2:
            raise Obstacle("Python's sum of floats has no native form", "use np.sum or +")
        return computing.accumulate(tracer, operator.add, items, start)
    if function in (min, max, sorted):
        is_spread = function is not sorted and len(args) > 1
        args = [args if is_spread else list(tracer.iterate(first))]
        if "key" not in kwargs:
            tracer.check_plain(args)
        rec.watch(args)
        if function is not sorted and args[0] and not kwargs and varies(args):
            return scalars.extreme(rec, function, args[0])
    if function in (all, any):
        args = [map(tracer.truth, tracer.iterate(first))]
    for arg in args[function in _HIGHER_ORDER : None if function in (zip, map) else 2]:
        if is_array(arg):
            rec.watch(arg)
        elif not (is_container(arg) or isinstance(arg, ONE_SHOT)):
            tracer.check_plain(arg)
    return function(*args, **(kwargs if function is dict else tracer.with_traced_key(kwargs)))
