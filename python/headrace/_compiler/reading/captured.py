"""Reading what a function captured, and noticing when any of it changes."""

from __future__ import annotations

import builtins
import enum
import functools
import operator
import sys
from abc import ABCMeta
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from types import (
    CellType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
    UnionType,
)
from typing import Any, NamedTuple

import numpy as np

from headrace._compiler.reading import known, tokenizer_calls
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle, unknown
from headrace._lazy_imports import is_lazy, variable

MISSING: Any = object()
MOST_GUARDS = 20_000
MOST_WATCHED_BYTES = 64 << 20

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, type(...), UnionType})
_MAPPINGS = (dict, OrderedDict, MappingProxyType, getattr(builtins, "frozendict", dict))
CONTAINERS = (tuple, list, set, frozenset, *_MAPPINGS)
_HARMLESS_HOOKS = known.words("""
    init new post_init call getattr setattr delattr setitem delitem repr str getstate setstate
    getnewargs reduce copy deepcopy replace dir init_subclass class_getitem annotate_func""")
_WRITTEN_IN_C = 1 << 8
_INERT_BASES = frozenset({object, SimpleNamespace, tuple, list, dict, OrderedDict})


def is_atom(value: Any) -> bool:
    """Whether a value is immutable, and computing with it runs no code of the user's."""
    cls = type(value)
    if cls in _ATOMS or isinstance(value, np.dtype | np.finfo | np.iinfo):
        return True
    if isinstance(value, np.generic):
        return not isinstance(value, np.void)
    if isinstance(value, enum.Enum):
        own = (vars(base).values() for base in cls.__mro__ if base.__module__ != "enum")
        has_code = any(_is_users_code(member) for members in own for member in members)
        return is_atom(value._value_) and not has_code
    is_tensorflow = known.is_tensorflow(cls, "DType", "EagerTensor", "TensorShape")
    return is_tensorflow or known.is_path_class(cls)


def _is_users_code(member: Any) -> bool:
    return type(member) in (FunctionType, property) and getattr(member, "__module__", 0) != "enum"


def is_array(value: Any) -> bool:
    return type(value) in (np.ndarray, np.memmap)


def is_inert(cls: type) -> bool:
    """Whether no operator or built-in function would run code of the class's own."""
    return cls in CONTAINERS or all(
        base in _INERT_BASES
        or base.__module__ in ("typing", "argparse")
        or not (base.__flags__ & _WRITTEN_IN_C or any(map(_is_operator, vars(base).items())))
        for base in cls.__mro__
    )


def _is_operator(entry: tuple[str, Any]) -> bool:
    name, member = entry
    if not (name[:2] == "__" == name[-2:] and callable(member)) or name[2:-2] in _HARMLESS_HOOKS:
        return False
    return type(member) is not FunctionType or not is_generated(member)


def is_generated(method: FunctionType) -> bool:
    """Whether `dataclass` wrote it."""
    return method.__code__.co_qualname.startswith("__create_fn__.")


def is_container(value: Any) -> bool:
    return isinstance(value, CONTAINERS) and is_inert(type(value))


def has_known_methods(value: Any) -> bool:
    """Whether its built-in methods are those that `known` lists by name."""
    return value is not None and (is_atom(value) or is_array(value) or is_container(value))


def is_mapping(value: Any) -> bool:
    return isinstance(value, _MAPPINGS)


def is_our_record(value: Any) -> bool:
    """Whether it is an `hr.io.FixedLenFeature` or the like."""
    return known.is_ours(type(value)) and known.is_frozen_dataclass(type(value))


def parts_of(value: Any) -> Collection[Any]:
    """What a container or one of headrace's records holds, keys included."""
    if type(value) is slice:
        return value.start, value.stop, value.step
    if is_container(value):
        return (*value, *value.values()) if is_mapping(value) else value
    if is_our_record(value):
        return [getattr(value, name) for name in value.__dataclass_fields__]
    return ()


def without_atoms(items: Collection[Any]) -> list[Any]:
    if _ATOMS.issuperset(map(type, items)):
        return []
    return [item for item in items if not is_atom(item)]


def class_member(cls: type, name: str) -> Any:
    for base in cls.__mro__:
        if name in base.__dict__:
            return base.__dict__[name]
    return MISSING


def _inherited(cls: type, after: type, name: str) -> Any:
    bases = cls.__mro__[cls.__mro__.index(after) + 1 :]
    return next((vars(base)[name] for base in bases if name in vars(base)), MISSING)


class Getter(NamedTuple):
    """An attribute that is computed, by `function(*args)`."""

    function: Any
    args: tuple[Any, ...]


class _Field(NamedTuple):
    value: int


_STORED: Any = (MemberDescriptorType, type(_Field.value))


