"""The batches of indices that a sampler gives, read ahead without that showing."""

from __future__ import annotations

import collections
import pickle
import zlib
from collections.abc import Iterator, Sized
from typing import Any, NamedTuple

import numpy as np

from headrace._errors import StateError
from headrace.torch._course import END, Course, Moved
from headrace.torch._fetching import Task
from headrace.torch._states import Place


class Failure(NamedTuple):
    """What the sampler raised in place of a task."""

    error: Exception


def _step(indices: Iterator[Any]) -> Any:
    return next(indices, END)


class Indices:
    """The tasks of one pass.

    Args:
        lead: How many batches PyTorch would read ahead. Draws take effect on its schedule.
        position: That of the first sample.

    Attributes:
        open: The tasks that were read and whose batches have not been received, by number.
    """

    def __init__(
        self, course: Course, key: int, lead: int, position: int, *, is_batched: bool
    ) -> None:
        self._course, self._key, self._lead, self._is_batched = course, key, lead, is_batched
        self.open: dict[int, Task | Failure] = {}
        self.read, self.received, self._samples = 0, 0, position
        self.is_drained = False
        self.latest: Task | Failure | None = None
        self._uncommitted: collections.deque[tuple[int, Moved]] = collections.deque()

    def read_one(self) -> bool:
        """Adds a task to `open`, unless there are no more."""
        if self.is_drained:
            return False
        moved: Moved = {}
        try:
            indices = self._course.pull(_step, moved)
        except Exception as error:
            indices = Failure(error)
        if moved:
            self._uncommitted.append((self.read, moved))
        if indices is END:
            self.is_drained, self._course.iterator = True, iter(())
            return False
        if type(indices) is Failure:
            self.open[self.read] = indices
        else:
            # A sampler may fill the same list again.
            if type(indices) is list or (self._is_batched and not isinstance(indices, Sized)):
                indices = list(indices)
            self.open[self.read] = Task(self.read, self._samples, indices)
            self._samples += len(indices) if self._is_batched else 1
        self.read += 1
        return True

    def keep_up(self, asked: int, *, is_replay: bool = False) -> None:
        """Does what PyTorch has done by the time that `asked` batches were asked for."""
        due = asked + self._lead
        needed = due if self._course.source.isolated else min(due, self.received + 1)
        while self.read < needed and self.read_one():
            pass
        while self._uncommitted and self._uncommitted[0][0] < due:
            self._course.commit(self._uncommitted.popleft()[1], self._key, is_replay=is_replay)

    def replay(self, place: Place, rank: int) -> None:
        """Passes over the tasks whose batches were received before `place`."""
        for number in (*range(place.position), *place.beyond):
            while self.read <= number and self.read_one():
                pass
            if number not in self.open:
                raise StateError(
                    f"DataLoader: the sampler ends after {self.read} batches, before the place in "
                    "the state. Build the loader as the one that was saved."
                )
            self.receive(number)
        self.keep_up(self.received, is_replay=True)
        saved_by, expected = place.check or (None, 0)
        if saved_by == rank and expected != fingerprint(self.latest):
            raise StateError(
                "DataLoader: the sampler gives other indices than it did when the state was saved, "
                "so resuming would repeat some samples and lose others. Seed it as in that run, or "
                "give it state_dict and load_state_dict."
            )

    def receive(self, number: int) -> None:
        self.latest = self.open.pop(number)
        self.received += 1

    @property
    def first_open(self) -> int:
        return next(iter(self.open), self.read)

    def finish(self) -> None:
        self.keep_up(self.read + 1)
        self._course.finish()


def fingerprint(task: Task | Failure | None) -> int:
    """A checksum of indices that are numbers. Others have no lasting form."""
    if not isinstance(task, Task):
        return 0
    try:
        items = np.asarray(task.indices)
    except (TypeError, ValueError, RuntimeError):
        return 0
    return zlib.crc32(pickle.dumps(items.tolist(), 2)) if items.dtype.kind in "iuf" else 0
