"""The analysis's values: sets of the things that each value might be."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Iterable
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler.reading.bytecode import Code
from headrace._compiler.reading.captured import (
    MISSING,
    Captured,
    is_array,
    is_atom,
    is_container,
    is_inert,
    is_mapping,
    is_our_record,
    parts_of,
    without_atoms,
)
from headrace._compiler.reading.obstacle import OWN_MAP, SIDE_EFFECT, Effect, Obstacle, unknown

ANY: Any = object()
"""A key that is not known."""
KEYS: Any = object()
"""Where a dict's keys are held."""
MOST_ITEMS = 64
"""How many items stand for all of a captured container, where nothing is to be proved."""


class Origin:
    """Compared by identity; an analysis makes each only once."""


Value = frozenset[Origin]
NOTHING: Value = frozenset()


class Outside(Origin):
    """A constant, or something that the function captured."""

    def __init__(self, thing: Any, label: str) -> None:
        self.thing, self.label = thing, label


class Made(Origin):
    """Everything made at one place in the code, which the function is free to change."""

    def __init__(self, cls: type | None) -> None:
        self.cls = cls
        self.held: dict[Any, Value] = {}


class Lambda(Made):
    """A function defined inside `host`. It holds its cells and defaults."""

    def __init__(self, code: Code, host: FunctionType) -> None:
        super().__init__(FunctionType)
        self.code, self.host = code, host


class Method(Origin):
    """A built-in method, by its name, or a Python function bound to a `Made` object."""

    def __init__(self, receiver: Origin, member: str | FunctionType) -> None:
        self.receiver, self.member = receiver, member


class Parent(Origin):
    """What `super(cls, receiver)` gives."""

    def __init__(self, cls: Any, receiver: Origin) -> None:
        self.after, self.receiver = cls, receiver


class Arguments:
    """`more` stands for any number of further arguments, from `*args` or `**kwargs`."""

    def __init__(
        self, args: Iterable[Value], kwargs: dict[str, Value] | None = None, more: Value = NOTHING
    ) -> None:
        self.args, self.kwargs, self.more = list(args), kwargs or {}, more

    def at(self, index: int) -> Value:
        return self.args[index] if index < len(self.args) else self.more

    def all(self, start: int = 0) -> Value:
        return self.more.union(*self.args[start:], *self.kwargs.values())

    def after(self, first: Value) -> Arguments:
        return Arguments([first, *self.args], self.kwargs, self.more)


def union(values: Iterable[Value]) -> Value:
    return NOTHING.union(*values)


_WITHOUT_OPERATORS = (
    slice, FunctionType, MethodType, BuiltinMethodType, functools.partial, np.ufunc, type(np.pad),
)  # fmt: skip


