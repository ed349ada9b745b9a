"""The sweep's cases for sound, video, tokens, tables, detection and PyTorch's DataLoader."""

import json
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np

import headrace as hr
from benchmarks.micro import coco
from benchmarks.micro.pipelines import Case, write_images

RATE, DISTINCT_FILES = 16_000, 10
TEMPLATE = (
    "{% for message in messages %}<s>{{ message.role }}\n{{ message.content }}</s>{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant\n{% endif %}"
)


@dataclass(frozen=True)
class Afresh:
    """Opens its data in every pass, so that opening is timed too."""

    start: Callable[[], Iterable[Any]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.start())


def _write_classes(write: Callable[[Path], None], suffix: str, folder: Path, count: int) -> None:
    for i in range(count):
        path = folder / f"{i % DISTINCT_FILES}" / f"{i}.{suffix}"
        if i < DISTINCT_FILES:
            path.parent.mkdir()
            write(path)
        else:
            os.link(path.with_stem(path.parent.name), path)


def _write_sound(path: Path, seconds: int, rate: int = RATE, channels: int = 1) -> None:
    import soundfile

    rng, time = np.random.default_rng(0), np.arange(seconds * rate)[:, None] / rate
    sound = 0.3 * np.sin(1500 * time + 90 * np.sin(9 * time))
    opus = {"format": "OGG", "subtype": "OPUS"} if path.suffix == ".opus" else {}
    soundfile.write(path, sound + rng.normal(0, 0.01, (len(time), channels)), rate, **opus)


def _sounds(
    count: int, suffix: str, then: Callable[[Any], Any], rust: str | None = None, **sound: Any
) -> Case:
    def read(folder: Path, count: int) -> Any:
        files = hr.AudioFolderDataset(folder).shuffle()
        return then(files.map(lambda path, label: hr.audio.decode_audio(path, RATE, 1)))

    write = partial(_write_classes, partial(_write_sound, **sound), suffix)
    return Case(count, read, write, command=".", rust=rust)


def _crops_of_long_sound(suffix: str) -> Case:
    """As many crops of a second as the file has seconds."""

    def read(folder: Path, count: int) -> hr.Dataset:
        paths = hr.Dataset.from_tensors(f"{folder}/long.{suffix}").repeat(count)
        return paths.map(lambda path: hr.audio.random_crop(hr.audio.decode_audio(path), RATE))

    def write(folder: Path, count: int) -> None:
        _write_sound(folder / f"long.{suffix}", count)

    return Case(100, read, write, command=f"long.{suffix}")


def _write_video(path: Path, frames: int, side: int, key_every: int) -> None:
    import av

    coarse = np.random.default_rng(0).integers(256, size=(side // 8, side // 8, 3), dtype=np.uint8)
    picture = coarse.repeat(8, axis=0).repeat(8, axis=1)
    with av.open(path, "w") as file:
        stream: Any = file.add_stream("libx264", 30, {"g": str(key_every), "preset": "veryfast"})
        stream.width = stream.height = side
        for number in range(frames):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(picture, number, axis=0))))
        file.mux(stream.encode())


def _clips(folder: Path, count: int) -> hr.Dataset:
    def load(path: Any, label: Any) -> Any:
        return hr.image.random_resized_crop(hr.video.random_clip(path, 8, 2), (112, 112)), label

    return hr.VideoFolderDataset(folder).shuffle().map(load).batch(4)


def _frames_of_long_video(suffix: str) -> Case:
    """Each of its frames, in a random order."""

    def read(folder: Path, count: int) -> hr.Dataset:
        path, times = f"{folder}/long.{suffix}", hr.Dataset.range(count).map(lambda n: n / 30)
        return times.shuffle().map(lambda time: hr.video.read_frames(path, times=time)).batch(32)

    def write(folder: Path, count: int) -> None:
        _write_video(folder / f"long.{suffix}", count, 96, 8)

    return Case(500, read, write, command=f"long.{suffix}")


