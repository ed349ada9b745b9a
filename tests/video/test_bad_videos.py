"""Bad files, bad arguments, limits and a missing FFmpeg."""

import contextlib
import os
import subprocess
import sys
import wave

import numpy as np
import pytest

import headrace as hr
from servers import web  # noqa: F401
from videos import av, write

FIRST = {"muxing": {"movflags": "faststart"}}
KINDS = {
    "a.mp4": {},
    "header-first.mp4": FIRST,
    "fragments.mp4": {"muxing": {"movflags": "frag_keyframe+empty_moov"}},
    "a.mkv": {},
    "a.avi": {"codec": "mpeg4"},
    "a.ts": {},
}


@pytest.fixture(scope="module")
def good(tmp_path_factory):
    folder = tmp_path_factory.mktemp("good")
    return {name: write(folder / name, **options) for name, options in KINDS.items()}


@pytest.mark.parametrize("name", KINDS)
def test_a_cut_file_is_an_error_that_names_it(name, good, tmp_path):
    data, path = good[name].read_bytes(), tmp_path / name
    for size in (0, 11, len(data) // 2 | 1, len(data) * 9 // 10 | 1):
        path.write_bytes(data[:size])
        with pytest.raises(hr.DataError, match=rf"read_clip, .*{name}: .*(cut|empty)"):
            hr.video.read_clip(path, 1)


def test_ignore_errors_skips_each_kind(good, tmp_path, capfd):
    (tmp_path / "page.mp4").write_text("<html>Not found</html>" * 100)
    with wave.open(str(tmp_path / "sound.avi"), "wb") as sound:
        sound.setparams((1, 2, 8000, 0, "NONE", ""))
        sound.writeframes(bytes(800))
    with av.open(str(tmp_path / "sound.mkv"), "w") as file:
        stream = file.add_stream("pcm_s16le", 8000, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.zeros((1, 800), np.int16), "s16", "mono")
        frame.rate, frame.pts = 8000, 0
        file.mux([*stream.encode(frame), *stream.encode()])
    data = bytearray(good["header-first.mp4"].read_bytes())
    data[len(data) // 2 : len(data) // 2 + 600] = bytes(600)
    (tmp_path / "holed.mp4").write_bytes(data)
    reasons = {
        "page.mp4": "not a video",
        "sound.avi": "not a video",
        "sound.mkv": "no video stream",
        "holed.mp4": r"frame \d+: the video is damaged",
    }
    for name, reason in reasons.items():
        with pytest.raises(hr.DataError, match=f"{name}.*{reason}"):
            hr.video.read_clip(tmp_path / name, 40)
    files = [*(str(tmp_path / name) for name in reasons), "absent.mp4", str(good["a.mkv"])]
    clips = hr.Dataset.from_tensor_slices(files).map(lambda path: hr.video.read_clip(path, 40))
    assert [batch.shape for batch in clips.ignore_errors().batch(8)] == [(1, 40, 64, 96, 3)]
    assert " @ 0x" not in capfd.readouterr().err


def test_a_mislabelled_video_is_read_by_its_contents(good, tmp_path):
    (tmp_path / "a.mp4").write_bytes(good["a.avi"].read_bytes())
    assert hr.video.info(tmp_path / "a.mp4") == hr.video.info(good["a.avi"])


@pytest.mark.parametrize(
    ("call", "error", "text"),
    [
        (lambda p: hr.video.read_clip(p, 8, 30, 2), hr.DataError, "a.mp4: frames 30 to 44.*pad="),
        (lambda p: hr.video.read_clip(p, 1, 40, pad=True), hr.DataError, "has only 40"),
        (lambda p: hr.video.read_clip(p, 2, 0, 2**63), hr.DataError, "has only 40"),
        (lambda p: hr.video.read_clip(p, 2**40, pad=True), hr.LimitError, "video_frames"),
        (lambda p: hr.video.random_clip(p, 41), hr.DataError, "a.mp4: frames 0 to 40"),
        (lambda p: hr.video.read_clip(p, 0), hr.PipelineError, "at least 1"),
        (lambda p: hr.video.read_frames(p, [0, -41]), hr.DataError, "a.mp4: frame -41"),
        (lambda p: hr.video.read_frames(p, [0.5]), hr.WrongTypeError, "integer"),
        (lambda p: hr.video.read_frames(p, [[0], [1]]), hr.WrongTypeError, "list of numbers"),
        (lambda p: hr.video.read_frames(p, times=[1.34]), hr.DataError, "a.mp4: .*lasts 1.333 s"),
        (lambda p: hr.video.read_frames(p, times=[-0.1]), hr.DataError, "lasts"),
        (lambda p: hr.video.read_frames(p, times=np.nan), hr.DataError, "NaN"),
        (lambda p: hr.video.read_frames(p, [0], [0]), hr.PipelineError, "not both"),
        (lambda p: hr.video.info(bytes(p)), hr.DataError, r"\.decode\(\) a path"),
        (lambda p: hr.video.info([str(p)] * 2), hr.WrongTypeError, "one video"),
    ],
)
def test_bad_arguments(call, error, text, good):
    with pytest.raises(error, match=text):
        call(good["a.mp4"])


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
@pytest.mark.parametrize(
    ("limit", "needed"), [("video_frames", 40), ("video_seconds", 2), ("pixels", 64 * 96)]
)
def test_limits(limit, needed, name, good):
    before = hr.set_limits()
    try:
        hr.set_limits(**{limit: needed})
        hr.video.read_clip(good[name], 1)
        hr.set_limits(**{limit: needed - 1})
        for source in (good[name], good[name].read_bytes()):
            with pytest.raises(hr.LimitError, match=limit):
                hr.video.info(source)
    finally:
        hr.set_limits(**before)


def test_a_playlist_opens_nothing(good, web, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.chdir(good["a.ts"].parent)
    web.files["/a.ts"] = good["a.ts"].read_bytes()
    stream = "#EXTM3U\n#EXT-X-TARGETDURATION:2\n#EXTINF:1.3,\n{}\n#EXT-X-ENDLIST\n"
    playlists = {
        "a.m3u8": stream.format(f"{web.url}/a.ts"),
        "b.m3u8": stream.format(good["a.ts"]),
        "c.mp4": "ffconcat version 1.0\nfile a.ts\n",
    }
    for name, text in playlists.items():
        (tmp_path / name).write_text(text)
        with pytest.raises(hr.DataError, match="not a video"):
            hr.video.info(tmp_path / name)
    assert web.seen == []


def test_a_stores_refusal_is_not_blamed_on_the_video(good, web):  # noqa: F811
    web.files["/a.mkv"], web.lasting_fault = good["a.mkv"].read_bytes(), 403
    with pytest.raises(hr.PermissionDeniedError):
        hr.video.info(f"{web.url}/a.mkv")


@pytest.mark.parametrize("name", KINDS)
def test_random_damage_gives_frames_or_an_error(name, good):
    rng, data = np.random.default_rng(0), np.fromfile(good[name], np.uint8)
    for _ in range(60):
        damaged, reach = data.copy(), rng.choice([60, 1200, len(data)])
        damaged[rng.integers(-reach, reach, 4)] = rng.integers(256, size=4)
        with contextlib.suppress(hr.DataError, hr.LimitError):
            if (info := hr.video.info(damaged.tobytes()))["height"] * info["width"] < 1 << 20:
                clip = hr.video.read_frames(damaged.tobytes(), [0, -1])
                assert clip.shape == (2, info["height"], info["width"], 3)


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ([], "which has none"),
        (["libavcodec.so.99"], "unknown or incomplete one, with libavcodec 99"),
        (["libavutil.so.59", "libswscale.so.8", "libavcodec.so.61", "libavformat.so.61"], "load"),
    ],
)
def test_a_missing_or_unknown_ffmpeg(files, reason, good, tmp_path):
    for name in files:
        (tmp_path / name).write_text("not a library")
    program = (
        "import headrace as hr\n"
        f"list(hr.Dataset.from_tensors({str(good['a.mp4'])!r}).map(hr.video.info).ignore_errors())"
    )
    environment = os.environ | {"HEADRACE_FFMPEG": str(tmp_path)}
    run = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True)
    assert run.returncode == 1
    assert all(text.encode() in run.stderr for text in (reason, "pip install 'headrace[video]'"))
