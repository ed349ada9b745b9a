"""The everyday transformations."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np

from headrace._core import Core, build
from headrace._errors import WrongTypeError
from headrace._function import Function, name_of
from headrace._settings import Options, as_seed, is_on

if TYPE_CHECKING:
    from headrace._dataset import Dataset

T = TypeVar("T")
_ALL = 2**64 - 1


class Transforms(Core):
    def map(
        self,
        map_func: Callable[..., Any],
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        synchronous: bool | None = None,
        use_unbounded_threadpool: bool = False,
        processes: int | None = None,
        native: bool = False,
        seed: int | None = None,
    ) -> Dataset:
        """The result of `map_func` for each element. A tuple is spread over its arguments.

        A function that provably only computes runs natively, on all cores. Any other runs as
        Python, one call at a time and in order. `explain` says which, and why.

        Args:
            map_func: The function. What it receives is its own to write into.
            num_parallel_calls: Lets a Python function run on this many threads.
            deterministic: Ignored; the order is always the input's.
            name: Ignored.
            synchronous: Ignored; a function with effects is called in order anyway.
            use_unbounded_threadpool: Ignored; threads that wait take no core.
            processes: Runs a Python function in this many processes, if it holds the GIL.
            native: Makes it an error for the function to run as Python.
            seed: Fixes the draws of headrace's random functions within it.
        """
        function = Function(
            map_func, num_parallel_calls=num_parallel_calls, processes=processes, native=native
        )
        return self._then("map", function, seed=as_seed(seed))

    def filter(self, predicate: Callable[..., Any], name: str | None = None) -> Dataset:
        """The elements for which `predicate` is true."""
        if Function(predicate).effects().uses_first_of_pair:
            self._plan.refuse_choice_by_number()
        return self._then("filter", Function(predicate))

    def shuffle(
        self,
        buffer_size: int | None = None,
        seed: int | None = None,
        reshuffle_each_iteration: bool | None = True,
        name: str | None = None,
        *,
        weights: Any = None,
    ) -> Dataset:
        """The elements in random order, anew in each epoch.

        On an indexed dataset this is a full permutation that holds no elements, whatever
        `buffer_size` above 1. A stream needs a `buffer_size`.

        Args:
            buffer_size: How many elements of a stream are held to draw from.
            seed: Fixes the order of each epoch.
            reshuffle_each_iteration: With `False`, every epoch has the same order.
            name: Ignored.
            weights: One for each element of an indexed dataset. Each position then draws an
                element by its weight, so some come several times in an epoch and some not at all.
        """
        params = {
            "seed": as_seed(seed),
            "reshuffle_each_iteration": is_on(reshuffle_each_iteration),
        }
        if weights is not None:
            return build("weighted_shuffle", params, [self], (), [np.asarray(weights, np.float64)])
        return self._then(
            "shuffle",
            buffer_size=None if buffer_size is not None and buffer_size < 0 else buffer_size,
            **params,
        )

    def repeat(self, count: int | None = None, name: str | None = None) -> Dataset:
        """The dataset `count` times over, or for ever. Each round is a new epoch."""
        return self._then("repeat", count=None if count == -1 else count)

    def take(self, count: int, name: str | None = None) -> Dataset:
        """The first `count` elements, or all for -1."""
        return self._then("prefetch") if count == -1 else self._then("take", count=count)

    def skip(self, count: int, name: str | None = None) -> Dataset:
        """All but the first `count` elements. After a reshuffling `shuffle`, use `split`."""
        return self._then("skip", count=_ALL if count == -1 else count)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
        name: str | None = None,
        *,
        collate_fn: Callable[[list[Any]], Any] | None = None,
    ) -> Dataset:
        """Consecutive elements, stacked leaf by leaf along a new first axis.

        Args:
            batch_size: Elements in each batch.
            drop_remainder: Leaves out a last batch that is smaller.
            num_parallel_calls: Lets `collate_fn` run on this many threads.
            deterministic: Ignored.
            name: Ignored.
            collate_fn: Makes each batch from a list of its elements, in place of stacking.
        """
        params = {"batch_size": batch_size, "drop_remainder": bool(drop_remainder)}
        if collate_fn is None:
            return self._then("batch", **params)
        collate = Function(
            _Collate(collate_fn), num_parallel_calls=num_parallel_calls, name=name_of(collate_fn)
        )
        return self._then("batch", **params, as_list=True)._then("map", collate)

    def prefetch(self, buffer_size: int | None = None, name: str | None = None) -> Dataset:
        """The same elements. Read-ahead is always on, and sizes itself."""
        return self._then("prefetch")

    def with_options(self, options: Options, name: str | None = None) -> Dataset:
        """Sets `options` for the whole pipeline. Later ones override earlier ones."""
        if not isinstance(options, Options):
            raise WrongTypeError(f"with_options: expected headrace.Options, found {type(options)}")
        memory = None if options.memory is None else int(options.memory)
        return self._then("with_options", **options._replace(memory=memory)._asdict())

    def options(self) -> Options:
        """The options that have been set anywhere in the pipeline."""
        return Options(**self._plan.options())

    def apply(self, transformation_func: Callable[[Dataset], T]) -> T:
        """`transformation_func(dataset)`, for chaining."""
        return transformation_func(cast("Dataset", self))


class _Collate:
    def __init__(self, collate: Callable[[list[Any]], Any]) -> None:
        self.collate = collate

    def __call__(self, elements: Any) -> Any:
        return self.collate(list(elements))
