"""Frames by index and by time, against one pass of PyAV over the whole file."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as hr
from videos import av, decoded, remux, scene, write

UNEVEN = np.cumsum(np.random.default_rng(0).integers(6, 90, 40)) // 3 * 3
OPEN_GROUPS = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:open-gop=1"}
KINDS = {
    "h264.mp4": {},
    "h264.mkv": {},
    "h264.avi": {},
    "h264.flv": {},
    "h264.ts": {},
    "raw.h264": {},
    "fragments.mp4": {"muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "open-groups.mp4": {"options": OPEN_GROUPS},
    "open-groups.ts": {"options": OPEN_GROUPS},
    "refreshed.mkv": {"options": {"x264-params": "keyint=12:intra-refresh=1:bframes=0"}},
    "interlaced.ts": {"options": {"x264-params": "keyint=12:interlaced=1"}},
    "uneven.mp4": {"ticks": UNEVEN},
    "uneven.mkv": {"ticks": UNEVEN},
    "late.mkv": {"ticks": 5000 + 20 * np.arange(40)},
    "ten-bits.mp4": {"pixels": "yuv420p10le"},
    "444.mp4": {"pixels": "yuv444p", "frames": scene(40, 51, 75)},
    "422.mov": {"pixels": "yuv422p"},
    "rgb.mkv": {"codec": "libx264rgb", "pixels": "rgb24"},
    "hevc.mp4": {"codec": "libx265"},
    "layers.mkv": {
        "codec": "libx265",
        "options": {"x265-params": "temporal-layers=3:keyint=16:log-level=none:pools=1"},
    },
    "vp9.webm": {"codec": "libvpx-vp9", "frames": scene(40, 51, 75)},
    "vp8.webm": {"codec": "libvpx"},
    "av1.mp4": {"codec": "libsvtav1"},
    "mpeg4.avi": {"codec": "mpeg4"},
    "mpeg4.mp4": {"codec": "mpeg4"},
    "mpeg2.mpg": {"codec": "mpeg2video"},
    "mjpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "lossless.mkv": {"codec": "ffv1", "pixels": "gray16le"},
    "wmv.wmv": {"codec": "wmv2"},
    "animation.gif": {"codec": "gif", "pixels": "rgb8", "rate": 25},
}


def assert_exact(path, expected=None):
    expected = decoded(path)[0] if expected is None else expected
    count, info = len(expected), hr.video.info(path)
    assert (info["num_frames"], info["height"], info["width"], 3) == expected.shape
    assert_array_equal(hr.video.read_frames(path), expected)
    rng = np.random.default_rng(1)
    for index in rng.permutation(count)[:40]:
        assert_array_equal(hr.video.read_frames(path, index), expected[index], f"frame {index}")
    for size in (2, 3, 5, 9):
        indices = rng.integers(-count, count, size)
        assert_array_equal(hr.video.read_frames(path.read_bytes(), indices), expected[indices])
    assert_array_equal(hr.video.read_clip(path, 5, 3, 4), expected[3:20:4])


@pytest.mark.parametrize("name", KINDS)
def test_any_frame_is_what_one_pass_gives(name, tmp_path):
    assert_exact(write(tmp_path / name, **KINDS[name]))


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.ts", "uneven.mp4", "late.mkv"])
def test_a_time_gives_the_frame_on_show(name, tmp_path):
    path = write(tmp_path / name, **KINDS[name])
    frames, stated = decoded(path)
    times = np.array(stated) - stated[0]
    assert hr.video.info(path)["start_time"] == pytest.approx(stated[0])
    assert_allclose(hr.video.frame_times(path), times, atol=1e-9)
    assert_array_equal(hr.video.read_frames(path, times=times.astype(np.float32)), frames)
    assert_array_equal(hr.video.read_frames(path, times=times[1:] - 0.002), frames[:-1])
    assert_array_equal(hr.video.read_frames(path, times=float(times[7])), frames[7])


@pytest.mark.parametrize("name", ["h264.mp4", "h264.mkv", "h264.avi", "h264.ts", "mpeg2.mpg"])
def test_a_steady_rate_survives_the_containers_rounding(name, tmp_path):
    path = write(tmp_path / name, **KINDS[name])
    info = hr.video.info(path)
    assert (info["fps"], info["duration"]) == (30, pytest.approx(40 / 30, abs=2e-3))
    assert_array_equal(hr.video.read_frames(path, times=np.arange(40) / 30), decoded(path)[0])


@pytest.mark.parametrize("flags", ["frag_keyframe", "dash+frag_keyframe+global_sidx"])
def test_fragments_that_the_header_does_not_list(flags, tmp_path):
    whole = write(tmp_path / "whole.mp4")
    assert_exact(remux(whole, tmp_path / "fragments.mp4", movflags=flags), decoded(whole)[0])


def test_an_edit_list_hides_frames(tmp_path):
    def shift(_, packet):
        packet.pts, packet.dts = packet.pts - 5 * packet.duration, packet.dts - 5 * packet.duration

    whole = write(tmp_path / "whole.mp4")
    assert_exact(remux(whole, tmp_path / "trimmed.mp4", shift), decoded(whole)[0][5:])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_a_recording_that_starts_in_mid_stream(codec, tmp_path):
    options = OPEN_GROUPS if codec == "libx264" else {}
    whole = write(tmp_path / "whole.ts", codec=codec, options=options)
    assert_exact(remux(whole, tmp_path / "late.ts", lambda n, _: n > 4), decoded(whole)[0][12:])


@pytest.mark.parametrize("codec", ["libx264", "libx265"])
def test_b_frames_whose_times_were_lost(codec, tmp_path):
    def forget(_, packet):
        packet.pts = packet.dts = packet.dts + 2 * packet.duration

    whole = write(tmp_path / "whole.mp4", codec=codec)
    assert_exact(remux(whole, tmp_path / "lost.mp4", forget), decoded(whole)[0])


def test_a_container_that_calls_too_many_frames_key_frames(tmp_path):
    def exaggerate(number, packet):
        packet.is_keyframe |= number % 4 == 1

    whole = write(tmp_path / "whole.mp4")
    assert_exact(remux(whole, tmp_path / "keys.mp4", exaggerate), decoded(whole)[0])


def test_joined_recordings_keep_the_first_size(tmp_path):
    parts = [write(tmp_path / "a.ts"), write(tmp_path / "b.ts", scene(40, 128, 192, seed=1))]
    joined = b"".join(part.read_bytes() for part in parts)
    info = hr.video.info(joined)
    assert (info["num_frames"], info["duration"]) == (80, pytest.approx(80 / 30))
    clip, size = hr.video.read_frames(joined, [30, 70]), (info["height"], info["width"])
    for frame, part in zip(clip, parts, strict=True):
        assert np.abs(frame - hr.image.resize(decoded(part)[0][30], size).astype(int)).mean() < 3


@pytest.mark.parametrize("degrees", [90, 180, -90])
@pytest.mark.parametrize("mirrored", [False, True])
def test_frames_are_upright(degrees, mirrored, tmp_path):
    path = write(
        tmp_path / "a.mp4", adjust=lambda it: it.set_display_rotation(degrees, hflip=mirrored)
    )
    upright = np.rot90(decoded(path)[0], degrees // 90, (1, 2))
    assert_exact(path, upright[:, :, ::-1] if mirrored else upright)


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv420p10le"])
@pytest.mark.parametrize("is_full", [False, True])
@pytest.mark.parametrize(
    ("matrix", "red", "blue"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114), (9, 0.2627, 0.0593)]
)
def test_colours_follow_the_files_matrix_and_range(matrix, red, blue, is_full, pixels, tmp_path):
    path = tmp_path / "flat.mp4"
    y, u, v = 120, 90, 180
    depth = np.uint8 if pixels == "yuv420p" else np.uint16
    samples = np.repeat([y, u, v], [64 * 64, 32 * 32, 32 * 32]) << 2 * (depth is np.uint16)
    with av.open(str(path), "w") as file:
        stream = file.add_stream("libx264", 30, {"qp": "0"}, width=64, height=64, pix_fmt=pixels)
        stream.codec_context.colorspace, stream.codec_context.color_range = matrix, 1 + is_full
        frame = av.VideoFrame(64, 64, pixels)
        for plane, part in zip(frame.planes, np.split(samples, [4096, 5120]), strict=True):
            plane.update(np.full(plane.buffer_size // depth().nbytes, part[0], depth))
        file.mux([*stream.encode(frame), *stream.encode()])
    luma = y if is_full else (y - 16) * 255 / 219
    u, v = (np.array([u, v]) - 128) * (1 if is_full else 255 / 224)
    r, b = luma + 2 * (1 - red) * v, luma + 2 * (1 - blue) * u
    expected = [r, (luma - red * r - blue * b) / (1 - red - blue), b]
    assert_allclose(hr.video.read_frames(path, 0)[30, 30], expected, atol=3)
    source = hr.Dataset.from_tensor_slices([str(path)])
    (small,) = source.map(lambda p: hr.image.resize(hr.video.read_frames(p, 0), (20, 20)))
    assert_allclose(small[10, 10], expected, atol=1 if depth is np.uint8 else 3)


def test_streams_are_counted_among_the_videos(tmp_path):
    path = tmp_path / "two.mkv"
    with av.open(str(path), "w") as file:
        sound = file.add_stream("aac", 16000)
        streams = [file.add_stream("libx264", 30, width=w, height=32) for w in (32, 64)]
        for stream in streams:
            frame = av.VideoFrame.from_ndarray(scene(1, 32, stream.width)[0], "rgb24")
            file.mux([*stream.encode(frame), *stream.encode()])
        file.mux(sound.encode())
    assert [hr.video.read_frames(path, 0, stream=n).shape[1] for n in (0, 1)] == [32, 64]
    with pytest.raises(hr.DataError, match="no video stream 2, as the file has 2"):
        hr.video.info(path, stream=2)


def test_ways_to_name_frames(tmp_path):
    path = write(tmp_path / "a.mp4")
    frames = decoded(path)[0]
    assert_array_equal(hr.video.read_frames(str(path), range(39, 0, -7)), frames[:0:-7])
    assert_array_equal(hr.video.read_frames(path, (3, np.int32(3))), frames[[3, 3]])
    assert_array_equal(hr.video.read_frames(path, times=[0, 0.5, 1]), frames[[0, 15, 30]])
    assert_array_equal(hr.video.read_clip(path, 4, start=-4), frames[-4:])
    assert_array_equal(hr.video.read_clip(path, 4, 34, 3, pad=True), frames[[34, 37, 39, 39]])
    assert_array_equal(hr.video.random_clip(path, 3, 30, pad=True), frames[[0, 30, 39]])
    assert hr.video.read_frames(path, []).shape == (0, 64, 96, 3)


def test_a_file_that_is_written_again_is_indexed_again(tmp_path):
    assert hr.video.info(write(tmp_path / "a.mp4"))["num_frames"] == 40
    assert_exact(write(tmp_path / "a.mp4", scene(25, seed=3)))


def test_real_files(samples):
    assert_exact(samples / "corpus/video/gestures/milk.mkv")
