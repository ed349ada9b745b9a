"""The stand-in for a Pillow image.

It is a real `Image` with a picture in place of its memory. Pillow reaches that memory only through
the property `im`, which computes it, so whatever has no rule still works.
"""

import functools
import io
from typing import Any

import numpy as np
from PIL import Image, ImageFile, JpegImagePlugin, PngImagePlugin

from headrace._native import Picture

from .pending import watch
from .registry import MODE, Function, Rule, is_checked, patch, plainly
from .reporting import REPORT, note_stop

MODES = {1: "L", 3: "RGB"}
_FILES = (JpegImagePlugin.JpegImageFile, PngImagePlugin.PngImageFile)
_CLASSES = (Image.Image, *_FILES)


def deferred(picture: Picture, like: Image.Image | None = None) -> Image.Image:
    image: Any = Image.Image()
    height, width, channels = picture.shape
    image._picture, image._mode, image._size = picture, MODES[channels], (width, height)
    if like and like.info:
        image.info = {k: v.copy() if type(v) is list else v for k, v in like.info.items()}
    watch(image)
    return image


def held(image: Any) -> Picture | None:
    """The picture of a stand-in. A file that is not loaded yet becomes one, if it can."""
    if image._im is not None or type(image) not in _CLASSES:
        return None
    if type(image) in _FILES and image.tile and not MODE.plain:
        _take_over(image)
    return vars(image).get("_picture")


def picture_of(image: Any) -> Picture:
    """The picture of a stand-in, or a copy of a real image's pixels. Raises if it cannot be one."""
    picture = held(image)
    if picture is not None:
        return picture
    # Loading may raise or warn, and is then the library's to do.
    if image._im is None or image.mode not in ("L", "RGB") or not _is_pillows(image):
        raise TypeError("not a loaded image of bytes")
    pixels = np.frombuffer(image.tobytes(), np.uint8)
    return Picture(pixels.reshape(image.height, image.width, -1))


def _is_pillows(image: Any) -> bool:
    return type(image).__module__.startswith("PIL.")


def same_images(ours: Any, theirs: Any) -> bool:
    form = (type(ours), ours.mode, ours.size, ours.info.keys())
    return form == (type(theirs), theirs.mode, theirs.size, theirs.info.keys()) and (
        ours._picture.array().tobytes() == theirs.tobytes()
    )


def _same_pixels(picture: Picture, data: bytes) -> bool:
    try:
        return picture.array().tobytes() == Image.open(io.BytesIO(data)).tobytes()
    except Exception:
        return False


_DECODERS = {
    kind: Rule(f"Pillow's {kind.format} decoding", Picture.open, _same_pixels) for kind in _FILES
}


def _take_over(image: Any) -> None:
    """Reads the file, and leaves the image as `load` would, apart from its memory."""
    rule = _DECODERS[type(image)]
    if not rule.is_on or "_was_tried" in vars(image):
        return
    image._was_tried = True
    if image.mode not in ("L", "RGB") or image.decoderconfig or getattr(image, "n_frames", 1) > 1:
        return
    try:
        image.fp.seek(0)
        data = image.fp.read()
        picture, _ = rule.fused(data)
        height, width, channels = picture.shape
        if (image.size, image.mode) != ((width, height), MODES[channels]):
            return
    except Exception:
        REPORT.stopped[f"{rule.name} of a progressive, unusual or damaged file"] += 1
        return
    if is_checked(REPORT.fused[rule.name] + 1) and not rule.check(picture, data):
        return
    REPORT.fused[rule.name] += 1
    if type(image) is PngImagePlugin.PngImageFile:
        image._text = image.png.im_text  # type: ignore[union-attr]
        image.png.close()  # type: ignore[union-attr]
        image.png = None
    if image._exclusive_fp:
        image.fp.close()
    image.fp, image.tile, image.readonly, image._picture = None, [], 0, picture
    watch(image)


@patch(Image.Image, "im")
def _memory(original: property) -> property:
    def get(image: Any) -> Any:
        if image._im is None and (picture := vars(image).pop("_picture", None)):
            if not MODE.plain:
                note_stop()
            height, width, channels = picture.shape
            real = Image.frombytes(MODES[channels], (width, height), picture.array().data)
            image._im = real.im
        return original.__get__(image)

    def put(image: Any, memory: Any) -> None:
        vars(image).pop("_picture", None)
        original.__set__(image, memory)

    return property(get, put)


class _PixelAccess:
    """What `load` returns. Nearly all callers drop it, so it computes the image only if used."""

    def __init__(self, image: Image.Image) -> None:
        self._image = image
        self._access: Any = None

    def _real(self) -> Any:
        if self._access is None:
            self._access = self._image.im.pixel_access(self._image.readonly)
        return self._access

    def __getitem__(self, place: Any) -> Any:
        return self._real()[place]

    def __setitem__(self, place: Any, colour: Any) -> None:
        self._real()[place] = colour


@patch(ImageFile.ImageFile, "load")
@patch(Image.Image, "load")
def _load(original: Function) -> Function:
    def load(image: Any) -> Any:
        held(image)
        is_deferred = image._im is None and "_picture" in vars(image)
        return _PixelAccess(image) if is_deferred else original(image)

    return load


@functools.lru_cache(64, typed=True)
def pixel(mode: str, colour: Any) -> bytes:
    """A colour as Pillow reads it, in any of its spellings."""
    return plainly(lambda: Image.new(mode, (1, 1), 0 if colour is None else colour).tobytes())
