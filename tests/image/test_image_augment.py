"""Augmentations against torchvision, and against the definitions that TensorFlow gives."""

import colorsys

import numpy as np
import pytest

import headrace as hr
from headrace import image as im
from images import by_torchvision, dull, levels, photo

pytestmark = pytest.mark.framework

torch = pytest.importorskip("torch")
v2 = pytest.importorskip("torchvision.transforms.v2")
F = v2.functional


def jitter(name, amount):
    return lambda x: im.color_jitter(x, **{name: (amount, amount)})


COLOURS = [
    *(
        (jitter(name, factor), getattr(F, f"adjust_{name}"), factor)
        for name in ("brightness", "contrast", "saturation")
        for factor in (0.0, 0.4, 1.8)
    ),
    *((jitter("hue", turn), F.adjust_hue, turn) for turn in (-0.5, -0.1, 0.02, 0.4)),
    (lambda x: im.adjust_hue(x, 0.3), F.adjust_hue, 0.3),
    (lambda x: im.adjust_gamma(x, 2.2), F.adjust_gamma, 2.2),
    *((lambda x, f=f: im.adjust_sharpness(x, f), F.adjust_sharpness, f) for f in (0.1, 1.9)),
    (lambda x: im.posterize(x, 3), F.posterize, 3),
    (im.autocontrast, F.autocontrast),
    (im.equalize, F.equalize),
    (im.rgb_to_grayscale, F.rgb_to_grayscale),
    (lambda x: im.solarize(x, 0), F.invert),
]


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("case", COLOURS, ids=lambda case: f"{case[1].__name__}{case[2:]}")
def test_colours_change_as_in_torchvision(case, dtype, channels):
    ours, theirs, *args = case
    pixels = dull(dtype, channels)
    # On bytes torchvision rounds down, the grey image too, where this rounds to the nearest.
    tolerance = 2 if dtype == np.uint8 else 0.05
    assert levels(ours(pixels), by_torchvision(theirs, pixels, *args)).max() <= tolerance


def test_tensorflows_adjustments():
    x = dull(np.float32)
    assert np.allclose(im.adjust_brightness(x, 0.5), x + 0.5)
    mean = x.mean(axis=(0, 1), dtype=float)
    assert np.allclose(im.adjust_contrast(x, 3), (x - mean) * 3 + mean, atol=1e-5)
    assert np.allclose(im.per_image_standardization(dull()), (x - x.mean()) / x.std(), atol=1e-4)
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in x[0]]
    expected = [colorsys.hsv_to_rgb(h, min(1, 1.7 * s), v) for h, s, v in hsv]
    assert np.allclose(im.adjust_saturation(x, 1.7)[0], expected, atol=1e-5)
    for dtype in (np.uint8, np.uint16):
        for change in (lambda x: im.adjust_brightness(x, 0.2), lambda x: im.adjust_hue(x, 0.2)):
            found = im.convert_image_dtype(change(im.convert_image_dtype(x, dtype)), np.float32)
            assert levels(found, change(x).clip(0, 1)).max() <= 0.51


@pytest.mark.parametrize(
    ("random", "fixed", "bounds", "amounts"),
    [
        (im.random_brightness, im.adjust_brightness, [0.2], (-0.2, 0.2)),
        (im.random_contrast, im.adjust_contrast, [0.5, 1.5], (0.5, 1.5)),
        (im.random_saturation, im.adjust_saturation, [0.5, 1.5], (0.5, 1.5)),
        (im.random_hue, im.adjust_hue, [0.05], (-0.05, 0.05)),
    ],
)
def test_random_adjustments_span_their_interval(random, fixed, bounds, amounts):
    pixels = np.float32([[[0.6, 0.5, 0.4], [0.2, 0.1, 0.1]]])
    greens = random(np.stack([pixels] * 500), *bounds, seed=0)[:, 0, 0, 1]
    ends = sorted(fixed(pixels, amount)[0, 0, 1] for amount in amounts)
    assert np.allclose([greens.min(), greens.max()], ends, atol=0.005)


def test_random_grayscale_keeps_the_channels():
    found = im.random_grayscale(np.stack([photo(4, 4)] * 300), 0.3, seed=0)
    assert 0.2 < (found == found[..., :1]).all(axis=(1, 2, 3)).mean() < 0.4


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
@pytest.mark.parametrize("channels", [1, 2, 3, 4, 5])
def test_affine_is_torchvisions_with_the_angle_anticlockwise(dtype, channels):
    pixels, shape = dull(dtype, channels), {"translate": (4, -3), "scale": 1.2, "shear": (9, -14)}
    for method in ("bilinear", "nearest"):
        mode = v2.InterpolationMode(method)
        theirs = by_torchvision(F.affine, pixels, -33, **shape, interpolation=mode)
        differences = levels(im.affine(pixels, 33, **shape, method=method), theirs)
        # A sample on the line between two pixels may fall either way.
        assert np.quantile(differences, 1 if method == "bilinear" else 0.999) <= 1


