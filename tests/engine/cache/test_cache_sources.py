"""A cache sees what its functions read and draw, or says that it cannot."""

import contextlib
import ctypes
import os
import random
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import headrace as hr
from headrace import Dataset

ONE = Dataset.range(1)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()


def read_in_c(path):
    return pa.OSFile(str(path)).read()


CAPTURED = {"files": [Path("data/0.bin")]}
READERS = {
    "a constant": lambda: ONE.map(lambda _: read_in_c("data/0.bin")),
    "a capture": lambda: ONE.map(lambda n: read_in_c(CAPTURED["files"][n])),
    "a folder": lambda: ONE.map(lambda n: read_in_c(os.path.join("data", f"{n}.bin"))),
    "a template": lambda: ONE.map(lambda n: read_in_c(f"data/{n}.bin")),
    "a path in an element": lambda: Dataset.from_tensors(Path("data/0.bin")).map(read_in_c),
    "a folder in an element": lambda: Dataset.from_tensors("data").map(
        lambda folder: read_in_c(Path(folder, "0.bin"))
    ),
    "another program": lambda: ONE.map(
        lambda n: subprocess.check_output(["cat", "da" + f"ta/{n}.bin"])
    ),
}


@pytest.mark.parametrize("key", [None, "v1"])
@pytest.mark.parametrize("name", READERS)
def test_a_file_that_is_read_unseen_counts_if_it_is_named(name, key):
    for contents in (b"old", b"newer"):
        Path("data/0.bin").write_bytes(contents)
        assert list(READERS[name]().cache("cache", key=key)) == [contents]
    (stored,) = Path("cache").iterdir()
    made = stored.stat().st_ino
    assert list(READERS[name]().cache("cache", key=key)) == [b"newer"]
    assert stored.stat().st_ino == made


@pytest.mark.parametrize(
    "count",
    [
        lambda: ONE.map(lambda _: len(os.listdir())),
        lambda: ONE.flat_map(lambda _: hr.TextLineDataset("*.txt").batch(9).map(len)),
        lambda: ONE.flat_map(lambda _: Dataset.list_files("*.txt", False).batch(9).map(len)),
    ],
)
def test_a_new_file_in_a_listing_counts(count):
    found = []
    for name in "ab":
        Path(f"{name}.txt").write_text("line\n")
        found += count().cache("cache")
    assert found[1] == found[0] + 1


def test_a_database_counts():
    def total(_):
        with contextlib.closing(sqlite3.connect("x" + str(len("db")))) as database:
            return database.execute("select sum(n) from t").fetchone()[0]

    with contextlib.closing(sqlite3.connect("x2", isolation_level=None)) as database:
        database.executescript("pragma journal_mode=wal; create table t(n)")
        for expected in (1, 2):
            database.execute("insert into t values (1)")
            assert list(ONE.map(total).cache("cache")) == [expected]


def test_a_server_needs_a_key_but_only_ahead_of_the_cache():
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()

        def ask(x):
            socket.create_connection(address).close()
            return x

        for ahead in (ONE.map(ask), ONE.flat_map(lambda _: ONE.map(ask))):
            with pytest.raises(hr.PipelineError, match=r"cannot tell when.*key="):
                list(ahead.cache("cache"))
        assert list(ONE.map(ask).cache("cache", key=1)) == [0]
        assert list(Dataset.range(9).cache("cache").map(ask)) == list(range(9))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux counts a thread's reads")
def test_files_that_nothing_names_need_a_key():
    for n in range(4):
        Path(str(n + 10)).write_bytes(b"x")
    unnamed = Dataset.range(4).map(lambda n: read_in_c(n + 10))
    with pytest.raises(hr.PipelineError, match=r"neither it nor its elements name.*key="):
        list(unnamed.cache("cache"))
    assert list(unnamed.cache("cache", key=1)) == [b"x"] * 4


