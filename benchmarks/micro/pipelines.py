"""Pipelines that no workload was tuned on. Each writes `count` elements once, and reads them."""

import io
import json
import os
import tarfile
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr

Make = Callable[[Path, int], Iterable[Any]]


@dataclass(frozen=True)
class Case:
    count: int
    read: Make
    write: Callable[[Path, int], None] = lambda folder, count: None
    command: str | None = None
    """What the command is given, within the folder."""
    rust: str | None = None
    """The name of the same case in `crates/headrace/examples/sweep.rs`."""


def _words(count: int) -> list[str]:
    rng = np.random.default_rng(0)
    lines = [" ".join(f"w{n}" for n in rng.zipf(1.3, rng.integers(3, 40))) for _ in range(1000)]
    return [lines[i % len(lines)] for i in range(count)]


def _pixels(count: int, shape: tuple[int, ...]) -> hr.Dataset:
    """As many elements as are asked for, out of a block of fixed size."""
    block = np.random.default_rng(0).integers(0, 256, (2000, *shape), np.uint8)
    return hr.Dataset.from_tensor_slices((block, np.arange(2000) % 10)).repeat(count // 2000)


def _scaled(batch: int, folder: Path, count: int) -> hr.Dataset:
    def scale(image: Any, label: Any) -> Any:
        return image.astype(np.float32) / 255, label

    return _pixels(count, (28, 28)).map(scale).shuffle().batch(batch)


def _cifar(folder: Path, count: int) -> hr.Dataset:
    def augment(image: Any, label: Any) -> Any:
        image = hr.image.random_crop(np.pad(image, ((4, 4), (4, 4), (0, 0))), (32, 32, 3))
        image = hr.image.random_flip_left_right(image)
        return hr.image.normalize(image, (0.49, 0.48, 0.45), (0.25, 0.24, 0.26)), label

    return _pixels(count, (32, 32, 3)).map(augment).shuffle().batch(128)


def _cifar_in_numpy(folder: Path, count: int) -> hr.Dataset:
    mean, std = np.array([[0.49, 0.48, 0.45], [0.25, 0.24, 0.26]], np.float32)

    def augment(image: Any, label: Any) -> Any:
        top, left = hr.random.integers(0, 9), hr.random.integers(0, 9)
        image = np.pad(image, ((4, 4), (4, 4), (0, 0)))[top : top + 32, left : left + 32]
        if hr.random.uniform() < 0.5:
            image = image[:, ::-1]
        return ((image.astype(np.float32) / 255 - mean) / std).transpose(2, 0, 1), label

    return _pixels(count, (32, 32, 3)).map(augment).shuffle().batch(128)


def _wide(folder: Path, count: int) -> hr.Dataset:
    columns = {f"c{i}": np.arange(2000, dtype=np.float32) for i in range(500)}
    rows = hr.Dataset.from_tensor_slices(columns).repeat(count // 2000)
    return rows.map(lambda row: {**row, "c0": row["c0"] * 2}).shuffle().batch(256)


def write_images(mode: str, side: int, suffix: str, folder: Path, count: int, **save: Any) -> None:
    from PIL import Image

    rng = np.random.default_rng(0)
    for i in range(count):
        path = folder / f"{i % 10}" / f"{i}.{suffix}"
        path.parent.mkdir(exist_ok=True)
        if i >= 20:
            os.link(folder / f"{i % 10}" / f"{i % 20}.{suffix}", path)
            continue
        coarse = Image.fromarray(rng.integers(0, 256, (side // 8, side // 8, 4), np.uint8))
        image = coarse.resize((side, side), Image.Resampling.BICUBIC)
        deep = Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) * 257)
        (deep if mode == "I;16" else image.convert(mode)).save(path, **save)


def _images(count: int, mode: str, side: int, suffix: str, **save: Any) -> Case:
    def load(path: Any, label: Any) -> Any:
        image = hr.image.decode_image(hr.io.read_file(path), channels=3)
        image = hr.image.random_resized_crop(image, (min(side, 224), min(side, 224)))
        return hr.image.convert_image_dtype(image, np.float32), label

    def read(folder: Path, count: int) -> hr.Dataset:
        return hr.ImageFolderDataset(folder).map(load).shuffle().batch(64)

    return Case(count, read, partial(write_images, mode, side, suffix, **save), command=".")


def _write_examples(shards: int, compression: str | None, folder: Path, count: int) -> None:
    with hr.io.TFRecordWriter(folder / "part", compression, num_shards=shards) as writer:
        for i, text in enumerate(_words(count)):
            writer.write({"text": text, "ids": np.arange(i % 30), "x": np.full(16, i, np.float32)})


def _examples(folder: Path) -> hr.Dataset:
    features = {
        "text": hr.io.FixedLenFeature((), str),
        "x": hr.io.FixedLenFeature((16,), np.float32),
    }
    records = hr.TFRecordDataset(f"{folder}/part*")
    return records.map(lambda record: hr.io.parse_single_example(record, features))


def _records(shards: int, compression: str | None, then: Callable[[Any], Any]) -> Case:
    write = partial(_write_examples, shards, compression)
    return Case(
        100_000, lambda folder, count: then(_examples(folder)).batch(256), write, command="part*"
    )


def _sequences(then: Callable[[Any], Any]) -> Case:
    features = {"ids": hr.io.VarLenFeature(np.int64)}

    def read(folder: Path, count: int) -> Any:
        records = hr.TFRecordDataset(f"{folder}/part*")
        return then(records.map(lambda record: hr.io.parse_single_example(record, features)["ids"]))

    return Case(100_000, read, partial(_write_examples, 8, None))


def _write_lines(folder: Path, count: int) -> None:
    (folder / "lines").write_text("\n".join(_words(count)))


def _write_table(suffix: str, folder: Path, count: int) -> None:
    import pyarrow as pa
    import pyarrow.csv
    import pyarrow.parquet

    rng = np.random.default_rng(0)
    table = pa.table({"text": _words(count), **{f"x{i}": rng.random(count) for i in range(8)}})
    if suffix == "csv":
        pyarrow.csv.write_csv(table, folder / "table")
    elif suffix == "parquet":
        pyarrow.parquet.write_table(table, folder / "table", row_group_size=50_000)
    else:
        (folder / "table").write_text("\n".join(map(json.dumps, table.to_pylist())))


def _table(suffix: str, source: Any, count: int) -> Case:
    write = partial(_write_table, suffix)
    return Case(
        count, lambda folder, count: source(f"{folder}/table").batch(1024), write, command="table"
    )


def _write_tar(folder: Path, count: int) -> None:
    with tarfile.open(folder / "shard.tar", "w", format=tarfile.USTAR_FORMAT) as archive:
        for i in range(count):
            for suffix, data in (("bin", bytes(3000)), ("cls", b"%d" % (i % 10))):
                member = tarfile.TarInfo(f"{i}.{suffix}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


def _generated(folder: Path, count: int) -> hr.Dataset:
    row = np.zeros(16, np.float32)
    return hr.Dataset.from_generator(lambda: ((row, i) for i in range(count))).batch(256)


def _lines(folder: Path) -> hr.Dataset:
    return hr.TextLineDataset(f"{folder}/lines", encoding="utf-8")


CASES = {
    "bytes to floats, batches of 1": Case(50_000, partial(_scaled, 1)),
    "bytes to floats, batches of 4,096": Case(400_000, partial(_scaled, 4096)),
    "32² crop, flip, normalise": Case(50_000, _cifar),
    "the same, spelled in NumPy": Case(50_000, _cifar_in_numpy),
    "dicts of 500 columns": Case(50_000, _wide),
    "JPEG, grey": _images(500, "L", 400, "jpg"),
    "JPEG, progressive": _images(200, "RGB", 400, "jpg", progressive=True),
    "JPEG, 32²": _images(10_000, "RGB", 32, "jpg"),
    "PNG, RGBA": _images(200, "RGBA", 400, "png"),
    "PNG, 16 bits": _images(300, "I;16", 400, "png"),
    "WebP": _images(200, "RGB", 400, "webp"),
    "Examples, one file": _records(1, None, lambda ds: ds),
    "Examples, 2,000 files": _records(2000, None, lambda ds: ds),
    "Examples, shuffled fully": _records(8, None, lambda ds: ds.shuffle()),
    "Examples, gzip": _records(8, "GZIP", lambda ds: ds),
    "Examples, gzip, shuffled": _records(8, "GZIP", lambda ds: ds.shuffle(10_000)),
    "Examples, filtered": _records(8, None, lambda ds: ds.filter(lambda e: e["x"][0] % 2 == 0)),
    "sequences, padded": _sequences(lambda ds: ds.padded_batch(256)),
    "sequences, bucketed": _sequences(
        lambda ds: ds.bucket_by_sequence_length(len, [10, 20], [256, 256, 256])
    ),
    "lines": Case(
        300_000, lambda folder, count: _lines(folder).batch(1024), _write_lines, command="lines"
    ),
    "lines, words counted": Case(
        100_000,
        lambda folder, count: _lines(folder).map(lambda line: len(line.split())).batch(1024),
        _write_lines,
    ),
    "CSV": _table("csv", hr.CsvDataset, 100_000),
    "JSON Lines": _table("json", hr.JsonLinesDataset, 50_000),
    "Parquet": _table("parquet", hr.ParquetDataset, 300_000),
    "WebDataset": Case(
        10_000,
        lambda folder, count: hr.WebDataset(f"{folder}/shard.tar").batch(256),
        _write_tar,
        command="shard.tar",
    ),
    "a generator": Case(100_000, _generated),
}
