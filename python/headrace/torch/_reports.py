"""`explain`, `stats` and `profile`."""

from __future__ import annotations

import contextlib
import copy
import itertools
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from torch.utils.data import IterableDataset

from headrace import _fusion, _generators, _native
from headrace._diagnosis.units import duration
from headrace._errors import PipelineError
from headrace._objects import Survey
from headrace.torch._passes import Figures
from headrace.torch._resuming import Epochs, source_of

if TYPE_CHECKING:
    from headrace._diagnosis.report import Report

_BATCHES_TO_EXPLAIN = 4


def stats(figures: Figures | None) -> dict[str, Any]:
    figures = figures or Figures()
    elapsed = figures.latest - figures.first if figures.first else 0.0
    steps = {"dataset": figures.load, "collate": figures.collate}
    return {
        "elements": figures.received,
        "elements_per_second": (figures.received - 1) / elapsed if elapsed else 0.0,
        "waited_seconds": figures.waited,
        "wait_fraction": figures.waited / elapsed if elapsed else 0.0,
        "startup_seconds": figures.first and figures.first - figures.opened,
        "buffered_bytes": figures.buffered_bytes,
        "workers": figures.workers,
        "steps": [
            {"step": name, "elements": figures.made, "seconds": seconds, "parts": {name: seconds}}
            for name, seconds in steps.items()
        ],
    }


@contextlib.contextmanager
def _trial(loader: Any) -> Iterator[Any]:
    """A copy of the loader, after whose passes the generators, sampler and dataset are reset."""
    source = source_of(loader)
    origin = source.origin()
    kept = [(g, g.get()) for g in _generators.wrap(_generators.global_generators())]
    watch = Survey(loader.dataset, loader.collate_fn, loader._index_sampler).watch(own_only=True)
    trial = copy.copy(loader)
    try:
        yield trial
    finally:
        trial._epochs.history.forget_workers()
        if trial._epochs.latest:
            trial._epochs.latest.close()
        watch.undo()
        source.restore(origin)
        source.set_states(origin.at_iter)
        for generator, state in kept:
            generator.set(state)


def _can_be_read_again(loader: Any) -> bool:
    if isinstance(loader.dataset, IterableDataset):
        survey = Survey(loader.dataset)
        return not (isinstance(loader.dataset, Iterator) or survey.obstacle)
    return not any(isinstance(x, Iterator) for x in (loader.sampler, loader.batch_sampler))


def explain(loader: Any, epochs: Epochs) -> str:
    figures = epochs.latest and epochs.latest.figures
    if not (figures and figures.received) and _can_be_read_again(loader):
        with _trial(loader) as trial:
            for _ in itertools.islice(trial, _BATCHES_TO_EXPLAIN):
                pass
            figures = trial._epochs.latest.figures
    lines = [f"DataLoader over {type(loader.dataset).__name__}"]
    if not figures:
        return f"{lines[0]}\n  Its data can be read only once, so ask after the first batch."
    count = figures.workers
    where = f"{count} worker process{'es' * (count > 1)}" if count else "this process"
    lines.append(f"Batches are made in {where}: {figures.why}.")
    if figures.made:
        load, collate = (duration(x / figures.made) for x in (figures.load, figures.collate))
        lines.append(f"Each takes {load} in the dataset and {collate} to collate.")
    return "\n  ".join([*lines, *_fusion.describe(list(figures.fusion.values()))])


def profile(loader: Any, seconds: float, step: Callable[[Any], object] | None) -> Report:
    from headrace._diagnosis import measure, report, verdict

    if not _can_be_read_again(loader):
        raise PipelineError(
            "profile: the loader's data can be read only once, so profiling would use it up. Call "
            "stats() while training instead."
        )
    passes: list[Figures] = []
    count, consumer, first = 0, 0.0, None
    with _trial(loader) as trial:
        while first is None or time.perf_counter() - first < seconds or count < 3:
            for batch in trial:
                start = time.perf_counter()
                if step is not None:
                    step(batch)
                now = time.perf_counter()
                if first is None:
                    first = now
                    continue
                count, consumer = count + 1, consumer + now - start
                if now - first >= seconds and count >= 3:
                    break
            passes.append(trial._epochs.latest.figures)
            if first is None or not passes[-1].received:
                raise PipelineError("profile: the loader gives no batches")
        elapsed = time.perf_counter() - first
    measured = measure.Measurement(
        elements=count,
        seconds=elapsed / count,
        waited=(elapsed - consumer) / count,
        consumer=consumer / count if step else 0.0,
        startup=stats(passes[0])["startup_seconds"],
        threads=max(1, *(figures.workers for figures in passes)),
        steps=_steps(loader, passes),
        lanes=[],
        consumer_spans=[],
    )
    judged = verdict.judge(measured)
    advice = [] if judged.bound == verdict.NOT_INPUT else _advice(passes[-1], measured)
    return report.Report(measured, judged, advice)


def _steps(loader: Any, passes: list[Figures]) -> list[Any]:
    from headrace._diagnosis.measure import PYTHON, Part, Step

    made, load, collate, cpu, in_workers = (
        sum(getattr(figures, name) for figures in passes)
        for name in ("made", "load", "collate", "cpu", "time_in_workers")
    )
    busy = min(cpu / in_workers, 1.0) if in_workers else 1.0
    labels = type(loader.dataset).__name__, getattr(loader.collate_fn, "__name__", "collate_fn")
    steps = [
        Step(1, "dataset", labels[0], batches=True),
        Step(2, "collate", labels[1], [1], batches=True),
    ]
    for step, seconds in zip(steps, (load / made, collate / made), strict=True):
        step.notes, step.elements = ["Python"], 1.0
        step.parts = [Part(step.name, PYTHON, seconds, seconds * busy)]
    return steps


def _advice(figures: Figures, measured: Any) -> list[Any]:
    from headrace._diagnosis.advice import Advice

    cores, work = _native.machine()[0], sum(step.seconds for step in measured.steps)
    if figures.workers or cores == 1 or work < 1e-3:
        return []
    gain = measured.seconds / max(measured.consumer, work / cores)
    text = f"One process makes all batches, since {figures.why}. Set num_workers={cores}."
    return [Advice("processes", measured.steps[0].label, cores, text, gain)]
