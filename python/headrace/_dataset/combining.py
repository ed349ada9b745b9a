"""Datasets made of several datasets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._core import Core, build
from headrace._errors import PipelineError
from headrace._function import Function
from headrace._settings import AUTOTUNE, as_seed, is_on

if TYPE_CHECKING:
    from headrace._dataset import Dataset

_CYCLE_LENGTH = 16
_RANDOM_RANGE = 2**32


class Combining(Core):
    def concatenate(self, dataset: Dataset, name: str | None = None) -> Dataset:
        """These elements, then those of `dataset`, which must have their structure and dtypes."""
        return build("concatenate", {}, [self, dataset])

    def flat_map(self, map_func: Callable[..., Dataset], name: str | None = None) -> Dataset:
        """The elements of the dataset that `map_func` makes of each element, one after another."""
        return self._then("flat_map", Function(map_func))

    def interleave(
        self,
        map_func: Callable[..., Dataset],
        cycle_length: int | None = None,
        block_length: int | None = None,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Like `flat_map`, but takes from several of the datasets in turn.

        They are always read in parallel, and the order is always the same.

        Args:
            map_func: Makes a dataset of an element.
            cycle_length: How many datasets take turns; 16 by default, on any machine.
            block_length: Elements in each turn; 1 by default.
            num_parallel_calls: Ignored.
            deterministic: Ignored.
            name: Ignored.
        """
        return self._then(
            "interleave",
            Function(map_func),
            cycle_length=_CYCLE_LENGTH if cycle_length in (None, AUTOTUNE) else cycle_length,
            block_length=1 if block_length is None else block_length,
        )

    @staticmethod
    def sample_from_datasets(
        datasets: Iterable[Dataset],
        weights: Sequence[float] | Dataset | None = None,
        seed: int | None = None,
        stop_on_empty_dataset: bool = False,
        rerandomize_each_iteration: bool | None = None,
        *,
        size_func: Callable[..., Any] | None = None,
    ) -> Dataset:
        """Each element from one of `datasets`, drawn at random. Each keeps its own order.

        Args:
            datasets: Their elements must have one structure and dtype.
            weights: One for each dataset, equal by default. One with weight 0 is never read.
                A dataset of such lists gives the weights for each draw.
            seed: Fixes the draws.
            stop_on_empty_dataset: Ends when the dataset that is drawn has ended. By default the
                others go on, so nothing is lost but the mix changes.
            rerandomize_each_iteration: With `False`, every epoch has the same draws.
            size_func: Gives an element's size as a whole number, such as `len` for its tokens. The
                weights are then shares of the total size, and nothing is drawn: the next element
                is from the dataset that is furthest behind its share.
        """
        datasets = list(datasets)
        if isinstance(weights, Core):
            if size_func is not None:
                raise PipelineError("sample_from_datasets: size_func needs a list of weights.")
            draws = Combining.random(seed, rerandomize_each_iteration)
            choices = build("zip", {"strict": False}, [weights, draws]).map(_choose)
            return Combining.choose_from_datasets(datasets, choices, stop_on_empty_dataset)
        params = {
            "weights": [1] * len(datasets) if weights is None else np.asarray(weights, float),
            "seed": as_seed(seed),
            "stop_on_empty_dataset": bool(stop_on_empty_dataset),
            "rerandomize_each_iteration": is_on(rerandomize_each_iteration),
        }
        functions = [] if size_func is None else [Function(size_func)]
        return build("sample_from_datasets", params, datasets, functions)

    @staticmethod
    def choose_from_datasets(
        datasets: Iterable[Dataset], choice_dataset: Dataset, stop_on_empty_dataset: bool = True
    ) -> Dataset:
        """For each index in `choice_dataset`, the next element of that one of `datasets`.

        Without `stop_on_empty_dataset`, choices of a dataset that has ended are passed over.
        """
        params = {"stop_on_empty_dataset": bool(stop_on_empty_dataset)}
        return build("choose_from_datasets", params, [choice_dataset, *datasets])

    @staticmethod
    def random(
        seed: int | None = None,
        rerandomize_each_iteration: bool | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Endless random int64 below 2**32, anew in each epoch unless that is turned off."""
        anew = is_on(rerandomize_each_iteration)
        return build("random", {"seed": as_seed(seed), "rerandomize_each_iteration": anew})


def _choose(weights: Any, draw: Any) -> Any:
    bounds = np.cumsum(weights, dtype=np.float64)
    return np.searchsorted(bounds, draw / _RANDOM_RANGE * bounds[-1], side="right")
