"""Hashes of code and constants, by which a cache in files knows what it holds."""

from __future__ import annotations

import copyreg
import dis
import enum
import functools
import hashlib
import os
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler.analysis.references import codes_in, is_library, references
from headrace._compiler.reading.captured import is_atom, is_our_record, parts_of
from headrace._compiler.reading.obstacle import name_of
from headrace._native import RESULTS_AS_OF
from headrace._values import as_array

_STORES = ("STORE_GLOBAL", "STORE_DEREF")


class UnknownContentError(Exception):
    pass


class _Digest:
    """Library code counts by its name and its package's version, and all else by its contents."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}
        self._texts: set[str] = set()

    def finish(self) -> str:
        if id(os.getenv) in self._seen:
            self._note(sorted(item for item in os.environ.items() if item[0] in self._texts))
        return self._hash.hexdigest()

    def _note(self, *parts: Any) -> None:
        self._hash.update(repr(parts).encode())

    def _note_library(self, module: str, name: str) -> None:
        package = sys.modules.get(module.split(".")[0])
        version = vars(package).get("__version__") if package else None
        self._note(module, name, RESULTS_AS_OF if module.split(".")[0] == "headrace" else version)

    def add(self, value: Any, label: str) -> None:
        cls = type(value)
        if cls is str:
            self._texts.add(value)
        if is_atom(value) and not isinstance(value, enum.Enum):
            is_scalar = isinstance(value, np.generic)
            return self._note(cls.__name__, value.tobytes() if is_scalar else value)
        if cls not in (tuple, frozenset, CodeType):
            if id(value) in self._seen:
                return self._note("again", self._seen[id(value)][0])
            self._seen[id(value)] = len(self._seen), value
        self._note(cls.__qualname__)
        for part_label, part in self._parts(value, label):
            self.add(part, part_label)
        self._note("end")

    def _parts(self, value: Any, label: str) -> Iterator[tuple[str, Any]]:
        cls = type(value)
        parts: Any = ()
        if cls in (tuple, list):
            parts = value
        elif cls in (dict, MappingProxyType):
            parts = value.items()
        elif cls in (set, frozenset):
            parts = sorted(content_key(item) for item in value)
        elif (
            isinstance(value, np.ndarray)
            and not value.dtype.hasobject
            and cls.__module__ == "numpy"
        ):
            self._note(value.dtype, value.shape)
            self._hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif cls.__module__.startswith("torch") and hasattr(cls, "detach"):
            # Its pickle holds an address.
            parts = [as_array(value.cpu())]
        elif cls is CodeType:
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0x2C
            self._note(sys.version_info[:2], value.co_code, value.co_exceptiontable, counts)
            parts = value.co_names, value.co_varnames[: sum(counts[:2])], value.co_consts
        elif cls is FunctionType and is_library(value):
            self._note_library(value.__globals__.get("__name__", ""), value.__code__.co_qualname)
            # A decorator's wrapper holds the user's own function.
            parts = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = parts if not hasattr(value, "__wrapped__") else [value.__wrapped__]
        elif cls is FunctionType:
            yield label, value.__code__
            yield from ((f"`{name}`", found) for name, found in references(value))
            parts = [item for item in vars(value).items() if not item[0].startswith("__")]
        elif isinstance(value, ModuleType):
            if is_library(value):
                return self._note_library(value.__name__, "")
            parts = [item for item in vars(value).items() if not item[0].startswith("__")]
        elif isinstance(value, type):
            if is_library(value):
                return self._note_library(value.__module__, value.__qualname__)
            parts = value.__qualname__, value.__bases__, _members(value)
        elif _is_global_generator(getattr(value, "__self__", None)):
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

    def _reduced(self, value: Any, label: str) -> list[Any]:
        """What `pickle` would store."""
        if type(value) is np.ufunc:
            return [value.__name__, np.__version__]
        try:
            reduce = copyreg.dispatch_table.get(type(value))
            reduced = reduce(value) if reduce else value.__reduce_ex__(4)
        except Exception:
            raise UnknownContentError(f"{label} holds a {name_of(type(value))}") from None
        if isinstance(reduced, str):
            self._note_library(getattr(value, "__module__", None) or "", reduced)
            return []
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]


def content_key(function: Any) -> str:
    """A hash of a function's code and constants, the same in every process."""
    digest = _Digest()
    try:
        digest.add(function, "it")
    except RecursionError:
        raise UnknownContentError("what it captures is nested too deeply") from None
    return digest.finish()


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


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else is_atom(value)


def code_key(function: Any) -> str:
    """A hash of the user's code that `function` reaches, and of the constants that this names.

    Lists, objects' fields and whatever the code assigns are left out: they may be its own tally.
    """
    found: list[FunctionType] = []
    bound: list[tuple[Any, Any]] = []
    seen: dict[int, Any] = {}
    pending = [function]
    while pending:
        thing = pending.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and not is_library(thing):
            found.append(thing)
            pending += (value for _, value in references(thing))
            if thing.__kwdefaults__:
                bound += (*enumerate(thing.__defaults__ or ()), *thing.__kwdefaults__.items())
        elif isinstance(thing, MethodType | staticmethod | classmethod):
            pending += thing.__func__, getattr(thing, "__self__", None)
        elif isinstance(thing, functools.partial):
            pending.append(thing.func)
            bound += (*enumerate(thing.args), *thing.keywords.items())
        elif isinstance(thing, type):
            pending += () if is_library(thing) else (*thing.__bases__, *_members(thing).values())
        else:
            pending.append(type(thing))
            if callable(thing):
                pending += getattr(thing, "__dict__", {}).values()
    steps = (op for own in found for code in codes_in(own.__code__) for op in dis.Bytecode(code))
    assigned = {op.argval for op in steps if op.opname in _STORES}
    named = [pair for own in found for pair in references(own) if pair[0] not in assigned]
    constants = [value for _, value in named if _is_constant(value)]
    constants += filter(_is_constant, bound)
    return content_key(([own.__code__ for own in found], constants))


def content_key_if_known(value: Any) -> str | None:
    """A hash of an object's contents, if they can be read."""
    try:
        return content_key(value)
    except UnknownContentError:
        return None
