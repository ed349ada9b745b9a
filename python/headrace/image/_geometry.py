"""Resizing, cropping, padding and flipping. The package's docstring covers the targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Unpack

from numpy.typing import DTypeLike

from headrace._kernel import apply
from headrace.image._targets import TargetOptions, targets
from headrace.image._types import Array, Interval, Method, Moved, PerChannel


def resize(
    image: Array,
    size: int | Sequence[int] | None = None,
    method: Method = "bilinear",
    preserve_aspect_ratio: bool = False,
    antialias: bool = True,
    *,
    shorter: int | None = None,
    longer: int | None = None,
    dtype: DTypeLike | None = None,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Resizes to `(height, width)`, or so that the shorter side is `size` if that is one number.

    In place of `size`, `shorter` or `longer` sets that side and keeps the proportions. With both,
    `longer` is a limit, like torchvision's `max_size`.

    It antialiases and keeps the dtype, unlike TensorFlow's. With `dtype`, the values are cast and
    not scaled: `dtype=np.float32` takes uint8 to unrounded numbers from 0 to 255. With
    `preserve_aspect_ratio`, the result is the largest that fits in `size`.
    """
    return apply(
        "resize",
        image,
        *targets(masks, boxes, keypoints, **options),
        size=size,
        shorter=shorter,
        longer=longer,
        method=method,
        preserve_aspect_ratio=preserve_aspect_ratio,
        antialias=antialias,
        dtype=dtype,
    )


def resize_with_pad(
    image: Array,
    target_height: int,
    target_width: int,
    method: Method = "bilinear",
    antialias: bool = True,
    *,
    fill: PerChannel = 0,
    mask_fill: float = 0,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Resizes to fit the target without distortion, and pads the rest evenly with `fill`."""
    return apply(
        "resize_with_pad",
        image,
        *targets(masks, boxes, keypoints, **options),
        target_height=target_height,
        target_width=target_width,
        method=method,
        antialias=antialias,
        fill=fill,
        mask_fill=mask_fill,
    )


def random_resized_crop(
    image: Array,
    size: int | Sequence[int],
    scale: Interval = (0.08, 1.0),
    ratio: Interval = (3 / 4, 4 / 3),
    *,
    method: Method = "bilinear",
    antialias: bool = True,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Resizes a random part of the image to `size`, drawing the part as torchvision does.

    `scale` bounds the part's share of the area, and `ratio` its width over its height. Of a JPEG
    that was decoded in the same function, only that part is decoded.
    """
    return apply(
        "random_resized_crop",
        image,
        *targets(masks, boxes, keypoints, **options),
        size=size,
        scale=scale,
        ratio=ratio,
        method=method,
        antialias=antialias,
        seed=seed,
        per_image=per_image,
    )


def central_crop(
    image: Array,
    central_fraction: float,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Keeps this fraction of the height and of the width, about the centre."""
    return apply(
        "central_crop",
        image,
        *targets(masks, boxes, keypoints, **options),
        central_fraction=central_fraction,
    )


def center_crop(
    image: Array,
    size: int | Sequence[int],
    *,
    fill: PerChannel = 0,
    mask_fill: float = 0,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Keeps the middle `(height, width)`, or a square, with torchvision's rounding.

    An image that is too small is padded with `fill`.
    """
    return apply(
        "center_crop",
        image,
        *targets(masks, boxes, keypoints, **options),
        size=size,
        fill=fill,
        mask_fill=mask_fill,
    )


def resize_with_crop_or_pad(
    image: Array,
    target_height: int,
    target_width: int,
    *,
    fill: PerChannel = 0,
    mask_fill: float = 0,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Crops or pads about the centre to the target size. Nothing is scaled."""
    return apply(
        "resize_with_crop_or_pad",
        image,
        *targets(masks, boxes, keypoints, **options),
        target_height=target_height,
        target_width=target_width,
        fill=fill,
        mask_fill=mask_fill,
    )


def crop_to_bounding_box(
    image: Array,
    offset_height: int,
    offset_width: int,
    target_height: int,
    target_width: int,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Cuts out the given rectangle, which must lie within the image."""
    return apply(
        "crop_to_bounding_box",
        image,
        *targets(masks, boxes, keypoints, **options),
        offset_height=offset_height,
        offset_width=offset_width,
        target_height=target_height,
        target_width=target_width,
    )


def pad_to_bounding_box(
    image: Array,
    offset_height: int,
    offset_width: int,
    target_height: int,
    target_width: int,
    *,
    fill: PerChannel = 0,
    mask_fill: float = 0,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Puts the image at the given offset on a canvas of `fill`."""
    return apply(
        "pad_to_bounding_box",
        image,
        *targets(masks, boxes, keypoints, **options),
        offset_height=offset_height,
        offset_width=offset_width,
        target_height=target_height,
        target_width=target_width,
        fill=fill,
        mask_fill=mask_fill,
    )


def random_crop(
    value: Array,
    size: Sequence[int],
    seed: int | None = None,
    *,
    per_image: bool = False,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Cuts an array of shape `size` from a random place in an array of any rank.

    There is one offset, so images that are stacked are all cut alike. A `size` of two numbers is
    taken as height and width, and the other axes are kept whole. With `per_image`, each image of
    a batch has its own top and left.
    """
    return apply(
        "random_crop",
        value,
        *targets(masks, boxes, keypoints, **options),
        size=size,
        seed=seed,
        per_image=per_image,
    )


def flip_left_right(
    image: Array,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Mirrors the image."""
    return apply("flip_left_right", image, *targets(masks, boxes, keypoints, **options))


def flip_up_down(
    image: Array,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Reverses the rows."""
    return apply("flip_up_down", image, *targets(masks, boxes, keypoints, **options))


def random_flip_left_right(
    image: Array,
    seed: int | None = None,
    *,
    p: float = 0.5,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Mirrors each image with probability `p`."""
    return apply(
        "random_flip_left_right",
        image,
        *targets(masks, boxes, keypoints, **options),
        seed=seed,
        per_image=per_image,
        p=p,
    )


def random_flip_up_down(
    image: Array,
    seed: int | None = None,
    *,
    p: float = 0.5,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Reverses the rows of each image with probability `p`."""
    return apply(
        "random_flip_up_down",
        image,
        *targets(masks, boxes, keypoints, **options),
        seed=seed,
        per_image=per_image,
        p=p,
    )


def rot90(
    image: Array,
    k: int = 1,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Turns the image anticlockwise by `k` quarter turns."""
    return apply("rot90", image, *targets(masks, boxes, keypoints, **options), k=k)


def transpose(
    image: Array,
    *,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Exchanges height and width."""
    return apply("transpose_image", image, *targets(masks, boxes, keypoints, **options))
