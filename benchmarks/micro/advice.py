"""Plants bottlenecks, and compares each gain that `profile` predicts with the one measured.

Run as `python -m benchmarks.micro.advice PHOTOS`, on a folder of JPEGs.
"""

import sys
import threading
import time
from collections.abc import Callable
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr

Pipeline = Callable[[dict[str, Any]], hr.Dataset]
"""Builds a pipeline with the given changes made: each kind of advice with its value."""

SECONDS = 1.0
ROWS = np.random.default_rng(0).integers(0, 256, (600, 96, 96), np.uint8)


class SlowFiles(SimpleHTTPRequestHandler):
    def do_GET(self) -> None:
        time.sleep(0.25)
        super().do_GET()

    def log_message(self, *_: Any) -> None:
        pass


class Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, *_: Any) -> None:
        """A profile hangs up on the requests that it no longer needs."""


def finish(source: hr.Dataset, function: Callable[..., Any], changes: dict[str, Any]) -> hr.Dataset:
    threads, processes = changes.get("threads"), changes.get("processes")
    dataset = source.map(function, num_parallel_calls=threads, processes=processes)
    dataset = dataset.cache() if "cache" in changes else dataset
    return dataset.batch(32).with_options(hr.Options(threads=changes.get("cores")))


def waits(row: Any) -> Any:
    time.sleep(0.002)
    return row


def holds_the_gil(row: Any) -> Any:
    return row + np.uint8(sum(value * value for value in row.tobytes()) % 7)


def scales(row: Any) -> Any:
    return np.sqrt(row.astype(np.float32) / 255 + 1)


def scales_in_python(row: Any) -> Any:
    time.time()
    return scales(row)


def thumbnail(path: Any) -> Any:
    return hr.image.resize(hr.image.decode_image(hr.io.read_file(path), channels=3), (96, 96))


def augment(path: Any) -> Any:
    image = hr.image.decode_image(hr.io.read_file(path), channels=3)
    return hr.image.random_resized_crop(image, (96, 96))


def size_of(url: Any) -> Any:
    return hr.io.decode_raw(hr.io.read_file(url), np.uint8)[:20000]


def pipelines(photos: Path, url: str) -> dict[str, tuple[Pipeline, float | None]]:
    files = sorted(photos.iterdir(), key=lambda path: -path.stat().st_size)[:128]
    rows = hr.Dataset.from_tensor_slices(ROWS)
    local = hr.Dataset.from_tensor_slices([str(path) for path in files])
    remote = hr.Dataset.from_tensor_slices([f"{url}/{path.name}" for path in files])
    return {
        "a function that waits": (partial(finish, rows, waits), None),
        "a function that holds the GIL": (partial(finish, rows, holds_the_gil), None),
        "one impure line": (
            lambda changes: finish(
                rows, scales if "native" in changes else scales_in_python, changes
            ),
            None,
        ),
        "decoding": (partial(finish, local, thumbnail), 0.002),
        "decoding on one thread": (
            lambda changes: finish(local, augment, {"cores": 1} | changes),
            None,
        ),
        "slow storage": (partial(finish, remote, size_of), 0.01),
        "a slow training step": (partial(finish, local, thumbnail), 0.1),
    }


def rate(dataset: hr.Dataset, step: float | None) -> float:
    """Elements a second over whole passes, after a first one."""
    list(dataset)
    count, start = 0, time.perf_counter()
    while time.perf_counter() - start < SECONDS:
        for _ in dataset:
            count += 1
            if step:
                time.sleep(step)
    return count / (time.perf_counter() - start)


def main(photos: Path) -> None:
    server = Server(("127.0.0.1", 0), partial(SlowFiles, directory=str(photos)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print("| Planted | Verdict | Advice | Predicted | Measured |\n|---|---|---|---|---|")
    for name, (build, step) in pipelines(photos, f"http://127.0.0.1:{server.server_port}").items():
        report = build({}).profile(SECONDS, step).to_dict()
        before = rate(build({}), step)
        if not report["advice"]:
            print(f"| {name} | {report['bound']} | none | | |")
        for advice in report["advice"]:
            change, value = advice["change"], advice["value"]
            is_possible = change != "cores" or value <= report["threads"] or report["threads"] == 1
            # The function that holds the GIL has no native form to try.
            is_possible &= change != "native" or name == "one impure line"
            gain = (
                f"{rate(build({change: value}), step) / before:.3g}" if is_possible else "not tried"
            )
            print(
                f"| {name} | {report['bound']} | {change} | {advice['predicted_gain']:.3g}",
                f"| {gain} |",
            )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
