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

PERIODS = 10
# How far each figure may rise from the second and third periods to the last two.
ALLOWANCES = {
    "MB resident": 60,
    "MB allocated": 20,
    "Python blocks": 5000,
    "mappings": 60,
    "threads": 4,
    "files": 4,
    "children": 2,
}
SECONDS_TO_SETTLE = 15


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


def soak(kinds: Kinds, seconds: float) -> list[list[float]]:
    """The medians of each period."""
    lasting, alive = [make() for make in kinds], list[Any]()
    for dataset in lasting:
        use_briefly(dataset)
    gc.freeze()
    start, made, periods = time.monotonic(), 0, []
    for period in range(1, PERIODS + 1):
        samples: list[list[float]] = []
        while not samples or time.monotonic() - start < seconds * period / PERIODS:
            for _ in range(10):
                is_new = random.random() < 0.7
                dataset = random.choice(kinds)() if is_new else random.choice(lasting)
                alive = [*alive[-3:], use_briefly(dataset)]
                made += 1
            samples.append(measure())
        periods.append(list(map(statistics.median, zip(*samples, strict=True))))
        print(f"{time.monotonic() - start:.0f} s, {made} iterators: {describe(periods[-1])}")
    gc.unfreeze()
    return periods


def children_end() -> bool:
    deadline = time.monotonic() + SECONDS_TO_SETTLE
    while (children := measure()[-1]) and time.monotonic() < deadline:
        time.sleep(0.2)
    return not children


def faults(group: str, seconds: float) -> list[str]:
    logging.getLogger("headrace").setLevel(logging.ERROR)
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HEADRACE_CACHE"] = f"{folder}/indexes"
        periods = soak(GROUPS[group](Path(folder)), seconds)
    found = [
        f"{name} rose"
        for (name, most), figures in zip(
            ALLOWANCES.items(), zip(*periods, strict=True), strict=True
        )
        if statistics.mean(figures[-2:]) - statistics.mean(figures[1:3]) > most
    ]
    if not children_end():
        found.append("processes outlived their datasets")
    print(f"with all freed: {describe(measure())}")
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", default=list(GROUPS), help=", ".join(GROUPS))
    parser.add_argument("--minutes", type=float, default=4, help="for each (default: %(default)s)")
    args = parser.parse_args()
    if unknown := set(args.groups) - set(GROUPS):
        parser.error(f"no such group: {', '.join(unknown)}")
    if len(args.groups) == 1:
        print(f"{args.groups[0]}:")
        found = faults(args.groups[0], 60 * args.minutes)
    else:
        command = [sys.executable, "-u", "-m", "fuzz.soak", f"--minutes={args.minutes}"]
        found = [group for group in args.groups if subprocess.call([*command, group])]
    sys.exit(f"not level: {', '.join(found)}" if found else 0)


if __name__ == "__main__":
    main()
