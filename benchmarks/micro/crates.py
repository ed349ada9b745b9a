"""Times headrace's resizer beside `fast_image_resize`, and its PNG decoder beside `png`.

Run `python -m benchmarks.micro.crates [--photos DIR]`; it builds `benchmarks/crates` with cargo.
headrace's times include the call from Python and a new array, and the crates' do not.
"""

import argparse
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import headrace as hr
from benchmarks.micro.images import microseconds, print_table, sample
from benchmarks.workloads import CACHE, Array

CRATE = Path(__file__).parent.parent / "crates"
TARGET = CACHE / "crates"

RESIZES: list[tuple[str, tuple[int, int], tuple[int, int], Any]] = [
    ("RGB", (32, 32), (64, 64), "bilinear"),
    ("RGB", (150, 180), (224, 224), "bilinear"),
    ("RGB", (375, 500), (224, 224), "bilinear"),
    ("RGB", (375, 500), (224, 224), "bicubic"),
    ("RGB", (375, 500), (224, 224), "lanczos3"),
    ("L", (375, 500), (224, 224), "bilinear"),
    ("RGBA", (375, 500), (224, 224), "bilinear"),
    ("RGB", (1500, 2000), (224, 224), "bilinear"),
    ("RGB", (1500, 2000), (900, 1200), "bicubic"),
]


def race(ours: Callable[[], Array], job: str, png: Path, *more: object) -> list[str]:
    """Both sides' times, once they are seen to give the same picture."""
    out = png.with_suffix(".raw")
    command = list(map(str, [TARGET / "release" / "peer-crates", job, png, out, *more]))
    theirs = float(subprocess.run(command, check=True, capture_output=True).stdout)
    difference = np.abs(np.fromfile(out, np.uint8).astype(int) - ours().ravel())
    if difference.mean() > (0.5 if job == "resize" else 0):
        raise SystemExit(f"the pixels differ by {difference.mean():.2f} on average")
    return [microseconds(ours, 0.1), f"{theirs:,.0f}"]


def resizes(photos: Path | None, png: Path) -> Iterator[list[str]]:
    for mode, before, after, method in RESIZES:
        image = sample(photos, before).convert(mode)
        image.save(png, compress_level=0)
        ours = partial(hr.image.resize, np.atleast_3d(np.array(image)), after, method)
        name = f"{mode}, {before[1]}x{before[0]} to {after[1]}x{after[0]}, {method}"
        yield [name, *race(ours, "resize", png, *after, method)]


def decodings(photos: Path | None, png: Path) -> Iterator[list[str]]:
    photo = sample(photos, (375, 500))
    blocks = photo.resize((25, 19)).resize(photo.size, Image.Resampling.NEAREST)
    images = {
        "RGB photo, 32x32": photo.resize((32, 32)),
        "RGB photo, 500x375": photo,
        "RGB photo, 2000x1500": sample(photos, (1500, 2000)),
        "RGBA photo, 500x375": photo.convert("RGBA"),
        "Grey photo, 500x375": photo.convert("L"),
        "RGB flat blocks, 500x375": blocks,
    }
    for name, image in images.items():
        image.save(png)
        yield [name, *race(partial(hr.image.decode_png, png.read_bytes()), "decode", png)]
    png.write_bytes(hr.image.encode_png(np.array(photo)))
    ours = partial(hr.image.decode_png, png.read_bytes())
    yield ["RGB photo, 500x375, from `png`'s quick encoder", *race(ours, "decode", png)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=Path, metavar="DIR", help="JPEGs to use")
    photos = parser.parse_args().photos
    build = ["cargo", "build", "--release", "-q", "--target-dir", str(TARGET)]
    subprocess.run(build, cwd=CRATE, check=True)
    with tempfile.TemporaryDirectory() as folder:
        png = Path(folder, "image.png")
        print_table(["µs to resize", "headrace", "`fast_image_resize`"], resizes(photos, png))
        print()
        print_table(["µs to decode", "headrace", "`png`"], decodings(photos, png))


if __name__ == "__main__":
    main()
