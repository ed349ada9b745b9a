"""Pickling that also takes lambdas, closures, and what a script or a notebook defines.

A function or class that another process could import is pickled by name, as usual. Any other is
pickled by value: its code, and the globals and cells that the code uses.
"""

from __future__ import annotations

import abc
import builtins
import dataclasses
import dis
import enum
import functools
import importlib
import io
import marshal
import mmap
import pickle
import sys
import types
import typing
import uuid
import weakref
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from headrace._errors import PipelineError

Reduction = tuple[Any, ...]

_FUNCTION_ATTRIBUTES = (
    "__name__",
    "__qualname__",
    "__module__",
    "__doc__",
    "__defaults__",
    "__kwdefaults__",
    "__dict__",
)
_MODULE_ATTRIBUTES = ("__name__", "__package__", "__file__")
_MADE_WITH_A_CLASS = {"__dict__", "__weakref__", "__slots__", "_abc_impl", "__slotnames__"}
_CACHED_FUNCTION = type(functools.cache(len))
# Dataclasses compare these by identity.
_MARKERS = {
    id(marker): name
    for name, marker in vars(dataclasses).items()
    if name == "MISSING" or type(marker).__name__ == "_FIELD_BASE"
}

# A class keeps one token in all processes, so that its instances come home as instances of it.
_tokens: weakref.WeakKeyDictionary[type, str] = weakref.WeakKeyDictionary()
_classes: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_received: weakref.WeakSet[type] = weakref.WeakSet()


class Whole:
    """Makes any pickler hand the object, with all that it holds, to ours."""

    def _pickled_first(self) -> list[Any]:
        """Parts to pickle ahead of the object, so that a long chain needs no deep recursion."""
        return []

    def __reduce_ex__(self, protocol: typing.SupportsIndex) -> Reduction:
        buffers: list[pickle.PickleBuffer] = []
        keep = buffers.append if int(protocol) >= 5 else None
        return _load_last, (dumps([*self._pickled_first(), self], keep), buffers)


def dumps(value: Any, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None) -> bytes:
    """Like `pickle.dumps`. `pickle.loads` reads the result, under the same version of Python."""
    file = io.BytesIO()
    Pickler(file, buffer_callback).dump(value)
    return file.getvalue()


class Pickler(pickle.Pickler):
    def __init__(
        self, file: io.BytesIO, buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None
    ) -> None:
        super().__init__(file, protocol=5, buffer_callback=buffer_callback)
        self._namespaces: dict[int, dict[str, Any]] = {}

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if isinstance(value, type):
            return _reduce_class(value)
        if kind is types.FunctionType:
            return NotImplemented if _is_importable(value) else self._reduce_function(value)
        if isinstance(value, Whole):
            return object.__reduce_ex__(value, 5)
        if isinstance(value, types.ModuleType):
            return _reduce_module(value)
        if id(value) in _MARKERS:
            return getattr, (dataclasses, _MARKERS[id(value)])
        return _REDUCERS[kind](value) if kind in _REDUCERS else NotImplemented

    def _reduce_function(self, function: types.FunctionType) -> Reduction:
        """Makes the function empty and then fills it, since it may refer to itself."""
        scope, cells = function.__globals__, function.__closure__ or ()
        namespace = self._namespaces.setdefault(
            id(scope), {name: scope[name] for name in _MODULE_ATTRIBUTES if name in scope}
        )
        global_names, all_names = names_in(function.__code__)
        used = {name: scope[name] for name in global_names if name in scope}
        contents = {index: cell.cell_contents for index, cell in enumerate(cells) if _is_set(cell)}
        attributes = {name: getattr(function, name) for name in _FUNCTION_ATTRIBUTES}
        submodules = _submodules([*used.values(), *contents.values()], all_names)
        state = (submodules, used, contents, attributes)
        return (
            _new_function,
            (function.__code__, namespace, cells),
            state,
            None,
            None,
            _fill_function,
        )


