"""Finds out what a function does, without running it.

The bytecode is run on sets of origins: the things that each value might be. Whatever is not
known to be harmless is an `Obstacle`. The first one ends a proof of purity. A thorough analysis
notes each, and goes on.
"""

from __future__ import annotations

import copy
import functools
import inspect
import operator
import sys
import typing
from collections.abc import Hashable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any

import numpy as np

from headrace._compiler.analysis.findings import Findings, effect_of_call
from headrace._compiler.analysis.flow import Flow
from headrace._compiler.analysis.origins import (
    ANY,
    KEYS,
    NOTHING,
    Arguments,
    Lambda,
    Made,
    Method,
    Origin,
    Outside,
    Parent,
    Value,
    union,
)
from headrace._compiler.reading import bytecode, known, tokenizer_calls
from headrace._compiler.reading.bytecode import NULL, Code, decode
from headrace._compiler.reading.captured import (
    MISSING,
    Captured,
    Getter,
    has_known_methods,
    is_array,
    is_atom,
    is_container,
)
from headrace._compiler.reading.classes import (
    ORDINARY,
    RECORD,
    construction,
    is_generator_class,
    is_library,
)
from headrace._compiler.reading.obstacle import OWN_MAP, SIDE_EFFECT, Effect, Obstacle, unknown
from headrace._compiler.reading.stand_ins import stand_in
from headrace._tokenizers import is_tokenizer

DEEPEST_CALL = 40
_SIZES = frozenset({"shape", "dtype", "ndim", "size", "nbytes", "itemsize"})
_ONLY_LOOKING = frozenset(map(id, (isinstance, issubclass, callable, type, operator.is_)))
_TESTS = {id(test) for test in (len, bool, all, any, operator.not_, bytecode.is_in)}
_READING_THE_FRAME = (locals, vars, eval, exec, breakpoint, sys._getframe, inspect.currentframe)


def _is_data(origin: Origin) -> bool:
    return isinstance(origin, Made) and origin.cls in (None, dict)


