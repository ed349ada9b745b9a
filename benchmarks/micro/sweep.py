"""Looks for cliffs: `python -m benchmarks.micro.sweep FOLDER [NAME ...]`.

Each of `pipelines.CASES` makes one pass in a fresh process, over its data and over ten times as
much. The busiest thread that is not a worker caps the number of cores that can be used, at all
the CPU time over its own. With `--cold`, the files leave the page cache first.
"""

import argparse
import os
import re
import time
from pathlib import Path

from benchmarks import sandbox, table
from benchmarks.micro.pipelines import CASES
from benchmarks.micro.threads import ThreadClock


def _set_page_cache(folder: Path, cold: bool) -> None:
    for parent, _, names in os.walk(folder):
        for name in names:
            with open(f"{parent}/{name}", "rb", buffering=0) as file:
                if cold:
                    os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
                while not cold and file.read(1 << 16):
                    pass


def one_pass(name: str, folder: str, count: int, cold: bool) -> dict[str, float]:
    os.environ["HEADRACE_CACHE"] = f"{folder}-indexes"
    dataset = CASES[name].read(Path(folder), count)
    for _ in dataset.take(3):
        pass
    _set_page_cache(Path(folder), cold)
    clock, started = ThreadClock(), time.perf_counter()
    for _ in dataset:
        pass
    seconds = time.perf_counter() - started
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"seconds": seconds, "megabytes": int(peak) * 1024 / 1e6, **clock.read()}


def measure(name: str, root: Path, count: int, cold: bool) -> dict[str, float]:
    folder = root / f"{re.sub(r'[^a-zA-Z0-9]+', '-', name)}-{count}"
    if not folder.exists():
        folder.mkdir(parents=True)
        CASES[name].write(folder, count)
        os.sync()
    arguments = {"name": name, "folder": str(folder), "count": count, "cold": cold}
    outcome = sandbox.call("benchmarks.micro.sweep:one_pass", arguments)
    if outcome.failure:
        raise SystemExit(f"{name}: {outcome.failure}")
    return dict(outcome.value)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept")
    parser.add_argument("names", nargs="*", help="parts of the names of cases; by default, all")
    parser.add_argument("--cold", action="store_true")
    args = parser.parse_args()
    print("| Pipeline | Elements/s | CPU µs | Time for 10x | Peak MB | Consumer | Feeder |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name, case in CASES.items():
        if args.names and not any(part in name for part in args.names):
            continue
        count = 10 * case.count
        small, large = (measure(name, args.folder, n, args.cold) for n in (case.count, count))
        cells = [
            name,
            table.figure(count / large["seconds"]),
            f"{large['cpu'] / count * 1e6:.3g}",
            f"{large['seconds'] / small['seconds']:.1f}",
            f"{small['megabytes']:.0f}, {large['megabytes']:.0f}",
            f"{large['consumer']:.0%}",
            f"{large['feeder']:.0%}",
        ]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
