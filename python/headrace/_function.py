"""A user's function, with all that the engine needs to know to call it."""

from __future__ import annotations

import functools
import itertools
import os
import threading
import time
from collections.abc import Callable
from types import BuiltinMethodType, MethodType
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace import _drawing, _errstate, _native
from headrace._errors import PipelineError, WrongTypeError
from headrace._observing import MOST_LOOKS, Observation
from headrace._pitfalls import Pitfalls
from headrace._settings import AUTOTUNE

if TYPE_CHECKING:
    from headrace._compiler.analysis.effects import Effects
    from headrace._compiler.analysis.hoisting import Draws, Split
    from headrace._compiler.analysis.keys import Identity
    from headrace._native import Trace

_QUICK_CHECK_SECONDS = 200e-6
_SHARE_FOR_SLOW_CHECKS = 0.02
_versions = itertools.count()


class Verdict(NamedTuple):
    """Why a function is not provably pure, if so. `version` changes with what it captured."""

    version: int
    obstacle: str | None


class _Review:
    """What is known of a function for as long as its guards hold."""

    def __init__(self, effects: Effects) -> None:
        self.effects = effects
        self.verdict = Verdict(next(_versions), str(effects.obstacle) if effects.obstacle else None)
        self._next_check = 0.0
        self._costs: list[float] = []

    @functools.cached_property
    def pitfalls(self) -> Pitfalls:
        reads = self.effects.reads
        return Pitfalls.of([*reads.objects, *reads.kinds_of_text.values()])

    def holds(self, in_passing: bool = False) -> bool:
        start = time.perf_counter()
        if in_passing and start < self._next_check:
            return True
        unchanged = self.effects.captured.is_unchanged()
        # Going by the quickest of three, a pause of the machine does not put off the next check.
        self._costs = [*self._costs[-2:], time.perf_counter() - start]
        cost = min(self._costs)
        is_slow = cost > _QUICK_CHECK_SECONDS and len(self._costs) == 3
        self._next_check = start + cost / _SHARE_FOR_SLOW_CHECKS if is_slow else 0.0
        return unchanged


