"""Augmentations that regularise a model."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal, Unpack

from headrace._kernel import apply
from headrace.image._targets import TargetOptions, targets
from headrace.image._types import Amount, Array, Interval, Moved, PerChannel, Sampling


def rand_augment(
    image: Array,
    num_ops: int = 2,
    magnitude: float = 9,
    num_magnitude_bins: int = 31,
    *,
    magnitude_std: float = 0,
    prob: float | None = None,
    increasing: bool | None = None,
    config: str | None = None,
    method: Sampling = "nearest",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Applies `num_ops` of torchvision's fourteen RandAugment operations to each image.

    `magnitude` is from 0 to `num_magnitude_bins - 1`. It is quickest on uint8, before `normalize`.

    Args:
        magnitude_std: The deviation of noise that is added to each operation's magnitude.
        prob: The probability of each operation. It is 1, or 0.5 with timm's operations.
        increasing: `True` or `False` takes timm's fifteen operations, with a `magnitude` out of 10.
            With `True` they all grow stronger with it, as with timm's `inc1`.
        config: timm's string, such as `"rand-m9-mstd0.5-inc1"`, in place of the numbers.
    """
    return apply(
        "rand_augment",
        image,
        *targets(masks, boxes, keypoints, **options),
        num_ops=num_ops,
        magnitude=magnitude,
        num_magnitude_bins=num_magnitude_bins,
        magnitude_std=magnitude_std,
        prob=prob,
        increasing=increasing,
        config=config,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )


def trivial_augment(
    image: Array,
    num_magnitude_bins: int = 31,
    *,
    method: Sampling = "nearest",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Applies one random operation at a random strength, as torchvision's `TrivialAugmentWide`."""
    return apply(
        "trivial_augment",
        image,
        *targets(masks, boxes, keypoints, **options),
        num_magnitude_bins=num_magnitude_bins,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )


def auto_augment(
    image: Array,
    policy: Literal["imagenet", "cifar10", "svhn"] = "imagenet",
    *,
    method: Sampling = "nearest",
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Applies a random pair of operations from the policy, as torchvision's `AutoAugment`."""
    return apply(
        "auto_augment",
        image,
        *targets(masks, boxes, keypoints, **options),
        policy=policy,
        method=method,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
        per_image=per_image,
    )


def coarse_dropout(
    image: Array,
    num_holes_range: int | tuple[int, int] = (1, 2),
    hole_height_range: Amount = (0.1, 0.2),
    hole_width_range: Amount = (0.1, 0.2),
    *,
    fill: PerChannel | Literal["random"] = 0,
    mask_fill: float | None = None,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Paints rectangles over the image with probability `p`, as Albumentations's `CoarseDropout`.

    A range of sides that ends at 1 or below is in shares of the image's side, and any other is in
    pixels. Masks are painted only if `mask_fill` is given. What is painted over counts as out of
    view, for keypoints and for a box's visibility.
    """
    return apply(
        "coarse_dropout",
        image,
        *targets(masks, boxes, keypoints, **options),
        num_holes_range=num_holes_range,
        hole_height_range=hole_height_range,
        hole_width_range=hole_width_range,
        fill=fill,
        mask_fill=mask_fill,
        p=p,
        seed=seed,
        per_image=per_image,
    )


def random_erasing(
    image: Array,
    p: float = 0.5,
    scale: Interval = (0.02, 0.33),
    ratio: Interval = (0.3, 3.3),
    value: PerChannel | Literal["random"] = 0,
    *,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Paints a rectangle over each image with probability `p`.

    `scale` bounds its share of the area, and `ratio` its height over its width. The value
    `"random"` is noise: standard normal for floats, and uniform for integers.
    """
    return apply(
        "random_erasing",
        image,
        p=p,
        scale=scale,
        ratio=ratio,
        value=value,
        seed=seed,
        per_image=per_image,
    )


def _parts(values: Array) -> Array:
    """A list as a tuple, since a kernel would be given one array for it."""
    return tuple(values) if isinstance(values, list) else values


def mosaic(
    images: Array,
    size: int | Sequence[int],
    center_range: Interval = (0.25, 0.75),
    *,
    fill: PerChannel = 0,
    mask_fill: float = 0,
    seed: int | None = None,
    masks: Array = None,
    boxes: Array = None,
    keypoints: Array = None,
    **options: Unpack[TargetOptions],
) -> Moved:
    """Joins four images at a random point of a canvas of `size`, as YOLO does.

    They go top left, top right, bottom left and bottom right. None is scaled, and what does not fit
    is cut off. `center_range` bounds the point, in shares of each side. All the frames of four
    clips are joined at one point.

    `masks`, `boxes` and `keypoints` each hold four arrays, one for each image. Boxes, keypoints and
    masks of shape `(n, height, width)` come back concatenated in that order, so concatenate the
    labels too. Any other masks are joined like the images.
    """
    given = targets(_parts(masks), _parts(boxes), _parts(keypoints), **options)
    return apply(
        "mosaic",
        _parts(images),
        *given,
        size=size,
        center_range=center_range,
        fill=fill,
        mask_fill=mask_fill,
        seed=seed,
    )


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
