"""Follows every path through one call, for the analysis."""

from __future__ import annotations

from types import CellType, FunctionType
from typing import TYPE_CHECKING, Any

from headrace._compiler.analysis.origins import (
    ANY,
    KEYS,
    NOTHING,
    Arguments,
    Lambda,
    Outside,
    Value,
    union,
)
from headrace._compiler.reading.bytecode import (
    NULL,
    Code,
    decode,
    pop_call,
    pop_many,
    pop_unpacked_call,
    rearrange,
)
from headrace._compiler.reading.captured import (
    MISSING,
    is_atom,
)
from headrace._compiler.reading.obstacle import OWN_MAP, SIDE_EFFECT, Effect, Obstacle

if TYPE_CHECKING:
    from headrace._compiler.analysis.purity import Analysis

MOST_STEPS = 100_000
_UNSUPPORTED = {
    "BEFORE_WITH": "a `with` block",
    "LOAD_SPECIAL": "a `with` block",
    "DELETE_ATTR": "`del` on an attribute",
    "LOAD_BUILD_CLASS": "a class definition",
    "GET_YIELD_FROM_ITER": "`yield from`",
}

_GIVING_ONE = frozenset(
    {"global", "attribute", "call_unpacked", "build", "load_cell", "import", "next"}
)


class TooLargeError(Exception):
    pass


