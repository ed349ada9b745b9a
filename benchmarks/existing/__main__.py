"""Times existing datasets in PyTorch's DataLoader and in headrace's, and prints a table."""

import argparse
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from benchmarks import inputs, sandbox
from benchmarks.existing.jobs import JOBS
from benchmarks.table import figure, markdown_table
from benchmarks.workloads import CORES

#: headrace with no options, and PyTorch with each of these numbers of workers.
_SIDES = (None, CORES, CORES + 1)
_HEADER = ("Job", "Loader", "Samples/s", "Ratio (range)", "Goal", "CPU µs", "First, s", "Peak MB")


def _rows(job: str, photos: Path, rounds: int, seconds: float) -> list[list[str]]:
    runs: dict[int | None, list[dict[str, float]]] = defaultdict(list)
    for number in range(rounds):
        # Reversing every other round spreads any drift of the machine over all sides.
        for workers in _SIDES[:: -1 if number % 2 else 1]:
            request = {"job": job, "photos": str(photos), "workers": workers, "seconds": seconds}
            limit = sandbox.TIME_LIMIT + seconds
            outcome = sandbox.call("benchmarks.existing.measure:run", request, time_limit=limit)
            if outcome.failure:
                sys.exit(f"{outcome.output[-3000:]}\nerror: {job}: {outcome.failure}")
            runs[workers].append({**outcome.value, "peak": outcome.peak_bytes})

    def middle(workers: int | None, key: str, scale: float = 1) -> str:
        return figure(median(run[key] for run in runs[workers]) * scale)

    def row(workers: int | None, name: str, ratio: str = "", goal: str = "") -> list[str]:
        costs = middle(workers, "cpu", 1e6), middle(workers, "first_batch")
        return [
            job,
            name,
            middle(workers, "rate"),
            ratio,
            goal,
            *costs,
            middle(workers, "peak", 1e-6),
        ]

    best = max(_SIDES[1:], key=lambda workers: median(run["rate"] for run in runs[workers]))
    ratios = [a["rate"] / b["rate"] for a, b in zip(runs[None], runs[best], strict=True)]
    ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return [
        row(best, f"PyTorch, {best} workers"),
        row(None, "headrace", ratio, f"{JOBS[job].goal:g}"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.existing", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="JPEGs to use (default: scikit-image's samples)")
    add("-j", "--job", nargs="+", choices=list(JOBS), default=list(JOBS))
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add("--seconds", type=float, default=5, help="of steady state a run (default: %(default)s)")
    options = parser.parse_args()
    if options.rounds < 1 or options.seconds <= 0:
        parser.error("--rounds and --seconds must be above 0")
    photos = inputs.prepare("photos", options.photos).folder / "images"
    rows = [row for j in options.job for row in _rows(j, photos, options.rounds, options.seconds)]
    print(markdown_table(_HEADER, rows))


if __name__ == "__main__":
    try:
        main()
    except inputs.InputError as error:
        sys.exit(f"error: {error}")
