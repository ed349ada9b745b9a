"""Python's lists of numbers, traced. The engine holds one as an array, whatever its length.

Joining, repeating and slicing keep the trace free of the length. For anything else the list is
taken apart into its items, which keeps the trace to lists of that length.
"""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle
from headrace._compiler.tracing import arrays, scalars
from headrace._compiler.tracing.scalars import kind_of
from headrace._compiler.tracing.traced import (
    NUMBER_KINDS,
    Recorder,
    Traced,
    examples,
    is_list,
    varies,
)

_GROWING = ("append", "extend")


def _array(rec: Recorder, items: Any, like: Traced | None = None) -> Any:
    """A flat list of Python's numbers of one type as an array, or `None` for any other list."""
    array: Any
    if is_list(items):
        array = items.as_kind(np.ndarray) if items.ndim == 1 else None
    elif type(items) is not list or len(kinds := set(map(kind_of, items))) > 1:
        return None
    elif not items:
        array = None if like is None else np.empty(0, like.dtype)
    elif kinds <= set(NUMBER_KINDS.values()):
        array = arrays.call(rec, np.array, np.array, [items], {})
    else:
        return None
    if array is None or array.dtype not in NUMBER_KINDS:
        return None
    return array if like is None or array.dtype == like.dtype else None


def _numpy(rec: Recorder, function: Any, *args: Any) -> Any:
    return arrays.call(rec, function, function, list(args), {})


def from_array(rec: Recorder, array: Traced) -> Traced | None:
    """`array.tolist()`, if it is flat and Python's numbers hold its items."""
    dtype = {"b": bool, "i": np.int64, "u": np.int64, "f": np.float64}.get(array.dtype.kind)
    if array.ndim != 1 or dtype is None or not np.can_cast(array.dtype, dtype):
        return None
    return arrays.astype(rec, array, dtype).as_kind(list)


def join(rec: Recorder, first: Any, second: Any) -> Any:
    """`first + second`, of which one is traced."""
    examples(first) + examples(second)
    like = first if is_list(first) else second
    parts = [_array(rec, part, like) for part in (first, second)]
    if any(part is None for part in parts):
        return [*first, *second]
    return _numpy(rec, np.concatenate, parts).as_kind(list)


def repeat(rec: Recorder, items: Any, count: Any) -> Any:
    """`items * count`."""
    examples(items) * examples(count)
    array = _array(rec, items) if scalars.is_number(count) else None
    if array is None:
        return list(items) * operator.index(count)
    count = scalars.call(rec, int, [count]) if type(count) is Traced else int(count)
    return _numpy(rec, np.tile, array, scalars.extreme(rec, max, [count, 0])).as_kind(list)


def get_item(rec: Recorder, items: Traced, index: Any) -> Any:
    examples(items)[examples(index)]
    if kind_of(index) is bool or (type(index) is slice and items.ndim > 1):
        return list(items)[index]
    found = arrays.get_item(rec, items.as_kind(np.ndarray), index)
    found = found.as_kind(list if found.ndim else NUMBER_KINDS[items.dtype])
    # Writing into an inner list would change the outer one.
    found.is_read_only = items.ndim > 1
    return found


def reduce(rec: Recorder, function: Any, items: Traced) -> Any:
    """`sum`, `min` or `max` of integers, or `None` for other lists."""
    if items.ndim != 1 or items.dtype != np.int64:
        return None
    function(items.example)
    array = items.as_kind(np.ndarray)
    if function is sum:
        size = _numpy(rec, np.sum, _numpy(rec, np.abs, arrays.astype(rec, array, np.float64)))
        rec.require(arrays.operate(rec, operator.lt, [size, 2.0**62]), "a sum is large")
    return _numpy(rec, {sum: np.sum, min: np.min, max: np.max}[function], array).as_kind(int)


def replace(rec: Recorder, target: Traced, contents: Any) -> Traced:
    """Gives a list new contents, as all who hold it then see."""
    array = _array(rec, contents) if target.ndim == 1 and not target.is_read_only else None
    if array is None:
        raise Obstacle("it changes a list that is nested, or into one of mixed types", OWN_MAP)
    target.become(array.as_kind(list))
    target.dtype = array.dtype
    return target


def change(rec: Recorder, target: Traced, function: Any, *args: Any, **kwargs: Any) -> Any:
    """Calls a function that changes a list."""
    items = list(target)
    result = function(items, *args, **kwargs)
    replace(rec, target, items)
    return result


def call_method(rec: Recorder, items: Traced, name: str, args: list[Any], kwargs: Any) -> Any:
    if name == "copy" and items.ndim == 1:
        return items.as_kind(list)
    if name in _GROWING and len(args) == 1 and not kwargs:
        more = args if name == "append" else args[0] if is_list(args[0]) else list(args[0])
        replace(rec, items, join(rec, items, more))
        return None
    if name == "insert" and len(args) == 2 and not varies(args[0]) and args[0] == 0:
        replace(rec, items, join(rec, args[1:], items))
        return None
    if name in ("copy", "count", "index"):
        return getattr(list(items), name)(*args, **kwargs)
    return change(rec, items, getattr(list, name), *args, **kwargs)
