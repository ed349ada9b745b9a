"""All that a function can reach, pure or not, and a hash of it that any process agrees on."""

from __future__ import annotations

import contextlib
import copyreg
import dis
import enum
import functools
import gc
import hashlib
import importlib
import io
import itertools
import logging
import os
import socket
import sys
import threading
from collections.abc import Collection, Iterable, Iterator
from types import (
    BuiltinMethodType,
    CodeType,
    FunctionType,
    MappingProxyType,
    MethodType,
    ModuleType,
)
from typing import Any

import numpy as np

from headrace._compiler.reading.bytecode import codes_in
from headrace._compiler.reading.captured import MISSING, is_atom, is_our_record, parts_of
from headrace._compiler.reading.classes import is_generator_class, is_library
from headrace._compiler.reading.obstacle import name_of
from headrace._lazy_imports import variable
from headrace._native import RESULTS_AS_OF
from headrace._values import as_array

_ATTRIBUTE_OPS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")
_BOUND = (MethodType, BuiltinMethodType)
_END_ITEMS = 100
_MOST_OBJECTS = 20_000
_HANDLES = (
    Iterator,
    io.IOBase,
    logging.Logger,
    socket.socket,
    threading.Thread,
    type(threading.Lock()),
)

Written = Collection[tuple[int, str | None]]
GENERATORS = (0, "generators")
"""Among what is written, it stands for the state of every random generator."""


