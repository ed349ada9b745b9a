import collections
import gc
import os
import random
import signal
import subprocess
import sys
import textwrap
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import headrace as hr

Dataset = hr.Dataset
SCALE = 1
MISSING = object()
MODULE_RNG = np.random.default_rng(0)


class Settings:
    shift = 0


def scaled(x, marker=MISSING):
    assert marker is MISSING
    return x * SCALE + Settings.shift


def python(script):
    command = [sys.executable, "-c", textwrap.dedent(script)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def is_running(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def all_end(pids):
    deadline = time.monotonic() + 20
    while any(map(is_running, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return not any(map(is_running, pids))


def test_workers_keep_the_order_last_between_epochs_and_go_with_the_dataset():
    ds = Dataset.range(200).map(lambda x: (x, os.getpid()), processes=2)
    first, second = list(ds), list(ds.shuffle(seed=1).take(1)) + list(ds)
    assert [x for x, _ in first] == list(range(200))
    pids = {int(pid) for _, pid in first + second}
    assert len(pids) == 2
    assert os.getpid() not in pids
    del ds
    gc.collect()
    assert all_end(pids)


def test_every_kind_of_element_makes_the_trip():
    Pair = collections.namedtuple("Pair", "left right")
    reused = np.zeros((300, 301), np.float32)

    def work(element):
        os.getpid()
        element["row"] += 1
        reused[...] = element["row"][0]
        image = Image.new("L", (2, 2), int(element["row"][0]))
        return Pair(b"\x00" + element["name"].encode(), reused), image, None, element["tags"]

    rows = np.arange(40).reshape(20, 2)
    source = Dataset.from_generator(lambda: ({"row": r, "name": "é", "tags": {1}} for r in rows))
    results = list(source.map(work, processes=2))
    assert len(results) == 20
    for n, (pair, image, nothing, tags) in zip(range(1, 40, 2), results, strict=True):
        assert (type(pair), pair.left, nothing, tags) == (Pair, b"\x00\xc3\xa9", None, {1})
        assert (pair.right == n).all()
        assert image.getpixel((0, 0)) == n


def test_a_source_with_a_large_array():
    class Rows:
        def __init__(self):
            self.rows = np.arange(3_000_000).reshape(30, -1)

        def __len__(self):
            return len(self.rows)

        def __getitem__(self, index):
            self.rows[index] += 0
            return self.rows[index], os.getpid()

    source = Rows()
    ((rows, pids),) = Dataset.from_source(source, processes=2).batch(30)
    assert np.array_equal(rows, source.rows)
    assert os.getpid() not in pids


def test_a_function_that_compiles_starts_no_process():
    ds = Dataset.range(5).map(lambda x: x * 2, processes=2)
    children = Path(f"/proc/{os.getpid()}/task").glob
    before = {pid for file in children("*/children") for pid in file.read_text().split()}
    assert list(ds) == [0, 2, 4, 6, 8]
    assert {pid for file in children("*/children") for pid in file.read_text().split()} <= before
    assert "native" in ds.explain()


def test_no_worker_or_epoch_repeats_another_ones_draws():
    captured, legacy, plain = np.random.default_rng(0), np.random.RandomState(0), random.Random(0)
    changing = 0

    def draw(_):
        generators = (np.random, random, captured, legacy, plain, MODULE_RNG)
        return np.array([generator.random() for generator in generators]) + 0 * changing

    ds = Dataset.range(30).map(draw, processes=2)
    draws = list(ds) + list(ds)
    changing = 1
    assert np.unique(draws + list(ds)).size == 90 * 6


def test_built_in_draws_are_those_of_one_process():
    def draw(x):
        os.getpid()
        return hr.random.uniform() + hr.random.normal()

    here, there = (Dataset.range(30).map(draw, processes=n, seed=1) for n in (None, 2))
    first = list(here)
    assert list(there) == first != list(here)
    here.set_epoch(1)
    assert list(there) == list(here)


def test_changes_are_seen_by_the_next_pass(monkeypatch):
    offset, table = 0, np.arange(3)
    ds = Dataset.range(3).map(lambda x: (os.getpid(), scaled(table[x]) + offset)[1], processes=1)
    assert list(ds) == [0, 1, 2]
    offset = 10
    assert list(ds) == [10, 11, 12]
    table[0] = 5
    assert list(ds) == [15, 11, 12]
    monkeypatch.setitem(globals(), "SCALE", 2)
    assert list(ds) == [20, 12, 14]
    monkeypatch.setattr(Settings, "shift", 100)
    assert list(ds) == [120, 112, 114]


def test_an_exception_arrives_as_itself_in_its_place():
    class Awkward(Exception):
        def __init__(self, code, *, lock):
            super().__init__(f"code {code}")
            self.code, self.lock = code, lock

    def fail(x):
        if x == 2:
            raise Awkward(7, lock=threading.Lock())
        if x == 3:
            open("no such file").close()
        return x

    iterator = iter(Dataset.range(5).map(fail, processes=2))
    assert [next(iterator), next(iterator)] == [0, 1]
    with pytest.raises(Awkward, match="code 7") as caught:
        next(iterator)
    notes = "\n".join(caught.value.__notes__)
    assert caught.value.code == 7
    assert "raise Awkward(7" in notes
    assert "element 2" in notes
    with pytest.raises(FileNotFoundError) as caught:
        next(iterator)
    assert caught.value.filename == "no such file"
    assert list(iterator) == [4]


def test_what_cannot_travel_is_a_clear_error():
    lock = threading.Lock()
    with pytest.raises(hr.PipelineError, match=r"cannot be sent to worker processes.*lock"):
        list(Dataset.range(2).map(lambda x: lock.locked(), processes=1))
    with pytest.raises(hr.PipelineError, match=r"(?s)could not pass an element or a result.*lock"):
        list(Dataset.range(2).map(lambda x: threading.Lock(), processes=1))
    with pytest.raises(hr.PipelineError, match="processes must be"):
        Dataset.range(2).map(print, processes=-2)


@pytest.mark.parametrize(
    ("die", "how"),
    [(lambda: os._exit(3), "status: 3"), (lambda: os.kill(os.getpid(), 9), "SIGKILL.*memory")],
)
def test_a_dead_worker_is_an_error_and_the_next_pass_has_a_new_one(die, how):
    ds = Dataset.range(6).map(lambda x: die() if x == 5 else x, processes=1)
    with pytest.raises(RuntimeError, match=f"worker process .* died.*{how}"):
        list(ds.ignore_errors())
    assert list(ds.take(3)) == [0, 1, 2]


def test_an_unguarded_script_with_threads_a_fork_and_ctrl_c():
    child = python(
        """
        import dataclasses, os, signal, threading, time, headrace as hr
        print("top level")
        threading.Thread(target=time.sleep, args=(60,), daemon=True).start()

        @dataclasses.dataclass
        class Box:
            value: int
            pid: int

        def work(x):
            return Box(int(x), os.getpid())

        ds = hr.Dataset.range(20).map(work, processes=2)
        pids = {box.pid for box in ds}
        if os.fork() == 0:
            os._exit(not pids.isdisjoint(box.pid for box in ds))
        assert os.wait()[1] == 0
        for pid in pids:
            os.kill(pid, signal.SIGINT)
        try:
            os.killpg(0, signal.SIGINT)
            time.sleep(5)
        except KeyboardInterrupt:
            boxes = list(ds)
        assert all(type(box) is Box and box.pid in pids for box in boxes)
        print(sum(box.value for box in boxes))
        """
    )
    assert child.communicate(timeout=120) == ("top level\n190\n", "")


def test_workers_die_with_a_killed_parent_and_leave_no_shared_memory():
    child = python(
        """
        import ctypes, os, headrace as hr

        def hold_the_gil(x):
            if x:
                print(os.getpid())
                ctypes.PyDLL(None).sleep(100)
            return bytes(1_000_000)

        list(hr.Dataset.range(4).map(hold_the_gil, processes=1))
        """
    )
    pid = int(child.stdout.readline())
    maps = Path(f"/proc/{pid}/maps")
    assert not maps.exists() or "/dev/shm" not in maps.read_text()
    child.send_signal(signal.SIGKILL)
    assert all_end([pid])
    child.communicate()
