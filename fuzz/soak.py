"""Makes and abandons iterators over many kinds of pipeline, and checks that nothing builds up.

Usage: python fuzz/soak.py [minutes] [share of one core]
"""

import contextlib
import functools
import itertools
import json
import os
import random
import statistics
import sys
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import headrace as hr
from headrace import Dataset

PERIODS = 10
# How far each figure may rise from the second and third periods to the last two.
ALLOWANCES = {"MB resident": 20, "threads": 4, "files": 2, "children": 1}


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_: Any) -> None:
        """Abandoned iterators hang up."""


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def write_files(folder: Path) -> None:
    rng = np.random.default_rng(0)
    with tarfile.open(folder / "photos.tar", "w") as archive:
        for number in range(40):
            photo = Image.fromarray(rng.integers(0, 256, (20, 30, 3), np.uint8)).resize((300, 200))
            photo.save(path := folder / f"{number}.{'jpg' if number % 2 else 'png'}")
            archive.add(path, f"{number}.image")
    rows = [{"n": n, "x": n / 7, "text": f"row {n}"} for n in range(5000)]
    (folder / "a.csv").write_text("".join(f"{n},row {n}\n" for n in ["n", *range(5000)]))
    (folder / "a.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    pq.write_table(pa.Table.from_pylist(rows), folder / "a.parquet", row_group_size=500)
    for name, compression in [("plain", ""), ("packed", "GZIP")]:
        with hr.io.TFRecordWriter(folder / name, compression, num_shards=4) as writer:
            for row in rows:
                writer.write(row)
    Dataset.from_tensor_slices(rng.random((200, 500))).save(folder / "saved")


def augment(contents: bytes) -> Any:
    return hr.image.random_resized_crop(hr.image.decode_image(contents, channels=3), (64, 64))


def interpreted(x: Any) -> Any:
    return np.full(9000, x + time.time())


def pipelines(folder: Path, url: str) -> list[Callable[[], Dataset]]:
    def records(files: Any) -> Dataset:
        return hr.TFRecordDataset(files).map(hr.io.parse_single_example)

    photos = Dataset.list_files(folder / "*.{jpg,png}").map(hr.io.read_file)
    numbers = Dataset.range(100_000)
    return [
        lambda: photos.map(augment).shuffle().repeat().batch(8),
        lambda: hr.WebDataset(folder / "photos.tar").map(lambda x: augment(x["image"])).batch(4),
        lambda: Dataset.from_generator(itertools.count).map(interpreted).shuffle(50).batch(4),
        lambda: numbers.map(lambda x: x + np.random.rand()).filter(lambda x: x % 3 > 1).batch(9),
        lambda: numbers.map(interpreted, num_parallel_calls=4).unbatch(),
        lambda: numbers.interleave(lambda n: Dataset.range(n % 5), 3).padded_batch(4),
        lambda: numbers.window(5).flat_map(lambda window: window.batch(5)),
        lambda: numbers.map(lambda x: 1 // (int(x) - 3)),
        lambda: Dataset.sample_from_datasets([numbers, numbers.skip(9)]).enumerate(),
        lambda: Dataset.zip(numbers, numbers.scan(0, lambda total, x: (total + x, total))),
        lambda: numbers.shuffle(seed=1).batch(16).distribute(rank=1, world_size=2),
        lambda: numbers.batch(100).cache().shuffle(),
        lambda: numbers.batch(100).cache(folder / "cache", key=str(random.randrange(20))),
        lambda: Dataset.load(folder / "saved").shuffle().batch(16),
        lambda: hr.CsvDataset(folder / "a.csv", header=True).shuffle().repeat().batch(32),
        lambda: hr.JsonLinesDataset(folder / "a.jsonl").batch(32),
        lambda: hr.ParquetDataset(folder / "a.parquet", index=random.random() < 0.5).shuffle(99),
        lambda: hr.TextLineDataset(folder / "a.csv").repeat(),
        lambda: records(folder / "plain*").shuffle().batch(32),
        lambda: records(folder / "packed*").shuffle(100).cache(freeze=True),
        lambda: records(f"{url}/plain-{{00000..00003}}-of-00004").shuffle(100),
        lambda: Dataset.from_tensors(f"{url}/1.jpg").repeat(20).map(hr.io.read_file).map(augment),
    ]


def use_briefly(dataset: Dataset) -> Any:
    """Gives an iterator that is unstarted, part way, restored or failed."""
    elements = iter(dataset)
    with contextlib.suppress(ZeroDivisionError):
        list(itertools.islice(elements, random.randrange(12)))
        if random.random() < 0.1:
            elements.load_state_dict(elements.state_dict())
            next(elements, None)
    return elements


def soak(
    kinds: list[Callable[[], Dataset]], seconds: float, share: float
) -> list[dict[str, float]]:
    """The medians of each period."""
    process, start, made, periods = psutil.Process(), time.monotonic(), 0, []
    lasting, alive = [make() for make in kinds], list[Any]()
    for period in range(1, PERIODS + 1):
        samples: list[list[float]] = []
        while not samples or time.monotonic() - start < seconds * period / PERIODS:
            for _ in range(50):
                is_new = random.random() < 0.7
                dataset = random.choice(kinds)() if is_new else random.choice(lasting)
                alive = [*alive[-3:], use_briefly(dataset)]
                made += 1
            if made % 1000 == 0:
                use_briefly(Dataset.range(99).map(interpreted, processes=1))
            memory, children = process.memory_info().rss / 1e6, len(process.children())
            samples.append([memory, process.num_threads(), process.num_fds(), children])
            time.sleep(max(0, time.process_time() / share - (time.monotonic() - start)))
        medians = map(statistics.median, zip(*samples, strict=True))
        periods.append(dict(zip(ALLOWANCES, medians, strict=True)))
        figures = ", ".join(f"{value:.0f} {name}" for name, value in periods[-1].items())
        print(f"{time.monotonic() - start:.0f} s, {made} iterators: {figures}", flush=True)
    return periods


def main(minutes: float = 20, share: float = 0.8) -> None:
    with tempfile.TemporaryDirectory() as name:
        os.environ["HEADRACE_CACHE"] = name
        write_files(folder := Path(name))
        server = Server(("127.0.0.1", 0), functools.partial(Handler, directory=name))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        kinds = pipelines(folder, f"http://127.0.0.1:{server.server_port}")
        periods = soak(kinds, 60 * minutes, share)

    def rise(name: str) -> float:
        figures = [period[name] for period in periods]
        return statistics.mean(figures[-2:]) - statistics.mean(figures[1:3])

    risen = [name for name, most in ALLOWANCES.items() if rise(name) > most]
    sys.exit(f"not level: {', '.join(risen)}" if risen else 0)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
