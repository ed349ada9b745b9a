"""Made-up pictures for the image tests, and ways to compare them."""

import io

import numpy as np
from PIL import Image

from headrace import image as im

#: The geometric functions, with arguments that suit an image of 60 by 90.
GEOMETRY = {
    "resize": ((50, 130),),
    "resize_with_pad": (100, 100),
    "random_resized_crop": (70,),
    "central_crop": (0.5,),
    "resize_with_crop_or_pad": (40, 120),
    "crop_to_bounding_box": (20, 30, 35, 40),
    "pad_to_bounding_box": (3, 9, 70, 100),
    "random_crop": ((30, 40),),
    "flip_left_right": (),
    "flip_up_down": (),
    "random_flip_left_right": (),
    "random_flip_up_down": (),
    "rot90": (3,),
    "transpose": (),
    "affine": (20, (3, -2), 0.7, (5, -5)),
    "random_affine": (30, (0.02, 0.02), (0.5, 0.7), 5),
    "random_rotation": ((85, 95),),
    "rand_augment": (1, 3),
    "center_crop": ((41, 100),),
    "perspective": (),
    "elastic": (40, 6),
    "trivial_augment": (),
    "auto_augment": (),
    "coarse_dropout": (2, 3, 3),
}


def photo(height, width, channels=3, noise=10, seed=0):
    """Smooth patches of colour under some noise."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(256, size=(channels, height // 12 + 2, width // 12 + 2), dtype=np.uint8)
    planes = [Image.fromarray(plane).resize((width, height), Image.BICUBIC) for plane in coarse]
    grain = rng.integers(-noise, noise + 1, size=(height, width, channels))
    return (np.stack(planes, axis=-1) + grain).clip(0, 255).astype(np.uint8)


def encoded(pixels, format, mode=None, **options):
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)
    file = io.BytesIO()
    (image.convert(mode) if mode else image).save(file, format, **options)
    return file.getvalue()


def by_torchvision(function, pixels, *args, **options):
    import torch

    tensor = torch.from_numpy(pixels).permute(2, 0, 1)
    return function(tensor, *args, **options).permute(1, 2, 0).numpy()


def levels(a, b):
    """The differences, in steps of 1/255 of white."""
    assert (a.dtype, a.shape) == (b.dtype, b.shape)
    return np.abs(a.astype(float) - b) * (1 if a.dtype == np.uint8 else 255)


def dull(dtype=np.uint8, channels=3):
    return im.convert_image_dtype((photo(53, 83, channels) * 0.8 + 20).astype(np.uint8), dtype)
