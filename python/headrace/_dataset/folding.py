"""Methods that carry something from one element to the next."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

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
