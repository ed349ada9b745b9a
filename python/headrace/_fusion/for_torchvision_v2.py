"""Rules for the kernels of torchvision's second transforms, which Hugging Face's processors call.

On a Pillow image these kernels call Pillow. Crops and flips of a tensor are its own methods.
"""

import functools
from typing import Any

import torch
from PIL import Image
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional
from torchvision.transforms.v2.functional import _geometry
from torchvision.transforms.v2.functional._utils import _KERNEL_REGISTRY as KERNELS

from . import for_torchvision, images
from .pending import cut
from .registry import ROUNDS_EACH_STEP, patch, rule
from .tensors import DeferredTensor, is_deferred, same_tensors

_TYPES = (torch.Tensor, tv_tensors.Image)


class DeferredImage(DeferredTensor, tv_tensors.Image):
    STANDS_FOR = tv_tensors.Image


@patch(torch.Tensor, "as_subclass")
def _as_subclass(original: Any) -> Any:
    """A real result that is given the type of a stand-in gets the type that it stands for."""
    return lambda self, cls: original(self, getattr(cls, "STANDS_FOR", cls))


@rule("torchvision's to_image", functional, "to_image", matches=same_tensors)
def _to_image(inpt: Any) -> Any:
    return DeferredImage.of(images.picture_of(inpt), None, interleaved=True)


rule("torchvision's pil_to_tensor", functional, "pil_to_tensor", matches=same_tensors)(
    lambda pic: for_torchvision.pil_to_tensor(pic)
)
rule(
    "torchvision's adjust_hue",
    KERNELS[functional.adjust_hue],
    Image.Image,
    matches=images.same_images,
    when=ROUNDS_EACH_STEP,
)(lambda image, hue_factor: for_torchvision.adjust_hue(image, hue_factor))


@rule("torchvision's to_dtype", KERNELS[functional.to_dtype], *_TYPES, matches=same_tensors)
def _to_dtype(image: Any, dtype: torch.dtype = torch.float, scale: bool = False) -> Any:
    if not is_deferred(image) or image.dtype == dtype:
        return None
    return image._with(table=image._map(functional.to_dtype_image, dtype, scale), kind=type(image))


@patch(KERNELS[functional.normalize], *_TYPES)
def _normalize(original: Any) -> Any:
    name = "torchvision's normalize"
    return for_torchvision.normalizing(name, functional.normalize_image, keeps_type=True)(original)


def _resized(
    image: Any, picture: Any, size: Any, interpolation: Any, max_size: Any, antialias: Any
) -> Any:
    interpolation = _geometry._check_interpolation(interpolation)
    # Otherwise PyTorch goes through floats.
    if image._table or not antialias or not _geometry._do_native_uint8_resize_on_cpu(interpolation):
        return None
    size = tuple(_geometry._compute_resized_output_size(picture.shape[:2], size, max_size))
    if size == picture.shape[:2]:
        return None
    resized = picture.resize(size, interpolation.value, short_weights=True)
    whole = image
    while whole._base is not None:
        whole = whole._base
    has_gaps = picture.shape[1] < whole._picture.shape[1]
    interleaved = image._interleaved and (not has_gaps or _resizes_gaps_interleaved())
    return image._with(resized, kind=type(image), interleaved=interleaved)


@functools.cache
def _resizes_gaps_interleaved() -> bool:
    """Whether a part of each row keeps its layout in a resize. That differs between releases."""
    part = torch.zeros(4, 4, 3, dtype=torch.uint8).permute(2, 0, 1)[:, :, 1:]
    return not functional.resize_image(part, [2, 2]).is_contiguous()


def _filter_of(*_: Any, interpolation: Any = None, **__: Any) -> Any:
    return interpolation


@rule(
    "torchvision's resize",
    KERNELS[functional.resize],
    *_TYPES,
    matches=same_tensors,
    kind=_filter_of,
)
def _resize(
    image: Any, size: Any, interpolation: Any, max_size: Any = None, antialias: Any = True
) -> Any:
    if not is_deferred(image):
        return None
    return _resized(image, image._picture, size, interpolation, max_size, antialias)


@rule(
    "torchvision's resized_crop",
    KERNELS[functional.resized_crop],
    *_TYPES,
    matches=same_tensors,
    kind=_filter_of,
)
def _resized_crop(
    image: Any,
    top: int,
    left: int,
    height: int,
    width: int,
    size: Any,
    interpolation: Any,
    antialias: Any = True,
) -> Any:
    if not is_deferred(image) or min(top, left) < 0:
        return None
    part = cut(image._picture, slice(top, top + height), slice(left, left + width))
    if part.shape[:2] != (height, width):
        return None
    return _resized(image, part, size, interpolation, None, antialias)
