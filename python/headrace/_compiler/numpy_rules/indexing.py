"""Rules for reading and assigning by index."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from headrace._compiler.numpy_rules.operands import (
    Emit,
    Inputs,
    Rule,
    axis_of,
    convert,
    convert_item,
    dtype_of,
    example,
    flat,
    movable,
    rank,
)

ALL = slice(None)


def _is_basic(emit: Emit, item: Any) -> bool:
    """Whether the item is a slice, a new axis or an ellipsis."""
    return not emit.is_traced(item) and (item is None or item is ... or isinstance(item, slice))


def _is_mask(emit: Emit, item: Any) -> bool:
    return not _is_basic(emit, item) and dtype_of(emit, item).kind == "b"


def _is_array(emit: Emit, item: Any) -> bool:
    return not _is_basic(emit, item) and rank(emit, item) > 0


def _items(emit: Emit, index: Any) -> list[Any]:
    items = list(index) if not emit.is_traced(index) and isinstance(index, tuple) else [index]
    if any(_is_mask(emit, item) and rank(emit, item) == 0 for item in items):
        raise NotImplementedError("a single bool as an index is not native; use `if` or `int()`")
    return items


def _without_ellipsis(emit: Emit, items: list[Any], ndim: int) -> list[Any]:
    taking = [item for item in items if item is not None and item is not ...]
    rest = ndim - sum(rank(emit, item) if _is_mask(emit, item) else 1 for item in taking)
    return [part for item in items for part in ([ALL] * rest if item is ... else [item])]


def _basic(emit: Emit, kernel: str, arrays: list[Any], items: list[Any]) -> Any:
    inputs = Inputs(emit, *arrays)

    def encode(item: Any) -> Any:
        if item is None:
            return "new_axis"
        if not _is_basic(emit, item):
            return {"at": inputs.integer(item)}
        bounds = (item.start, item.stop, item.step)
        return {"slice": [None if bound is None else inputs.integer(bound) for bound in bounds]}

    return inputs.emit(kernel, index=[encode(item) for item in items])


def sliced(emit: Emit, array: Any, items: list[Any]) -> Any:
    """`array[*items]`, for integers, slices and `None`."""
    return _basic(emit, "index", [array], items)


def _indices(emit: Emit, item: Any) -> Any:
    # An empty list has no dtype of its own.
    return convert(emit, item, np.int64 if dtype_of(emit, item).kind == "f" else None)


def _advanced(emit: Emit, array: Any, written: list[Any]) -> Any:
    """Indexing in which some items are arrays. Integers then count as arrays too."""
    marks = [at for at, item in enumerate(written) if not _is_basic(emit, item)]
    are_neighbours = marks[-1] - marks[0] == len(marks) - 1
    items = _without_ellipsis(emit, written, rank(emit, array))
    axes = [at for at, item in enumerate(items) if not _is_basic(emit, item)]
    first = items[axes[0]]
    has_mask = any(_is_mask(emit, items[at]) for at in axes)
    if has_mask and sum(_is_array(emit, items[at]) for at in axes) > 1:
        raise NotImplementedError("a mask beside another index array is not native; index twice")
    if has_mask and len(axes) > 1:
        return _masked_beside_integers(emit, array, items, are_neighbours)
    width = rank(emit, first) if has_mask else 1
    slices = [x for item in items for x in ([item] if _is_basic(emit, item) else [ALL] * width)]
    if any(item is not ALL for item in slices):
        array = sliced(emit, array, slices)
    if has_mask:
        return emit("compress", array, convert(emit, first), axis=axes[0])
    if not are_neighbours:
        rest = [axis for axis in range(rank(emit, array)) if axis not in axes]
        array = emit("transpose", array, axes=axes + rest)
    indices = [_indices(emit, items[at]) for at in axes]
    return emit("gather", array, *indices, axis=axes[0] if are_neighbours else 0)


def _masked_beside_integers(emit: Emit, array: Any, items: list[Any], are_neighbours: bool) -> Any:
    at = next(at for at, item in enumerate(items) if _is_mask(emit, item))
    axis = sum(_is_basic(emit, item) for item in items[:at])
    array = sliced(emit, array, [*items[:at], *[ALL] * rank(emit, items[at]), *items[at + 1 :]])
    kept = emit("compress", array, convert(emit, items[at]), axis=axis)
    if are_neighbours:
        return kept
    rest = [other for other in range(rank(emit, kept)) if other != axis]
    return emit("transpose", kept, axes=[axis, *rest])


def _needs_gather(emit: Emit, items: list[Any]) -> bool:
    # A lone computed index, as in `table[label]`, is gathered so that a column takes one call.
    is_lookup = len(items) == 1 and emit.is_traced(items[0])
    return is_lookup or any(_is_array(emit, item) for item in items)


def _getitem(emit: Emit, result: Any, array: Any, index: Any) -> Any:
    if not isinstance(example(emit, array), (np.ndarray, np.generic)):
        raise NotImplementedError("only arrays are indexed natively; use `np.array` on it first")
    array, items = movable(emit, array), _items(emit, index)
    if _needs_gather(emit, items):
        return _advanced(emit, array, items)
    return sliced(emit, array, _without_ellipsis(emit, items, rank(emit, array)))


def _setitem(emit: Emit, result: Any, array: Any, index: Any, value: Any) -> Any:
    array, items = convert(emit, array), _items(emit, index)
    value = convert_item(emit, value, dtype_of(emit, array))
    if len(items) == 1 and _is_mask(emit, items[0]) and rank(emit, value) == 0:
        return emit("fill_masked", array, convert(emit, items[0]), value)
    is_lookup = _needs_gather(emit, items) and rank(emit, array) == 1
    if is_lookup or any(_is_array(emit, item) for item in items):
        return emit("put", array, _advanced(emit, emit("positions", array), items), value)
    items = _without_ellipsis(emit, items, rank(emit, array))
    return _basic(emit, "assign", [array, value], items)


def _take(emit: Emit, result: Any, a: Any, indices: Any, axis: Any = None) -> Any:
    a = movable(emit, a)
    if axis is None:
        a, axis = flat(emit, a), 0
    return emit("gather", a, _indices(emit, indices), axis=axis_of(emit, axis, rank(emit, a)))


RULES: dict[object, Rule] = {
    operator.getitem: _getitem,
    operator.setitem: _setitem,
    np.take: _take,
    "take": _take,
}
