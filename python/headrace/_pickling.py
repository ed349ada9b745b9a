"""Pickling that also takes lambdas, closures, and what a script or a notebook defines."""

from __future__ import annotations

import functools
import io
import marshal
import mmap
import operator
import pickle
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle
import numpy as np

from headrace._errors import PipelineError
from headrace._lazy_imports import is_lazy

Reduction = tuple[Any, ...]

_CACHED_FUNCTION = type(functools.cache(len))
_registering = threading.RLock()
_sent: weakref.WeakSet[type] = weakref.WeakSet()
received_classes: weakref.WeakSet[type] = weakref.WeakSet()
"""Those that came by value from another process."""


class Whole:
    """Makes any pickler hand the object, with all that it holds, to ours."""

    def _pickled_first(self) -> list[Any]:
        """Parts to pickle ahead of the object, so that a long chain needs no deep recursion."""
        return []

    def __reduce_ex__(self, protocol: typing.SupportsIndex) -> Reduction:
        buffers: list[pickle.PickleBuffer] = []
        pickler = Pickler(buffers.append if int(protocol) >= 5 else None)
        pickler.dump([*self._pickled_first(), self])
        python = sys.implementation.cache_tag if pickler.has_code else None
        return _load_last, (pickler.file.getvalue(), buffers, python)


def _load_last(data: bytes, buffers: list[Any], python: str | None) -> Any:
    if python not in (None, sys.implementation.cache_tag):
        raise PipelineError(
            f"a function was pickled by {python} and cannot run on {sys.implementation.cache_tag}. "
            "Use one version of Python, or define the function in a module that both can import."
        )
    return pickle.loads(data, buffers=buffers)[-1]


def dumps(value: Any) -> bytes:
    """Like `pickle.dumps`. `pickle.loads` reads the result, under the same version of Python."""
    pickler = Pickler()
    pickler.dump(value)
    return pickler.file.getvalue()


class Pickler(cloudpickle.Pickler):
    def __init__(
        self,
        buffer_callback: Callable[[pickle.PickleBuffer], Any] | None = None,
        file: io.BytesIO | None = None,
    ) -> None:
        self.file = file or io.BytesIO()
        self.has_code = False
        self._cells: dict[int, tuple[types.CellType, types.CellType]] = {}
        super().__init__(self.file, protocol=5, buffer_callback=buffer_callback)

    def goes_by_value(self, module: types.ModuleType) -> bool:
        """Whether the other end is not to import this module."""
        return not is_importable(module)

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if kind is types.CodeType:
            self.has_code = True
            # Cloudpickle drops the name of the file, and with it the lines of a traceback. Later
            # versions of this format depend on reference counts, so equal code would differ.
            return marshal.loads, (marshal.dumps(value, 2),)
        if isinstance(value, type) or kind in (types.FunctionType, types.ModuleType):
            return self._reduce_code(value)
        if is_lazy(value):
            return operator.getitem, ((value.resolve(),), 0)
        if isinstance(value, Whole):
            return object.__reduce_ex__(value, 5)
        if kind is _CACHED_FUNCTION:
            module = sys.modules.get(value.__module__)
            if not module or self.goes_by_value(module) or "<locals>" in value.__qualname__:
                return _cached_function, (value.__wrapped__, value.cache_parameters())
        if kind is functools.cached_property:
            return kind, (value.func,), {"attrname": value.attrname}
        return _reduce_memmap(value) if kind is np.memmap else NotImplemented

    def _reduce_code(self, value: Any) -> Any:
        is_module = type(value) is types.ModuleType
        name = value.__name__ if is_module else value.__module__
        module = sys.modules.get(name)
        with _registering:
            is_known = name == "__main__" or name in cloudpickle.list_registry_pickle_by_value()
            if not module or is_known or module.__name__ != name or not self.goes_by_value(module):
                reduced = super().reducer_override(value)
            elif is_module:
                contents = {name: item for name, item in vars(value).items() if name[:2] != "__"}
                return types.ModuleType, (name,), contents
            else:
                cloudpickle.register_pickle_by_value(module)
                try:
                    reduced = super().reducer_override(value)
                finally:
                    cloudpickle.unregister_pickle_by_value(module)
        if reduced is NotImplemented or len(reduced) < 6:
            return reduced
        make, arguments, state, _, _, fill = reduced
        if not isinstance(value, type):
            # Cloudpickle would give each function cells of its own, so a `nonlocal` would part.
            cells = [
                self._cells.setdefault(id(it), (it, types.CellType()))[1]
                for it in value.__closure__ or ()
            ]
            return make, (*arguments[:-1], tuple(cells) or None), state, None, None, fill
        _sent.add(value)
        # Pickling an instance leaves this on its class, which must not look like a change.
        state[0].pop("__slotnames__", None)
        return make, arguments, (fill, state), None, None, _fill_class


def _fill_class(cls: type, filling: tuple[Callable[[type, Any], Any], Any]) -> None:
    """Brings a copy up to date. Unlike cloudpickle, it leaves an original that came home alone."""
    if cls in received_classes or cls not in _sent:
        received_classes.add(cls)
        filling[0](cls, filling[1])


def is_importable(module: types.ModuleType) -> bool:
    if module.__name__ in ("__main__", "__mp_main__"):
        return False
    spec = getattr(module, "__spec__", None)
    if spec is None or not spec.has_location or "." in spec.name:
        return spec is not None or "." in module.__name__
    return _is_on_path(spec.name, tuple(sys.path))


@functools.lru_cache(maxsize=256)
def _is_on_path(name: str, _path: tuple[str, ...]) -> bool:
    """False for a module that was loaded straight from a file."""
    return any(finder.find_spec(name, None) for finder in sys.meta_path)


def _cached_function(function: Callable[..., Any], parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _reduce_memmap(array: np.memmap[Any, Any]) -> Any:
    """A whole, read-only map goes by the name of its file."""
    if array.mode != "r" or array.filename is None or not isinstance(array.base, mmap.mmap):
        return NotImplemented
    order = "C" if array.flags.c_contiguous else "F"
    return np.memmap, (array.filename, array.dtype, "r", array.offset, array.shape, order)
