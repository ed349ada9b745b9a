"""The changes worth making, each with the speed that it is predicted to give.

Changes to scheduling are worked out from each step's measured time and CPU time. What would be
left after caching a step, or making it native, is measured, by running the pipeline with that
step's elements served from memory.
"""

from __future__ import annotations

import collections
import itertools
import math
import os
import time
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace import _iterator, _native, _nest
from headrace._core import Core, build
from headrace._diagnosis.measure import PYTHON, Measurement, Step
from headrace._diagnosis.units import size
from headrace._diagnosis.verdict import NOT_INPUT, Verdict, python_seconds

_WORTHWHILE = 1.15
_MOST_THREADS = 16
_PROCESS_OVERHEAD = 15e-6
"""Seconds of CPU to send one small element to a worker process and back."""
_NATIVE_SECONDS_PER_BYTE = 1 / 20e9
"""A guess at a native function: one more pass over its result, at the speed of a core's cache."""
_TRIAL_BYTES = 200e6


@dataclass
class Advice:
    change: str
    """One of `native`, `threads`, `processes`, `cache`, `cores` and `lanes`."""
    step: str | None
    value: int | None
    """The number of threads, processes or cores, or the bytes that a cache needs."""
    text: str
    predicted_gain: float


def advise(dataset: Core, measured: Measurement, verdict: Verdict, seconds: float) -> list[Advice]:
    advisor = _Advisor(dataset, measured, seconds)
    # Work that ranks repeat wastes cores even while nothing waits for it.
    repeated = list(advisor.on_ranks())
    if verdict.bound == NOT_INPUT:
        return repeated
    found = [*advisor.on_cache(), *advisor.on_cores()]
    if verdict.bound == PYTHON and verdict.step is not None:
        found += advisor.on_python(verdict.step)
    worthwhile = (advice for advice in found if advice.predicted_gain >= _WORTHWHILE)
    return sorted([*repeated, *worthwhile], key=lambda advice: -advice.predicted_gain)


def _cores() -> int:
    has_affinity = hasattr(os, "sched_getaffinity")
    return len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1


