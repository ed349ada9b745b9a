"""Where batches are made, and that this never shows."""

import gc
import io
import itertools
import os
import signal
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
import torch
from torch.utils import data

import headrace as hr
from headrace.torch import DataLoader, _costs

from .support import Draws, Items, Shares, children, flat, helpers, plain, seed_all, slow_pid


@pytest.fixture(autouse=True)
def leaves_no_process():
    gc.collect()
    yield
    gc.collect()
    assert not children()


@pytest.mark.parametrize("workers", [0, 8])
def test_a_cheap_dataset_starts_nothing(workers):
    for dataset in (data.TensorDataset(torch.zeros(100_000, 8)), Items(1000), Items(1, slow_pid)):
        loader = DataLoader(dataset, 32, shuffle=True, num_workers=workers)
        assert not any(children() for _ in loader)
        assert "made in this process" in loader.explain()


def test_a_costly_dataset_uses_all_cores_and_loads_each_sample_once(tmp_path):
    def load(index):
        with open(tmp_path / "log", "a") as log:
            print(index, file=log)
        return slow_pid(index)

    loader = DataLoader(Items(160, load), 8)
    assert len(set(flat(loader)[8:]) - {os.getpid()}) == 2 and not children()
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(160))
    assert "2 worker processes" in loader.explain()
    assert os.getpid() not in flat(loader)


def test_samples_that_wait_get_num_workers():
    assert len(set(flat(DataLoader(Items(200, slow_pid), 8, num_workers=4))[8:])) == 4


class Counting(Items):
    calls = 0

    def __getitem__(self, index):
        self.calls += index >= self.load
        return self.calls


def counter():
    count = 0

    def load(_):
        nonlocal count
        count += 1
        return count

    return load


def from_list():
    seen = []
    return lambda index: seen.append(index) or len(seen)


def from_iterator():
    numbers = itertools.count()
    return lambda _: next(numbers)


@pytest.mark.parametrize("workers", [0, 2])
@pytest.mark.parametrize(
    "make",
    [
        lambda: Counting(30, 0),
        *(lambda f=f: Items(30, f()) for f in (counter, from_list, from_iterator)),
    ],
)
def test_a_dataset_that_keeps_state_gives_what_it_does_under_pytorch(make, workers):
    theirs, ours = (kind(make(), 4, num_workers=workers) for kind in (data.DataLoader, DataLoader))
    with helpers(3):
        assert [flat(ours), flat(ours)] == [flat(theirs), flat(theirs)]
    assert "keeps state" in ours.explain() or "is an iterator" in ours.explain()


def test_state_that_shows_late_is_kept_too():
    loader = DataLoader(Counting(60, 41), 4)
    with helpers(2):
        assert flat(loader) == [0] * 41 + list(range(1, 20))
    assert loader.dataset.calls == 19 and "Counting.calls" in loader.explain()


class Scaled(Items):
    def __init__(self):
        self.length, self.steps, self.table = 40, [torch.nn.Threshold(99, 1)], np.ones(1000)

    def __getitem__(self, index):
        return self.steps[0](torch.tensor(0.0)) * self.table[index]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_changes_take_effect_at_once(options):
    loader = DataLoader(dataset := Scaled(), 4, **options)
    with helpers(2):
        assert flat(loader) == [1] * 40
        dataset.table[:] = 2
        running = iter(loader)
        assert flat(itertools.islice(running, 3)) == [2] * 12
        dataset.steps[0].value = 3
        assert flat(running) == [6] * 28 and loader.stats()["workers"] == 2
        for step, batch in enumerate(DataLoader(dataset, 4)):
            assert batch.tolist() == [6 + 2 * step] * 4
            dataset.steps[0].value += 1


def test_persistent_logical_workers_last_until_the_dataset_changes():
    loader = DataLoader(
        Items(4, slow_pid), num_workers=2, worker_init_fn=abs, persistent_workers=True
    )
    next(iter(loader))
    assert set(flat(loader)) == set(flat(loader)) == {child.pid for child in children()}
    loader.dataset.load = abs
    assert flat(loader) == [0, 1, 2, 3]


class Steered(data.Sampler):
    wanted = 0

    def __iter__(self):
        return (self.wanted for _ in range(12))


