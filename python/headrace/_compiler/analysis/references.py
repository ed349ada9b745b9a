"""All that a function refers to, pure or not."""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

from headrace._compiler.reading.captured import MISSING
from headrace._compiler.reading.classes import is_library_code, is_library_file

_ATTRIBUTE_OPS = ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM")


def codes_in(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from codes_in(constant)


def attribute_names(function: FunctionType) -> set[str]:
    return {name for code in codes_in(function.__code__) for name in code.co_names}


def references(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The globals, cells and defaults that a function reads, followed through modules."""
    own = function.__code__
    cells = dict(zip(own.co_freevars, function.__closure__ or (), strict=True))
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    imported: dict[str, tuple[str, Any]] = {}
    for code in codes_in(own):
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


def is_library(thing: Any) -> bool:
    if type(thing) is FunctionType:
        return is_library_code(thing) or _is_library_module(thing.__globals__.get("__name__"))
    return _is_library_module(thing.__name__ if isinstance(thing, ModuleType) else thing.__module__)


def reached(call: Any) -> Iterator[Any]:
    """The code of the user's that a call may run, and all that it refers to."""
    pending, seen = [call], set()
    while pending:
        value = pending.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        yield value
        if isinstance(value, FunctionType) and not is_library(value):
            yield value.__code__
            pending += [found for _, found in references(value)]
        elif callable(value) and not isinstance(value, FunctionType | type):
            pending += [getattr(value, name, None) for name in ("func", "__func__", "__self__")]
            pending += [vars(type(value)).get("__call__"), *getattr(value, "__dict__", {}).values()]