class Heap:
    """What each container that the function makes might hold, at any time."""

    def __init__(self, captured: Captured, thorough: bool) -> None:
        self.captured, self.thorough = captured, thorough
        self.written: set[tuple[int, str | None]] = set()
        """The id of each thing that it changes, with the name of a variable or attribute in it."""
        self.grew = False
        """Whether something was learnt that code which has been analysed already might read."""
        self.site: Hashable = None
        """The instruction that is being analysed."""
        self._origins: dict[Hashable, Any] = {}
        element = Made(None)
        self.data: Value = frozenset({element})
        """The arguments, and whatever is computed from them."""
        element.held[ANY] = self.data
        self.atom: Value = frozenset({Made(int)})
        """Some number or string."""
        self.row = Made(None)
        """The one argument, when the question is which keys are looked up in it."""
        self.row.held[ANY] = self.data
        self.row_keys: set[Any] = set()
        """Those keys. `ANY` stands for every other use of the row."""

    def origin(self, key: Hashable, cls: type[Origin], *args: Any) -> Value:
        if key not in self._origins:
            self._origins[key] = frozenset({cls(*args)})
        return self._origins[key]

    def outside(self, thing: Any, label: str) -> Value:
        is_bound = type(thing) in (MethodType, BuiltinMethodType)
        key = (
            (id(thing.__self__), id(getattr(thing, "__func__", 0)), thing.__name__)
            if is_bound
            else 0
        )
        self.captured.watch_class(thing)
        return self.origin(key or id(thing), Outside, thing, label)

    def make(self, cls: type | None, held: dict[Any, Value], part: Hashable = None) -> Value:
        made = self.origin((self.site, cls, part), Made, cls)
        for key, value in held.items():
            self.hold(made, key, value)
        return made

    def hold(self, holders: Value, key: Any, value: Value) -> None:
        for holder in holders:
            if isinstance(holder, Made) and not value <= holder.held.get(key, NOTHING):
                holder.held[key] = holder.held.get(key, NOTHING) | value
                self.grew = True

    def key_of(self, value: Value) -> Any:
        thing = self.constant(value)
        return thing if type(thing) is str or (type(thing) is int and thing >= 0) else ANY

    def constant(self, value: Value) -> Any:
        """The one thing that a value can be, or `MISSING`."""
        only = next(iter(value)) if len(value) == 1 else None
        return only.thing if isinstance(only, Outside) else MISSING

    def items(self, value: Value, key: Any = ANY) -> Value:
        """What indexing or iterating might give."""
        return union(self.items_of(origin, key) for origin in value)

    def items_of(self, origin: Origin, key: Any) -> Value:
        if isinstance(origin, Made):
            if origin is self.row:
                self.row_keys.add(key)
            if origin.cls is int:
                return self.atom
            self.check_class(origin.cls)
            if key is ANY:
                return union(origin.held.values())
            return origin.held.get(key, NOTHING) | origin.held.get(ANY, NOTHING)
        if not isinstance(origin, Outside):
            return self.data
        thing = origin.thing
        if is_array(thing) and not thing.dtype.hasobject:
            return self.data | {origin}
        if is_atom(thing):
            return self.atom
        if not (is_container(thing) or is_our_record(thing) or type(thing) is slice):
            raise unknown(thing, "reads from a captured")
        parts = parts_of(self.captured.watch(thing))
        if key is not ANY and is_mapping(thing) and key in thing:
            return self.outside(thing[key], f"{origin.label}[{key!r}]")
        if type(key) is int and isinstance(thing, list | tuple) and key < len(thing):
            return self.outside(thing[key], f"{origin.label}[{key}]")
        others = without_atoms(parts)
        taken = others[:MOST_ITEMS] if self.thorough else others
        found = union(self.outside(part, f"an item of {origin.label}") for part in taken)
        return found | self.atom if len(others) < len(parts) else found

    def iterated(self, value: Value, key: Any = ANY) -> Value:
        """As `items`, except that a dict gives its keys."""

        def of(origin: Origin) -> Value:
            if isinstance(origin, Made) and origin.cls is dict:
                return origin.held.get(KEYS, NOTHING) | self.atom
            if (
                isinstance(origin, Outside)
                and is_mapping(origin.thing)
                and is_container(origin.thing)
            ):
                return self.items_of(origin, ANY) if without_atoms(origin.thing) else self.atom
            return self.items_of(origin, key)

        return union(map(of, value))

    def keys(self, source: Value) -> Value:
        """The keys that a dict would take from a dict, or from pairs."""
        found = self.iterated(source)
        return found | self.iterated(self.containers(found), 0)

    def check_class(self, cls: type | None) -> None:
        if cls and cls.__module__ not in ("builtins", "functools") and not is_inert(cls):
            raise unknown(cls, "uses the operators of")

    def use(self, value: Value, deep: bool, verb: str = "uses") -> None:
        """Checks that a known function can be given the value without running unknown code."""
        seen, pending = set(value), list(value)
        while pending:
            origin = pending.pop()
            is_callable = isinstance(origin, Lambda)
            if origin is self.row:
                self.row_keys.add(ANY)
            elif isinstance(origin, Made):
                self.check_class(origin.cls)
            elif isinstance(origin, Parent):
                raise unknown(super, verb)
            elif isinstance(origin, Outside):
                thing = origin.thing
                if is_atom(thing) or isinstance(thing, type | ModuleType):
                    continue
                if is_array(thing) and not thing.dtype.hasobject:
                    continue
                is_callable = callable(thing)
                if not (type(thing) in _WITHOUT_OPERATORS or is_inert(type(thing))):
                    raise unknown(thing, f"{verb} a captured")
                if not (is_callable or is_container(thing) or parts_of(thing)):
                    if deep and verb != "returns":
                        raise unknown(thing, "computes with a captured")
                    continue
            if deep and is_callable and verb != "returns":
                raise Obstacle("it hands a function to code that might call it", OWN_MAP)
            if deep and not is_callable:
                found = self.items_of(origin, ANY) - seen
                seen |= found
                pending += found

    def change(self, value: Value, rebinding: bool = False, attribute: str | None = None) -> None:
        """Checks that a value, or just one attribute of it, is the function's own to change."""
        foreign = [
            origin
            for origin in value
            if isinstance(origin, Outside)
            and not is_atom(origin.thing)
            and not (rebinding and type(origin.thing) in (tuple, frozenset))
        ]
        for thing in (each.thing for each in foreign):
            self.written.add((id(vars(thing) if type(thing) is ModuleType else thing), attribute))
        if foreign:
            remedy = "change a copy of it" if is_array(foreign[0].thing) else SIDE_EFFECT
            label = min(origin.label for origin in foreign)
            raise Obstacle(f"it changes {label}, which is not its own", remedy, Effect.WRITE)
        if self.row in value:
            self.row_keys.add(ANY)
        for origin in value:
            if isinstance(origin, Made):
                self.check_class(origin.cls)

    def views(self, value: Value) -> Value:
        """A view of any array among the values."""
        arrays = (o for o in value if isinstance(o, Outside) and is_array(o.thing))
        return self.data.union(arrays)

    def containers(self, value: Value) -> Value:
        return frozenset(
            origin
            for origin in value
            if (isinstance(origin, Made) and origin.cls not in (None, int))
            or (isinstance(origin, Outside) and is_container(origin.thing))
        )
