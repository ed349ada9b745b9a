"""One pass over a dataset."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from headrace import _errstate, _native
from headrace._errors import OutOfRangeError, PipelineError
from headrace._spec import are_compatible

if TYPE_CHECKING:
    from headrace._core import Core


class Iterator(_native.Iterator):
    """What `iter(dataset)` gives. It starts no work and uses no epoch until the first `next`.

    After one element's error, `next` goes on with the following element. An error that ends the
    pass is raised again each time, so it never looks like the end of the data.
    """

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
        and `steps`, which gives each step's `seconds` and their `parts`.
        """
        return self._stats()

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-able record of what has been received."""
        return self._state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Goes on from a state of the same pipeline, saved in any process.

        Later passes over the dataset follow as they would have.

        Raises:
            StateError: If the pipeline or its data differ from the state's.
        """
        self._restore(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dataset,), self.state_dict()

    __setstate__ = load_state_dict
