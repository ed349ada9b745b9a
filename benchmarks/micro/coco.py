"""Opens annotations of COCO's size beside pycocotools: `python -m benchmarks.micro.coco FILE`.

`FILE` is made if it is missing, with as many images, objects and corners as `instances_train2017`.
Each reader runs in a process of its own. pycocotools needs over 3 GB for the whole; `--share 0.25`
makes a quarter of it.
"""

from __future__ import annotations

import argparse
import contextlib
import json
import multiprocessing
import resource
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

IMAGES, OBJECTS = 118_287, 860_001
READERS = ("headrace", "headrace, masks=False", "pycocotools")
DRAWN = 500


def write(file: Path, share: float) -> None:
    rng, images = np.random.default_rng(0), int(IMAGES * share)

    def shape() -> str:
        turns = np.sort(rng.uniform(0, 2 * np.pi, rng.integers(6, 52)))
        radii = rng.lognormal(3.3, 0.7) * rng.uniform(0.8, 1.2, len(turns))
        corners = rng.uniform(60, 420, 2) + (radii * [np.cos(turns), np.sin(turns)]).T
        box = [*corners.min(axis=0).round(2), *np.ptp(corners, axis=0).round(2)]
        outline = corners.round(2).ravel().tolist()
        fields = {"segmentation": [outline], "area": box[2] * box[3], "iscrowd": 0, "bbox": box}
        return json.dumps(fields, separators=(",", ":"))[1:-1]

    shapes = [shape() for _ in range(5000)]
    listed = [
        {"id": n, "file_name": f"{n:012}.jpg", "height": 480, "width": 640} for n in range(images)
    ]
    categories = [{"id": n, "name": f"class {n}"} for n in range(80)]
    with file.open("w") as out:
        out.write(json.dumps({"images": listed, "categories": categories})[:-1])
        for n, image in enumerate(rng.integers(images, size=int(OBJECTS * share)).tolist()):
            out.write("," if n else ',"annotations":[')
            out.write(f'{{{shapes[n % 5000]},"image_id":{image},"category_id":{n % 80},"id":{n}}}')
        out.write("]}")


def opened(reader: str, file: Path) -> Callable[[int], Any]:
    """Opens the file, and gives what makes the targets of one image."""
    if reader != "pycocotools":
        import headrace as hr

        return hr.CocoDataset(file, "", masks=reader == "headrace").__getitem__
    from pycocotools.coco import COCO

    with contextlib.redirect_stdout(None):
        coco = COCO(file)
    return lambda image: [coco.annToMask(entry) for entry in coco.imgToAnns[image]]


def measure(reader: str, file: Path) -> None:
    start = time.perf_counter()
    targets = opened(reader, file)
    ready = time.perf_counter()
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    for image in range(DRAWN):
        targets(image)
    each = (time.perf_counter() - ready) / DRAWN * 1e6
    print(f"| {reader} | {ready - start:.2f} | {megabytes:,.0f} | {each:,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--share", type=float, default=1.0)
    parser.add_argument("--readers", nargs="*", choices=READERS, default=READERS)
    options = parser.parse_args()
    if not options.file.exists():
        write(options.file, options.share)
    print(f"| {options.file.stat().st_size / 1e6:.0f} MB | s to open | peak MB | µs an image |")
    print("|---|---|---|---|", flush=True)
    for reader in options.readers:
        process = multiprocessing.get_context("spawn").Process(
            target=measure, args=(reader, options.file)
        )
        process.start()
        process.join()


if __name__ == "__main__":
    main()
