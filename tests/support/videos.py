"""Made-up videos, written and read back with PyAV."""

import contextlib
from concurrent.futures import ThreadPoolExecutor
from fractions import Fraction

import numpy as np
import pytest

av = pytest.importorskip("av")

OPTIONS = {
    "libx264": {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0"},
    "libx265": {"x265-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:log-level=none:pools=1"},
    "libvpx-vp9": {"g": "12", "cpu-used": "5"},
    "libvpx": {"g": "12"},
    "libsvtav1": {"g": "12", "preset": "12", "svtav1-params": "lp=1"},
    "mpeg4": {"g": "12", "bf": "2"},
    "mpeg2video": {"g": "12", "bf": "2"},
}


def scene(count=40, height=64, width=96, seed=0):
    """Waves of colour that drift, so that no two frames are alike."""
    time, y, x = np.indices((count, height, width))
    waves = np.random.default_rng(seed).uniform(0.03, 0.15, (3, 3))
    planes = [np.sin(a * time + b * y + c * x) for a, b, c in waves]
    return (128 + 70 * np.stack(planes, axis=-1)).astype(np.uint8)


def write(path, frames=None, codec="libx264", *, pixels="yuv420p", **more):
    """`more` may hold `options` for the codec, `muxing` options, `ticks` of 1/600 s for each frame,
    a `rate`, the `colours` as (matrix, range), and a function to `adjust` the stream."""
    frames = scene() if frames is None else frames
    with av.open(str(path), "w", options=more.get("muxing", {})) as file:
        options = OPTIONS.get(codec, {}) | more.get("options", {})
        stream = file.add_stream(codec, more.get("rate", 30), options=options)
        stream.height, stream.width = frames.shape[1:3]
        stream.pix_fmt, context = pixels, stream.codec_context
        if "colours" in more:
            context.colorspace, context.color_range = more["colours"]
        if "ticks" in more:
            context.time_base = Fraction(1, 600)
        more.get("adjust", lambda _: None)(stream)
        # As root, SVT-AV1 makes the thread that opens it real-time, which its children inherit.
        with ThreadPoolExecutor(1) as aside:
            aside.submit(file.start_encoding).result()
        for index, array in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(array), "rgb24")
            if "ticks" in more:
                frame.pts, frame.time_base = int(more["ticks"][index]), context.time_base
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def remux(source, path, change=lambda *_: True, **muxing):
    """Copies the packets for which `change(number, packet)` is not False."""
    with av.open(str(source)) as old, av.open(str(path), "w", options=muxing) as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(old.demux(video=0)):
            if packet.size and change(number, packet) is not False:
                packet.stream = stream
                new.mux(packet)
    return path


def decoded(path):
    """Every frame, and its time if it has one, from one pass over the file."""
    frames, times = [], []
    with av.open(str(path)) as file:
        for packet in file.demux(video=0):
            with contextlib.suppress(av.InvalidDataError):
                for frame in packet.decode():
                    frames.append(frame.to_ndarray(format="rgb24"))
                    times.append(frame.time)
    return np.stack(frames), times
