"""Making a batch of a map-style dataset, with the same result in any process."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from headrace import _generators, _native
from headrace._objects import Survey, Watch
from headrace.torch._collate import Collator, gather, is_table, unwrap_subsets

_CHEAP_SECONDS = 300e-6
"""For a sample quicker than this, seeding generators that it never draws from would show."""
_TRIAL_SAMPLES = 4
_DATA = (list, tuple, range, np.ndarray)
"""Indexing these runs none of the user's code."""


class Recipe(NamedTuple):
    """What a loader makes its batches from."""

    dataset: Any
    collate_fn: Callable[[Any], Any]
    is_batched: bool
    batch_size: int | None
    drop_last: bool


class Task(NamedTuple):
    number: int
    position: int
    """How many samples come before it in the pass."""
    indices: Any


class Stock:
    """What a dataset and its `collate_fn` reach. Finding that out takes a millisecond or two."""

    def __init__(self, roots: tuple[Any, ...]) -> None:
        self.survey = Survey(*roots)
        self.own_watch = self.survey.watch(own_only=True)
        self._roots, self._watch = roots, self.survey.watch(own_only=False)
        self._extent = self.survey.extent()

    def is_current(self, roots: tuple[Any, ...]) -> bool:
        is_same = list(map(id, roots)) == list(map(id, self._roots))
        # An obstacle can go without any assignment, as when a file is closed.
        is_same = is_same and not self.survey.obstacle and self.survey.extent() == self._extent
        return is_same and not self._watch.change()


