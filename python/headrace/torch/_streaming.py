"""Making the batches of an iterable dataset, in the consumer's process or in a worker."""

from __future__ import annotations

import copy
import itertools
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from headrace import _generators, _native
from headrace._errors import StateError
from headrace.torch._collate import Collator
from headrace.torch._course import END, Course, Moved, Origin, Source, has_state
from headrace.torch._fetching import Recipe


class Mark(NamedTuple):
    """A place in a stream."""

    origin: Origin
    base: int
    """The batches before `origin`. It is 0, unless the dataset saves its own state."""
    taken: int
    failed: tuple[int, ...]
    saved: dict[str, Any] | None
    """The `state_dict` of the dataset and that of its iterator, and whether that has ended."""


def _open(dataset: Any, saved: dict[str, Any] | None) -> Iterator[Any]:
    saved = copy.deepcopy(saved or {})
    if "dataset" in saved:
        dataset.load_state_dict(saved["dataset"])
    iterator = iter(dataset)
    if "iterator" in saved:
        iterator.load_state_dict(saved["iterator"])
    return iterator


def catch_up(dataset: Any, last: Mark) -> None:
    """Leaves a dataset as the pass that ended at `last` did."""
    _open(dataset, last.saved)


class Stream:
    """One pass over an iterable dataset.

    Args:
        prepare: Called before `iter(dataset)`. It gives the key from which `hr.random` draws.
        mark: Where to go on from. The batches before it are made again and dropped.
        is_alone: Whether nothing else in this process draws, as in a worker.
    """

    def __init__(
        self,
        recipe: Recipe,
        source: Source,
        prepare: Callable[[], int],
        mark: Mark | None = None,
        *,
        is_live: bool = True,
        is_alone: bool = False,
    ) -> None:
        self._recipe, self.collator = recipe, Collator(recipe.collate_fn)
        self._scope = _generators.seeder(())
        self.load_seconds = self.collate_seconds = 0.0
        self.taken = mark.base if mark else 0
        self._failed: list[int] = []

        saved = mark.saved if mark else None
        self._is_drained = bool(saved and saved.get("is_drained"))

        def begin() -> Iterator[Any]:
            self._key = prepare()
            return self._scope.call(lambda x: _open(x, saved), recipe.dataset, self._key)

        source.isolated *= not is_alone
        if mark and is_alone:
            source.restore(mark.origin)
            source.set_states(mark.origin.at_iter)
            self.course = Course(source, begin)
            source.set_states(mark.origin.at_first or [])
        else:
            self.course = Course(source, begin, mark.origin if mark else None, is_live=is_live)
        while mark and self.taken < mark.taken:
            self._replay_one(expects_failure=self.taken in mark.failed)

    def _replay_one(self, *, expects_failure: bool) -> None:
        try:
            batch = self.next(is_replay=True)
        except Exception:
            if expects_failure:
                return
            raise
        if batch is END:
            raise StateError(
                f"DataLoader: the dataset ends after {self.taken} batches, before the place in the "
                "state. Resume on the data that the state was saved with."
            )

    def next(self, *, is_replay: bool = False) -> Any:
        """The next batch, or `END`."""
        moved: Moved = {}
        try:
            batch = self.course.pull(self._step, moved)
        except Exception:
            self._failed.append(self.taken)
            self.taken += 1
            raise
        finally:
            if moved:
                self.course.commit(moved, self._key, is_replay=is_replay)
        if batch is END:
            self.course.finish()
        else:
            self.taken += 1
        return batch

    def _step(self, samples: Iterator[Any]) -> Any:
        return self._scope.call(self._make, samples, _native.key_of(self._key, self.taken, 0))

    def _make(self, samples: Iterator[Any]) -> Any:
        if self._is_drained:
            return END
        start, size = time.perf_counter(), self._recipe.batch_size
        if size is None:
            made = next(samples, END)
            self._is_drained = made is END
        else:
            # `islice` would call the iterator's `__iter__`, which may start it again.
            made = list(map(next, itertools.repeat(samples, size)))
            self._is_drained = len(made) < size
            if not made or (self._is_drained and self._recipe.drop_last):
                made = END
        if made is END:
            return END
        loaded = time.perf_counter()
        batch = self.collator(made)
        self.load_seconds, self.collate_seconds = loaded - start, time.perf_counter() - loaded
        return batch

    def _savers(self) -> dict[str, Any]:
        # A dataset that is its own iterator may have no state until `__iter__` has been called.
        dataset, iterator = self._recipe.dataset, self.course.iterator
        parts = {"dataset": None if iterator is dataset else dataset, "iterator": iterator}
        return {name: part for name, part in parts.items() if has_state(part)}

    @property
    def saves_itself(self) -> bool:
        return bool(self._savers())

    def mark(self) -> Mark:
        course = self.course
        if not (savers := self._savers()):
            return Mark(course.origin, 0, self.taken, (*self._failed,), None)
        saved = {name: copy.deepcopy(part.state_dict()) for name, part in savers.items()}
        saved["is_drained"] = self._is_drained
        if not self.taken:
            return Mark(course.origin, 0, 0, (), saved)
        now, count = course.source.origin(), course.source.isolated
        states = [*course.own[:count], *now.at_iter[count:]]
        return Mark(
            now._replace(at_iter=states, at_first=states), self.taken, self.taken, (), saved
        )
