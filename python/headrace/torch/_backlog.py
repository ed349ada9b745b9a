"""The tasks of a pass that are with workers, and the replies that wait for their turn."""

from __future__ import annotations

from headrace import _native
from headrace.torch._crew import Arrival, Crew
from headrace.torch._fetching import Task
from headrace.torch._indices import Failure, Indices


class Backlog:
    """Bounds how far the workers run ahead, to `depth` batches each.

    Attributes:
        arrived: The replies that the consumer has not taken, by the numbers of their tasks.
        sent: The number of the next task to hand out.
        batch_bytes: The size of a helper's latest batch.
    """

    def __init__(self, indices: Indices, depth: int) -> None:
        self._indices, self._depth = indices, depth
        self.arrived: dict[int, Arrival] = {}
        self.sent = self.batch_bytes = 0

    def clear(self) -> None:
        """Drops the replies, so that their tasks are handed out again."""
        self.arrived.clear()
        self.sent = 0

    def has_room(self, crew: Crew, workers: int, *, is_logical: bool) -> bool:
        """Whether another batch may be under way, if the crew had so many `workers`."""
        under_way = len(self.arrived) + sum(len(worker.tasks) for worker in crew.workers)
        if is_logical:
            return under_way < self._depth * workers
        fits = under_way < 2 or under_way * self.batch_bytes < _native.machine()[1] / 4
        return fits and under_way <= self._depth * workers

    def unsent(self) -> Task | None:
        indices = self._indices
        self.sent = max(self.sent, indices.first_open)
        while self.sent < indices.read or indices.read_one():
            task = indices.open.get(self.sent)
            if task is not None:
                # What follows a sampler's error is read once the consumer has seen that.
                return None if type(task) is Failure else task  # type: ignore[return-value]
            self.sent += 1
        return None

    @property
    def is_all_sent(self) -> bool:
        return self._indices.is_drained and self.sent >= self._indices.read
