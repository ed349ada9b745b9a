"""All that a function refers to, pure or not: for keying a cache, and for finding randomness."""

from __future__ import annotations

import copyreg
import dis
import enum
import functools
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np

from headrace._compiler.captured import MISSING, class_member, is_atom, is_our_record, parts_of
from headrace._compiler.classes import is_library_code, is_library_file
from headrace._compiler.known import words
from headrace._compiler.obstacle import name_of

_ATTRIBUTE_OPS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def attribute_names(function: FunctionType) -> set[str]:
    return {name for code in _codes(function.__code__) for name in code.co_names}


def references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals, cells and defaults that a function reads, followed through modules."""
    own = function.__code__
    cells = dict(zip(own.co_freevars, function.__closure__ or (), strict=True))
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    imported: dict[str, tuple[str, Any]] = {}
    for code in _codes(own):
        name, value = "", MISSING
        for op in dis.get_instructions(code):
            if op.opname == "EXTENDED_ARG":
                continue
            if isinstance(value, ModuleType) and op.opname in _ATTRIBUTE_OPS:
                name, value = f"{name}.{op.argval}", getattr(value, op.argval, MISSING)
                continue
            if value is not MISSING:
                if op.opname == "STORE_FAST" and isinstance(value, ModuleType):
                    imported[op.argval] = name, value
                yield name, value
            name, value = op.argval, MISSING
            if op.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                value = function.__globals__.get(name, MISSING)
            elif op.opname == "LOAD_DEREF" and name in cells:
                try:
                    value = cells[name].cell_contents
                except ValueError:
                    continue
            elif op.opname == "IMPORT_NAME":
                value = sys.modules.get(name, MISSING)
            elif op.opname.startswith("LOAD_FAST") and name in imported:
                name, value = imported[name]


def _is_library_module(name: Any) -> bool:
    module = sys.modules.get(name) if isinstance(name, str) else None
    if module is None or name == "__main__":
        return False
    path = getattr(module, "__file__", None)
    return name.split(".")[0] == "headrace" or path is None or is_library_file(path)


def _is_library(thing: Any) -> bool:
    if type(thing) is FunctionType:
        return is_library_code(thing) or _is_library_module(thing.__globals__.get("__name__"))
    return _is_library_module(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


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


class UnknownContentError(Exception):
    pass


class _Digest:
    """Library code counts by its name and its package's version, and all else by its contents."""

    def __init__(self) -> None:
        import hashlib

        self.hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, Any]] = {}

    def _note(self, *parts: Any) -> None:
        self.hash.update(repr(parts).encode())

    def _note_library(self, module: str, name: str) -> None:
        package = sys.modules.get(module.split(".")[0])
        self._note(module, name, vars(package).get("__version__") if package else None)

    def add(self, value: Any, label: str) -> None:
        cls = type(value)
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
            self.hash.update(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data)
        elif cls is CodeType:
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags & 0x2C
            self._note(sys.version_info[:2], value.co_code, value.co_exceptiontable, counts)
            parts = value.co_names, value.co_varnames[: sum(counts[:2])], value.co_consts
        elif cls is FunctionType and _is_library(value):
            self._note_library(value.__globals__.get("__name__", ""), value.__code__.co_qualname)
            # A decorator's wrapper holds the user's own function.
            parts = [cell.cell_contents for cell in value.__closure__ or ()]
            parts = parts if not hasattr(value, "__wrapped__") else [value.__wrapped__]
        elif cls is FunctionType:
            yield label, value.__code__
            yield from ((f"`{name}`", found) for name, found in references(value))
        elif isinstance(value, ModuleType):
            if _is_library(value):
                return self._note_library(value.__name__, "")
            parts = [item for item in vars(value).items() if not item[0].startswith("__")]
        elif isinstance(value, type):
            if _is_library(value):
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
        elif callable(value) and hasattr(value, "__wrapped__"):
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
    return digest.hash.hexdigest()


