"""What the adapters share: passes, epochs and saved states, whatever has been read ahead."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, Self

from headrace._frameworks.ranks import check_place
from headrace._iterator import Iterator, States

if TYPE_CHECKING:
    from headrace._core import Core


class _Progress:
    """How far a pass has come. Its loader holds this and not the pass, to avoid a cycle."""

    def __init__(self, dataset: Core, state: Mapping[str, Any] | None) -> None:
        check_place(dataset)
        self.source = Iterator(dataset)
        if state is not None:
            self.source.load_state_dict(state)
        # The position of the first batch, moved on by failed ones once a later one is received.
        self.first = state["position"] if state else 0
        self.received = self.failed = 0
        self.has_ended = False

    def state_dict(self, received: int | None = None) -> dict[str, Any]:
        """The state after the batches that were received, or after the first `received` of them."""
        count = self.received if received is None else min(received, self.received)
        return self.source._state(self.first + count)


class Batches:
    """One pass of a loader. It starts no work and uses no epoch until the first `next`."""

    def __init__(self, loader: Loader, *, ahead: bool = False) -> None:
        self._loader = loader
        self._ahead = ahead
        self._progress: _Progress | None = None
        self._sent: Callable[[], Any] | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        progress = self._progress or self._start(self._loader._take_resumed())
        current = self._sent or self._send(progress.source)
        self._sent = None
        try:
            batch = current()
        except StopIteration:
            progress.has_ended = True
            raise
        except Exception:
            progress.failed += 1
            raise
        progress.first, progress.failed = progress.first + progress.failed, 0
        if self._ahead:
            self._sent = self._send(progress.source)
        progress.received += 1
        return batch

    def _start(self, state: Mapping[str, Any] | None) -> _Progress:
        progress = _Progress(self._loader.pipeline, state)
        self._progress, self._loader._current, self._sent = progress, progress, None
        return progress

    def _send(self, source: Iterator) -> Callable[[], Any]:
        """Starts a batch on its way. An error is kept until the consumer reaches it."""
        try:
            return functools.partial(self._loader._receive, self._loader._send(next(source)))
        except Exception as error:
            return functools.partial(_raise, error)

    def state_dict(self) -> dict[str, Any]:
        """The state after the batches that were received."""
        if self._progress is None:
            return dict(self._loader._resumed or Iterator(self._loader.pipeline).state_dict())
        return self._progress.state_dict()

    def load_state_dict(self, state: States, strict: bool = True) -> None:
        self._start(Iterator(self._loader.pipeline)._load(state, strict))

    def stats(self) -> Any:
        """The figures of the iterator beneath, once the pass has begun."""
        return None if self._progress is None else self._progress.source.stats()


def _raise(error: Exception) -> NoReturn:
    raise error


class Loader:
    """A dataset as a framework wants it. Each pass over it is a new epoch."""

    def __init__(self, dataset: Core) -> None:
        self.pipeline = dataset
        self._current: _Progress | None = None
        self._resumed: dict[str, Any] | None = None

    def _send(self, element: Any) -> Any:
        """Converts an element, and starts any transfer."""
        return element

    def _receive(self, sent: Any) -> Any:
        """Makes what `_send` returned safe to use."""
        return sent

    def _take_resumed(self) -> dict[str, Any] | None:
        state, self._resumed = self._resumed, None
        return state

    def _used(self) -> int | None:
        """How many batches of the current pass count as used, if not all that were received."""
        return None

    def __len__(self) -> int:
        return len(self.pipeline)

    def __bool__(self) -> bool:
        return True

    @property
    def epoch(self) -> int:
        """The epoch that the next pass runs or, after `load_state_dict`, finishes."""
        return self.pipeline.epoch if self._resumed is None else self._resumed["epoch"]

    def set_epoch(self, epoch: int) -> None:
        """Sets the epoch of the next pass. A loaded state of that epoch still holds."""
        if self._resumed is None or self._resumed["epoch"] != epoch:
            self._resumed = self._current = None
            self.pipeline.set_epoch(epoch)

    def _catch_up(self, epoch: int) -> None:
        """Follows a trainer that has resumed at the start of `epoch` and has loaded no state."""
        if self._resumed is None and epoch > self.epoch:
            self.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Where the latest pass has come to or, if it has given all, the start of the next."""
        if self._resumed is not None:
            return dict(self._resumed)
        if self._current is not None:
            used = self._used()
            state = self._current.state_dict(used)
            is_all_used = used is None or used >= self._current.received
            has_ended = self._current.has_ended and is_all_used
            if not has_ended and state["position"] != self.pipeline.cardinality():
                return state
        return Iterator(self.pipeline).state_dict()

    def load_state_dict(self, state: States, strict: bool = True) -> None:
        """Makes the next pass go on from `state`, and later ones follow as they would have.

        The arguments are those of `Iterator.load_state_dict`.

        Raises:
            StateError: If the pipeline or its data differ from the state's.
        """
        self._resumed, self._current = Iterator(self.pipeline)._load(state, strict), None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_current": None}
