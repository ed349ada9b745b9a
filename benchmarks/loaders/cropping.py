"""The random resized crop's box, and how far a JPEG may be reduced for it."""

import math
import random
from typing import NamedTuple

from benchmarks import workloads as w


class Box(NamedTuple):
    left: int
    top: int
    width: int
    height: int

    @property
    def reduction(self) -> int:
        spare = min(self.width, self.height) // w.SMALLEST_DECODED_CROP
        return next((ratio for ratio in (8, 4, 2) if spare >= ratio), 1)

    def reduced(self, ratio: int) -> "Box":
        return Box(*(value // ratio for value in self))


def random_box(width: int, height: int) -> Box:
    """The first of ten draws of area and aspect that fits, as torchvision does, or else all."""
    for _ in range(10):
        area = width * height * random.uniform(*w.CROP_AREA)
        aspect = math.exp(random.uniform(*map(math.log, w.CROP_ASPECT)))
        across, down = round(math.sqrt(area * aspect)), round(math.sqrt(area / aspect))
        if 0 < across <= width and 0 < down <= height:
            left, top = random.randint(0, width - across), random.randint(0, height - down)
            return Box(left, top, across, down)
    return Box(0, 0, width, height)