def test_a_sampler_that_the_loop_steers_is_not_read_ahead():
    loader = DataLoader(Items(99), sampler=Steered())
    with helpers(2):
        for step, batch in enumerate(loader):
            assert batch.item() == step
            loader.sampler.wanted += 1


class Opening(Items):
    def __init__(self, open_it, read, *, is_lazy):
        self.length, self.open_it, self.read = 200, open_it, read
        self.handle = None if is_lazy else open_it()

    def __getitem__(self, index):
        if self.handle is None:
            self.handle = self.open_it()
        return self.read(self.handle, index)


def with_file(folder):
    (folder / "file").write_bytes(np.arange(200).repeat(2000).tobytes())

    def read(file, index):
        file.seek(index * 16000)
        time.sleep(1e-4)
        return int(np.frombuffer(file.read(16000), int).mean())

    return lambda: open(folder / "file", "rb"), read


def with_h5py(folder):
    h5py = pytest.importorskip("h5py")
    with h5py.File(folder / "h5", "w") as file:
        file.create_dataset("x", data=np.arange(200), chunks=(7,), compression="gzip")
    return lambda: h5py.File(folder / "h5"), lambda file, index: file["x"][index]


def with_lmdb(folder):
    lmdb = pytest.importorskip("lmdb")
    with lmdb.open(str(folder)) as store, store.begin(write=True) as writing:
        for index in range(200):
            writing.put(b"%d" % index, b"%d" % index)

    def read(store, index):
        with store.begin() as reading:
            return int(reading.get(b"%d" % index))

    return lambda: lmdb.open(str(folder), readonly=True), read


@pytest.mark.parametrize("store", [with_file, with_h5py, with_lmdb])
@pytest.mark.parametrize(("is_lazy", "workers"), [(False, 0), (True, 0), (True, 2)])
def test_open_stores(tmp_path, store, is_lazy, workers):
    dataset = Opening(*store(tmp_path), is_lazy=is_lazy)
    loader = DataLoader(dataset, 10, num_workers=workers)
    with helpers(2):
        assert flat(loader) == flat(loader) == list(range(200))
    cannot_be_shared = store is with_lmdb and not is_lazy
    assert loader.stats()["workers"] == (0 if cannot_be_shared else 2), loader.explain()
    assert dataset.handle is None or not workers


def test_a_file_that_is_read_in_sequence_stays_in_one_process(tmp_path):
    (tmp_path / "lines").write_text("".join(f"{n}\n" for n in range(50)))
    with open(tmp_path / "lines") as file, helpers(2):
        loader = DataLoader(Items(50, lambda _: int(file.readline())), 5)
        assert flat(loader) == list(range(50)) and "file is an open file" in loader.explain()


def test_an_object_that_cannot_be_looked_into():
    detached = io.TextIOWrapper(io.BytesIO())
    detached.detach()
    assert flat(DataLoader(Items(4, lambda index: detached and index), 2)) == [0, 1, 2, 3]


def test_a_pool_of_threads_stays_in_one_process():
    with ThreadPoolExecutor(1) as pool, helpers(2):
        assert flat(DataLoader(Items(30, lambda i: pool.submit(abs, i).result()), 3)) == [
            *range(30)
        ]


def test_a_connection_that_is_hidden_in_a_library_is_not_shared():
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(line)

    def load(index):
        os.write(hidden, b"%03d\n" % index)
        return int(os.read(hidden, 4))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.handle_request).start()
        with socket.create_connection(server.server_address) as line, helpers(2):
            hidden, loader = line.fileno(), DataLoader(Items(99, load), 9)
            assert flat(loader) == list(range(99)) and "fails in a helper" in loader.explain()