def _own(owner: Any, name: str) -> Any:
    """The attribute as the object itself stores it."""
    if isinstance(owner, type):
        return class_member(owner, name)
    member = class_member(type(owner), name)
    try:
        if isinstance(member, _STORED):
            return member.__get__(owner)
        return object.__getattribute__(owner, "__dict__").get(name, MISSING)
    except AttributeError:
        return MISSING


def bind_member(member: Any, owner: Any, cls: type) -> Any:
    """What a member of `cls` is as an attribute of an instance, or of the class if that is None."""
    if type(member) is staticmethod:
        return member.__func__
    if type(member) is classmethod:
        return MethodType(member.__func__, cls)
    if not hasattr(type(member), "__get__") or type(member) is functools.partial:
        return member
    if owner is None and (type(member) is FunctionType or type(member).__flags__ & _WRITTEN_IN_C):
        return member
    if type(member) is FunctionType:
        return MethodType(member, owner)
    if type(member) is property:
        return Getter(member.fget, (owner,))
    raise unknown(member, "uses")


def find_attribute(owner: Any, name: str) -> Any:
    """The attribute, a `Getter` or `MISSING`. Only a lazy import runs code of the user's."""
    cls, value = type(owner), _own(owner, name)
    if isinstance(owner, ModuleType):
        if is_lazy(value):
            return variable(vars(owner), name)
        if value is MISSING and owner.__name__.split(".")[0] in ("numpy", "headrace"):
            return getattr(owner, name, MISSING)
        if value is MISSING and (cls is not ModuleType or "__getattr__" in vars(owner)):
            raise unknown(owner, "uses")
        return value
    if isinstance(owner, type):
        if name == "__name__":
            return owner.__name__
        if cls not in (type, ABCMeta) and (value is MISSING or hasattr(cls, name)):
            raise unknown(owner, "reads attributes of")
        return bind_member(value, None, owner)
    is_proxy = not is_inert(cls) and value is MISSING and not hasattr(cls, name)
    if type(class_member(cls, "__getattribute__")) is FunctionType or (
        is_proxy and cls.__flags__ & _WRITTEN_IN_C
    ):
        raise unknown(owner, "reads attributes of")
    member = class_member(cls, name)
    if value is not MISSING and not hasattr(type(member), "__set__"):
        return value
    if isinstance(member, _STORED):
        return value
    if member is not MISSING:
        if (
            callable(member)
            and type(member) is not FunctionType
            and hasattr(member, "__objclass__")
        ):
            return member.__get__(owner)
        return bind_member(member, owner, cls)
    hook = class_member(cls, "__getattr__")
    if hook is dict.__getitem__ or hook is dict.get:
        return dict.get(owner, name, None if hook is dict.get else MISSING)
    return MISSING if hook is MISSING else Getter(hook, (owner, name))


