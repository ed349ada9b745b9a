"""Methods that carry something from one element to the next."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _nest
from headrace._core import Core, build
from headrace._errors import DataError
from headrace._function import Function

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Folding(Core):
    def enumerate(self, start: int = 0, name: str | None = None) -> Dataset:
        """Pairs of a position, counted from `start`, and an element."""
        return self._then("enumerate", start=start)

    def scan(
        self,
        initial_state: Any,
        scan_func: Callable[[Any, Any], tuple[Any, Any]],
        name: str | None = None,
    ) -> Dataset:
        """The outputs of `state, output = scan_func(state, element)`, element by element.

        The state is any value that an element may be, and keeps its type. Each pass starts from
        `initial_state`.
        """
        return build("scan", {}, [self], [Function(scan_func)], [copy.deepcopy(initial_state)])

    def reduce(
        self, initial_state: Any, reduce_func: Callable[[Any, Any], Any], name: str | None = None
    ) -> Any:
        """The state after `state = reduce_func(state, element)` for each element of one pass."""
        state = copy.deepcopy(initial_state)
        for element in self:
            state = reduce_func(state, element)
        return state

    def summarize(
        self,
        quantiles: Sequence[float] = (0.25, 0.5, 0.75),
        *,
        by_last_axis: bool = False,
        count_integers: bool = False,
        max_distinct: int = 1_000_000,
    ) -> Any:
        """Reads the dataset once, and gives a summary of each leaf, nested like the elements.

        A summary is a named tuple. `count` is the number of values, with each item of an array or
        a list counting as one, and `nulls` the number of `None` and NaN, which are otherwise left
        out. Numbers have a `mean`, `std`, `min`, `max` and `quantiles`. Strings have a
        `vocabulary`, commonest first, with its `counts`. Fields that do not apply are `None`.

        Args:
            quantiles: The shares, from 0 to 1. Beyond 131,072 values, they are taken from a sample
                of that size, which is the same whenever the elements come in the same order.
            by_last_axis: Describes each position of an array's last axis apart, such as the
                features of a vector or the channels of an image.
            count_integers: Gives integers a vocabulary too.
            max_distinct: A leaf with more distinct values than this, or with 64 MiB of them, gets
                no vocabulary.
        """
        summary = self._then(
            "summarize",
            quantiles=quantiles,
            by_last_axis=bool(by_last_axis),
            count_integers=bool(count_integers),
            max_distinct=max_distinct,
        )
        return _nest.map_leaves(_words_as_list, summary.get_single_element())

    def get_single_element(self, name: str | None = None) -> Any:
        """The only element.

        Raises:
            DataError: If there is none, or more than one.
        """
        found = list(itertools.islice(self, 2))
        if len(found) != 1:
            problem = "more than one element. Use take(1)" if found else "no elements"
            raise DataError(f"get_single_element: the dataset has {problem}.")
        return found[0]


def _words_as_list(field: Any) -> Any:
    """A function that uses a list of strings compiles, where one with an array of them does not."""
    return field.tolist() if isinstance(field, np.ndarray) and field.dtype == object else field
