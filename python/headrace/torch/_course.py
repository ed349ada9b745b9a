"""One run through a sampler or an iterable dataset, which can be read ahead and replayed.

Its first step draws from the global generators, as under PyTorch. Later steps go on from where that
left them, whatever the training loop has drawn since. So the run follows from its origin alone.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch
from torch.utils import data

from headrace import _generators
from headrace._errors import StateError
from headrace._objects import Survey

END: Any = object()
Moved = dict[int, bytes]
_PLAIN_SAMPLERS = (
    *(data.SequentialSampler, data.RandomSampler, data.SubsetRandomSampler),
    *(data.WeightedRandomSampler, data.DistributedSampler),
    *(data.dataloader._InfiniteConstantSampler, list, tuple, range),
)


class Origin(NamedTuple):
    """All that a run follows from."""

    at_iter: list[bytes]
    at_first: list[bytes] | None
    """The generators' states before the first step, once that has been taken."""
    epochs: list[dict[str, int]]
    own_states: list[Any]


def has_state(value: Any) -> bool:
    # A shuffled stream of `datasets` drops its buffer from its state, so it is replayed instead.
    is_exact = not type(value).__module__.startswith("datasets.")
    return is_exact and all(hasattr(type(value), x) for x in ("state_dict", "load_state_dict"))


class Source:
    """A sampler or an iterable dataset, with the generators that it can draw from.

    Attributes:
        shared: How many of `generators`, from the first on, are the global ones.
        isolated: How many of them a later step may draw from behind the consumer's back.
        survey: What it reaches, unless it is one of PyTorch's own samplers.
    """

    def __init__(self, root: Any, generator: Any = None, *, is_read_ahead: bool) -> None:
        inner = root.sampler if type(root) is data.BatchSampler else root
        self.survey = None if type(inner) in _PLAIN_SAMPLERS else Survey(root)
        if self.survey is None:
            own = getattr(inner, "generator", None)
            shared, held, self._parts = [torch.default_generator], [own], [inner]
        else:
            shared, held = _generators.global_generators(), self.survey.generators
            self._parts = self.survey.instances
        held = [found for x in (generator, *held) if (found := _generators.generator_in(x))]
        self.generators = _generators.wrap([*shared, *held])
        self.shared = len(shared)
        self.isolated = len(self.generators) if is_read_ahead else self.shared
        if self.survey is None and own is None:
            self.isolated = 0
        self.stateful = [inner] if is_read_ahead and has_state(inner) else []

    def states(self) -> list[bytes]:
        return [generator.get() for generator in self.generators]

    def set_states(self, states: list[bytes]) -> None:
        for generator, state in zip(self.generators, states, strict=False):
            generator.set(state)

    def _epochs(self) -> list[tuple[Any, dict[str, int]]]:
        found = (
            {k: v for k, v in getattr(part, "__dict__", {}).items() if _is_epoch(k, v)}
            for part in self._parts
        )
        return [(part, fields) for part, fields in zip(self._parts, found, strict=True) if fields]

    def epochs(self) -> list[dict[str, int]]:
        return [fields for _, fields in self._epochs()]

    def origin(self) -> Origin:
        """The origin of a run that would begin now."""
        own_states = [copy.deepcopy(part.state_dict()) for part in self.stateful]
        return Origin(self.states(), None, self.epochs(), own_states)

    def restore(self, origin: Origin) -> None:
        """Sets all but the generators as they were at `origin`."""
        epochs = self._epochs()
        lengths = len(self.generators), len(epochs), len(self.stateful)
        if lengths != (len(origin.at_iter), len(origin.epochs), len(origin.own_states)):
            raise StateError(
                "DataLoader: the state is of a loader with another kind of sampler, generator or "
                "dataset. Build the loader as the one that was saved."
            )
        for (part, _), fields in zip(epochs, origin.epochs, strict=True):
            vars(part).update(fields)
        for part, state in zip(self.stateful, origin.own_states, strict=True):
            part.load_state_dict(copy.deepcopy(state))


