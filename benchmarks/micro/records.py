"""Times the record readers beside their usual peers: `python -m benchmarks.micro.records LOADER`.

LOADER is `headrace`, `tf.data` or `array_record`. `remote FOLDER` times the `pairs` workload on
the PNGs in FOLDER/low and FOLDER/high, from disk and from an S3 endpoint that answers after 30 ms.
"""

from __future__ import annotations

import argparse
import asyncio
import itertools
import multiprocessing
import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr

COUNTS = {"small": 2_000, "large": 200_000}
RECORD_BYTES = 256
BATCH = 1024
LATENCY = 0.030

Jobs = dict[str, Callable[[], Any]]


def write_inputs(folder: Path, count: int) -> list[bytes]:
    from array_record.python.array_record_module import ArrayRecordWriter

    letters = np.random.default_rng(0).integers(97, 113, (count, RECORD_BYTES), np.uint8)
    records = [row.tobytes() for row in letters]
    write_all(hr.io.TFRecordWriter(folder / "plain"), records)
    write_all(hr.io.TFRecordWriter(folder / "gzip", "GZIP"), records)
    write_all(ArrayRecordWriter(str(folder / "array"), "group_size:1"), records)
    (folder / "lines").write_bytes(b"\n".join(records))
    (folder / "fixed").write_bytes(letters.tobytes())
    return records


def write_all(writer: Any, records: list[bytes]) -> int:
    for record in records:
        writer.write(record)
    writer.close()
    return len(records)


def count_batched(make: Callable[[], Any]) -> int:
    return sum(len(batch) for batch in make().batch(BATCH).prefetch(-1).as_numpy_iterator())


def shared_jobs(data: Any, io: Any, folder: Path, records: list[bytes]) -> Jobs:
    """The same calls in headrace and TensorFlow."""
    readers = {
        "TFRecord": lambda: data.TFRecordDataset(f"{folder}/plain", buffer_size=1 << 20),
        "TFRecord, GZIP": lambda: data.TFRecordDataset(f"{folder}/gzip", "GZIP"),
        "text lines": lambda: data.TextLineDataset(f"{folder}/lines"),
        "fixed length": lambda: data.FixedLengthRecordDataset(f"{folder}/fixed", RECORD_BYTES),
    }
    jobs: Jobs = {name: partial(count_batched, make) for name, make in readers.items()}
    jobs["write TFRecord"] = lambda: write_all(io.TFRecordWriter(f"{folder}/new"), records)
    return jobs


def jobs_of(loader: str, folder: Path, records: list[bytes]) -> Jobs:
    path = f"{folder}/array"
    if loader == "headrace":
        return shared_jobs(hr, hr.io, folder, records) | {
            "ArrayRecord": partial(count_batched, lambda: hr.ArrayRecordDataset(path)),
            "ArrayRecord, shuffled": partial(
                count_batched, lambda: hr.ArrayRecordDataset(path).shuffle()
            ),
        }
    if loader == "tf.data":
        import tensorflow as tf

        return shared_jobs(tf.data, tf.io, folder, records)
    from array_record.python.array_record_module import ArrayRecordReader

    def shuffled() -> int:
        reader = ArrayRecordReader(path, "readahead_buffer_size:0")
        order = np.random.default_rng(0).permutation(len(records)).tolist()
        return sum(len(reader.read(order[i : i + BATCH])) for i in range(0, len(order), BATCH))

    return {
        "ArrayRecord": lambda: len(ArrayRecordReader(path).read_all()),
        "ArrayRecord, shuffled": shuffled,
    }


def time_readers(loader: str, rounds: int) -> None:
    for size, count in COUNTS.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HEADRACE_CACHE"] = folder
            for name, job in jobs_of(
                loader, Path(folder), write_inputs(Path(folder), count)
            ).items():
                times = []
                for _ in range(rounds):
                    start = time.perf_counter()
                    assert job() == count
                    times.append(time.perf_counter() - start)
                print(f"{name:24}{size:7}{min(times) * 1000:9.2f} ms")


def serve_slowly(listener: socket.socket, folder: Path) -> None:
    """Answers S3's GETs from memory. A real server would take the cores that are being timed."""
    head = b'HTTP/1.1 200 OK\r\nETag: "1"\r\nLast-Modified: Mon, 01 Jan 2024 00:00:00 GMT\r\n'
    replies = {
        f"/pairs/{path.relative_to(folder)}".encode(): head
        + b"Content-Length: %d\r\n\r\n" % path.stat().st_size
        + path.read_bytes()
        for path in folder.glob("*/*.png")
    }

    class Connection(asyncio.Protocol):
        def connection_made(self, transport: Any) -> None:
            self.transport = transport

        def data_received(self, data: bytes) -> None:
            reply = replies[data.split(b" ", 2)[1]]
            asyncio.get_running_loop().call_later(LATENCY, self.send, reply)

        def send(self, reply: bytes) -> None:
            if not self.transport.is_closing():
                self.transport.write(reply)

    async def serve() -> None:
        loop = asyncio.get_running_loop()
        await (await loop.create_server(Connection, sock=listener, backlog=1024)).serve_forever()

    asyncio.run(serve())


def pairs(root: str, names: list[str]) -> Iterator[Any]:
    def load(path: Any) -> Any:
        image = hr.image.decode_png(hr.io.read_file(path), channels=3)
        return hr.image.convert_image_dtype(image, np.float32)

    def side(name: str) -> hr.Dataset:
        return hr.Dataset.from_tensor_slices([f"{root}/{name}/{one}" for one in names]).map(load)

    return iter(hr.Dataset.zip((side("low"), side("high"))).shuffle(seed=1).batch(128).repeat())


def time_remote(folder: Path, rounds: int, cores: int) -> None:
    listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
    server = multiprocessing.Process(target=serve_slowly, args=(listener, folder), daemon=True)
    server.start()
    available = sorted(os.sched_getaffinity(0))
    if server.pid and cores < len(available):
        os.sched_setaffinity(server.pid, available[cores:])
        os.sched_setaffinity(0, available[:cores])
    endpoint = f"http://127.0.0.1:{listener.getsockname()[1]}"
    os.environ.update(
        AWS_ENDPOINT_URL_S3=endpoint, AWS_ACCESS_KEY_ID="a", AWS_SECRET_ACCESS_KEY="b"
    )
    names = sorted(path.name for path in folder.glob("low/*.png"))
    for _, root in itertools.product(range(rounds), [str(folder), "s3://pairs"]):
        batches = pairs(root, names)
        for _ in range(40):
            next(batches)
        start, cpu, count = time.perf_counter(), time.process_time(), 0
        while time.perf_counter() - start < 4:
            count += len(next(batches)[0])
        rate, cost = count / (time.perf_counter() - start), (time.process_time() - cpu) / count
        print(f"{'S3' if '://' in root else 'disk':6}{rate:7.0f}/s{cost * 1e6:7.0f} µs of CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("loader", choices=["headrace", "tf.data", "array_record", "remote"])
    parser.add_argument("folder", type=Path, nargs="?")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cores", type=int, default=2, help="any others are the server's")
    args = parser.parse_args()
    if args.loader != "remote":
        time_readers(args.loader, args.rounds)
    elif args.folder:
        time_remote(args.folder, args.rounds, args.cores)
    else:
        parser.error("remote needs a folder")


if __name__ == "__main__":
    main()
