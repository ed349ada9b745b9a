"""A walk over all that calling an object can reach.

An attribute is followed only if some code that was reached uses its name, so a dataset that happens
to hold a trainer does not lead to the whole program. The order is the same in every run.
"""

from __future__ import annotations

import collections
import contextlib
import functools
import io
import itertools
import logging
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from headrace import _lazy_imports
from headrace._generators import generator_in
from headrace._objects.code import is_own, uses
from headrace._objects.watch import MOST_ITEMS, Binding, Holder, Watch, new_attributes

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes, range, slice})
_CONTAINERS = (list, tuple, dict, set, frozenset, collections.deque)
_IMPLICIT = frozenset(
    f"__{name}__"
    for name in ["call", "getitem", "getitems", "iter", "next", "getattr", "enter", "exit"]
)
"""The methods that run with no mention of their names."""
_LEFT_OUT = frozenset({"__init__", "__class__", "__dict__", "__name__", "__new__"})
_BOUND_TO_PROCESS = {
    "socket": "a socket",
    "Connection": "a connection",
    "Thread": "a thread",
    "Executor": "a pool of threads or processes",
    "Pool": "a pool of threads or processes",
    "Popen": "a pipe to another program",
}
_THEIR_PACKAGES = ("socket", "sqlite3", "threading", "concurrent", "multiprocessing", "subprocess")


@functools.lru_cache(1024)
def _process_bound(kind: type) -> str | None:
    names = (c.__name__ for c in kind.__mro__ if str(c.__module__).startswith(_THEIR_PACKAGES))
    return next(filter(None, map(_BOUND_TO_PROCESS.get, names)), None)


def _slot_getter(owner: Any) -> Callable[[Any], Any]:
    def get(slot: Any) -> Any:
        try:
            return slot.__get__(owner)
        except (AttributeError, ValueError):
            return None

    return get


class _Namespace:
    """The attributes of an instance, a class or a module."""

    __slots__ = ("is_own", "label", "members", "put", "seen")

    def __init__(self, label: str, members: Any, put: Any, is_own: bool) -> None:
        self.label, self.members, self.put, self.is_own = label, members, put, is_own
        self.seen: set[str] = set(_LEFT_OUT)


