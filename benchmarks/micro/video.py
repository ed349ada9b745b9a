"""Times reading video beside PyAV and torchcodec: `python -m benchmarks.micro.video FOLDER`.

`clips` takes frames 8, 10, ... 38 of each video in the folder, at 224 by 224. `av1` and `h264` take
single random frames from ten-minute videos with a key frame every two, as LeRobot stores them.
Those are made from the folder's footage. The peers run in DataLoader workers, and keep long videos
open. `floor` is libavcodec alone, on packets in memory, with no conversion to RGB.
"""

from __future__ import annotations

import argparse
import functools
import itertools
import random
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction
from pathlib import Path
from statistics import median
from time import process_time
from typing import Any

import numpy as np

from benchmarks import sandbox
from benchmarks.checks import WrongOutput
from benchmarks.measure import consume, cpu_seconds
from benchmarks.table import figure, markdown_table
from benchmarks.workloads import CORES

CLIP, SIDE = range(8, 39, 2), 224
RATE, ENCODED_FRAMES, LONG_FRAMES, LONG_FILES = 30, 300, 18_000, 2
ENCODERS = {"av1": ("libsvtav1", {"preset": "12"}), "h264": ("libx264", {})}
BATCH = {"clips": 4, "av1": 32, "h264": 32}
LOADERS = ("headrace", "pyav", "torchcodec", "torchcodec-approximate")

Sample = tuple[str, int]


