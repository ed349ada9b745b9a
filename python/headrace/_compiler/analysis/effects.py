"""The one account of what a function does, which every other part of headrace goes by."""

from __future__ import annotations

import functools
from types import FunctionType
from typing import Any

from headrace._compiler import tensorflow_rules
from headrace._compiler.analysis.findings import unobservable_draws
from headrace._compiler.analysis.flow import TooLargeError
from headrace._compiler.analysis.origins import ANY, NOTHING, Arguments, Made, Outside, Value
from headrace._compiler.analysis.own_writes import reads_own_writes
from headrace._compiler.analysis.purity import Analysis
from headrace._compiler.analysis.reads import GENERATORS, Reads
from headrace._compiler.reading import bytecode
from headrace._compiler.reading.captured import Captured
from headrace._compiler.reading.obstacle import OWN_MAP, Effect, Obstacle


class Effects:
    """What calling a function on an element does, as its code and its captured values are now.

    Nothing here calls the function. Each part is worked out when it is first asked for.

    Attributes:
        captured: Guards on all that the proof of purity, and later the traces, rely on.
    """

    def __init__(self, function: Any) -> None:
        self._function = function
        self.captured = Captured()

    @functools.cached_property
    def _proof(self) -> tuple[Analysis, Value]:
        analysis = Analysis(self.captured)
        return analysis, _run(analysis, self._function, Arguments([], more=analysis.data))

    @functools.cached_property
    def _findings(self) -> Analysis:
        analysis = Analysis(Captured(watches_contents=False), thorough=True)
        if self.obstacle:
            _run(analysis, self._function, Arguments([], more=analysis.data))
        return analysis

    def _with(self, effect: Effect) -> tuple[Obstacle, ...]:
        return tuple(found for found in self._findings.obstacles.values() if found.effect is effect)

    @property
    def obstacle(self) -> Obstacle | None:
        """The first thing that keeps it from being provably pure."""
        return next(iter(self._proof[0].obstacles.values()), None)

    @property
    def catches(self) -> bool:
        """Whether a pure function might catch an exception."""
        return self._proof[0].catches

    @property
    def returns_lists(self) -> bool:
        """Whether the result of a pure function might hold a list."""
        analysis, result = self._proof
        return any(
            (origin.cls if isinstance(origin, Made) else type(origin.thing)) in (list, dict)
            and (isinstance(origin, Outside) or origin.cls is list)
            for origin in analysis.reachable(result)
            if isinstance(origin, Made | Outside)
        ) or not {"tolist", "split", "rsplit", "splitlines"}.isdisjoint(self.reads.names)

    @property
    def writes(self) -> tuple[Obstacle, ...]:
        """Where it keeps state or adds to a shared stream, so that the order of calls matters."""
        return self._with(Effect.WRITE)

    @functools.cached_property
    def keeps_state(self) -> bool:
        """Whether it looks at what it writes, as a counter or a log does not."""
        return reads_own_writes(self._function, self.writes, self._findings.written)

    @property
    def draws(self) -> tuple[Obstacle, ...]:
        """Where it draws random numbers that are not headrace's."""
        hidden = unobservable_draws(self.reads) if self.unknown else ()
        return (*self._with(Effect.DRAW), *hidden)

    @property
    def first_draw(self) -> str | None:
        """The name of a function that draws numbers which may not be headrace's.

        TensorFlow's draw as headrace does once they are compiled, but not where they are not.
        """
        if self.draws:
            return self.draws[0].name
        has_rules = bool(tensorflow_rules.rules())
        for function in self.reads.library_code if has_rules else ():
            if (rule := tensorflow_rules.rule_for(function)) and rule.draws:
                return f"TensorFlow's {function.__name__}"
        return None

    @property
    def unknown(self) -> tuple[Obstacle, ...]:
        """Where it runs code that cannot be seen into, which may write or draw too."""
        return self._with(Effect.UNKNOWN)

    @property
    def why_not_threads(self) -> str | None:
        """What mutable thing its calls share, apart from libraries' own variables."""
        if found := self.writes or self.draws:
            return found[0].cause
        labels = sorted(origin.label for origin in self._findings.shared.values())
        return f"code that cannot be checked gets {labels[0]}" if labels else None

    @functools.cached_property
    def keys(self) -> list[str] | None:
        """The keys that it looks up in its argument, if it does nothing else with that.

        They hold whatever its captured values later become.
        """
        analysis = Analysis(Captured(watches_contents=False), thorough=True)
        analysis.folds = False
        result = _run(analysis, self._function, Arguments([frozenset({analysis.row})]))
        keys = {ANY} if analysis.row in analysis.reachable(result) else analysis.row_keys
        return sorted(keys) if all(type(key) is str for key in keys) else None

    @property
    def uses_first_of_pair(self) -> bool:
        """Whether it plainly takes two arguments or more, and reads the first."""
        function = self._function
        if type(function) is not FunctionType or function.__code__.co_argcount < 2:
            return False
        return not bytecode.why_unreadable() and not {("load", 0), ("make_cell", 0)}.isdisjoint(
            op for op in bytecode.decode(function.__code__).ops if type(op[1]) is int
        )

    @functools.cached_property
    def reads(self) -> Reads:
        """All that it can reach. Of a long container, the ends stand for the rest."""
        return Reads(self._function)

    def hashed_reads(self, without_own_state: bool) -> Reads:
        """As `reads`, whole and with a hash, and afresh."""
        left_out = self._findings.written | {GENERATORS} if without_own_state else set()
        return Reads(self._function, hashes=True, left_out=left_out)

    @property
    def written(self) -> set[tuple[int, str | None]]:
        """The id of each thing in `writes`, with the name of a variable or attribute in it."""
        return self._findings.written


def effects_of(function: Any) -> Effects:
    return Effects(function)


def _run(analysis: Analysis, function: Any, given: Arguments) -> Value:
    """Leaves whatever ends the analysis among its obstacles."""
    try:
        if why := bytecode.why_unreadable():
            raise Obstacle(why)
        return analysis.check(function, given)
    except Obstacle as obstacle:
        found = obstacle.with_traceback(None)
    except TooLargeError:
        found = Obstacle("it is too large to analyse", OWN_MAP)
    except Exception as error:  # An odd object must not stop the pipeline.
        found = Obstacle(f"it could not be analysed: {error!r}")
    analysis.obstacles[found.cause] = found
    analysis.row_keys.add(ANY)
    analysis.shared[id(function)] = Outside(function, "all that it captures")
    return NOTHING