def test_rand_augment_draws_evenly_from_torchvisions_operations():
    pixels, policy = dull(), v2.RandAugment()
    names, results = [], []
    for name, (magnitudes, signed) in policy._AUGMENTATION_SPACE.items():
        bins = magnitudes(31, *pixels.shape[:2])
        for sign in (1, -1) if signed else (1,):
            magnitude = 0.0 if bins is None else sign * float(bins[20])
            options = {"interpolation": policy.interpolation, "fill": policy._fill}
            apply = policy._apply_image_or_video_transform
            results.append(by_torchvision(apply, pixels, name, magnitude, **options))
            names.append(name)
    drawn = im.rand_augment(np.stack([pixels] * 700), 1, 20, seed=0).reshape(700, -1)
    _, firsts, counts = np.unique(drawn.sum(axis=1), return_index=True, return_counts=True)
    shares = dict.fromkeys(names, 0)
    for found, count in zip(drawn[firsts], counts, strict=True):
        errors = [levels(found, result.ravel()).mean() for result in results]
        assert min(errors) < 1.5
        shares[names[np.argmin(errors)]] += count
    assert len(firsts) == len(results)
    assert all(25 < count < 80 for count in shares.values()), shares


@pytest.mark.parametrize("size", [(30, 40), (4, 60)])
def test_random_resized_crop_draws_torchvisions_boxes(size):
    torch.manual_seed(0)
    count, blank = 1500, torch.zeros(1, *size)
    theirs = [
        v2.RandomResizedCrop.get_params(blank, (0.08, 1), (3 / 4, 4 / 3)) for _ in range(count)
    ]
    places = np.stack([np.indices(size, np.uint8).transpose(1, 2, 0)] * count)
    crops = im.random_resized_crop(places, 60, method="nearest", seed=0).astype(int)
    ours = np.hstack([crops[:, 0, 0], crops[:, -1, -1] + 1 - crops[:, 0, 0]])
    for measure in (np.mean, np.std):
        assert np.allclose(measure(ours, axis=0), measure(theirs, axis=0), atol=1)


def test_random_erasing_paints_one_rectangle():
    erased = im.random_erasing(np.ones((400, 40, 50, 3), np.float32), value=(2, 3, 4), seed=0)
    painted = (erased == (2, 3, 4)).all(axis=-1)
    assert (erased[~painted] == 1).all()
    assert np.array_equal(painted, painted.any(1, keepdims=True) & painted.any(2, keepdims=True))
    torch.manual_seed(0)
    theirs = np.array([1 - v2.RandomErasing()(torch.ones(1, 40, 50)).mean() for _ in range(400)])
    ours = painted.mean(axis=(1, 2))
    assert abs(ours.mean() - theirs.mean()) < 0.02
    assert abs((ours > 0).mean() - 0.5) < 0.08
    noisy = im.random_erasing(np.zeros((99, 99), np.float32), 1, value="random", seed=0)
    assert 0.85 < noisy[noisy != 0].std() < 1.15


@pytest.mark.parametrize("mix", [im.mixup, im.cutmix])
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_labels_are_mixed_as_the_pixels_are(mix, dtype):
    classes = np.arange(300) % 3
    images = np.tile(255 * np.eye(3)[classes, None, None], (1, 20, 30, 1)).astype(dtype)
    batches = hr.Dataset.from_tensor_slices((images, classes)).batch(300)
    ((mixed, labels),) = batches.map(lambda x, y: mix(x, y, num_classes=3, seed=0), native=True)
    assert (mixed.dtype, labels.dtype) == (dtype, np.float32)
    assert np.allclose(mixed.mean(axis=(1, 2), dtype=float) / 255, labels, atol=0.003)
    assert not labels[np.arange(300), (classes + 1) % 3].any()
    torch.manual_seed(0)
    transform = (v2.MixUp if mix is im.mixup else v2.CutMix)(num_classes=2)
    pair = torch.zeros(2, 1, 20, 30), torch.arange(2)
    theirs = [transform(*pair)[1][0, 0] for _ in range(300)]
    assert abs(labels[np.arange(300), classes].mean() - np.mean(theirs)) < 0.06
    assert np.array_equal(mix(images, np.eye(3)[classes], p=0)[0], images)
