"""The file of results, one JSON object a run, and the figures drawn from it."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path
from statistics import median

from benchmarks.loaders import HEADRACE, PEERS

FORMAT = 1


@dataclass(frozen=True)
class Run:
    workload: str
    loader: str
    form: str = ""
    failure: str | None = None
    rate: float = 0
    """Elements a second."""
    cores_busy: float = 0
    first_batch: float | None = None
    """Seconds from having imported the loader."""
    peak_bytes: int = 0
    inputs: str = ""
    machine: str = ""
    version: str = ""


def append(path: Path, run: Run) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        print(json.dumps({"format": FORMAT, **asdict(run)}), file=file, flush=True)
        os.fsync(file.fileno())


def load(path: Path) -> list[Run]:
    runs = []
    for number, line in enumerate(path.read_text().splitlines() if path.exists() else (), 1):
        try:
            fields = json.loads(line)
            if fields.pop("format") != FORMAT:
                raise ValueError(f"its format is not {FORMAT}")
            runs.append(Run(**fields))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ValueError(
                f"{path}:{number} is not a result ({error}); delete the line"
            ) from None
    return runs


@dataclass(frozen=True)
class Score:
    """A loader's good runs in its best form, oldest first."""

    runs: list[Run]

    @property
    def loader(self) -> str:
        return self.runs[0].loader

    @property
    def form(self) -> str:
        return self.runs[0].form

    @property
    def rate(self) -> float:
        return median(run.rate for run in self.runs)

    @property
    def cpu_per_element(self) -> float:
        return median(run.cores_busy / run.rate for run in self.runs)

    @property
    def first_batch(self) -> float | None:
        times = [run.first_batch for run in self.runs if run.first_batch is not None]
        return median(times) if times else None

    @property
    def peak_bytes(self) -> float:
        return median(run.peak_bytes for run in self.runs)


@dataclass(frozen=True)
class Standings:
    """Where the loaders stand on one workload."""

    scores: dict[str, Score]
    failures: dict[str, str]
    """The latest reason, for each loader with no good run."""

    @classmethod
    def of(cls, workload: str, all_runs: Iterable[Run]) -> "Standings":
        """Counts only runs on the same inputs and machine as the workload's latest."""
        runs = [run for run in all_runs if run.workload == workload]
        runs = [r for r in runs if (r.inputs, r.machine) == (runs[-1].inputs, runs[-1].machine)]
        by_form: dict[tuple[str, str], list[Run]] = {}
        for run in runs:
            if run.failure is None:
                by_form.setdefault((run.loader, run.form), []).append(run)
        # A form that was repeated outranks one that had a single lucky run.
        ranked = sorted(map(Score, by_form.values()), key=lambda s: (len(s.runs) > 1, s.rate))
        scores = {score.loader: score for score in ranked}
        failures = {r.loader: r.failure for r in runs if r.failure and r.loader not in scores}
        return cls(scores, failures)

    @property
    def peers(self) -> list[Score]:
        """Fastest first."""
        measured = (self.scores[name] for name in PEERS if name in self.scores)
        return sorted(measured, key=lambda score: -score.rate)

    def ratios(self, loader: str = HEADRACE) -> list[float]:
        """Its rate over the fastest peer's in each round, counting back from the latest."""
        if loader not in self.scores or not self.peers:
            return []
        rounds = zip(self.scores[loader].runs[::-1], self.peers[0].runs[::-1], strict=False)
        return [ours.rate / theirs.rate for ours, theirs in rounds]
