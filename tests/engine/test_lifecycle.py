"""Exit, Ctrl-C, fork and abandoned iterators. The time limits only tell a hang from its absence."""

import gc
import signal
import subprocess
import sys
import time
import weakref

import pytest

from headrace import Dataset

PREAMBLE = """
import itertools, os, sys, time
import numpy as np
import headrace as hr

def spin(x):
    while x > 0:
        pass
    return x

def nap(x):
    time.sleep(1000 * (x > 0))
    return x
"""

ENDLESS = {
    "native": "hr.Dataset.counter().map(lambda x: x + 1).batch(100)",
    "threads": "hr.Dataset.counter().map(lambda x: x + np.random.rand(), num_parallel_calls=4)",
    "generator": "hr.Dataset.from_generator(itertools.count).shuffle(10)",
}
STUCK = {
    "spinning": "hr.Dataset.counter().map(spin)",
    "sleeping": "hr.Dataset.counter().map(nap, num_parallel_calls=2)",
    "filtering": "hr.Dataset.counter().filter(lambda x: x == 0)",
}


def start(script):
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", PREAMBLE + script]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, timeout=20):
    try:
        output, errors = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert (process.returncode, errors) == (0, "")
    return output


@pytest.mark.parametrize("name", [*ENDLESS, *STUCK])
def test_a_script_ends_cleanly_with_a_live_iterator(name):
    finish(start(f"it = iter({(ENDLESS | STUCK)[name]}); next(it); time.sleep(0.05)"))


@pytest.mark.parametrize("name", STUCK)
def test_ctrl_c_interrupts_next(name):
    process = start(f"""
it = iter({STUCK[name]})
next(it)
try:
    print("waiting", flush=True)
    next(it)
except KeyboardInterrupt:
    print("interrupted at", it.state_dict()["position"])
""")
    assert process.stdout.readline() == "waiting\n"
    time.sleep(0.1)
    process.send_signal(signal.SIGINT)
    assert finish(process) == "interrupted at 1\n"


@pytest.mark.parametrize("name", ENDLESS)
def test_a_forked_child_can_iterate(name):
    script = f"""
dataset = {ENDLESS[name]}
it = iter(dataset)
for _ in range(10):
    next(it)
    if os.fork() == 0:
        assert len(list(itertools.islice(it, 50))) == len(list(dataset.take(50))) == 50
        sys.exit(0)
    assert os.wait()[1] == 0
"""
    finish(start(script))


def test_memory_and_threads_stay_level_when_passes_are_abandoned():
    script = """
import psutil

def megabytes():
    for i in range(200):
        yield np.full(2**20, i, np.uint8)

dataset, process, levels = hr.Dataset.from_generator(megabytes).shuffle(100), psutil.Process(), []
for epoch in range(50):
    for count, _ in enumerate(dataset):
        if epoch % 2 and count == 20:
            break
    levels.append((process.memory_info().rss / 2**20, process.num_threads()))
print(*np.max(levels[:12], axis=0), *np.max(levels[38:], axis=0))
"""
    early_memory, early_threads, memory, threads = map(float, finish(start(script), 200).split())
    # A leak of each abandoned buffer would add more than a gigabyte.
    assert memory < early_memory + 150
    assert threads <= early_threads + 6


def test_threads_and_memory_are_given_back_once_they_go_unused():
    script = """
import gc, psutil, threading, weakref

class Connection:
    pass

local, connections, process = threading.local(), weakref.WeakSet(), psutil.Process()

def megabytes():
    local.connection = Connection()
    connections.add(local.connection)
    for i in range(200):
        yield np.full(2**20, i, np.uint8)

def burst():
    dataset = hr.Dataset.from_generator(megabytes).map(lambda x: nap(-x[0].item()) * 0 + x, 8)
    alive = [iter(dataset.shuffle(10)) for _ in range(20)]
    assert all(next(it).size == 2**20 for it in alive)
    return levels()

def levels():
    return np.array([process.memory_info().rss / 2**20, process.num_threads(), len(connections)])

list(hr.Dataset.range(9).map(lambda x: nap(-x)))
allowed = levels() + [50, os.cpu_count(), 0]
assert (burst() > allowed + [150, 10, 10]).all()
while (levels() > allowed).any():
    gc.collect()
    time.sleep(0.2)
burst()
"""
    finish(start(script), 120)


def test_a_cycle_through_a_pipeline_is_collected():
    class Trainer:
        def __init__(self):
            self.seen = []
            self.iterator = iter(Dataset.range(3).map(self.load))

        def load(self, x):
            self.seen.append(x)
            return x

    trainer = Trainer()
    assert list(trainer.iterator) == [0, 1, 2]
    alive = weakref.ref(trainer)
    del trainer
    gc.collect()
    assert alive() is None
