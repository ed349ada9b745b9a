"""Scaled region decoding through libjpeg-turbo 3's own library, for the floor."""

import ctypes
import ctypes.util
from typing import Any

import numpy as np

from benchmarks import workloads as w
from benchmarks.loaders.cropping import random_box

_PRIVATE_COPY = w.CACHE / "turbojpeg"
_DECOMPRESS, _SUBSAMPLING, _WIDTH, _HEIGHT, _RGB = 1, 4, 5, 6, 0
_BLOCK_WIDTHS = (8, 16, 16, 8, 8, 32, 8)


class _Scale(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("numerator", "denominator")]


class _Region(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int) for name in ("x", "y", "w", "h")]


class TurboJpeg:
    def __init__(self) -> None:
        private = next(_PRIVATE_COPY.glob("lib/libturbojpeg.*"), None)
        self._library = ctypes.CDLL(
            str(private) if private else ctypes.util.find_library("turbojpeg")
        )
        if not hasattr(self._library, "tj3Init"):
            raise ImportError(
                "needs libjpeg-turbo 3: install it, or run "
                f"`micromamba create -p {_PRIVATE_COPY} -c conda-forge libjpeg-turbo`"
            )
        self._library.tj3Init.restype = ctypes.c_void_p
        self._library.tj3GetErrorStr.restype = ctypes.c_char_p
        self._handle = ctypes.c_void_p(self._library.tj3Init(_DECOMPRESS))

    def _call(self, name: str, *arguments: Any) -> int:
        result: int = getattr(self._library, name)(self._handle, *arguments)
        if result < 0:
            raise ValueError(self._library.tj3GetErrorStr(self._handle).decode())
        return result

    def decode_random_box(self, data: bytes) -> w.Array:
        size = ctypes.c_size_t(len(data))
        self._call("tj3DecompressHeader", data, size)
        box = random_box(self._call("tj3Get", _WIDTH), self._call("tj3Get", _HEIGHT))
        left, top, width, height = box.reduced(box.reduction)
        # A region must start at the edge of a block.
        margin = left % (_BLOCK_WIDTHS[self._call("tj3Get", _SUBSAMPLING)] // box.reduction)
        self._call("tj3SetScalingFactor", _Scale(1, box.reduction))
        self._call("tj3SetCroppingRegion", _Region(left - margin, top, width + margin, height))
        pixels = np.empty((height, width + margin, 3), np.uint8)
        self._call("tj3Decompress8", data, size, ctypes.c_void_p(pixels.ctypes.data), 0, _RGB)
        return pixels[:, margin:]
