"""Prints a hash of each of many results that must not depend on the processor.

    python tests/support/fingerprints.py FOLDER [images arrays draws stored]

The first run fills the folder with input files, caches, indexes and states, and later runs read
those. Inputs are made with integers alone, since NumPy's floats may differ between processors.
"""

import hashlib
import itertools
import json
import logging
import os
import sys
from functools import partial
from pathlib import Path

import numpy as np

import headrace as hr
from headrace import image as im
from images import GEOMETRY

Dataset = hr.Dataset
COLOUR = {
    "adjust_brightness": (0.1,),
    "adjust_contrast": (1.3,),
    "adjust_gamma": (0.7,),
    "adjust_hue": (0.2,),
    "adjust_saturation": (1.4,),
    "adjust_sharpness": (1.7,),
    "autocontrast": (),
    "clahe": (),
    "color_jitter": (0.4, 0.4, 0.4, 0.1),
    "convert_image_dtype": (np.float16,),
    "equalize": (),
    "gaussian_blur": (5,),
    "gaussian_noise": (),
    "jpeg_quality": (),
    "normalize": ((0.4, 0.5, 0.6), (0.2, 0.3, 0.4)),
    "per_image_standardization": (),
    "random_erasing": (1,),
    "rgb_to_grayscale": (),
    "solarize": (0.5,),
}
#: These take only bytes.
BYTES_ONLY = {"auto_augment", "clahe", "equalize", "jpeg_quality"}
ARITHMETIC = {
    "scaled": lambda x: np.pad(x.astype(np.float32) / 255, 2),
    "centred": lambda x: x.astype(np.float32) / 127.5 - 1,
    "normalized": lambda x: (x.astype(np.float32) / 255 - 0.28) / 0.35,
    "halves": lambda x: x.astype(np.float16) / 3,
    "doubles": lambda x: x / 7,
    "integers": lambda x: (x.astype(np.int16) * 3 // 7, x // 3),
    "sums": lambda x: ((x / np.float32(7)).sum(0), (x / np.float32(7)).mean(), x.max(1)),
    "running": lambda x: np.cumsum(x / np.float32(7), 1),
    "gathered": lambda x: x[:, [5, 0, 3]],
    "exp": lambda x: np.exp(x / np.float32(50)),
    "log": lambda x: np.log1p(x.astype(np.float32) * x[::-1]),
    "tanh": lambda x: np.tanh((x.astype(np.float32) - x[::-1]) / 99),
    "sin": lambda x: np.sin(x.astype(np.float32) * x[::-1]),
    "power": lambda x: (x / np.float32(99)) ** (x[::-1] / np.float32(99)),
}
DRAWS = {"uniform": (-3, 5), "normal": (1, 2), "beta": (0.4, 0.7), "gamma": (0.3, 2)}


def noise(*shape):
    return np.random.default_rng(0).integers(256, size=shape, dtype=np.uint8)


def picture(height, width, channels=3):
    """Slopes of colour under some noise."""
    y, x, channel = np.ogrid[:height, :width, :channels]
    slopes = abs((y * (2 + channel) + x * (5 - channel)) % 400 - 200)
    return (slopes + noise(height, width, channels) // 8).astype(np.uint8)


def written_once(path, make):
    if not path.exists():
        path.write_bytes(make())
    return path.read_bytes()


def images(folder):
    pixels = np.stack([picture(60, 90), noise(60, 90, 3)])
    for name, arguments in (GEOMETRY | COLOUR).items():
        for batch in [pixels] if name in BYTES_ONLY else [pixels, pixels / np.float32(255)]:
            hr.set_seed(1)
            yield f"{name} of {batch.dtype}", getattr(im, name)(batch, *arguments)
    for method in ["nearest", "bilinear", "bicubic", "lanczos3", "area"]:
        for channels in [1, 3, 4]:
            resized = [im.resize(picture(70, 99, channels), size, method) for size in (23, 111)]
            yield f"{method} resize of {channels} channels", resized
    for encode in [im.encode_jpeg, im.encode_png]:
        name = encode.__name__
        yield name, encode(picture(250, 333))
        file = written_once(folder / name, partial(encode, picture(250, 333)))
        yield f"whole decoding after {name}", im.decode_image(file)
        crops = Dataset.from_tensors(file).repeat(8).map(training_crop, native=True, seed=1)
        yield f"crops after {name}", list(crops.batch(4))


def training_crop(file):
    image = im.random_flip_left_right(im.random_resized_crop(im.decode_image(file), 48))
    return im.normalize(image, (0.4, 0.5, 0.6), (0.2, 0.3, 0.4))


def arrays(_):
    source = Dataset.from_tensor_slices(noise(100, 19, 23))
    for name, function in ARITHMETIC.items():
        yield name, list(source.map(function, native=True).batch(50))


def draws(_):
    for name, parameters in DRAWS.items():
        for dtype in [np.float32, np.float64]:
            hr.set_seed(1)
            draw = getattr(hr.random, name)
            yield f"{name} of {dtype.__name__}", draw(*parameters, 50_000, dtype=dtype)
    yield "integer draws", [hr.random.integers(0, high, 5000) for high in (7, 10**17)]
    for name, options in [("plain", {}), ("weighted", {"weights": range(1, 5001)})]:
        yield f"{name} shuffle", list(Dataset.range(5000).shuffle(seed=1, **options).batch(5000))


def stored(folder):
    """Every operator's elements and state. It also opens what each earlier run has stored."""
    import harness

    logging.disable(logging.WARNING)
    earlier, own = [json.loads(path.read_text()) for path in folder.glob("states of *")], {}
    for name, makers in harness.CASES.items():
        for (number, make), indexed in itertools.product(enumerate(makers), [True, False]):
            label, inputs = f"{name} {number} {indexed=}", harness.Inputs(indexed, folder)
            iterator = iter(harness.build(make, inputs))
            first, own[label] = harness.read(iterator, 2), iterator.state_dict()
            rest = harness.read(iterator)
            yield f"elements of {label}", [first, rest]
            # These two depend on how far the threads had read ahead, so only resuming checks them.
            yield f"state of {label}", own[label] | {"steps": None, "place": None}
            for states in earlier:
                resumed = iter(harness.build(make, inputs, seed=None))
                resumed.load_state_dict(states[label])
                assert harness.read(resumed) == rest, label
    (folder / f"states of {os.getpid()}").write_text(json.dumps(own))
    samples = Dataset.from_tensor_slices({"bytes": noise(50, 99), "floats": noise(50, 99) / 7})
    samples.save(folder / f"saved by {os.getpid()}")
    for path in folder.glob("saved by *"):
        assert harness.read(Dataset.load(path), 50) == harness.read(samples, 50), path


def fingerprint(value):
    if isinstance(value, dict):
        value = sorted((key, fingerprint(item)) for key, item in value.items())
    elif isinstance(value, (np.ndarray, np.generic)):
        value = value.dtype.name, value.shape, value.tobytes()
    elif isinstance(value, (list, tuple)):
        value = list(map(fingerprint, value))
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    folder.mkdir(exist_ok=True)
    os.environ["HEADRACE_CACHE"] = str(folder / "indexes")
    parts = {part.__name__: part for part in (images, arrays, draws, stored)}
    for part in sys.argv[2:] or parts:
        for name, value in parts[part](folder):
            print(fingerprint(value), name)
