"""The mark of a clip, as Python's functions see it."""

from __future__ import annotations

from typing import Any

import numpy as np

AXES = 4
"""Frames, height, width and channels. Any axes before these make a batch of clips."""


class Clip(np.ndarray[Any, Any]):
    """An array of a video's frames, which the random functions of `hr.image` treat alike.

    Whatever NumPy computes from a clip is a clip, as long as it has four axes or more.
    """

    def __getitem__(self, key: Any) -> Any:
        return as_clip_if_fit(super().__getitem__(key))

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array.view(np.ndarray)[()] if return_scalar else as_clip_if_fit(array)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        if type(result) in (list, tuple):
            return type(result)(map(as_clip_if_fit, result))
        return as_clip_if_fit(result)


def is_clip(value: Any) -> bool:
    return isinstance(value, Clip) and value.ndim >= AXES


def as_clip_if_fit(value: Any) -> Any:
    """An array as a clip if it has enough axes, and else as a plain one."""
    if type(value) not in (np.ndarray, Clip):
        return value
    wanted = Clip if value.ndim >= AXES else np.ndarray
    return value if type(value) is wanted else value.view(wanted)
