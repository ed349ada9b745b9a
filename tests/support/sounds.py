"""Sound files, as soundfile and FFmpeg write them."""

import io

import av
import numpy as np
import soundfile


def tones(samples=12_000, channels=1, rate=16_000, seed=0):
    """A rising tone in each channel, over a little noise."""
    rng, time = np.random.default_rng(seed), np.arange(samples)[:, None] / rate
    waves = np.sin(2 * np.pi * (rng.uniform(200, 900, channels) + 150 * time) * time)
    return (0.4 * waves + rng.normal(0, 0.01, waves.shape)).astype(np.float32)


def by_soundfile(sound, rate=16_000, format="WAV", subtype=None, **options):
    soundfile.write(file := io.BytesIO(), sound, rate, subtype, format=format, **options)
    return file.getvalue()


def read(contents):
    """Soundfile's samples and rate."""
    return soundfile.read(io.BytesIO(contents), dtype="float32", always_2d=True)


class _Pipe(io.BytesIO):
    def seekable(self):
        return False


def by_ffmpeg(sound, rate, format, codec, *, video=None, piped=False, **options):
    """A file of `sound`, if that is not `None`, and of a second of `video` in that codec."""
    file = _Pipe() if piped else io.BytesIO()
    with av.open(file, "w", format, options) as container:
        work = []
        if video:
            stream = container.add_stream(video, 10, width=64, height=64)
            black = np.zeros((64, 64, 3), np.uint8)
            work += [(stream, [av.VideoFrame.from_ndarray(black) for _ in range(10)])]
        if sound is not None:
            layout = ("mono", "stereo")[sound.shape[1] - 1]
            stream = container.add_stream(codec, rate, {"strict": "-2"}, layout=layout)
            frame = av.AudioFrame.from_ndarray(sound.reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate, 0
            work += [(stream, [frame])]
        for stream, frames in work:
            for frame in [*frames, None]:
                container.mux(stream.encode(frame))
    return file.getvalue()


def read_by_ffmpeg(contents):
    with av.open(io.BytesIO(contents)) as container:
        planar = av.AudioResampler("fltp")
        frames = (part for frame in container.decode(audio=0) for part in planar.resample(frame))
        return np.concatenate([frame.to_ndarray() for frame in frames], axis=1).T