class Reads:
    """A walk over a value and all that it refers to.

    Library code counts by its name and its package's version, and all else by its contents. What
    goes into the hash names the caches of format 1, so it must not change. A walk without a hash
    is quick: it runs no `__getstate__`, and the ends of a long container stand for the rest.

    Attributes:
        objects: All that was met, apart from numbers and strings. Functions come with their code.
        names: The names that the user's code among them uses.
        texts: The strings and paths.
        kinds_of_text: One `str` and one `bytes`, if it met any.
        library_code: The functions and classes of libraries, at which the walk stopped.
        packages: The top-level names of those libraries.
        generators: The random generators.
        handles: Words for each thing that is not plain data, such as a lock or an open file.
        unreadable: Words for each of those whose contents cannot be read.
    """

    def __init__(self, value: Any, hashes: bool = False, left_out: Written = ()) -> None:
        self.objects: list[Any] = []
        self.names: set[str] = set()
        self.texts: set[str] = set()
        self.kinds_of_text: dict[type, str | bytes] = {}
        self.library_code: list[FunctionType] = []
        self.packages: set[str] = set()
        self.generators: list[Any] = []
        self.handles: list[str] = []
        self.unreadable: list[str] = []
        self._hash = hashlib.sha256() if hashes else None
        self._seen: dict[int, int] = {}
        self._left_out = left_out
        try:
            self._add(value, "it")
        except RecursionError:
            self._refuse("what it captures is nested too deeply")
        except Exception as error:  # An odd object must not stop the pipeline.
            self._refuse(f"what it captures could not be read: {error!r}")
        if id(os.getenv) in self._seen:
            self._note(sorted(item for item in os.environ.items() if item[0] in self.texts))

    @property
    def digest(self) -> str:
        assert self._hash, "only a walk that hashes has one"
        return self._hash.hexdigest()

    def _note(self, *parts: Any) -> None:
        if self._hash:
            self._hash.update(repr(parts).encode())

    def _note_library(self, module: str, name: str) -> None:
        top = module.split(".")[0]
        self.packages.add(top)
        version = vars(sys.modules[top]).get("__version__") if top in sys.modules else None
        self._note(module, name, RESULTS_AS_OF if top == "headrace" else version)

    def _refuse(self, words: str) -> None:
        self.handles.append(words)
        self.unreadable.append(words)

    def _add(self, value: Any, label: str) -> None:
        cls = type(value)
        if is_atom(value) and not isinstance(value, enum.Enum):
            if isinstance(value, str | os.PathLike):
                self.texts.add(str(value))
            if cls in (str, bytes):
                self.kinds_of_text[cls] = value
            is_scalar = isinstance(value, np.generic)
            return self._note(cls.__name__, value.tobytes() if is_scalar else value)
        if cls not in (tuple, frozenset, CodeType):
            if id(value) in self._seen:
                return self._note("again", self._seen[id(value)])
            self._seen[id(value)] = len(self._seen)
        self.objects.append(value)
        self._note(cls.__qualname__)
        is_enough = not self._hash and len(self.objects) > _MOST_OBJECTS
        if not is_enough and (id(value), None) not in self._left_out:
            for part_label, part in self._parts(value, label):
                self._add(part, part_label)
        self._note("end")

    def _some(self, items: Collection[Any]) -> Iterable[Any]:
        if self._hash or len(items) <= 2 * _END_ITEMS:
            return list(items)
        ends = (items, reversed(items)) if hasattr(items, "__reversed__") else (items,)  # type: ignore[call-overload]
        return [item for end in ends for item in itertools.islice(end, _END_ITEMS)]

    def _kept(self, owner: Any, variables: dict[str, Any]) -> dict[str, Any]:
        gone = [name for holder, name in self._left_out if holder == id(owner)]
        return {k: v for k, v in variables.items() if k not in gone} if gone else variables

    def _parts(self, value: Any, label: str) -> Iterator[tuple[str, Any]]:
        cls = type(value)
        parts: Any = ()
        if cls in (tuple, list):
            parts = self._some(value)
        elif cls in (dict, MappingProxyType):
            parts = self._some(value.items())
        elif cls in (set, frozenset):
            parts = sorted(map(self._apart, value)) if self._hash else self._some(value)
        elif (
            isinstance(value, np.ndarray)
            and cls.__module__ == "numpy"
            and not value.dtype.hasobject
        ):
            self._note(value.dtype, value.shape)
            if self._hash:
                self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif cls.__module__.startswith("torch") and hasattr(cls, "detach"):
            if value.device.type != "cpu":
                self.handles.append(f"{label} holds a tensor on {value.device}")
            # Its pickle holds an address.
            parts = [as_array(value.cpu())] if self._hash else ()
        elif cls is CodeType:
            self.names.update(value.co_names)
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0x2C
            self._note(sys.version_info[:2], value.co_code, value.co_exceptiontable, counts)
            self._note_names((value.co_names, value.co_varnames[: sum(counts[:2])]))
            parts = [value.co_consts]
        elif cls is FunctionType and is_library(value):
            self._note_library(value.__globals__.get("__name__", ""), value.__code__.co_qualname)
            self.library_code.append(value)
            # A decorator's wrapper holds the user's own function.
            parts = [value.__wrapped__] if hasattr(value, "__wrapped__") else _cells(value).values()
        elif cls is FunctionType:
            yield label, value.__code__
            found = references(value, self._left_out, imports=bool(self._hash))
            yield from ((f"`{name}`", thing) for name, thing in found)
            parts = _public(self._kept(value, vars(value)))
        elif isinstance(value, ModuleType):
            if is_library(value):
                return self._note_library(value.__name__, "")
            parts = _public(self._kept(vars(value), vars(value)))
        elif isinstance(value, type):
            if is_library(value):
                return self._note_library(value.__module__, value.__qualname__)
            parts = value.__qualname__, value.__bases__, self._kept(value, _members(value))
        elif cls in _BOUND and _is_global_generator(value.__self__):
            self._note(name_of(value))
        elif is_our_record(value):
            parts = parts_of(value)
        elif cls in (MethodType, staticmethod, classmethod):
            parts = value.__func__, getattr(value, "__self__", None)
        elif cls in (property, functools.cached_property):
            parts = [getattr(value, "fget", None) or value.func]
        elif _is_library_wrapper(value):
            parts = [value.__wrapped__]
        else:
            parts = self._reduced(value, label)
        yield from ((label, part) for part in parts)

    def _note_names(self, groups: tuple[tuple[str, ...], ...]) -> None:
        """As `_add` for each group, except that a name in the code is no text."""
        for names in groups:
            self._note("tuple")
            for name in names:
                self._note("str", name)
            self._note("end")

    def _apart(self, item: Any) -> str:
        """The hash of a set's item, whose place in the set differs between processes."""
        own = Reads(item, hashes=True, left_out=self._left_out)
        for name in ("texts", "packages"):
            getattr(self, name).update(getattr(own, name))
        self.unreadable += own.unreadable
        return own.digest

    def _reduced(self, value: Any, label: str) -> list[Any]:
        """What `pickle` would store."""
        cls = type(value)
        if cls is np.ufunc:
            return [value.__name__, np.__version__]
        words = f"{label} holds a {name_of(cls)}"
        is_generator, is_handle = is_generator_class(cls), issubclass(cls, _HANDLES)
        if is_generator:
            self.generators.append(value)
        elif is_handle:
            self.handles.append(words)
        if not self._hash:
            return [] if is_generator or is_handle else list(self._some(gc.get_referents(value)))
        if is_generator and GENERATORS in self._left_out:
            # The seed still counts, where it is known and is not 128 bits from the system.
            seeds = getattr(getattr(value, "bit_generator", value), "seed_seq", None)
            seed = getattr(seeds, "entropy", None)
            return [seed] if type(seed) is int and seed < 2**64 else []
        try:
            reduce = copyreg.dispatch_table.get(cls)
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            self._refuse(words)
            # An open file, of Python's or of h5py's, still says which it is.
            for name in ("name", "filename", "path"):
                with contextlib.suppress(Exception):
                    found = getattr(getattr(value, "file", value), name)
                    self.texts.add(os.fsdecode(found() if callable(found) else found))
            return []
        if isinstance(reduced, str):
            self._note_library(getattr(value, "__module__", None) or "", reduced)
            return []
        return [
            list(part) if isinstance(part, Iterator) else
            self._kept(value, part) if type(part) is dict else part
            for part in reduced
        ]  # fmt: skip


