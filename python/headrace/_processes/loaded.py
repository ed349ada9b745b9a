"""A function in a worker, and what the worker makes sure of around each piece of work."""

from __future__ import annotations

import pickle
import sys
import time
from collections.abc import Callable
from typing import Any

from headrace import _drawing, _errstate, _fusion
from headrace._compiler.analysis.reads import Reads
from headrace._generators import Generator
from headrace._observing import Observation
from headrace._processes.glance import Glance
from headrace._processes.shipping import Shipment, fingerprint

_OBSERVED_CALLS = 32
_SHARE_FOR_CHECKS = 0.01


class NotHereError(Exception):
    """The calls did what must happen in the parent, so their results are not to be used."""


class Loaded:
    """For a function that the user sent to processes. Every generator gets each element's seed."""

    def __init__(self, shipment: Shipment) -> None:
        self._shipment = shipment
        self.unpacks, self.is_automatic = shipment.unpacks, shipment.is_automatic
        self._guarded = _errstate.applied(shipment.pitfalls.guard(shipment.call))
        self._held = Reads(shipment.call).generators
        self._generators: dict[str, Generator] = {}
        self._calls = 0
        self._drawn: str | None = None

    def _call(self, *args: Any) -> Any:
        return _fusion.realize(self._guarded(*args))

    def _observed_call(self, *args: Any) -> Any:
        self._calls += 1
        if self._calls > _OBSERVED_CALLS:
            return self._call(*args)
        observation = Observation(self._generators)
        try:
            return self._call(*args)
        finally:
            self._drawn = self._drawn or min(observation.end()[0], default=None)

    def begin(self, seeds: list[int]) -> Callable[..., Any]:
        """What to call for each element of a piece."""
        _fusion.install()
        self._generators = _drawing.within_reach(self._held)
        return _drawing.seeded(self._observed_call, self._generators.values(), seeds)

    def end(self) -> str | None:
        """A generator that the calls were seen to draw from."""
        return self._drawn

    def fusion(self) -> bytes:
        """What this worker has fused so far, for `describe_fusion`."""
        report = _fusion.report()
        return pickle.dumps(report) if report != _fusion.Report() else b""


class Automatic(Loaded):
    """For one that the engine sent, whose calls must be as they would have been in the parent."""

    def __init__(self, shipment: Shipment) -> None:
        super().__init__(shipment)
        self._state, self._glance = self._fingerprint(), Glance(shipment.call)
        self._before: dict[str, bytes] = {}
        self._next_check = 0.0

    def _fingerprint(self) -> str | None:
        return fingerprint(self._shipment.call, is_automatic=True)

    def begin(self, seeds: list[int]) -> Callable[..., Any]:
        _fusion.install()
        if _drawing.TORCH in self._shipment.seeded:
            __import__("torch")
        others = _drawing.within_reach()
        seeded = [others.pop(name) for name in self._shipment.seeded]
        self._generators = others
        self._before = _drawing.states_of(others)
        return _drawing.seeded(self._call, seeded, seeds) if seeded else self._call

    def end(self) -> None:
        after = _drawing.states_of(self._generators)
        if drawn := [name for name, state in after.items() if state != self._before[name]]:
            raise NotHereError(f"it draws from {drawn[0]}")
        if (cuda := sys.modules.get("torch.cuda")) and cuda.is_initialized():
            raise NotHereError("it uses a GPU")
        start = time.perf_counter()
        if start >= self._next_check or not self._glance.is_unchanged():
            if self._fingerprint() != self._state:
                raise NotHereError("its calls were seen to change what it holds")
            self._glance = Glance(self._shipment.call)
            self._next_check = start + (time.perf_counter() - start) / _SHARE_FOR_CHECKS
