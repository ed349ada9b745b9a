"""Times sound on its way to a model: `python -m benchmarks.micro.sound FOLDER`.

The folder holds FLAC files of speech at 16 kHz, such as a chapter of LibriSpeech. `speech` makes
Whisper's features of them. `mp3` does the same from MP3 at 48 kHz, as Common Voice has it. `crops`
takes random seconds of one long FLAC file. The peer is PyTorch's DataLoader with soundfile and
soxr, at the better of two numbers of workers.
"""

from __future__ import annotations

import argparse
import itertools
import random
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import soundfile
import soxr

from benchmarks import sandbox
from benchmarks.checks import WrongOutput
from benchmarks.measure import cpu_seconds
from benchmarks.table import figure, markdown_table
from benchmarks.workloads import CORES

RATE, BATCH, EPOCH = 16_000, 16, 4096
JOBS = ("speech", "mp3", "crops")


def write(job: str, speech: list[Path], folder: Path) -> list[str]:
    """The job's files."""
    if job == "speech":
        return list(map(str, speech))
    sounds = [soundfile.read(path, dtype="float32")[0] for path in speech]
    if job == "crops":
        soundfile.write(folder / "long.flac", np.concatenate(sounds), RATE)
        return [str(folder / "long.flac")]
    paths = [str(folder / f"{number}.mp3") for number in range(len(sounds))]
    for path, sound in zip(paths, sounds, strict=True):
        soundfile.write(path, soxr.resample(sound, RATE, 48_000), 48_000)
    return paths


def with_headrace(job: str, paths: list[str]) -> Any:
    import headrace as hr

    def features(path: str) -> Any:
        return hr.audio.whisper_features(hr.audio.decode_audio(hr.io.read_file(path), RATE, 1))

    def crop(path: str) -> Any:
        return hr.audio.random_crop(hr.audio.decode_audio(path), RATE)[:, 0]

    files = hr.Dataset.from_tensor_slices(paths)
    return files.map(crop if job == "crops" else features).shuffle().batch(BATCH)


class Sounds:
    def __init__(self, job: str, paths: list[str]) -> None:
        import torch
        from transformers.audio_utils import mel_filter_bank

        self.job, self.paths, self.window = job, paths, torch.hann_window(400)
        weights = mel_filter_bank(201, 80, 0, RATE / 2, RATE, "slaney", "slaney")
        self.weights = torch.from_numpy(weights.T.astype(np.float32, order="C"))

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> Any:
        import torch

        with soundfile.SoundFile(self.paths[index]) as file:
            if self.job == "crops":
                file.seek(random.randint(0, file.frames - RATE))
                return file.read(RATE, "float32")
            sound, rate = file.read(dtype="float32"), file.samplerate
        sound = (sound if rate == RATE else soxr.resample(sound, rate, RATE))[: 30 * RATE]
        padded = torch.from_numpy(np.pad(sound, (0, 30 * RATE - len(sound))))
        spectra = torch.stft(padded, 400, 160, window=self.window, return_complex=True)[:, :-1]
        levels = (self.weights @ (spectra.real.square() + spectra.imag.square())).clamp_(1e-10)
        levels.log10_()
        return levels.clamp_(float(levels.max()) - 8).add_(4).div_(4)


def check(job: str, paths: list[str]) -> None:
    found, expected = with_headrace(job, paths[:1])[0][0], np.asarray(Sounds(job, paths)[0])
    if found.shape != expected.shape or (job != "crops" and abs(found - expected).mean() > 1e-3):
        raise WrongOutput("the loaders disagree")


def run(job: str, paths: list[str], workers: int | None, seconds: float) -> dict[str, float]:
    """PyTorch's loader with so many `workers`, or with None, headrace."""
    paths = list(itertools.islice(itertools.cycle(paths), EPOCH))
    if workers is None:
        loader = with_headrace(job, paths)
    else:
        import torch

        torch.set_num_threads(1)
        sounds: Any = Sounds(job, paths)
        options: dict[str, Any] = {"num_workers": workers, "persistent_workers": True}
        loader = torch.utils.data.DataLoader(sounds, BATCH, shuffle=True, **options)
    batches: Iterator[Any] = itertools.chain.from_iterable(itertools.repeat(loader))
    next(batches)
    for span in (1, seconds):
        count, cpu, started = 0, cpu_seconds(), time.perf_counter()
        while (took := time.perf_counter() - started) < span:
            count += len(next(batches))
    return {"rate": count / took, "cpu": (cpu_seconds() - cpu) / count}


def compare(job: str, paths: list[str], rounds: int, seconds: float) -> list[str]:
    check(job, paths)
    runs: dict[int | None, list[dict[str, float]]] = {None: [], CORES: [], CORES + 1: []}
    for number in range(rounds):
        for workers in list(runs)[:: -1 if number % 2 else 1]:
            request = {"job": job, "paths": paths, "workers": workers, "seconds": seconds}
            outcome = sandbox.call("benchmarks.micro.sound:run", request)
            if outcome.failure:
                raise SystemExit(f"{outcome.output[-3000:]}\nerror: {job}: {outcome.failure}")
            runs[workers].append(outcome.value)
    ours = runs.pop(None)
    theirs = max(runs.values(), key=lambda side: median(each["rate"] for each in side))
    ratios = [a["rate"] / b["rate"] for a, b in zip(ours, theirs, strict=True)]
    cells = [
        figure(median(each[key] for each in side) * scale)
        for key, scale in (("rate", 1), ("cpu", 1e6))
        for side in (ours, theirs)
    ]
    return [job, *cells, f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("-j", "--job", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=5)
    options = parser.parse_args()
    if not (speech := sorted(options.folder.rglob("*.flac"))[:200]):
        parser.error("the folder holds no FLAC files")
    with tempfile.TemporaryDirectory() as folder:
        rows = [
            compare(job, write(job, speech, Path(folder)), options.rounds, options.seconds)
            for job in options.job
        ]
    header = ("Job", "Sounds/s", "Peer's", "CPU µs", "Peer's CPU µs", "Ratio (range)")
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
