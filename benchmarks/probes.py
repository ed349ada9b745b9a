"""The measurements behind `goals`. Each runs in a fresh process, and imports headrace itself."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil

from benchmarks.checks import WrongOutput, check, fingerprint
from benchmarks.measure import TIMED_BATCHES, WARM_UP_BATCHES, WARM_UP_SECONDS, consume, touch
from benchmarks.workloads import STD, WORKLOADS, Batch, Job


def _job(workload: str, folder: str) -> Job:
    return Job(WORKLOADS[workload], Path(folder))


def _steady_rate(batches: Iterator[Batch]) -> float:
    consume(batches, WARM_UP_SECONDS, WARM_UP_BATCHES)
    return consume(batches, 2, TIMED_BATCHES)


def _sides(job: Job) -> list[Any]:
    """Two pipelines that only their seed keeps paired, as tf.data's users write them."""
    from benchmarks.loaders.with_headrace import png_side

    return [
        png_side(job, side).shuffle(6777, seed=12345679).batch(job.batch).prefetch(4)
        for side in ("low", "high")
    ]


def take_one_loop(folder: str) -> float:
    """Seconds to take one batch from each side, each time with a new `take(1)`."""
    job = _job("pairs", folder)
    sides, steps, seen = _sides(job), 20, set()

    def take() -> Batch:
        return tuple(batch for side in sides for batch in side.take(1))

    check(job, take())
    # No pause between calls, in which work could be done unseen.
    started = time.perf_counter()
    for _ in range(steps):
        pair = take()
        touch(pair)
        seen.add(fingerprint(pair[0][:2]))
    seconds = (time.perf_counter() - started) / steps
    check(job, pair)
    if len(seen) < steps:
        raise WrongOutput("take(1) gave the same batch twice")
    return seconds


def steady_pairs(folder: str) -> float:
    """Seconds a batch from the same two pipelines, read straight through."""
    job = _job("pairs", folder)
    return job.batch / _steady_rate(zip(*(side.repeat() for side in _sides(job)), strict=True))


def import_to_first_batch(folder: str) -> float:
    job = _job("arrays", folder)
    arrays = job.array("images"), job.array("labels")
    started = time.perf_counter()
    import headrace as hr
    from benchmarks.loaders.with_headrace import scale_and_pad

    dataset = hr.Dataset.from_tensor_slices(arrays).map(scale_and_pad)
    batch = next(iter(dataset.shuffle(seed=1).batch(job.batch)))
    seconds = time.perf_counter() - started
    check(job, batch)
    return seconds


def shuffle_and_resume(count: int) -> dict[str, float]:
    """Seconds to the first batch of shuffled indices, and to the next one on resuming halfway."""
    import headrace as hr

    def start() -> Any:
        # No public call moves an iterator forward, so slicing the permutation stands in for it.
        shuffled = hr.Dataset.range(count).shuffle(seed=1, reshuffle_each_iteration=False)
        return iter(shuffled.skip(count // 2).batch(100))

    shuffles, resumes = [], []
    for _ in range(200):
        started = time.perf_counter()
        original = start()
        next(original)
        shuffles.append(time.perf_counter() - started)
        state, expected = original.state_dict(), next(original)
        del original
        started = time.perf_counter()
        resumed = start()
        resumed.load_state_dict(state)
        batch = next(resumed)
        resumes.append(time.perf_counter() - started)
        del resumed
        if not np.array_equal(batch, expected):
            raise WrongOutput("the resumed iterator gave another batch")
    resident = psutil.Process().memory_info().rss
    return {"shuffle": median(shuffles), "resume": median(resumes), "resident": resident}


def photo_rate(folder: str, threads: int) -> float:
    import headrace as hr
    from benchmarks.loaders.with_headrace import photos

    dataset = photos(_job("photos", folder)).repeat()
    return _steady_rate(iter(dataset.with_options(hr.Options(threads=threads))))


def share_spent_waiting(folder: str) -> float:
    """For a consumer that sleeps 1.25 times as long as the pipeline takes to make a batch."""
    from benchmarks.loaders import with_headrace

    job = _job("photos", folder)
    pause = 1.25 * job.batch / _steady_rate(with_headrace.batches(job))
    batches, waits = with_headrace.batches(job), []
    warm_up, steps = 10, max(50, round(3 / pause))
    for step in range(warm_up + steps):
        if step == warm_up:
            started = time.perf_counter()
        asked = time.perf_counter()
        batch = next(batches)
        waits.append(time.perf_counter() - asked)
        touch(batch)
        time.sleep(pause)
    return sum(waits[warm_up:]) / (time.perf_counter() - started)


def reduced_scale(workload: str, folder: str, model: str) -> dict[str, float]:
    """Compares the same random crops, decoded by default and with `exact=True`.

    Crops too small to be reduced come out identical, and are left out of the mean PSNR.
    """
    os.environ["HF_HUB_OFFLINE"] = "1"
    import timm
    import torch

    import headrace as hr
    from benchmarks.loaders.with_headrace import photos

    job = _job(workload, folder)
    classifier = timm.create_model(model, pretrained=True).eval()

    def crops(exact: bool) -> Any:
        hr.set_seed(0)
        dataset = photos(job).take(512 // job.batch).with_options(hr.Options(exact=exact))
        return np.concatenate([images for images, _ in dataset])

    def top_class(image: Any) -> int:
        with torch.inference_mode():
            return int(classifier(torch.from_numpy(image).permute(2, 0, 1)[None]).argmax())

    quick, exact = crops(False), crops(True)
    differing = [(a, b) for a, b in zip(quick, exact, strict=True) if not np.array_equal(a, b)]
    psnr = [-10 * float(np.log10(np.mean(((a - b) * STD) ** 2))) for a, b in differing] or [np.inf]
    changed = sum(top_class(a) != top_class(b) for a, b in differing)
    rng = np.random.default_rng(0)
    level = (1 / 255 / np.array(STD)).astype(np.float32)
    noisy = (b + rng.integers(-1, 2, b.shape, np.int8) * level for b in exact)
    changed_by_noise = sum(top_class(a) != top_class(b) for a, b in zip(noisy, exact, strict=True))
    return {
        "crops": len(exact),
        "reduced": len(differing),
        "mean": sum(psnr) / len(psnr),
        "worst": min(psnr),
        "agree": 1 - changed / len(exact),
        "agree_under_noise": 1 - changed_by_noise / len(exact),
    }
