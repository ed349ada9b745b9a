"""The image libraries that a Python loader can call. Each is imported on first use."""

import random
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from benchmarks import workloads as w
from benchmarks.loaders.cropping import Box, random_box
from benchmarks.workloads import Array

_SIZE = (w.CROP, w.CROP)


class Decoder(NamedTuple):
    """Each function writes a file's RGB bytes into the array that it is given."""

    random_crop: Callable[[str, Array], None]
    png: Callable[[str, Array], None]
    library: str


def _coin() -> bool:
    return random.random() < 0.5


def _box_for(path: str) -> Box:
    with Image.open(path) as header:
        return random_box(*header.size)


def _pillow_crop(path: str, out: Array) -> None:
    with Image.open(path) as file:
        box = random_box(*file.size)
        file.draft("RGB", (file.width // box.reduction, file.height // box.reduction))
        left, top, width, height = box.reduced(box.reduction)
        image = file if file.mode == "RGB" else file.convert("RGB")
        image = image.resize(
            _SIZE, Image.Resampling.BILINEAR, (left, top, left + width, top + height)
        )
    out[...] = image.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if _coin() else image


def _pillow_png(path: str, out: Array) -> None:
    with Image.open(path) as image:
        out[...] = image


def _opencv_crop(path: str, out: Array) -> None:
    import cv2

    box = _box_for(path)
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    flags |= {1: 0, 2: 16, 4: 32, 8: 64}[box.reduction]  # IMREAD_REDUCED_*, less their BGR bit
    image = np.asarray(cv2.imdecode(np.fromfile(path, np.uint8), flags))
    left, top, width, height = box.reduced(box.reduction)
    # Only INTER_AREA antialiases, and only shrinking needs it.
    method = cv2.INTER_AREA if max(width, height) > w.CROP else cv2.INTER_LINEAR
    cv2.resize(image[top : top + height, left : left + width], _SIZE, out, interpolation=method)
    if _coin():
        cv2.flip(out, 1, out)


def _opencv_png(path: str, out: Array) -> None:
    import cv2

    out[...] = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR_RGB)


def _torchvision_crop(path: str, out: Array) -> None:
    from torchvision import io
    from torchvision.transforms.v2 import functional

    image = io.decode_image(path, io.ImageReadMode.RGB)
    left, top, width, height = random_box(image.shape[2], image.shape[1])
    image = functional.resized_crop(image, top, left, height, width, _SIZE, antialias=True)
    out[...] = (image.flip(-1) if _coin() else image).permute(1, 2, 0).numpy()


def _torchvision_png(path: str, out: Array) -> None:
    from torchvision import io

    out[...] = io.decode_image(path).permute(1, 2, 0).numpy()


def _ffmpeg_crop(path: str, out: Array) -> None:
    import spdl.io

    box = _box_for(path)
    left, top, width, height = box.reduced(box.reduction)
    steps = f"crop={width}:{height}:{left}:{top},scale={w.CROP}:{w.CROP}:flags=bilinear"
    steps += ",hflip" * _coin() + ",format=pix_fmts=rgb24"
    options = {"lowres": str(box.reduction.bit_length() - 1)}
    config = spdl.io.decode_config(decoder_options=options)
    out[...] = spdl.io.to_numpy(spdl.io.load_image(path, filter_desc=steps, decode_config=config))


def _ffmpeg_png(path: str, out: Array) -> None:
    import spdl.io

    out[...] = spdl.io.to_numpy(spdl.io.load_image(path, filter_desc=None))


warnings.filterwarnings("ignore", "The image decoding and encoding capabilities of TorchVision")

DECODERS = {
    "pillow": Decoder(_pillow_crop, _pillow_png, "PIL.Image"),
    "opencv": Decoder(_opencv_crop, _opencv_png, "cv2"),
    "torchvision": Decoder(_torchvision_crop, _torchvision_png, "torchvision.transforms.v2"),
    "ffmpeg": Decoder(_ffmpeg_crop, _ffmpeg_png, "spdl.io"),
}