class Survey:
    """What is reached from `roots`.

    Attributes:
        names: Every attribute and global that the code uses.
        packages: The libraries that it was seen to use.
        generators: The random generators that are held.
        instances: The objects that have attributes.
    """

    def __init__(self, *roots: Any) -> None:
        self.names = set(_IMPLICIT)
        self.packages: set[str] = set()
        self.generators: list[Any] = []
        self.instances: list[Any] = []
        self._own_names: set[str] = set()
        self._own_modules = {"__main__"}
        self._own_scopes: list[tuple[str, dict[str, Any]]] = []
        self._seen: dict[int, Any] = {}
        self._namespaces: list[_Namespace] = []
        self._bindings: list[tuple[bool, Binding]] = []
        self._holders: list[tuple[bool, Holder]] = []
        self._long_lists: list[Any] = []
        self._obstacles: list[str] = []
        self._read_files: list[str] = []
        self._pending = collections.deque((root, type(root).__name__, True) for root in roots)
        while self._pending:
            while self._pending:
                value, label, own = self._pending.popleft()
                # What cannot be looked into is as opaque as an object of an extension.
                with contextlib.suppress(AttributeError, ReferenceError, TypeError, ValueError):
                    self._visit(value, label, own)
            for namespace in self._namespaces:
                self._follow(namespace)

    @property
    def has_own_code(self) -> bool:
        return bool(self._own_names)

    @property
    def own_modules(self) -> list[types.ModuleType]:
        """The main module, and the user's others whose functions were reached."""
        return [sys.modules[name] for name in self._own_modules if name in sys.modules]

    @property
    def obstacle(self) -> str | None:
        """Why a forked copy might not give what the original does."""
        # A copy gets a position of its own in each file, which serves code that seeks.
        files = () if self._own_names & {"seek", "fileno"} else self._read_files
        return next(itertools.chain(self._obstacles, files), None)

    def extent(self) -> list[int]:
        """Numbers that change if there is more to reach, in the ways that a watch does not see."""
        sizes = (len(namespace.members) for namespace in self._namespaces)
        return [len(sys.modules), *sizes, *map(id, itertools.chain(*self._long_lists))]

    def watch(self, *, own_only: bool) -> Watch:
        """A snapshot of all that was reached, or only of what belongs to the user's classes."""
        bindings = [binding for own, binding in self._bindings if own or not own_only]
        bindings += (new_attributes(label, scope) for label, scope in self._own_scopes)
        return Watch(bindings, (holder for own, holder in self._holders if own or not own_only))

    def _bind(self, binding: Binding, own: bool) -> None:
        self._bindings.append((own, binding))
        if type(value := binding.get(binding.key)) not in _ATOMS:
            self._pending.append((value, binding.label, own))

    def _follow(self, space: _Namespace) -> None:
        is_dynamic = space.is_own and space.put and "getattr" in self._own_names
        names = space.members.keys() if is_dynamic else space.members.keys() & self.names
        if not (fresh := names - space.seen):
            return
        space.seen |= fresh
        get = space.members.get
        for name in sorted(fresh, key=str):
            label = f"{space.label}.{name}"
            if space.put is None:
                self._pending.append((get(name), label, False))
            elif not (is_dynamic and name not in self.names and str(name).startswith("__")):
                self._bind(Binding(label, get, space.put, name), space.is_own)

    def _visit(self, value: Any, label: str, own: bool) -> None:
        kind: Any = type(value)
        if kind in _ATOMS or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, type):
            self._visit_class(value)
        elif issubclass(kind, types.ModuleType):
            self._visit_module(value)
        elif issubclass(kind, np.ndarray):
            if value.size <= MOST_ITEMS and value.flags.writeable:
                self._holders.append((own, Holder(label, value)))
        elif (torch := sys.modules.get("torch")) and issubclass(kind, torch.Tensor):
            if not value.is_cpu:
                self._obstacles.append(f"{label} is a tensor on {value.device}")
            if not value.is_inference():
                self._holders.append((own, Holder(label, value)))
        elif (parts := _parts_of_callable(value)) is not None:
            self._pending += ((part, label, own) for part in parts)
        elif (generator := generator_in(value)) is not None:
            self.generators.append(generator)
        elif issubclass(kind, io.IOBase):
            self._visit_file(value, label, own)
        elif what := _process_bound(kind):
            self._obstacles.append(f"{label} is {what}")
        elif kind.__name__ == "Environment" and hasattr(kind, "max_readers"):
            # A forked reader never gives up its place in the table of readers.
            if value.flags()["lock"]:
                self._obstacles.append(f"{label} is an LMDB environment with locks")
        elif not issubclass(kind, (logging.Logger, np.generic)):
            if issubclass(kind, _CONTAINERS):
                self._visit_container(value, label, own)
            if kind not in _CONTAINERS:
                self._visit_instance(value, label, own)

    def _visit_function(self, function: Any) -> None:
        own, label = is_own(function.__globals__.get("__name__")), function.__qualname__
        used = uses(function.__code__, own)
        self.names |= used.names
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):  # noqa: B905
            if name != "__class__":
                slot = types.CellType.cell_contents
                put = lambda slot, value, cell=cell: slot.__set__(cell, value)  # noqa: E731
                self._bind(Binding(name, _slot_getter(cell), put, slot), own)
        if not own:
            self.packages.add(str(function.__module__).partition(".")[0])
            return
        self._own_names |= used.names
        self._own_modules.add(function.__globals__.get("__name__"))
        self._pending += ((sys.modules.get(name), name, True) for name in used.imports)
        defaults = (*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values())
        self._pending += ((value, f"a default of {label}", True) for value in defaults)
        scope = function.__globals__
        for name in used.variables:
            if name in scope:
                # A lazy import would look like a change once the first call has carried it out.
                _lazy_imports.variable(scope, name)
                self._bind(Binding(name, scope.get, scope.__setitem__, name), True)

    def _visit_class(self, kind: type) -> None:
        if kind.__module__ in ("builtins", "typing", "abc"):
            return
        own = is_own(kind.__module__)
        put = functools.partial(setattr, kind) if own else None
        self._namespaces.append(_Namespace(kind.__name__, vars(kind), put, own))
        self._pending += ((base, "", own) for base in kind.__bases__)
        if not own:
            self.packages.add(str(kind.__module__).partition(".")[0])

    def _visit_module(self, module: types.ModuleType) -> None:
        scope = vars(module)
        if is_own(name := scope.get("__name__", "")) and "__file__" in scope:
            self._namespaces.append(_Namespace(name, scope, scope.__setitem__, True))
        else:
            self.packages.add(name.partition(".")[0])

    def _visit_file(self, file: Any, label: str, own: bool) -> None:
        if file in (sys.stdout, sys.stderr) or file.closed:
            return
        if not file.seekable() or (file.writable() and not isinstance(file, io.BytesIO)):
            self._obstacles.append(f"{label} is an open file")
        elif own:
            self._read_files.append(f"{label} is an open file")

    def _visit_container(self, container: Any, label: str, own: bool) -> None:
        if not isinstance(container, (tuple, frozenset)):
            self._holders.append((own, Holder(label, container)))
        if isinstance(container, (set, frozenset)):
            return
        items = dict.values(container) if isinstance(container, dict) else container
        # A long list is of samples, unless it is of datasets.
        first = type(next(iter(items), None))
        is_of_datasets = hasattr(first, "__getitem__") and not issubclass(first, _DATA)
        is_of_datasets &= not hasattr(first, "shape")
        if (len(items) <= MOST_ITEMS or is_of_datasets) and not _are_samples(items):
            self._long_lists += [items] * (len(items) > MOST_ITEMS)
            self._pending += ((x, f"{label}[...]", own) for x in items if type(x) not in _ATOMS)

    def _visit_instance(self, value: Any, label: str, is_held_by_own: bool) -> None:
        kind = type(value)
        own = is_own(kind.__module__)
        self._pending.append((kind, label, own))
        if kind.__dictoffset__:
            scope = object.__getattribute__(value, "__dict__")
            # Plain records, such as settings, belong to whoever holds them.
            own = own or (is_held_by_own and kind.__name__.endswith("Namespace"))
            self.instances.append(value)
            self._own_scopes += [(kind.__name__, scope)] * own
            self._namespaces.append(_Namespace(kind.__name__, scope, scope.__setitem__, own))
        elif is_held_by_own and isinstance(value, Iterator):
            self._obstacles.append(f"{label} is an iterator")
        for base in kind.__mro__ if own else ():
            for name, slot in vars(base).items() if "__slots__" in vars(base) else ():
                if isinstance(slot, types.MemberDescriptorType):
                    put = lambda slot, new: slot.__set__(value, new)  # noqa: E731
                    self._bind(Binding(f"{label}.{name}", _slot_getter(value), put, slot), True)


_DATA = (*_CONTAINERS, str, bytes)


def _are_samples(items: Any) -> bool:
    """Whether these are many rows of plain data, which hold nothing of interest."""
    if len(items) <= 16:
        return False
    first = next(iter(items))
    parts = (
        first.values() if type(first) is dict else first if type(first) in _CONTAINERS else [first]
    )
    is_plain = all(type(part) in _ATOMS or hasattr(type(part), "shape") for part in parts)
    return is_plain and type(first) not in _ATOMS and len(set(map(type, items))) == 1


def _parts_of_callable(value: Any) -> list[Any] | None:
    """What a method, or another wrapper around a function, calls and passes."""
    kind = type(value)
    if kind in (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType):
        return [value.__self__, getattr(value, "__func__", None)]
    if kind in (staticmethod, classmethod):
        return [value.__func__]
    if kind is property:
        return [value.fget]
    if kind is functools.cached_property:
        return [value.func]
    if issubclass(kind, functools.partial):
        return [value.func, *value.args, *value.keywords.values()]
    if kind is functools._lru_cache_wrapper:
        return [value.__wrapped__]
    return None
