"""Whether helper processes would pay for themselves in a pass, and how many."""

from __future__ import annotations

import collections
import math

from headrace import _native
from headrace.torch._indices import Indices
from headrace.torch._passes import Figures, History

_HANDOVER_SECONDS = 1e-3
"""A batch that is quicker to make than this is not worth sending between processes."""
_TELLING_SECONDS = 50e-6
"""The time of a quicker first sample is mostly that of cold caches, and says little of a batch."""
_FORK_SECONDS = 0.025
"""What one helper costs, from the fork to its end."""
_START_SECONDS = 2.0
"""The same for a fresh interpreter, which imports PyTorch."""
_WORK_PER_SENDING = 4.0
"""A pass must take this many times as long as it takes to pickle the dataset for those."""
_BYTES_PER_INTERPRETER = 1 << 30
_STALL_SECONDS = 30.0
_BATCHES_TO_JUDGE = 16


class Costs:
    """What the batches of one pass are seen to cost. What outlasts the pass goes into `history`.

    Args:
        length: The number of batches, if the sampler tells it.
        forks: Whether helpers are forks, and not fresh interpreters.
    """

    def __init__(
        self,
        history: History,
        indices: Indices,
        length: int | None,
        *,
        forks: bool,
        is_persistent: bool,
    ) -> None:
        self._history, self._indices, self._length = history, indices, length
        self._forks, self._is_persistent = forks, is_persistent
        self._recent: collections.deque[float] = collections.deque(maxlen=3)
        self._unpack_seconds = 0.0

    @property
    def has_timed(self) -> bool:
        """Whether it has timed a batch in the consumer's process."""
        return bool(self._recent)

    def _batches_left(self) -> int:
        """Without a length, as many are expected as there have been."""
        received = self._indices.received
        is_known = self._length is not None and received <= self._length
        return (self._length or 0) - received if is_known else max(received, 8)

    def would_pay(self, seconds: float) -> bool:
        """Whether helpers would, if a batch takes so long."""
        left, history = self._batches_left(), self._history
        if left <= 1 or seconds <= _HANDOVER_SECONDS:
            return False
        # Helpers that last can pay over many short passes, if there have been many.
        do_last = not self._forks or (self._is_persistent and history.reserve.can_compare)
        work, least = seconds * left, 4 * _FORK_SECONDS if self._forks else _START_SECONDS
        repays_start = bool(history.reserve) or work + history.seconds_here * do_last > least
        return repays_start and work > _WORK_PER_SENDING * history.reserve.sending_seconds

    def most_helpers(self, seconds: float) -> int:
        cores = _native.machine()[0]
        if not seconds or self._length is None:
            return cores
        # Forks follow one another, so each further one saves less than the one before.
        return min(cores, max(2, math.isqrt(int(seconds * self._batches_left() / _FORK_SECONDS))))

    def note_made_here(self, seconds: float) -> float:
        """Gives the cost of a batch, or 0 while there is only one to go by."""
        self._recent.append(seconds)
        self._history.seconds_here += seconds
        # The quickest is the least disturbed by warming up, or by other programs.
        self._history.batch_seconds = quickest = min(self._recent)
        return quickest if len(self._recent) > 1 else 0.0

    def note_received(self, seconds: float, unpack_seconds: float) -> None:
        self._history.batch_seconds = seconds
        self._unpack_seconds += unpack_seconds

    def is_receiving_as_slow(self, figures: Figures) -> bool:
        """Whether the consumer might as well have made the helpers' batches itself."""
        is_judged = figures.made > _BATCHES_TO_JUDGE
        return is_judged and self._unpack_seconds > 0.8 * figures.time_in_workers

    def is_stalled(self, waited: float) -> bool:
        return waited > _STALL_SECONDS + 100 * (self._history.batch_seconds or math.inf)


def estimate(trial_seconds: list[float], calls: int, *, has_many: bool) -> float:
    """The cost of a batch of so many `calls`, from the first few. 0 if they justify no helpers.

    Args:
        has_many: Whether the batch has several samples.
    """
    if len(trial_seconds) < (1 if has_many else 2) or min(trial_seconds) <= _TELLING_SECONDS:
        return 0.0
    seconds = min(trial_seconds) * calls
    # After a quick batch the consumer may stop, as when it only looks at one.
    return seconds if seconds > _FORK_SECONDS / 5 * (1 if len(trial_seconds) > 1 else 10) else 0.0


def most_interpreters() -> int:
    """How many fresh ones the machine has memory for."""
    return max(2, _native.machine()[1] // _BYTES_PER_INTERPRETER)
