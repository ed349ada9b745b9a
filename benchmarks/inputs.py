"""Builds each workload's files once, with the facts that `checks` compares output against."""

import gzip
import hashlib
import importlib.util
import os
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks import workloads as w
from benchmarks.checks import colour_cells, fingerprint

VERSION = 2
"""Part of each folder's name: raise it when the files change."""

FASHION_MNIST = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))
PAIRS = 6777
MOST_PHOTOS = 1000
_SHARDS = 8
_BUNDLED_PHOTOS = (
    "astronaut.png",
    "chelsea.png",
    "coffee.png",
    "ihc.png",
    "motorcycle_left.png",
    "rocket.jpg",
)


class InputError(Exception):
    """The inputs cannot be built; the message says what to do."""


def prepare(name: str, photos: Path | None, cache: Path = w.CACHE) -> w.Job:
    """Gives the job for a workload, building its files under `cache` if they are not there."""
    workload, name = w.WORKLOADS[name], {"python": "arrays", "tf_ops": "pairs"}.get(name, name)
    if name in _FROM_PHOTOS:
        sources = source_photos(photos, cache)
        listing = "".join(f"{path.name} {path.stat().st_size}\n" for path in sources)
        key = hashlib.sha256(os.fsencode(listing)).hexdigest()[:8]
        folder = _once(cache, f"{name}-{key}", lambda out: _FROM_PHOTOS[name](out, sources))
    else:
        folder = _once(cache, name, _FROM_NOTHING[name])
    return w.Job(workload, folder)


def set_page_cache(folder: Path, *, warm: bool = True) -> None:
    """Drops the files from the page cache, and if `warm` reads each through again.

    How quickly a cached file is read depends on who read it first, so this makes runs alike.
    """
    for path in {path.stat().st_ino: path for path in folder.rglob("*") if path.is_file()}.values():
        with path.open("rb", buffering=0) as file:
            if hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
            while warm and file.read(1 << 20):
                pass


