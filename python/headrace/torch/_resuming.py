"""A loader's sequence of passes, and its place in them."""

from __future__ import annotations

import contextlib
from typing import Any

import torch
from torch.utils.data import IterableDataset

from headrace._errors import StateError
from headrace.torch._course import Source
from headrace.torch._indexed import IndexedPass
from headrace.torch._iterable import StreamPass, WorkersStreamPass
from headrace.torch._passes import History, Pass
from headrace.torch._states import Place, checksum


def _kind_of_pass(loader: Any) -> type[Pass]:
    if not isinstance(loader.dataset, IterableDataset):
        return IndexedPass
    return WorkersStreamPass if loader.num_workers else StreamPass


def source_of(loader: Any) -> Source:
    is_stream = _kind_of_pass(loader) is StreamPass
    root = loader.dataset if is_stream else loader._index_sampler
    return Source(root, loader.generator, is_read_ahead=not is_stream)


def _shape(loader: Any) -> dict[str, Any]:
    shape = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if isinstance(loader.dataset, IterableDataset):
        return shape | {"num_workers": loader.num_workers}
    with contextlib.suppress(TypeError, NotImplementedError):
        shape["len(dataset)"] = len(loader.dataset)
    inner = getattr(loader.batch_sampler, "sampler", loader.sampler)
    kind = {"sampler": type(inner).__name__, "num_replicas": getattr(inner, "num_replicas", None)}
    return shape | kind


class Epochs:
    """Starts each pass, from a loaded place if there is one.

    A program that loads a state may not restore the global generators. Later passes would then
    repeat the orders of its first ones, so they draw from where the saved run left off instead.
    """

    def __init__(self) -> None:
        self.history = History()
        self.latest: Pass | None = None
        self.upcoming = 0
        self._loaded: Place | None = None
        self._was_restored = False
        self._stand_ins: list[bytes] | None = None
        """The states that take the place of the global generators'."""
        self._seed_at_load = 0

    def begin(self, loader: Any) -> Pass:
        place, is_live = self._loaded, True
        if place:
            is_live = self._was_restored or self._globals_match(loader, place)
        if not (place and place.is_begun):
            place, is_live = self._start_of_next(loader, place, is_live)
        epoch = place.epoch if place else self.upcoming
        if self.latest and self.latest.is_persistent:
            self.latest.close()
        # Errors in resuming leave the state loaded, so that they are raised again.
        self.latest = _kind_of_pass(loader)(loader, self.history, epoch, place, is_live)
        self.upcoming, self._loaded, self._stand_ins = epoch + 1, None, None
        return self.latest

    def _start_of_next(
        self, loader: Any, loaded: Place | None, is_live: bool
    ) -> tuple[Place | None, bool]:
        """The place for a pass from its start, if it does not simply draw from the globals."""
        stand_ins = None if loaded and is_live else self._current_stand_ins()
        if stand_ins is None and not (loaded and loaded.seed is not None):
            return None, True
        source = source_of(loader)
        origin = source.origin()
        origin.at_iter[: len(stand_ins or ())] = stand_ins or ()
        place = (loaded or Place(self.upcoming, {}, origin, 0))._replace(origin=origin)
        if stand_ins is None:
            self.history.round, self.history.seed = place.round, place.seed
            return None, True
        return place, False

    def _current_stand_ins(self) -> list[bytes] | None:
        """`None` if the global generators serve, as they do once the program seeds them anew."""
        if torch.initial_seed() != self._seed_at_load:
            return None
        if self.latest and not self.latest.is_live:
            course = self.latest.course
            return course.own[: course.source.shared]
        return self._stand_ins

    def _globals_match(self, loader: Any, place: Place) -> bool:
        source = source_of(loader)
        return checksum(source.states()[: source.shared]) == place.globals_then

    def place(self, loader: Any) -> Place:
        if self._loaded:
            return self._loaded
        shape = _shape(loader)
        if self.latest and (place := self.latest.place(shape)):
            return place if self.latest.is_live else place._replace(globals_then=-1)
        source, history = source_of(loader), self.history
        origin, stand_ins = source.origin(), self._current_stand_ins() or []
        origin.at_iter[: len(stand_ins)] = stand_ins
        then = checksum(origin.at_iter[: source.shared])
        return Place(self.upcoming, shape, origin, then, False, history.seed, history.round)

    def load(self, loader: Any, place: Place) -> None:
        shape = _shape(loader)
        for name in sorted(shape.keys() | place.shape.keys()):
            if shape.get(name) != place.shape.get(name):
                raise StateError(
                    f"DataLoader: the state was saved with {name} = {place.shape.get(name)}, but "
                    f"this loader has {shape.get(name)}. Build it as the one that was saved."
                )
        source = source_of(loader)
        if not place.is_begun:
            source.restore(place.origin)
            source.set_states(
                [*source.states()[: source.shared], *place.origin.at_iter[source.shared :]]
            )
        if self.latest and self.latest.is_persistent:
            self.latest.close()
        self.history.forget_workers()
        self.latest, self._loaded, self.upcoming = None, place, place.epoch
        self._stand_ins = None if place.is_begun else place.origin.at_iter[: source.shared]
        self._was_restored = self._globals_match(loader, place)
        self._seed_at_load = torch.initial_seed()