def references(
    function: FunctionType, left_out: Written = (), imports: bool = False
) -> Iterator[tuple[str, Any]]:
    """The globals, cells and defaults that a function reads, followed through modules.

    With `imports`, it loads what the function would import, so that a call changes nothing here.
    """
    cells, scope = _cells(function, left_out), function.__globals__
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    imported: dict[str, tuple[str, Any]] = {}
    for code in codes_in(function.__code__):
        name, value, source = "", MISSING, MISSING
        for op in dis.get_instructions(code):
            if op.opname == "EXTENDED_ARG":
                continue
            if op.opname == "IMPORT_FROM":
                value = source
            if isinstance(value, ModuleType) and op.opname in _ATTRIBUTE_OPS:
                is_kept = (id(vars(value)), op.argval) not in left_out
                name = f"{name}.{op.argval}"
                value = _member(value, op.argval, imports) if is_kept else MISSING
                continue
            if value is not MISSING:
                if op.opname == "STORE_FAST" and isinstance(value, ModuleType):
                    imported[op.argval] = name, value
                yield name, value
            name, value = op.argval, MISSING
            if "LOAD_FAST" in op.opname and type(name) is tuple:
                # Two instructions in one. An attribute that follows belongs to the second.
                name = name[1]
            if op.opname in ("LOAD_GLOBAL", "LOAD_NAME") and (id(scope), name) not in left_out:
                value = variable(scope, name, MISSING)
            elif op.opname == "LOAD_DEREF":
                value = cells.get(name, MISSING)
            elif op.opname == "IMPORT_NAME":
                value = source = _module(name, imports)
            elif "LOAD_FAST" in op.opname and name in imported:
                name, value = imported[name]


def _module(name: str, imports: bool) -> Any:
    if imports and name not in sys.modules:
        with contextlib.suppress(Exception):
            importlib.import_module(name)
    return sys.modules.get(name, MISSING)


def _member(module: ModuleType, name: str, imports: bool) -> Any:
    found = getattr(module, name, MISSING)
    is_package = found is MISSING and "__path__" in vars(module)
    return _module(f"{module.__name__}.{name}", imports) if is_package else found


def _cells(function: FunctionType, left_out: Written = ()) -> dict[str, Any]:
    found = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with contextlib.suppress(ValueError):
            if (id(cell), None) not in left_out:
                found[name] = cell.cell_contents
    return found


def _public(variables: dict[str, Any]) -> list[tuple[str, Any]]:
    return [item for item in variables.items() if not item[0].startswith("__")]


def _is_library_wrapper(value: Any) -> bool:
    """Whether it stands for the function that it wraps, as an `lru_cache` does."""
    adds_nothing = is_library(type(value)) and not isinstance(value, functools.partial)
    return adds_nothing and callable(value) and hasattr(value, "__wrapped__")


def _is_global_generator(owner: Any) -> bool:
    legacy, plain = sys.modules.get("numpy.random.mtrand"), sys.modules.get("random")
    return owner is not None and (
        owner is getattr(legacy, "_rand", None) or owner is getattr(plain, "_inst", None)
    )


def _members(cls: type) -> dict[str, Any]:
    """What a class of the user's defines, without what Python adds to it."""
    return {
        name: member
        for name, member in vars(cls).items()
        if name not in ("_abc_impl", "__annotate__", "__annotate_func__")
        and not hasattr(member, "__objclass__")
        and (
            not name.startswith("__")
            or isinstance(member, FunctionType | staticmethod | classmethod)
        )
    }
