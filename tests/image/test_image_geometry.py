"""Geometric functions against Pillow and NumPy, with their masks and boxes."""

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import image as im
from images import GEOMETRY, photo

FILTERS = {"bilinear": Image.BILINEAR, "bicubic": Image.BICUBIC, "lanczos3": Image.LANCZOS}
SIZES = [(1, 1), (7, 150), (80, 3), (45, 61), (131, 99), (90, 70)]


def resized_by_pillow(pixels, size, filter):
    planes = [Image.fromarray(plane) for plane in np.moveaxis(pixels, -1, 0).astype(np.float32)]
    return np.stack([plane.resize(size[::-1], filter) for plane in planes], axis=-1)


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("channels", [1, 3, 4, 7])
def test_resize_agrees_with_pillow(method, channels):
    pixels = photo(90, 123, channels) // 2 + 64
    for size in SIZES:
        expected = resized_by_pillow(pixels, size, FILTERS[method])
        floats = im.resize(pixels, size, method, dtype=np.float32)
        assert floats.dtype == np.float32
        assert np.allclose(floats, expected, atol=1e-3)
        for dtype in (np.uint8, np.uint16, np.int32, np.float16, np.float64):
            found = im.resize(pixels.astype(dtype), size, method)
            assert found.dtype == dtype
            assert np.abs(found - expected).max() < 1.25


def test_nearest_takes_the_pixel_under_each_centre():
    ids = 2**60 + np.arange(90 * 123).reshape(90, 123)
    for height, width in SIZES:
        rows = (2 * np.arange(height) + 1) * 90 // (2 * height)
        columns = (2 * np.arange(width) + 1) * 123 // (2 * width)
        assert np.array_equal(im.resize(ids, (height, width), "nearest"), ids[rows][:, columns])


def test_area_is_the_mean_of_what_a_pixel_covers():
    pixels = photo(30, 42).astype(np.float64)
    doubled = pixels.repeat(2, 0).repeat(2, 1)
    expected = doubled.reshape(20, 3, 12, 7, 3).mean(axis=(1, 3))
    assert np.allclose(im.resize(pixels, (20, 12), "area"), expected)


def test_antialiasing_is_on_unless_switched_off():
    stripes = np.tile(np.array([0, 255, 0], np.uint8), (9, 30))
    assert np.abs(im.resize(stripes, (3, 30))[:, 1:-1].astype(int) - 85).max() <= 1
    assert (im.resize(stripes, (3, 30), antialias=False) == 255).all()


def test_a_flat_image_stays_flat_at_any_scale():
    for size in [(1, 1), (3, 5000)]:
        assert (im.resize(np.full((4000, 30, 1), 255, np.uint8), size, "lanczos5") == 255).all()


def test_sizes_that_keep_the_proportions():
    pixels = photo(30, 60)
    assert im.resize(pixels, 20).shape == (20, 40, 3)
    assert im.resize(pixels, (20, 20), preserve_aspect_ratio=True).shape == (10, 20, 3)
    expected = np.pad(im.resize(pixels, (10, 20)), ((5, 5), (0, 0), (0, 0)), constant_values=9)
    assert np.array_equal(im.resize_with_pad(pixels, 20, 20, fill=9), expected)


EXACT_MOVES = [
    (im.flip_left_right, lambda x: x[:, ::-1]),
    (im.flip_up_down, lambda x: x[::-1]),
    (im.transpose, lambda x: x.swapaxes(0, 1)),
    *((lambda x, k=k: im.rot90(x, k), lambda x, k=k: np.rot90(x, k)) for k in range(-1, 4)),
    (lambda x: im.central_crop(x, 0.5), lambda x: x[5:-5, 9:-9]),
    (lambda x: im.crop_to_bounding_box(x, 1, 2, 3, 4), lambda x: x[1:4, 2:6]),
    (lambda x: im.pad_to_bounding_box(x, 1, 2, 25, 40), lambda x: padded(x, (1, 3), (2, 1))),
    (lambda x: im.resize_with_crop_or_pad(x, 10, 40), lambda x: padded(x[5:15], (0, 0), (1, 2))),
    (lambda x: im.affine(x, 90, expand=True, method="nearest"), np.rot90),
    (lambda x: im.affine(x, translate=(3, -2)), lambda x: padded(x[2:, :-3], (0, 2), (3, 0))),
]


def padded(pixels, rows, columns):
    return np.pad(pixels, [rows, columns, (0, 0)][: pixels.ndim])


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64, bool])
@pytest.mark.parametrize("channels", [(), (1,), (3,), (5,)])
def test_moves_of_whole_pixels_are_numpys(dtype, channels):
    batch = np.random.default_rng(0).integers(100, size=(2, 3, 21, 37, *channels)).astype(dtype)
    for ours, theirs in EXACT_MOVES:
        found = ours(batch[1, 2])
        assert found.dtype == dtype
        assert np.array_equal(found, theirs(batch[1, 2]))
        if channels:
            assert np.array_equal(ours(batch)[1, 2], found)


