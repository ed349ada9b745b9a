"""What a preview draws on an image, and what a profile calls the things that it counts."""

import base64
import json
import re
import time

import numpy as np
import pytest

import headrace as hr

IMAGE = np.full((20, 30, 3), 90, np.uint8)


def layers(dataset):
    """The pictures of the page, decoded, and its text."""
    page = dataset.preview().to_html()
    found = re.findall(r"base64,([^\"]+)", page)
    return [hr.image.decode_image(base64.b64decode(data)) for data in found], page


@pytest.mark.parametrize("count", [0, 1, 3, 9])
@pytest.mark.parametrize("layout", ["first", "last", "tuple"])
def test_each_object_has_its_own_tint(count, layout):
    masks = np.zeros((count, 20, 30), np.uint8)
    for number in range(count):
        masks[number, number] = 1
    given = np.moveaxis(masks, 0, 2) if layout == "last" else masks
    element = (IMAGE, given) if layout == "tuple" else {"masks": given, "image": IMAGE}
    (picture, tint), _ = layers(hr.Dataset.from_tensors(element))
    assert np.array_equal(picture, IMAGE)
    assert np.array_equal(tint[..., 3] > 0, masks.any(axis=0))
    assert len(np.unique(tint[:count, 0], axis=0)) == min(count, 8)


@pytest.mark.parametrize("named", [False, True])
def test_keypoints_that_are_there_become_dots(named):
    keypoints = np.zeros((9, 17, 3), np.float32)
    keypoints[0, :2] = [(4, 5, 2), (25, 15, 1)]
    element = {"image": IMAGE, "keypoints": keypoints} if named else (IMAGE, keypoints)
    pictures, page = layers(hr.Dataset.from_tensors(element).batch(1))
    assert len(pictures) == 1
    assert re.findall(r'<circle cx="(.*?)" cy="(.*?)"', page) == [("4.0", "5.0"), ("25.0", "15.0")]


def test_a_second_view_is_no_mask():
    noise = np.random.default_rng(0).integers(256, size=IMAGE.shape, dtype=np.uint8)
    pictures, _ = layers(hr.Dataset.from_tensors((IMAGE, noise, IMAGE.astype(np.float32))))
    assert [picture.shape for picture in pictures] == [IMAGE.shape] * 3


def test_coco_is_shown_with_its_images_and_names(tmp_path):
    (tmp_path / "a.png").write_bytes(hr.image.encode_png(IMAGE))
    square = {"image_id": 1, "category_id": 70, "segmentation": [[2, 2, 9, 2, 9, 9, 2, 9]]}
    document = {
        "images": [{"id": 1, "file_name": "a.png", "height": 20, "width": 30}],
        "annotations": [square, square],
        "categories": [{"id": 70, "name": "kite"}],
    }
    (tmp_path / "a.json").write_text(json.dumps(document))
    (picture, tint), page = layers(hr.CocoDataset(tmp_path / "a.json", tmp_path).shuffle())
    assert np.array_equal(picture, IMAGE)
    assert np.count_nonzero(tint[..., 3]) == 49
    assert page.count("<rect") == 2
    assert "kite (2)" in page


def test_a_profile_says_example_or_batch():
    def slow(x):
        time.sleep(0.001)
        return x

    numbers = hr.Dataset.range(1000)
    for dataset, called_on, delivered in [
        (numbers.map(slow).batch(4), "example", "batch"),
        (numbers.batch(4).map(slow), "batch", "batch"),
        (numbers.batch(4).map(slow).unbatch(), "batch", "example"),
    ]:
        report = dataset.profile(0.05)
        assert report.to_dict()["unit"] == delivered
        assert report.to_dict()["verdict"].endswith(f"for each {called_on}.")
        assert f"Time for each {delivered}," in str(report)
        assert "element" not in str(report) + report.to_html()
