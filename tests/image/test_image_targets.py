"""Keypoints, limits on boxes, images with no objects, mosaics, and one draw for a clip."""

import inspect
import json

import numpy as np
import pytest

import headrace as hr
from headrace import image as im
from images import GEOMETRY, photo

POINTS = np.float32([[[36, 22, 2], [54, 38, 1]], [[45, 30, 2], [0, 0, 0]]])


@pytest.mark.parametrize("name", sorted(set(GEOMETRY) - {"coarse_dropout"}))
def test_keypoints_stay_on_their_pixels(name):
    """The masks hold each pixel's own x and y, so they tell what a moved point lies on."""
    rows, columns = np.indices((60, 90), np.uint8)
    arrays = photo(60, 90), columns, rows, POINTS
    pixels, columns, rows, points = (np.stack([array] * 12) for array in arrays)
    moved = getattr(im, name)(pixels, *GEOMETRY[name], masks=(columns, rows), keypoints=points)
    _, (columns, rows), points = moved
    assert points.shape == (12, *POINTS.shape) and not points[:, 1, 1].any()
    seen = np.argwhere(points[..., 2])
    assert len(seen) >= 6
    for image, *point in seen:
        x, y, visibility = points[image, *point]
        place = image, round(y), round(x)
        assert np.abs((columns[place], rows[place]) - POINTS[*point, :2]).max() <= 2
        assert visibility == POINTS[*point, 2]


def test_a_flip_exchanges_left_and_right():
    image, pairs = photo(10, 20), [(1, 2)]
    points = np.float32([[[5, 1, 2], [2, 3, 2], [0, 0, 0]]])
    flipped = im.flip_left_right(image, keypoints=points, flip_pairs=pairs)[1]
    assert flipped.tolist() == [[[14, 1, 2], [0, 0, 0], [17, 3, 2]]]
    assert im.rot90(image, 2, keypoints=points, flip_pairs=pairs)[1][0, 1].tolist() == [17, 6, 2]
    copies = hr.Dataset.from_tensors((image, points)).repeat(40)
    drawn = copies.map(
        lambda x, y: im.random_flip_left_right(x, keypoints=y, flip_pairs=((1, 2),))[1], native=True
    )
    assert {each.tobytes() for each in drawn} == {points.tobytes(), flipped.tobytes()}


def test_a_point_that_leaves_the_image_loses_its_visibility():
    points = np.array([[1, 1, 2], [12, 6, 1]])
    crop = photo(10, 20), 5, 10, 5, 10
    assert im.crop_to_bounding_box(*crop, keypoints=points)[1].tolist() == [[0, 0, 0], [2, 1, 1]]
    assert im.crop_to_bounding_box(*crop, keypoints=points[:, :2])[1].tolist() == [[-9, -4], [2, 1]]


@pytest.mark.parametrize(
    ("limit", "kept"),
    [
        ({}, [True, True, True]),
        ({"min_size": 4}, [True, True, False]),
        ({"min_area": 30}, [False, True, True]),
        ({"min_visibility": 0.5}, [True, False, True]),
    ],
)
def test_limits_on_what_is_left_of_a_box(limit, kept):
    boxes = np.float32([[0, 0, 4, 4], [10, 0, 40, 20], [18, 0, 22, 20]])
    _, boxes, found = im.crop_to_bounding_box(photo(20, 40), 0, 0, 20, 20, boxes=boxes, **limit)
    assert found.tolist() == kept == boxes.any(axis=1).tolist()


def test_holes_hide_keypoints_and_boxes():
    image, points = np.ones((30, 40), np.uint8), np.indices((40, 30)).T
    points = np.dstack([points, image])
    boxes = np.array([[x, y, x + 10, y + 10] for x in (0, 10, 20, 30) for y in (0, 10, 20)])
    for _ in range(10):
        holes, mask, _, kept, moved = im.coarse_dropout(
            *(image, (3, 9), (4, 12), 0.3),
            **{"masks": image, "boxes": boxes, "keypoints": points},
            mask_fill=7,
            min_visibility=0.6,
        )
        assert np.array_equal(moved[..., 2], holes) and np.array_equal(mask, 7 - 6 * holes)
        assert kept.tolist() == [holes[b:d, a:c].sum() >= 60 for a, b, c, d in boxes]
    holes, mask = im.coarse_dropout(image, 1, 5, 0.5, masks=image)
    assert (holes == 0).sum() == 5 * 20 and mask.all()


