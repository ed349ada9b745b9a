"""Seeing whether real calls draw random numbers, where their code does not show it."""

from __future__ import annotations

import contextlib
import functools
import sys
import threading
import time
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from headrace import _drawing
from headrace._generators import Generator

MOST_LOOKS = 5000
"""For all the observations of one function, since each look takes some 20 microseconds."""


def _activity(engine: Callable[[], int], waiting: int | None) -> Any:
    """Something that changes whenever another thread runs Python code."""
    skipped = threading.get_ident(), waiting
    if sys.platform != "linux":
        frames = sys._current_frames().items()
        return engine(), [(id(at), at.f_lasti) for ident, at in frames if ident not in skipped]
    clocks = [engine()]
    for thread in threading.enumerate():
        # The engine's threads, which Python knows only as dummies, count in `engine`.
        if thread.ident not in skipped and not isinstance(thread, threading._DummyThread):
            with contextlib.suppress(OSError, TypeError):
                # The id of a thread's CPU clock, which is safe to read after the thread has ended.
                clocks.append(time.clock_gettime_ns(~thread.native_id << 3 | 6))  # type: ignore[operator]
    return clocks


class Observation:
    """From its making to `end`, around real calls on this thread.

    A generator that moves while no other thread runs Python was drawn from by the calls.

    Args:
        generators: Those to watch, by name.
        engine: Gives a number that changes whenever another of the engine's threads runs Python.
        waiting: A thread that is known to be waiting in the engine.
        looks: Gives an item for each time that it may look between two Python calls as well, for
            when other threads are never still for a whole call.
    """

    def __init__(
        self,
        generators: dict[str, Generator],
        engine: Callable[[], int] = int,
        waiting: int | None = None,
        looks: Iterator[int] | None = None,
    ) -> None:
        self._generators = generators
        self._activity = functools.partial(_activity, engine, waiting)
        self._first = self._last = self._activity(), _drawing.states_of(self._generators)
        self._caught: set[str] = set()
        self._looks = looks or iter(())
        if looks and sys.getprofile() is None:
            sys.setprofile(self._look)

    def _since(self, earlier: tuple[Any, dict[str, bytes]]) -> tuple[set[str], bool]:
        """Which generators have moved, and whether the other threads were still."""
        self._last = self._activity(), _drawing.states_of(self._generators)
        moved = {name for name, state in self._last[1].items() if state != earlier[1][name]}
        return moved, self._activity() == earlier[0]

    def _look(self, _frame: FrameType, _event: str, _argument: Any) -> None:
        moved, is_alone = self._since(self._last)
        self._caught |= moved if is_alone else set()
        if self._caught or next(self._looks, None) is None:
            sys.setprofile(None)

    def end(self) -> tuple[set[str], bool]:
        """The generators that the calls drew from, and whether they may have drawn from others."""
        if sys.getprofile() == self._look:
            sys.setprofile(None)
        moved, is_alone = self._since(self._first)
        drawn = moved if is_alone else moved & self._caught
        return drawn, drawn != moved
