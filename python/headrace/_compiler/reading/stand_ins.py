"""Callables of the standard library that are written in C, as Python that can be followed.

This is analysed and traced as a user's own code is.
"""

from __future__ import annotations

import copy
import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np


def stand_in(function: Any) -> Callable[..., Any] | None:
    """A function that gives what `function` does, if there is one."""
    if function is copy.copy:
        return _copy
    if type(function) is operator.itemgetter:
        keys: Any = function.__reduce__()[1]
        if len(keys) == 1:
            return functools.partial(_item, keys[0])
        return functools.partial(_items, keys)
    if type(function) is operator.methodcaller:
        reduced: Any = function.__reduce__()
        maker, arguments = reduced[:2]
        if maker is operator.methodcaller:
            return functools.partial(_call_method, arguments[0], arguments[1:])
    return None


def _copy(value: Any, /) -> Any:
    """For data only: an object of the user's may copy itself in its own way."""
    return value.copy() if isinstance(value, (dict, list, np.ndarray)) else value


def _item(key: Any, container: Any, /) -> Any:
    return container[key]


def _items(keys: tuple[Any, ...], container: Any, /) -> Any:
    return tuple([container[key] for key in keys])


def _call_method(name: str, arguments: tuple[Any, ...], owner: Any, /) -> Any:
    return getattr(owner, name)(*arguments)
