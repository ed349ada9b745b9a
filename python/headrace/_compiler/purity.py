"""Proves, without running it, that a function has no side effects and reads only what is guarded.

The bytecode is run on sets of origins: the things that each value might be. Whatever is not
known to be harmless is an `Obstacle`.
"""

from __future__ import annotations

import functools
import operator
import typing
from collections.abc import Hashable, Iterable
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler import bytecode, known
from headrace._compiler.bytecode import NULL, Code, decode, pop_call, pop_many
from headrace._compiler.captured import (
    MISSING,
    Captured,
    Getter,
    is_array,
    is_atom,
    is_container,
    is_inert,
    is_mapping,
    is_our_record,
    parts_of,
    without_atoms,
)
from headrace._compiler.classes import ORDINARY, RECORD, construction, is_library_code
from headrace._compiler.obstacle import OWN_MAP, SIDE_EFFECT, Obstacle, unknown

MOST_STEPS = 100_000
DEEPEST_CALL = 40
ANY: Any = object()
"""A key that is not known."""
KEYS: Any = object()
"""Where a dict's keys are held."""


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


_UNSUPPORTED = {
    "BEFORE_WITH": "a `with` block",
    "DELETE_ATTR": "`del` on an attribute",
    "LOAD_BUILD_CLASS": "a class definition",
    "LOAD_SUPER_ATTR": "super()",
    "GET_YIELD_FROM_ITER": "`yield from`",
}
_WITHOUT_OPERATORS = (
    slice, FunctionType, MethodType, BuiltinMethodType, functools.partial, np.ufunc, type(np.pad),
)  # fmt: skip
_ONLY_LOOKING = frozenset(map(id, (isinstance, issubclass, callable, type, operator.is_)))
_TESTS = frozenset(map(id, (len, bool, all, any, operator.not_, bytecode.is_in)))
_OUT_POSITIONS = {"clip": 3, "round": 2, "around": 2, "dot": 2, "take": 3, "concatenate": 2}
_OUT_POSITIONS |= dict.fromkeys(("sum", "prod", "mean", "std", "var", "cumsum", "cumprod"), 3)
_OUT_POSITIONS |= dict.fromkeys(("max", "min", "amax", "amin", "any", "all", "stack"), 2)


def examine(function: Any, captured: Captured) -> tuple[str | None, bool]:
    """Why a function is not provably pure, if it is not, and whether it might catch an exception."""
    if not bytecode.IS_KNOWN_VERSION:
        return "functions are compiled only on CPython 3.11 to 3.13", False
    analysis = Analysis(captured)
    try:
        analysis.check(function)
    except Obstacle as obstacle:
        return str(obstacle), False
    except Exception as error:  # An odd object must not stop the pipeline.
        return f"it could not be analysed: {error!r}", False
    return None, analysis.catches


