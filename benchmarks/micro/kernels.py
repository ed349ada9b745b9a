"""Times the array, random and text kernels beside NumPy, Python and the `tokenizers` package.

    python benchmarks/micro/kernels.py [arrays] [pipelines] [text] [--tokenizer tokenizer.json]

Figures are CPU microseconds, the best of several runs. `arrays` and `text` time one call from
Python, with all its overhead. `pipelines` times an element of `map(f).batch(128)` beside NumPy on
each element and NumPy on whole batches.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import headrace as hr
from headrace._kernel import apply

Work = Callable[[], object]
Case = tuple[str, int, dict[str, Work]]

BATCH = 128
rng = np.random.default_rng(0)


def microseconds(work: Work) -> float:
    work()
    best, calls, rounds = float("inf"), 1, 0
    while rounds < 4:
        start = time.process_time()
        for _ in range(calls):
            work()
        spent = time.process_time() - start
        if spent < 0.004:
            calls *= 3
        else:
            best, rounds = min(best, spent / calls), rounds + 1
    return best * 1e6


def array_cases(side: int) -> Iterator[Case]:
    pixels = rng.integers(0, 256, (side, side, 3), dtype=np.uint8)
    x = (pixels + np.float32(1)) / np.float32(257)
    colour, scale, table, mask = x[0, 0], np.float32(255), x.ravel()[:256].copy(), x > 0.5
    table, seven, labels = np.resize(table, 256), np.uint8(7), pixels[..., 0] % 10
    zero, one, eye = np.float32(0), np.float32(1), np.eye(10, dtype=np.float32)
    whole, backwards = {"slice": [None] * 3}, {"slice": [None, None, -1]}
    widths = [[2, 2], [2, 2], [0, 0]]

    def kernel(name: str, *inputs: Any, **params: Any) -> Work:
        return partial(apply, name, *inputs, **params)

    def ufunc(op: str, *inputs: Any) -> tuple[Work, Work]:
        return kernel("ufunc", *inputs, op=op), partial(getattr(np, op), *inputs)

    pairs: dict[str, tuple[Work, Work]] = {
        "uint8 to float32": (partial(hr.cast, pixels, "float32"), lambda: pixels.astype("f")),
        "float32 to uint8": (partial(hr.cast, x, "uint8"), lambda: x.astype("B")),
        "float32 to float16": (partial(hr.cast, x, "float16"), lambda: x.astype("e")),
        "divide by a scalar": ufunc("divide", x, scale),
        "subtract a colour": ufunc("subtract", x, colour),
        "times a plane": ufunc("multiply", x, x[..., :1].copy()),
        "uint8 floor_divide": ufunc("floor_divide", pixels, seven),
        "clip": ufunc("clip", x, zero, one),
        **{op: ufunc(op, x) for op in ("sqrt", "exp", "log", "tanh", "sin")},
        "power": ufunc("power", x, np.float32(2.2)),
        "where": (kernel("where", mask, x, zero), lambda: np.where(mask, x, zero)),
        "sum": (kernel("reduce", x, op="sum", axes=[0, 1, 2]), x.sum),
        "sum by colour": (kernel("reduce", x, op="sum", axes=[0, 1]), lambda: x.sum((0, 1))),
        "max": (kernel("reduce", x, op="max", axes=[0, 1, 2]), x.max),
        "argmax": (kernel("arg_extreme", x.ravel(), largest=True, axis=0), x.argmax),
        "matmul": (kernel("matmul", x, colour), lambda: x @ colour),
        "flip": (kernel("index", pixels, index=[whole, backwards]), pixels[:, ::-1].copy),
        "transpose": (kernel("transpose", x, axes=[2, 0, 1]), x.transpose(2, 0, 1).copy),
        "pad": (kernel("pad", x, zero, widths=widths, mode="constant"), lambda: np.pad(x, widths)),
        "stack": (kernel("stack", x, x, axis=3), lambda: np.stack([x, x], -1)),
        "table": (kernel("gather", table, pixels, axis=0), lambda: table[pixels]),
        "mask": (kernel("compress", x, mask, axis=0), lambda: x[mask]),
        "one_hot": (partial(hr.one_hot, labels, 10), lambda: eye[labels]),
        "uniform": (partial(hr.random.uniform, size=x.shape), partial(rng.random, x.shape, "f")),
        "normal": (partial(hr.random.normal, size=x.shape), partial(rng.normal, size=x.shape)),
    }
    for name, (ours, numpy) in pairs.items():
        yield f"{name}, {side}x{side}x3", 1, {"headrace": ours, "numpy": numpy}


def pipeline_cases() -> Iterator[Case]:
    count = 200 * BATCH
    images = rng.integers(0, 256, (count, 28, 28, 1), dtype=np.uint8)
    labels, eye = rng.integers(0, 10, count), np.eye(10, dtype=np.float32)
    widths = ((2, 2), (2, 2), (0, 0))

    def scale_first(image: Any, label: Any) -> Any:
        return np.pad(image.astype(np.float32) / 255, widths), hr.one_hot(label, 10)

    def pad_first(image: Any, label: Any) -> Any:
        return np.pad(image, widths) / np.float32(255), eye[label]

    def assign(image: Any, label: Any) -> Any:
        padded, target = np.zeros((32, 32, 1), np.float32), np.zeros(10, np.float32)
        padded[2:30, 2:30] = image
        padded /= 255
        target[label] = 1
        return padded, target

    def through_float64(image: Any, label: Any) -> Any:
        return np.pad(image / 255.0, widths).astype(np.float32), hr.one_hot(label, 10)

    def by_batch() -> None:
        for start in range(0, count, BATCH):
            rows = slice(start, start + BATCH)
            np.pad(images[rows].astype(np.float32) / 255, ((0, 0), *widths)), eye[labels[rows]]

    def drain(dataset: Any) -> None:
        for _ in dataset:
            pass

    source = hr.Dataset.from_tensor_slices((images, labels))
    for function in (scale_first, pad_first, assign, through_float64):
        dataset = source.map(function, native=True).shuffle(seed=1).batch(BATCH)
        yield function.__name__, count, {"headrace": partial(drain, dataset)}
    yield "on whole batches", count, {"numpy": by_batch}
    yield "on each element", 1, {"numpy": partial(pad_first, images[0], labels[0])}


def text_cases(count: int, tokenizer: str | None) -> Iterator[Case]:
    with open(argparse.__file__) as source:
        words = list(dict.fromkeys(word for word in source.read().split() if word.isalpha()))
    ids = {word: at for at, word in enumerate(words)}
    keys = rng.choice(words, count).astype(object)
    lines = np.array([" ".join(rng.choice(words, 50)) for _ in range(count)], dtype=object)
    numbers = np.array([str(x) for x in rng.normal(size=count).round(4)], dtype=object)
    cases: dict[str, dict[str, Work]] = {
        "lookup": {
            "headrace": partial(hr.text.lookup, keys, words),
            "python": lambda: np.array([ids[key] for key in keys]),
        },
        "split": {
            "headrace": partial(hr.text.split, lines),
            "python": lambda: np.array([line.split() for line in lines], dtype=object),
        },
        "to_number": {
            "headrace": partial(hr.text.to_number, numbers),
            "numpy": lambda: numbers.astype(np.float32),
        },
        "hash_bucket": {"headrace": partial(hr.text.hash_bucket, keys, 1000)},
    }
    if tokenizer:
        import tokenizers

        # Its quickest form, which needs version 1.
        loaded: Any = tokenizers.Tokenizer.from_file(tokenizer)
        peer = loaded.compile()
        cases["tokenize"] = {
            "headrace": partial(hr.text.tokenize, lines, tokenizer, pad_id=0),
            "tokenizers": lambda: [np.array(peer.encode(line).ids) for line in lines],
        }
    for name, rivals in cases.items():
        yield f"{name}, {count} strings", 1, rivals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=["arrays", "pipelines", "text"])
    parser.add_argument("--tokenizer", help="a tokenizer.json, to time tokenize too")
    options = parser.parse_args()
    groups = {
        "arrays": [array_cases(8), array_cases(224)],
        "pipelines": [pipeline_cases()],
        "text": [text_cases(count, options.tokenizer) for count in (1, 2000)],
    }
    for group in options.groups:
        for cases in groups[group]:
            for name, per, rivals in cases:
                times = (f"{who} {microseconds(work) / per:9.2f}" for who, work in rivals.items())
                print(f"{name:32}", *times, sep="   ")


if __name__ == "__main__":
    main()