def _write_text(folder: Path, count: int) -> None:
    """Passages of Python's manual, alone and as conversations, and a tokenizer trained on it."""
    from tokenizers import ByteLevelBPETokenizer

    rng, manual = np.random.default_rng(0), " ".join(" ".join(topics.values()).split())
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator([manual], 8000, 2, False, ["<s>", "</s>"])
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with (folder / "texts.jsonl").open("w") as texts, (folder / "chats.jsonl").open("w") as chats:
        for start, length in rng.integers((0, 20), (len(manual) - 2000, 1500), (count, 2)):
            text = manual[start : start + length]
            turns = [("user", text[: length // 4]), ("assistant", text[length // 4 :])]
            messages = [{"role": role, "content": content} for role, content in turns]
            print(json.dumps({"text": text}), file=texts)
            print(json.dumps({"messages": messages}), file=chats)


def _tokenized(then: Callable[[Any], Any], rust: str | None = None) -> Case:
    def read(folder: Path, count: int) -> Any:
        tokenizer = f"{folder}/tokenizer.json"
        rows = hr.JsonLinesDataset(folder / "texts.jsonl").shuffle()
        return then(rows.map(lambda row: hr.text.tokenize(row["text"], tokenizer)))

    return Case(10_000, read, _write_text, rust=rust)


def _chats(folder: Path, count: int) -> hr.Dataset:
    tokenizer = f"{folder}/tokenizer.json"
    chats = hr.JsonLinesDataset(folder / "chats.jsonl")
    rows = chats.map(lambda row: hr.text.chat(row["messages"], tokenizer))
    return rows.pack(2048, strategy="best_fit").map(hr.text.packed_inputs).batch(8)


def _write_tokens(folder: Path, count: int) -> None:
    np.random.default_rng(0).integers(50_000, size=256 * count, dtype=np.uint16).tofile(
        folder / "train.bin"
    )


def _token_rows(folder: Path, count: int) -> hr.Dataset:
    rows = hr.TokenDataset(folder / "train.bin", length=256, dtype=np.uint16)
    return rows.shuffle().map(lambda ids: (ids[:-1], ids[1:])).batch(64)


def _write_visits(kind: str, folder: Path, count: int) -> None:
    """A folder for each day, with nulls, categories and lists."""
    import pyarrow as pa
    import pyarrow.dataset

    rng = np.random.default_rng(0)
    offsets = np.cumulative_sum(rng.integers(12, size=count), include_initial=True)
    towns = pa.array([f"town {n}" for n in range(5000)])
    columns = {
        "day": np.arange(count) // 10_000,
        "price": pa.array(rng.exponential(50, count), mask=rng.random(count) < 0.1),
        "town": towns.take(rng.zipf(1.3, count) % len(towns)),
        "seen": pa.ListArray.from_arrays(offsets.astype(np.int32), np.arange(offsets[-1]) % 999),
    }
    pyarrow.dataset.write_dataset(
        pa.table(columns), folder, format=kind, partitioning=["day"], partitioning_flavor="hive"
    )


def _visits(kind: str, read: Callable[[Path], Any], **others: str) -> Case:
    return Case(200_000, lambda folder, count: read(folder), partial(_write_visits, kind), **others)


def _features(folder: Path) -> hr.Dataset:
    def features(row: Any) -> Any:
        return np.log1p(row["price"]), hr.text.hash_bucket(row["town"], 1000), row["seen"]

    rows = hr.ArrowDataset(folder, record_defaults={"price": 0})
    return rows.shuffle().map(features).padded_batch(1024)


def _write_objects(folder: Path, count: int) -> None:
    from PIL import Image

    coco.write(folder / "objects.json", (count + 0.5) / coco.IMAGES)
    coarse = np.random.default_rng(0).integers(256, size=(60, 80, 3), dtype=np.uint8)
    Image.fromarray(coarse).resize((640, 480)).save(first := folder / f"{0:012}.jpg")
    for number in range(1, count):
        os.link(first, folder / f"{number:012}.jpg")


def _detection(folder: Path, count: int) -> hr.Dataset:
    def load(row: Any) -> Any:
        image = hr.image.decode_image(hr.io.read_file(row["path"]), 3)
        return hr.image.random_resized_crop(image, 256, masks=row["masks"], boxes=row["boxes"])

    return hr.CocoDataset(folder / "objects.json", folder).shuffle().map(load).padded_batch(8)


def _by_aspect_ratio(folder: Path) -> hr.Dataset:
    rows = hr.CocoDataset(folder / "objects.json", folder, masks=False)
    return rows.shuffle().map(lambda row: row["boxes"]).batch_by_aspect_ratio(8)


def _torchvision(folder: Path, count: int) -> Iterable[Any]:
    from torchvision import datasets, transforms

    from headrace.torch import DataLoader

    steps = [transforms.Resize(256), transforms.RandomCrop(224), transforms.ColorJitter(0.2, 0.2)]
    photos = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor()]))
    return DataLoader(photos, 32, shuffle=True, num_workers=2)