def test_quarter_turns_of_any_size():
    rng = np.random.default_rng(0)
    for height, width in [*rng.integers(1, 12, (40, 2)), (65, 130), (131, 66), (64, 4)]:
        pixels = rng.integers(256, size=(height, width, 3), dtype=np.uint8)
        assert np.array_equal(im.transpose(pixels), pixels.swapaxes(0, 1))
        for k in (1, 3):
            assert np.array_equal(im.rot90(pixels, k), np.rot90(pixels, k))
            assert np.array_equal(
                im.affine(pixels, 90 * k, expand=True, method="nearest"), np.rot90(pixels, k)
            )


def test_a_pillow_image_is_taken_as_its_array():
    pixels = photo(20, 30)
    assert np.array_equal(im.flip_up_down(Image.fromarray(pixels)), pixels[::-1])
    assert im.normalize(Image.fromarray(pixels), (0.5,) * 3, 0.5).shape == (20, 30, 3)


def test_random_crop_takes_one_offset_and_reaches_them_all():
    numbers = np.arange(2 * 5 * 6 * 3).reshape(2, 5, 6, 3)
    for size, shape, choices in [((3, 4), (2, 3, 4, 3), 9), ((1, 4, 6, 2), (1, 4, 6, 2), 8)]:
        corners = set()
        for _ in range(200):
            crop = im.random_crop(numbers, size)
            corner = np.unravel_index(crop.flat[0], numbers.shape)
            part = tuple(slice(start, start + n) for start, n in zip(corner, shape, strict=True))
            assert np.array_equal(crop, numbers[part])
            corners.add(corner)
        assert len(corners) == choices
    assert np.diff(im.random_crop(np.arange(9), [4])).tolist() == [1, 1, 1]


def test_each_image_of_a_batch_draws_for_itself():
    batch = np.tile(np.array([[[0], [1]]], np.uint8), (400, 1, 1, 1))
    assert 0.4 < im.random_flip_left_right(batch, seed=1)[:, 0, 0].mean() < 0.6
    assert 0.8 < im.random_flip_left_right(batch, seed=1, p=0.9)[:, 0, 0].mean() < 0.97


def test_crops_differ_by_element_and_epoch_but_not_by_thread_count():
    def epochs(threads):
        copies = hr.Dataset.from_tensors(photo(64, 64)).repeat(64)
        crops = copies.map(lambda x: im.random_resized_crop(x, 8, seed=1)).batch(64)
        crops = crops.with_options(hr.Options(threads=threads))
        return np.concatenate([*crops, *crops])

    crops = epochs(4)
    assert len(np.unique(crops, axis=0)) > 120
    assert np.array_equal(crops, epochs(1))


def test_one_seed_moves_an_image_and_its_mask_alike():
    def move(x):
        return im.random_flip_left_right(im.random_crop(x, (9, 9), seed=3), seed=4)

    pixels = photo(30, 30)
    pairs = hr.Dataset.from_tensors((pixels, pixels[..., 0])).repeat(20)
    for image, mask in pairs.map(lambda image, mask: (move(image), move(mask))):
        assert np.array_equal(image[..., 0], mask)


BOXES = np.array([[30, 18, 44, 28], [48, 32, 60, 44], [16, 10, 26, 16]], np.float32)


def scene():
    """A mask that numbers each box's pixels by tens, and an image that shows the same."""
    mask = np.zeros((60, 90), np.uint8)
    for number, (left, top, right, bottom) in enumerate(BOXES.astype(int), 1):
        mask[top:bottom, left:right] = 10 * number
    return np.repeat(255 * (mask[..., None] > 0), 3, -1).astype(np.uint8), mask


# These two may push a box partly out of view, and what is left of it is then not its mask's bounds.
@pytest.mark.parametrize("name", sorted(set(GEOMETRY) - {"trivial_augment", "auto_augment"}))
def test_masks_and_boxes_move_with_the_image(name):
    pixels, mask = scene()
    copies = [np.stack([part] * 12) for part in (pixels, mask, BOXES)]
    moved = getattr(im, name)(copies[0], *GEOMETRY[name], masks=copies[1], boxes=copies[2])
    for image, mask, boxes, kept in zip(*moved, strict=True):
        assert set(mask.flat) <= {0, 10, 20, 30}
        if not name.endswith("_augment") and name != "coarse_dropout":
            assert np.mean((image[..., 0] > 127) != (mask > 0)) < 0.03
        for number, (box, remains) in enumerate(zip(boxes, kept, strict=True), 1):
            rows, columns = np.nonzero(mask == 10 * number)
            if len(rows):
                assert remains
                seen = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
                assert np.abs(box - seen).max() <= 1.6
            else:
                assert not remains or min(box[2:] - box[:2]) <= 1
                assert remains or not box.any()