def _is_epoch(name: Any, value: Any) -> bool:
    """Whether an attribute is where `set_epoch`, or each `__iter__`, leaves the pass's number."""
    return type(value) is int and str(name).strip("_").removeprefix("current_") in _EPOCH_NAMES


_EPOCH_NAMES = ("epoch", "iteration")


class Course:
    """The run that `begin` starts.

    Args:
        origin: That of an earlier run, to repeat it.
        is_live: Whether the global generators are the ones to go on from, where `origin` is silent.

    Attributes:
        own: The generators' states as its last step left them.
    """

    def __init__(
        self,
        source: Source,
        begin: Callable[[], Iterator[Any]],
        origin: Origin | None = None,
        *,
        is_live: bool = True,
    ) -> None:
        self.source, self._is_live = source, is_live
        self._has_begun = self.has_ended = False
        self._left: Moved = {}
        if origin is None:
            self.origin = source.origin()
            self.iterator = begin()
            self.own = self.origin.at_iter
        else:
            source.restore(origin)
            self.origin = origin
            self.iterator = self._apart(begin, origin.at_iter)
        self._epochs_at_begin = source.epochs()

    def _apart(self, work: Callable[[], Any], states: list[bytes]) -> Any:
        """Does `work` from `states`, and then gives the global generators their own back."""
        source, outer = self.source, self.source.states()
        source.set_states(states)
        try:
            return work()
        finally:
            self.own = source.states()
            source.set_states(outer[: source.shared])

    def pull(self, step: Callable[[Iterator[Any]], Any], moved: Moved) -> Any:
        """The next item, or `END`. What it drew goes into `moved`, for `commit`."""
        if not self._has_begun:
            return self._pull_first(step)
        if not (count := self.source.isolated):
            return step(self.iterator)
        generators, own = self.source.generators[:count], self.own
        outer = [generator.get() for generator in generators]
        for generator, mine, theirs in zip(generators, own, outer, strict=False):
            if mine != theirs:
                generator.set(mine)
        try:
            return step(self.iterator)
        finally:
            for number, generator in enumerate(generators):
                if (now := generator.get()) != own[number]:
                    moved[number] = own[number] = now
                if now != outer[number]:
                    generator.set(outer[number])

    def _pull_first(self, step: Callable[[Iterator[Any]], Any]) -> Any:
        self._has_begun = True
        self._heed_set_epoch()
        if states := self.origin.at_first or (None if self._is_live else self.own):
            self.origin = self.origin._replace(at_first=states)
            return self._apart(lambda: step(self.iterator), states)
        self.origin = self.origin._replace(at_first=self.source.states())
        try:
            return step(self.iterator)
        finally:
            self.own = self.source.states()

    def _heed_set_epoch(self) -> None:
        """Puts into the origin an epoch that was set between `begin` and the first step."""
        now = self.source.epochs()
        if now != self._epochs_at_begin and len(now) == len(self.origin.epochs):
            self.origin = self.origin._replace(epochs=now)

    def commit(self, moved: Moved, key: int, *, is_replay: bool = False) -> None:
        """Lets a step's draws take effect, at the time when PyTorch would have taken the step."""
        for number, state in moved.items():
            generator = self.source.generators[number]
            if number >= self.source.shared:
                generator.set(state)
            elif number not in self._left:
                # The loop goes on elsewhere in the sequence, or it would draw the same numbers.
                before = generator.get()
                _generators.seeder([(number, generator)]).seed(key)
                self._left[number] = generator.get()
                if is_replay:
                    generator.set(before)

    def globals_left(self) -> list[bytes]:
        """The global generators' states after it, had nothing else drawn from them."""
        return [self._left.get(number, self.own[number]) for number in range(self.source.shared)]

    def finish(self) -> None:
        """Leaves each generator that the loop has not used as PyTorch would have."""
        self.has_ended = True
        for number, left in self._left.items():
            if (generator := self.source.generators[number]).get() == left:
                generator.set(self.own[number])
        self._left = {}
