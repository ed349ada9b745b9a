"""Times headrace beside other loaders, each in a fresh process, and prints a table.

Every run is appended to the results file, so separate commands add up to one table. After a
change to a loader, start a new file with --results.
"""

import argparse
import contextlib
import importlib.metadata
import os
import platform
import re
import signal
import sys
from pathlib import Path

from benchmarks import inputs, results, sandbox, table
from benchmarks.loaders import LOADERS, OURS, Form, Loader, form_name
from benchmarks.results import Run, Standings
from benchmarks.workloads import CACHE, CORES, WORKLOADS, Job


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="JPEGs to use (default: scikit-image's samples)")
    add("-w", "--workload", nargs="+", choices=list(WORKLOADS), default=list(WORKLOADS))
    add("-l", "--loader", nargs="+", choices=list(LOADERS), default=list(LOADERS))
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add("--seconds", type=float, default=2, help="of steady state a run (default: %(default)s)")
    add("--quick", action="store_true", help="repeat only headrace and the two fastest peers")
    add("--tune", action="store_true", help="in the first round, try every form of each peer")
    add("--check", action="store_true", help="check the output; time and save nothing")
    add("--report", action="store_true", help="run nothing; report the saved results")
    add("--results", type=Path, default=CACHE / "results.jsonl", help="default: %(default)s")
    add("--plot", type=Path, help="default: the results file's name, ending in .svg")
    return parser


def _machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"model name\s*: (.*)", cpuinfo.read_text())
    # Rates at different levels must not be taken for repeats of one another.
    level = f", HEADRACE_SIMD={cap}" if (cap := os.environ.get("HEADRACE_SIMD")) else ""
    return f"{model[1] if model else platform.machine()}, {CORES} cores{level}"


def _version(loader: Loader) -> str:
    for package in loader.packages:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            return f"{package} {importlib.metadata.version(package)}"
    return ""


def _run(job: Job, loader: Loader, form: Form, seconds: float) -> Run:
    name = job.workload.name
    print(f"{name:7} {loader.name:11} {form_name(form):32}", end=" ", file=sys.stderr, flush=True)
    request = {"workload": name, "folder": str(job.folder), "loader": loader.name, "form": form}
    outcome = sandbox.call(
        "benchmarks.measure:run",
        {**request, "seconds": seconds},
        time_limit=sandbox.TIME_LIMIT + seconds,
    )
    run = Run(
        name,
        loader.name,
        form_name(form),
        outcome.failure,
        peak_bytes=outcome.peak_bytes,
        inputs=job.folder.name,
        machine=_machine(),
        version=_version(loader),
        **(outcome.value or {}),
    )
    if run.failure:
        print(f"not measured: {run.failure}\n{outcome.output[-3000:]}", file=sys.stderr)
    elif seconds:
        usage = f"{run.cores_busy / run.rate * 1e6:8.2f} µs CPU {run.peak_bytes / 1e6:6.0f} MB"
        print(f"{table.figure(run.rate):>11}/s {usage}", file=sys.stderr)
    else:
        print("right", file=sys.stderr)
    return run


def _turns(
    options: argparse.Namespace, workload: str, round_number: int, runs: list[Run]
) -> list[tuple[Loader, Form]]:
    """Who runs in this round, and in which form, given this command's runs so far."""
    standings = Standings.of(workload, runs if round_number else results.load(options.results))
    names = list(options.loader)
    if round_number:
        names = [name for name in names if name in standings.scores]
    if round_number and options.quick:
        rivals = [score.loader for score in standings.peers if score.loader in names][:2]
        names = [name for name in names if name in (*OURS, *rivals)]
    turns = []
    # Reversing every other round spreads any drift of the machine over all sides.
    for name in names[:: -1 if round_number % 2 else 1]:
        forms = LOADERS[name].forms.get(workload, [])
        if round_number or not options.tune:
            best = standings.scores.get(name)
            forms = [form for form in forms if best and form_name(form) == best.form] or forms[:1]
        turns += [(LOADERS[name], form) for form in forms]
    return turns


def _report(options: argparse.Namespace) -> None:
    runs = results.load(options.results)
    measured = {run.workload for run in runs}
    standings = {name: Standings.of(name, runs) for name in options.workload if name in measured}
    if not standings:
        raise ValueError(f"{options.results} holds no results yet; run without --report")
    print(table.report(standings))
    if options.report or options.plot or options.loader == list(LOADERS):
        from benchmarks import plot

        path = options.plot or options.results.with_suffix(".svg")
        plot.draw(standings, path)
        print(f"wrote {path}", file=sys.stderr)


def main() -> int:
    """Fails if headrace fails, or under `--check` if any loader does."""
    parser = _parser()
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    runs: list[Run] = []
    if not options.report:
        jobs = [inputs.prepare(name, options.photos) for name in options.workload]
        for job in jobs:
            for round_number in range(1 if options.check else options.rounds):
                if not options.check:
                    inputs.set_page_cache(job.folder)
                for loader, form in _turns(options, job.workload.name, round_number, runs):
                    runs.append(_run(job, loader, form, 0 if options.check else options.seconds))
                    if not options.check:
                        results.append(options.results, runs[-1])
    if not options.check:
        _report(options)
    return any(run.failure and (options.check or run.loader in OURS) for run in runs)


if __name__ == "__main__":
    # Unwinding stops the loader that is running, which is in a session of its own.
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    try:
        sys.exit(main())
    except (inputs.InputError, ValueError, OSError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
