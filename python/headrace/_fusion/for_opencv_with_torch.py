"""Lets PyTorch's constructors take the stand-ins that OpenCV's decoding gives."""

from typing import Any

import torch

from .pending import realize
from .receivers import RECEIVERS
from .registry import Function, patch


@patch(torch, "from_numpy", "tensor", "as_tensor")
def _constructor(original: Function) -> Function:
    def construct(*args: Any, **kwargs: Any) -> Any:
        if not args:
            return original(**realize(kwargs))
        return original(realize(args[0]), *args[1:], **kwargs)

    RECEIVERS[construct] = False
    return construct
