"""Made-up pictures for the image tests."""

import io

import numpy as np
from PIL import Image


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