def _is_set(cell: types.CellType) -> bool:
    try:
        _ = cell.cell_contents
    except ValueError:
        return False
    return True


def _load_last(data: bytes, buffers: list[Any]) -> Any:
    return pickle.loads(data, buffers=buffers)[-1]


def is_importable_module(name: str | None) -> bool:
    module = sys.modules.get(name or "")
    if module is None or name in ("__main__", "__mp_main__"):
        return False
    spec = getattr(module, "__spec__", None)
    if spec is None or not spec.has_location or "." in spec.name:
        return spec is not None or "." in module.__name__
    return _is_on_path(spec.name, tuple(sys.path))


@functools.lru_cache(maxsize=256)
def _is_on_path(name: str, _path: tuple[str, ...]) -> bool:
    """False for a module that was loaded straight from a file."""
    return any(finder.find_spec(name, None) for finder in sys.meta_path)


def _is_importable(value: Any) -> bool:
    if not is_importable_module(value.__module__):
        return False
    found = sys.modules[value.__module__]
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)  # type: ignore[assignment]
    return found is value


@functools.lru_cache(maxsize=1024)
def names_in(code: types.CodeType) -> tuple[list[str], set[str]]:
    """The globals that `code` and the code nested in it use, and all the names that they do."""
    uses = ("LOAD_GLOBAL", "LOAD_NAME", "DELETE_GLOBAL", "LOAD_FROM_DICT_OR_GLOBALS")
    global_names = {step.argval for step in dis.get_instructions(code) if step.opname in uses}
    all_names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            inner_globals, inner_names = names_in(constant)
            global_names.update(inner_globals)
            all_names.update(inner_names)
    return sorted(global_names), all_names


def _submodules(values: Iterable[Any], names: set[str]) -> list[types.ModuleType]:
    """The modules that code reaches as attributes, as `PIL.Image`, which need their own import."""
    found = [value for value in values if isinstance(value, types.ModuleType)]
    for module in found:
        children = (sys.modules.get(f"{module.__name__}.{name}") for name in sorted(names))
        found.extend([child for child in children if child is not None and child not in found])
    return found


def _new_function(
    code: types.CodeType, namespace: dict[str, Any], cells: tuple[types.CellType, ...]
) -> types.FunctionType:
    namespace.setdefault("__builtins__", builtins)
    return types.FunctionType(code, namespace, closure=cells)


def _fill_function(function: types.FunctionType, state: tuple[Any, ...]) -> None:
    _, used, contents, attributes = state
    function.__globals__.update(used)
    for index, value in contents.items():
        (function.__closure__ or ())[index].cell_contents = value
    for name, value in attributes.items():
        setattr(function, name, value)


def _new_cell() -> types.CellType:
    return types.CellType()


def _load_code(python: str, data: bytes) -> types.CodeType:
    if python != sys.implementation.cache_tag:
        raise PipelineError(
            f"a function was pickled by {python} and cannot run on {sys.implementation.cache_tag}. "
            "Use one version of Python, or define the function in a module that both can import."
        )
    return marshal.loads(data)


def _reduce_code(code: types.CodeType) -> Reduction:
    # Later versions of the format depend on reference counts, so equal code would pickle unequal.
    return _load_code, (sys.implementation.cache_tag, marshal.dumps(code, 2))


def _reduce_module(module: types.ModuleType) -> Reduction:
    if module.__name__ == "__main__" or is_importable_module(module.__name__):
        return importlib.import_module, (module.__name__,)
    contents = {name: value for name, value in vars(module).items() if not name.startswith("__")}
    return types.ModuleType, (module.__name__,), contents


