"""Times a recommendation table on its way to a model: `python -m benchmarks.micro.clicks FOLDER`.

The table is 2 million rows of Parquet: eight floats of which a tenth are null, eight categories, a
list of up to 39 ids and a label. The job shuffles the rows, takes the floats' logarithms, hashes
the categories, cuts and pads the lists to 32, and makes batches of 8,192. The other cases read the
same files as a stream, in order and through a shuffle's buffer.
"""

from __future__ import annotations

import argparse
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

FILES, ROWS, BATCH = 4, 500_000, 8192
BUCKETS, HISTORY = 100_000, 32
FLOATS = [f"f{n}" for n in range(8)]
CATEGORIES = [f"c{n}" for n in range(8)]
MEMORY_LIMIT = 6 << 30

#: Gives one epoch's batches, as their numbers of rows.
Epoch = Callable[[], Iterable[int]]


def write(folder: Path) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    rng = np.random.default_rng(0)
    for number in range(FILES):
        table: dict[str, Any] = {}
        for name in FLOATS:
            values = rng.exponential(50, ROWS).astype(np.float32)
            table[name] = pa.array(values, mask=rng.random(ROWS) < 0.1)
        names = pa.array(np.char.mod("%08x", rng.integers(2**32, size=50_000)))
        for name in CATEGORIES:
            table[name] = names.take(rng.zipf(1.3, ROWS) % len(names))
        offsets = np.cumulative_sum(rng.integers(40, size=ROWS), include_initial=True)
        ids = rng.integers(2**20, size=offsets[-1])
        table["history"] = pa.ListArray.from_arrays(offsets.astype(np.int32), ids)
        table["label"] = rng.integers(2, size=ROWS)
        pq.write_table(pa.table(table), folder / f"{number}.parquet", row_group_size=100_000)


def with_polars(folder: Path) -> Epoch:
    """It is spared mixing rows of different files."""
    import polars as pl

    def epoch() -> Iterator[int]:
        for path in sorted(folder.glob("*.parquet")):
            frame = pl.read_parquet(path).sample(fraction=1, shuffle=True)
            floats = frame.select(pl.col(FLOATS).fill_null(0).log1p()).to_numpy(order="c")
            buckets = frame.select(pl.col(CATEGORIES).hash() % BUCKETS).to_numpy(order="c")
            lists = frame["history"].list.head(HISTORY).to_arrow()
            ids, offsets = lists.values.to_numpy() % BUCKETS, lists.offsets.to_numpy()
            for start in range(0, len(frame) - BATCH + 1, BATCH):
                rows, bounds = slice(start, start + BATCH), offsets[start : start + BATCH + 1]
                history = np.zeros((BATCH, HISTORY), np.int64)
                history[np.arange(HISTORY) < np.diff(bounds)[:, None]] = ids[bounds[0] : bounds[-1]]
                yield len((floats[rows], buckets[rows], history)[0])

    return epoch


def with_headrace(
    folder: Path, *, stream: bool = False, buffer: int | None = ROWS, floats_only: bool = False
) -> Epoch:
    import headrace as hr

    def features(row: dict[str, Any]) -> Any:
        floats = np.log1p(np.stack([row[name] for name in FLOATS]))
        buckets = np.stack([hr.text.hash_bucket(row[name], BUCKETS) for name in CATEGORIES])
        return floats, buckets, row["history"][:HISTORY] % BUCKETS, row["label"]

    rows: hr.Dataset = hr.ParquetDataset(
        f"{folder}/*.parquet",
        columns=[*FLOATS, "label"] if floats_only else None,
        record_defaults=dict.fromkeys(FLOATS, np.float32(0)),
        index=False if stream else None,
    )
    rows = rows.shuffle(buffer) if buffer else rows
    if floats_only:
        plain = rows.batch(BATCH)
        return lambda: (len(batch["label"]) for batch in plain)
    shapes: Any = ([8], [8], [HISTORY], [])
    batches = rows.map(features).padded_batch(BATCH, shapes, drop_remainder=True)
    return lambda: (len(batch[0]) for batch in batches)


def streamed(buffer: int | None, floats_only: bool) -> Callable[[Path], Epoch]:
    return lambda folder: with_headrace(folder, stream=True, buffer=buffer, floats_only=floats_only)


CASES: dict[str, Callable[[Path], Epoch]] = {
    "polars": with_polars,
    "headrace": with_headrace,
    **{
        f"{part}-{buffer or 'ordered'}": streamed(buffer, part == "numbers")
        for part in ("stream", "numbers")
        for buffer in (None, 10_000, ROWS)
    },
}


def measure(case: str, folder: Path, seconds: float) -> None:
    """Prints the rate of whole epochs, after one that warms up."""
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
    epoch = CASES[case](folder)
    sum(epoch())
    rows, start, cpu = 0, time.perf_counter(), time.process_time()
    while (wall := time.perf_counter() - start) < seconds:
        rows += sum(epoch())
    cost, peak = (time.process_time() - cpu) / rows, resource.getrusage(resource.RUSAGE_SELF)
    figures = f"{rows / wall / 1e6:7.2f} million rows/s {1e9 * cost:6.0f} ns of CPU a row"
    print(f"{case:18}{figures} {peak.ru_maxrss / 1024:6.0f} MB", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the table is kept")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--seconds", type=float, default=3)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder
    if arguments.child:
        return measure(arguments.cases[0], folder, arguments.seconds)
    if len(list(folder.glob("*.parquet"))) < FILES:
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
    for case in arguments.cases:
        options = ["--child", "--cases", case, "--seconds", str(arguments.seconds)]
        subprocess.run([sys.executable, __file__, str(folder), *options], check=True)


if __name__ == "__main__":
    main()