def test_a_helper_that_waits_for_a_lock_which_the_fork_copied(monkeypatch):
    def load(_):
        return os.getpid() == parent or lock.acquire()

    parent, lock = os.getpid(), threading.Lock()
    monkeypatch.setattr(_costs, "_STALL_SECONDS", 0.1)
    with lock, helpers(2):
        assert flat(DataLoader(Items(30, load), 3)) == [True] * 30


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "worker_init_fn": abs}])
def test_an_error_takes_its_batchs_place(options):
    with helpers(2):
        running = iter(DataLoader(Items(40, lambda i: 100 // (i - 21)), 4, **options))
        assert len(list(itertools.islice(running, 5))) == 5
        with pytest.raises(ZeroDivisionError):
            next(running)
        assert len(list(running)) == 4


def test_batches_that_cannot_be_pickled_are_made_here():
    with helpers(2):
        loader = DataLoader(Items(20), 2, collate_fn=lambda samples: lambda: samples)
        assert [index for batch in loader for index in batch()] == list(range(20))


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "worker_init_fn": abs}])
def test_a_dead_worker_is_an_error_and_never_the_end(options):
    parent = os.getpid()

    def load(index):
        return os.kill(os.getpid(), signal.SIGKILL) if index == 30 and os.getpid() != parent else 0

    with helpers(2):
        running = iter(DataLoader(Items(60, load), 4, **options))
        for _ in range(2):
            with pytest.raises(RuntimeError, match=r"exited unexpectedly.*out of memory"):
                list(running)


def test_timeout():
    with pytest.raises(RuntimeError, match="timed out"):
        next(iter(DataLoader(Items(2, lambda _: time.sleep(60)), num_workers=1, timeout=0.1)))


PROGRAM = """
import time
from headrace.torch import DataLoader
class Slow:
    def __len__(self): return 10_000
    def __getitem__(self, index): return time.sleep(0.01 if index < 16 else 100) or index
running = iter(DataLoader(Slow(), 4))
next(running), next(running), next(running)
print(flush=True)
next(running), next(running)
"""


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL])
def test_workers_end_with_the_program(sent):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], **options) as program:
        program.stdout.readline()
        assert len(psutil.Process(program.pid).children()) == 2
        (os.killpg if sent == signal.SIGINT else os.kill)(program.pid, sent)
        # The workers hold the pipes too, so this returns only once they have gone.
        assert program.communicate(timeout=30)[1].count(b"Traceback") == (sent == signal.SIGINT)


def mappings():
    with open("/proc/self/maps") as maps:
        return [line for line in maps if "/dev/shm" in line or "memfd:headrace" in line]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_memory_is_reused_only_once_a_batch_is_freed_and_is_not_in_shm():
    def collate(samples):
        return data.default_collate(samples), len([x for x in mappings() if "/dev/shm" in x])

    dataset = Items(200, lambda i: torch.full((10_000,), i))
    with helpers(2):
        loader = DataLoader(dataset, 2)
        rows = [batch[1, :5] for batch in loader]
        assert len({batch.data_ptr() for batch in itertools.islice(loader, 4, None)}) < 10
        assert [row.tolist() for row in rows] == [[i] * 5 for i in range(1, 200, 2)]
    del rows, loader
    assert not mappings()
    logical = DataLoader(dataset, 50, collate_fn=collate, num_workers=1, worker_init_fn=abs)
    assert [in_shm for _, in_shm in logical] == [0] * 4


def test_pinning(monkeypatch):
    class Pinnable(list):
        def pin_memory(self):
            return "pinned", self[0]

    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_device_index", lambda: 0)
    monkeypatch.setattr(torch.accelerator, "set_device_index", lambda _: None)
    monkeypatch.setitem(globals(), "Pinnable", Pinnable)
    Pinnable.__qualname__ = "Pinnable"
    with helpers(2):
        loader = DataLoader(Items(30), collate_fn=Pinnable, pin_memory=True)
        assert list(loader) == [("pinned", index) for index in range(30)]
    assert loader.stats()["workers"]


@pytest.mark.parametrize("dataset", [Draws(20), Counting(20, 0), Shares(20)])
def test_explain_and_profile_use_no_epoch(dataset):
    def run(look):
        seed_all(0)
        vars(dataset).pop("calls", None)
        loader = DataLoader(dataset, 4, shuffle=isinstance(dataset, Items))
        if look:
            assert "to collate" in loader.explain()
            assert loader.profile(0.01, 0.005).to_dict()["elements"] >= 3
        return plain(list(loader))

    assert run(True) == run(False)


def test_profile_names_what_bounds_the_loader():
    loader = DataLoader(Items(1000, slow_pid), 8)
    report = loader.profile(0.2)
    assert report.to_dict()["bottleneck"] == "Items" and "Items" in report.to_html()
    assert loader.stats()["elements"] == 0
    with pytest.raises(hr.PipelineError, match="only once"):
        DataLoader(Items(5), sampler=iter(range(5))).profile()
