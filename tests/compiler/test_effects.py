"""The record of what a function does."""

import collections
import contextlib
import heapq
import itertools
import random
import threading
import tracemalloc
import types
import zlib

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace._compiler.analysis.effects import effects_of

LOG, QUEUE, TABLE = [], collections.deque(), np.arange(4)
COUNTS, TICKETS, LOCK = collections.Counter(), itertools.count(), threading.Lock()
COLUMN, DEBUG = "a", False


def after_unknown(path):
    image = Image.open(path)
    LOG.append(image.size)


def within_with(path):
    with open(path) as file:
        COUNTS[file.read()] += 1


def within_match(x):
    match x:
        case [first, *_]:
            QUEUE.append(first)


def delegating(x):
    yield from zlib.compress(x)
    next(TICKETS)


def through_a_callback(x):
    return Image.eval(x, lambda value: LOG.append(value))


def appending(x):
    with open("log", "a") as file:
        file.write(x)


def locked(x):
    with LOCK:
        return zlib.crc32(x)


@pytest.mark.parametrize(
    ("function", "kinds"),
    [
        (lambda x: x + TABLE, ""),
        (lambda x: zlib.crc32(x), "unknown"),
        (locked, "unknown"),
        (lambda x: zlib.crc32(x) + random.random(), "draws unknown"),
        (lambda x: LOG.append(x), "writes"),
        (lambda x: print(x), "writes"),
        *((f, "writes unknown") for f in (after_unknown, within_with, within_match, appending)),
        *((f, "writes unknown") for f in (delegating, through_a_callback)),
    ],
)
def test_keeping_state_is_told_from_the_unknown(function, kinds):
    effects = effects_of(function)
    found = [kind for kind in ("writes", "draws", "unknown") if getattr(effects, kind)]
    assert found == kinds.split()
    assert (effects.obstacle is None) == (not kinds)
    assert not any("analyse" in str(finding) for finding in effects.unknown)


@pytest.mark.parametrize(
    ("function", "why"),
    [
        (lambda x: zlib.crc32(x) + TABLE[0] + len(LOG), None),
        (lambda x: heapq.heappush(LOG, x), "`LOG`"),
        (locked, "`LOCK`"),
        (lambda x: random.random(), "random.random"),
    ],
)
def test_what_calls_share(function, why):
    found = effects_of(function).why_not_threads
    assert found is None if why is None else why in found


@pytest.mark.parametrize(
    ("function", "keys"),
    [
        (lambda row: (Image.open(row["b"]), row["a"]), ["a", "b"]),
        (lambda row: [row["a"] + n for n in range(3)], ["a"]),
        (lambda row: row["b"] if DEBUG else row["c"], ["b", "c"]),
        (lambda row: row[COLUMN], None),
        (lambda row: row, None),
        (lambda row: (row["b"], {**row}), None),
        (lambda row: (row["b"], zlib.crc32([row])), None),
        (lambda row: (row["b"], row.get("c")), None),
        (lambda row: (row["b"], "c" in row), None),
        (lambda row: (row["b"], locals()), None),
        (lambda row: (row["b"], locked(row)), None),
    ],
)
def test_the_keys_that_it_uses(function, keys):
    assert effects_of(function).keys == keys


@pytest.mark.parametrize(
    "write",
    [
        lambda x, out: np.argmax(x, 0, out),
        lambda x, out: x.argmin(0, out),
        lambda x, out: np.outer(x[0], x[0], out),
        lambda x, out: np.choose(x[0], x, out),
        lambda x, out: np.compress([1], x, 0, out),
        lambda x, out: np.median(out, 0, None, True),
        lambda x, out: np.fft.fft(x, None, 0, None, out),
        lambda x, out: out.partition(1),
    ],
)
def test_an_output_counts_wherever_the_signature_puts_it(write):
    assert effects_of(lambda x: write(x, TABLE)).writes
    assert effects_of(lambda x: write(x, x.copy())).obstacle is None


def test_an_object_whose_class_is_swapped():
    class Double:
        def __call__(self, x):
            return x * 2

    class Triple:
        def __call__(self, x):
            return x * 3

    scale = Double()
    functions = scale, lambda x: scale(x), lambda x: x * (2 + isinstance(scale, Triple))
    datasets = [hr.Dataset.range(3).map(function, native=True) for function in functions]
    assert [list(dataset) for dataset in datasets] == [[0, 2, 4]] * 3
    scale.__class__ = Triple
    assert [list(dataset) for dataset in datasets] == [[0, 3, 6]] * 3


def test_a_draw_that_is_split_off_keeps_its_type():
    source = hr.Dataset.from_tensor_slices(np.uint8([[200]]))
    wide = source.map(lambda x: x + np.random.randint(60, 61, dtype=np.int16))
    narrow = source.map(lambda x: x + np.random.randint(60, 61))
    assert [wide[0].tolist(), narrow[0].tolist()] == [[260], [4]]
    assert all("only its draws" in dataset.explain() for dataset in (wide, narrow))


def test_large_draws_do_not_pile_up():
    means = hr.Dataset.range(64).map(lambda x: np.random.rand(256, 256, 3).mean() + x).batch(64)
    assert "only its draws" in means.explain()
    tracemalloc.start()
    try:
        assert len(next(iter(means))) == 64
        assert tracemalloc.get_traced_memory()[1] < 8 * 256 * 256 * 3 * 8
    finally:
        tracemalloc.stop()


STEPS = {
    "": ["x = x + 1", "x = zlib.crc32(bytes(1)) % 5", "own = [x]; own.append(x)", "x += len(log)"],
    "writes": [
        "log.append(x)",
        "state.count = x",
        "table[0] += 1",
        "alias = [log]; alias[0] += [x]",
    ],
    "draws": ["x = random.randrange(5)", "x = int(generator.integers(5))"],
}
BLOCKS = [
    "if x >= 0:",
    "for _ in range(2):",
    "with contextlib.nullcontext():",
    "with contextlib.nullcontext(x) as x, contextlib.suppress(KeyError):",
    "for _ in (y for y in [x]):",
    "try:\n    zlib.decompress(bytes(1))\nexcept zlib.error:",
    "try:\n    pass\nfinally:",
    "match [x]:\n  case [x]:",
]


def test_random_programs_have_exactly_the_effects_that_were_put_in():
    rng = random.Random(0)
    for _ in range(300):
        kinds, lines, indent = rng.choices(list(STEPS), [4, 1, 1], k=4), ["def f(x):"], "    "
        for kind in kinds:
            if rng.random() < 0.6:
                lines += [indent + line for line in rng.choice(BLOCKS).split("\n")]
                indent += "    "
            lines.append(indent + rng.choice(STEPS[kind]))
            indent = "    " if rng.random() < 0.4 else indent
        source = "\n".join([*lines, "    return x"])
        scope = {"log": [], "state": types.SimpleNamespace(), "table": np.zeros(1), "zlib": zlib}
        scope |= {"generator": np.random.default_rng(0), "random": random, "contextlib": contextlib}
        exec(source, scope)
        effects = effects_of(scope["f"])
        assert bool(effects.writes) == ("writes" in kinds), source
        assert bool(effects.draws) == ("draws" in kinds), source
