"""Blur, noise, warps and policies against torchvision, timm, OpenCV and Pillow."""

import collections
import io
import itertools
import random

import numpy as np
import pytest
from PIL import Image

from headrace import image as im
from images import by_torchvision, dull, encoded, levels, photo

pytestmark = pytest.mark.framework

torch = pytest.importorskip("torch")
cv2 = pytest.importorskip("cv2")
v2 = pytest.importorskip("torchvision.transforms.v2")
F = v2.functional


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("arguments", [(5, None), ((3, 9), None), (23, 0.1), (23, 2.0), (1, 3.0)])
def test_gaussian_blur_is_torchvisions(arguments, channels, dtype):
    pixels = dull(dtype, channels)
    theirs = by_torchvision(F.gaussian_blur, pixels, *arguments)
    errors = levels(im.gaussian_blur(pixels, *arguments), theirs)
    assert errors.max() <= (1 if dtype == np.uint8 else 0.001)


@pytest.mark.parametrize("size", [(1, 1), (2, 70), (5, 3)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float64])
def test_a_blur_wider_than_the_image_is_opencvs(size, dtype):
    pixels = photo(*size).astype(dtype)
    theirs = cv2.GaussianBlur(pixels.astype(float), (19, 19), 3)
    assert np.abs(im.gaussian_blur(pixels, sigma=3) - theirs).max() <= 1


def test_gaussian_blur_draws_its_sigma():
    dots = np.zeros((300, 1, 41, 1), np.float32)
    dots[:, :, 20] = 1
    blurred = im.gaussian_blur(dots, 31, (0.8, 2), p=0.7, seed=0)[:, 0, :, 0]
    sigmas = np.sqrt(blurred @ (np.arange(41) - 20) ** 2)
    assert 0.2 < (sigmas == 0).mean() < 0.4
    assert np.allclose([sigmas[sigmas > 0].min(), sigmas.max()], [0.8, 2], atol=0.06)


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_gaussian_noise_has_torchvisions_distribution(dtype):
    torch.manual_seed(0)
    pixels = im.convert_image_dtype(np.full((200, 200, 3), 220, np.uint8), dtype)
    ours, theirs = im.gaussian_noise(pixels, -0.02), by_torchvision(F.gaussian_noise, pixels, -0.02)
    shares = [0.01, 0.1, 0.5, 0.8, 0.99]
    quantiles = (np.quantile(each, shares, method="lower") for each in (ours, theirs))
    assert levels(*quantiles).max() <= 2
    assert abs(np.corrcoef(ours.flat[1:], ours.flat[:-1])[0, 1]) < 0.02
    assert im.gaussian_noise(np.ones((9, 9), np.float32), clip=False).max() > 1


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("quality", [5, 60, 100])
def test_jpeg_quality_is_a_trip_through_pillow(quality, channels):
    pixels = dull(channels=channels)
    theirs = Image.open(io.BytesIO(encoded(pixels, "JPEG", quality=quality)))
    assert np.array_equal(im.jpeg_quality(pixels, quality), np.atleast_3d(theirs))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("size", [(64, 96), (64, 99), (53, 83), (5, 3)])
@pytest.mark.parametrize("arguments", [(2, (8, 8)), (40, (3, 2)), (0, (1, 4))])
def test_clahe_is_opencvs(arguments, size, dtype):
    pixels = im.convert_image_dtype(photo(*size, 1)[..., 0], dtype)
    errors = im.clahe(pixels, *arguments) - cv2.createCLAHE(*arguments).apply(pixels).astype(int)
    assert np.abs(errors).max() <= 1 and np.mean(errors != 0) < 0.02


def test_clahe_changes_only_the_lightness_of_colours():
    pixels = photo(128, 160)
    # OpenCV's conversion of bytes is too coarse to compare with.
    lab = cv2.cvtColor(pixels / np.float32(255), cv2.COLOR_RGB2LAB)
    lab[..., 0] = cv2.createCLAHE(3, (2, 2)).apply(np.uint8(lab[..., 0] * 2.55 + 0.5)) / 2.55
    theirs = np.uint8(cv2.cvtColor(lab, cv2.COLOR_LAB2RGB) * 255 + 0.5)
    errors = levels(im.clahe(pixels, 3, 2), theirs)
    assert errors.mean() < 1 and np.quantile(errors, 0.99) <= 6


