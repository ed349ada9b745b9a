"""Costly Python goes to processes by itself, and only where that changes no result."""

import heapq
import itertools
import os
import random
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageFile

import headrace as hr
from headrace import Dataset

HERE = os.getpid()
TWO = hr.Options(threads=2)


def slowly(x):
    time.sleep(0.002)
    return x, os.getpid() != HERE


def until_elsewhere(dataset, more=100):
    """The elements, up to some way past the first that a worker made."""
    found, deadline = [], time.monotonic() + 60
    for value, is_elsewhere in dataset.with_options(TWO):
        found.append(value)
        more -= bool(is_elsewhere)
        assert time.monotonic() < deadline, dataset.explain()
        if not more:
            return found
    raise AssertionError(dataset.explain())


def children():
    files = Path(f"/proc/{HERE}/task").glob("*/children")
    return {pid for file in files for pid in file.read_text().split()}


class Source:
    def __init__(self, load):
        self.load = load

    def __len__(self):
        return 10**6

    def __getitem__(self, index):
        return slowly(self.load(index))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Dataset.range(10**6).map(slowly),
        lambda: Dataset.range(10**6).map(slowly).batch(8).unbatch(),
        lambda: Dataset.from_generator(itertools.count).map(slowly),
        lambda: Dataset.from_source(Source(int)),
    ],
)
def test_a_costly_function_moves_and_keeps_the_order(make):
    dataset = make()
    assert "until they prove costly" in dataset.explain()
    found = until_elsewhere(dataset)
    assert found == list(range(len(found)))
    assert "calls run in 2 worker processes" in dataset.explain()


def test_a_pure_function_that_has_no_kernels_moves_too():
    def work(x):
        return sum(int(digit) for digit in str(np.kron(x, 1)) * 2000)

    dataset, deadline = Dataset.range(50).map(work).with_options(TWO), time.monotonic() + 60
    expected = [work(x) for x in range(50)]
    while "2 worker processes" not in dataset.explain():
        assert list(dataset) == expected
        assert time.monotonic() < deadline
    assert list(dataset) == expected


def test_a_source_may_set_itself_up_on_first_use_and_give_objects_of_its_own():
    class Row:
        pass

    class Lazy(Source):
        def __getitem__(self, index):
            if not hasattr(self, "kind"):
                self.kind = Row
            return slowly(self.kind())

    assert {type(row) for row in until_elsewhere(Dataset.from_source(Lazy(None)), 300)} == {Row}


def test_a_cheap_function_starts_nothing():
    before = children()
    dataset = Dataset.range(100_000).map(lambda x: os.getpid()).batch(1000).with_options(TWO)
    assert set(np.concatenate(list(dataset))) == {HERE}
    assert children() <= before


def stateful_cases(folder):
    log, heap, generator = [], [], np.random.default_rng(0)
    (folder / "text").write_text("line\n" * 200)
    file = open(folder / "text")  # noqa: SIM115
    return {
        "changes `log`": lambda x: log.append(x) if x > 10**6 else 0,
        "seen to change": lambda x: heapq.heappush(heap, x),
        "holds": lambda x: file.readline(),
        "share a Generator": lambda x: generator.random(),
        "writes to a file": lambda x: (folder / "scratch").write_text("x"),
    }


@pytest.mark.parametrize("as_source", [False, True])
def test_what_shares_state_stays_here_and_says_why(as_source, tmp_path):
    before = children()
    for why, function in stateful_cases(tmp_path).items():
        dataset = Dataset.range(90).map(lambda x, function=function: slowly(function(x)))
        dataset = Dataset.from_source(Source(function)).take(90) if as_source else dataset
        assert not any(is_elsewhere for _, is_elsewhere in dataset.with_options(TWO))
        assert why in dataset.explain().split("get no processes, since")[1]
    assert children() <= before


def change_late(x, heap, folder):
    return heapq.heappush(heap, int(x)) or len(heap)


def draw_late(x, heap, folder):
    return eval("__import__('random').random()")