@pytest.mark.parametrize("name", GEOMETRY)
def test_an_image_with_no_objects(name):
    function, image = getattr(im, name), photo(60, 90)
    for empty in ([], np.array([]), np.zeros((0, 0), int), np.array([], object)):
        moved = function(image, *GEOMETRY[name], masks=empty, boxes=empty, keypoints=empty)
        shapes = [part.shape for part in moved]
        assert shapes[1:4] == [(0, *shapes[0][:2]), (0, 4), (0,)] and shapes[4][0] == 0
    for empty in ((), [[]], np.zeros((0, 4))):
        assert function(image, *GEOMETRY[name], boxes=empty)[1].shape == (0, 4)


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize("empty_first", [True, False])
@pytest.mark.parametrize("store", ["json", "parquet", "python"])
def test_stored_images_with_no_objects_are_batched(tmp_path, store, empty_first, native):
    rows = [
        {"boxes": [[1.0, 2, 9, 8], [3, 3, 6, 7]], "labels": [4, 5]},
        {"boxes": [], "labels": []},
    ]
    rows, image = rows[::-1] if empty_first else rows, photo(10, 20)
    if store == "json":
        (tmp_path / "a").write_text("\n".join(map(json.dumps, rows)))
        source = hr.JsonLinesDataset(tmp_path / "a")
    elif store == "parquet":
        parquet = pytest.importorskip("pyarrow.parquet")
        parquet.write_table(pytest.importorskip("pyarrow").Table.from_pylist(rows), tmp_path / "a")
        source = hr.ParquetDataset(tmp_path / "a")
    else:
        source = hr.Dataset.from_source(rows)

    def move(row):
        _, boxes, kept = im.flip_left_right(image, boxes=row["boxes"])
        return boxes[kept], np.asarray(row["labels"])[kept]

    ((boxes, labels),) = source.map(move, native=None if native else False).padded_batch(2)
    assert boxes[int(empty_first)].tolist() == [[11, 2, 19, 8], [14, 3, 17, 7]]
    assert labels[int(empty_first)].tolist() == [4, 5] and labels.dtype == np.int64
    assert not boxes[1 - empty_first].any()


def quarter(number, size):
    """An image of one level, with one object in its middle unless it is the last."""
    mask, (y, x) = np.zeros((1, *size), np.uint8), np.array(size) // 2
    mask[:, y - 3 : y + 3, x - 4 : x + 4] = 1
    objects = (mask, np.float32([[x - 4, y - 3, x + 4, y + 3]]), np.float32([[[x, y, 2]]]))
    return np.full((*size, 3), number, np.uint8), *(objects if number < 4 else ([], [], []))


def test_mosaic_joins_four_images_and_their_objects():
    sizes = [(20, 30), (50, 12), (16, 16), (40, 60)]
    images, masks, boxes, points = zip(*map(quarter, (1, 2, 3, 4), sizes), strict=True)
    targets = {"masks": list(masks), "boxes": list(boxes), "keypoints": points}
    image, masks, boxes, kept, points = im.mosaic(images, (40, 60), (0.5, 0.5), fill=9, **targets)
    expected = np.full((40, 60), 9)
    expected[:20, :30], expected[:20, 30:42], expected[20:36, 14:30], expected[20:, 30:] = (
        1,
        2,
        3,
        4,
    )
    assert np.array_equal(image[..., 0], expected)
    assert boxes.tolist() == [[11, 7, 19, 13], [0, 0, 0, 0], [18, 25, 26, 31]]
    assert kept.tolist() == [True, False, True]
    assert points[:, 0].tolist() == [[15, 10, 2], [0, 0, 0], [22, 28, 2]]
    assert masks.sum(axis=(1, 2)).tolist() == [48, 0, 48] and masks[2, 25:31, 18:26].all()
    image, labels = im.mosaic(images, 50, masks=[{"a": each[..., 0]} for each in images])
    assert np.array_equal(image[..., 0], labels["a"])


def test_mosaic_after_a_batch_draws_its_centre():
    images = np.arange(200, dtype=np.uint8)[:, None, None, None].repeat(32, 1).repeat(32, 2)
    joined = (
        hr.Dataset.from_tensor_slices(images).batch(4).map(lambda x: im.mosaic(x, 32), native=True)
    )
    lefts = [(image[0] == image[0, 0]).sum() for image in joined]
    assert min(lefts) >= 8 and max(lefts) <= 24 and len(set(lefts)) > 8


