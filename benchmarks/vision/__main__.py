"""Times detection and DINO's views in headrace and its peers, and prints a table."""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks import inputs, sandbox
from benchmarks.table import figure, markdown_table
from benchmarks.vision.detection import annotate
from benchmarks.workloads import CORES

JOBS = ["detection", "dino"]
PEERS = ["torchvision", "albumentations"]
_HEADER = ("Job", "Loader", "Images/s", "headrace's ratio (range)", "CPU µs")
_OURS = ("headrace", 0)


def _rows(job: str, folders: dict[str, str], options: Any) -> list[list[str]]:
    sides = [_OURS, *((peer, workers) for peer in options.peer for workers in options.workers)]
    runs: dict[tuple[str, int], list[dict[str, float]]] = defaultdict(list)
    for number in range(options.rounds):
        # Reversing every other round spreads any drift of the machine over all sides.
        for loader, workers in sides[:: -1 if number % 2 else 1]:
            request = {"job": job, "loader": loader, "workers": workers, "seconds": options.seconds}
            limit = sandbox.TIME_LIMIT + options.seconds
            outcome = sandbox.call(
                "benchmarks.vision.measure:run", request | folders, time_limit=limit
            )
            if outcome.failure:
                sys.exit(f"{outcome.output[-3000:]}\nerror: {job}, {loader}: {outcome.failure}")
            runs[loader, workers].append(outcome.value)

    def middle(side: tuple[str, int], key: str) -> float:
        return median(run[key] for run in runs[side])

    def row(side: tuple[str, int], name: str, ratio: str = "") -> list[str]:
        return [job, name, figure(middle(side, "rate")), ratio, figure(middle(side, "cpu") * 1e6)]

    rows = [row(_OURS, "headrace")]
    for peer in options.peer:
        best = max((side for side in sides if side[0] == peer), key=lambda it: middle(it, "rate"))
        # The draws are each loader's own, so the pixels can only be compared as a whole.
        if any(abs(middle(best, key) - middle(_OURS, key)) > 0.5 for key in ("mean", "deviation")):
            sys.exit(f"error: {job}: headrace's pixels are not like {peer}'s")
        ratios = [a["rate"] / b["rate"] for a, b in zip(runs[_OURS], runs[best], strict=True)]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        rows.append(row(best, f"{peer}, {best[1]} workers", ratio))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.vision", description=__doc__)
    add = parser.add_argument
    add("--photos", type=Path, metavar="DIR", help="JPEGs to use (default: scikit-image's samples)")
    add("-j", "--job", nargs="+", choices=JOBS, default=JOBS)
    add("--peer", nargs="*", choices=PEERS, default=PEERS)
    add("--workers", nargs="+", type=int, default=[CORES, CORES + 1], help="a peer's best counts")
    add("--rounds", type=int, default=5, help="default: %(default)s")
    add("--seconds", type=float, default=5, help="of steady state a run (default: %(default)s)")
    options = parser.parse_args()
    if min(options.rounds, options.seconds, *options.workers) <= 0:
        parser.error("--rounds, --seconds and --workers must be above 0")
    photos = inputs.prepare("photos", options.photos).folder / "images"
    with tempfile.TemporaryDirectory() as scratch:
        annotate(photos, Path(scratch))
        folders = {"photos": str(photos), "scratch": scratch}
        rows = [row for job in options.job for row in _rows(job, folders, options)]
    print(markdown_table(_HEADER, rows))


if __name__ == "__main__":
    try:
        main()
    except inputs.InputError as error:
        sys.exit(f"error: {error}")