def make_long_video(footage: list[Path], path: Path, job: str) -> None:
    """Encodes ten seconds, and repeats their packets."""
    import av

    codec, options = ENCODERS[job]
    frames = (frame for source in footage for frame in av.open(source).decode(video=0))
    with av.open(path, "w") as file:
        stream: Any = file.add_stream(codec, RATE, {"g": "2", "crf": "30", **options})
        stream.width, stream.height, packets = 640, 480, []
        # As root, SVT-AV1 makes the thread that opens it real-time, which its children inherit.
        with ThreadPoolExecutor(1) as aside:
            aside.submit(file.start_encoding).result()
        for frame in itertools.islice(itertools.cycle(frames), ENCODED_FRAMES):
            packets += stream.encode(av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24")))
        packets += stream.encode()
        for number, old in zip(range(LONG_FRAMES), itertools.cycle(packets)):
            new = av.Packet(bytes(old))
            new.pts = new.dts = number
            new.stream, new.time_base, new.duration = stream, Fraction(1, RATE), 1
            new.is_keyframe = old.is_keyframe
            file.mux(new)


def pyav_clip(path: str, _: int) -> Any:
    import av

    converter = av.video.reformatter.VideoReformatter()
    with av.open(path) as file:
        file.streams.video[0].thread_count = 1
        frames = zip(range(CLIP.stop), file.decode(video=0), strict=False)
        kept = (frame for index, frame in frames if index in CLIP)
        small = (converter.reformat(frame, SIDE, SIDE, "rgb24", threads=1) for frame in kept)
        return np.stack([frame.to_ndarray() for frame in small])


def pyav_frames() -> Callable[[str, int], Any]:
    import av

    @functools.cache
    def opened(path: str) -> Any:
        file = av.open(path)
        file.streams.video[0].thread_count = 1
        return file, av.video.reformatter.VideoReformatter()

    def load(path: str, index: int) -> Any:
        file, converter = opened(path)
        stream = file.streams.video[0]
        file.seek(pts := round(Fraction(index, RATE) / stream.time_base), stream=stream)
        frame = next(frame for frame in file.decode(stream) if frame.pts >= pts)
        return converter.reformat(frame, format="rgb24", threads=1).to_ndarray()

    return load


def peer(job: str, loader: str) -> Callable[[str, int], Any]:
    if loader == "pyav":
        return pyav_clip if job == "clips" else pyav_frames()
    from torchcodec.decoders import VideoDecoder
    from torchcodec.transforms import Resize

    mode: Any = "approximate" if loader.endswith("approximate") else "exact"
    decoder = functools.partial(VideoDecoder, dimension_order="NHWC", seek_mode=mode)
    if job == "clips":
        resize = [Resize((SIDE, SIDE))]
        return lambda path, _: decoder(path, transforms=resize)[CLIP.start : CLIP.stop : CLIP.step]
    opened: Any = functools.cache(decoder)
    return lambda path, index: opened(path)[index]


class Samples:
    def __init__(self, samples: list[Sample], load: Callable[[str, int], Any]) -> None:
        self.samples, self.load = samples, load

    def __len__(self) -> int:
        return len(self.samples)

    def __getitem__(self, index: int) -> Any:
        return self.load(*self.samples[index])


def batches_of(job: str, loader: str, samples: list[Sample]) -> Iterator[Any]:
    if loader != "headrace":
        import torch

        torch.set_num_threads(1)
        data = Samples(samples, peer(job, loader))
        batches = torch.utils.data.DataLoader(data, BATCH[job], num_workers=CORES)
        return (batch.numpy() for batch in batches)
    import headrace as hr

    def clip(path: str, _: int) -> Any:
        clip = hr.video.read_clip(path, len(CLIP), CLIP.start, CLIP.step)
        return hr.image.resize(clip, (SIDE, SIDE))

    paths, indices = zip(*samples, strict=True)
    source = hr.Dataset.from_tensor_slices((list(paths), list(indices)))
    return iter(source.map(clip if job == "clips" else hr.video.read_frames).batch(BATCH[job]))


def floor(job: str, samples: list[Sample]) -> float:
    """The CPU seconds that the codec takes for a sample, on average."""
    import av

    total = 0.0
    for path, group in itertools.groupby(sorted(samples), lambda sample: sample[0]):
        with av.open(path) as file:
            stream = file.streams.video[0]
            stream.thread_count = 1
            packets = [packet for packet in file.demux(stream) if packet.size]
            times = sorted(packet.pts or 0 for packet in packets)
            for _, index in group:
                wanted = {times[at] for at in CLIP} if job == "clips" else {times[index]}
                last = max(at for at, packet in enumerate(packets) if packet.pts in wanted)
                needed = packets[0 if job == "clips" else last // 2 * 2 : last + 1]
                started = process_time()
                for packet in needed:
                    stream.codec_context.skip_frame = "NONE" if packet.pts in wanted else "NONREF"
                    stream.decode(packet)
                stream.decode()
                stream.codec_context.flush_buffers()
                total += process_time() - started
    return total / len(samples)


def run(job: str, loader: str, paths: list[str], seconds: float) -> dict[str, float]:
    rng = random.Random(0)
    samples = [(rng.choice(paths), rng.randrange(LONG_FRAMES)) for _ in range(100_000)]
    if loader == "floor":
        cpu = floor(job, samples[: 16 * BATCH[job]])
        return {"rate": CORES / cpu, "cpu": cpu}
    batches, reference = batches_of(job, loader, samples), peer(job, "pyav")
    for found, sample in zip(next(batches), samples, strict=False):
        if np.abs(found.astype(int) - reference(*sample)).mean() > 2:
            raise WrongOutput("the pixels are not those that PyAV gives")
    consume(batches, 0.5, 4)
    counted, cpu = [], cpu_seconds()

    def count(batch: Any) -> Any:
        counted.append(len(batch))
        return batch

    rate = consume(map(count, batches), seconds, 8)
    return {"rate": rate, "cpu": (cpu_seconds() - cpu) / sum(counted)}


def rows_of(job: str, paths: list[Path], options: argparse.Namespace) -> Iterator[list[str]]:
    runs: dict[str, list[dict[str, float]]] = defaultdict(list)
    for number in range(options.rounds):
        for loader in [*options.loader, "floor"][:: -1 if number % 2 else 1]:
            request = {"job": job, "loader": loader, "seconds": options.seconds}
            request["paths"] = [str(path) for path in paths]
            outcome = sandbox.call("benchmarks.micro.video:run", request)
            if outcome.failure:
                print(f"{job}: {loader} was not measured: {outcome.failure}", file=sys.stderr)
            else:
                runs[loader].append(outcome.value)
    for loader, own in runs.items():
        ratios = [
            a["rate"] / b["rate"] for a, b in zip(runs.get("headrace", []), own, strict=False)
        ]
        ratio = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})" if ratios else ""
        rate, cpu = (median(run[key] for run in own) for key in ("rate", "cpu"))
        yield [job, loader, figure(rate), figure(cpu * 1e3), "" if loader == "headrace" else ratio]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("folder", type=Path, help="videos of at least 39 frames")
    add("-j", "--job", nargs="+", choices=list(BATCH), default=list(BATCH))
    add("-l", "--loader", nargs="+", choices=LOADERS, default=LOADERS)
    add("--keep", type=Path, metavar="DIR", help="where to keep the long videos between runs")
    add("--rounds", type=int, default=5)
    add("--seconds", type=float, default=3)
    options = parser.parse_args()
    footage, rows = sorted(options.folder.iterdir()), []
    with tempfile.TemporaryDirectory() as temporary:
        for job in options.job:
            long = [Path(options.keep or temporary, f"{job}-{n}.mp4") for n in range(LONG_FILES)]
            for number, path in enumerate(long):
                if job != "clips" and not path.exists():
                    make_long_video(footage[number::LONG_FILES] or footage, path, job)
            rows += list(rows_of(job, footage if job == "clips" else long, options))
    print(markdown_table(("Job", "Loader", "Samples/s", "CPU ms", "headrace's ratio"), rows))


if __name__ == "__main__":
    main()
