"""Rules for `tf.image`, and for decoding images."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace import image as ours
from headrace._compiler.tensorflow_rules.rule import needs, rule, sizes, tensor

_JPEG_LEVELS = 3
"""TensorFlow's default DCT is a quick approximation of the one that headrace uses."""


def _decode(contents: Any, channels: Any, dtype: Any = np.uint8) -> Any:
    return ours.decode_image(contents, channels or None, dtype, apply_exif_orientation=False)


@rule("io.decode_jpeg", levels=_JPEG_LEVELS)
def _decode_jpeg(
    contents: Any, channels: int = 0, *, dct_method: str = "", name: Any = None
) -> Any:
    return _decode(contents, channels)


@rule("io.decode_png io.decode_bmp", levels=_JPEG_LEVELS)
def _decode_png(contents: Any, channels: int = 0, dtype: Any = np.uint8, name: Any = None) -> Any:
    return _decode(contents, channels, dtype)


@rule("io.decode_image", levels=_JPEG_LEVELS)
def _decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = np.uint8,
    name: Any = None,
    expand_animations: bool = True,
) -> Any:
    if expand_animations:
        is_still = not tensor(contents).startswith((b"GIF", b"RIFF"))
        needs(is_still, "a GIF or WebP, unless expand_animations=False")
    return _decode(contents, channels, dtype)


@rule("image.convert_image_dtype")
def _convert_image_dtype(image: Any, dtype: Any, saturate: bool = False, name: Any = None) -> Any:
    return ours.convert_image_dtype(image, dtype)


@rule("image.resize", levels=1)
def _resize(
    images: Any,
    size: Any,
    method: Any = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = False,
    name: Any = None,
) -> Any:
    dtype = None if method == "nearest" else np.float32
    return ours.resize(images, sizes(size), method, preserve_aspect_ratio, antialias, dtype=dtype)


@rule("image.resize_with_pad", levels=1)
def _resize_with_pad(
    image: Any,
    target_height: Any,
    target_width: Any,
    method: Any = "bilinear",
    antialias: bool = False,
) -> Any:
    image = image if method == "nearest" else image.astype(np.float32)
    return ours.resize_with_pad(image, target_height, target_width, method, antialias)


@rule("image.rot90")
def _rot90(image: Any, k: Any = 1, name: Any = None) -> Any:
    return ours.rot90(image, k)


@rule("image.random_crop", draws=True)
def _random_crop(value: Any, size: Any, seed: int | None = None, name: Any = None) -> Any:
    return ours.random_crop(value, sizes(size), seed)


def _same(function: Callable[..., Any], /, *args: Any, name: Any = None, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


_MOVING = """central_crop crop_to_bounding_box flip_left_right flip_up_down grayscale_to_rgb
    pad_to_bounding_box per_image_standardization resize_with_crop_or_pad transpose"""
_COLOURING = """adjust_brightness adjust_contrast adjust_gamma adjust_hue adjust_saturation
    rgb_to_grayscale"""
_DRAWING = """random_brightness random_contrast random_flip_left_right random_flip_up_down
    random_hue random_saturation"""
for _names, _draws, _levels in ((_MOVING, False, 0), (_COLOURING, False, 1), (_DRAWING, True, 0)):
    for _name in _names.split():
        rule(f"image.{_name}", _draws, _levels)(functools.partial(_same, getattr(ours, _name)))
