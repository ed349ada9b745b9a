"""What the stand-ins for arrays and tensors share."""

import copy
import operator
import weakref
from collections import UserDict
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from headrace import _native
from headrace._native import Picture

from .registry import MODE
from .reporting import note_stop

_MOST_TABLES = 64
_MAPPINGS, _SEQUENCES = (dict, UserDict), (list, tuple)
#: A longer list that starts with one of these is taken to hold nothing else.
_SHORT, _SCALARS = 16, (int, float, str, np.generic)
#: The stand-ins of this batch, and of the one before.
_recent: list[weakref.ref[Any]] = []
_earlier: list[weakref.ref[Any]] = []


class Table:
    """What each of a byte's levels has become, as an image of 256 by 1 pixels.

    A function that treats each item alone is run on this by the library itself, once.
    """

    def __init__(self, image: Any, items: np.ndarray[Any, Any]) -> None:
        """`items` are the same numbers with the shape `(channels, 256)`."""
        self.image = image
        self.native = _native.Table(np.ascontiguousarray(items))
        self._next: dict[Hashable, Table] = {}

    def then(self, key: Hashable, make: Callable[[Any], "Table"]) -> "Table":
        """The table after a function. `key` holds the function and all its other arguments."""
        table = self._next.get(key)
        if table is None:
            if len(self._next) == _MOST_TABLES:
                self._next.clear()
            table = self._next[key] = make(self.image)
        return table


class StandIn:
    """An array that is computed when it is first touched, and from then on stands for that one.

    A view is computed from its base, so that a write to either shows in both.
    """

    _picture: Picture
    _table: Table | None = None
    _real: Any = None
    _base: "StandIn | None" = None
    _cut: Callable[[Any], Any]
    _has_views = False

    def _compute(self) -> Any:
        raise NotImplementedError

    def _native_table(self) -> _native.Table | None:
        return self._table.native if self._table else None

    def _is_pending(self) -> bool:
        return self._real is None and (self._base is None or self._base._is_pending())

    def _view_of(self, base: "StandIn", cut: Callable[[Any], Any]) -> Any:
        self._base, self._cut, base._has_views = base, cut, True
        return self

    def _realize(self, call: str | None = None) -> Any:
        """The real array. `call` is what needs it, unless it is the end of the work."""
        if self._real is None:
            if call and not MODE.plain and self._is_pending():
                note_stop(call)
            base = self._base
            self._real = self._compute() if base is None else self._cut(base._realize())
            del self._picture
        return self._real


def watch(stand_in: Any) -> None:
    _recent.append(weakref.ref(stand_in))


def settle() -> None:
    """Called between batches. Computes the pictures that have outlived two, as in a cache.

    Left lazy, each would hold all that it was made from, and be made again at every use.
    """
    for reference in _earlier:
        if picture := getattr(reference(), "__dict__", {}).get("_picture"):
            picture.keep()
    _earlier[:] = [reference for reference in _recent if reference() is not None]
    _recent.clear()


def realize(value: Any, call: str | None = None) -> Any:
    """The value with real arrays in place of stand-ins. What holds none is returned itself."""
    kind = type(value)
    if issubclass(kind, StandIn):
        return value._realize(call)
    if issubclass(kind, _MAPPINGS):
        changed = {k: new for k, old in value.items() if (new := realize(old, call)) is not old}
        if changed:
            value = copy.copy(value)
            for key, new in changed.items():
                value[key] = new
    elif issubclass(kind, _SEQUENCES):
        if len(value) > _SHORT and isinstance(value[0], _SCALARS):
            return value
        items = [realize(item, call) for item in value]
        if any(map(operator.is_not, items, value)):
            if kind in (list, tuple):
                return kind(items)
            if hasattr(kind, "_make"):
                return kind._make(items)
    return value


def span(index: Any, size: int) -> tuple[int, int, bool]:
    """A slice's first position, its length, and whether it runs backwards. Raises for any other."""
    positions = range(size)[index]
    if type(index) is not slice or not positions or abs(positions.step) != 1:
        raise LookupError(index)
    return min(positions[0], positions[-1]), len(positions), positions.step < 0


def cut(picture: Picture, rows: Any, columns: Any) -> Picture:
    """The part that two slices select."""
    (top, height, up_down), (left, width, left_right) = map(span, (rows, columns), picture.shape)
    return picture.crop((top, left), (height, width), b"").orient(False, up_down, left_right)


def full_index(index: Any, rank: int) -> tuple[Any, ...]:
    """The index with one entry for each axis."""
    index = index if type(index) is tuple else (index,)
    at = next((i for i, entry in enumerate(index) if entry is ...), len(index))
    before, after = index[:at], index[at + 1 :]
    if len(before) + len(after) > rank:
        raise LookupError(index)
    return (*before, *[slice(None)] * (rank - len(before) - len(after)), *after)
