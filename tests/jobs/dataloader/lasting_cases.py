"""Helpers that last between passes: persistent forks, and fresh interpreters."""

import dataclasses
import gc
import itertools
import os
import threading
import time
from random import random

import psutil
import pytest
from PIL import ImageFile

from headrace.torch import DataLoader, _costs, _indexed

from .support import Draws, Items, flat, helpers, plain, seed_all, slow_pid


@pytest.fixture(autouse=True)
def leaves_no_process():
    gc.collect()
    before = psutil.Process().children()
    yield
    gc.collect()
    assert psutil.Process().children() == before


@pytest.fixture
def without_fork(monkeypatch):
    monkeypatch.setattr(_indexed, "start_method", lambda _: "spawn")
    monkeypatch.setattr(_costs, "_START_SECONDS", 0.0)
    monkeypatch.setattr(_costs, "_WORK_PER_SENDING", 0.0)


def test_persistent_helpers_last_until_any_of_the_dataset_changes():
    rows = [[0] for _ in range(1000)]
    dataset = Items(40, lambda index: (os.getpid(), rows[index][0]))
    loader = DataLoader(dataset, 4, num_workers=2, persistent_workers=True)

    def epoch():
        pids, values = map(flat, zip(*loader, strict=True))
        return set(pids) - {os.getpid()}, sum(values)

    with helpers(2):
        first = epoch()
        next(iter(loader))
        assert epoch() == first and len(first[0]) == 2
        rows[30][0] = 7
        pids, total = epoch()
        assert total == 7 and not pids & first[0]
        psutil.Process(pids.pop()).kill()
        time.sleep(0.2)
        assert epoch()[1] == 7


def test_persistent_helpers_draw_what_this_process_does():
    def run(count):
        seed_all(0)
        with helpers(count):
            loader = DataLoader(Draws(30), 3, shuffle=True, num_workers=2, persistent_workers=True)
            return [plain(list(itertools.islice(loader, stop))) for stop in (None, 2, None)]

    assert run(2) == run(0)


@dataclasses.dataclass
class Row:
    pid: int
    values: list


class Mixed(Draws):
    scale = 1

    def __getitem__(self, index):
        draws = super().__getitem__(index)[1].tolist()
        return Row(os.getpid(), [*draws, random(), self.scale, ImageFile.LOAD_TRUNCATED_IMAGES])


def test_fresh_interpreters(without_fork, monkeypatch):
    loader = DataLoader(dataset := Mixed(24), 2, shuffle=True, collate_fn=list)

    def epoch(source):
        seed_all(1)
        rows = [row for batch in source for row in batch]
        assert {type(row) for row in rows} == {Row}
        return {row.pid for row in rows}, [row.values for row in rows]

    def here():
        with helpers(0):
            return epoch(DataLoader(dataset, 2, shuffle=True, collate_fn=list))[1]

    with helpers(2):
        expected, deadline = here(), time.monotonic() + 200
        pids, values = epoch(loader)
        assert os.getpid() in pids, "it waited for the workers"
        while os.getpid() in pids:
            assert values == expected and time.monotonic() < deadline, loader.explain()
            time.sleep(0.3)
            pids, values = epoch(loader)
        assert values == expected and len(pids) == 2

        next(iter(loader))
        dataset.scale = 2
        monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
        assert epoch(loader) == (pids, here())

        running = iter(loader)
        next(running)
        dataset.scale = 3
        assert {(row.pid in pids, row.values[-2]) for batch in running for row in batch} == {
            (True, 3)
        }


def test_what_cannot_be_pickled_stays_here(without_fork):
    lock = threading.Lock()
    with helpers(2):
        loader = DataLoader(Items(20, lambda index: index + lock.locked()), 2)
        assert flat(loader) == list(range(20))
    assert "cannot be sent to a fresh interpreter (cannot pickle" in loader.explain()


def test_little_work_starts_no_interpreter(without_fork, monkeypatch):
    monkeypatch.setattr(_costs, "_START_SECONDS", 60.0)
    loader = DataLoader(Items(80, slow_pid), 8, num_workers=2)
    assert set(flat(loader)) == {os.getpid()} and not loader.stats()["workers"]
