"""The pipelines and loaders of `soak.py`. Each group writes its files, and gives their readers."""

import functools
import itertools
import json
import random
import tarfile
import threading
import time
from collections.abc import Callable, Iterable
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

import headrace as hr
from benchmarks.micro import features
from headrace import Dataset

Kinds = list[Callable[[], Iterable[Any]]]


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_: Any) -> None:
        """Abandoned iterators hang up."""


class Handler(SimpleHTTPRequestHandler):
    def log_message(self, *_: Any) -> None:
        pass


def _write_files(folder: Path) -> None:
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


def engine(folder: Path) -> Kinds:
    """Operators, caches, photos and record files."""
    _write_files(folder)
    server = Server(("127.0.0.1", 0), functools.partial(Handler, directory=folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}"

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


def _of_the_sweep(folder: Path, *prefixes: str) -> Kinds:
    kinds: Kinds = []
    for number, (name, case) in enumerate(features.CASES.items()):
        if name.startswith(prefixes):
            own, count = folder / f"sweep-{number}", max(case.count // 10, 12)
            own.mkdir()
            case.write(own, count)
            kinds.append(functools.partial(case.read, own, count))
    return kinds


def _damaged(folder: Path, suffix: str) -> Dataset:
    """The paths of a file that is cut short and of one that has noise in it."""
    whole = next(folder.glob(f"sweep-*/**/*.{suffix}")).read_bytes()
    half = len(whole) // 2
    (folder / f"cut.{suffix}").write_bytes(whole[:half])
    noisy = whole[:half] + random.randbytes(500) + whole[half + 500 :]
    (folder / f"noisy.{suffix}").write_bytes(noisy)
    return Dataset.list_files(folder / f"*.{suffix}").repeat(3)


def media(folder: Path) -> Kinds:
    """Sound and video, including damaged files."""
    kinds = _of_the_sweep(folder, "sound", "video")
    sounds = [_damaged(folder, suffix) for suffix in ("flac", "opus", "mp3")]
    videos = [_damaged(folder, suffix) for suffix in ("mp4", "ts")]
    return [
        *kinds,
        lambda: random.choice(sounds).map(hr.audio.decode_audio).ignore_errors(),
        lambda: random.choice(videos).map(lambda x: hr.video.random_clip(x, 8)).ignore_errors(),
    ]


def tables(folder: Path) -> Kinds:
    """Tables, tokens, packing and detection."""
    return _of_the_sweep(folder, "tables", "tokens", "detection")


class Slow:
    """Samples that are worth sending to worker processes. The one at `bad` raises."""

    def __init__(self, bad: int | None = None) -> None:
        self.bad = bad

    def __len__(self) -> int:
        return 400

    def __getitem__(self, index: int) -> Any:
        return np.full((100, 100), sum(range(30_000)) // int(index != self.bad))


def workers(folder: Path) -> Kinds:
    """Python that runs in worker processes."""
    numbers = Dataset.range(1000)
    return [
        lambda: numbers.map(interpreted, processes=2).batch(4),
        lambda: numbers.map(Slow(bad=5).__getitem__, processes=1),
        lambda: Dataset.from_source(Slow()).shuffle().repeat().batch(64),
    ]


def loaders(folder: Path) -> Kinds:
    """PyTorch's DataLoader, with fused transforms and with each way of keeping workers."""
    from headrace.torch import DataLoader

    return [
        *_of_the_sweep(folder, "DataLoader"),
        lambda: DataLoader(Slow(), 8, shuffle=True),
        lambda: DataLoader(Slow(bad=30), 8, num_workers=2),
        lambda: DataLoader(Slow(), 8, num_workers=2, persistent_workers=True),
        lambda: DataLoader(Slow(), 8, num_workers=2, worker_init_fn=np.random.seed),
        lambda: DataLoader(Slow(), 8, num_workers=2, worker_init_fn=abs, persistent_workers=True),
        lambda: Dataset.range(1000).map(interpreted).batch(4).to_torch(),
    ]


GROUPS = {group.__name__: group for group in (engine, media, tables, workers, loaders)}