def test_a_key_adds_to_what_a_generator_or_an_object_holds():
    def rows(split):
        yield len(split)

    class Scale:
        def __init__(self, by):
            self.by, self.calls, self.lock = [by], 0, threading.Lock()

        def __call__(self, x):
            with self.lock:
                self.calls += 1
            return self.by[0]

    for split in ("train", "test"):
        assert list(Dataset.from_generator(rows, args=[split]).cache("c", key=1)) == [len(split)]
    scales = [Scale(2), Scale(3), Scale(2)]
    assert [list(ONE.map(scale).cache("c", key=1)) for scale in scales] == [[2], [3], [2]]
    assert [scale.calls for scale in scales] == [1, 1, 0]


def test_installed_code_counts_down_to_what_it_imports():
    Path("site-packages").mkdir()
    Path("site-packages/outer.py").write_text("import inner\ndef f(x): return inner.g(x)")
    script = "import headrace as hr, outer; print(*hr.Dataset.range(2).map(outer.f).cache('c'))"
    environment = os.environ | {"PYTHONPATH": "site-packages"}
    for factor in (2, 3):
        Path("site-packages/inner.py").write_text(f"def g(x): return x * {factor}")
        printed = subprocess.check_output([sys.executable, "-B", "-c", script], env=environment)
        assert printed.split() == [b"0", b"%d" % factor]


@pytest.mark.parametrize("path", [None, "cache"])
def test_a_compiled_function_that_changes_is_cached_anew(path):
    shift = 0
    ids = Dataset.from_tensors("dog").map(lambda word: hr.text.lookup(word, "words") + shift)
    cached = ids.cache(path)
    for words, shift, expected in [("dog\n", 0, 0), ("cat\ndog\n", 0, 1), ("cat\ndog\n", 5, 6)]:  # noqa: B007
        Path("words").write_text(words)
        assert list(cached) == [expected]


def hidden(function):
    """A call that no analysis can see into."""
    return ctypes.CFUNCTYPE(ctypes.c_double)(function)


@contextlib.contextmanager
def another_thread_drawing():
    done = threading.Event()

    def draw():
        while not done.wait(0.0002):
            np.random.rand(), random.random()

    thread = threading.Thread(target=draw)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize("others", [contextlib.nullcontext, another_thread_drawing])
@pytest.mark.parametrize("source", [np.random.rand, random.random, np.random.default_rng().random])
def test_draws_are_observed_whatever_other_threads_do(source, others):
    draw, steady = hidden(source), hidden(lambda: 1.0)

    def slowly(call):
        return lambda x, held=source: (time.sleep(0.001), call())[1]

    with others():
        assert list(Dataset.range(30).map(slowly(steady), processes=0).cache()) == [1] * 30
        with pytest.raises(hr.PipelineError, match=r"which uses .*freeze=True"):
            list(Dataset.range(30).map(slowly(draw), processes=0).cache())


def test_draws_are_observed_in_generators_inner_datasets_and_workers():
    draw = hidden(random.random)
    for drawing in [
        Dataset.from_generator(lambda: (draw() for _ in range(3))),
        ONE.flat_map(lambda _: Dataset.range(3).map(lambda _: draw())),
        Dataset.range(3).map(lambda _: eval("__import__('random').random()"), processes=1),
    ]:
        with pytest.raises(hr.PipelineError, match=r"which uses random"):
            list(drawing.cache())


@pytest.mark.framework
def test_draws_that_cannot_be_observed_are_known_by_their_functions():
    tf, polars = pytest.importorskip("tensorflow"), pytest.importorskip("polars")
    frame, pixels = polars.DataFrame({"a": range(9)}), np.ones((2, 2, 3), np.float32)
    for draw in [
        lambda _: frame.sample(1)["a"][0],
        lambda _: tf.random.poisson([], 3.0).numpy(),
        lambda _: tf.image.random_jpeg_quality(pixels, 10, 90).numpy(),
    ]:
        with pytest.raises(hr.PipelineError, match="is random"):
            list(ONE.map(draw).cache())
    for steady in [
        lambda _: frame.sample(1, seed=0)["a"][0],
        lambda _: tf.random.stateless_poisson([], [1, 2], 3.0).numpy(),
    ]:
        assert len(list(ONE.map(steady).cache())) == 1
