"""Clips in pipelines: laziness, the mark, stores and memory."""

import base64
import gc
import re

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal

import headrace as hr
from compiler_support import compare, interpreted, is_native
from servers import web  # noqa: F401
from videos import decoded, scene, write

read_clip, image = hr.video.read_clip, hr.image


@pytest.fixture(scope="module")
def moving(tmp_path_factory):
    return str(write(tmp_path_factory.mktemp("video") / "moving.mp4"))


@pytest.fixture(scope="module")
def still(tmp_path_factory):
    """Every frame is exactly the same picture."""
    path = tmp_path_factory.mktemp("video") / "still.mkv"
    return str(write(path, scene(1).repeat(8, axis=0), options={"qp": "0"}))


def paths(path, count=4):
    return hr.Dataset.from_tensor_slices([path] * count)


def two_views(path):
    clip = read_clip(path, 8)
    return clip[:, :32], clip[::-1, 32:], image.flip_left_right(clip)


SPELLINGS = {
    "slices": lambda p: read_clip(p, 12, 2, 3)[::-2, 5:50, 33:90],
    "one frame": lambda p: read_clip(p, 12)[7],
    "floats": lambda p: (read_clip(p, 4) / 255 - [0.1, 0.2, 0.3]).astype(np.float32),
    "channels first": lambda p: image.normalize(read_clip(p, 4), 0.5, 0.2).transpose(3, 0, 1, 2),
    "frames first": lambda p: read_clip(p, 4).transpose(0, 3, 1, 2),
    "random": lambda p: image.random_crop(hr.video.random_clip(p, 6, 2), (6, 31, 45, 3)),
    "statistics": lambda p: image.adjust_contrast(read_clip(p, 5), 0.5),
    "from info": lambda p: read_clip(p, 2, hr.video.info(p)["num_frames"] - 2),
    "by time": lambda p: hr.video.read_frames(p, times=[hr.random.uniform(), 1.1]),
    "bytes": lambda p: hr.video.read_frames(hr.io.read_file(p), range(3, 9)),
    "two views": two_views,
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_lazy_clip_equals_an_eager_one(name, moving):
    assert is_native(compare(paths(moving), SPELLINGS[name]))


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "yuv420p10le"])
def test_resizing_before_the_colours_changes_little(pixels, tmp_path):
    path = write(tmp_path / "a.mp4", pixels=pixels, adjust=lambda it: it.set_display_rotation(90))

    def load(path):
        small = image.resize(read_clip(path, 3)[:, 3:90, 5:], (40, 23), antialias=True)
        return small[:, 1:, :20], image.resize(read_clip(path, 3), (130, 70), "bicubic")

    source = paths(str(path), 1)
    (fused,), (plain,) = source.map(load), source.map(interpreted(load))
    (exact,) = source.map(load).with_options(hr.Options(exact=True))
    for near, same, expected in zip(fused, exact, plain, strict=True):
        assert_array_equal(same, expected)
        gaps = np.abs(near - expected.astype(int))
        assert gaps.max() <= 6 and gaps.mean() < 1.5


def test_random_clips_start_anywhere_that_fits(moving):
    frames = decoded(moving)[0]
    clips = paths(moving, 60).map(lambda p: hr.video.random_clip(p, 4, 12), seed=1)
    starts = [[np.array_equal(c, frames[s::12][:4]) for s in range(4)].index(True) for c in clips]
    assert set(starts) == {0, 1, 2, 3}


def augment(clip):
    clip = image.random_flip_left_right(image.random_resized_crop(clip, (24, 24)))
    return image.random_erasing(image.color_jitter(clip, 0.4, 0.4, 0.4, 0.1), 1.0)