RANDOM = {
    "color_jitter": (0.4, 0.4),
    "random_brightness": (0.3,),
    "random_contrast": (0.5, 1.5),
    "random_saturation": (0.5, 1.5),
    "random_hue": (0.3,),
    "random_grayscale": (0.5,),
    "jpeg_quality": ((10, 90),),
    "clahe": ((1, 9), 2),
    "solarize": (0.5,),
    **GEOMETRY,
}


@pytest.mark.parametrize(
    "name",
    [name for name in im.__all__ if "per_image" in inspect.signature(getattr(im, name)).parameters],
)
def test_a_clip_draws_once(name):
    def differ(frames):
        return (frames != frames[:1]).any()

    def change(frames, **options):
        options |= {"p": 0.5} if name == "solarize" else {}
        return getattr(im, name)(frames, *RANDOM.get(name, ()), **options)

    frames = np.broadcast_to(photo(60, 90), (24, 60, 90, 3))
    assert differ(change(frames, per_image=True))
    assert not any(differ(change(frames[:3].view(hr._clip.Clip))) for _ in range(6))
    clips = change(np.broadcast_to(frames[:2], (24, 2, 60, 90, 3)), per_image=False)
    assert not any(map(differ, clips))
    assert differ(clips) or name == "random_crop"


def test_every_random_function_knows_clips():
    seeded = {n for n in im.__all__ if "seed" in inspect.signature(getattr(im, n)).parameters}
    alike = {n for n in seeded if "per_image" in inspect.signature(getattr(im, n)).parameters}
    assert seeded - alike == {"cutmix", "mixup", "mosaic"}
    clips = np.arange(8, dtype=np.uint8).reshape(8, 1, 1, 1, 1) + np.zeros((3, 20, 30, 3), np.uint8)
    for mixed in (im.cutmix(clips * 30, np.eye(8))[0], im.mixup(clips * 30, np.eye(8))[0]):
        assert (mixed == mixed[:, :1]).all() and (mixed != clips * 30).any()
    mixed = im.mosaic(clips[:4], 30)
    assert mixed.shape == (3, 30, 30, 3) and (mixed == mixed[:1]).all()


def test_a_crop_along_every_axis_cuts_the_mask_alike():
    volume = np.arange(20 * 30 * 40).reshape(20, 30, 40)
    assert np.array_equal(*im.random_crop(volume, (8, 9, 10), masks=volume))
    frames, mask = im.random_crop(volume[..., None], (8, 9, 10, 1), masks=volume)
    assert np.array_equal(frames[..., 0], mask)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: im.rot90(x, keypoints=np.zeros((2, 4))), "keypoints have shape"),
        (lambda x: im.rot90(x, keypoints=np.zeros((3, 2)), flip_pairs=[(1, 3)]), "among 3"),
        (lambda x: im.rot90(x, keypoints=np.zeros((3, 2)), flip_pairs=[0, 2, 1]), "pairs"),
        (lambda x: im.rot90(x, boxes=[], min_visibility=30), "from 0 to 1"),
        (lambda x: im.mosaic([x, x, x], 30), "four images"),
        (lambda x: im.mosaic([x, x, x, x[..., :1]], 30), "channels=3"),
        (lambda x: im.resize(x), "give either a size"),
        (lambda x: im.resize(x, 5, longer=9), "give either a size"),
        (lambda x: im.gaussian_blur(x, 4), "must be odd"),
        (lambda x: im.gaussian_noise(x, sigma=25), "Divide them by 255"),
        (lambda x: im.solarize(x / 255, 128), "from 0 to 1"),
        (lambda x: im.perspective(x, [(0, 0)] * 4, [(0, 0)] * 4), "on one line"),
        (lambda x: im.rand_augment(x, config="rand-x9"), "-mstd0.5"),
        (lambda x: im.rand_augment(x, 3, config="rand-m9"), "in the config"),
        (lambda x: im.affine(x / 255, 9, method="bicubic"), "bilinear"),
        (lambda x: im.resize(np.stack([x.transpose(2, 0, 1)] * 2), 5), "channels last"),
        (lambda x: im.random_crop(x.transpose(2, 0, 1), (9, 9)), "channels last"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(hr.Error, match=message):
        call(photo(20, 30))
