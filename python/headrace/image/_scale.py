"""Changes of dtype and range."""

from __future__ import annotations

from numpy.typing import DTypeLike

from headrace._kernel import apply
from headrace.image._types import Array, PerChannel


def convert_image_dtype(image: Array, dtype: DTypeLike, saturate: bool = True) -> Array:
    """Changes the dtype and keeps the brightness, with TensorFlow's arithmetic.

    White is 1 for floats and the largest value for integers. Values out of range always saturate;
    `saturate` is accepted for TensorFlow's sake.
    """
    return apply("convert_image_dtype", image, dtype=dtype)


def normalize(image: Array, mean: PerChannel, std: PerChannel) -> Array:
    """Gives `(image - mean) / std` as float32, after scaling an integer image to 0..1.

    So for integer images `mean` and `std` are on that scale, and a mean above 1 is refused.
    """
    return apply("normalize", image, mean=mean, std=std)
