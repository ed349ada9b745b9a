"""Rotating, shifting, zooming and shearing. The package's docstring covers masks and boxes."""

from __future__ import annotations

from headrace._kernel import apply
from headrace.image._types import Array, BoxFormat, Interval, Moved, PerChannel, Sampling, Spread


def affine(
    image: Array,
    angle: float = 0,
    translate: tuple[float, float] = (0, 0),
    scale: float = 1,
    shear: tuple[float, float] = (0, 0),
    *,
    expand: bool = False,
    method: Sampling = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    masks: Array = None,
    boxes: Array = None,
    box_format: BoxFormat = "xyxy",
) -> Moved:
    """Shears, rotates and zooms the image about its centre, and then shifts it.

    `angle` is in degrees anticlockwise, `translate` in pixels right and down, and `shear` in
    degrees along x and y. With `expand`, the canvas changes size to hold the turned image.
    """
    return apply(
        "affine",
        image,
        masks,
        boxes,
        box_format,
        angle=angle,
        translate=translate,
        scale=scale,
        shear=shear,
        expand=expand,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
    )


def random_affine(
    image: Array,
    degrees: Spread = 0,
    translate: tuple[float, float] = (0, 0),
    scale: Interval = (1, 1),
    shear: Spread = 0,
    *,
    method: Sampling = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    masks: Array = None,
    boxes: Array = None,
    box_format: BoxFormat = "xyxy",
) -> Moved:
    """`affine` with amounts drawn for each image.

    `degrees` and `shear` (along x) are intervals, or the most to either side. `translate` is the
    greatest shift as fractions of the width and the height.
    """
    return apply(
        "random_affine",
        image,
        masks,
        boxes,
        box_format,
        degrees=degrees,
        translate=translate,
        scale=scale,
        shear=shear,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
    )


def random_rotation(
    image: Array,
    degrees: Spread,
    *,
    method: Sampling = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    masks: Array = None,
    boxes: Array = None,
    box_format: BoxFormat = "xyxy",
) -> Moved:
    """Rotates each image by an angle from the interval `degrees`, or up to that either way."""
    return random_affine(
        image,
        masks=masks,
        boxes=boxes,
        box_format=box_format,
        degrees=degrees,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
    )
