"""Augmentations that regularise a classifier."""

from __future__ import annotations

from typing import Literal

from headrace._kernel import apply
from headrace.image._types import Array, BoxFormat, Interval, Moved, PerChannel, Sampling


def rand_augment(
    image: Array,
    num_ops: int = 2,
    magnitude: float = 9,
    num_magnitude_bins: int = 31,
    *,
    method: Sampling = "nearest",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    masks: Array = None,
    boxes: Array = None,
    box_format: BoxFormat = "xyxy",
) -> Moved:
    """Applies `num_ops` of torchvision's fourteen RandAugment operations to each image.

    `magnitude` is from 0 to `num_magnitude_bins - 1`. It is quickest on uint8, before `normalize`.
    """
    return apply(
        "rand_augment",
        image,
        masks,
        boxes,
        box_format,
        num_ops=num_ops,
        magnitude=magnitude,
        num_magnitude_bins=num_magnitude_bins,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
    )


def random_erasing(
    image: Array,
    p: float = 0.5,
    scale: Interval = (0.02, 0.33),
    ratio: Interval = (0.3, 3.3),
    value: PerChannel | Literal["random"] = 0,
    *,
    seed: int | None = None,
) -> Array:
    """Paints a rectangle over each image with probability `p`.

    `scale` bounds its share of the area, and `ratio` its height over its width. The value
    `"random"` is noise: standard normal for floats, and uniform for integers.
    """
    return apply("random_erasing", image, p=p, scale=scale, ratio=ratio, value=value, seed=seed)


def mixup(
    images: Array,
    labels: Array,
    alpha: float = 1,
    *,
    num_classes: int | None = None,
    p: float = 1,
    seed: int | None = None,
) -> tuple[Array, Array]:
    """Blends each image of a batch, and its label, with the one before it.

    Each image is mixed with probability `p`, and draws its own share from Beta(alpha, alpha).
    Labels are floats with a row for each image, or class numbers if `num_classes` is given.
    They come back as float32.
    """
    return apply("mixup", images, labels, alpha=alpha, num_classes=num_classes, p=p, seed=seed)


def cutmix(
    images: Array,
    labels: Array,
    alpha: float = 1,
    *,
    num_classes: int | None = None,
    p: float = 1,
    seed: int | None = None,
) -> tuple[Array, Array]:
    """Pastes over each image of a batch a rectangle of the one before it.

    The labels are blended by the areas. The arguments are those of `mixup`.
    """
    return apply("cutmix", images, labels, alpha=alpha, num_classes=num_classes, p=p, seed=seed)
