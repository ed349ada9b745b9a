"""Rotating, shearing and other warps. The package's docstring covers the targets."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Unpack

from headrace._kernel import apply
from headrace.image._targets import TargetOptions, targets
from headrace.image._types import Array, Interval, Moved, PerChannel, Sampling, Spread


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
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Shears, rotates and zooms the image about its centre, and then shifts it.

    `angle` is in degrees anticlockwise, `translate` in pixels right and down, and `shear` in
    degrees along x and y. With `expand`, the canvas changes size to hold the turned image.
    """
    return apply(
        "affine",
        image,
        *targets(masks, boxes, keypoints, **options),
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
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """`affine` with amounts drawn for each image.

    `degrees` and `shear` (along x) are intervals, or the most to either side. `translate` is the
    greatest shift as fractions of the width and the height.
    """
    return apply(
        "random_affine",
        image,
        *targets(masks, boxes, keypoints, **options),
        degrees=degrees,
        translate=translate,
        scale=scale,
        shear=shear,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )


def random_rotation(
    image: Array,
    degrees: Spread,
    *,
    method: Sampling = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Rotates each image by an angle from the interval `degrees`, or up to that either way."""
    return random_affine(
        image,
        masks=masks,
        boxes=boxes,
        keypoints=keypoints,
        degrees=degrees,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
        **options,
    )


def perspective(
    image: Array,
    startpoints: Sequence[Sequence[float]] | None = None,
    endpoints: Sequence[Sequence[float]] | None = None,
    *,
    distortion_scale: float = 0.5,
    p: float = 1,
    method: Sampling = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Shows the image from another angle, with probability `p`.

    The four `startpoints`, each `(x, y)`, go to the four `endpoints`. Without them, each corner is
    pulled inwards by up to `distortion_scale` of the way to the middle, as in torchvision's
    `RandomPerspective`.
    """
    return apply(
        "perspective",
        image,
        *targets(masks, boxes, keypoints, **options),
        startpoints=startpoints,
        endpoints=endpoints,
        distortion_scale=distortion_scale,
        p=p,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )


def elastic(
    image: Array,
    alpha: float = 50,
    sigma: float = 5,
    *,
    p: float = 1,
    method: Literal["bilinear", "nearest"] = "bilinear",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Shifts the pixels by smooth noise, with probability `p`, as torchvision's `ElasticTransform`.

    `alpha` is the strength of the noise, and `sigma` the deviation in pixels of its blur.
    """
    return apply(
        "elastic",
        image,
        *targets(masks, boxes, keypoints, **options),
        alpha=alpha,
        sigma=sigma,
        p=p,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )
