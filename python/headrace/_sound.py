"""The sample rate of a sound, as Python's functions carry it."""

from __future__ import annotations

from typing import Any

import numpy as np

_SPLICING = {np.pad, np.concatenate, np.append}


class Sound(np.ndarray[Any, Any]):
    """An array that knows the sample rate of the sound that it was made of.

    Floats that NumPy computes from it keep the rate if they are as long, or are a slice, a padding
    or a concatenation. Anything else may have been resampled by hand.
    """

    _rate: int | None

    def __array_finalize__(self, source: Any) -> None:
        rate = rate_of(source)
        self._rate = rate if rate and max(source.shape) in self.shape else None

    def __getitem__(self, key: Any) -> Any:
        part = super().__getitem__(key)
        keys = key if isinstance(key, tuple) else (key,)
        skips = any(isinstance(k, slice) and k.step not in (None, 1) for k in keys)
        is_slice = not skips and np.may_share_memory(np.asarray(part), np.asarray(self))
        return self._passed_to(part, splices=is_slice)

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        plain = array.view(np.ndarray)
        return plain[()] if return_scalar else self._passed_to(plain, splices=False)

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        return self._passed_to(result, splices=func in _SPLICING)

    def _passed_to(self, result: Any, splices: bool) -> Any:
        if not (rate := rate_of(self)) or type(result) not in (np.ndarray, Sound):
            return result
        return as_sound(result, rate) if splices or max(self.shape) in result.shape else result

    def __reduce__(self) -> Any:
        return as_sound, (self.view(np.ndarray), rate_of(self))

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.__reduce__()

    def __repr__(self) -> str:
        return repr(self.view(np.ndarray))


def rate_of(value: Any) -> int | None:
    is_sound = isinstance(value, Sound) and value.ndim and value.dtype.kind == "f"
    return value._rate if is_sound else None


def as_sound(array: np.ndarray[Any, Any], rate: int | None) -> Any:
    """An array as a sound, if it is of floats."""
    if not (rate and array.ndim and array.dtype.kind == "f"):
        return array
    sound = array.view(Sound)
    sound._rate = rate
    return sound
