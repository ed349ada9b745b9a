"""A shallow snapshot of attributes, globals and containers, which takes microseconds to check."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

MOST_ITEMS = 256
"""Of a longer container only the length is watched, and of a longer array nothing."""
_PLAIN = (int, float, str, bytes, bool)


class Binding(NamedTuple):
    """A name that may be assigned. One that is missing reads as `None`."""

    label: str
    get: Callable[[Any], Any]
    put: Callable[[Any, Any], Any] | None
    key: Any


def new_attributes(label: str, scope: dict[str, Any]) -> Binding:
    """Reads as the name of the newest attribute, once any has been added."""

    def remove(count: int, _: None) -> None:
        while len(scope) > count:
            scope.popitem()

    def newest(count: int) -> str | None:
        return next(reversed(scope)) if len(scope) > count else None

    return Binding(f"{label}.", newest, remove, len(scope))


class Holder(NamedTuple):
    """A container, array or tensor whose contents may change."""

    label: str
    value: Any


class Change(NamedTuple):
    label: str
    is_opening: bool
    """Whether only names that were `None` or missing changed, as when a file is first opened."""


def _marker(value: Any) -> Callable[[Any], Any]:
    """A function of `value` that gives something else once its contents have changed."""
    if isinstance(value, np.ndarray):
        return np.ndarray.tobytes
    if hasattr(type(value), "_version"):
        return operator.attrgetter("_version")
    if len(value) > MOST_ITEMS:
        return len
    if isinstance(value, dict):
        return lambda items: (*map(id, dict.keys(items)), *map(id, dict.values(items)))
    return lambda items: tuple(map(id, items))


def _is_same(old: Any, new: Any) -> bool:
    if type(old) is tuple is type(new) and len(old) == len(new) <= MOST_ITEMS:
        return all(map(_is_same, old, new))
    return old is new or (type(old) is type(new) and type(old) in _PLAIN and old == new)


class Watch:
    def __init__(self, bindings: Iterable[Binding], holders: Iterable[Holder]) -> None:
        self._bindings, self._holders = list(bindings), list(holders)
        self._getters = [binding.get for binding in self._bindings]
        self._keys = [binding.key for binding in self._bindings]
        self._values = self._read()
        self._markers = [functools.partial(_marker(x), x) for _, x in self._holders]
        self._marks = list(map(operator.call, self._markers))
        # The copies also keep the items alive, so that no other object takes their ids.
        self._copies = [
            (dict(x) if isinstance(x, dict) else list(x)) if isinstance(mark, tuple) else None
            for (_, x), mark in zip(self._holders, self._marks, strict=True)
        ]

    def _read(self) -> list[Any]:
        return list(map(operator.call, self._getters, self._keys))

    def change(self) -> Change | None:
        """What has changed since the snapshot."""
        marks, values = list(map(operator.call, self._markers)), self._read()
        if marks != self._marks:
            pairs = zip(self._holders, marks, self._marks, strict=True)
            return Change(next(holder.label for holder, new, old in pairs if new != old), False)
        if all(map(operator.is_, values, self._values)):
            return None
        changes = [
            Change(binding.label + new if binding.label[-1] == "." else binding.label, old is None)
            for binding, old, new in zip(self._bindings, self._values, values, strict=True)
            if not _is_same(old, new)
        ]
        return min(changes, key=lambda change: change.is_opening, default=None)

    def undo_openings(self) -> None:
        """Puts back `None` where that was, and removes new attributes."""
        for binding, old, new in zip(self._bindings, self._values, self._read(), strict=True):
            if old is None and new is not None and binding.put:
                binding.put(binding.key, None)

    def undo(self) -> None:
        """Puts back the values of names, and the contents of short containers."""
        for binding, old, new in zip(self._bindings, self._values, self._read(), strict=True):
            if old is not new and binding.put:
                binding.put(binding.key, old)
        for (_, x), copy, marker, mark in zip(
            self._holders, self._copies, self._markers, self._marks, strict=True
        ):
            if copy is not None and marker() != mark:
                x.clear()
                (x.update if isinstance(x, (dict, set)) else x.extend)(copy)