@pytest.mark.parametrize(
    ("format", "before", "after"),
    [
        ("xyxy", [10, 20, 50, 40], [0, 10, 30, 30]),
        ("yxyx", [20, 10, 40, 50], [10, 0, 30, 30]),
        ("xywh", [10, 20, 40, 20], [0, 10, 30, 20]),
        ("cxcywh", [30, 30, 40, 20], [15, 20, 30, 20]),
        ("rel_yxyx", [0.4, 0.1, 0.8, 0.5], [0.25, 0, 0.75, 0.5]),
    ],
)
def test_box_formats(format, before, after):
    boxes = np.array([before, [0, 0, 0, 0]])
    _, boxes, kept = im.crop_to_bounding_box(
        photo(50, 100), 10, 20, 40, 60, boxes=boxes, box_format=format
    )
    assert np.allclose(boxes[0], after)
    assert kept.tolist() == [True, False]


def test_masks_may_be_stacked_nested_or_absent():
    pixels, mask = scene()
    masks = {"instances": np.stack([mask == 10, mask == 20]), "none": np.zeros((0, 60, 90), bool)}
    _, moved, boxes, kept = im.rot90(pixels, masks=masks, boxes=np.zeros((0, 4)))
    assert np.array_equal(moved["instances"], np.rot90(masks["instances"], axes=(1, 2)))
    assert (moved["none"].shape, boxes.shape, kept.shape) == ((0, 90, 60), (0, 4), (0,))
    assert im.affine(pixels, 45, masks=mask, mask_fill=255)[1][0, 0] == 255


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: im.resize(x, (0, 5)), "size must be at least 1"),
        (lambda x: im.resize(x, (5, 5, 3)), r"\(height, width\)"),
        (lambda x: im.resize(x, (5, 5), "best"), "bilinear"),
        (lambda x: im.resize(x[:0], (5, 5)), "no pixels"),
        (lambda x: im.resize(x[0, 0], (5, 5)), "expected an image"),
        (lambda x: im.resize(b"jpeg", (5, 5)), "found bytes"),
        (lambda x: im.crop_to_bounding_box(x, 15, 0, 10, 10), "does not fit"),
        (lambda x: im.pad_to_bounding_box(x, 0, 0, 10, 50), "does not fit"),
        (lambda x: im.random_crop(x, (21, 5, 3)), "does not fit"),
        (lambda x: im.central_crop(x, 224), "resize_with_crop_or_pad"),
        (lambda x: im.random_resized_crop(x, 5, scale=(1, 0.5)), "lower end first"),
        (lambda x: im.rot90(x, masks=x[1:]), "do not fit"),
        (lambda x: im.rot90(x, boxes=np.zeros((2, 5))), r"not \(n, 4\)"),
        (lambda x: im.rot90(x, boxes=np.zeros((2, 4)), box_format="ltrb"), "xyxy"),
        (lambda x: im.affine(x, fill=(1, 2)), "fill has 2 values"),
        (lambda x: im.normalize(x, (123.7, 116.3, 103.5), 58), "Divide mean and std by 255"),
        (lambda x: im.normalize(x[..., :1], (0.5,) * 3, 1), "channels=3"),
        (lambda x: im.normalize(x, 0, 0), "std must be"),
        (lambda x: im.rand_augment(x.astype(np.float32)), "from 0 to 1"),
        (lambda x: im.color_jitter(x.transpose(2, 0, 1), hue=0.1), "one image with 30 channels"),
        (lambda x: im.mixup(x, np.int64(1), num_classes=3), "after batch"),
        (lambda x: im.mixup(x[None], np.array([1])), "num_classes"),
        (lambda x: im.cutmix(x[None], np.array([3]), num_classes=3), "label 3"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises(hr.Error, match=message):
        call(photo(20, 30))


@pytest.mark.parametrize("shape", [(32, 28, 28), (8, 48, 64), (8, 64, 48), (3, 40, 50), (1, 8, 8)])
def test_an_array_whose_last_axis_seems_to_be_a_width_is_refused(shape):
    array = np.zeros(shape, np.uint8)
    with pytest.raises(hr.Error, match=r"x\[..., None\]"):
        im.flip_left_right(array)
    assert im.resize(array[..., None], (4, 4)).shape == (shape[0], 4, 4, 1)
    assert im.resize(array[None], (4, 4)).shape == (1, 4, 4, shape[2])


@pytest.mark.parametrize("shape", [(9, 9, 200), (60, 40, 30), (4, 6, 13), (20, 3, 3)])
def test_images_with_many_channels_are_accepted(shape):
    assert im.resize(np.zeros(shape, np.uint8), (4, 4)).shape == (4, 4, shape[2])


def test_masks_that_fit_both_layouts_are_refused():
    image, masks = np.zeros((6, 6, 3), np.uint8), np.arange(216).reshape(6, 6, 6)
    with pytest.raises(hr.Error, match="layers first or last"):
        im.flip_up_down(image, masks=masks)
    assert np.array_equal(im.flip_up_down(image, masks=tuple(masks))[1], masks[:, ::-1])
