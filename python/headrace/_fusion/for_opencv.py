"""Rules for OpenCV.

Its own resizing and warping are as quick as any, so they stay. Decoding is deferred until then,
and so covers only the part that they read.
"""

import os
import sys
from types import FrameType
from typing import Any

import cv2

from headrace._native import Picture

from .arrays import DeferredArray, is_bytes, same_arrays
from .pending import realize
from .receivers import RECEIVERS, takes_stand_in
from .registry import MODE, Function, Rule, patch
from .reporting import note_stop

_REVERSED, _REPEATED = (2, 1, 0), (0, 0, 0)
_IMREAD_COLOR_RGB = 256


def _decode(data: bytes, flags: int) -> Any:
    picture, upright = Picture.open(data)  # type: ignore[misc]
    is_grey, unchanged = picture.shape[2] == 1, flags == cv2.IMREAD_UNCHANGED
    if not (upright or unchanged or flags & cv2.IMREAD_IGNORE_ORIENTATION):
        return None
    flags = flags if unchanged else flags & ~cv2.IMREAD_IGNORE_ORIENTATION
    if is_grey and flags in (cv2.IMREAD_UNCHANGED, cv2.IMREAD_GRAYSCALE):
        return DeferredArray(picture, rank=2)
    if flags not in (cv2.IMREAD_UNCHANGED, cv2.IMREAD_COLOR, _IMREAD_COLOR_RGB):
        return None
    if is_grey or flags != _IMREAD_COLOR_RGB:
        picture = picture.pick(_REPEATED if is_grey else _REVERSED)
    return DeferredArray(picture)


def _imread(filename: Any, flags: int = cv2.IMREAD_COLOR) -> Any:
    if not os.fspath(filename).lower().endswith((".jpg", ".jpeg", ".png")):
        return None
    with open(filename, "rb", buffering=0) as file:
        return _decode(file.read(), flags)


def _imdecode(buf: Any, flags: int) -> Any:
    return _decode(buf.tobytes(), flags) if buf.dtype == "uint8" and buf.ndim == 1 else None


def _flags(_: Any = None, flags: int | None = None, **__: Any) -> Any:
    return flags


@patch(cv2, "imread", "imdecode")
def _decoding(original: Function) -> Function:
    name = original.__name__
    fused = _imread if name == "imread" else _imdecode
    checked = Rule(f"cv2.{name}", fused, same_arrays, _flags).around(original)

    def decode(*args: Any, **kwargs: Any) -> Any:
        image = checked(*args, **kwargs)
        caller: FrameType = sys._getframe(1)
        if type(image) is not DeferredArray or takes_stand_in(caller):
            return image
        note_stop(f"what {caller.f_code.co_qualname} does with the result of cv2.{name}")
        return image._realize()

    return decode


def _reading(original: Function) -> Function:
    """Lets a function that only reads its first argument take stand-ins."""

    def call(*args: Any, **kwargs: Any) -> Any:
        if args and type(args[0]) is DeferredArray and not MODE.plain:
            args = (args[0]._read(), *args[1:])
        return original(*realize(args), **realize(kwargs))

    return call


def _convert_colour(src: Any, code: int) -> Any:
    if not is_bytes(src):
        return None
    if code == cv2.COLOR_BGR2RGB and src.shape[2:] == (3,):
        return DeferredArray(src._picture.pick(_REVERSED))
    if code == cv2.COLOR_GRAY2RGB and src.ndim == 2:
        return DeferredArray(src._picture.pick(_REPEATED))
    return None


def _flip(src: Any, flipCode: int) -> Any:
    if not is_bytes(src) or src.shape[2:] == (1,):
        return None
    return DeferredArray(src._picture.orient(False, flipCode <= 0, flipCode != 0), src.ndim)


@patch(cv2, "cvtColor", "flip")
def _deferring(original: Function) -> Function:
    name = original.__name__
    fused = _convert_colour if name == "cvtColor" else _flip
    call = Rule(f"cv2.{name}", fused, same_arrays).around(_reading(original))
    RECEIVERS[call] = True
    return call


@patch(cv2, "resize", "warpAffine", "warpPerspective", "copyMakeBorder", "GaussianBlur", "LUT")
def _computing(original: Function) -> Function:
    call = _reading(original)
    RECEIVERS[call] = False
    return call
