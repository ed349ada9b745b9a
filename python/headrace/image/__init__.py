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

from headrace.image._affine import affine, random_affine, random_rotation
from headrace.image._augment import cutmix, mixup, rand_augment, random_erasing
from headrace.image._colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    autocontrast,
    color_jitter,
    equalize,
    grayscale_to_rgb,
    per_image_standardization,
    posterize,
    random_brightness,
    random_contrast,
    random_grayscale,
    random_hue,
    random_saturation,
    rgb_to_grayscale,
    solarize,
)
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
    "adjust_brightness",
    "adjust_contrast",
    "adjust_gamma",
    "adjust_hue",
    "adjust_saturation",
    "adjust_sharpness",
    "affine",
    "autocontrast",
    "central_crop",
    "color_jitter",
    "convert_image_dtype",
    "crop_to_bounding_box",
    "cutmix",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "encode_jpeg",
    "encode_png",
    "equalize",
    "flip_left_right",
    "flip_up_down",
    "grayscale_to_rgb",
    "mixup",
    "normalize",
    "pad_to_bounding_box",
    "per_image_standardization",
    "posterize",
    "rand_augment",
    "random_affine",
    "random_brightness",
    "random_contrast",
    "random_crop",
    "random_erasing",
    "random_flip_left_right",
    "random_flip_up_down",
    "random_grayscale",
    "random_hue",
    "random_resized_crop",
    "random_rotation",
    "random_saturation",
    "resize",
    "resize_with_crop_or_pad",
    "resize_with_pad",
    "rgb_to_grayscale",
    "rot90",
    "solarize",
    "transpose",
]
