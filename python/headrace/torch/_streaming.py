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
    iterator_state: Any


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
        self.taken, self._is_drained = mark.base if mark else 0, False
        self._failed: list[int] = []

        def begin() -> Iterator[Any]:
            self._key = prepare()
            return self._scope.call(iter, recipe.dataset, self._key)

        source.isolated *= not is_alone
        if mark and is_alone:
            source.restore(mark.origin)
            source.set_states(mark.origin.at_iter)
            self.course = Course(source, begin)
            source.set_states(mark.origin.at_first or [])
        else:
            self.course = Course(source, begin, mark.origin if mark else None, is_live=is_live)
        if mark and mark.iterator_state is not None:
            self.course.iterator.load_state_dict(copy.deepcopy(mark.iterator_state))  # type: ignore[attr-defined]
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
        else:
            made = list(itertools.islice(samples, size))
            self._is_drained = len(made) < size
            if not made or (self._is_drained and self._recipe.drop_last):
                made = END
        if made is END:
            return END
        loaded = time.perf_counter()
        batch = self.collator(made)
        self.load_seconds, self.collate_seconds = loaded - start, time.perf_counter() - loaded
        return batch

    @property
    def saves_itself(self) -> bool:
        return bool(self.course.source.stateful) or has_state(self.course.iterator)

    def mark(self) -> Mark:
        course, iterator = self.course, self.course.iterator
        if not (self.saves_itself and self.taken):
            return Mark(course.origin, 0, self.taken, (*self._failed,), None)
        now, count = course.source.origin(), course.source.isolated
        states = [*course.own[:count], *now.at_iter[count:]]
        is_separate = has_state(iterator) and iterator is not self._recipe.dataset
        inner = copy.deepcopy(iterator.state_dict()) if is_separate else None  # type: ignore[attr-defined]
        origin = now._replace(at_iter=states, at_first=states)
        return Mark(origin, self.taken, self.taken, (), inner)