def test_sizes_and_centres_are_torchvisions():
    for size in [(37, 50), (50, 37), (33, 33), (21, 64), (19, 22)]:
        pixels = photo(*size)
        for crop in (20, 21, (22, 40), (40, 7)):
            theirs = by_torchvision(F.center_crop, pixels, crop)
            assert np.array_equal(im.center_crop(pixels, crop), theirs)
        for shorter, longer in [(30, None), (None, 45), (30, 41), (17, 100)]:
            theirs = by_torchvision(F.resize, pixels, shorter, max_size=longer)
            assert levels(im.resize(pixels, shorter=shorter, longer=longer), theirs).max() <= 2


@pytest.mark.parametrize("level", [2, 77, 128, 255])
def test_solarize_takes_a_level(level):
    ramp = np.arange(256, dtype=np.uint8).reshape(16, 16, 1)
    assert np.array_equal(im.solarize(ramp, level), by_torchvision(F.solarize, ramp, level))
    assert np.array_equal(im.invert(ramp), 255 - ramp)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "bicubic"])
def test_perspective_is_torchvisions(method):
    pixels, boxes = dull(), np.float32([[10, 5, 40, 30]])
    corners = [[0, 0], [82, 0], [82, 52], [0, 52]], [[9, 3], [70, 11], [80, 40], [2, 50]]
    ours, moved, _ = im.perspective(pixels, *corners, method=method, boxes=boxes)
    mode = v2.InterpolationMode(method)
    if method == "bicubic":
        theirs = np.asarray(F.perspective(Image.fromarray(pixels), *corners, mode))
    else:
        theirs = by_torchvision(F.perspective, pixels, *corners, mode)
    assert np.quantile(levels(ours, theirs), 0.998) <= 1
    theirs = F.perspective_bounding_boxes(
        torch.tensor(boxes),
        format=F._meta.BoundingBoxFormat.XYXY,
        canvas_size=(53, 83),
        startpoints=corners[0],
        endpoints=corners[1],
    )
    assert np.allclose(moved, theirs, atol=0.01)


def test_perspective_draws_torchvisions_corners():
    start = np.array([[0, 0], [39, 0], [39, 29], [0, 29]])
    images, points = np.zeros((600, 30, 40, 1), np.uint8), np.stack([start - 0.5] * 600)
    ours = im.perspective(images, keypoints=points, seed=0)[1] + 0.5
    theirs = np.array([v2.RandomPerspective.get_params(40, 30, 0.5)[1] for _ in range(600)])
    for measure in (np.min, np.max):
        assert np.allclose(measure(ours, axis=0), measure(theirs, axis=0))


def test_elastic_is_torchvisions():
    torch.manual_seed(0)
    places = np.indices((100, 80), np.float32)[::-1].transpose(1, 2, 0)
    pixels = np.dstack([places, photo(100, 80).astype(np.float32)])
    moved, inner = im.elastic(pixels, 30, 1.5, seed=0), np.s_[9:-9, 9:-9]
    shifts = moved[..., :2] - places
    theirs = by_torchvision(F.elastic, pixels, torch.tensor(shifts / (40, 50)).float()[None])
    assert np.abs(moved - theirs)[inner].max() < 0.05
    drawn = by_torchvision(v2.ElasticTransform(30, 1.5), np.ascontiguousarray(places)) - places
    for measure in (np.std, lambda x: np.diff(x, axis=0).std(), lambda x: np.diff(x, axis=1).std()):
        assert measure(shifts[inner]) == pytest.approx(measure(drawn[inner]), rel=0.15)


def assert_drawn_from(drawn, candidates, tolerance=1.5):
    """`candidates` are pairs of a probability and an image. Those that look alike count as one."""
    shares, images = map(np.array, zip(*candidates, strict=True))
    images = images.reshape(len(images), -1).astype(np.float32)

    def errors(image):
        return np.abs(images - image.ravel()).mean(axis=1)

    counts = collections.Counter(image.tobytes() for image in drawn)
    found = np.zeros(len(images))
    for image, count in counts.items():
        distances = errors(np.frombuffer(image, np.uint8))
        assert distances.min() < tolerance
        found[distances.argmin()] += count / len(drawn)
    for image in images:
        is_alike = errors(image) < 3 * tolerance
        expected = shares[is_alike].sum()
        assert abs(found[is_alike].sum() - expected) < 5 * (expected / len(drawn)) ** 0.5 + 0.002