def write_late(x, heap, folder):
    return os.write(os.open(folder / "log", os.O_WRONLY | os.O_CREAT | os.O_APPEND), b"%d " % x)


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize("late", [change_late, draw_late, write_late])
def test_state_that_shows_only_in_a_worker_still_gives_the_results_of_plain_calls(
    late, is_stream, tmp_path
):
    heap, start = [], np.array(10**9)

    def work(x):
        return slowly(late(x, heap, tmp_path) if x >= start else 0)

    numbers = Dataset.from_generator(itertools.count) if is_stream else Dataset.counter()
    dataset = numbers.map(work)
    until_elsewhere(dataset, 1)
    start[...] = 50
    random.seed(0)
    found = [value for value, _ in dataset.take(90).with_options(TWO)]
    assert "get no processes" in dataset.explain()
    if late is write_late:
        assert (tmp_path / "log").read_text().split()[:40] == [str(x) for x in range(50, 90)]
        return
    random.seed(0)
    fresh = []
    assert found == [late(x, fresh, tmp_path) if x >= 50 else 0 for x in range(90)]


def test_a_map_that_draws_stays_as_plain_calls():
    dataset = Dataset.range(90).map(lambda x: slowly(random.random())).with_options(TWO)
    random.seed(0)
    found = [value for value, _ in dataset]
    random.seed(0)
    assert found == [random.random() for _ in range(90)]
    assert "since" in dataset.explain()


def test_a_source_that_draws_gives_the_same_here_and_there():
    def make():
        np.random.seed(0)
        random.seed(0)
        return Dataset.from_source(Source(lambda i: np.random.rand() + (i % 2 and random.random())))

    there = until_elsewhere(make(), 20)
    time.sleep(0.1)
    alone = make().take(len(there)).with_options(hr.Options(threads=1))
    assert [value for value, _ in alone] == there
    assert len({*there, *(value for value, _ in alone.take(20))}) == len(there) + 20


def test_an_element_that_fails_only_in_a_worker_is_made_here(monkeypatch):
    monkeypatch.setattr(sys, "plugin", 7, raising=False)
    start = np.array(10**9)
    dataset = Dataset.counter().map(lambda x: slowly(eval("sys.plugin") if x >= start else 0))
    until_elsewhere(dataset, 1)
    start[...] = 0
    assert [value for value, _ in dataset.take(30).with_options(TWO)] == [7] * 30


@pytest.mark.parametrize("processes", [None, 1])
def test_workers_see_what_the_parent_set(processes, monkeypatch, tmp_path):
    Image.effect_noise((64, 64), 50).save(tmp_path / "a.png")
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:900])
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    monkeypatch.setenv("SIDE", "3")

    def load(_):
        return slowly(np.asarray(Image.open(tmp_path / "cut.png")).size + int(os.environ["SIDE"]))

    dataset = Dataset.counter().map(load, processes=processes)
    assert set(until_elsewhere(dataset, 5)) == {64 * 64 + 3}


def test_sources_that_hold_databases_and_open_files(tmp_path):
    h5py, lmdb = pytest.importorskip("h5py"), pytest.importorskip("lmdb")
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["x"] = np.arange(10)
    with lmdb.open(str(tmp_path / "db")) as environment, environment.begin(write=True) as writing:
        writing.put(b"key", b"abc")
    (tmp_path / "bytes").write_bytes(bytes(range(10)))
    rows = h5py.File(tmp_path / "a.h5")["x"]
    environment = lmdb.open(str(tmp_path / "db"), readonly=True, lock=False)

    def load(index):
        with environment.begin() as reading:
            return rows[index % 10] + len(reading.get(b"key"))

    found = until_elsewhere(Dataset.from_source(Source(load)), 5)
    assert found == [index % 10 + 3 for index in range(len(found))]
    with open(tmp_path / "bytes", "rb") as file:
        source = Source(lambda index: (file.seek(index), file.read(1)[0])[1])
        assert until_elsewhere(Dataset.from_source(source, processes=2).take(10), 10) == [
            *range(10)
        ]
