"""Times the table readers beside their usual peers: `python -m benchmarks.micro.tables FOLDER`.

Every reader does one job: it turns a file into dicts of NumPy arrays, a batch at a time. Each is
timed in a process of its own, from opening the file to the last batch, after its imports.
"""

from __future__ import annotations

import argparse
import io
import itertools
import json
import resource
import subprocess
import sys
import tarfile
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

Batches = Iterable[dict[str, Any]]

BATCH = 1024
SAMPLE_BATCH = 64
WIDTH = 20_000
PARQUET = ["parquet", "numbers", "wide"]
# Rows, samples or files, in the small and the large input.
SIZES = {
    "csv": (2_000, 1_000_000),
    "jsonl": (2_000, 400_000),
    "parquet": (2_000, 4_000_000),
    "numbers": (2_000, 4_000_000),  # Parquet without the column of text
    "wide": (100, 1_000),  # Parquet of WIDTH columns
    "webdataset": (128, 10_000),
    "npy": (128, 4_000),
}


def table(rows: int) -> dict[str, Any]:
    rng = np.random.default_rng(0)
    words = np.array([f"{word} item {n}" for n in range(500) for word in ["red", "blue, dark"]])
    columns: dict[str, Any] = {"id": np.arange(rows), "label": rng.integers(0, 1000, rows)}
    columns |= {f"x{n}": rng.normal(size=rows).round(6) for n in range(8)}
    return columns | {"name": words.astype(object)[rng.integers(0, len(words), rows)]}


def write(kind: str, count: int, path: Path) -> None:
    import pandas as pd

    rng = np.random.default_rng(0)
    if kind == "csv":
        pd.DataFrame(table(count)).to_csv(path, index=False)
    elif kind == "jsonl":
        pd.DataFrame(table(count)).to_json(path, orient="records", lines=True)
    elif kind == "parquet":
        pd.DataFrame(table(count)).to_parquet(path)
    elif kind == "numbers":
        pd.DataFrame(table(count)).drop(columns="name").to_parquet(path)
    elif kind == "wide":
        pd.DataFrame(rng.random((count, WIDTH), np.float32)).rename(columns=str).to_parquet(path)
    elif kind == "webdataset":
        with tarfile.open(path, "w") as tar:
            for n in range(count):
                for name, contents in [(f"{n:06}.jpg", rng.bytes(30_000)), (f"{n:06}.cls", b"7")]:
                    info = tarfile.TarInfo(name)
                    info.size = len(contents)
                    tar.addfile(info, io.BytesIO(contents))
    else:
        path.mkdir()
        for n in range(count):
            np.save(path / f"{n:06}.npy", rng.random((128, 128), np.float32))


def sliced(blocks: Iterable[dict[str, Any]]) -> Batches:
    """Peers convert large blocks and slice them, which is their quickest way. They are spared
    joining the ends of blocks into whole batches."""
    for block in blocks:
        for start in range(0, len(next(iter(block.values()))), BATCH):
            yield {name: array[start : start + BATCH] for name, array in block.items()}


def from_arrow(batches: Iterable[Any]) -> Batches:
    return sliced(
        {name: batch[name].to_numpy(zero_copy_only=False) for name in batch.schema.names}
        for batch in batches
    )


def from_pandas(frames: Iterable[Any]) -> Batches:
    return sliced({name: frame[name].to_numpy() for name in frame} for frame in frames)


