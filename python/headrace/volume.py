"""Cropping, flipping and resizing in three dimensions.

A volume has the shape `(depth, height, width)` or `(depth, height, width, channels)`. With
`masks=`, a function returns `(volume, masks)`. The masks are one array, or a tuple or dict of
them, whose first three axes are the volume's. They are never blended.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._kernel import apply
from headrace.image._types import Array, Method

__all__ = ["center_crop", "crop", "flip", "random_crop", "random_flip", "resize"]


def crop(
    volume: Array,
    offset: Sequence[int],
    size: Sequence[int],
    *,
    masks: Any = None,
    pad_if_needed: bool = False,
    fill: float = 0.0,
    mask_fill: float = 0.0,
) -> Any:
    """The box of `size` whose first voxel is at `offset`.

    A box that leaves the volume is an error, unless `pad_if_needed` is true. Then the volume gets
    `fill` there and its masks `mask_fill`, and the offset may be negative.
    """
    return apply(
        "volume_crop",
        volume,
        masks,
        offset=offset,
        size=size,
        pad_if_needed=pad_if_needed,
        fill=fill,
        mask_fill=mask_fill,
    )


def center_crop(
    volume: Array,
    size: Sequence[int],
    *,
    masks: Any = None,
    pad_if_needed: bool = False,
    fill: float = 0.0,
    mask_fill: float = 0.0,
) -> Any:
    """`crop` in the middle. Of an odd margin, the larger part comes last."""
    return apply(
        "volume_center_crop",
        volume,
        masks,
        size=size,
        pad_if_needed=pad_if_needed,
        fill=fill,
        mask_fill=mask_fill,
    )


def random_crop(
    volume: Array,
    size: Sequence[int],
    *,
    masks: Any = None,
    pad_if_needed: bool = False,
    fill: float = 0.0,
    mask_fill: float = 0.0,
    seed: int | None = None,
) -> Any:
    """`crop` at a random place. Along an axis that is padded, all of the volume is kept."""
    return apply(
        "volume_random_crop",
        volume,
        masks,
        size=size,
        pad_if_needed=pad_if_needed,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
    )


def flip(volume: Array, axes: int | Sequence[int], *, masks: Any = None) -> Any:
    """Reverses `axes`, of which 0 is the depth, 1 the height and 2 the width."""
    return apply("volume_flip", volume, masks, axes=axes)


def random_flip(
    volume: Array,
    axes: int | Sequence[int] = (0, 1, 2),
    p: float = 0.5,
    *,
    masks: Any = None,
    seed: int | None = None,
) -> Any:
    """Reverses each of `axes` with the probability `p`, drawn apart for each."""
    return apply("volume_random_flip", volume, masks, axes=axes, p=p, seed=seed)


def resize(
    volume: Array,
    size: Sequence[int],
    method: Method = "bilinear",
    *,
    masks: Any = None,
    antialias: bool = True,
) -> Any:
    """The volume at `size`, in its own dtype. Masks take their nearest voxel.

    The methods are those of `hr.image.resize`, along all three axes. With `antialias=False`, the
    default is PyTorch's `trilinear`.
    """
    return apply("volume_resize", volume, masks, size=size, method=method, antialias=antialias)
