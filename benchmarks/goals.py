"""Measures the goals that concern headrace alone, each in fresh processes, and prints a table."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import median
from typing import Any, NamedTuple

from benchmarks import inputs, sandbox
from benchmarks.table import figure, markdown_table

_CLASSIFIER = "resnet18.a1_in1k"
_ROUNDS = 3
_NOISE = 1.5
"""How much longer one very short time may be than another, and still count as the same."""


class Finding(NamedTuple):
    what: str
    value: float
    bound: float
    unit: str = ""
    at_least: bool = False

    @property
    def met(self) -> bool:
        return self.value >= self.bound if self.at_least else self.value <= self.bound

    def row(self) -> list[str]:
        goal = f"at {'least' if self.at_least else 'most'} {self.bound:g}{self.unit}"
        return [self.what, figure(self.value) + self.unit, goal, "met" if self.met else "missed"]


class NotMeasured(Exception):
    pass


def _probe(name: str, **arguments: Any) -> sandbox.Outcome:
    outcome = sandbox.call(f"benchmarks.probes:{name}", arguments, time_limit=300)
    if outcome.failure:
        print(outcome.output[-3000:], file=sys.stderr)
        raise NotMeasured(outcome.failure)
    return outcome


def _folder(workload: str, photos: Path | None) -> str:
    return str(inputs.prepare(workload, photos).folder)


def _take_one(photos: Path | None) -> Iterator[Finding]:
    folder = _folder("pairs", photos)
    loop = _probe("take_one_loop", folder=folder)
    steady = _probe("steady_pairs", folder=folder)
    yield Finding("`take(1)` in a loop: peak memory", loop.peak_bytes / 1e6, 700, " MB")
    yield Finding("`take(1)` in a loop: time over a steady batch's", loop.value / steady.value, 1.5)


def _first_batch(photos: Path | None) -> Iterator[Finding]:
    folder = _folder("arrays", photos)
    seconds = median(_probe("import_to_first_batch", folder=folder).value for _ in range(_ROUNDS))
    yield Finding("`import headrace` to the first `arrays` batch", seconds * 1e3, 50, " ms")


def _billion(_: Path | None) -> Iterator[Finding]:
    few, many = (_probe("shuffle_and_resume", count=count).value for count in (10**3, 10**9))
    for step in ("shuffle", "resume"):
        what = f"A billion indices: time to {step}, over a thousand's"
        yield Finding(what, many[step] / few[step], _NOISE)
    extra = (many["resident"] - few["resident"]) / 1e6
    yield Finding("A billion indices: memory beyond a thousand's", extra, 5, " MB")


def _threads(photos: Path | None) -> Iterator[Finding]:
    def rate(threads: int) -> float:
        return float(_probe("photo_rate", folder=_folder("photos", photos), threads=threads).value)

    ratio = median(rate(2) / rate(1) for _ in range(_ROUNDS))
    yield Finding("Two threads over one, on `photos`", ratio, 1.85, at_least=True)


def _sleeping(photos: Path | None) -> Iterator[Finding]:
    share = _probe("share_spent_waiting", folder=_folder("photos", photos)).value
    yield Finding("A consumer 1.25 times slower than `photos`: time waiting", share * 100, 1, "%")


def _reduced_scale(photos: Path | None) -> Iterator[Finding]:
    import timm

    # The probe has no network, so the weights are fetched here.
    timm.create_model(_CLASSIFIER, pretrained=True)
    for workload in ("photos", "large"):
        folder = _folder(workload, photos)
        found = _probe("reduced_scale", workload=workload, folder=folder, model=_CLASSIFIER).value
        what = (
            f"Reduced scale on `{workload}` ({found['reduced']} of {found['crops']} crops differ)"
        )
        yield Finding(f"{what}: their mean PSNR", found["mean"], 40, " dB", at_least=True)
        yield Finding(f"{what}: worst PSNR", found["worst"], 33, " dB", at_least=True)
        same, noisy = found["agree"] * 100, round(found["agree_under_noise"] * 100, 1)
        yield Finding(f"{what}: same top class, against noise", same, noisy, "%", at_least=True)


GOALS: dict[str, Callable[[Path | None], Iterator[Finding]]] = {
    "take-one": _take_one,
    "first-batch": _first_batch,
    "billion": _billion,
    "threads": _threads,
    "sleeping": _sleeping,
    "reduced-scale": _reduced_scale,
}


def main() -> int:
    """Fails if a goal could not be measured. A missed goal only shows in the table."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.goals", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"any of {', '.join(GOALS)}")
    parser.add_argument("--photos", type=Path, metavar="DIR", help="JPEGs to use")
    options = parser.parse_args()
    if unknown := [name for name in options.names if name not in GOALS]:
        parser.error(f"no goal is named {unknown[0]}; choose from {', '.join(GOALS)}")
    rows, failed = [], False
    for name in options.names or GOALS:
        print(name, file=sys.stderr, flush=True)
        try:
            rows += [finding.row() for finding in GOALS[name](options.photos)]
        except (NotMeasured, inputs.InputError, ImportError, OSError) as reason:
            rows.append([name, "not measured", "", " ".join(str(reason).split())])
            failed = True
    print(markdown_table(("What", "Measured", "Goal", "Verdict"), rows))
    return failed


if __name__ == "__main__":
    sys.exit(main())
