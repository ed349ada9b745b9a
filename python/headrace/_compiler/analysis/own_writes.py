"""Whether a function that writes outside itself may also go by what it has written.

A filter that drops what it has seen does, and is right only if it sees every element. One that
counts or logs its calls does not. A function is taken to be of the first kind, unless each mention
of what it changes is plainly a write, such as `calls.append(x)` or `counts[key] += 1`.
"""

from __future__ import annotations

import dis
import functools
import inspect
import itertools
from collections.abc import Collection, Iterator
from types import CodeType, FunctionType
from typing import Any

from headrace._compiler.reading.obstacle import Obstacle

_LOADS = {"LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR", "LOAD_METHOD"}
_STORES = {"STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR", "STORE_SUBSCR"}
#: The methods of the built-in containers that return nothing.
_WRITING_METHODS = {"add", "append", "appendleft", "extend", "update"}


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _named(function: FunctionType, owner: Any) -> Iterator[tuple[str, Any]]:
    """What the function's names may stand for. A free variable is both its cell and its value."""
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        yield name, cell
        try:
            yield name, cell.cell_contents
        except ValueError:
            continue
    for name in {name for code in _codes(function.__code__) for name in code.co_names}:
        yield name, function.__globals__.get(name)
        yield name, inspect.getattr_static(owner, name, None)


def _with_helpers(function: FunctionType, owner: Any) -> list[FunctionType]:
    """The function, and those of its module that it names, directly or not."""
    found = [function]
    for each in found:
        for _, value in _named(each, owner):
            is_helper = type(value) is FunctionType and value.__globals__ is function.__globals__
            if is_helper and value not in found:
                found.append(value)
    return found


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None] | None:
    at = instruction.positions
    return (at.lineno, at.col_offset) if at and at.col_offset is not None else None


def _reads(code: CodeType, names: set[str]) -> bool:
    instructions = [each for each in dis.get_instructions(code) if each.opname != "EXTENDED_ARG"]
    # The target of an assignment begins where the name that it changes does.
    targets = {_start(each) for each in instructions if each.opname in _STORES} - {None}
    return any(
        each.opname in _LOADS
        and each.argval in names
        and _start(each) not in targets
        and not (after.opname in ("LOAD_ATTR", "LOAD_METHOD") and after.argval in _WRITING_METHODS)
        for each, after in itertools.pairwise(instructions)
    )


def reads_own_writes(
    call: Any, writes: Collection[Obstacle], written: Collection[tuple[int, str | None]]
) -> bool:
    """`written` has the id of each object that `call` changes, with any attribute that it sets."""
    if not writes or not written:
        return False
    while isinstance(call, functools.partial):
        call = call.func
    owner = getattr(call, "__self__", call)
    function = call if inspect.isroutine(call) else type(call).__call__
    function = getattr(function, "__func__", function)
    if not isinstance(function, FunctionType):
        return True
    functions = _with_helpers(function, owner)
    codes = [code for each in functions for code in _codes(each.__code__)]
    named = [pair for each in functions for pair in _named(each, owner)]
    stored = {
        each.argval
        for code in codes
        for each in dis.get_instructions(code)
        if each.opname in _STORES
    }
    names: set[str] = set()
    for thing, attribute in written:
        if attribute is None:
            its_names = {name for name, value in named if id(value) == thing}
        else:
            its_names = {attribute} & stored
        # What it changes out of sight, it is taken to read.
        if not its_names:
            return True
        names |= its_names
    return any(_reads(code, names) for code in codes)
