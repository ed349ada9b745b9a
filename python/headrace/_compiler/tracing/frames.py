"""Runs one call's bytecode for the tracer. It follows one path, and enters no exception handler."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Generator
from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from headrace._compiler.reading import bytecode
from headrace._compiler.reading.bytecode import (
    NULL,
    Code,
    decode,
    pop_call,
    pop_many,
    pop_unpacked_call,
    rearrange,
)
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle
from headrace._compiler.tracing.traced import Symbolic, Unusual, is_list

if TYPE_CHECKING:
    from headrace._compiler.tracing.tracer import Tracer

MOST_STEPS = 50_000


class Cell:
    """A cell of the function's own; real ones are captured."""

    def __init__(self, value: Any) -> None:
        self.value = value


class Closure(Symbolic):
    """A Python function, or one that is defined inside `host`."""

    def __init__(self, tracer: Tracer, code: Code, host: FunctionType, trusted: bool) -> None:
        self.tracer, self.code, self.host = tracer, code, host
        self.trusted = trusted
        """Whether it is headrace's own code, which needs no guards and may call anything."""
        self.parts: dict[int, Any] = {}

    @classmethod
    def of(cls, tracer: Tracer, function: FunctionType, trusted: bool) -> Closure:
        closure = cls(tracer, decode(function.__code__), function, trusted)
        closure.parts = {
            bytecode.DEFAULTS: function.__defaults__,
            bytecode.KEYWORD_DEFAULTS: function.__kwdefaults__,
            bytecode.CLOSURE: function.__closure__,
        }
        return closure

    def _default(self, name: str, position: int | None) -> Any:
        try:
            if position is None:
                return self.parts[bytecode.KEYWORD_DEFAULTS][name]
            return self.parts[bytecode.DEFAULTS][position]
        except (LookupError, TypeError):
            raise TypeError(f"the argument `{name}` is missing") from None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        slots = self.code.bind(list(args), kwargs, self._default, lambda surplus: surplus)
        slots[self.code.first_free :] = self.parts.get(bytecode.CLOSURE) or ()
        frame = _run(self, slots)
        if self.code.is_generator:
            return frame
        try:
            next(frame)
        except StopIteration as end:
            return end.value
        raise Obstacle("it is a coroutine", OWN_MAP)


def _defined(value: Any) -> Any:
    if value is NULL:
        raise UnboundLocalError("a variable is read before it is set")
    return value


def _run(closure: Closure, slots: list[Any]) -> Generator[Any, None, Any]:
    tracer, code, host, trusted = closure.tracer, closure.code, closure.host, closure.trusted
    captured = tracer.captured
    stack: list[Any] = []
    index = 0
    while True:
        name, argument = code.ops[index]
        tracer.trusted = trusted
        if not trusted:
            tracer.place = code, index
        tracer.steps += 1
        if tracer.steps > MOST_STEPS:
            raise Obstacle("it takes too many steps to trace", "use NumPy in place of the loop")
        index += 1
        match name:
            case "load":
                stack.append(_defined(slots[argument]))
            case "const":
                stack.append(argument)
            case "store":
                slots[argument] = stack.pop()
            case "take":
                stack.append(slots[argument])
                slots[argument] = NULL
            case "null" | "pop" | "copy" | "swap":
                rearrange(stack, name, argument)
            case "global" if trusted:
                scope = host.__globals__ if argument in host.__globals__ else host.__builtins__  # type: ignore[attr-defined, unused-ignore]
                stack.append(scope[argument])
            case "global":
                stack.append(captured.read_global(host, argument))
            case "attribute":
                stack.append(tracer.attribute(stack.pop(), argument))
            case "apply":
                function, count = argument
                stack.append(tracer.call(function, pop_many(stack, count), {}))
            case "call":
                stack.append(tracer.call(*pop_call(stack, *argument)))
            case "call_unpacked":
                function, args, kwargs = pop_unpacked_call(stack)
                kwargs = {} if kwargs is NULL else dict(kwargs)
                stack.append(tracer.call(function, list(tracer.iterate(args)), kwargs))
            case "build":
                cls, count = argument
                items = pop_many(stack, count)
                stack.append(
                    cls(zip(items[::2], items[1::2], strict=True) if cls is dict else items)
                )
            case "build_dict":
                stack.append(dict(zip(argument, pop_many(stack, len(argument)), strict=True)))
            case "add_to":
                method, depth, count = argument
                items = pop_many(stack, count)
                if method == "merge":
                    stack[-depth].update(dict(**stack[-depth], **items[0]))
                elif is_list(stack[-depth]) or (method == "extend" and is_list(items[0])):
                    # Nothing else holds a list that is being built, so it can be replaced.
                    more = items if method == "append" else tracer.call(list, items, {})
                    stack[-depth] = tracer.call(operator.add, [stack[-depth], more], {})
                else:
                    is_sequence = method == "extend"
                    getattr(stack[-depth], method)(
                        *map(tracer.iterate, items) if is_sequence else items
                    )
            case "store_item":
                value, container, key = pop_many(stack, 3)
                tracer.set_item(container, key, value)
            case "store_attribute":
                value, owner = pop_many(stack, 2)
                tracer.set_attribute(owner, argument, value)
            case "unpack":
                stack += reversed(_unpack(tracer.iterate(stack.pop()), *argument))
            case "make_cell":
                slots[argument] = Cell(slots[argument])
            case "load_cell":
                cell = slots[argument[0]]
                if type(cell) is not CellType:
                    stack.append(_defined(cell.value))
                else:
                    stack.append(
                        cell.cell_contents if trusted else captured.read_cell(cell, argument[1])
                    )
            case "store_cell" if type(slots[argument[0]]) is Cell:
                slots[argument[0]].value = stack.pop()
            case "function":
                stack.append(Closure(tracer, decode(argument), host, trusted))
            case "function_part":
                part = stack.pop(-2)
                stack[-1].parts[argument] = part
            case "import":
                level, names = pop_many(stack, 2)
                if trusted:
                    stack.append(__import__(argument, host.__globals__, None, names, level))
                else:
                    stack.append(captured.read_module("." * level + argument, bool(names)))
            case "yield":
                yield stack.pop()
                stack.append(None)
            case "return":
                return stack.pop()
            case "raise":
                raise Unusual("it raises an exception")
            case "jump":
                index = argument[0]
            case "jump_if":
                if tracer.truth(stack.pop()) == argument[1]:
                    index = argument[0]
            case "jump_if_none":
                if (stack.pop() is None) == argument[1]:
                    index = argument[0]
            case "next":
                item = next(stack[-1], NULL)
                if item is NULL:
                    stack.pop()
                    index = argument[0]
                else:
                    stack.append(item)
            case _:
                raise Obstacle(f"it uses {argument if name == 'unknown' else name}", OWN_MAP)


def _unpack(source: Any, before: int, after: int | None) -> list[Any]:
    if after is None:
        items = list(itertools.islice(source, before + 1))
        if len(items) == before:
            return items
    else:
        items = list(source)
        end = len(items) - after
        if end >= before:
            return [*items[:before], items[before:end], *items[end:]]
    raise ValueError("the wrong number of values to unpack")
