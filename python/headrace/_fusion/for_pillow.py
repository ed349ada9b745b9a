"""Rules for Pillow.

Cheap steps are taken over only on a stand-in. Costly ones are worth copying a real image for.
"""

import operator
from typing import Any

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from . import arrays
from .images import deferred, held, picture_of, pixel, same_images
from .pending import realize
from .receivers import RECEIVERS
from .registry import ROUNDS_EACH_STEP, Function, Rule, patch, rule

_CHOOSES_ORDER = int(Image.__version__.partition(".")[0]) >= 13
FILTERS = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic", 4: "box"}
#: For each of Pillow's methods: transposed, then flipped up and down, and left and right.
_ORIENTATIONS = {
    0: (False, False, True),
    1: (False, True, False),
    2: (True, True, False),
    3: (False, True, True),
    4: (True, False, True),
    5: (True, False, False),
    6: (True, True, True),
}


def _method(name: str, **options: Any) -> Any:
    return rule(f"Image.{name}", Image.Image, **{"matches": same_images, **options})


@_method("copy")
def _copy(self: Any) -> Any:
    return (picture := held(self)) and deferred(picture, self)


@_method("convert", kind=lambda self, mode=None: (self.mode, mode))
def _convert(self: Any, mode: str | None = None) -> Any:
    picture = held(self)
    if picture is None or "transparency" in self.info:
        return None
    if mode is None or mode == self.mode:
        return deferred(picture, self)
    if mode == "RGB":
        return deferred(picture.pick((0, 0, 0)), self)
    return deferred(picture.grey(), self) if mode == "L" else None


@_method("crop")
def _crop(self: Any, box: Any) -> Any:
    if (picture := held(self)) is None:
        return None
    left, top, right, bottom = (int(round(side)) for side in box)  # noqa: RUF046
    size = (bottom - top, right - left)
    if size[0] * size[1] > (Image.MAX_IMAGE_PIXELS or np.inf):
        return None
    return deferred(picture.crop((top, left), size, bytes(picture.shape[2])), self)


@rule("ImageOps.expand", ImageOps, matches=same_images)
def _expand(image: Any, border: Any = 0, fill: Any = 0) -> Any:
    if (picture := held(image)) is None or fill is None:
        return None
    left, top, right, bottom = (
        border * (4 // len(border)) if type(border) is tuple else [border] * 4
    )
    size = (top + image.height + bottom, left + image.width + right)
    return deferred(picture.crop((-top, -left), size, pixel(image.mode, fill)))


@_method("transpose", kind=lambda self, method: method)
def _transpose(self: Any, method: int) -> Any:
    orientation = _ORIENTATIONS[operator.index(method)]
    return (picture := held(self)) and deferred(picture.orient(*orientation), self)


def _is_down_first(self: Any, size: Any) -> bool:
    """Since version 13, Pillow starts with the height if that saves much."""
    return _CHOOSES_ORDER and self.height - size[1] > max(0, 2 * (self.width - size[0]))


def _kind_of_resize(self: Any, size: Any, resample: Any = None, *_: Any, **__: Any) -> Any:
    return resample, _is_down_first(self, size)


@_method("resize", kind=_kind_of_resize)
def _resize(
    self: Any, size: Any, resample: Any = None, box: Any = None, reducing_gap: Any = None
) -> Any:
    if box is not None or reducing_gap is not None:
        return None
    (width, height), name = size, FILTERS[3 if resample is None else operator.index(resample)]
    picture = held(self) if name == "nearest" else picture_of(self)
    down_first = _is_down_first(self, (width, height))
    return picture and deferred(picture.resize((height, width), name, False, down_first), self)


@_method(
    "transform",
    kind=lambda self, size, method, data, resample=0, *_, **__: (method, resample),
    when=ROUNDS_EACH_STEP,
)
def _transform(
    self: Any, size: Any, method: int, data: Any, resample: int = 0, *, fillcolor: Any = None
) -> Any:
    count = {Image.Transform.AFFINE: 6, Image.Transform.PERSPECTIVE: 8}[Image.Transform(method)]
    (width, height), name = size, FILTERS[operator.index(resample)]
    picture = held(self) if name == "nearest" else picture_of(self)
    if picture is None or len(data) < count:
        return None
    fill = pixel(self.mode, fillcolor)
    return deferred(picture.warp((height, width), data[:count], name, fill), self)


@_method("point")
def _point(self: Any, lut: Any, mode: None = None) -> Any:
    if mode is not None or type(lut) not in (list, tuple) or (picture := held(self)) is None:
        return None
    try:
        levels = bytes(lut)
    except ValueError:
        levels = np.clip(np.array(lut, np.int32), 0, 255).astype(np.uint8).tobytes()
        if not all(type(level) is int for level in lut):
            return None
    return deferred(picture.look_up(levels), self)


@_method("histogram", matches=operator.eq)
def _histogram(self: Any, mask: None = None) -> Any:
    return (picture := held(self)) and (picture.histogram() if mask is None else None)


@_method("tobytes", matches=operator.eq)
def _tobytes(self: Any) -> Any:
    if (picture := held(self)) is None:
        return None
    picture.keep()
    return picture.array().tobytes()


@rule("Image.blend", Image, matches=same_images, when=ROUNDS_EACH_STEP)
def _blend(im1: Any, im2: Any, alpha: float) -> Any:
    if held(im1) is None and held(im2) is None:
        return None
    return deferred(picture_of(im1).blend(picture_of(im2), alpha), im1)


@_method("filter", kind=lambda self, filter: type(filter), when=ROUNDS_EACH_STEP)
def _filter(self: Any, filter: Any) -> Any:
    if type(filter) is ImageFilter.GaussianBlur:
        return deferred(picture_of(self).blur(filter.radius), self)  # type: ignore[arg-type]
    if filter.__module__ != ImageFilter.__name__:
        return None
    size, scale, offset, weights = filter.filterargs
    if tuple(size) != (3, 3) or not scale:
        return None
    weights = np.array(weights, np.float32) / np.float32(scale)
    return deferred(picture_of(self).filter(weights.tolist(), offset), self)


def _fromarray(obj: Any, mode: str | None = None) -> Any:
    # Pillow's grey image shares the array's memory.
    if obj.shape[2:] != (3,) or mode not in (None, "RGB"):
        return None
    return deferred(arrays.picture_of(obj))


@patch(Image, "fromarray")
def _patch_fromarray(original: Function) -> Function:
    def real(obj: Any, *args: Any, **kwargs: Any) -> Any:
        return original(realize(obj), *args, **kwargs)

    call = Rule("Image.fromarray", _fromarray, same_images).around(real)
    RECEIVERS[call] = False
    return call
