"""Whether a function that writes outside itself also goes by what it has written.

A filter that drops what it has seen does, and is right only if it sees every element. One that
counts or logs its calls does not. The sign is that the code names the thing a second time.
"""

from __future__ import annotations

import collections
import dis
import functools
import inspect
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any

from headrace._compiler.reading.obstacle import Obstacle

_READING_WRITES = {"next", "pop", "popleft", "popitem", "setdefault"}


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def reads_own_writes(
    call: Any, writes: Collection[Obstacle], written: Collection[tuple[int, str | None]]
) -> bool:
    """`written` has the id of each object that `call` changes, with any attribute that it sets."""
    if not writes:
        return False
    while isinstance(call, functools.partial):
        call = call.func
    owner = getattr(call, "__self__", call)
    function = call if inspect.isroutine(call) else type(call).__call__
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return bool(written)
    instructions = list(_instructions(function.__code__))
    loads = collections.Counter(
        each.argval
        for each in instructions
        if each.opname in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD")
    )
    outer = inspect.getclosurevars(function)
    named = {**getattr(owner, "__dict__", {}), **outer.globals, **outer.nonlocals}
    changed = {thing for thing, attribute in written if attribute is None}
    names = {name for name, value in named.items() if id(value) in changed}
    names |= {attribute for _, attribute in written if attribute in loads}
    stores = (each for each in instructions if each.opname in ("STORE_GLOBAL", "STORE_DEREF"))
    names |= {each.argval for each in stores if each.argval in named}
    if not _READING_WRITES.isdisjoint(loads):
        return True
    # What it changes out of sight, it is taken to read.
    return any(loads[name] > 1 for name in names) if names else bool(written)
