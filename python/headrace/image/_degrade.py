"""Blur, noise and the artefacts of compression. Each is applied with probability `p`."""

from __future__ import annotations

from collections.abc import Sequence

from headrace._kernel import apply
from headrace.image._types import Amount, Array


def gaussian_blur(
    image: Array,
    kernel_size: int | Sequence[int] | None = None,
    sigma: Amount | None = None,
    *,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Blurs with a deviation of `sigma` pixels, which may be an interval to draw from.

    `kernel_size` is an odd width, or a width and a height. Left out, it reaches three deviations to
    each side. If only it is given, `sigma` follows from it as in torchvision and OpenCV. With
    neither, `sigma` is drawn from 0.1 to 2. The image is mirrored at its edges.
    """
    return apply(
        "gaussian_blur",
        image,
        kernel_size=kernel_size,
        sigma=sigma,
        p=p,
        seed=seed,
        per_image=per_image,
    )


def gaussian_noise(
    image: Array,
    mean: float = 0,
    sigma: Amount = 0.1,
    clip: bool = True,
    *,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Adds normal noise to each item, on the scale where white is 1.

    `sigma` may be an interval to draw from. `clip` keeps floats from 0 to 1, and integers always
    saturate.
    """
    return apply(
        "gaussian_noise",
        image,
        mean=mean,
        sigma=sigma,
        clip=clip,
        p=p,
        seed=seed,
        per_image=per_image,
    )


def jpeg_quality(
    image: Array,
    quality: int | tuple[int, int] = 75,
    *,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Encodes the image as a JPEG, and decodes it again.

    `quality` is from 1 to 100, or an interval to draw from.
    """
    return apply("jpeg_quality", image, quality=quality, p=p, seed=seed, per_image=per_image)