def _reduce_class(cls: type) -> Any:
    if cls.__module__ == "builtins":
        names = (name for name, known in vars(types).items() if known is cls)
        return next(((getattr, (types, name)) for name in names), NotImplemented)
    is_python = cls.__flags__ & (1 << 9) and not cls.__flags__ & (1 << 8)  # Heap type, mutable.
    if not is_python or _is_importable(cls):
        return NotImplemented
    token = _tokens.setdefault(cls, uuid.uuid4().hex)
    _classes[token] = cls
    body: dict[str, Any] = {"__module__": cls.__module__, "__qualname__": cls.__qualname__}
    attributes = {
        name: value
        for name, value in vars(cls).items()
        if name not in _MADE_WITH_A_CLASS and not isinstance(value, types.MemberDescriptorType)
    }
    body |= {name: vars(cls)[name] for name in ("__slots__", "__orig_bases__") if name in vars(cls)}
    if issubclass(cls, enum.Enum):
        body |= {name: member.value for name, member in cls.__members__.items()}
        made = {*vars(enum.Enum("Plain", "")), *body}
        attributes = {name: value for name, value in attributes.items() if name not in made}
        state = (attributes, {name: vars(member) for name, member in cls.__members__.items()})
    else:
        state = (attributes, {})
    arguments = (token, type(cls), cls.__name__, cls.__bases__, body)
    return _new_class, arguments, state, None, None, _fill_class


def _new_class(
    token: str, metaclass: type, name: str, bases: tuple[type, ...], body: dict[str, Any]
) -> type:
    def define(namespace: dict[str, Any]) -> None:
        for key, value in body.items():
            namespace[key] = value

    cls = _classes.get(token)
    if cls is None:
        cls = _classes[token] = types.new_class(name, bases, {"metaclass": metaclass}, define)
        _tokens[cls] = token
        _received.add(cls)
    return cls


def _fill_class(cls: Any, state: tuple[dict[str, Any], dict[str, Any]]) -> None:
    """Brings a copy up to date, and leaves an original alone."""
    if cls in _received:
        attributes, members = state
        for name, value in attributes.items():
            setattr(cls, name, value)
        for name, fields in members.items():
            vars(cls[name]).update(fields)
        abc.update_abstractmethods(cls)


def reference_to_received(value: Any) -> Any:
    """A short reduction for a class that came by value, for sending back to where it came from."""
    if isinstance(value, type) and value in _received:
        return _known_class, (_tokens[value],)
    return None


def _known_class(token: str) -> type:
    return _classes[token]


def _reduce_cached_function(function: Any) -> Any:
    if _is_importable(function):
        return NotImplemented
    return _cached_function, (function.__wrapped__, function.cache_parameters())


def _cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _cached_property(function: Callable[..., Any], name: str) -> Any:
    made = functools.cached_property(function)
    made.attrname = name
    return made


def _reduce_type_variable(variable: Any) -> Any:
    if is_importable_module(variable.__module__):
        return NotImplemented
    return typing.TypeVar, (variable.__name__,)


def _reduce_memmap(array: np.memmap[Any, Any]) -> Any:
    """A whole, read-only map goes by the name of its file."""
    if array.mode != "r" or array.filename is None or not isinstance(array.base, mmap.mmap):
        return NotImplemented
    order = "C" if array.flags.c_contiguous else "F"
    return np.memmap, (array.filename, array.dtype, "r", array.offset, array.shape, order)


def _mapping_proxy(contents: dict[Any, Any]) -> Any:
    return types.MappingProxyType(contents)


_REDUCERS: dict[type, Callable[[Any], Any]] = {
    types.CodeType: _reduce_code,
    types.CellType: lambda _: (_new_cell, ()),
    types.MappingProxyType: lambda proxy: (_mapping_proxy, (dict(proxy),)),
    staticmethod: lambda method: (staticmethod, (method.__func__,)),
    classmethod: lambda method: (classmethod, (method.__func__,)),
    property: lambda value: (property, (value.fget, value.fset, value.fdel, value.__doc__)),
    functools.cached_property: lambda value: (_cached_property, (value.func, value.attrname)),
    typing.TypeVar: _reduce_type_variable,
    _CACHED_FUNCTION: _reduce_cached_function,
    np.memmap: _reduce_memmap,
}
