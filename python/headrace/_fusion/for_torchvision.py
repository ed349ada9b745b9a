"""Rules for torchvision's functions, which its first transforms and timm's call."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from torchvision.transforms import _functional_pil, functional

from headrace._native import Picture

from . import arrays, images
from .registry import ROUNDS_EACH_STEP, Rule, patch, rule
from .tensors import DeferredTensor, is_deferred, levels, same_tensors, table_after

_to_tensor = functional.to_tensor
_normalize = functional.normalize
_convert_image_dtype = functional.convert_image_dtype


def picture_of(pic: Any) -> Picture:
    return images.picture_of(pic) if isinstance(pic, Image.Image) else arrays.picture_of(pic)


def _scale(image: torch.Tensor) -> Any:
    return _to_tensor(image.permute(1, 2, 0).numpy())


@rule("torchvision's to_tensor", functional, "to_tensor", matches=same_tensors)
def _fused_to_tensor(pic: Any) -> Any:
    # PyTorch refuses negative strides, and the code should not come to depend on being fused.
    if type(pic) is np.ndarray and min(pic.strides) < 0:
        return None
    picture = picture_of(pic)
    table = table_after(levels(picture.shape[2]), _scale)
    return DeferredTensor.of(picture, table, interleaved=False)


@rule("torchvision's pil_to_tensor", functional, "pil_to_tensor", matches=same_tensors)
def pil_to_tensor(pic: Any) -> Any:
    return DeferredTensor.of(images.picture_of(pic), None, interleaved=True)


@rule("torchvision's convert_image_dtype", functional, "convert_image_dtype", matches=same_tensors)
def _fused_convert(image: Any, dtype: torch.dtype = torch.float) -> Any:
    if type(image) is not DeferredTensor or not is_deferred(image) or image.dtype == dtype:
        return None
    return image._with(table=image._map(_convert_image_dtype, dtype))


def normalizing(name: str, library: Any, keeps_type: bool) -> Any:
    """Makes the patch for one of the functions that normalize, of which `library` is the heart."""

    def fused(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
        if inplace or not is_deferred(tensor) or not (keeps_type or type(tensor) is DeferredTensor):
            return None
        return tensor._with(table=tensor._map(library, mean, std), kind=type(tensor))

    def make(original: Any) -> Any:
        checked = Rule(name, fused, same_tensors).around(original)

        def normalize(tensor: Any, mean: Any, std: Any, inplace: bool = False) -> Any:
            if not (inplace and is_deferred(tensor) and tensor._is_alone()):
                return checked(tensor, mean, std, inplace)
            result = checked(tensor, mean, std)
            if is_deferred(tensor) and is_deferred(result):
                tensor._table = result._table
                return tensor
            return original(tensor, mean, std, inplace)

        return normalize

    return make


@patch(functional, "normalize")
def _patch_normalize(original: Any) -> Any:
    return normalizing("torchvision's normalize", _normalize, keeps_type=False)(original)


@rule(
    "torchvision's adjust_hue",
    _functional_pil,
    "adjust_hue",
    matches=images.same_images,
    when=ROUNDS_EACH_STEP,
)
def adjust_hue(img: Any, hue_factor: float) -> Any:
    if not -0.5 <= hue_factor <= 0.5:
        return None
    return images.deferred(images.picture_of(img).turn_hue(int(hue_factor * 255) % 256))


@rule("torchvision's decode_image", torch.ops.image, "decode_image", matches=same_tensors)
def _decode_image(data: Any, mode: int, apply_exif_orientation: bool) -> Any:
    if data.dtype != torch.uint8 or data.ndim != 1 or not data.is_contiguous():
        return None
    picture, upright = Picture.open(data.numpy().tobytes())  # type: ignore[misc]
    # The modes are unchanged, grey, grey with alpha, RGB and RGBA.
    stored = picture.shape[2]
    if (apply_exif_orientation and not upright) or mode not in (0, stored, 3):
        return None
    picture = picture.pick((0, 0, 0)) if mode > stored else picture
    return DeferredTensor.of(picture, None, interleaved=True)