class Function:
    """A step's function.

    Attributes:
        call: What is called for each element.
        unpacks: Whether a tuple element is spread over the arguments.
        name: The same in every process, since saved states depend on it.
        threads: How many calls may run at once, if the user has said.
        processes: How many processes to call it in, if any.
        native: Whether running as Python is an error.
        is_automatic: Whether the user has left it to the engine where the calls run.
        seeded: The names of the global generators that get a seed for each element.
    """

    is_source = False
    """Whether it gives the items of a `from_source` object, whose calls are taken to be
    independent unless they are seen to keep state."""

    def __init__(
        self,
        call: Callable[..., Any],
        *,
        num_parallel_calls: int | None = None,
        processes: int | None = None,
        native: bool = False,
        unpacks: bool = True,
        name: str | None = None,
    ) -> None:
        if not callable(call):
            raise WrongTypeError(f"expected a function, found {type(call).__name__}")
        if num_parallel_calls == AUTOTUNE:
            num_parallel_calls = os.cpu_count()
        if num_parallel_calls is not None and num_parallel_calls < 1:
            raise PipelineError("num_parallel_calls must be at least 1, or AUTOTUNE")
        if processes == AUTOTUNE:
            processes = _native.machine()[0]
        if processes is not None and processes < 0:
            raise PipelineError("processes must be at least 1, or 0 for none")
        self.call = call
        self.is_automatic = num_parallel_calls is None and processes is None
        self.unpacks = unpacks
        self.name = name or name_of(call)
        self.threads = None if num_parallel_calls == 1 else num_parallel_calls
        self.processes = processes or None
        self.native = native
        self.seeded: tuple[str, ...] = ()
        self._with_seeds: Callable[..., Any] | None = None
        self._looks = iter(range(MOST_LOOKS))
        self._review: _Review | None = None
        self._parts: tuple[Split, Function] | None = None
        if native and (obstacle := self.refresh().obstacle):
            raise PipelineError(f"{self.name} cannot run natively: {obstacle}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_review": None, "_parts": None, "_with_seeds": None}

    @property
    def interpreted(self) -> Callable[..., Any]:
        """What to call for each element that does not run natively."""
        from headrace._compiler.reading.tokenizer_calls import one_at_a_time

        call = self._with_seeds or _errstate.applied(self.pitfalls.guard(self._bare_call()))
        return (
            one_at_a_time(call) if self._reviewed_last().effects.captured.calls_tokenizer else call
        )

    def _bare_call(self) -> Callable[..., Any]:
        return self.call

    @property
    def pitfalls(self) -> Pitfalls:
        return self._reviewed_last().pitfalls

    def effects(self) -> Effects:
        """What it does, as its captured values are now."""
        from headrace._compiler.analysis.effects import Effects

        return Effects(self.call)

    def split_off_draws(self) -> Function | None:
        """The function without its draws from `np.random`, if they are all that is impure in it."""
        from headrace._compiler.analysis.hoisting import split
        from headrace._compiler.reading.obstacle import Effect

        obstacle = self._reviewed().effects.obstacle
        if self.threads or self.processes or not obstacle or obstacle.effect is not Effect.DRAW:
            return None
        # Every plan that has asked before still calls the first answer.
        if self._parts is None and (parts := split(self.call, self.unpacks)):
            rest = Function(parts.rest, name=self.name)
            self._parts = None if rest.refresh().obstacle else (parts, rest)
        return self._parts[1] if self._parts else None

    def draw(self, count: int) -> Draws | None:
        """The draws that were split off, for up to `count` elements."""
        return self._parts[0].draw(count) if self._parts else None

    def _reviewed(self, in_passing: bool = False) -> _Review:
        if self._review is None or not self._review.holds(in_passing):
            self._review = _Review(self.effects())
        return self._review

    def refresh(self, in_passing: bool = False) -> Verdict:
        """Analyses the function, unless nothing that it captured has changed since last time."""
        return self._reviewed(in_passing).verdict

    def trace(self, record: Trace, version: int) -> str | None:
        """Traces the record's element, or says why it is to be interpreted instead."""
        from headrace._compiler.tracing.tracer import trace

        review, changed = self._review, "something that it captured has just changed"
        if review is None or review.verdict.version != version or not review.holds():
            return changed
        effects = review.effects
        setback = trace(self.call, self.unpacks, record, effects.captured, effects.catches)
        return setback if review.holds() else changed

    def identity(self, has_key: bool) -> Identity:
        from headrace._compiler.analysis.keys import identity_of

        return identity_of(self.call, has_key)

    def outside_randomness(self) -> str | None:
        """A source of randomness, other than headrace's, that its code shows."""
        return self.effects().first_draw

    @property
    def keeps_state(self) -> bool:
        """Whether its results are known to depend on its earlier calls."""
        return self._reviewed_last().effects.keeps_state

    def witness(self) -> Any:
        """What a saved state keeps, to know the data behind the function again."""
        return None

    def observe(
        self, engine: Callable[[], int], waiting: int | None, closely: bool, is_first: bool
    ) -> Observation:
        """Starts to watch the generators that the next calls on this thread could draw from."""
        generators = _drawing.within_reach(self._reviewed_last().effects.reads.generators)
        # A source's first call decides what gets seeds, which must not depend on other threads.
        is_alone = waiting is not None and threading.active_count() == 1
        closely |= is_first and self.is_source and self.is_automatic and not is_alone
        return Observation(generators, engine, waiting, self._looks if closely else None)

    def _reviewed_last(self) -> _Review:
        return self._review or self._reviewed()

    def settle_seeding(self, drawn: set[str]) -> bool:
        """Decides which generators get a seed for each element, after the first call has `drawn`.

        Those that its code names count too, since it may not draw from each in every call.
        """
        objects = self._reviewed_last().effects.reads.objects
        owners = [it.__self__ for it in objects if isinstance(it, MethodType | BuiltinMethodType)]
        self.seeded = tuple(
            name
            for name, generator in _drawing.global_generators().items()
            if name in drawn or any(owner is generator for owner in owners)
        )
        return bool(self.seeded)

    def draw_seed(self) -> int:
        """The seed of one pass, which those generators give, so that seeding them fixes it."""
        return sum(map(_drawing.draw_seed, self.seeded)) % 2**64

    def lend_seeds(self, seeds: list[int]) -> Callable[[], None]:
        """Has the next calls draw from these seeds, until the result is called."""
        within_reach = _drawing.within_reach()
        generators = [within_reach[name] for name in self.seeded]
        states = [generator.get() for generator in generators]
        self._with_seeds = _drawing.seeded(self.interpreted, generators, seeds)

        def restore() -> None:
            self._with_seeds = None
            for generator, state in zip(generators, states, strict=True):
                generator.set(state)

        return restore


def name_of(call: Callable[..., Any]) -> str:
    call = getattr(call, "func", call)
    return str(getattr(call, "__name__", type(call).__name__))