class Analysis:
    def __init__(self, captured: Captured) -> None:
        self.captured = captured
        self.catches = False
        """Whether the function might catch an exception."""
        self._origins: dict[Hashable, Any] = {}
        self._results: dict[Hashable, Value] = {}
        self._done: set[Hashable] = set()
        self._grew = False
        self._steps = self._depth = 0
        self._site: Hashable = None
        self._element = Made(None)
        self.data: Value = frozenset({self._element})
        """The arguments, and whatever is computed from them."""
        self._element.held[ANY] = self.data
        self.atom: Value = frozenset({Made(int)})
        """Some number or string."""

    def check(self, function: Any) -> None:
        """Raises an `Obstacle` unless calling `function` on an element is pure."""
        self._grew = True
        while self._grew:
            self._grew = False
            self._done.clear()
            result = self.call(self.outside(function, "it"), Arguments([], more=self.data))
            self.use(result, deep=True, verb="returns")

    # Origins

    def _origin(self, key: Hashable, cls: type[Origin], *args: Any) -> Value:
        if key not in self._origins:
            self._origins[key] = frozenset({cls(*args)})
        return self._origins[key]  # type: ignore[no-any-return]

    def outside(self, thing: Any, label: str) -> Value:
        is_bound = type(thing) in (MethodType, BuiltinMethodType)
        key = (
            (id(thing.__self__), id(getattr(thing, "__func__", 0)), thing.__name__)
            if is_bound
            else 0
        )
        return self._origin(key or id(thing), Outside, thing, label)

    def make(self, cls: type | None, held: dict[Any, Value], part: Hashable = None) -> Value:
        made = self._origin((self._site, cls, part), Made, cls)
        for key, value in held.items():
            self.hold(made, key, value)
        return made

    def hold(self, holders: Value, key: Any, value: Value) -> None:
        for holder in holders:
            if isinstance(holder, Made) and not value <= holder.held.get(key, NOTHING):
                holder.held[key] = holder.held.get(key, NOTHING) | value
                self._grew = True

    def key_of(self, value: Value) -> Any:
        thing = self.constant(value)
        return thing if type(thing) is str or (type(thing) is int and thing >= 0) else ANY

    def constant(self, value: Value) -> Any:
        """The one thing that a value can be, or `MISSING`."""
        only = next(iter(value)) if len(value) == 1 else None
        return only.thing if isinstance(only, Outside) else MISSING

    # Containers

    def items(self, value: Value, key: Any = ANY) -> Value:
        """What indexing or iterating might give."""
        return union(self._items(origin, key) for origin in value)

    def _items(self, origin: Origin, key: Any) -> Value:
        if isinstance(origin, Made):
            if origin.cls is int:
                return self.atom
            self._check_class(origin.cls)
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
        found = union(self.outside(part, f"an item of {origin.label}") for part in others)
        return found | self.atom if len(others) < len(parts) else found

    def _iterated(self, value: Value, key: Any = ANY) -> Value:
        """As `items`, except that a dict gives its keys."""

        def of(origin: Origin) -> Value:
            if isinstance(origin, Made) and origin.cls is dict:
                return origin.held.get(KEYS, NOTHING) | self.atom
            if (
                isinstance(origin, Outside)
                and is_mapping(origin.thing)
                and is_container(origin.thing)
            ):
                return self._items(origin, ANY) if without_atoms(origin.thing) else self.atom
            return self._items(origin, key)

        return union(map(of, value))

    def _check_class(self, cls: type | None) -> None:
        if cls and cls.__module__ not in ("builtins", "functools") and not is_inert(cls):
            raise unknown(cls, "uses the operators of")

    def use(self, value: Value, deep: bool, verb: str = "uses") -> None:
        """Checks that a known function can be given the value without running unknown code."""
        seen, pending = set(value), list(value)
        while pending:
            origin = pending.pop()
            is_callable = isinstance(origin, Lambda)
            if isinstance(origin, Made):
                self._check_class(origin.cls)
            elif isinstance(origin, Outside):
                thing = origin.thing
                if is_atom(thing) or isinstance(thing, type | ModuleType):
                    continue
                if is_array(thing) and not thing.dtype.hasobject:
                    continue
                is_callable = callable(thing)
                if not (type(thing) in _WITHOUT_OPERATORS or is_inert(type(thing))):
                    raise unknown(thing, f"{verb} a captured")
                if not is_callable and not parts_of(thing):
                    continue
            if deep and is_callable and verb != "returns":
                raise Obstacle("it hands a function to code that might call it", OWN_MAP)
            if deep and not is_callable:
                found = self._items(origin, ANY) - seen
                seen |= found
                pending += found

    def change(self, value: Value, rebinding: bool = False) -> None:
        """Checks that a value is the function's own to change."""
        for origin in value:
            if isinstance(origin, Made):
                self._check_class(origin.cls)
            elif isinstance(origin, Outside) and not is_atom(origin.thing):
                if not (rebinding and type(origin.thing) in (tuple, frozenset)):
                    remedy = "change a copy of it" if is_array(origin.thing) else SIDE_EFFECT
                    raise Obstacle(f"it changes {origin.label}, which is not its own", remedy)

    def _views(self, value: Value) -> Value:
        """A view of any array among the values."""
        arrays = (o for o in value if isinstance(o, Outside) and is_array(o.thing))
        return self.data.union(arrays)

    def _containers(self, value: Value) -> Value:
        return frozenset(
            origin
            for origin in value
            if (isinstance(origin, Made) and origin.cls not in (None, int))
            or (isinstance(origin, Outside) and is_container(origin.thing))
        )

    def get_item(self, container: Value, key: Value) -> Value:
        self.use(key, deep=True)
        may_slice = any(
            origin.cls in (slice, tuple) if isinstance(origin, Made) else
            isinstance(origin, Outside) and type(origin.thing) not in (int, str)
            for origin in key
        )  # fmt: skip
        found = NOTHING
        for origin in container:
            one, thing = frozenset({origin}), getattr(origin, "thing", None)
            hook = (
                self.captured.read_hook(type(thing), "__getitem__") if thing is not None else None
            )
            if type(hook) is FunctionType:
                found |= self.call(self.outside(hook, "it"), Arguments([one, key]))
            elif is_array(thing) and thing.ndim == 1 and not may_slice:  # type: ignore[union-attr]
                self.use(one, deep=False)
                found |= self.data
            else:
                items = self._items(origin, self.key_of(key))
                found |= items
                if may_slice and self._containers(one):
                    found |= self.make(list, {ANY: items})
        return found

    def set_item(self, container: Value, key: Value, value: Value) -> None:
        self.change(container)
        self.use(key, deep=True)
        self.use(value, deep=False)
        name = self.key_of(key)
        if type(name) is not str:
            # It may be a slice of a list, which takes the value's items.
            name, value = ANY, value | self.items(self._containers(value))
        self.hold(container, name, value)

    # Attributes

    def attribute(self, value: Value, name: str) -> Value:
        return union(self._attribute(origin, name) for origin in value)

    def _attribute(self, origin: Origin, name: str) -> Value:
        if name.startswith("__") and name != "__name__":
            raise Obstacle(f"it uses `{name}`", OWN_MAP)
        method = (
            self._origin((origin, name), Method, origin, name) if name in known.METHODS else None
        )
        if isinstance(origin, Made):
            cls = origin.cls
            member = self.captured.read_hook(cls, name) if cls else MISSING
            if type(member) is FunctionType and name not in ("_asdict", "_replace"):
                return self._origin((origin, member), Method, origin, member)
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
            return method or self._items(origin, name) | self.atom
        if not isinstance(origin, Outside):
            return method or self.data
        thing = origin.thing
        if is_array(thing) or is_atom(thing):
            if method is None and callable(getattr(thing, name, None)) and name != "type":
                raise Obstacle(f"it calls `.{name}()` on {origin.label}", OWN_MAP)
            self.use(frozenset({origin}), deep=False)
            return method or (self._views(frozenset({origin})) if name not in _SIZES else self.atom)
        found = self.captured.read_attribute(thing, name)
        label = f"{origin.label[:-1]}.{name}`" if origin.label.endswith("`") else f"`{name}`"
        if method and is_container(thing) and getattr(found, "__self__", None) is thing:
            if type(found) is not MethodType or name in ("_asdict", "_replace"):
                return method
        if found is MISSING:
            return NOTHING
        if type(found) is Getter:
            args = [self.outside(arg, origin.label) for arg in found.args]
            return self.call(self.outside(found.function, label), Arguments(args))
        return self.outside(found, label)

    def set_attribute(self, owner: Value, name: str, value: Value) -> None:
        self.change(owner)
        for origin in owner:
            cls = getattr(origin, "cls", None)
            is_ordinary = cls is not None and construction(cls, self.captured) == ORDINARY
            if not is_ordinary or hasattr(type(self.captured.read_hook(cls, name)), "__set__"):  # type: ignore[arg-type]
                raise Obstacle(f"it sets the attribute `{name}`", SIDE_EFFECT)
        self.hold(owner, name, value)

    # Calls

    def call(self, function: Value, given: Arguments) -> Value:
        self._depth += 1
        if self._depth > DEEPEST_CALL:
            raise Obstacle("its calls nest too deeply to follow", OWN_MAP)
        result = union([self._call(origin, given) for origin in function])
        self._depth -= 1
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
        assert isinstance(origin, Made)
        if origin.cls is None:
            raise Obstacle("it calls a method of its data that is not known to be pure", OWN_MAP)
        if origin.cls is functools.partial:
            more = given.all() | origin.held.get(ANY, NOTHING)
            return self.call(origin.held.get("func", NOTHING), Arguments([], more=more))
        hook = self.captured.read_hook(origin.cls, "__call__")
        if hook is MISSING:
            return NOTHING
        return self.call(self.outside(hook, "it"), given.after(frozenset({origin})))

    def _call_outside(self, origin: Outside, given: Arguments) -> Value:
        function, label = origin.thing, origin.label
        kind = known.kind_of(function)
        if kind == known.STRUCTURE:
            return self._arrange(function, given)
        if kind:
            return self._compute(function, kind, given)
        if not callable(function):
            return NOTHING
        if type(function) is FunctionType:
            return self._call_function(function, given)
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
        if owner is not None and (is_atom(owner) or is_array(owner) or is_container(owner)):
            if function.__name__ in known.METHODS:
                receiver = self.outside(self.captured.watch(owner), label)
                return self.call_method(receiver, function.__name__, given)
        hook = self.captured.read_hook(type(function), "__call__")
        if type(hook) is not FunctionType or is_library_code(hook):
            raise unknown(function)
        return self.call(self.outside(hook, label), given.after(self.outside(function, label)))

    def _call_function(self, function: FunctionType, given: Arguments) -> Value:
        if known.is_ours(function):
            is_step = self._site is None
            raise Obstacle("the step calls Python") if is_step else unknown(function)
        self.captured.watch_function(function)

        def default(name: str, position: int | None) -> Value:
            if position is None:
                found = (function.__kwdefaults__ or {}).get(name, MISSING)
            else:
                defaults = function.__defaults__ or ()
                found = defaults[position] if -position <= len(defaults) else MISSING
            return NOTHING if found is MISSING else self.outside(found, f"the default of `{name}`")

        cells = [self.outside(cell, "it") for cell in function.__closure__ or ()]
        try:
            return self._enter(decode(function.__code__), function, cells, given, default)
        except Obstacle:
            if is_library_code(function):
                raise unknown(function) from None
            raise

    def _construct(self, cls: type, given: Arguments) -> Value:
        how = construction(cls, self.captured)
        if how == RECORD:
            defaults = (cls.__new__ if issubclass(cls, tuple) else cls.__init__).__defaults__  # type: ignore[misc]
            shared = self.items(self.outside(defaults or (), "a default"))
            return self.make(cls, {ANY: given.all() | shared})
        if how != ORDINARY:
            raise unknown(cls)
        made = self.make(cls, {})
        init = self.captured.read_hook(cls, "__init__")
        if type(init) is FunctionType:
            self.call(self.outside(init, "it"), given.after(made))
        return made

    def _check_outputs(self, name: str, given: Arguments, first_out: int | None) -> None:
        self.change(self._views(given.kwargs.get("out", NOTHING)))
        self.change(self._views(self.items(self._containers(given.kwargs.get("out", NOTHING)))))
        if first_out is not None:
            self.change(self._views(given.more.union(*given.args[first_out:])))
        if "overwrite_input" in given.kwargs or (name == "nan_to_num" and len(given.all()) > 1):
            self.change(self._views(given.at(0)))

    def _compute(self, function: Any, kind: str, given: Arguments) -> Value:
        everything = given.all()
        if function in bytecode.IN_PLACE:
            self.change(given.at(0), rebinding=True)
            added = self.items(self._containers(given.at(1)))
            self.hold(given.at(0), ANY, added)
            return given.at(0) | self._compute(bytecode.IN_PLACE[function], kind, given)
        if function in (operator.add, operator.mul, operator.or_):
            containers = self._containers(everything)
            self.use(everything, deep=False)
            joined = self.make(list, {ANY: self.items(containers)}) if containers else NOTHING
            return self.data | joined
        self.use(everything, deep=True)
        if kind != known.HEADRACE:
            name = function.__name__
            first_out = function.nin if type(function) is np.ufunc else _OUT_POSITIONS.get(name)
            self._check_outputs(name, given, first_out)
        return (
            self._views(everything) if kind == known.VIEW or "copy" in given.kwargs else self.data
        )

    def _arrange(self, function: Any, given: Arguments) -> Value:
        first, everything = given.at(0), given.all()
        if id(function) in _ONLY_LOOKING:
            return self.atom if function is not type else self.data
        if function is typing.cast:
            return given.at(1)
        if function is operator.getitem:
            return self.get_item(first, given.at(1))
        if function is getattr or function is hasattr:
            name = self.constant(given.at(1))
            if type(name) is not str:
                raise Obstacle("it computes the name of an attribute", "use a dict")
            found = self.attribute(first, name) | given.all(2)
            return found if function is getattr else self.atom
        if function is functools.partial:
            return self.make(functools.partial, {"func": first, ANY: given.all(1)})
        if function is map or function is filter or function is functools.reduce:
            items = self._iterated(given.all(1) if function is map else given.at(1))
            if function is functools.reduce:
                so_far = self.make(list, {ANY: items | given.all(2)})
                self.hold(so_far, ANY, self.call(first, Arguments([self.items(so_far), items])))
                return self.items(so_far)
            results = self.call(first, Arguments([items] * max(len(given.args) - 1, 1)))
            self.use(results, deep=False)
            return self.make(list, {ANY: results if function is map else items})
        keyed, given = (
            given.kwargs.get("key", NOTHING),
            Arguments(given.args, given.kwargs, given.more),
        )
        self.use(everything, deep=False)
        if id(function) in _TESTS:
            if function is bytecode.is_in or function is all or function is any:
                self.use(
                    self._iterated(given.at(1 if function is bytecode.is_in else 0)), deep=False
                )
            return self.atom
        if function is operator.delitem:
            self.change(first)
            return NOTHING
        if function is slice:
            return self.make(slice, {ANY: everything})
        if function is dict:
            items = self.items(first)
            pairs = self.items(self._containers(items))
            return self.make(dict, {ANY: items | pairs | given.more, **given.kwargs})
        if function is zip or function is enumerate:
            columns = [self._iterated(arg) for arg in given.args]
            columns = [self.atom, self._iterated(everything)] if function is enumerate else columns
            held: dict[Any, Value] = dict(enumerate(columns))
            return self.make(
                list, {ANY: self.make(tuple, held | {ANY: self._iterated(given.more)})}
            )
        if function is iter and len(given.args) > 1:
            raise unknown(iter)
        takes_many = function in (min, max) and (len(given.args) > 1 or given.more)
        items = given.more.union(*given.args) if takes_many else NOTHING
        items |= self._iterated(first) if not takes_many or given.more else NOTHING
        if function in (min, max, sorted, sum, set, frozenset):
            self.use(self.call(keyed, Arguments([items])) if keyed else items, deep=True)
        if function in (min, max, next):
            return items | (given.all(1) - keyed)
        if function is sum:
            return (
                self.data
                | given.all(1)
                | self.make(list, {ANY: self.items(self._containers(items))})
            )
        return self.make(list, {ANY: items})

    def call_method(self, receiver: Value, name: str, given: Arguments) -> Value:
        everything = given.all()
        if name in known.FRESH_METHODS or name in known.VIEW_METHODS:
            self.use(everything | receiver, deep=True)
            self._check_outputs(name, given.after(receiver), _OUT_POSITIONS.get(name))
            is_view = name in known.VIEW_METHODS or "copy" in given.kwargs
            return self._views(receiver) if is_view else self.data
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
                added |= self.items(self._containers(added)) if name == "update" else NOTHING
            if name == "sort":
                self.call(given.kwargs.get("key", NOTHING), Arguments([self.items(receiver)]))
            self.hold(receiver, ANY, added)
            return self.make(tuple, {ANY: self.items(receiver)}) if name == "popitem" else self.atom
        arrays = frozenset(o for o in receiver if is_array(getattr(o, "thing", None)))
        items = self.items(receiver - arrays)
        if name == "items":
            pair = self.make(tuple, {0: self._iterated(receiver), 1: items})
            return self.make(list, {ANY: pair})
        if name == "keys":
            return self.make(list, {ANY: self._iterated(receiver)})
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
            site = self._site
            result = _Frame(self, code, host).run(start)
            self._site = site
            if not result <= self._results.get(key, NOTHING):
                self._results[key] = self._results.get(key, NOTHING) | result
                # Only a recursive call can have seen the smaller result.
                self._grew |= (key, "again") in self._done
        else:
            self._done.add((key, "again"))
        return self._results.get(key, NOTHING)


