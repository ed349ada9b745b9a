"""A key for the part of a function that calling it cannot change."""

from __future__ import annotations

import dis
import functools
from types import FunctionType, MethodType
from typing import Any

from headrace._compiler.captured import is_atom
from headrace._compiler.references import _codes, _is_library, _members, content_key, references

_STORES = ("STORE_GLOBAL", "STORE_DEREF")


def _is_constant(value: Any) -> bool:
    return all(map(_is_constant, value)) if type(value) is tuple else is_atom(value)


def code_key(function: Any) -> str:
    """A hash of the user's code that `function` reaches, and of the constants that this names.

    Lists, objects' fields and whatever the code assigns are left out: they may be its own tally.
    """
    found: list[FunctionType] = []
    seen: dict[int, Any] = {}
    pending = [function]
    while pending:
        thing = pending.pop()
        if id(thing) in seen:
            continue
        seen[id(thing)] = thing
        if isinstance(thing, FunctionType) and not _is_library(thing):
            found.append(thing)
            pending += (value for _, value in references(thing))
        elif isinstance(thing, MethodType | staticmethod | classmethod):
            pending += thing.__func__, getattr(thing, "__self__", None)
        elif isinstance(thing, functools.partial):
            pending.append(thing.func)
        elif isinstance(thing, type):
            pending += () if _is_library(thing) else (*thing.__bases__, *_members(thing).values())
        else:
            pending.append(type(thing))
            if callable(thing):
                pending += getattr(thing, "__dict__", {}).values()
    steps = (op for own in found for code in _codes(own.__code__) for op in dis.Bytecode(code))
    assigned = {op.argval for op in steps if op.opname in _STORES}
    named = [pair for own in found for pair in references(own) if pair[0] not in assigned]
    constants = [value for _, value in named if _is_constant(value)]
    return content_key(([own.__code__ for own in found], constants))
