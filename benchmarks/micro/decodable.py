"""Compares a folder of images with Pillow: `python -m benchmarks.micro.decodable DIR`.

Of the files that Pillow reads, it lists those that headrace refuses, and those whose first frame
differs. Numbers deeper than 8 bits are compared as they are stored, and the rest as RGBA.
"""

from __future__ import annotations

import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

import headrace as hr


def difference(data: bytes, image: Image.Image) -> Any:
    """For each item, leaving out the colour of pixels that cannot be seen."""
    if image.mode[0] in "IF":
        ours, theirs = hr.image.decode_image(data, 1, None), np.atleast_3d(np.asarray(image))
    else:
        ours, theirs = hr.image.decode_image(data, 4), np.asarray(image.convert("RGBA"))
    if ours.shape != theirs.shape:
        return np.array(np.inf)
    unseen = (theirs[..., 3:] == 0) & (ours[..., 3:] == 0) if theirs.shape[2] == 4 else False
    return np.where(unseen | (ours == theirs), 0, np.abs(ours.astype(np.float64) - theirs))


def main() -> None:
    warnings.simplefilter("ignore")
    read = refused = differing = 0
    for path in sorted(path for path in Path(sys.argv[1]).rglob("*") if path.is_file()):
        try:
            image = ImageOps.exif_transpose(Image.open(path))
        except (OSError, ValueError, SyntaxError, Image.DecompressionBombError):
            continue
        read += 1
        try:
            gap = difference(path.read_bytes(), image)
        except hr.Error as error:
            refused += 1
            print(f"refused: {path.name}: {error}")
            continue
        if gap.max() > 0:
            differing += 1
            print(
                f"differs: {path.name}: by {gap.max():g} at most, and {gap.mean():.2f} on average"
            )
    print(f"Pillow reads {read}. headrace refuses {refused}, and {differing} differ.")


if __name__ == "__main__":
    main()
