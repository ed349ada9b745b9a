"""What bounds a pipeline, in plain words."""

from __future__ import annotations

from typing import NamedTuple

from headrace._diagnosis.measure import COMPUTE, DECODING, PYTHON, STORAGE, Measurement, Step
from headrace._diagnosis.units import duration

NOT_INPUT = "consumer"
_NEGLIGIBLE_WAIT = 0.05


class Verdict(NamedTuple):
    bound: str
    """One of `storage`, `decoding`, `python`, `compute` and `consumer`."""
    step: Step | None
    text: str


def python_seconds(step: Step) -> float:
    """The time in its function, with the kernels that the function calls."""
    return step.seconds if step.is_python else 0.0


def judge(measured: Measurement) -> Verdict:
    share = measured.waited / measured.seconds
    if share < _NEGLIGIBLE_WAIT:
        text = (
            f"Not bound by the input: the consumer waits {share:.1%} of the time. To go faster, "
            "speed up the training step."
        )
        return Verdict(NOT_INPUT, None, text)

    slowest = max(measured.steps, key=python_seconds)
    if python_seconds(slowest) > 0.5 * measured.seconds:
        each = duration(python_seconds(slowest) / max(slowest.elements, 1e-9))
        unit = measured.unit_of(slowest)
        text = f"Bound by a Python function: {slowest.label} takes {each} for each {unit}."
        return Verdict(PYTHON, slowest, text)

    parts = [(step, part) for step in measured.steps for part in step.parts]
    is_busy = measured.cpu > 0.6 * measured.threads * measured.seconds
    # Time off the CPU counts only for storage, and not if busy cores are what make it long.
    cost = {
        id(part): part.seconds if part.kind == STORAGE and not is_busy else part.cpu_seconds
        for _, part in parts
    }
    by_kind = {
        kind: sum(cost[id(part)] for _, part in parts if part.kind == kind)
        for kind in (STORAGE, DECODING, PYTHON, COMPUTE)
    }
    kind = max(by_kind, key=lambda kind: by_kind[kind])
    if by_kind[kind] == 0:
        return Verdict(
            NOT_INPUT, None, "Not bound by the input: its steps take no time to speak of."
        )
    step, part = max((pair for pair in parts if pair[1].kind == kind), key=lambda p: cost[id(p[1])])
    where = step.label if part.name in (step.name, STORAGE) else part.name
    heading = {
        STORAGE: "Bound by storage",
        DECODING: "Bound by decoding",
        PYTHON: "Bound by a Python function",
        COMPUTE: "Bound by computing",
    }[kind]
    busy = min(1.0, measured.cpu / (measured.threads * measured.seconds))
    text = (
        f"{heading}: {where} takes {cost[id(part)] / sum(by_kind.values()):.0%} of the pipeline's "
        f"time, and the cores that it may use are {busy:.0%} busy."
    )
    return Verdict(kind, step, text)