_SIZES = frozenset({"shape", "dtype", "ndim", "size", "nbytes", "itemsize"})


class _Frame:
    """Follows every path through one call."""

    def __init__(self, analysis: Analysis, code: Code, host: FunctionType) -> None:
        self.analysis, self.code, self.host = analysis, code, host
        self.states: dict[int, tuple[Any, ...]] = {}
        self.pending: set[int] = set()
        self.result = self.yielded = NOTHING
        self.stack: list[Any] = []
        self.slots: list[Value] = []
        self.method = ""

    def run(self, slots: tuple[Value, ...]) -> Value:
        analysis, code = self.analysis, self.code
        self.slots = list(slots)
        self.reach(0, [])
        while self.pending:
            index = min(self.pending)
            self.pending.remove(index)
            state = self.states[index]
            self.slots, self.stack = list(state[: code.slots]), list(state[code.slots :])
            try:
                while True:
                    analysis._steps += 1
                    if analysis._steps > MOST_STEPS:
                        raise Obstacle("it is too large to analyse", OWN_MAP)
                    if index in code.handlers:
                        handler, depth, pushed = code.handlers[index]
                        self.reach(handler, self.stack[:depth] + [analysis.atom] * pushed)
                    analysis._site = code, index
                    if not self.step(*code.ops[index]):
                        break
                    index += 1
            except Obstacle as obstacle:
                obstacle.place = obstacle.place or code.place(index)
                if obstacle.why.startswith("it calls a method of") and self.method:
                    obstacle.why = obstacle.why.replace("a method of", f"`.{self.method}()` on")
                    obstacle.why = obstacle.why.replace("data that", "data, which")
                raise
        if code.is_generator:
            analysis._site = code
            return analysis.make(list, {ANY: self.yielded})
        return self.result

    def reach(self, index: int, stack: list[Any]) -> None:
        state, before = (*self.slots, *stack), self.states.get(index)
        if before is not None:
            state = tuple(a if a is NULL else a | b for a, b in zip(state, before, strict=True))
        if state != before:
            self.states[index] = state
            self.pending.add(index)

    def step(self, name: str, argument: Any) -> bool:
        """Tells whether the next instruction follows."""
        analysis, stack, slots = self.analysis, self.stack, self.slots
        captured = analysis.captured
        match name:
            case "load":
                stack.append(slots[argument])
            case "const":
                stack.append(analysis.outside(argument, "a constant"))
            case "store":
                slots[argument] = stack.pop()
            case "take":
                stack.append(slots[argument])
                slots[argument] = NOTHING
            case "null":
                stack.append(NULL)
            case "pop":
                stack.pop()
            case "copy":
                stack.append(stack[-argument])
            case "swap":
                stack[-1], stack[-argument] = stack[-argument], stack[-1]
            case "global":
                value = captured.read_global(self.host, argument)
                stack.append(analysis.outside(value, f"`{argument}`"))
            case "attribute":
                self.method = argument
                stack.append(analysis.attribute(stack.pop(), argument))
            case "apply":
                function, count = argument
                given = Arguments(pop_many(stack, count))
                stack.append(analysis.call(analysis.outside(function, "it"), given))
            case "call":
                function, args, kwargs = pop_call(stack, *argument)
                stack.append(analysis.call(function, Arguments(args, kwargs)))
            case "call_unpacked":
                function, (args, kwargs), _ = pop_call(stack, 2, ())
                more = analysis.items(args) | analysis.items(kwargs)
                stack.append(analysis.call(function, Arguments([], more=more)))
            case "build":
                cls, count = argument
                items = pop_many(stack, count)
                held: dict[Any, Value] = (
                    dict(enumerate(items)) if cls is tuple else {ANY: union(items)}
                )
                if cls is dict:
                    analysis.use(union(items[::2]), deep=False)
                    held = {KEYS: union(items[::2])}
                made = analysis.make(cls, held)
                for key, item in zip(items[::2], items[1::2], strict=True) if cls is dict else ():
                    analysis.hold(made, analysis.key_of(key), item)
                stack.append(made)
            case "build_dict":
                items = pop_many(stack, len(argument))
                stack.append(analysis.make(dict, dict(zip(argument, items, strict=True))))
            case "add_to":
                method, depth, count = argument
                items = pop_many(stack, count)
                if method == "__setitem__":
                    analysis.hold(stack[-depth], KEYS, items[0])
                    analysis.set_item(stack[-depth], *items)
                else:
                    analysis.call_method(stack[-depth], method, Arguments(items))
            case "store_item":
                value, container, key = pop_many(stack, 3)
                analysis.set_item(container, key, value)
            case "store_attribute":
                value, owner = pop_many(stack, 2)
                analysis.set_attribute(owner, argument, value)
            case "unpack":
                before, after = argument
                source = stack.pop()
                items = [analysis._iterated(source, index) for index in range(before)]
                if after is not None:
                    rest = analysis._iterated(source)
                    items += [analysis.make(list, {ANY: rest})] + [rest] * after
                stack += reversed(items)
            case "make_cell":
                slots[argument] = analysis.make(CellType, {ANY: slots[argument]})
            case "load_cell":
                slot, variable = argument
                stack.append(union(
                    analysis.outside(captured.read_cell(cell.thing, variable), f"`{variable}`")
                    if isinstance(cell, Outside) else analysis._items(cell, ANY)
                    for cell in slots[slot]
                ))  # fmt: skip
            case "store_cell":
                slot, variable = argument
                if any(isinstance(cell, Outside) for cell in slots[slot]):
                    raise Obstacle(f"it assigns to the nonlocal `{variable}`", SIDE_EFFECT)
                analysis.hold(slots[slot], ANY, stack.pop())
            case "store_global":
                raise Obstacle(f"it assigns to the global `{argument}`", SIDE_EFFECT)
            case "function":
                key = analysis._site, id(self.host.__globals__)
                stack.append(analysis._origin(key, Lambda, decode(argument), self.host))
            case "function_part":
                analysis.hold(stack[-1], argument, stack.pop(-2))
            case "import":
                level, names = map(analysis.constant, pop_many(stack, 2))
                module = captured.read_module("." * level + argument, bool(names))
                stack.append(analysis.outside(module, f"`{argument}`"))
            case "yield":
                self.yielded |= stack.pop()
                stack.append(analysis.atom)
            case "return":
                self.result |= stack.pop()
                return False
            case "raise":
                return False
            case "jump":
                self.reach(argument[0], stack)
                return False
            case "next":
                self.reach(argument[0], stack[:-1])
                stack.append(analysis.items(stack[-1]))
            case "jump_if" | "jump_if_none":
                return self.branch(name == "jump_if_none", *argument)
            case _:
                what = _UNSUPPORTED.get(argument, "`match`" if "MATCH" in argument else argument)
                raise Obstacle(f"it uses {what}", OWN_MAP)
        return True

    def branch(self, tests_none: bool, target: int, jumps_when: bool) -> bool:
        """Only the live side of a test of a captured constant, such as `if DEBUG:`, is followed."""
        value = self.stack.pop()
        thing = self.analysis.constant(value)
        if not tests_none:
            self.analysis.use(value, deep=False)
        outcome = None
        if thing is not MISSING and (tests_none or is_atom(thing)):
            outcome = thing is None if tests_none else bool(thing)
        if outcome in (None, jumps_when):
            self.reach(target, self.stack)
        return outcome != jumps_when
