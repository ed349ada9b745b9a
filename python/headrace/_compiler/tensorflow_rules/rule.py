"""The registry of rules, and what they share."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])


class Rule(NamedTuple):
    """A stand-in for one of TensorFlow's functions.

    Attributes:
        draws: Whether it is random, so that only its dtype and rank can be compared.
        levels: By how much its result may differ on average, in 255ths of its range.
    """

    call: Callable[..., Any]
    draws: bool = False
    levels: float = 0


RULES: dict[str, Rule] = {}
"""By the function's path within the module `tensorflow`."""


def rule(names: str, draws: bool = False, levels: float = 0) -> Callable[[Function], Function]:
    def add(call: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), Rule(call, draws, levels)))
        return call

    return add


def needs(holds: Any, what: str) -> None:
    """Leaves the call to TensorFlow unless a condition holds."""
    if not holds:
        _decline(what)


def _decline(what: str) -> None:
    """Its argument is a constant, so it is called and not traced, and the error gets out."""
    raise NotImplementedError(f"this call has no native form: {what}")


def tensor(value: Any, dtype: Any = None) -> Any:
    """`tf.convert_to_tensor`, for which Python's numbers have 32 bits and text is `bytes`."""
    if isinstance(value, str):
        return value.encode()
    if isinstance(value, bytes):
        return value
    if dtype is not None and dtype is not bytes:
        return np.asarray(value, dtype)
    if isinstance(value, list | tuple):
        typed = [item for item in value if hasattr(item, "dtype")]
        if typed:
            return np.stack([np.asarray(item, typed[0].dtype) for item in value])
    array = np.asarray(value)
    if hasattr(value, "dtype") or array.dtype.kind not in "if":
        return array
    return np.asarray(value, np.int32 if array.dtype.kind == "i" else np.float32)


def alike(*values: Any) -> list[Any]:
    """Tensors of one dtype: that of the first which has one."""
    typed = [value for value in values if hasattr(value, "dtype")]
    dtype = typed[0].dtype if typed else tensor(values[0]).dtype
    return [np.asarray(value, dtype) for value in values]


def sizes(shape: Any) -> Any:
    """A shape or a list of axes, given as a list or a tensor, as a tuple of integers."""
    return tuple([int(size) for size in shape])


def axes(axis: Any) -> Any:
    if axis is None:
        return None
    return sizes(axis) if isinstance(axis, list | tuple) or np.ndim(axis) else int(axis)
