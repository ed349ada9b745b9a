"""Looks for cliffs: `python -m benchmarks.micro.sweep FOLDER [NAME ...]`.

Each case makes one pass in a fresh process, over its data and over ten times as much. The busiest
thread that is not a worker caps the number of cores that can be used, at all the CPU time over its
own. With `--cold`, the files leave the page cache first.

`--command` times the command on the same files. `--rust PROGRAM` times the Rust API, with the
program from `cargo build --release -p headrace --example sweep`.
"""

import argparse
import functools
import importlib.util
import itertools
import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import headrace as hr
from benchmarks import inputs, sandbox, table
from benchmarks.micro import features, pipelines
from benchmarks.micro.threads import ThreadClock
from headrace import _native

CASES = pipelines.CASES | features.CASES
COMMANDS = ("inspect", "verify", "convert")


def one_pass(name: str, folder: str, count: int, cold: bool) -> dict[str, float]:
    os.environ["HEADRACE_CACHE"] = f"{folder}-indexes"
    dataset = CASES[name].read(Path(folder), count)
    for _ in dataset.take(3) if isinstance(dataset, hr.Dataset) else itertools.islice(dataset, 3):
        pass
    inputs.set_page_cache(Path(folder), warm=not cold)
    clock, started = ThreadClock(), time.perf_counter()
    for _ in dataset:
        pass
    seconds = time.perf_counter() - started
    peak = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return {"seconds": seconds, "megabytes": int(peak) * 1024 / 1e6, **clock.read()}


def one_command(command: str, path: str) -> float:
    """Its seconds, without Python's start."""
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["HEADRACE_CACHE"] = scratch
        output = ["-o", f"{scratch}/out", "--float64", "round"] if command == "convert" else []
        started = time.perf_counter()
        status = _native.run_command([command, path, *output])
        seconds = time.perf_counter() - started
    if status:
        raise RuntimeError(f"{command} ended with status {status}")
    return seconds


def _inputs(name: str, root: Path) -> Iterator[tuple[Path, int]]:
    """The small folder and the large one, each with its number of elements."""
    for count in (CASES[name].count, 10 * CASES[name].count):
        folder = root / f"{re.sub(r'[^a-zA-Z0-9]+', '-', name)}-{count}"
        if not folder.exists():
            folder.mkdir(parents=True)
            CASES[name].write(folder, count)
            os.sync()
        yield folder, count


def _call(function: str, **arguments: Any) -> Any:
    outcome = sandbox.call(f"benchmarks.micro.sweep:{function}", arguments)
    if outcome.failure:
        raise SystemExit(f"{arguments}: {outcome.failure}\n{outcome.output}")
    return outcome.value


def through_python(name: str, root: Path, cold: bool) -> list[str]:
    count = 10 * CASES[name].count
    small, large = (
        _call("one_pass", name=name, folder=str(folder), count=size, cold=cold)
        for folder, size in _inputs(name, root)
    )
    return [
        table.figure(count / large["seconds"]),
        f"{large['cpu'] / count * 1e6:.3g}",
        f"{large['seconds'] / small['seconds']:.1f}",
        f"{small['megabytes']:.0f}, {large['megabytes']:.0f}",
        f"{large['consumer']:.0%}",
        f"{large['feeder']:.0%}",
    ]


def through_command(name: str, root: Path) -> list[str]:
    if (path := CASES[name].command) is None:
        return []
    paths, cells = [str(folder / path) for folder, _ in _inputs(name, root)], []
    for command in COMMANDS:
        small, large = (_call("one_command", command=command, path=path) for path in paths)
        cells.append(f"{large:.2f} s, {large / small:.1f}")
    return cells


def through_rust(name: str, root: Path, program: Path) -> list[str]:
    if (case := CASES[name].rust) is None:
        return []
    variables = {"HEADRACE_CACHE": str(root / "rust-indexes")}
    if (av := importlib.util.find_spec("av")) and av.origin:
        variables["HEADRACE_FFMPEG"] = f"{Path(av.origin).parent}.libs"
    small, large = (
        float(subprocess.check_output([program, case, folder], env=variables | dict(os.environ)))
        for folder, _ in _inputs(name, root)
    )
    return [table.figure(10 * CASES[name].count / large), f"{large / small:.1f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the inputs are kept")
    parser.add_argument("names", nargs="*", help="parts of the names of cases; by default, all")
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--cold", action="store_true")
    how.add_argument("--command", action="store_true")
    how.add_argument("--rust", type=Path, metavar="PROGRAM")
    args = parser.parse_args()
    if args.command:
        measure = functools.partial(through_command, root=args.folder)
        titles = [f"`{command}`, and time for 10x" for command in COMMANDS]
    elif args.rust:
        measure = functools.partial(through_rust, root=args.folder, program=args.rust)
        titles = ["Elements/s", "Time for 10x"]
    else:
        measure = functools.partial(through_python, root=args.folder, cold=args.cold)
        titles = ["Elements/s", "CPU µs", "Time for 10x", "Peak MB", "Consumer", "Feeder"]
    print(f"| Pipeline | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    for name in CASES:
        if (not args.names or any(part in name for part in args.names)) and (
            cells := measure(name)
        ):
            print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
