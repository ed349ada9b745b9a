"""`CocoDataset`, against pycocotools."""

import copy
import gzip
import json
import pickle

import numpy as np
import pytest
from pycocotools import mask as rle
from pycocotools.coco import COCO

import headrace as hr

pytestmark = pytest.mark.filterwarnings("ignore:__array__ implementation:DeprecationWarning")

SMALL = {
    "images": [
        {"id": 9, "file_name": "a.jpg", "height": 6, "width": 8},
        {"id": 2, "file_name": "b.jpg", "height": 5, "width": 4},
    ],
    "annotations": [
        {
            "id": 1,
            "image_id": 9,
            "category_id": 30,
            "bbox": [1, 2, 4, 3],
            "area": 12,
            "iscrowd": 0,
            "segmentation": [[1, 2, 5, 2, 5, 5, 1, 5]],
        }
    ],
    "categories": [{"id": 30, "name": "ski"}, {"id": 4, "name": "owl"}],
}


@pytest.fixture
def open_coco(tmp_path):
    def open_coco(document, **options):
        text = document if isinstance(document, bytes) else json.dumps(document).encode()
        (tmp_path / "coco.json").write_bytes(text)
        return hr.CocoDataset(tmp_path / "coco.json", "photos", **options)

    return open_coco


def changed(**fields):
    """`SMALL` with other fields in its annotation. `...` removes one."""
    document = copy.deepcopy(SMALL)
    merged = document["annotations"][0] | fields
    document["annotations"] = [{key: x for key, x in merged.items() if x is not ...}]
    return document


def plain(dataset):
    return [{key: np.asarray(x).tolist() for key, x in row.items()} for row in dataset]


def random_segmentation(rng, height, width):
    kind = rng.integers(5)
    if kind < 3:
        # Polygons that cross themselves and leave the image, some with corners on whole pixels.
        reach = 20 if kind == 0 else 0.2
        shapes = [(rng.integers(3, 12), 2) for _ in range(rng.integers(1, 4))]
        corners = [rng.uniform(-reach, 1 + reach, shape) * (width, height) for shape in shapes]
        return [each.round(kind).ravel().tolist() for each in corners]
    mask = rng.random((height, width)) < rng.choice([0.002, 0.5, 0.998])
    if kind == 3:
        counts = rle.encode(np.asfortranarray(mask, np.uint8))["counts"].decode()
    else:
        changes = np.flatnonzero(np.diff(mask.T.ravel(), prepend=False))
        counts = np.diff(changes, prepend=0, append=mask.size).tolist()
    return {"size": [height, width], "counts": counts}


def test_everything_equals_pycocotools(open_coco, tmp_path):
    rng = np.random.default_rng(0)
    sizes = rng.integers(1, 90, (150, 2)).tolist()
    images = [
        {"id": 1000 - n, "file_name": f"{n}.jpg", "height": height, "width": width}
        for n, (height, width) in enumerate(sizes)
    ]
    objects = [
        {
            "id": n,
            "image_id": image["id"],
            "category_id": int(rng.integers(1, 90)),
            "bbox": rng.uniform(0, 50, 4).round(2).tolist(),
            "area": rng.uniform(0, 900),
            "iscrowd": int(rng.integers(2)),
            "keypoints": rng.integers(0, 50, 15).tolist(),
            "segmentation": random_segmentation(rng, image["height"], image["width"]),
        }
        for n, image in enumerate(rng.choice(images, 700))
    ]
    # The padding is longer than a block of the reader, and the objects come before their images.
    document = {"info": "x" * 4_100_000, "annotations": objects, "more": [0.5] * 10**6}
    ours = open_coco(document | {"images": images}, box_format="xywh")
    theirs = COCO(tmp_path / "coco.json")
    assert [row["image_id"] for row in ours] == theirs.getImgIds()
    for row, image in zip(ours, images, strict=True):
        found = theirs.imgToAnns[image["id"]]
        assert row["masks"].shape == (len(found), image["height"], image["width"])
        for n, entry in enumerate(found):
            assert np.array_equal(row["masks"][n], theirs.annToMask(entry))
            assert np.array_equal(row["boxes"][n], np.float32(entry["bbox"]))
            assert row["keypoints"][n].ravel().tolist() == entry["keypoints"]
            assert row["area"][n] == np.float32(entry["area"])
            assert (row["labels"][n], row["iscrowd"][n]) == (entry["category_id"], entry["iscrowd"])

    outlines_only = [{key: x for key, x in entry.items() if key != "bbox"} for entry in objects]
    for row in open_coco({"images": images, "annotations": outlines_only}, box_format="xywh"):
        boxes = [rle.toBbox(theirs.annToRLE(x)).tolist() for x in theirs.imgToAnns[row["image_id"]]]
        assert row["boxes"].tolist() == boxes


