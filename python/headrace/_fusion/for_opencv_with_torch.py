"""Lets PyTorch's constructors take the stand-ins that OpenCV's decoding gives."""

from typing import Any

import torch

from .arrays import DeferredArray
from .pending import realize
from .receivers import RECEIVERS
from .registry import Function, patch


@patch(torch, "from_numpy", "tensor", "as_tensor")
def _constructor(original: Function) -> Function:
    def construct(*args: Any, **kwargs: Any) -> Any:
        if kwargs or (args and type(args[0]) in (DeferredArray, list, tuple)):
            args, kwargs = realize(args), realize(kwargs)
        return original(*args, **kwargs)

    RECEIVERS[construct] = False
    return construct