def outcomes(policy, pixels, name, bins, index):
    """What one of torchvision's operations may give."""
    magnitudes, signed = policy._AUGMENTATION_SPACE[name]
    all_bins = magnitudes(bins, *pixels.shape[:2])
    magnitude = 0.0 if all_bins is None else float(all_bins[index])
    apply, options = policy._apply_image_or_video_transform, (policy.interpolation, policy._fill)
    signs = (1, -1) if signed else (1,)
    return [
        (1 / len(signs), by_torchvision(apply, pixels, name, sign * magnitude, *options))
        for sign in signs
    ]


def test_trivial_augment_draws_as_torchvision():
    pixels, policy = dull()[:30, :40].copy(), v2.TrivialAugmentWide(4)
    candidates = [
        (share / 14 / 4, image)
        for name, index in itertools.product(policy._AUGMENTATION_SPACE, range(4))
        for share, image in outcomes(policy, pixels, name, 4, index)
    ]
    # Some samples of a turn by 45 or 135 degrees lie on the line between two pixels.
    assert_drawn_from(im.trivial_augment(np.stack([pixels] * 4000), 4, seed=0), candidates, 2.5)


@pytest.mark.parametrize("name", ["imagenet", "cifar10", "svhn"])
def test_auto_augment_draws_as_torchvision(name):
    pixels, policy = dull()[:30, :41].copy(), v2.AutoAugment(v2.AutoAugmentPolicy(name))
    candidates = []
    for pair in policy._policies:
        paths = [(1 / 25, pixels)]
        for operation, p, index in pair:
            paths = [
                (so_far * share, result)
                for so_far, image in paths
                for share, result in [
                    (1 - p, image),
                    *((p * s, x) for s, x in outcomes(policy, image, operation, 10, index)),
                ]
            ]
        candidates += paths
    # A second operation, such as equalising, magnifies the rounding of the first.
    assert_drawn_from(im.auto_augment(np.stack([pixels] * 4000), name, seed=0), candidates, 3.5)


@pytest.mark.parametrize("config", ["m7-inc1", "m3", "m9-tweights", "m6-t3aw", "m8-t3a-p0.8"])
def test_rand_augment_draws_as_timm(config, monkeypatch):
    timm = pytest.importorskip("timm.data.auto_augment")
    pixels, config = dull()[:30, :41].copy(), f"rand-n1-{config}"
    policy = timm.rand_augment_transform(config, {"interpolation": Image.BICUBIC})
    weights = policy.choice_weights
    weights = [1 / len(policy.ops)] * len(policy.ops) if weights is None else weights
    candidates = [(1 - policy.ops[0].prob, pixels)]
    for draw in (0.0, 1.0):
        monkeypatch.setattr(random, "random", lambda draw=draw: draw)
        for weight, op in zip(weights, policy.ops, strict=True):
            levels = op.level_fn(op.magnitude, op.hparams) if op.level_fn else ()
            image = op.aug_fn(Image.fromarray(pixels), *levels, **op.kwargs)
            candidates.append((weight * op.prob / 2, np.asarray(image)))
    copies = np.stack([pixels] * 3000)
    drawn = im.rand_augment(copies, config=config, method="bicubic", fill=128, seed=0)
    assert_drawn_from(drawn, candidates)


def test_timms_noise_on_the_magnitude():
    dots = np.zeros((4000, 1, 1000, 1), np.uint8)
    points = np.tile(np.float32([[500, 0]]), (4000, 1, 1))
    for options in (
        {"config": "rand-n1-m5-mstd1-p1"},
        {"num_ops": 1, "magnitude": 5, "magnitude_std": 1, "prob": 1, "increasing": True},
    ):
        moved = im.rand_augment(dots, keypoints=points, seed=0, **options)[1][:, 0]
        magnitudes = np.abs(moved[np.abs(moved[:, 0] - 500) > 80, 0] - 500) / 45
        assert np.allclose([magnitudes.mean(), magnitudes.std()], [5, 1], atol=0.2)