def _contents(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return MISSING


def _same(items: Collection[Any], snapshot: Collection[Any]) -> bool:
    return len(items) == len(snapshot) and all(map(operator.is_, items, snapshot))


class Captured:
    """Everything from outside that one analysis of a function, and its traces, have relied on."""

    def __init__(self, watches_contents: bool = True) -> None:
        self._watches_contents = watches_contents
        self._variables: dict[Hashable, tuple[dict[str, Any], str, Any]] = {}
        """Guards on globals and on modules' attributes, which are most, in a quicker form."""
        self._guards: dict[Hashable, Callable[[], bool]] = {}
        self._containers: dict[int, Any] = {}
        self._watched_bytes = 0
        self._computed: dict[Hashable, Any] = {}
        self.calls_tokenizer = False
        """Whether its calls must not overlap when they run as Python."""

    def is_unchanged(self) -> bool:
        for scope, name, value in list(self._variables.values()):
            if scope.get(name, MISSING) is not value:
                return False
        try:
            return all(guard() for guard in list(self._guards.values()))
        except RuntimeError:  # Another thread is changing a dict.
            return False

    def holds(self, container: Any) -> bool:
        """Whether a container comes from outside the function."""
        return id(container) in self._containers

    def _guard(self, key: Hashable, guard: Callable[[], bool]) -> None:
        self._guards.setdefault(key, guard)

    def _read_variable(self, scope: dict[str, Any], name: str) -> Any:
        value = variable(scope, name, MISSING)
        self._variables.setdefault((id(scope), name), (scope, name, value))
        return value

    def read_global(self, function: FunctionType, name: str) -> Any:
        value = self._read_variable(function.__globals__, name)
        if value is MISSING:
            value = self._read_variable(function.__builtins__, name)  # type: ignore[attr-defined, unused-ignore]
        return self._defined(value, name)

    def read_cell(self, cell: CellType, name: str) -> Any:
        value = _contents(cell)
        self._guard(id(cell), lambda: _contents(cell) is value)
        return self._defined(value, name)

    def _defined(self, value: Any, name: str) -> Any:
        if value is MISSING:
            raise Obstacle(f"`{name}` is not defined", "define it before calling map")
        return self.watch(value)

    def read_attribute(self, owner: Any, name: str) -> Any:
        """As `find_attribute`."""
        if tokenizer_calls.is_special_token(owner, name):
            return self.read_computed(owner, name)
        value = find_attribute(owner, name)
        if type(owner) is ModuleType:
            self._read_variable(vars(owner), name)
            return self.watch(value)
        cls, own = type(owner), _own(owner, name)
        member = class_member(cls, name)
        self._guard(
            (id(owner), ".", name),
            lambda: _own(owner, name) is own and class_member(type(owner), name) is member,
        )
        return self.watch(value)

    def read_computed(self, owner: Any, name: str, read: Callable[[Any], Any] | None = None) -> Any:
        """`read(owner)` or else the attribute, where working that out is known to be harmless."""
        read, key = read or operator.attrgetter(name), (id(owner), "computed", name)
        # An analysis ends only if it gets the same object each time.
        value = self._computed.setdefault(key, read(owner))
        self._guard(key, lambda: read(owner) == value)
        return value

    def read_hook(self, cls: type, name: str) -> Any:
        """A member of a class, unbound."""
        member = class_member(cls, name)
        if not cls.__flags__ & _WRITTEN_IN_C:
            self._guard((id(cls), "hook", name), lambda: class_member(cls, name) is member)
        return member

    def read_inherited(self, cls: type | None, after: Any, name: str) -> FunctionType:
        """The method that `super(after, x)` gives for an `x` of `cls`, unbound."""
        if cls is not None and after in cls.__mro__:
            member = _inherited(cls, after, name)
            self._guard((id(cls), id(after), name), lambda: _inherited(cls, after, name) is member)
            if type(member) is FunctionType:
                return member
        raise Obstacle(f"`super().{name}` is not a plain method", OWN_MAP)

    def read_module(self, name: str, whole: bool) -> ModuleType:
        """What an `import` inside the function gives."""
        if name not in sys.modules:
            raise Obstacle(f"it imports {name}", "import it at the top of the file")
        return sys.modules[name if whole else name.partition(".")[0]]

    def watch_class(self, thing: Any) -> None:
        """Guards against an assignment to an object's `__class__`."""
        cls = type(thing)
        if not cls.__flags__ & _WRITTEN_IN_C:
            self._guard((id(thing), "class"), lambda: type(thing) is cls)

    def watch_function(self, function: FunctionType) -> None:
        code, defaults, keywords = function.__code__, function.__defaults__, function.__kwdefaults__
        self._guard(
            id(function),
            lambda: (
                function.__code__ is code
                and function.__defaults__ is defaults
                and function.__kwdefaults__ is keywords
            ),
        )
        self.watch(function.__defaults__)
        self.watch(function.__kwdefaults__)

    def watch(self, value: Any) -> Any:
        """Guards the contents of a container, and of those within it. Arrays are guarded on use."""
        pending = [value] if type(value) is not Getter and self._watches_contents else []
        while pending:
            item = pending.pop()
            if id(item) in self._containers or not (is_container(item) or is_our_record(item)):
                continue
            if len(self._containers) > MOST_GUARDS:
                raise Obstacle(
                    "it captures too many lists and dicts to watch them for changes",
                    "capture arrays, or put the data in the dataset",
                )
            self._containers[id(item)] = item
            parts = tuple(parts_of(item))
            if isinstance(item, CONTAINERS) and not isinstance(item, tuple | frozenset):
                self._watch_parts(item, parts)
            pending += without_atoms(parts)
        return value

    def _watch_parts(self, container: Any, parts: tuple[Any, ...]) -> None:
        if is_mapping(container):
            self._guard(id(container), lambda: _same((*container, *container.values()), parts))
        else:
            self._guard(id(container), lambda: _same(container, parts))

    def watch_layout(self, array: np.ndarray) -> None:
        """Guards an array whose memory a program reads directly."""

        def read() -> tuple[Any, ...]:
            return array.shape, array.strides, array.dtype

        layout = read()
        self._guard((id(array), "layout"), lambda: read() == layout)

    def watch_items(self, array: np.ndarray) -> None:
        """Guards an array whose items have gone into a trace."""
        self.watch_layout(array)
        if (id(array), "items") in self._guards:
            return
        self._watched_bytes += array.nbytes
        if self._watched_bytes > MOST_WATCHED_BYTES or array.dtype.hasobject:
            raise Obstacle(
                "it computes with a captured array that cannot be watched for changes",
                OWN_MAP if array.dtype.hasobject else "index a contiguous array with the element",
            )
        items = array.tobytes()
        self._guard((id(array), "items"), lambda: array.tobytes() == items)