def source_photos(folder: Path | None, cache: Path = w.CACHE) -> list[Path]:
    """The JPEGs under `folder`, or by default JPEGs cut from scikit-image's sample photos."""
    folder = folder or _once(cache, "samples", _build_samples)
    paths = sorted(path for path in folder.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    if not paths:
        raise InputError(f"{folder} holds no .jpg or .jpeg file; give --photos a folder that does")
    return paths[:: -(-len(paths) // MOST_PHOTOS)]


def _once(cache: Path, name: str, build: Callable[[Path], None]) -> Path:
    folder = cache / f"{name}-v{VERSION}"
    if not folder.exists():
        print(f"building {folder}", file=sys.stderr, flush=True)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            partial = Path(scratch, "partial")
            partial.mkdir()
            build(partial)
            partial.rename(folder)
    return folder


def _open(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.convert("RGB")
    except OSError as error:
        raise InputError(f"{path} cannot be decoded ({error}); remove it") from error


def _cut(image: Image.Image, size: tuple[int, int], rng: np.random.Generator) -> Image.Image:
    """A random part of the image, most of its height or width, resized to `size`."""
    scale = min(image.width / size[0], image.height / size[1]) * rng.uniform(0.7, 1)
    width, height = size[0] * scale, size[1] * scale
    left, top = rng.uniform(0, image.width - width), rng.uniform(0, image.height - height)
    return image.resize(size, Image.Resampling.BICUBIC, (left, top, left + width, top + height))


def _build_samples(out: Path) -> None:
    package = importlib.util.find_spec("skimage")
    if package is None or package.origin is None:
        raise InputError("give --photos a folder of JPEGs, or install scikit-image for its samples")
    photos = [_open(Path(package.origin).parent / "data" / name) for name in _BUNDLED_PHOTOS]
    rng = np.random.default_rng(0)
    for i in range(160):
        # ImageNet's usual size, and close to its 110 kB a file.
        size = (375, 500) if i % 4 == 0 else (500, 375)
        photo = _cut(photos[i % len(photos)], size, rng)
        photo.save(out / f"{i:03}.jpg", quality=96, subsampling="4:4:4")


def _lay_out_classes(out: Path, photos: list[Path], files: int) -> None:
    """Makes each photo a class of hard links, so epochs are long and a label names a photo."""
    cells = np.zeros((len(photos), 16**3), bool)
    for label, photo in enumerate(photos):
        folder = out / "images" / f"{label:04}"
        folder.mkdir(parents=True)
        first = shutil.copyfile(photo, folder / "0000.jpg")
        for copy in range(1, files // len(photos)):
            os.link(first, folder / f"{copy:04}.jpg")
        image = _open(photo)
        image.thumbnail((1000, 1000))
        for view in (image, image.reduce(2), image.reduce(4)):
            cells[label, colour_cells(np.asarray(view))] = True
    np.save(out / "colours.npy", cells)


def _build_photos(out: Path, sources: list[Path]) -> None:
    _lay_out_classes(out, sources, files=8192)
    # For TurboLoader, which reads nothing else.
    labels = np.arange(4096) % len(sources)
    with tarfile.open(out / "archive.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for number, label in enumerate(labels):
            entry = tarfile.TarInfo(f"{number:04}.jpg")
            entry.size = sources[label].stat().st_size
            with sources[label].open("rb") as photo:
                archive.addfile(entry, photo)
    np.save(out / "archive_labels.npy", labels)


def _build_large(out: Path, sources: list[Path]) -> None:
    """Mosaics of enlarged photos under sensor noise: 3 to 4 MB each, as a phone's are."""
    rng = np.random.default_rng(0)
    noise = rng.normal(0, 3, (3000, 4000, 1)).round().astype(np.int16)
    photos = [out / f"{i}.jpg" for i in range(16)]
    for photo in photos:
        mosaic = Image.new("RGB", (4000, 3000))
        for tile, source in enumerate(rng.integers(len(sources), size=16)):
            part = _cut(_open(sources[source]), (1000, 750), rng)
            mosaic.paste(part, (tile % 4 * 1000, tile // 4 * 750))
        pixels = (np.asarray(mosaic) + noise).clip(0, 255).astype(np.uint8)
        Image.fromarray(pixels).save(photo, quality=93, subsampling="4:2:0")
    _lay_out_classes(out, photos, files=1024)
    for photo in photos:
        photo.unlink()


def _build_pairs(out: Path, sources: list[Path], count: int = PAIRS) -> None:
    (out / "low").mkdir()
    (out / "high").mkdir()
    prints = np.zeros((count, 2), np.uint32)
    names = np.random.default_rng(0).permutation(count)

    def cut_pairs(source: int) -> None:
        photo, rng = _open(sources[source]), np.random.default_rng(source)
        for i in names[source :: len(sources)]:
            high = _cut(photo, (w.HIGH, w.HIGH), rng)
            low = high.resize((w.LOW, w.LOW), Image.Resampling.BICUBIC)
            low.save(out / "low" / f"{i:04}.png")
            high.save(out / "high" / f"{i:04}.png")
            prints[i] = fingerprint(np.asarray(low)), fingerprint(np.asarray(high))

    with ThreadPoolExecutor(w.CORES) as pool:
        list(pool.map(cut_pairs, range(len(sources))))
    np.save(out / "fingerprints.npy", prints)


def _link_unseen(out: Path, copies: int = 400) -> None:
    """Gives the shards so many more names that a first epoch over those lasts a whole run."""
    (out / "unseen").mkdir()
    for copy, shard in np.ndindex(copies, _SHARDS):
        os.link(out / f"{shard}.tfrecord", out / "unseen" / f"{copy:03}-{shard}.tfrecord")


def _build_floats(out: Path, per_shard: int = 64) -> None:
    from benchmarks import records

    rng = np.random.default_rng(0)
    prints = []

    def example() -> dict[str, list[float] | list[int]]:
        image, numbers = rng.random(w.FLOAT_IMAGE, np.float32), rng.random(w.NUMBERS, np.float32)
        label = int(rng.integers(w.CLASSES))
        prints.append((fingerprint(image), fingerprint(numbers), label))
        return {"image": image.ravel().tolist(), "numbers": numbers.tolist(), "label": [label]}

    for shard in range(_SHARDS):
        records.write(out / f"{shard}.tfrecord", (example() for _ in range(per_shard)))
    _link_unseen(out)
    np.save(out / "fingerprints.npy", np.array(prints, np.uint32))


def _build_rows(out: Path, per_shard: int = 16384) -> None:
    """A click log: skewed counts, and ids from vocabularies of ten to ten million."""
    from benchmarks import records

    rng = np.random.default_rng(0)
    count = _SHARDS * per_shard
    floats = rng.lognormal(size=(count, len(w.FLOAT_COLUMNS))).astype(np.float32)
    vocabularies = [*np.geomspace(10, 1e7, len(w.INT_COLUMNS) - 1).astype(int), 2]
    ints = rng.integers(vocabularies, size=(count, len(w.INT_COLUMNS)))
    names = w.FLOAT_COLUMNS + w.INT_COLUMNS
    for shard in range(_SHARDS):
        rows = (
            floats[i].tolist() + ints[i].tolist()
            for i in range(shard * per_shard, (shard + 1) * per_shard)
        )
        examples = ({name: [value] for name, value in zip(names, row, strict=True)} for row in rows)
        records.write(out / f"{shard}.tfrecord", examples)
    _link_unseen(out)
    prints = [(fingerprint(a), fingerprint(b)) for a, b in zip(floats, ints, strict=True)]
    np.save(out / "fingerprints.npy", np.array(prints, np.uint32))


def _build_arrays(out: Path) -> None:
    def read(name: str, header: int) -> w.Array:
        path = FASHION_MNIST / name
        if not path.exists():
            raise InputError(
                f"{path} is missing; install Debian's dataset-fashion-mnist, "
                "or set FASHION_MNIST to a folder with its .gz files"
            )
        return np.frombuffer(gzip.decompress(path.read_bytes()), np.uint8, offset=header)

    images = read("train-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)
    save_arrays(out, images, read("train-labels-idx1-ubyte.gz", 8).astype(np.int64))


def save_arrays(out: Path, images: w.Array, labels: w.Array) -> None:
    np.save(out / "images.npy", images)
    np.save(out / "labels.npy", labels)
    prints = np.stack([[fingerprint(image) for image in images], labels], axis=1)
    np.save(out / "fingerprints.npy", prints.astype(np.uint32))


_FROM_PHOTOS: dict[str, Callable[[Path, list[Path]], None]] = {
    "photos": _build_photos,
    "large": _build_large,
    "pairs": _build_pairs,
}
_FROM_NOTHING: dict[str, Callable[[Path], None]] = {
    "floats": _build_floats,
    "rows": _build_rows,
    "arrays": _build_arrays,
}