def _is_global_generator(owner: Any) -> bool:
    legacy, plain = sys.modules.get("numpy.random.mtrand"), sys.modules.get("random")
    return owner is not None and (
        owner is getattr(legacy, "_rand", None) or owner is getattr(plain, "_inst", None)
    )


_RANDOM_MODULES = words("numpy.random random _random secrets uuid albumentations imgaug")
_FRAMEWORKS = words("torch torchvision tensorflow keras kornia timm posix nt")
_RANDOM_NAMES = words("""
    rand randn randint randperm rand_like randn_like randint_like bernoulli multinomial normal
    poisson dropout Generator ColorJitter AutoAugment RandAugment TrivialAugmentWide AugMix
    GaussianBlur GaussianNoise ElasticTransform MixUp CutMix""")
_RANDOM_METHODS = words("uniform_ normal_ bernoulli_ random_ exponential_")


def _is_random(thing: Any) -> bool:
    if isinstance(thing, ModuleType):
        module, name = thing.__name__, ""
    else:
        owner = getattr(thing, "__self__", None) if callable(thing) else None
        if owner is not None and not isinstance(owner, ModuleType | type) and _is_random(owner):
            return True
        named = thing if isinstance(getattr(thing, "__name__", None), str) else type(thing)
        module, name = str(getattr(named, "__module__", "")), named.__name__
    if any(f"{module}.".startswith(f"{source}.") for source in _RANDOM_MODULES):
        return True
    is_named_so = "random" in f"{module}.{name}".lower() and not name.startswith("stateless")
    return module.split(".")[0] in _FRAMEWORKS and (name in _RANDOM_NAMES or is_named_so)


def outside_randomness(function: Any) -> str | None:
    """The name of a source of randomness, other than headrace's, that a function can reach."""
    seen: dict[int, Any] = {}
    names = {"__call__", "__init__", "__getitem__", "__iter__", "forward"}
    owners: list[Any] = []
    pending = [function]
    while pending:
        while pending:
            thing = pending.pop()
            if is_atom(thing) or isinstance(thing, np.ndarray) or id(thing) in seen:
                continue
            seen[id(thing)] = thing
            if _is_random(thing):
                return name_of(thing).replace("numpy.", "np.")
            if type(thing) is FunctionType:
                if _is_library(thing):
                    pending.append(getattr(thing, "__wrapped__", None))
                    continue
                names |= attribute_names(thing)
                pending += (found for _, found in references(thing))
            elif isinstance(thing, list | tuple | set | frozenset):
                pending += thing
            elif isinstance(thing, dict):
                pending += thing.values()
            elif isinstance(thing, functools.partial):
                pending += thing.func, thing.args, thing.keywords
            elif isinstance(thing, MethodType | staticmethod | classmethod):
                pending += thing.__func__, getattr(thing, "__self__", None)
            elif isinstance(thing, property):
                pending.append(thing.fget)
            else:
                owners.append(thing)
        # An object's attributes count once some code that was reached names them.
        for owner in owners:
            pending += (part for part in _attributes(owner, names) if id(part) not in seen)
        pending = [part for part in pending if not (is_atom(part) or isinstance(part, np.ndarray))]
    return next((f"Tensor.{name}" for name in sorted(names & _RANDOM_METHODS)), None)


def _attributes(owner: Any, names: set[str]) -> Iterator[Any]:
    cls = owner if isinstance(owner, type) else type(owner)
    state = getattr(owner, "__dict__", {})
    if isinstance(owner, ModuleType):
        yield from (state[name] for name in names if name in state and not _is_library(owner))
    elif not (owner is cls and _is_library(cls)):
        # There is no telling which parts a library's callable uses, as with a `Compose`.
        hook = class_member(cls, "__call__")
        uses_all = type(hook) is FunctionType and _is_library(hook)
        yield from (value for name, value in state.items() if uses_all or name in names)
        for name in names:
            member = class_member(cls, name)
            if type(member).__name__ == "member_descriptor" and owner is not cls:
                yield getattr(owner, name, None)
            elif member is not MISSING and not hasattr(member, "__objclass__"):
                yield member
