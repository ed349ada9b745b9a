"""What making an instance of a class involves, and whose code a thing is."""

from __future__ import annotations

import abc
import dataclasses
import os
import sys
from types import FunctionType, ModuleType
from typing import Any

from headrace._compiler.reading.captured import MISSING, Captured, is_generated, is_inert

RECORD = "record"
"""A named tuple or a dataclass that only stores its arguments."""
ORDINARY = "ordinary"
"""A plain object, set up by its own `__init__`."""

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep


def construction(cls: type, captured: Captured) -> str | None:
    if type(cls) not in (type, abc.ABCMeta) or not is_inert(cls):
        return None
    new, init = captured.read_hook(cls, "__new__"), captured.read_hook(cls, "__init__")
    if issubclass(cls, tuple):
        maker = next(base for base in cls.__mro__ if "__new__" in vars(base))
        return RECORD if "_fields" in vars(maker) and type(init) is not FunctionType else None
    if new is not object.__new__:
        return None
    sets_plainly = captured.read_hook(cls, "__setattr__") is object.__setattr__
    if dataclasses.is_dataclass(cls) and type(init) is FunctionType and is_generated(init):
        factories = {field.default_factory for field in dataclasses.fields(cls)}
        only_stores = (
            factories <= {dataclasses.MISSING}
            and captured.read_hook(cls, "__post_init__") is MISSING
            and (sets_plainly or cls.__dataclass_params__.frozen)  # type: ignore[attr-defined]
        )
        return RECORD if only_stores else None
    return ORDINARY if sets_plainly and captured.read_hook(cls, "__getattr__") is MISSING else None


def is_library_file(path: str) -> bool:
    parts = path.split(os.sep)
    is_installed = "site-packages" in parts or "dist-packages" in parts
    return is_installed or path.startswith((_STANDARD_LIBRARY, "<frozen"))


def _is_library_module(name: Any) -> bool:
    module = sys.modules.get(name) if isinstance(name, str) else None
    if module is None or name == "__main__":
        return False
    path = getattr(module, "__dict__", {}).get("__file__")
    return name.split(".")[0] == "headrace" or path is None or is_library_file(path)


def is_library(thing: Any) -> bool:
    """Whether a function, class or module comes from an installed package or from Python itself."""
    if type(thing) is FunctionType:
        module = thing.__globals__.get("__name__")
        return is_library_file(thing.__code__.co_filename) or _is_library_module(module)
    return _is_library_module(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def is_generator_class(cls: type) -> bool:
    """Whether its instances are random generators, of Python's, NumPy's or PyTorch's."""
    homes = {
        "_random": ("Random",),
        "numpy.random": ("Generator", "RandomState", "BitGenerator"),
        "torch": ("Generator",),
    }
    return any(
        vars(sys.modules[home]).get(name) in cls.__mro__
        for home, names in homes.items()
        if home in sys.modules
        for name in names
    )