def _tensors(folder: Path, count: int) -> Iterable[Any]:
    import torch

    from headrace.torch import DataLoader

    rows = torch.utils.data.TensorDataset(torch.rand(count, 16), torch.arange(count))
    return DataLoader(rows, 256, shuffle=True)


def _iterable(folder: Path, count: int) -> Iterable[Any]:
    import torch

    from headrace.torch import DataLoader

    class Rows(torch.utils.data.IterableDataset[Any]):
        def __iter__(self) -> Iterator[Any]:
            return ({"x": np.full(64, n, np.float32), "y": n} for n in range(count // 2))

    return DataLoader(Rows(), 256, num_workers=2)


CASES = {
    "sound: WAV to MFCCs": _sounds(
        500, "wav", lambda ds: ds.map(hr.audio.mfcc).batch(64), "mfcc", seconds=1
    ),
    "sound: stereo FLAC to Whisper's features": _sounds(
        30,
        "flac",
        lambda ds: ds.map(hr.audio.whisper_features).batch(4),
        "whisper",
        seconds=5,
        rate=44_100,
        channels=2,
    ),
    "sound: Opus to filter banks, by size": _sounds(
        50, "opus", lambda ds: ds.map(hr.audio.fbank).batch_by_size(len, 4000), seconds=3
    ),
    "sound: crops of one long FLAC": _crops_of_long_sound("flac"),
    "sound: crops of one long MP3": _crops_of_long_sound("mp3"),
    "video: clips of H.264": Case(
        20,
        _clips,
        partial(_write_classes, partial(_write_video, frames=48, side=256, key_every=24), "mp4"),
        command=".",
        rust="clips",
    ),
    "video: frames of one long MP4": _frames_of_long_video("mp4"),
    "video: frames of one long MPEG-TS": _frames_of_long_video("ts"),
    "tokens: packed": _tokenized(lambda ds: ds.pack(2048).batch(8), "packed"),
    "tokens: batched by size": _tokenized(lambda ds: ds.batch_by_size(len, 8192, window=1000)),
    "tokens: packed, in 8 lanes": _tokenized(
        lambda ds: ds.pack(2048, split=True).batch(8).distribute(0, 1, "drop", lanes=8)
    ),
    "tokens: conversations, best fit": Case(
        3000, _chats, _write_text, command="chats.jsonl", rust="chats"
    ),
    "tokens: rows of a token file": Case(20_000, _token_rows, _write_tokens),
    "tables: Parquet partitions, filtered": _visits(
        "parquet",
        lambda folder: hr.ParquetDataset(folder, filters=[("price", ">", 9)]).padded_batch(1024),
        command=".",
    ),
    "tables: Arrow to features, shuffled": _visits("ipc", _features, command=".", rust="features"),
    "tables: summarized": _visits(
        "parquet", lambda folder: Afresh(hr.ParquetDataset(folder).summarize), rust="summarized"
    ),
    "detection: crops with masks and boxes": Case(
        100, _detection, _write_objects, rust="detection"
    ),
    "detection: opened, and batched by aspect ratio": Case(
        2000, lambda folder, count: Afresh(partial(_by_aspect_ratio, folder)), _write_objects
    ),
    "DataLoader: torchvision": Case(150, _torchvision, partial(write_images, "RGB", 400, "jpg")),
    "DataLoader: tensors": Case(200_000, _tensors),
    "DataLoader: an iterable, in workers": Case(20_000, _iterable),
}
