"""Running a dataset briefly, and working out what each step costs."""

from __future__ import annotations

import collections
import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from headrace._core import Core
from headrace._diagnosis.units import PLURALS, is_batched
from headrace._errors import PipelineError
from headrace._iterator import Iterator

STORAGE, DECODING, PYTHON, COMPUTE = "storage", "decoding", "python", "compute"
_DECODERS = ("decode", "parse", "tokenize")
_MOST_SPANS = 5000
_DELIVERY = 0
"""The id under which the engine counts handing elements to the consumer."""


@dataclass
class Part:
    """One kernel or stage of a step. Times are seconds for each element that the consumer gets."""

    name: str
    kind: str
    seconds: float
    cpu_seconds: float


@dataclass
class Step:
    id: int
    name: str
    label: str
    inputs: list[int] = field(default_factory=list)
    summary: str = ""
    notes: list[str] = field(default_factory=list)
    random: bool = False
    batches: bool = False
    maps: bool = False
    permutes: bool = False
    repeats: bool = False
    caches: bool = False
    elements: float = 0.0
    """How many it gives for each element that the consumer gets."""
    parts: list[Part] = field(default_factory=list)

    @property
    def seconds(self) -> float:
        return sum(part.seconds for part in self.parts)

    @property
    def cpu_seconds(self) -> float:
        return sum(part.cpu_seconds for part in self.parts)

    @property
    def is_python(self) -> bool:
        return any(note.startswith("Python") for note in self.notes)

    @property
    def notable_parts(self) -> list[Part]:
        named = (part for part in self.parts if part.name not in (self.name, "deliver"))
        return [part for part in named if part.seconds > self.seconds / 50]

    def kind_of(self, part: str) -> str:
        if part in ("storage", "read_file", "read", "index"):
            return STORAGE
        if part.startswith(_DECODERS):
            return DECODING
        if part == self.name and self.is_python:
            return PYTHON
        is_reader = (
            part == self.name and not self.inputs and not part.startswith(("from_", "range"))
        )
        return DECODING if is_reader else COMPUTE


@dataclass
class Measurement:
    """Times are seconds for each element that the consumer gets, after the first."""

    elements: int
    seconds: float
    waited: float
    consumer: float
    """The consumer's own time."""
    startup: float
    threads: int
    steps: list[Step]
    lanes: list[list[tuple[int, str, float, float]]]
    """Each thread's spans in the first pass: step, part, start and length."""
    consumer_spans: list[tuple[float, float]]
    crowding: float = 1.0
    """The seconds that a second of computing took, since threads had to queue for the cores."""

    @property
    def cpu(self) -> float:
        return sum(step.cpu_seconds for step in self.steps)

    def unit_of(self, step: Step) -> str:
        """What the step gives: `batch` or `example`."""
        by_id, lineage = {each.id: each for each in self.steps}, [step]
        while lineage[-1].inputs:
            lineage.append(by_id[lineage[-1].inputs[0]])
        names = ("batch" if each.batches else each.name for each in lineage)
        return "batch" if is_batched(names) else "example"

    @property
    def unit(self) -> str:
        """What the consumer gets."""
        used = {id_ for step in self.steps for id_ in step.inputs}
        return self.unit_of(next(step for step in self.steps if step.id not in used))

    @property
    def units(self) -> str:
        return PLURALS[self.unit]


def _scheduled() -> collections.Counter[tuple[str, str]]:
    """Each thread's and worker's nanoseconds on a core and queueing for one. Only Linux tells."""
    times: collections.Counter[tuple[str, str]] = collections.Counter()
    for task in Path("/proc/self/task").glob("*"):
        names = [task.name]
        # A thread or a process may end before its file is read.
        with contextlib.suppress(OSError):
            names += (task / "children").read_text().split()
        for name in names:
            with contextlib.suppress(OSError, ValueError):
                ran, queued, _ = map(int, Path("/proc", name, "schedstat").read_text().split())
                times[name, "ran"], times[name, "queued"] = ran, queued
    return times


def _crowding(since: collections.Counter[tuple[str, str]]) -> float:
    spent = _scheduled() - since
    ran = sum(nanoseconds for (_, kind), nanoseconds in spent.items() if kind == "ran")
    return spent.total() / ran if ran else 1.0


def measure(dataset: Core, seconds: float, step: Callable[[Any], object] | None) -> Measurement:
    """Consumes `dataset` for about `seconds`, going round again if need be. It uses no epoch."""
    iterator = Iterator(dataset, look=True)
    clock, passes = time.perf_counter, []
    spans: list[tuple[float, float]] = []
    lanes, scheduled = None, _scheduled()
    count, consumer, first = 0, 0.0, None
    while first is None or clock() - first < seconds or count < 3:
        iterator._trace()
        opened = clock()
        for element in iterator:
            now = clock()
            if step is not None:
                step(element)
            if first is None:
                # Start-up, such as compiling and filling buffers, is left out of the figures.
                first, startup, before = clock(), now - opened, iterator.stats()
                continue
            count += 1
            if step is not None:
                consumer += clock() - now
                if lanes is None and len(spans) < _MOST_SPANS:
                    spans.append((now - opened, clock() - now))
            if now - first >= seconds and count >= 3:
                break
        if first is None:
            raise PipelineError("profile: the dataset is empty")
        elapsed = clock() - first
        passes.append(iterator.stats())
        lanes = iterator._events() if lanes is None else lanes
        if passes[-1]["elements"] == 0:
            break
    count = max(count, 1)
    return Measurement(
        elements=count,
        seconds=elapsed / count,
        waited=(elapsed - consumer if step else sum(s["waited_seconds"] for s in passes)) / count,
        consumer=consumer / count,
        startup=startup,
        threads=passes[0]["threads"],
        steps=_steps(dataset, before, passes),
        lanes=[lane for lane in lanes or [] if lane],
        consumer_spans=spans,
        crowding=_crowding(scheduled),
    )


def _steps(dataset: Core, before: dict[str, Any], passes: list[dict[str, Any]]) -> list[Step]:
    steps = {outline["id"]: Step(**outline) for outline in dataset._plan.outline()}
    totals: dict[tuple[int, str, str], float] = collections.defaultdict(float)
    for sign, stats in [(-1, before), *((1, stats) for stats in passes)]:
        for found in stats["steps"]:
            step = steps.setdefault(found["id"], Step(found["id"], "", found["step"]))
            step.elements += sign * found["elements"]
            for clock in ("parts", "cpu_parts"):
                for part, spent in found.get(clock, {}).items():
                    totals[step.id, part, clock] += sign * spent
    # Read-ahead has made more than was consumed, so costs are spread over what was made.
    made = max(steps[_DELIVERY].elements, 1)
    for (id_, part, clock), spent in list(totals.items()):
        if clock == "parts" and spent > 0:
            cpu = min(spent, max(totals[id_, part, "cpu_parts"], 0.0))
            steps[id_].parts.append(Part(part, steps[id_].kind_of(part), spent / made, cpu / made))
    for step in steps.values():
        step.elements /= made
        step.parts.sort(key=lambda part: -part.seconds)
    return list(steps.values())