class Flow:
    def __init__(self, analysis: Analysis, code: Code, host: FunctionType) -> None:
        self.analysis, self.code, self.host = analysis, code, host
        self.states: dict[int, tuple[Any, ...]] = {}
        self.pending: set[int] = set()
        self.result = self.yielded = NOTHING
        self.stack: list[Any] = []
        self.slots: list[Value] = []
        self.method = ""

    def run(self, slots: tuple[Value, ...]) -> Value:
        analysis, code = self.analysis, self.code
        self.slots = list(slots)
        self.reach(0, [])
        while self.pending:
            index = min(self.pending)
            self.pending.remove(index)
            state = self.states[index]
            self.slots, self.stack = list(state[: code.slots]), list(state[code.slots :])
            while True:
                analysis.steps += 1
                if analysis.steps > MOST_STEPS:
                    raise TooLargeError
                if index in code.handlers:
                    handler, depth, pushed = code.handlers[index]
                    self.reach(handler, self.stack[:depth] + [analysis.atom] * pushed)
                analysis.site, analysis.place = (code, index), (code, index, self.method)
                if not self.attempt(*code.ops[index]):
                    break
                index += 1
        if code.is_generator:
            analysis.site = code
            return analysis.make(list, {ANY: self.yielded})
        return self.result

    def reach(self, index: int, stack: list[Any]) -> None:
        state, before = (*self.slots, *stack), self.states.get(index)
        if before is not None:
            state = tuple(a if a is NULL else a | b for a, b in zip(state, before, strict=True))
        if state != before:
            self.states[index] = state
            self.pending.add(index)

    def attempt(self, name: str, argument: Any) -> bool:
        """As `step`. After an obstacle, a thorough analysis goes on with a result that is data."""
        analysis, place, before = self.analysis, self.analysis.place, list(self.stack)
        try:
            return self.step(name, argument)
        except Obstacle as obstacle:
            analysis.place = place
            operands = before[len(self.stack) :] or before[-1:] * (name in ("next", "unknown"))
            analysis.meet(obstacle, union(value for value in operands if value is not NULL))
        results = int(name in _GIVING_ONE)
        if name == "unpack":
            results = argument[0] + (0 if argument[1] is None else 1 + argument[1])
        elif name == "unknown":
            results = argument[1]
        self.resize(self.stack, results)
        return True

    def resize(self, stack: list[Any], by: int) -> list[Any]:
        stack[len(stack) + min(by, 0) :] = [self.analysis.data] * by
        return stack

    def step(self, name: str, argument: Any) -> bool:
        """Tells whether the next instruction follows."""
        analysis, stack, slots = self.analysis, self.stack, self.slots
        captured = analysis.captured
        match name:
            case "load":
                stack.append(slots[argument])
            case "const":
                analysis.literals.add(id(argument))
                stack.append(analysis.outside(argument, "a constant"))
            case "store":
                slots[argument] = stack.pop()
            case "take":
                stack.append(slots[argument])
                slots[argument] = NOTHING
            case "null" | "pop" | "copy" | "swap":
                rearrange(stack, name, argument)
            case "global":
                value = captured.read_global(self.host, argument)
                stack.append(analysis.outside(value, f"`{argument}`"))
            case "attribute":
                self.method = argument
                stack.append(analysis.attribute(stack.pop(), argument))
            case "apply":
                function, count = argument
                given = Arguments(pop_many(stack, count))
                stack.append(analysis.call(analysis.outside(function, "it"), given))
            case "call":
                function, args, kwargs = pop_call(stack, *argument)
                stack.append(analysis.call(function, Arguments(args, kwargs)))
            case "call_unpacked":
                function, args, kwargs = pop_unpacked_call(stack)
                more = analysis.items(args if kwargs is NULL else args | kwargs)
                stack.append(analysis.call(function, Arguments([], more=more)))
            case "build":
                cls, count = argument
                items = pop_many(stack, count)
                held: dict[Any, Value] = (
                    dict(enumerate(items)) if cls is tuple else {ANY: union(items)}
                )
                if cls is dict:
                    analysis.use(union(items[::2]), deep=False)
                    held = {KEYS: union(items[::2])}
                made = analysis.make(cls, held)
                for key, item in zip(items[::2], items[1::2], strict=True) if cls is dict else ():
                    analysis.hold(made, analysis.key_of(key), item)
                stack.append(made)
            case "build_dict":
                items = pop_many(stack, len(argument))
                stack.append(analysis.make(dict, dict(zip(argument, items, strict=True))))
            case "add_to":
                method, depth, count = argument
                items = pop_many(stack, count)
                if method == "__setitem__":
                    analysis.set_item(stack[-depth], *items)
                else:
                    analysis.call_method(stack[-depth], method, Arguments(items))
            case "store_item":
                value, container, key = pop_many(stack, 3)
                analysis.set_item(container, key, value)
            case "store_attribute":
                value, owner = pop_many(stack, 2)
                analysis.set_attribute(owner, argument, value)
            case "unpack":
                before, after = argument
                source = stack.pop()
                items = [analysis.iterated(source, index) for index in range(before)]
                if after is not None:
                    rest = analysis.iterated(source)
                    items += [analysis.make(list, {ANY: rest})] + [rest] * after
                stack += reversed(items)
            case "make_cell":
                slots[argument] = analysis.make(CellType, {ANY: slots[argument]})
            case "load_cell":
                slot, variable = argument
                stack.append(union(
                    analysis.outside(captured.read_cell(cell.thing, variable), f"`{variable}`")
                    if isinstance(cell, Outside) else analysis.items_of(cell, ANY)
                    for cell in slots[slot]
                ))  # fmt: skip
            case "store_cell":
                slot, variable = argument
                analysis.hold(slots[slot], ANY, stack.pop())
                if shared := [cell for cell in slots[slot] if isinstance(cell, Outside)]:
                    analysis.written |= {(id(cell.thing), None) for cell in shared}
                    why = f"it assigns to the nonlocal `{variable}`"
                    raise Obstacle(why, SIDE_EFFECT, Effect.WRITE)
            case "store_global":
                stack.pop()
                analysis.written.add((id(self.host.__globals__), argument))
                raise Obstacle(f"it assigns to the global `{argument}`", SIDE_EFFECT, Effect.WRITE)
            case "function":
                key = analysis.site, id(self.host.__globals__)
                stack.append(analysis.origin(key, Lambda, decode(argument), self.host))
            case "function_part":
                analysis.hold(stack[-1], argument, stack.pop(-2))
            case "import":
                level, names = map(analysis.constant, pop_many(stack, 2))
                module = captured.read_module("." * level + argument, bool(names))
                stack.append(analysis.outside(module, f"`{argument}`"))
            case "yield":
                self.yielded |= stack.pop()
                stack.append(analysis.atom)
            case "return":
                self.result |= stack.pop()
                return False
            case "raise":
                return False
            case "fork":
                self.reach(argument[0], self.resize(list(stack), argument[1]))
            case "jump":
                self.reach(argument[0], stack)
                return False
            case "next":
                self.reach(argument[0], stack[:-1])
                stack.append(analysis.items(stack[-1]))
            case "jump_if" | "jump_if_none":
                return self.branch(name == "jump_if_none", *argument)
            case _:
                opname = argument[0]
                if opname == "DELETE_ATTR":
                    analysis.change(stack[-1])
                what = _UNSUPPORTED.get(opname, "`match`" if "MATCH" in opname else opname)
                raise Obstacle(f"it uses {what}", OWN_MAP)
        return True

    def branch(self, tests_none: bool, target: int, jumps_when: bool) -> bool:
        """Only the live side of a test of a captured constant, such as `if DEBUG:`, is followed."""
        value = self.stack.pop()
        thing = self.analysis.constant(value) if self.analysis.folds else MISSING
        try:
            self.analysis.use(NOTHING if tests_none else value, deep=False)
        except Obstacle as obstacle:
            self.analysis.meet(obstacle, NOTHING)
        outcome = None
        if thing is not MISSING and (tests_none or is_atom(thing)):
            outcome = thing is None if tests_none else bool(thing)
        if outcome in (None, jumps_when):
            self.reach(target, self.stack)
        return outcome != jumps_when
