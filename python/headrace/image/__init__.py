"""Decoding and transforming images.

An image is an array of shape `(height, width, channels)`, with any leading axes, or a plain
`(height, width)`.

Random functions draw for each image, and once for all the frames of a clip. `per_image=False`
treats a plain array as a clip. Two calls with the same `seed` draw the same for one element.

Geometric functions also move these targets, and then return the tuple `(image, masks, boxes, kept,
keypoints)` less the parts that were not given:

- `masks`: an array with the image's height and width, or a tuple or dict of them. Masks are never
  blended, and get `mask_fill` where the image gets `fill`.
- `boxes`: an array of shape `(n, 4)`. It comes back with all its rows, cut to the image, and then
  `kept`, a bool for each box that remains. The others are zeros.
- `keypoints`: an array whose last axis is x, y and perhaps a visibility. A point that has a
  visibility becomes zeros once it is out of view.

Their `options` are:

- `box_format`: `xyxy` (the default), `yxyx`, `xywh` or `cxcywh`, or one of those after `rel_`.
- `min_size`, `min_area`: the least side and area, in the result's pixels, of a box that is kept.
- `min_visibility`: the least share of a box that this call must leave in view for it to be kept.
- `flip_pairs`: the positions of left and right keypoints, which a flip exchanges.
"""

from headrace.image._affine import affine, elastic, perspective, random_affine, random_rotation
from headrace.image._augment import (
    auto_augment,
    coarse_dropout,
    cutmix,
    mixup,
    mosaic,
    rand_augment,
    random_erasing,
    trivial_augment,
)
from headrace.image._colour import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    adjust_sharpness,
    autocontrast,
    clahe,
    color_jitter,
    equalize,
    grayscale_to_rgb,
    invert,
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
from headrace.image._degrade import gaussian_blur, gaussian_noise, jpeg_quality
from headrace.image._files import decode_image, decode_jpeg, decode_png, encode_jpeg, encode_png
from headrace.image._geometry import (
    center_crop,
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
    "auto_augment",
    "autocontrast",
    "center_crop",
    "central_crop",
    "clahe",
    "coarse_dropout",
    "color_jitter",
    "convert_image_dtype",
    "crop_to_bounding_box",
    "cutmix",
    "decode_image",
    "decode_jpeg",
    "decode_png",
    "elastic",
    "encode_jpeg",
    "encode_png",
    "equalize",
    "flip_left_right",
    "flip_up_down",
    "gaussian_blur",
    "gaussian_noise",
    "grayscale_to_rgb",
    "invert",
    "jpeg_quality",
    "mixup",
    "mosaic",
    "normalize",
    "pad_to_bounding_box",
    "per_image_standardization",
    "perspective",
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
    "trivial_augment",
]
