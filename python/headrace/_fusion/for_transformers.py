"""The rule for Hugging Face's image processors. The rest of their work is torchvision's."""

from typing import Any

from transformers.image_processing_backends import TorchvisionBackend

from . import images
from .registry import rule
from .tensors import DeferredTensor, same_tensors


@rule("TorchvisionBackend.process_image", TorchvisionBackend, matches=same_tensors)
def _process_image(
    self: Any, image: Any, do_convert_rgb: bool | None = None, device: Any = None, **_: Any
) -> Any:
    if device is not None or "transparency" in image.info:
        return None
    picture = images.picture_of(image)
    if do_convert_rgb and picture.shape[2] == 1:
        picture = picture.pick((0, 0, 0))
    return DeferredTensor.of(picture, None, interleaved=False)