def test_an_element(open_coco):
    coco = open_coco(SMALL)
    first, empty = coco
    assert (first["path"], first["height"], first["width"]) == ("photos/a.jpg", 6, 8)
    assert first["boxes"].tolist() == [[1, 2, 5, 5]]
    assert first["masks"].sum() == first["masks"][0, 2:5, 1:5].sum() == 12
    assert (empty["boxes"].shape, empty["masks"].shape) == ((0, 4), (0, 5, 4))
    assert (empty["labels"].dtype, empty["iscrowd"].dtype) == (np.int64, bool)
    assert coco.element_spec.keys() == first.keys()
    assert "keypoints" not in first
    assert (coco.class_names, coco.category_ids) == ({4: "owl", 30: "ski"}, [4, 30])
    assert plain(pickle.loads(pickle.dumps(coco))) == plain(coco)
    assert next(iter(coco.padded_batch(2)))["masks"].shape == (2, 1, 6, 8)


def test_options(open_coco):
    numbered = open_coco(SMALL, contiguous_labels=True, keep_empty=False, masks=False)
    assert [row["labels"].tolist() for row in numbered] == [[1]]
    assert numbered.class_names == {0: "owl", 1: "ski"}
    assert "masks" not in numbered[0]
    assert [len(row["boxes"]) for row in open_coco(changed(iscrowd=1), crowds=False)] == [0, 0]
    assert "masks" not in open_coco(changed(segmentation=[]))[0]
    assert open_coco(changed(segmentation=[]), masks=True)[0]["masks"].sum() == 0


def test_keypoints_that_an_object_lacks_are_zeros(open_coco):
    document = changed(keypoints=[3, 4, 2])
    document["categories"][0]["keypoints"] = ["tip", "tail"]
    coco = open_coco(document)
    assert coco.keypoint_names == ["tip", "tail"]
    assert coco[0]["keypoints"].tolist() == [[[3, 4, 2], [0, 0, 0]]]
    assert coco[1]["keypoints"].shape == (0, 2, 3)


@pytest.mark.parametrize(
    "document",
    [
        changed(image_id="9", category_id=30.0, iscrowd=False),
        changed(area=..., iscrowd=..., id=..., attributes={"occluded": [None]}),
        changed(bbox=[], keypoints=None),
        changed(segmentation=[1, 2, 5, 2, 5, 5, 1, 5]),
        changed(segmentation=[[], [0, 0], [1, 2, 5, 2, 5, 5, 1, 5, 7]]),
        SMALL | {"images": SMALL["images"] * 2},
        SMALL | {"annotations": SMALL["annotations"] + changed(image_id=77)["annotations"]},
        json.dumps(SMALL, indent=2).replace("\n", "\r\n").encode("utf-8-sig"),
        json.dumps(SMALL).encode("utf-16"),
        gzip.compress(json.dumps(SMALL).encode()),
    ],
    ids=range(10),
)
def test_other_spellings_give_the_same(open_coco, document):
    assert plain(open_coco(document)) == plain(open_coco(SMALL))


def test_other_ways_to_name_images(open_coco):
    names = [{"file_name": "x\\a.jpg"}, {"file_name": "/b.jpg"}, {"coco_url": "//host/val/c.jpg"}]
    images = [{"id": f"i{n}", "height": 1, "width": 1, **name} for n, name in enumerate(names)]
    rows = [(row["image_id"], row["path"]) for row in open_coco({"images": images})]
    assert rows == [("i0", "photos/x/a.jpg"), ("i1", "/b.jpg"), ("i2", "photos/val/c.jpg")]


@pytest.mark.parametrize(
    "document, message",
    [
        (json.dumps(SMALL).encode()[:-60], "ends too soon"),
        (json.dumps(SMALL).encode() * 2, "more text follows"),
        ([SMALL], "expected `{`"),
        ({"annotations": []}, 'no list of "images"'),
        (changed(bbox=[1, 2]), r"annotations\[0\].*2 numbers"),
        (changed(category_id=...), r"annotations\[0\].*category_id"),
        (changed(keypoints=[1, 2]), "keypoints have 2"),
        (changed(image_id=77), "image_id 77"),
        (changed(segmentation={"size": [6, 8], "counts": "!"}), "damaged"),
        (SMALL | {"images": [image | {"id": 9} for image in SMALL["images"]]}, "share the id 9"),
    ],
    ids=range(10),
)
def test_a_bad_file_is_refused_with_the_place(open_coco, document, message):
    with pytest.raises(hr.DataError, match=f"coco.json.*{message}"):
        open_coco(document)


def test_a_mask_of_another_size_fails_only_its_image(open_coco):
    coco = open_coco(changed(segmentation={"size": [8, 6], "counts": [40, 8]}))
    with pytest.raises(hr.DataError, match=r"id 9.*8 by 6"):
        coco[0]
    assert [row["image_id"] for row in coco.ignore_errors()] == [2]


def test_corners_far_outside_cost_nothing(open_coco):
    far = [[-1e12, -1e12, 1e12, -1e12, 1e12, 1e12, -1e12, 1e12]]
    assert open_coco(changed(segmentation=far))[0]["masks"].all()