class Fetcher:
    """Seeds every generator for each sample, and leaves them all as it found them.

    A generator that cheap samples have not been seen to draw from is only checked after each batch.
    If it has moved, the batch is made again with it seeded, so the result is the same either way.

    Attributes:
        state: Why calls are not independent, once the dataset has been seen to change itself.
        has_opened: Whether its first call filled in attributes, as by opening a file.
        trial_seconds: The time that each of the calls of `try_out` took.
    """

    def __init__(self, recipe: Recipe, key: int, stock: Stock | None = None) -> None:
        """The `stock` of an earlier fetcher saves looking through a dataset that is as it was."""
        self.recipe, self.key = recipe, key
        self.collator = Collator(recipe.collate_fn)
        self._dataset = recipe.dataset
        self._selections: list[Any] = []
        if recipe.is_batched:
            self._dataset, self._selections = unwrap_subsets(recipe.dataset)
        self._is_table = recipe.is_batched and self.collator.is_default and is_table(self._dataset)
        self._is_data = self.collator.is_default and type(self._dataset) in _DATA
        self.is_in_memory = self._is_table or self._is_data
        self._get_all = recipe.is_batched and getattr(self._dataset, "__getitems__", None)
        self.is_by_sample = recipe.is_batched and not self._get_all
        self.state: str | None = None
        self.has_opened = False
        self.trial_seconds: list[float] = []
        self.load_seconds = self.collate_seconds = 0.0
        self._drawn: set[int] = set()
        self._head: tuple[int, Any] | None = None
        self._take_stock(stock)

    def _take_stock(self, known: Stock | None) -> None:
        collate_fn = None if self.collator.is_default else self.recipe.collate_fn
        roots = () if self.is_in_memory else (self.recipe.dataset, collate_fn)
        self.stock = stock = known if known and known.is_current(roots) else Stock(roots)
        self.survey, self._watch = stock.survey, stock.own_watch
        shared = _generators.global_generators() if roots else []
        self._generators = _generators.wrap([*shared, *self.survey.generators])
        self._seed_all = _generators.seeder(enumerate(self._generators))
        self.set_idle([])

    @property
    def generator_kinds(self) -> list[str]:
        return [type(generator).__name__ for generator in self._generators]

    def set_idle(self, numbers: list[int]) -> None:
        """Says which generators are not expected to be drawn from."""
        self.idle = [number for number in numbers if number < len(self._generators)]
        self._busy = [n for n in range(len(self._generators)) if n not in self.idle]
        self._seed_busy = _generators.seeder((n, self._generators[n]) for n in self._busy)

    def look_for_state(self, *, may_open: bool = False) -> None:
        """Sets `state` if the dataset has changed since it was last looked at."""
        if self.state or not (change := self._watch.change()):
            return
        if not (may_open and change.is_opening):
            self.state = f"it keeps state in {change.label}"
            return
        before, self.has_opened = len(self._generators), True
        self._take_stock(None)
        if len(self._generators) != before:
            self.state = f"it makes a random generator of its own, in {change.label}"

    def forget_changes(self) -> Watch:
        """Takes the dataset as it is now for the one that later changes are measured from."""
        idle = self.idle
        self._take_stock(self.stock)
        self.set_idle(idle)
        return self._watch

    @property
    def is_tried(self) -> bool:
        """Whether `try_out` has seen enough."""
        times = self.trial_seconds
        if self.is_in_memory or self.state or len(times) >= _TRIAL_SAMPLES:
            return True
        return len(times) >= 2 and min(times) > _CHEAP_SECONDS

    def try_out(self, task: Task, *, once: bool = False) -> None:
        """Makes a batch's first samples one by one, and watches them. `fetch` makes the rest."""
        indices, made = self._select(task), []
        for row in range(len(indices) if self.is_by_sample else 1):
            position = task.position + row
            with self._generators_kept():
                start = time.perf_counter()
                if self.is_by_sample:
                    index = indices[row]
                    made += self._seed_all.samples(self._dataset, [index], self.key, position)
                    self.trial_seconds.append(time.perf_counter() - start)
                    self._note_draws(_native.key_of(self.key, position, index))
                else:
                    made = self._load_whole(task, indices)
                    self.trial_seconds.append(time.perf_counter() - start)
            self.look_for_state(may_open=once or len(self.trial_seconds) == 1)
            if once or self.is_tried:
                break
        self._head = task.number, made
        is_cheap = self.is_tried and min(self.trial_seconds, default=1) <= _CHEAP_SECONDS
        if is_cheap and self.is_by_sample and not (once or self.state):
            self.set_idle([n for n in range(len(self._generators)) if n not in self._drawn])

    def has_begun(self, task: Task) -> bool:
        return self._head is not None and self._head[0] == task.number

    def drop_head(self) -> None:
        self._head = None

    def _note_draws(self, key: int) -> None:
        after = [generator.get() for generator in self._generators]
        self._seed_all.seed(key)
        self._drawn |= {n for n, g in enumerate(self._generators) if g.get() != after[n]}

    @contextmanager
    def _generators_kept(self) -> Iterator[None]:
        kept = [(generator, generator.get()) for generator in self._generators]
        try:
            yield
        finally:
            for generator, state in kept:
                generator.set(state)

    def _select(self, task: Task) -> Any:
        indices = task.indices
        for selection in self._selections:
            indices = [selection[index] for index in indices]
        return indices

    def _key_of_batch(self, task: Task, part: int) -> int:
        first = next(iter(task.indices), 0) if self.recipe.is_batched else task.indices
        return _native.key_of(self.key ^ part, task.position, first)

    def _load_whole(self, task: Task, indices: Any) -> Any:
        if self._get_all:
            return self._seed_all.call(self._get_all, indices, self._key_of_batch(task, 1))
        return self._seed_all.samples(self._dataset, [indices], self.key, task.position)[0]

    def fetch(self, task: Task) -> Any:
        start, indices = time.perf_counter(), self._select(task)
        if self._is_table and (batch := gather(self._dataset, indices)) is not None:
            self.load_seconds, self.collate_seconds = time.perf_counter() - start, 0.0
            return batch
        if self._is_data and self.is_by_sample:
            samples = list(map(self._dataset.__getitem__, indices))
            loaded, batch = time.perf_counter(), self.collator(samples)
            self.load_seconds, self.collate_seconds = loaded - start, time.perf_counter() - loaded
            return batch
        head, self._head = self._head if self.has_begun(task) else None, None
        generators = self._generators
        kept = [generator.get() for generator in generators]
        moved: Any = range(len(kept))
        try:
            if self.is_by_sample:
                samples = self._load_each(task, indices, head[1] if head else [], kept)
            else:
                samples = head[1] if head else self._load_whole(task, indices)
            loaded = time.perf_counter()
            if not self.collator.is_default:
                batch = self._seed_all.call(self.collator, samples, self._key_of_batch(task, 2))
            else:
                batch = self.collator(samples)
                moved = self._busy if self.is_by_sample else moved
        finally:
            for number in moved:
                generators[number].set(kept[number])
        self.load_seconds, self.collate_seconds = loaded - start, time.perf_counter() - loaded
        return batch

    def _load_each(self, task: Task, indices: Any, head: list[Any], kept: list[bytes]) -> list[Any]:
        rest = list(indices)[len(head) :] if head else indices
        arguments = self._dataset, rest, self.key, task.position + len(head)
        try:
            samples = self._seed_busy.samples(*arguments)
        except Exception:
            if not self._wake(kept):
                raise
        else:
            if not self._wake(kept):
                return head + samples if head else samples
        return head + self._seed_busy.samples(*arguments)

    def _wake(self, kept: list[bytes]) -> bool:
        """Whether an idle generator was drawn from. All are then seeded from now on."""
        for number in self.idle:
            if self._generators[number].get() != kept[number]:
                self.set_idle([])
                return True
        return False