def groups(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    iterator = iter(items)
    return iter(lambda: list(itertools.islice(iterator, size)), [])


def from_dicts(rows: Iterable[dict[str, Any]], size: int) -> Batches:
    for batch in groups(rows, size):
        dtypes = {
            key: object if isinstance(v, (str, bytes)) else None for key, v in batch[0].items()
        }
        yield {key: np.array([row[key] for row in batch], dtype) for key, dtype in dtypes.items()}


def with_headrace() -> dict[str, Callable[[str], Batches]]:
    import headrace as hr

    def load(path: str) -> dict[str, Any]:
        return {"x": hr.io.decode_npy(hr.io.read_file(path))}

    return {
        "csv": lambda path: hr.CsvDataset(path).batch(BATCH),
        "jsonl": lambda path: hr.JsonLinesDataset(path).batch(BATCH),
        "parquet": lambda path: hr.ParquetDataset(path).batch(BATCH),
        "webdataset": lambda path: hr.WebDataset(path).batch(SAMPLE_BATCH),
        "npy": lambda path: hr.Dataset.list_files(f"{path}/*.npy").map(load).batch(SAMPLE_BATCH),
    }


def with_headrace_stream() -> dict[str, Callable[[str], Batches]]:
    """Shuffled as a table too large to index is."""
    import headrace as hr

    def read(path: str) -> Batches:
        return hr.ParquetDataset(path, index=False).shuffle(10_000).batch(BATCH)

    return {"parquet": read}


def with_pyarrow() -> dict[str, Callable[[str], Batches]]:
    from pyarrow import csv, json, parquet

    return {
        "csv": lambda path: from_arrow(csv.open_csv(path)),
        "jsonl": lambda path: from_arrow(json.open_json(path)),
        "parquet": lambda path: from_arrow(parquet.ParquetFile(path).iter_batches()),
    }


def with_pyarrow_whole() -> dict[str, Callable[[str], Batches]]:
    """It holds the whole table, and for that uses all threads."""
    from pyarrow import csv, json, parquet

    return {
        "csv": lambda path: from_arrow(csv.read_csv(path).to_batches()),
        "jsonl": lambda path: from_arrow(json.read_json(path).to_batches()),
        "parquet": lambda path: from_arrow(parquet.ParquetFile(path).read().to_batches()),
    }


def with_pandas() -> dict[str, Callable[[str], Batches]]:
    import pandas as pd

    return {"csv": lambda path: from_pandas(pd.read_csv(path, chunksize=64 * BATCH))}


def with_json() -> dict[str, Callable[[str], Batches]]:
    def read(path: str) -> Batches:
        with open(path) as lines:
            yield from from_dicts(map(json.loads, lines), BATCH)

    return {"jsonl": read}


def with_webdataset() -> dict[str, Callable[[str], Batches]]:
    import webdataset

    def read(path: str) -> Batches:
        return from_dicts(webdataset.WebDataset(path, shardshuffle=False), SAMPLE_BATCH)

    return {"webdataset": read}


def with_numpy() -> dict[str, Callable[[str], Batches]]:
    def read(folder: str) -> Batches:
        for paths in groups(sorted(Path(folder).glob("*.npy")), SAMPLE_BATCH):
            yield {"x": np.stack([np.load(path) for path in paths])}

    return {"npy": read}


READERS = {
    "headrace": (with_headrace, list(SIZES)),
    "shuffled": (with_headrace_stream, ["parquet", "numbers"]),
    "pyarrow": (with_pyarrow, ["csv", "jsonl", *PARQUET]),
    "pyarrow-whole": (with_pyarrow_whole, ["csv", "jsonl", *PARQUET]),
    "pandas": (with_pandas, ["csv"]),
    "json": (with_json, ["jsonl"]),
    "webdataset": (with_webdataset, ["webdataset"]),
    "np.load": (with_numpy, ["npy"]),
}


def measure(reader: str, kind: str, folder: Path) -> None:
    """Prints the best of several passes over each input."""
    read = READERS[reader][0]()["parquet" if kind in PARQUET else kind]
    for count, passes in zip(SIZES[kind], [3 if kind == "wide" else 20, 3], strict=True):
        path, timings = folder / f"{count}.{kind}", []
        for _ in range(passes):
            start, cpu = time.perf_counter(), time.process_time()
            rows = sum(len(next(iter(batch.values()))) for batch in read(str(path)))
            timings.append((time.perf_counter() - start, time.process_time() - cpu))
            if rows != count:
                sys.exit(f"{reader} gave {rows} rows of {count}")
        wall, cpu = min(timings)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        figures = f"{1000 * wall:9.2f} ms {1000 * cpu:9.2f} ms of CPU {peak:6.0f} MB"
        print(f"{kind:11}{count:>10,}  {reader:14}{figures}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept")
    parser.add_argument("--kinds", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--readers", nargs="*", choices=READERS, default=list(READERS))
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder
    if arguments.child:
        return measure(arguments.readers[0], arguments.kinds[0], folder)
    folder.mkdir(parents=True, exist_ok=True)
    for kind in arguments.kinds:
        for count in SIZES[kind]:
            if not (folder / f"{count}.{kind}").exists():
                write(kind, count, folder / "draft")
                (folder / "draft").rename(folder / f"{count}.{kind}")
        for reader in arguments.readers:
            if kind in READERS[reader][1]:
                options = [str(folder), "--child", "--kinds", kind, "--readers", reader]
                subprocess.run([sys.executable, __file__, *options], check=True)


if __name__ == "__main__":
    main()
