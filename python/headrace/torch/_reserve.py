"""Helpers that wait between passes, and whether they still have the dataset as it is."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable

from headrace._objects import Watch
from headrace._processes import shipping
from headrace.torch import _fresh
from headrace.torch._crew import Crew
from headrace.torch._fetching import Fetcher
from headrace.torch._worker import Assignment

_MOST_COMPARED_BYTES = 16 << 20
"""A larger dataset takes longer to compare with its copies than new ones take to fork."""


class Reserve:
    """Gives each pass its crew of helpers. A pass has its crew to itself, until it calls `keep`."""

    def __init__(self) -> None:
        self._crew: Crew | None = None
        self.can_compare = True
        """Whether the dataset can be fingerprinted, without which forked helpers do not last."""
        self.sending_seconds = 0.0
        """What it last took to pickle the dataset for fresh interpreters."""

    def __bool__(self) -> bool:
        return self._crew is not None

    def keep(self, crew: Crew) -> None:
        crew.abandon_tasks()
        self.clear()
        self._crew = crew

    def clear(self) -> None:
        if crew := self._take():
            crew.close()

    def _take(self) -> Crew | None:
        crew, self._crew = self._crew, None
        if crew and not all(worker.process.is_alive() for worker in crew.workers):
            return crew.close()
        return crew

    def forked(
        self, fetcher: Fetcher, watch: Watch, new_crew: Callable[[], Crew], is_persistent: bool
    ) -> Crew:
        """A crew to fork helpers into. It has the last pass's, if those persist and are current."""
        found = None
        if is_persistent and self.can_compare:
            found = shipping.fingerprint(fetcher.recipe, True, _MOST_COMPARED_BYTES)
            self.can_compare = found is not None
        crew = self._take()
        if crew and crew.original and crew.original[1] == found and not crew.original[0].change():
            for worker in crew.workers:
                worker.send(pickle.dumps(Assignment(fetcher.key, fetcher.idle)))
            return crew
        if crew:
            crew.close()
        crew = new_crew()
        crew.is_kept, crew.original = found is not None, (watch, found) if found else None
        return crew

    def fresh(self, fetcher: Fetcher, count: int, new_crew: Callable[[], Crew]) -> Crew:
        """Fresh interpreters that have been sent the dataset. New ones are not ready at once.

        Raises:
            Exception: If the dataset cannot be sent, or no process can be started.
        """
        start = time.thread_time()
        with _fresh.packed(fetcher) as file:
            self.sending_seconds = time.thread_time() - start
            crew = self._take() or new_crew()
            crew.is_kept = True
            for _ in range(0 if crew.workers else count):
                crew.add_fresh()
            for worker in crew.workers:
                worker.send(pickle.dumps(Assignment(fetcher.key, fetcher.idle)))
                _fresh.send(worker.line, file)
                if not (worker.has_answered or worker.tasks):
                    crew.give(worker, None)
        return crew
