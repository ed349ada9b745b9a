"""A loader's sequence of passes, and its place in them."""

from __future__ import annotations

import contextlib
import copy
from typing import Any

import torch
from torch.utils.data import IterableDataset

from headrace._core import Core
from headrace._errors import StateError
from headrace._frameworks.callers import accelerate_restores
from headrace.torch._course import Source, has_state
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


def _saves_itself(loader: Any) -> bool:
    return _kind_of_pass(loader) is IndexedPass and has_state(loader.dataset)


def _shape(loader: Any) -> dict[str, Any]:
    shape = {"batch_size": loader.batch_size, "drop_last": loader.drop_last}
    if isinstance(loader.dataset, IterableDataset):
        return shape | {"num_workers": loader.num_workers}
    if _saves_itself(loader):
        shape["num_workers"] = loader.num_workers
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
        self._unread: Place | None = None
        """The loaded place that the latest pass began from."""
        self._was_restored = False
        self._stand_ins: list[bytes] | None = None
        """The states that take the place of the global generators'."""
        self._seed_at_load = 0

    def begin(self, loader: Any) -> Pass:
        if self._unread and self.latest and not self.latest.was_asked:
            # Trainers call `iter` merely to see that they can.
            self._loaded = self._unread
            self._rewind(loader, self._loaded)
        place, is_live = self._loaded, True
        self.history.is_just_loaded = place is not None
        self.history.last_marks = place.marks if place and not place.is_begun else ()
        if place:
            is_live = self._was_restored or self._globals_match(loader, place)
        if not (place and place.is_begun):
            place, is_live = self._start_of_next(loader, place, is_live)
        epoch = place.epoch if place else self.upcoming
        if isinstance(loader.dataset, Core):
            loader.dataset.set_epoch(max(loader.dataset.epoch, epoch))
        if self.latest and self.latest.is_persistent:
            self.latest.close()
        # Errors in resuming leave the state loaded, so that they are raised again.
        self.latest = _kind_of_pass(loader)(loader, self.history, epoch, place, is_live)
        self._unread, self._loaded = self._loaded, None
        self.upcoming, self._stand_ins = epoch + 1, None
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
            return self.latest.course.globals_left()
        return self._stand_ins

    def _globals_match(self, loader: Any, place: Place) -> bool:
        source = source_of(loader)
        return checksum(source.states()[: source.shared]) == place.globals_then

    @property
    def is_resuming(self) -> bool:
        return self._loaded is not None and self._loaded.is_begun

    def as_of_now(self, loader: Any, place: Place) -> Place:
        """An earlier place, for a program that saves its generators now."""
        source = source_of(loader)
        if place.globals_then < 0 or not place.is_begun:
            return place
        return place._replace(globals_then=checksum(source.states()[: source.shared]))

    def place(self, loader: Any, *, is_over: bool = False) -> Place:
        """Where the latest pass has come to, or the start of the next if that has ended."""
        if self._loaded:
            return self._loaded
        place = self._place_in_order(loader, is_over)
        own: tuple[Any, ...] = ()
        if _saves_itself(loader):
            own = (copy.deepcopy(loader.dataset.state_dict()), *place.datasets[1:])
        return place._replace(datasets=own)

    def _place_in_order(self, loader: Any, is_over: bool) -> Place:
        shape = _shape(loader)
        if self.latest and is_over:
            self.latest.wind_up()
        elif self.latest and (place := self.latest.place(shape)):
            return place if self.latest.is_live else place._replace(globals_then=-1)
        source, history = source_of(loader), self.history
        origin, stand_ins = source.origin(), self._current_stand_ins() or []
        origin.at_iter[: len(stand_ins)] = stand_ins
        then = checksum(origin.at_iter[: source.shared])
        place = Place(self.upcoming, shape, origin, then, False, history.seed, history.round)
        has_ended = self.latest and self.latest.course.has_ended
        return (
            place._replace(marks=self.latest.last_marks()) if self.latest and has_ended else place
        )

    def load(self, loader: Any, place: Place) -> None:
        shape = _shape(loader)
        for name in sorted(shape.keys() | place.shape.keys()):
            if shape.get(name) != place.shape.get(name):
                raise StateError(
                    f"DataLoader: the state was saved with {name} = {place.shape.get(name)}, but "
                    f"this loader has {shape.get(name)}. Build it as the one that was saved."
                )
        if not place.is_begun:
            source_of(loader).restore(place.origin)
        if place.datasets:
            loader.dataset.load_state_dict(copy.deepcopy(place.datasets[0]))
        self._rewind(loader, place)
        self._loaded, self._unread = place, None
        self._was_restored = accelerate_restores() or self._globals_match(loader, place)
        self._seed_at_load = torch.initial_seed()

    def _rewind(self, loader: Any, place: Place) -> None:
        if self.latest and self.latest.is_persistent:
            self.latest.close()
        self.history.forget_workers()
        self.latest, self.upcoming, self._stand_ins = None, place.epoch, None
        if not place.is_begun:
            source, states = source_of(loader), place.origin.at_iter
            self._stand_ins = states[: source.shared]
            source.set_states([*source.states()[: source.shared], *states[source.shared :]])
