"""Decoding and transforming images.

An image is an array of shape `(height, width, channels)`, with any leading axes, or a plain
`(height, width)`. Random functions draw for each image, and two calls with the same `seed` draw
the same for one element.

Geometric functions also move these, and then return a tuple:

- `masks`: an array with the image's height and width, or a tuple or dict of them. Masks are never
  blended, and get `mask_fill` where the image gets `fill`.
- `boxes`: an array of shape `(n, 4)` in `box_format`. It comes back with all its rows, cut to the
  image, and then `kept`, a bool for each box that is still in view.

So the result is `(image, masks)`, `(image, boxes, kept)` or `(image, masks, boxes, kept)`.
"""

from headrace.image._files import decode_image, decode_jpeg, decode_png, encode_jpeg, encode_png
from headrace.image._geometry import (
    central_crop,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    pad_to_bounding_box,
    random_crop,
    random_flip_left_right,
    random_flip_up_down,
    random_resized_crop,
    resize,
    resize_with_crop_or_pad,
    resize_with_pad,
    rot90,
    transpose,
)
from headrace.image._scale import convert_image_dtype, normalize

__all__ = [
    "central_crop",
    "convert_image_dtype",
    "crop_to_bounding_box",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "flip_left_right",
    "flip_up_down",
    "normalize",
    "pad_to_bounding_box",
    "random_crop",
    "random_flip_left_right",
    "random_flip_up_down",
    "random_resized_crop",
    "resize",
    "resize_with_crop_or_pad",
    "resize_with_pad",
    "rot90",
    "transpose",
]