BETWEEN = {
    "nothing": lambda ds, _: ds,
    "cache": lambda ds, _: ds.cache(),
    "file cache": lambda ds, folder: ds.cache(folder / "cache"),
    "python": lambda ds, _: ds.map(interpreted(lambda clip: clip[:, ::-1] // 2)),
    "frame by frame": lambda ds, _: ds.map(interpreted(lambda c: np.stack([f.copy() for f in c]))),
    "processes": lambda ds, _: ds.map(lambda clip: clip.copy(), processes=1),
    "unoptimized": lambda ds, _: ds.with_options(hr.Options(optimize=False)),
    "batch": lambda ds, _: ds.batch(2),
    "padded batch": lambda ds, _: ds.padded_batch(2),
    "unbatch": lambda ds, _: ds.batch(2).unbatch(),
}


@pytest.mark.parametrize("name", BETWEEN)
def test_a_clip_gets_one_draw_whatever_it_passed_through(name, still, tmp_path):
    clips = BETWEEN[name](paths(still).map(lambda p: read_clip(p, 8)), tmp_path)
    for function in (augment, interpreted(augment)):
        found = list(clips.map(function, seed=3))
        assert {type(each) for each in found} == {np.ndarray}
        found = np.reshape(found, (4, 8, 24, 24, 3))
        assert (found == found[:, :1]).all()
        assert len(np.unique(found[:, 0], axis=0)) == 4


def test_a_clip_gets_one_draw_outside_a_pipeline(still):
    found = augment(read_clip(still, 8))
    assert (found == found[:1]).all()
    frames = augment(np.asarray(read_clip(still, 8)))
    assert not (frames == frames[:1]).all()


def test_a_folder_of_classes(tmp_path):
    for name in ("run/a.mp4", "run/b.MKV", "sit/deep/c.avi"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / name, scene(4))
    (tmp_path / "run/notes.txt").write_text("not a video")
    videos = hr.VideoFolderDataset(tmp_path)
    batches = videos.map(lambda path, label: (read_clip(path, 4), label)).batch(3)
    assert videos.class_names == ["run", "sit"]
    ((clips, labels),) = batches
    assert (clips.shape, labels.tolist()) == ((3, 4, 64, 96, 3), [0, 0, 1])


@pytest.mark.parametrize(
    "load",
    [
        lambda path: read_clip(path, 16),
        lambda path: image.normalize(read_clip(path, 16), 0.4, 0.2).transpose(3, 0, 1, 2),
        lambda path: read_clip(path, 16).transpose(0, 3, 1, 2),
        hr.io.read_file,
    ],
)
def test_a_preview_shows_strips_of_frames(load, moving):
    page = paths(moving, 2).map(load).batch(2).preview().to_html()
    shown = [image.decode_png(base64.b64decode(png)) for png in re.findall(r'base64,(.*?)"', page)]
    assert page.count('class="strip"') == 2 and np.shape(shown) == (16, 64, 96, 3)
    assert np.corrcoef(shown[0].ravel(), decoded(moving)[0][0].ravel())[0, 1] > 0.99


def test_a_file_cache_notices_a_changed_video(tmp_path):
    def lengths():
        counts = paths(path, 1).map(lambda p: hr.video.info(p)["num_frames"])
        return list(counts.cache(tmp_path / "cache"))

    path = str(write(tmp_path / "a.mp4"))
    assert hr.video.info(path)["num_frames"] == 40
    assert lengths() == [40]
    write(path, scene(7))
    assert lengths() == [7]


@pytest.mark.parametrize("layout", ["faststart", "header last"])
def test_only_the_needed_ranges_of_an_mp4_are_fetched(layout, web, tmp_path):  # noqa: F811
    noise = np.random.default_rng(0).integers(256, size=(400, 64, 96, 3), dtype=np.uint8)
    muxing = {"movflags": layout} if layout == "faststart" else {}
    path = write(
        tmp_path / "a.mp4", noise, options={"qp": "0", "preset": "ultrafast"}, muxing=muxing
    )
    web.files["/a.mp4"] = path.read_bytes()
    assert_array_equal(read_clip(f"{web.url}/a.mp4", 4, 250), decoded(path)[0][250:254])
    ranges = [get.headers["Range"].removeprefix("bytes=").split("-") for get in web.seen]
    assert sum(int(last) - int(first) for first, last in ranges) < path.stat().st_size / 5
    web.seen.clear()
    read_clip(f"{web.url}/a.mp4", 4, 100)
    assert len(web.seen) == 1


def test_memory_and_descriptors_stay_level(tmp_path):
    files = [str(write(tmp_path / f"{n}.mkv", scene(6, 32, 32 + 16 * n))) for n in range(12)]
    clips = hr.Dataset.from_tensor_slices(files).map(
        lambda p: hr.video.random_clip(p, 2)[:, :8, :8]
    )
    process = psutil.Process()

    def after(count):
        for _ in clips.repeat().take(count).batch(50):
            pass
        gc.collect()
        return process.memory_info().rss, len(process.open_files())

    (memory, files), (later_memory, later_files) = after(1000), after(10_000)
    assert later_memory - memory < 16 << 20
    assert later_files == files
