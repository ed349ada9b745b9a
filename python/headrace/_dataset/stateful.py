"""Resuming a generator through a `state_dict` of its own.

Such a state is not always exact: `datasets` leaves its shuffle's buffer out, for one. So a snapshot
also has a checksum of the element that follows, and is used only if that element comes again.
"""

from __future__ import annotations

import copy
import itertools
import json
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any

#: How many elements have gone by, and JSON of a state and of the checksum of the last of them.
Snapshot = tuple[int, str]

_SHORTEST_PAUSE = 0.05
_END = object()


def holder_among(*candidates: Any) -> Any:
    """The first that can save and load its state, or `None`."""
    methods = ("state_dict", "load_state_dict")
    return next((it for it in candidates if all(hasattr(type(it), x) for x in methods)), None)


def _checksum(element: Any) -> int:
    return zlib.crc32(repr(element).encode(errors="replace"))


class Tracked:
    """One pass over elements whose place `holder` knows.

    Attributes:
        snapshots: The new ones, which the engine takes away.
        is_alone: False once another pass moves the same holder.
    """

    def __init__(self, holder: Any) -> None:
        self.holder = holder
        self.snapshots: list[Snapshot] = []
        self.is_alone = True

    def _state(self) -> Any:
        """The holder's state, if JSON gives it back as it is."""
        state = self.holder.state_dict()
        try:
            copied = json.loads(json.dumps(state))
            return copied if self.is_alone and copied == state else None
        except (TypeError, ValueError):
            return None

    def _noting(self, elements: Iterator[Any], first: int) -> Iterator[Any]:
        due = 0.0
        for position in itertools.count(first + 1):
            state = None
            # A holder may have no state until its pass has begun.
            if position > 1 and (position.bit_count() == 1 or time.monotonic() >= due):
                start, state = time.monotonic(), self._state()
                due = start + max(_SHORTEST_PAUSE, 100 * (time.monotonic() - start))
            if (element := next(elements, _END)) is _END:
                return
            if state is not None:
                self.snapshots.append((position, json.dumps([state, _checksum(element)])))
            yield element

    def read(
        self, elements: Iterable[Any], again: Callable[[], Iterable[Any]], start: Snapshot | None
    ) -> Iterator[Any]:
        """The elements after `start`. `again` makes them anew, in case it proves inexact."""
        if start is None:
            yield from self._noting(iter(elements), 0)
            return
        position, (state, checksum) = start[0], json.loads(start[1])
        holder, initial = self.holder, copy.deepcopy(self.holder.state_dict())
        holder.load_state_dict(state)
        rest = iter(elements)
        if _checksum(next(rest, _END)) != checksum:
            holder.load_state_dict(initial)
            elements = again()
            self.holder = holder_among(elements, holder)
            rest = itertools.islice(elements, position, None)
        try:
            yield from self._noting(rest, position)
        finally:
            # These would start every later pass from the loaded state too.
            if type(holder).__module__.partition(".")[0] == "datasets":
                holder.load_state_dict(initial)