class _Advisor:
    def __init__(self, dataset: Core, measured: Measurement, seconds: float) -> None:
        self.dataset = dataset
        self.measured = measured
        self.seconds = seconds
        self.steps = {step.id: step for step in measured.steps}
        self.datasets = {each._plan.id(): each for each in dataset._steps()}
        self.trials: dict[int, tuple[float, float]] = {}

    def gain(self, *bounds: float) -> float:
        """The gain if each element took the longest of `bounds`, or the consumer's own time."""
        return self.measured.seconds / max(*bounds, self.measured.consumer, 1e-9)

    def calls_at_once(self, step: Step) -> int:
        recipe = self.datasets[step.id]._recipe if step.id in self.datasets else None
        function = recipe.functions[0] if recipe and recipe.functions else None
        return getattr(function, "processes", None) or getattr(function, "threads", None) or 1

    def python_bound(self, without: Step | None = None) -> float:
        others = (step for step in self.measured.steps if step is not without)
        return max((python_seconds(s) / self.calls_at_once(s) for s in others), default=0.0)

    def upstream(self, step: Step) -> list[Step]:
        return [self.steps[each._plan.id()] for each in self.datasets[step.id]._steps()]

    def on_ranks(self) -> Iterator[Advice]:
        for step in self.measured.steps:
            recipe = self.datasets[step.id]._recipe if step.id in self.datasets else None
            ranks = recipe.params.get("world_size", 1) if recipe else 1
            for note in step.notes if ranks > 1 else ():
                if note.partition(";")[0].endswith("for all rows") and ";" in note:
                    repeated = sum(s.cpu_seconds for s in self.upstream(step)) * (1 - 1 / ranks)
                    gain = self.gain((self.measured.cpu - repeated) / self.measured.threads)
                    text = f"The {ranks} ranks repeat each other's work: {note}."
                    yield Advice("lanes", step.label, None, text, max(gain, 1))

    def on_python(self, step: Step) -> Iterator[Advice]:
        if not step.maps:
            return
        measured, cores = self.measured, _cores()
        own = python_seconds(step)
        own_cpu = step.cpu_seconds
        others = self.python_bound(without=step)
        recipe = self.datasets[step.id]._recipe
        in_processes = recipe is not None and recipe.functions[0].processes
        if in_processes:
            return
        # On a busy machine, time in the queue for a core is not the function's own waiting.
        computing = own_cpu * measured.crowding * self.calls_at_once(step)
        if computing < 0.5 * own:
            threads = min(
                self.calls_at_once(step) * _MOST_THREADS, math.ceil(own / max(own_cpu, 1e-9))
            )
            text = (
                f"{step.label} mostly waits. If it is safe to call from several threads, pass "
                f"num_parallel_calls={threads}."
            )
            gain = self.gain(own / threads, own_cpu, measured.cpu / cores, others)
            yield Advice("threads", step.label, threads, text, gain)
            return
        if not any("worker processes" in note for note in step.notes):
            text = f"If {step.label} keeps no state between calls, pass processes={cores}."
            work = measured.cpu + step.elements * _PROCESS_OVERHEAD
            yield Advice("processes", step.label, cores, text, self.gain(work / cores, others))

        reason = next(note for note in step.notes if note.startswith("Python"))
        before = sum(s.cpu_seconds for s in self.upstream(step) if s is not step)
        rest, element_bytes = self.trial(step)
        rest += (
            before + step.elements * element_bytes * _NATIVE_SECONDS_PER_BYTE
        ) / measured.threads
        text = f"Make {step.label} native. It runs as {reason.rstrip('.')}."
        yield Advice("native", step.label, None, text, self.gain(rest))

    def on_cores(self) -> Iterator[Advice]:
        measured, cores = self.measured, _cores()
        if measured.cpu < 0.7 * measured.threads * measured.seconds:
            return
        if measured.threads < cores:
            text = f"Let it use all {cores} cores, with Options(threads={cores})."
        else:
            cores = 2 * measured.threads
            text = f"Use more cores, such as {cores}: the work spreads over as many as there are."
        spread = measured.seconds * measured.threads / cores
        yield Advice("cores", None, cores, text, self.gain(spread, self.python_bound()))

    def on_cache(self) -> Iterator[Advice]:
        step = self.last_cacheable()
        if step is None:
            return
        rest, element_bytes = self.trial(step)
        needed = round(element_bytes * self.datasets[step.id].cardinality())
        text = (
            f"Add cache() after {step.label}, for every epoch after the first. It needs at most "
            f"{size(needed)} of memory; cache(path) keeps it on disk instead."
        )
        yield Advice("cache", step.label, needed, text, self.gain(rest))

    def last_cacheable(self) -> Step | None:
        """The last step that computes or combines elements which are the same in every epoch."""
        step: Step | None = self.steps[self.dataset._plan.id()]
        while step is not None and not step.caches:
            if (step.maps or len(step.inputs) > 1) and self.datasets[step.id].cardinality() > 0:
                before = self.upstream(step)
                is_fixed = not any(s.random or s.repeats or s.caches for s in before)
                is_reshuffled_batch = any(s.permutes for s in before) and any(
                    s.batches for s in before
                )
                if is_fixed and not is_reshuffled_batch:
                    return step
            step = self.steps[step.inputs[0]] if len(step.inputs) == 1 else None
        return None

    def trial(self, step: Step) -> tuple[float, float]:
        """Seconds an element with `step` served from memory, and the bytes of one of `step`'s."""
        if step.id not in self.trials:
            original = self.datasets[step.id]
            samples, held = _samples(original, self.seconds)
            length = original.cardinality()

            def change() -> Core:
                cached = build("from_tensor_slices", {}, values=[_columns(samples)]).cache()
                collections.deque(cached, maxlen=0)
                served = cached.repeat()
                return _replaced(
                    self.dataset, original, served.take(length if length > 0 else 10**6)
                )

            # Built aside, so that the user's later steps get the seeds that they would have.
            changed = _native.aside(change)
            self.trials[step.id] = _seconds_each(changed, self.seconds), held / len(samples)
        return self.trials[step.id]


def _samples(dataset: Core, seconds: float) -> tuple[list[Any], int]:
    samples, held, deadline = [], 0, time.perf_counter() + seconds
    for element in itertools.islice(_iterator.Iterator(dataset, look=True), 4096):
        samples.append(element)
        for leaf in _nest.leaves(element):
            held += len(leaf) if isinstance(leaf, (bytes, str)) else getattr(leaf, "nbytes", 0)
        if held > _TRIAL_BYTES or time.perf_counter() > deadline:
            break
    return samples, held


def _columns(samples: list[Any]) -> Any:
    """The samples leaf by leaf, stacked where their shapes agree, as a cache would hold them."""
    columns = zip(*map(_nest.leaves, samples), strict=True)

    def column(_: Any) -> Any:
        leaves = next(columns)
        forms = {(leaf.shape, leaf.dtype) if hasattr(leaf, "dtype") else None for leaf in leaves}
        is_dense = len(forms) == 1 and None not in forms
        return np.stack(leaves) if is_dense else np.fromiter(leaves, object, len(leaves))

    return _nest.map_leaves(column, samples[0])


def _replaced(dataset: Core, old: Core, new: Core) -> Core:
    if dataset is old:
        return new
    recipe = dataset._recipe
    if recipe is None or not recipe.inputs:
        return dataset
    params = {**recipe.params, "strict": False} if "strict" in recipe.params else recipe.params
    inputs = [_replaced(each, old, new) for each in recipe.inputs]
    return build(recipe.name, params, inputs, recipe.functions, recipe.values)


def _seconds_each(dataset: Core, seconds: float) -> float:
    count, start = 0, None
    while True:
        is_empty = True
        for _ in _iterator.Iterator(dataset, look=True):
            now, is_empty = time.perf_counter(), False
            if start is None:
                start = now
            elif now - start >= seconds:
                return (now - start) / (count + 1)
            else:
                count += 1
        if is_empty:
            return math.inf
