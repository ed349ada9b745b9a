"""Whole pipelines on image files, as their users write them."""

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import Dataset


def load(path):
    image = hr.image.decode_image(hr.io.read_file(path), channels=3)
    image = hr.image.random_resized_crop(image, (224, 224))
    return hr.image.random_flip_left_right(image) / np.float32(255)


def load_in_python(path):
    print(end="")
    return load(path)


def test_photos_are_native_fused_and_the_same_on_any_threads(samples):
    def run(threads):
        files = Dataset.list_files(str(samples / "photos" / "*"))
        dataset = files.map(load, seed=1).shuffle(seed=1).batch(64)
        return dataset.with_options(hr.Options(threads=threads))

    plan = run(2).explain()
    assert "native: read_file -> decode_image" in plan
    assert "Python" not in plan
    assert "fused into one pass: decode" in plan
    one, two, eight = (np.concatenate(list(run(threads))) for threads in (1, 2, 8))
    assert one.shape == (166, 224, 224, 3)
    assert (one == two).all()
    assert (one == eight).all()


@pytest.mark.parametrize("function", [load, load_in_python])
@pytest.mark.parametrize("position", [0, 2])
@pytest.mark.parametrize("fault", ["missing", "cut", "text"])
def test_a_bad_file_is_named_in_its_place(tmp_path, function, position, fault):
    paths = [tmp_path / f"{index}.jpg" for index in range(3)]
    for index, path in enumerate(paths):
        Image.fromarray(np.random.default_rng(index).integers(0, 256, (90, 90, 3), "u1")).save(path)
    bad = paths[position]
    bad.write_bytes(bad.read_bytes()[:900] if fault == "cut" else b"<html>")
    if fault == "missing":
        bad.unlink()
    iterator = iter(Dataset.from_tensor_slices(list(map(str, paths))).map(function).batch(1))
    for index in range(3):
        if index != position:
            assert next(iterator).shape == (1, 224, 224, 3)
            continue
        with pytest.raises(hr.Error) as caught:
            next(iterator)
        assert caught.value.file == str(bad)
        assert caught.value.step == ("read_file" if fault == "missing" else "decode_image")


def test_two_pipelines_that_share_a_seed_stay_paired_under_take(tmp_path):
    for index in range(40):
        for side, size in (("low", 4), ("high", 16)):
            Image.new("RGB", (size, size), (index, 0, 0)).save(tmp_path / f"{side}{index:02}.png")

    def read(path):
        image = hr.image.decode_png(hr.io.read_file(path), channels=3)
        return hr.image.convert_image_dtype(image, np.float32)

    def side(name):
        files = Dataset.list_files(str(tmp_path / f"{name}*.png"), shuffle=False)
        return files.map(read).shuffle(40, seed=12345679).batch(8).prefetch(4)

    low, high, seen = side("low"), side("high"), set()
    for _ in range(12):
        (small,), (large,) = low.take(1), high.take(1)
        assert (small[:, 0, 0, 0] == large[:, 0, 0, 0]).all()
        seen.add(small.tobytes())
    assert len(seen) == 12
