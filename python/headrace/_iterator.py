"""One pass over a dataset."""

from __future__ import annotations

import logging
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from headrace import _agreement, _errstate, _native
from headrace._errors import OutOfRangeError, PipelineError
from headrace._group import Unreachable, find_store
from headrace._spec import are_compatible

if TYPE_CHECKING:
    from headrace._core import Core

States = Mapping[str, Any] | Sequence[Mapping[str, Any]]

_LOOK = 2
"""So many batches of an undivided pipeline may be read on every rank, to see what they hold."""


class Iterator(_native.Iterator):
    """What `iter(dataset)` gives. It starts no work and uses no epoch until the first `next`.

    After one element's error, `next` goes on with the following element. An error that ends the
    pass is raised again each time, so it never looks like the end of the data.
    """

    def __new__(cls, dataset: Core, *, look: bool = False) -> Any:
        is_ranked = cls is Iterator and not look and find_store() is not None
        return super().__new__(_RankedIterator if is_ranked else cls)

    def __init__(self, dataset: Core, *, look: bool = False) -> None:
        self._dataset = dataset
        _errstate.note()
        self._point_at(dataset._plan, look)

    @property
    def element_spec(self) -> Any:
        return self._dataset.element_spec

    def get_next(self) -> Any:
        """The next element.

        Raises:
            OutOfRangeError: At the end of the data.
        """
        try:
            return next(self)
        except StopIteration:
            raise OutOfRangeError("the iterator is at its end; reset() starts it again") from None

    def reset(self, dataset: Core | None = None) -> None:
        """Starts a new pass, over `dataset` if one is given. Its elements must be alike."""
        if dataset is not None:
            if not are_compatible(dataset.element_spec, self.element_spec):
                raise PipelineError(
                    f"reset: the iterator gives {self.element_spec}, but the dataset gives "
                    f"{dataset.element_spec}. Make a new iterator for it."
                )
            self._dataset = dataset
        self._point_at(self._dataset._plan, False)

    def stats(self) -> dict[str, Any]:
        """Live figures of this pass. They are always kept.

        `wait_fraction` is the share of the time since the first element in which the consumer
        waited. Also there: `elements`, `elements_per_second`, `buffered_bytes`, `startup_seconds`,
        and `steps`, which gives each step's `seconds` and their `parts`. `sources` has an entry for
        each input of `sample_from_datasets`, with its `elements`, `size`, `share` and `epochs`.
        """
        return self._stats()

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-able record of what has been received."""
        return self._state()

    def load_state_dict(self, state: States, strict: bool = True) -> None:
        """Goes on from a state of the same pipeline, saved in any process.

        Later passes over the dataset follow as they would have.

        Args:
            state: One state, or the list of all ranks' states from a job of any size.
            strict: With `False`, each source goes on from its place although mixing weights, the
                batch size or later steps have changed.

        Raises:
            StateError: If the pipeline or its data differ from the state's.
        """
        self._load(state, strict)

    def _load(self, state: States, strict: bool) -> dict[str, Any]:
        """Gives the one state of this very pipeline that it goes on from."""
        return self._restore(list(state) if isinstance(state, list | tuple) else [state], strict)  # type: ignore[list-item]

    def skip(self, count: int) -> None:
        """Leaves out the next `count` elements, such as a stretch of batches that harms training.

        Later states count them as received. If fewer are left, `next` raises `StateError`.
        """
        if (count := operator.index(count)) < 0:
            raise PipelineError(f"skip: count is {count}, but must be at least 0.")
        self._load(self._state(self._position() + count), True)

    def __reduce__(self) -> tuple[Any, ...]:
        return Iterator, (self._dataset,), self.state_dict()

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        self.load_state_dict(state)


class _RankedIterator(Iterator):
    """An iterator in a process group, which agrees with the other ranks before it begins."""

    _count = 0
    _resumed: Mapping[str, Any] | None = None
    _pass: _agreement.Pass | None = None
    _refusal: PipelineError | None = None
    _has_begun = False

    def __next__(self) -> Any:
        if self._refusal is not None:
            raise self._refusal
        if not self._has_begun:
            self._check(self._begin)
            self._has_begun = True
        try:
            element = super().__next__()
        except StopIteration:
            if self._pass is not None:
                self._pass.is_finished = not self._pass.is_truncated
            raise
        self._count += 1
        if self._count == _LOOK + 1:
            self._check(lambda: _agreement.check_divided(self._dataset, element))
        return element

    def _check(self, check: Callable[[], None]) -> None:
        try:
            check()
        except PipelineError as error:
            self._refusal = error
            raise

    def _begin(self) -> None:
        store, division = find_store(), _agreement.division_of(self._dataset)
        if store is None or division is None:
            return
        try:
            self._pass = _agreement.settle(store, self._dataset, division, self._resumed)
        except Unreachable as error:
            message = "the process group's store has gone, so this rank counts its own passes: %s"
            logging.getLogger("headrace").warning(message, error)
            return
        if self._resumed is None:
            self._settle(self._pass.epoch)

    def _start_over(self, state: Mapping[str, Any] | None) -> None:
        self._count, self._resumed, self._has_begun = 0, state, False
        self._pass = self._refusal = None

    def reset(self, dataset: Core | None = None) -> None:
        super().reset(dataset)
        self._start_over(None)

    def _load(self, state: States, strict: bool) -> dict[str, Any]:
        own = super()._load(state, strict)
        self._start_over(own)
        return own
