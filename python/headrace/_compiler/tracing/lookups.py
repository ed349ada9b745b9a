"""Looking things up in Python's lists, dicts and sets by a traced index or key."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._compiler.reading.captured import MISSING, is_array, is_atom
from headrace._compiler.reading.obstacle import OWN_MAP, Obstacle
from headrace._compiler.tracing.traced import NUMBERS, Recorder, Traced
from headrace._pitfalls import as_type_of

MOST_BRANCHES = 32
_INTEGERS = (int, np.integer, np.bool_)


def _type_of(item: Any) -> Any:
    """Equal for items that one trace can stand for, and `None` if there can be no such trace."""
    if is_array(item):
        return (item.dtype, item.ndim) if item.ndim and item.dtype.kind in "biuf" else None
    if type(item) is int:
        return int if -(2**63) <= item < 2**63 else None
    is_plain = type(item) in (*NUMBERS, str, bytes) or isinstance(
        item, np.integer | np.floating | np.character
    )
    return type(item) if is_plain else None


def pick(rec: Recorder, items: Sequence[Any], index: Traced) -> Any:
    """`items[index]`."""
    expected = items[index.example]
    kind = _type_of(expected)
    if kind is None or any(_type_of(item) != kind for item in items):
        if len(items) > MOST_BRANCHES:
            raise Obstacle(
                "it chooses among many items that are not all numbers, or all strings",
                "put them in an array, and index that",
            )
        return items[operator.index(index)]
    rec.watch(items)
    table = np.fromiter(items, object, len(items))
    found = rec.builtin({"pick": {}}, table, index)
    if is_array(expected):
        found.parent = expected
        return found
    return found.as_kind(kind)


def can_find(keys: Any, key: Traced) -> bool:
    is_text = issubclass(key.kind, str | bytes)
    kinds = (str, bytes, type(None), *_INTEGERS, *((float,) if is_text else ()))
    return (is_text or issubclass(key.kind, _INTEGERS)) and all(
        is_atom(item) and isinstance(item, kinds) for item in keys
    )


def find(rec: Recorder, keys: Any, key: Traced) -> Traced:
    """The position of the first of `keys` that equals `key`, or -1."""
    if not can_find(keys, key):
        raise Obstacle("it looks up a key that is not a string or an integer", OWN_MAP)

    def plain(item: Any) -> Any:
        item = item if key.dtype is not None else as_type_of(item, key.example)
        if isinstance(item, _INTEGERS) and key.dtype is not None:
            return int(item)
        if isinstance(item, bytes) and issubclass(key.kind, bytes):
            return list(item)
        if isinstance(item, str) and issubclass(key.kind, str):
            return str.__str__(item)
        return "" if key.dtype is not None else 0  # Of a type that no key will have.

    return rec.builtin({"find": [plain(item) for item in keys]}, key).as_kind(int)


def contains(rec: Recorder, keys: Any, key: Traced) -> Any:
    return rec.call(operator.ge, [find(rec, keys, key), 0], {})


def index_of(rec: Recorder, keys: Any, key: Traced) -> Traced:
    position = find(rec, keys, key)
    rec.require(rec.call(operator.ge, [position, 0], {}), "a key is missing")
    return position


def look_up(rec: Recorder, mapping: Any, key: Traced, default: Any = MISSING) -> Any:
    """`mapping[key]`, or `mapping.get(key, default)`."""
    values = list(mapping.values())
    if default is MISSING:
        return pick(rec, values, index_of(rec, mapping, key))
    position = find(rec, mapping, key)
    if values and _type_of(default) == _type_of(values[0]):
        return pick(rec, [*values, default], position)
    return pick(rec, values, position) if position >= 0 else default
