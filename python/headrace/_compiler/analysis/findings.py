"""What the analysis makes of code that it cannot prove pure."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable, Iterator
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

from headrace._compiler.analysis.origins import (
    ANY,
    NOTHING,
    Arguments,
    Heap,
    Lambda,
    Made,
    Method,
    Origin,
    Outside,
    Parent,
    Value,
)
from headrace._compiler.analysis.reads import Reads
from headrace._compiler.reading import known
from headrace._compiler.reading.bytecode import Code
from headrace._compiler.reading.captured import (
    Captured,
    has_known_methods,
    is_array,
    is_atom,
    is_container,
)
from headrace._compiler.reading.classes import is_generator_class, is_library
from headrace._compiler.reading.obstacle import Effect, Obstacle, unknown


def effect_of_call(
    function: Any, given: Arguments, constant: Callable[[Value], Any], mode_at: int = 1
) -> Effect:
    """What follows from the very identity of a function that is not on the list of pure ones."""
    owner = getattr(function, "__self__", None) if _is_bound(function) else None
    if function is os.urandom or is_generator_class(type(owner)):
        return Effect.DRAW
    if _makes_a_generator(function):
        is_seeded = any(constant(frozenset({seed})) is not None for seed in given.all())
        return Effect.UNKNOWN if is_seeded else Effect.DRAW
    if function is open:
        mode = constant(given.kwargs.get("mode") or given.at(mode_at))
        return Effect.WRITE if type(mode) is str and set(mode) & set("a+") else Effect.UNKNOWN
    is_changing = (
        type(function) is BuiltinMethodType and function.__name__ in known.CHANGING_METHODS
    )
    is_foreign = not (
        owner is None or isinstance(owner, ModuleType | type) or has_known_methods(owner)
    )
    return Effect.WRITE if function is print or (is_changing and is_foreign) else Effect.UNKNOWN


def _makes_a_generator(function: Any) -> bool:
    """Whether it seeds one from the system unless it is given a seed. PyTorch's does not."""
    if isinstance(function, type):
        return is_generator_class(function) and not function.__module__.startswith("torch")
    return function is getattr(sys.modules.get("numpy.random"), "default_rng", NOTHING)


def unobservable_draws(reads: Reads) -> Iterator[Obstacle]:
    """TensorFlow, Keras and Polars keep their generators where no observer can compare them."""
    for thing in reads.objects:
        named = thing if type(thing) is FunctionType or isinstance(thing, type) else type(thing)
        if str(named.__module__).startswith(("tensorflow.", "keras.")):
            names = vars(named).get("_tf_api_names") or vars(named).get("_api_export_path")
            if "random" in (text := str(names).lower()) and not re.search("stateless|seed", text):
                yield unknown(named, effect=Effect.DRAW)
    if "polars" in reads.packages and "seed" not in reads.texts:
        for name in sorted(reads.names & {"sample", "shuffle"}):
            obstacle = Obstacle(f"it calls Polars's {name}", effect=Effect.DRAW)
            obstacle.name = f"Polars's {name}"
            yield obstacle


def _is_bound(function: Any) -> bool:
    return type(function) in (MethodType, BuiltinMethodType)


class Findings(Heap):
    def __init__(self, captured: Captured, thorough: bool) -> None:
        super().__init__(captured, thorough)
        self.obstacles: dict[str, Obstacle] = {}
        self.shared: dict[int, Outside] = {}
        """The captured objects that unknown code gets, and could change."""
        self.place: tuple[Code, int, str] | None = None
        """The instruction that is being analysed, and the attribute that was last read."""
        self.libraries = 0
        """How many calls deep it is in libraries' code, which it leaves at the first obstacle."""
        self._exposed: set[Origin] = set()

    def call(self, function: Value, given: Arguments) -> Value:
        raise NotImplementedError

    def meet(self, obstacle: Obstacle, operands: Value) -> None:
        """Notes an obstacle and what was handed to it, or else raises it."""
        if obstacle.place is None and self.place:
            obstacle.place = self.place[0].place(self.place[1])
        if not self.thorough or self.libraries:
            raise obstacle
        self.obstacles.setdefault(obstacle.cause, obstacle.with_traceback(None))
        found = self.reachable(operands)
        if self.row in found:
            self.row_keys.add(ANY)
        fresh = found - self._exposed
        self._exposed |= fresh
        for origin in fresh if obstacle.effect is Effect.UNKNOWN else ():
            self._expose(origin)

    def reachable(self, value: Value) -> Value:
        """The values, and all that those which the function made hold."""
        seen, pending = set(value), list(value)
        while pending:
            origin = pending.pop()
            held = NOTHING.union(*origin.held.values()) if isinstance(origin, Made) else NOTHING
            if isinstance(origin, Method | Parent):
                held = frozenset({origin.receiver})
            pending += held - seen
            seen |= held
        return frozenset(seen)

    def _expose(self, origin: Origin) -> None:
        thing = origin.thing if isinstance(origin, Outside) else None
        function = getattr(thing, "__func__", thing) if _is_bound(thing) else thing
        if isinstance(origin, Lambda) or (
            type(function) is FunctionType and not is_library(function)
        ):
            # Unknown code may call it.
            self.call(frozenset({origin}), Arguments([], more=self.data))
        if not isinstance(origin, Outside):
            return
        owner = getattr(thing, "__self__", None) if _is_bound(thing) else thing
        if is_generator_class(type(owner)):
            self.meet(unknown(owner, "draws from a", Effect.DRAW), NOTHING)
        elif _is_mutable(owner):
            self.shared[id(owner)] = origin


def _is_mutable(thing: Any) -> bool:
    if is_container(thing) and isinstance(thing, tuple | frozenset):
        return any(map(_is_mutable, thing))
    if is_array(thing):
        return bool(thing.flags.writeable)
    is_code = isinstance(thing, type | ModuleType | FunctionType) or known.kind_of(thing)
    is_compiled = callable(thing) and "function" in type(thing).__name__.lower()
    return not (is_atom(thing) or is_code or is_compiled)