class Analysis(Findings):
    def __init__(self, captured: Captured, thorough: bool = False) -> None:
        super().__init__(captured, thorough)
        self.catches = False
        """Whether the function might catch an exception."""
        self.folds = True
        """Whether a captured constant decides a branch."""
        self.literals: set[int] = set()
        """The ids of the constants in its code."""
        self.steps = self._depth = 0
        self._results: dict[Hashable, Value] = {}
        self._done: set[Hashable] = set()

    def check(self, function: Any, given: Arguments) -> Value:
        """What a call might return. Unless thorough, it raises the first `Obstacle`."""
        self.grew, result = True, NOTHING
        while self.grew:
            self.grew, self.site, self.place = False, None, None
            self._done.clear()
            result = self.call(self.outside(function, "it"), given)
            try:
                self.use(result, deep=True, verb="returns")
            except Obstacle as obstacle:
                self.meet(obstacle, result)
        return result

    def get_item(self, container: Value, key: Value) -> Value:
        self.use(key, deep=True)
        if self.row in container and id(self.constant(key)) not in self.literals:
            self.row_keys.add(ANY)
        may_slice = any(
            origin.cls in (slice, tuple) if isinstance(origin, Made) else
            isinstance(origin, Outside) and type(origin.thing) not in (int, str)
            for origin in key
        )  # fmt: skip
        found = NOTHING
        for origin in container:
            one, thing = frozenset({origin}), getattr(origin, "thing", None)
            hook = None if is_array(thing) else self.captured.read_hook(type(thing), "__getitem__")
            if type(hook) is FunctionType:
                found |= self.call(self.outside(hook, "it"), Arguments([one, key]))
            elif is_array(thing) and getattr(thing, "ndim", 0) == 1 and not may_slice:
                self.use(one, deep=False)
                found |= self.data
            else:
                items = self.items_of(origin, self.key_of(key))
                found |= items
                if may_slice and self.containers(one):
                    found |= self.make(list, {ANY: items})
        return found

    def set_item(self, container: Value, key: Value, value: Value) -> None:
        self.change(container)
        self.use(key, deep=True)
        self.use(value, deep=False)
        name = self.key_of(key)
        if type(name) is not str:
            # It may be a slice of a list, which takes the value's items.
            name, value = ANY, value | self.items(self.containers(value))
            self.hold(self.containers(container), KEYS, key)
        self.hold(container, name, value)

    # Attributes

    def attribute(self, value: Value, name: str) -> Value:
        return union(self._attribute(origin, name) for origin in value)

    def _attribute(self, origin: Origin, name: str) -> Value:
        if origin is self.row:
            self.row_keys.add(ANY)
        if isinstance(origin, Parent):
            own = origin.receiver
            cls = type(own.thing) if isinstance(own, Outside) else getattr(own, "cls", None)
            member = self.captured.read_inherited(cls, origin.after, name)
            return self.origin((own, member), Method, own, member)
        if name.startswith("__") and name != "__name__":
            raise Obstacle(f"it uses `{name}`", OWN_MAP)
        method = (
            self.origin((origin, name), Method, origin, name) if name in known.METHODS else None
        )
        if isinstance(origin, Made):
            cls = origin.cls
            member = self.captured.read_hook(cls, name) if cls else MISSING
            if type(member) is FunctionType and name not in ("_asdict", "_replace"):
                return self.origin((origin, member), Method, origin, member)
            if type(member) is property:
                return self.call(self.outside(member.fget, name), Arguments([frozenset({origin})]))
            if type(member) in (staticmethod, classmethod):
                return self.attribute(self.outside(cls, name), name)
            if cls and cls.__module__ != "builtins":
                if method and issubclass(cls, tuple) and callable(member):
                    return method
                is_shared = member is not MISSING and not hasattr(type(member), "__get__")
                shared = self.outside(self.captured.watch(member), name) if is_shared else NOTHING
                return origin.held.get(name, NOTHING) | origin.held.get(ANY, NOTHING) | shared
            return method or self.items_of(origin, name) | self.data
        if not isinstance(origin, Outside):
            return method or self.data
        thing = origin.thing
        if is_array(thing) or is_atom(thing):
            if method is None and callable(getattr(thing, name, None)):
                raise Obstacle(f"it calls `.{name}()` on {origin.label}", OWN_MAP)
            self.use(frozenset({origin}), deep=False)
            return method or (self.data if name in _SIZES else self.views(frozenset({origin})))
        if is_generator_class(type(thing)):
            raise unknown(getattr(thing, name, thing), effect=Effect.DRAW)
        found = self.captured.read_attribute(thing, name)
        label = f"{origin.label[:-1]}.{name}`" if origin.label.endswith("`") else f"`{name}`"
        is_built_in = type(found) is BuiltinMethodType or name in ("_asdict", "_replace")
        if method and is_built_in and is_container(thing):
            return method
        if found is MISSING:
            return NOTHING
        if type(found) is Getter:
            args = [self.outside(arg, origin.label) for arg in found.args]
            return self.call(self.outside(found.function, label), Arguments(args))
        return self.outside(found, label)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        self.change(owner, attribute=name)
        self.hold(owner, name, value)
        for origin in owner:
            cls = getattr(origin, "cls", None)
            is_ordinary = cls is not None and construction(cls, self.captured) == ORDINARY
            if not is_ordinary or hasattr(type(self.captured.read_hook(cls, name)), "__set__"):  # type: ignore[arg-type]
                raise Obstacle(f"it sets the attribute `{name}`", SIDE_EFFECT)

    # Calls

    def call(self, function: Value, given: Arguments) -> Value:
        result, place = NOTHING, self.place
        self._depth += 1
        for origin in function:
            try:
                if self._depth > DEEPEST_CALL:
                    raise Obstacle("its calls nest too deeply to follow", OWN_MAP)
                result |= self._call(origin, given)
            except Obstacle as obstacle:
                self._depth, self.place = self._depth - 1, place
                self.meet(obstacle, given.all() | {origin})
                self._depth, result = self._depth + 1, result | self.data
        self._depth, self.place = self._depth - 1, place
        return result

    def _call(self, origin: Origin, given: Arguments) -> Value:
        if isinstance(origin, Lambda):
            held = origin.held
            cells = [self.items(held.get(bytecode.CLOSURE, NOTHING), index) for index in
                     range(len(origin.code.source.co_freevars))]  # fmt: skip
            defaults = self.items(
                union(v for part, v in held.items() if part < bytecode.ANNOTATIONS)
            )
            return self._enter(origin.code, origin.host, cells, given, lambda *_: defaults)
        if isinstance(origin, Method):
            receiver = frozenset({origin.receiver})
            if isinstance(origin.member, str):
                return self.call_method(receiver, origin.member, given)
            return self.call(self.outside(origin.member, "it"), given.after(receiver))
        if isinstance(origin, Outside):
            return self._call_outside(origin, given)
        if not isinstance(origin, Made):
            return NOTHING
        if origin.cls is None:
            method = self.place[2] if self.place else ""
            what = f"`.{method}()` on its data, which" if method else "its data, which"
            effect = effect_of_call(open if method == "open" else None, given, self.constant, 0)
            raise Obstacle(f"it calls {what} is not known to be pure", OWN_MAP, effect)
        if origin.cls is functools.partial:
            more = given.all() | origin.held.get(ANY, NOTHING)
            return self.call(origin.held.get("func", NOTHING), Arguments([], more=more))
        hook = self.captured.read_hook(origin.cls, "__call__")
        if hook is MISSING:
            return NOTHING
        return self.call(self.outside(hook, "it"), given.after(frozenset({origin})))

    def _call_outside(self, origin: Outside, given: Arguments) -> Value:
        if origin.thing is copy.copy and not all(map(_is_data, given.all())):
            raise unknown(copy.copy)
        function, label = stand_in(origin.thing) or origin.thing, origin.label
        kind = known.kind_of(function)
        if kind == known.STRUCTURE:
            return self._arrange(function, given)
        if kind:
            return self._compute(function, kind, given)
        if not callable(function):
            return NOTHING
        if not self.thorough and tokenizer_calls.call_of(function):
            self.captured.calls_tokenizer = True
            self.use(given.all(), deep=True)
            return self.data
        if (effect := effect_of_call(function, given, self.constant)) is not Effect.UNKNOWN:
            if type(function) is BuiltinMethodType and effect is Effect.WRITE:
                self.written.add((id(function.__self__), None))
            raise unknown(function, effect=effect)
        if any(function is peek for peek in _READING_THE_FRAME):
            self.row_keys.add(ANY)
        if type(function) is FunctionType:
            return self._call_function(function, given, function)
        if type(function) is MethodType:
            receiver = self.outside(self.captured.watch(function.__self__), "`self`")
            return self.call(self.outside(function.__func__, label), given.after(receiver))
        if type(function) is functools.partial:
            args = [self.outside(arg, label) for arg in self.captured.watch(function.args)]
            keywords = self.captured.watch(function.keywords).items()
            kwargs = {name: self.outside(value, f"`{name}`") for name, value in keywords}
            merged = Arguments(args + given.args, kwargs | given.kwargs, given.more)
            return self.call(self.outside(function.func, label), merged)
        if isinstance(function, type):
            return self._construct(function, given)
        owner = getattr(function, "__self__", None) if type(function) is BuiltinMethodType else None
        if has_known_methods(owner) and function.__name__ in known.METHODS:
            receiver = self.outside(self.captured.watch(owner), label)
            return self.call_method(receiver, function.__name__, given)
        hook = self.captured.read_hook(type(function), "__call__")
        if type(hook) is not FunctionType:
            raise unknown(function)
        return self._call_function(hook, given.after(self.outside(function, label)), function)

    def _call_function(self, function: FunctionType, given: Arguments, callee: Any) -> Value:
        # A step's own wrapper, as of `from_source`, is never compiled.
        is_step = known.is_ours(function) and self.site is None
        if known.is_ours(function) and not (is_step and self.thorough):
            raise Obstacle("the step calls Python") if is_step else unknown(callee)
        if self.site is not None and self.row in self.reachable(given.all()):
            # Another function may take this one's place later, and look up other keys.
            self.row_keys.add(ANY)
        self.captured.watch_function(function)

        def default(name: str, position: int | None) -> Value:
            if position is None:
                found = (function.__kwdefaults__ or {}).get(name, MISSING)
            else:
                defaults = function.__defaults__ or ()
                found = defaults[position] if -position <= len(defaults) else MISSING
            return NOTHING if found is MISSING else self.outside(found, f"the default of `{name}`")

        cells = [self.outside(cell, "it") for cell in function.__closure__ or ()]
        is_foreign, outer = is_library(function) and not is_step, self.libraries
        self.libraries = outer + 1 if is_foreign else 0
        try:
            return self._enter(decode(function.__code__), function, cells, given, default)
        except Obstacle as obstacle:
            if not is_foreign:
                raise
            # Deeper in a library, a write is most often to a cache, and a draw behind an option.
            raise unknown(callee, effect=Effect.UNKNOWN if outer else obstacle.effect) from None
        finally:
            self.libraries = outer

    def _construct(self, cls: type, given: Arguments) -> Value:
        how = construction(cls, self.captured)
        if how == RECORD:
            defaults = (cls.__new__ if issubclass(cls, tuple) else cls.__init__).__defaults__
            shared = self.items(self.outside(defaults or (), "a default"))
            return self.make(cls, {ANY: given.all() | shared})
        if how != ORDINARY:
            raise unknown(cls)
        made = self.make(cls, {})
        init = self.captured.read_hook(cls, "__init__")
        if type(init) is FunctionType:
            self.call(self.outside(init, "it"), given.after(made))
        return made

    def _check_outputs(self, function: Any, given: Arguments) -> bool:
        """Checks what a listed function or method writes into. Tells whether it takes `copy`."""
        names = known.parameters(function) if len(given.args) > 1 or given.more else ()
        named = [*zip(names, given.args, strict=False), *given.kwargs.items()]
        named += [(name, given.more) for name in names[len(given.args) :] if given.more]
        outputs = union(value for name, value in named if name == "out")
        self.change(self.views(outputs | self.items(self.containers(outputs))))
        options = {name for name, _ in named}
        in_place = function == "partition" or (function is np.nan_to_num and "copy" in options)
        if in_place or "overwrite_input" in options:
            self.change(self.views(given.at(0)))
        return "copy" in options

    def _compute(self, function: Any, kind: str, given: Arguments) -> Value:
        everything = given.all()
        if function in bytecode.IN_PLACE:
            self.change(given.at(0), rebinding=True)
            added = self.items(self.containers(given.at(1)))
            self.hold(given.at(0), ANY, added)
            return given.at(0) | self._compute(bytecode.IN_PLACE[function], kind, given)
        if function in (operator.add, operator.mul, operator.or_):
            containers = self.containers(everything)
            self.use(everything, deep=False)
            joined = self.make(list, {ANY: self.items(containers)}) if containers else NOTHING
            return self.data | joined
        if kind == known.HEADRACE:
            everything -= {it for it in everything if is_tokenizer(getattr(it, "thing", None))}
        self.use(everything, deep=True)
        may_share = kind != known.HEADRACE and self._check_outputs(function, given)
        return self.views(everything) if kind == known.VIEW or may_share else self.data

    def _arrange(self, function: Any, given: Arguments) -> Value:
        first, everything = given.at(0), given.all()
        if id(function) in _ONLY_LOOKING:
            return self.atom if function is not type else self.data
        if function in (bool, operator.not_) and self.folds and is_atom(self.constant(first)):
            return self.outside(function(self.constant(first)), "a constant")
        if function is super:
            cls = self.constant(first)
            if len(given.args) != 2 or not isinstance(cls, type):
                raise unknown(super)
            return union(self.origin((super, cls, own), Parent, cls, own) for own in given.at(1))
        if function is typing.cast:
            return given.at(1)
        if function is operator.getitem:
            return self.get_item(first, given.at(1))
        if function is getattr or function is hasattr:
            name = self.constant(given.at(1))
            if type(name) is not str:
                raise Obstacle("it computes the name of an attribute", "use a dict")
            found = self.attribute(first, name) | given.all(2)
            if function is hasattr and self.thorough and self.constant(first) is not MISSING:
                return self.outside(bool(found), "a constant")
            return found if function is getattr else self.atom
        if function is functools.partial:
            return self.make(functools.partial, {"func": first, ANY: given.all(1)})
        if function is map or function is filter or function is functools.reduce:
            items = self.iterated(given.all(1) if function is map else given.at(1))
            if function is functools.reduce:
                so_far = self.make(list, {ANY: items | given.all(2)})
                self.hold(so_far, ANY, self.call(first, Arguments([self.items(so_far), items])))
                return self.items(so_far)
            results = self.call(first, Arguments([items] * max(len(given.args) - 1, 1)))
            self.use(results, deep=False)
            return self.make(list, {ANY: results if function is map else items})
        if function is next and any(isinstance(getattr(o, "thing", 0), Iterator) for o in first):
            self.written |= {(id(o.thing), None) for o in first if isinstance(o, Outside)}
            raise unknown(self.constant(first), "advances a captured", Effect.WRITE)
        keyed = given.kwargs.get("key", NOTHING)
        self.use(everything, deep=False)
        if id(function) in _TESTS:
            if function is bytecode.is_in or function is all or function is any:
                self.use(
                    self.iterated(given.at(1 if function is bytecode.is_in else 0)), deep=False
                )
            return self.atom
        if function is operator.delitem:
            self.change(first)
            return NOTHING
        if function is slice:
            return self.make(slice, {ANY: everything})
        if function is dict:
            items = self.items(first)
            pairs = self.items(self.containers(items))
            return self.make(
                dict, {ANY: items | pairs | given.more, KEYS: self.keys(first), **given.kwargs}
            )
        if function is zip or function is enumerate:
            columns = [self.iterated(arg) for arg in given.args]
            columns = [self.atom, self.iterated(everything)] if function is enumerate else columns
            held: dict[Any, Value] = dict(enumerate(columns))
            return self.make(list, {ANY: self.make(tuple, held | {ANY: self.iterated(given.more)})})
        if function is iter and len(given.args) > 1:
            raise unknown(iter)
        takes_many = function in (min, max) and (len(given.args) > 1 or given.more)
        items = given.more.union(*given.args) if takes_many else NOTHING
        items |= self.iterated(first) if not takes_many or given.more else NOTHING
        if function in (min, max, sorted, sum, set, frozenset):
            self.use(self.call(keyed, Arguments([items])) if keyed else items, deep=True)
        if function in (min, max, next):
            return items | (given.all(1) - keyed)
        if function is sum:
            return (
                self.data
                | given.all(1)
                | self.make(list, {ANY: self.items(self.containers(items))})
            )
        return self.make(list, {ANY: items})

    def call_method(self, receiver: Value, name: str, given: Arguments) -> Value:
        everything = given.all()
        if name in known.FRESH_METHODS or name in known.VIEW_METHODS:
            self.use(everything | receiver, deep=True)
            is_view = self._check_outputs(name, given.after(receiver)) or name in known.VIEW_METHODS
            return self.views(receiver) if is_view else self.data
        self.use(everything, deep=False)
        if name in ("get", "pop", "setdefault"):
            key = self.key_of(given.at(0))
            if name != "get":
                self.change(receiver)
                self.hold(receiver, key, given.all(1) if name == "setdefault" else NOTHING)
            return self.items(receiver, key) | given.all(1)
        if name in known.CHANGING_METHODS or name == "merge":
            self.change(receiver)
            added = everything
            if name in ("extend", "update", "merge"):
                added = self.items(given.more.union(*given.args))
                added = added.union(*given.kwargs.values())
                added |= self.items(self.containers(added)) if name == "update" else NOTHING
                self.hold(
                    self.containers(receiver),
                    KEYS,
                    NOTHING if name == "extend" else self.keys(everything),
                )
            if name == "sort":
                self.call(given.kwargs.get("key", NOTHING), Arguments([self.items(receiver)]))
            self.hold(receiver, ANY, added)
            return self.make(tuple, {ANY: self.items(receiver)}) if name == "popitem" else self.atom
        arrays = frozenset(o for o in receiver if is_array(getattr(o, "thing", None)))
        items = self.items(receiver - arrays)
        if name == "items":
            pair = self.make(tuple, {0: self.iterated(receiver), 1: items})
            return self.make(list, {ANY: pair})
        if name == "keys":
            return self.make(list, {ANY: self.iterated(receiver)})
        if name == "values":
            return self.make(list, {ANY: items})
        if name == "_replace":
            self.hold(receiver, ANY, everything)
            return receiver
        if receiver <= self.data | arrays:
            return self.data
        return self.make(dict if name == "_asdict" else list, {ANY: items})

    # Frames

    def _enter(
        self, code: Code, host: FunctionType, cells: list[Value], given: Arguments, default: Any
    ) -> Value:
        def pack(surplus: Any) -> Value:
            if isinstance(surplus, dict):
                return self.make(dict, {**surplus, ANY: given.more}, code)
            return self.make(tuple, {**dict(enumerate(surplus)), ANY: given.more}, code)

        try:
            slots = code.bind(given.args, given.kwargs, lambda *at: default(*at) | given.more, pack)
        except TypeError:
            return NOTHING
        slots[code.first_free :] = cells
        start = tuple(NOTHING if slot is NULL else slot for slot in slots)
        key = code, id(host.__globals__), start
        if key not in self._done:
            self._done.add(key)
            self.catches |= code.catches
            site = self.site
            try:
                result = Flow(self, code, host).run(start)
            except Obstacle:
                self._done.discard(key)
                raise
            finally:
                self.site = site
            if not result <= self._results.get(key, NOTHING):
                self._results[key] = self._results.get(key, NOTHING) | result
                # Only a recursive call can have seen the smaller result.
                self.grew |= (key, "again") in self._done
        else:
            self._done.add((key, "again"))
        return self._results.get(key, NOTHING)
