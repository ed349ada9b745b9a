"""The users' code behind `from_generator` and `from_source`."""

from __future__ import annotations

import base64
import contextlib
import functools
import itertools
import operator
import weakref
import zlib
from collections.abc import Callable, Iterable, Iterator
from types import GeneratorType
from typing import Any

import numpy as np

from headrace import _drawing
from headrace._dataset.stateful import Snapshot, Tracked, holder_among
from headrace._errors import PipelineError
from headrace._function import Function, name_of
from headrace._spec import conform

_generators_read: weakref.WeakSet[Any] = weakref.WeakSet()
_ledgers: weakref.WeakKeyDictionary[Any, dict[Any, Any]] = weakref.WeakKeyDictionary()
_MOST_LEDGERS = 16


class _Running:
    """One pass. Its thread holds it only weakly, and gets the iterator back if it is freed.

    Attributes:
        saved: What a state must keep for the source to give this pass again.
        tracked: Present if the source has a `state_dict`.
    """

    def __init__(
        self,
        owners: set[_Running],
        elements: Iterator[Any],
        saved: Any,
        tracked: Tracked | None,
        hand_back: Callable[..., Any],
    ) -> None:
        self.elements, self.saved, self._hand_back = elements, saved, hand_back
        self.tracked, self._owners = tracked, weakref.ref(owners)
        for other in [it.tracked for it in list(owners) if it.tracked]:
            if tracked and other.holder is tracked.holder:
                other.is_alone = tracked.is_alone = False
        owners.add(self)

    def end(self) -> None:
        del self.elements
        (self._owners() or set()).discard(self)

    def __del__(self) -> None:
        if hasattr(self, "elements"):
            self._hand_back(self.elements)


class Start(Function):
    """Starts each pass over a generator."""

    len: int | None = None

    def __init__(self, generator: Callable[..., Iterable[Any]], args: tuple[Any, ...], spec: Any):
        super().__init__(functools.partial(generator, *args), processes=0, name=name_of(generator))
        self._generator, self._args, self.spec = generator, args, spec
        self._running: set[_Running] = set()

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_running": set()}

    def split_off_draws(self) -> None:
        return None

    def share_ledger(self, fresh: Any) -> Any:
        """The record of passes that all datasets over this function and these arguments share."""
        is_plain = all(isinstance(arg, str | bytes | int | float) for arg in self._args)
        owner = getattr(self._generator, "__self__", self._generator)
        with contextlib.suppress(TypeError):
            known = _ledgers.setdefault(owner, {})
            if is_plain and len(known) < _MOST_LEDGERS:
                return known.setdefault((self.name, self._args), fresh)
        return fresh

    def begin(self, saved: Any, start: Snapshot | None, hand_back: Callable[..., Any]) -> _Running:
        elements, saved = self._open(saved)
        holder = holder_among(elements, getattr(self._generator, "__self__", None))
        tracked = None if holder is None or self.len is not None else Tracked(holder)
        if tracked:
            elements = tracked.read(elements, self.call, start)
        elif start:
            elements = itertools.islice(elements, start[0], None)
        if self.spec is not None:
            elements = _checked(elements, self.spec, start[0] if start else 0)
        return _Running(self._running, iter(elements), saved, tracked, hand_back)

    def _open(self, saved: Any) -> tuple[Iterable[Any], Any]:
        elements = self.call()
        if isinstance(elements, GeneratorType):
            if elements in _generators_read:
                elements = _rest_of(elements)
            else:
                _generators_read.add(elements)
        return elements, None


def _checked(elements: Iterable[Any], spec: Any, first: int) -> Iterator[Any]:
    for index, element in enumerate(elements, first):
        yield conform(element, spec, f"from_generator: element {index}")


def _rest_of(generator: Iterator[Any]) -> Iterator[Any]:
    """An endless generator may serve many passes. The end of any other would be a false one."""
    for element in generator:  # noqa: UP028 (`yield from` would close it with this pass)
        yield element
    raise PipelineError(
        "from_generator: the function returned a generator that an earlier pass, or a look such "
        "as element_spec, had read from, so elements are missing. Make a new one in each call."
    )


class Sampling(Start):
    """Starts each pass over a sampler. A state keeps the generators that its order came from."""

    def __init__(self, sampler: Iterable[Any]) -> None:
        super().__init__(sampler.__iter__, (), None)
        self.name = type(sampler).__name__
        self.len = len(sampler) if hasattr(sampler, "__len__") else None  # type: ignore[arg-type]

    def _open(self, saved: Any) -> tuple[Iterable[Any], Any]:
        if self.len is None:
            return super()._open(saved)
        generators = _drawing.within_reach(self.effects().reads.generators)
        before = _drawing.states_of(generators)
        earlier = {
            name: zlib.decompress(base64.b64decode(it)) for name, it in (saved or {}).items()
        }
        for name in earlier.keys() & generators.keys():
            generators[name].set(earlier[name])
        start = _drawing.states_of(generators)
        indices = list(self.call())
        after = _drawing.states_of(generators)
        # The program goes on with its global generators from where it had them.
        for name in earlier.keys() & _drawing.global_generators().keys():
            generators[name].set(before[name])
        if len(indices) != self.len:
            raise PipelineError(
                f"from_source: {self.name} gave {len(indices)} indices, but its length was "
                f"{self.len}. Build the dataset again when the sampler's length changes."
            )
        return indices, saved or {
            name: base64.b64encode(zlib.compress(state)).decode()
            for name, state in start.items()
            if state != after[name]
        }


class _Item:
    def __init__(self, source: Any) -> None:
        self.source = source

    def __call__(self, index: Any) -> Any:
        return self.source[operator.index(index) if isinstance(index, np.integer) else index]


class Items(Function):
    """Gives the items of a source."""

    is_source = True

    def __init__(self, source: Any, num_parallel_calls: int | None, processes: int | None) -> None:
        super().__init__(
            _Item(source),
            num_parallel_calls=num_parallel_calls,
            processes=processes,
            unpacks=False,
            name=f"{type(source).__name__}.__getitem__",
        )
        self._source = source
        self._witness: str | None = None

    def _bare_call(self) -> Callable[..., Any]:
        """The engine hands it Python's integers, which saves each item a frame."""
        return functools.partial(operator.getitem, self._source)

    def refresh(self, in_passing: bool = False) -> Any:
        self._witness = None
        return super().refresh(in_passing)

    def witness(self) -> str | None:
        from headrace._compiler.analysis.columns import columns_digest

        if self._witness is None:
            self._witness = columns_digest(self._source, self.effects().written)
        return self._witness
