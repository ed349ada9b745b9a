"""Makes and abandons iterators of many kinds, and checks that nothing builds up.

Usage: python -m fuzz.soak [--minutes N] [GROUP ...]

Each group runs in a process of its own, so that one's noise cannot hide another's leak.
"""

import argparse
import contextlib
import ctypes
import gc
import itertools
import logging
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import psutil

from fuzz.soak_kinds import GROUPS, Kinds

# How far each figure may rise from the first half of the run to the second.
ALLOWANCES = {
    "MB resident": 80,
    # A tokenizer keeps a table of words for each thread that has ever used it at the same time.
    "MB allocated": 40,
    "Python blocks": 5000,
    "mappings": 60,
    "threads": 4,
    # A lasting pipeline may move its function to worker processes at any time.
    "files": 10,
    "children": 4,
}
# A spare buffer is freed by the second sweep that finds it, and those may be 15 s apart.
SECONDS_TO_REST = 32


class _HeapFigures(ctypes.Structure):
    _fields_ = (("sizes", ctypes.c_size_t * 10),)


def allocated_bytes() -> int:
    """What glibc's `malloc` has given out. Resident memory also has the gaps between those."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _HeapFigures
    _, _, _, _, mapped, _, _, in_arenas, _, _ = mallinfo2().sizes
    return mapped + in_arenas


def measure() -> list[float]:
    """The figures of `ALLOWANCES`."""
    gc.collect()
    # Python's cache of methods keeps thousands of names alive.
    sys._clear_type_cache()
    process = psutil.Process()
    mappings = Path("/proc/self/maps").read_bytes().count(b"\n")
    megabytes = process.memory_info().rss / 1e6, allocated_bytes() / 1e6
    counts = process.num_threads(), process.num_fds(), len(process.children(recursive=True))
    return [*megabytes, sys.getallocatedblocks(), mappings, *counts]


def describe(figures: Iterable[float]) -> str:
    return ", ".join(f"{value:.0f} {name}" for name, value in zip(ALLOWANCES, figures, strict=True))


def use_briefly(dataset: Any) -> Any:
    """Gives an iterator that is unstarted, part way, restored or failed."""
    elements = iter(dataset)
    with contextlib.suppress(ZeroDivisionError):
        list(itertools.islice(elements, random.randrange(12)))
        # A DataLoader has the state that a pipeline's iterator has.
        saver = elements if hasattr(elements, "state_dict") else dataset
        if random.random() < 0.1 and hasattr(saver, "state_dict"):
            saver.load_state_dict(saver.state_dict())
            next(elements if saver is elements else iter(dataset), None)
    return elements


def churn(kinds: Kinds, lasting: list[Any], seconds: float) -> list[float]:
    """Keeps four iterators alive at a time, and gives the medians of the figures meanwhile."""
    deadline, alive, samples = time.monotonic() + seconds, list[Any](), list[list[float]]()
    while not samples or time.monotonic() < deadline:
        for _ in range(10):
            dataset = random.choice(kinds)() if random.random() < 0.7 else random.choice(lasting)
            alive = [*alive[-3:], use_briefly(dataset)]
        samples.append(measure())
    medians = list(map(statistics.median, zip(*samples, strict=True)))
    print(f"  {10 * len(samples)} iterators: {describe(medians)}")
    return medians


def rest() -> list[float]:
    """The figures once spare buffers and threads have gone back to the system."""
    gc.collect()
    time.sleep(SECONDS_TO_REST)
    print(f"  at rest: {describe(figures := measure())}")
    return figures


def faults(kinds: Kinds, seconds: float) -> list[str]:
    lasting = [make() for make in kinds]
    for dataset in lasting:
        use_briefly(dataset)
    # Collecting would otherwise take most of the time, once PyTorch is loaded.
    gc.freeze()
    busy_before, before = churn(kinds, lasting, seconds / 2), rest()
    busy, after = churn(kinds, lasting, seconds / 2), rest()
    found = [
        f"{name} rose"
        for at, (name, most) in enumerate(ALLOWANCES.items())
        if after[at] - before[at] > most
        # Pools of buffers take minutes to fill, so only counts are judged while it is busy.
        or (not name.startswith("MB") and busy[at] - busy_before[at] > 2 * most)
    ]
    del lasting[:], dataset
    gc.unfreeze()
    gc.collect()
    _, left = psutil.wait_procs(psutil.Process().children(recursive=True), SECONDS_TO_REST)
    return [*found, "processes outlived their datasets"] if left else found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--minutes", type=float, default=3, help="for each (default: %(default)s)")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    if len(args.groups) == 1:
        print(f"{args.groups[0]}:")
        logging.getLogger("headrace").setLevel(logging.ERROR)
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HEADRACE_CACHE"] = f"{folder}/indexes"
            found = faults(GROUPS[args.groups[0]](Path(folder)), 60 * args.minutes)
    else:
        command = [sys.executable, "-u", "-m", "fuzz.soak", f"--minutes={args.minutes}"]
        found = [group for group in args.groups if subprocess.call([*command, group])]
    sys.exit(f"not level: {', '.join(found)}" if found else 0)


if __name__ == "__main__":
    main()
