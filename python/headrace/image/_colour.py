"""Changes of colour. They keep the dtype, and amounts are on the scale where white is 1.

A function that TensorFlow has means the same here, and like it does not clip floats. The others
follow torchvision: they take floats to be from 0 to 1, and refuse ones that clearly are not.
"""

from __future__ import annotations

from headrace._kernel import apply
from headrace.image._types import Amount, Array, Spread


def adjust_brightness(image: Array, delta: float) -> Array:
    """Adds `delta` to every item."""
    return apply("adjust_brightness", image, delta=delta)


def adjust_contrast(image: Array, contrast_factor: float) -> Array:
    """Scales each channel's distance from its own mean."""
    return apply("adjust_contrast", image, contrast_factor=contrast_factor)


def adjust_saturation(image: Array, saturation_factor: float) -> Array:
    """Scales the S of HSV."""
    return apply("adjust_saturation", image, saturation_factor=saturation_factor)


def adjust_hue(image: Array, delta: float) -> Array:
    """Turns the colour wheel by `delta` of a whole turn."""
    return apply("adjust_hue", image, delta=delta)


def adjust_gamma(image: Array, gamma: float = 1, gain: float = 1) -> Array:
    """Gives `gain * image ** gamma`."""
    return apply("adjust_gamma", image, gamma=gamma, gain=gain)


def adjust_sharpness(image: Array, sharpness_factor: float) -> Array:
    """Blurs at 0, changes nothing at 1, and sharpens above that."""
    return apply("adjust_sharpness", image, sharpness_factor=sharpness_factor)


def random_brightness(
    image: Array, max_delta: float, seed: int | None = None, *, per_image: bool = True
) -> Array:
    """`adjust_brightness` by up to `max_delta` either way."""
    return apply("random_brightness", image, max_delta=max_delta, seed=seed, per_image=per_image)


def random_contrast(
    image: Array, lower: float, upper: float, seed: int | None = None, *, per_image: bool = True
) -> Array:
    """`adjust_contrast` by a factor from `lower` to `upper`."""
    return apply("random_contrast", image, lower=lower, upper=upper, seed=seed, per_image=per_image)


def random_saturation(
    image: Array, lower: float, upper: float, seed: int | None = None, *, per_image: bool = True
) -> Array:
    """`adjust_saturation` by a factor from `lower` to `upper`."""
    return apply(
        "random_saturation", image, lower=lower, upper=upper, seed=seed, per_image=per_image
    )


def random_hue(
    image: Array, max_delta: float, seed: int | None = None, *, per_image: bool = True
) -> Array:
    """`adjust_hue` by up to `max_delta` either way, which is at most 0.5."""
    return apply("random_hue", image, max_delta=max_delta, seed=seed, per_image=per_image)


def color_jitter(
    image: Array,
    brightness: Spread = 0,
    contrast: Spread = 0,
    saturation: Spread = 0,
    hue: Spread = 0,
    *,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Makes torchvision's four changes in a random order, with probability `p`.

    The first three are factors: an interval, or how far from 1 they may be. `hue` is in whole
    turns: an interval, or the most to either side.
    """
    return apply(
        "color_jitter",
        image,
        brightness=brightness,
        contrast=contrast,
        saturation=saturation,
        hue=hue,
        p=p,
        seed=seed,
        per_image=per_image,
    )


def random_grayscale(
    image: Array, p: float = 0.1, *, seed: int | None = None, per_image: bool = True
) -> Array:
    """Makes each image grey with probability `p`, keeping its channels."""
    return apply("random_grayscale", image, p=p, seed=seed, per_image=per_image)


def posterize(image: Array, bits: int) -> Array:
    """Keeps the top `bits` bits of each item."""
    return apply("posterize", image, bits=bits)


def invert(image: Array) -> Array:
    """Takes each item from white."""
    return apply("invert", image)


def solarize(
    image: Array, threshold: float, *, p: float = 1, seed: int | None = None, per_image: bool = True
) -> Array:
    """Inverts the items from `threshold` up, with probability `p`.

    A `threshold` up to 1 is a share of white. One above 1 is a level of an integer image.
    """
    return apply("solarize", image, threshold=threshold, p=p, seed=seed, per_image=per_image)


def autocontrast(image: Array) -> Array:
    """Stretches each channel from black to white."""
    return apply("autocontrast", image)


def equalize(image: Array) -> Array:
    """Flattens each channel's histogram, at 256 levels."""
    return apply("equalize", image)


def clahe(
    image: Array,
    clip_limit: Amount = 4,
    tile_grid_size: int | tuple[int, int] = (8, 8),
    *,
    p: float = 1,
    seed: int | None = None,
    per_image: bool = True,
) -> Array:
    """Equalises each tile of a grid with a limit on its contrast, as OpenCV's CLAHE does.

    `tile_grid_size` counts the tiles along x and y. Of an RGB image, only the lightness changes.
    """
    return apply(
        "clahe",
        image,
        clip_limit=clip_limit,
        tile_grid_size=tile_grid_size,
        p=p,
        seed=seed,
        per_image=per_image,
    )


def rgb_to_grayscale(image: Array) -> Array:
    """Gives one channel of luma."""
    return apply("rgb_to_grayscale", image)


def grayscale_to_rgb(image: Array) -> Array:
    """Repeats a grey image's channel three times."""
    return apply("grayscale_to_rgb", image)


def per_image_standardization(image: Array) -> Array:
    """Gives float32 with a mean of 0 and a variance of 1 in each image."""
    return apply("per_image_standardization", image)
