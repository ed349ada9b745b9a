"""Runs the main job on the installed package, photos to batches, and a little of the rest."""

from __future__ import annotations

import gzip
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import headrace as hr


def load(path: str, label: int) -> Any:
    image = hr.image.decode_image(hr.io.read_file(path), channels=3)
    image = hr.image.random_resized_crop(image, (224, 224))
    return hr.image.random_flip_left_right(image) / np.float32(255), label


def try_in(folder: Path) -> None:
    photos = folder / "photos"
    for index in range(40):
        path = photos / ("dark", "light")[index % 2] / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture = np.full((300, 400, 3), 51 + 153 * (index % 2), np.uint8)
        path.write_bytes(hr.image.encode_jpeg(picture))

    dataset = hr.ImageFolderDataset(photos).map(load, native=True).shuffle(seed=1).batch(16)
    first, second = iter(dataset), iter(dataset)
    images, labels = next(first)
    assert images.shape == (16, 224, 224, 3)
    assert np.allclose(images.mean((1, 2, 3)), 0.2 + 0.6 * labels, atol=0.01)
    second.load_state_dict(first.state_dict())
    assert [list(labels) for _, labels in second] == [list(labels) for _, labels in first]

    pids = hr.Dataset.range(20).map(lambda x: (x, os.getpid()), processes=2)
    assert [x for x, pid in pids if pid != os.getpid()] == list(range(20))

    cached = hr.Dataset.range(20).map(lambda x: x * x).cache(folder / "cache")
    assert list(cached) == list(cached) == [x * x for x in range(20)]

    tone = np.sin(np.arange(44_100) * (2 * np.pi * 1000 / 44_100)).astype(np.float32) / 2
    sound = hr.audio.decode_audio(hr.audio.encode_wav(tone, 44_100), sample_rate=16_000)
    assert np.abs(np.fft.rfft(sound[:, 0])).argmax() == 1000
    assert hr.audio.whisper_features(sound).shape == (80, 3000)

    with gzip.open(texts := folder / "ids.jsonl.gz", "wt") as file:
        file.write('{"ids": [1, 2, 3, 4]}\n' * 6)
    rows = hr.JsonLinesDataset(texts).map(lambda row: row["ids"]).pack(8)
    assert len(list(rows)) == 3

    command, records = [sys.executable, "-m", "headrace"], folder / "photos.tfrecord"
    subprocess.run([*command, "convert", photos, "-o", records], check=True)
    assert len(hr.TFRecordDataset(records)) == 40


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        try_in(Path(name))
    print(f"headrace {hr.__version__} works, from {Path(hr.__file__).parent}")
