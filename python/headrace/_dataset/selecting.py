"""Keeping some of the elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._columns import as_columns
from headrace._core import Core, build
from headrace._errors import PipelineError
from headrace._function import Function
from headrace._settings import as_seed

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Selecting(Core):
    def take_while(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements before the first for which `predicate` is false."""
        return self._then("take_while", Function(predicate))

    def shard(self, num_shards: int, index: int, name: str | None = None) -> Dataset:
        """Every `num_shards`-th element, from position `index`.

        Unseeded steps before it use a fixed seed, so that all ranks cut the same order.
        """
        return self._then("shard", num_shards=num_shards, index=index)

    def split(
        self, sizes: Sequence[int] | Sequence[float], seed: int = 0, stratify: Any = None
    ) -> tuple[Dataset, ...]:
        """Disjoint parts of an indexed dataset, drawn at random, whose members never change.

        Args:
            sizes: Counts, or fractions. What they leave over is in no part.
            seed: Picks the members. They follow from it and the length, and from the labels if any.
            stratify: A label for each element. Each part then gets its share of every class.

        Raises:
            PipelineError: After a reshuffling `shuffle` or `repeat`, where the parts would leak
                into each other, and on a stream.
        """
        if np.ndim(sizes) != 1 or len(sizes) == 0:
            raise PipelineError(f"split: sizes must be a list such as [0.8, 0.2], not {sizes!r}")
        labels = [] if stratify is None else [as_columns(stratify)]
        params = {"sizes": sizes, "seed": as_seed(seed)}
        return tuple(
            build("split", {**params, "part": part}, [self], (), labels)
            for part in range(len(sizes))
        )

    def unique(self, name: str | None = None) -> Dataset:
        """Each element the first time that it appears, by its dtypes, shapes and bits."""
        return self._then("unique")

    def rejection_resample(
        self,
        class_func: Callable[..., Any],
        target_dist: Sequence[float],
        initial_dist: Sequence[float] | None = None,
        seed: int | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Pairs of class and element, with elements dropped at random to reach `target_dist`.

        Args:
            class_func: Gives an element's class, from 0.
            target_dist: The share that each class should have.
            initial_dist: The share that each class has. By default it is estimated along the way.
            seed: Fixes the draws.
            name: Ignored.
        """
        return self._then(
            "rejection_resample",
            Function(class_func),
            target_dist=np.asarray(target_dist, float),
            initial_dist=None if initial_dist is None else np.asarray(initial_dist, float),
            seed=as_seed(seed),
        )

    def ignore_errors(self, log_warning: bool = False, name: str | None = None) -> Dataset:
        """Leaves out the elements that failed. A fault in the pipeline or the process is raised.

        The `headrace` logger gets the first ten errors of each pass and their count at its end;
        with `log_warning` it gets them all.
        """
        return self._then("ignore_errors", log_warning=bool(log_warning))
