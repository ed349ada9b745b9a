"""Copying and storing the images, tensors and containers that the engine only carries.

No library is imported to recognise its objects: if there is one, the library is loaded.
"""

from __future__ import annotations

import collections
import contextlib
import copy
import functools
import sys
from typing import Any

import numpy as np

from headrace._errors import DataError

_CONTAINERS = (dict, list, set, collections.deque)
_TV_TENSORS = ("Image", "Mask", "Video", "BoundingBoxes", "KeyPoints")


def _is_a(cls: type, module: str, name: str) -> bool:
    return issubclass(cls, getattr(sys.modules.get(module), name, ()))


@functools.lru_cache(256)
def _traits(cls: type) -> tuple[bool, bool, bool]:
    """Whether the class stands for an array, holds data that can be written, and is Pillow's."""
    is_numpy = issubclass(cls, np.ndarray | np.generic)
    is_array = not is_numpy and (hasattr(cls, "__array_interface__") or hasattr(cls, "__array__"))
    is_image = _is_a(cls, "PIL.Image", "Image")
    is_frame = _is_a(cls, "pandas", "Series") or _is_a(cls, "pandas", "DataFrame")
    is_writable = issubclass(cls, (np.ndarray, *_CONTAINERS)) or _is_a(cls, "torch", "Tensor")
    return is_array, is_image or is_frame or is_writable, is_image


def _traits_of(value: object) -> tuple[bool, bool, bool]:
    cls: Any = type(value)
    return _traits(cls)


def describe(value: Any, is_only_holder: bool) -> tuple[str, bool, bool, bool]:
    """Its type's name, and whether it is an array, is writable data, and is seen by nothing else.

    Only an image can be known to be private. A tensor may be a view, and a container's items may
    be shared.
    """
    is_array, is_data, is_image = _traits_of(value)
    # An image that is read-only once it is loaded views memory that another object owns.
    is_private = is_image and is_only_holder and (not value.readonly or _is_unread(value))
    return type(value).__name__, is_array, is_data, is_private


def _is_unread(image: Any) -> bool:
    return bool(getattr(image, "tile", None))


def copy_data(value: Any) -> Any:
    """`value` with copies of its arrays, images and containers. Other objects are shared."""
    _, is_data, is_image = _traits_of(value)
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)(map(copy_data, value))
    if not is_data:
        return value
    if is_image:
        return _copy_image(value)
    if not isinstance(value, _CONTAINERS):
        return value.clone() if _is_a(type(value), "torch", "Tensor") else value.copy()
    other = copy.copy(value)
    if not isinstance(other, set):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            other[key] = copy_data(item)
    return other


def _copy_image(image: Any) -> Any:
    """Unlike `Image.copy`, this keeps the class, and with it the format and the file's name."""
    try:
        pixels = image.copy()
    except (OSError, ValueError):
        return image  # It cannot be read, so it raises the same for whoever uses it.
    other = object.__new__(type(image))
    vars(other).update(vars(image) | vars(pixels), fp=None, _fp=None, _exclusive_fp=False)
    other.readonly = 0
    return other


def duplicate(value: Any) -> Any:
    """A copy for a cache in memory. What cannot be copied, such as an open file, is shared."""
    if _traits_of(value)[2]:
        return _copy_image(value)
    with contextlib.suppress(Exception):
        return copy.deepcopy(value)
    return value


def take_apart(value: Any) -> tuple[str, tuple[Any, ...]] | None:
    """A kind, and plain values that begin with the array, from which `put_together` makes it."""
    cls = type(value)
    if _traits_of(value)[2]:
        pixels = np.asarray(value)
        mode = value.palette.mode if value.mode in ("P", "PA") and value.palette else None
        palette = mode and (mode, bytes(value.getpalette(mode)))
        kinds = (str, bytes, int, float, tuple)
        info = {key: x for key, x in value.info.items() if type(key) is str and _is_plain(x, kinds)}
        if pixels.dtype.isnative:
            return "Image", (pixels, value.mode, palette, info)
    elif cls.__module__.startswith("torchvision.tv_tensors") and cls.__name__ in _TV_TENSORS:
        settings = {key: getattr(x, "value", x) for key, x in vars(value).items()}
        plain = value.detach().as_subclass(sys.modules["torch"].Tensor)
        return "TVTensor", (plain, cls.__name__, settings)
    elif _is_a(cls, "torch", "Tensor"):
        return "Tensor", (value.detach().cpu().as_subclass(sys.modules["torch"].Tensor),)
    elif _is_a(cls, "pandas", "Series") and value.to_numpy().dtype.kind in "biuf":
        labels = (tuple(value.index.tolist()), value.name)
        if _is_plain(labels, (str, int, np.integer, tuple, type(None))):
            return "Series", (value.to_numpy(), *labels)
    return None


def _is_plain(value: Any, kinds: tuple[type, ...]) -> bool:
    parts = value if isinstance(value, tuple) else ()
    return isinstance(value, kinds) and all(_is_plain(part, kinds) for part in parts)


def put_together(kind: str, parts: tuple[Any, ...]) -> Any:
    """The object that `take_apart` was given. Whatever a file says, it makes only these kinds."""
    match kind, parts:
        case "Image", (pixels, mode, palette, info):
            from PIL import Image

            size, raw = pixels.shape[1::-1], "1;8" if mode == "1" else mode
            image = Image.frombytes(mode, size, pixels.tobytes(), "raw", raw)
            if palette:
                image.putpalette(palette[1], palette[0])
            image.info.update(info)
            return image
        case "TVTensor", (tensor, name, settings) if name in _TV_TENSORS:
            from torchvision import tv_tensors

            return getattr(tv_tensors, name)(tensor, **settings)
        case "Tensor", (tensor,):
            return tensor
        case "Series", (values, index, name):
            import pandas as pd

            return pd.Series(values, list(index), name=name)
    raise DataError(f"a stored {kind} cannot be made again. Write the data again.")
