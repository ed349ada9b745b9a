"""A user's function, with all that the engine needs to know to call it."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace import _errstate
from headrace._errors import PipelineError, WrongTypeError
from headrace._pitfalls import Pitfalls
from headrace._settings import AUTOTUNE

if TYPE_CHECKING:
    from headrace._compiler.analysis.hoisting import Split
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

    def __init__(self, call: Callable[..., Any]) -> None:
        from headrace._compiler.analysis.purity import examine
        from headrace._compiler.analysis.references import reached
        from headrace._compiler.reading.captured import Captured

        self.captured = Captured()
        obstacle, self.catches = examine(call, self.captured)
        self.verdict = Verdict(next(_versions), obstacle)
        self.pitfalls = Pitfalls.of(reached(call))
        self._next_check = 0.0
        self._costs: list[float] = []

    def holds(self, in_passing: bool = False) -> bool:
        start = time.perf_counter()
        if in_passing and start < self._next_check:
            return True
        unchanged = self.captured.is_unchanged()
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
    """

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
            processes = os.cpu_count()
        if processes is not None and processes < 0:
            raise PipelineError("processes must be at least 1, or 0 or None for none")
        self.call = call
        self.unpacks = unpacks
        self.name = name or name_of(call)
        self.threads = None if num_parallel_calls == 1 else num_parallel_calls
        self.processes = processes or None
        self.native = native
        self._review: _Review | None = None
        self._parts: tuple[Split, Function] | None = None
        if native and (obstacle := self.refresh().obstacle):
            raise PipelineError(f"{self.name} cannot run natively: {obstacle}")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_review": None, "_parts": None}

    @property
    def interpreted(self) -> Callable[..., Any]:
        """What to call where the function runs as Python."""
        review = self._review or _Review(self.call)
        return _errstate.applied(review.pitfalls.guard(self.call))

    def split_off_draws(self) -> Function | None:
        """The function without its draws from `np.random`, if they are all that is impure in it."""
        obstacle = self.refresh().obstacle
        if self.threads or self.processes or "random" not in (obstacle or ""):
            return None
        from headrace._compiler.analysis.hoisting import split

        # Every plan that has asked before still calls the first answer.
        if self._parts is None and (parts := split(self.call, self.unpacks)):
            rest = Function(parts.rest, name=self.name)
            self._parts = None if rest.refresh().obstacle else (parts, rest)
        return self._parts[1] if self._parts else None

    def draw(self, count: int) -> tuple[Any, ...] | None:
        """The draws that were split off, for `count` elements."""
        return self._parts[0].draw(count) if self._parts else None

    def refresh(self, in_passing: bool = False) -> Verdict:
        """Analyses the function, unless nothing that it captured has changed since last time."""
        if self._review is None or not self._review.holds(in_passing):
            self._review = _Review(self.call)
        return self._review.verdict

    def trace(self, record: Trace, version: int) -> str | None:
        """Traces the record's element, or says why it is to be interpreted instead."""
        from headrace._compiler.tracing.tracer import trace

        review, changed = self._review, "something that it captured has just changed"
        if review is None or review.verdict.version != version or not review.holds():
            return changed
        setback = trace(self.call, self.unpacks, record, review.captured, review.catches)
        return setback if review.holds() else changed

    def content_key(self) -> tuple[str, str | None]:
        """A hash of the code and constants, or else why there can be none."""
        from headrace._compiler.analysis.keys import UnknownContentError, content_key

        try:
            return content_key(self.call), None
        except UnknownContentError as error:
            return "", str(error)

    def partial_key(self) -> str:
        """Like `content_key`, without what the function may change itself."""
        from headrace._compiler.analysis.keys import code_key

        return code_key(self.call) if self.refresh().obstacle else self.content_key()[0]

    def outside_randomness(self) -> str | None:
        from headrace._compiler.analysis.randomness import outside_randomness

        return outside_randomness(self.call)


def name_of(call: Callable[..., Any]) -> str:
    call = getattr(call, "func", call)
    return str(getattr(call, "__name__", type(call).__name__))
