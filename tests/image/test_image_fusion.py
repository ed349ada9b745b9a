"""Steps that fuse must give what they give one at a time."""

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from headrace import image as im
from images import encoded, photo

MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])
EXACT = hr.Options(exact=True)

STEPS = [
    lambda x: im.resize(x, (23, 31)),
    lambda x: im.resize(x, (70, 50), "bicubic"),
    lambda x: im.resize(x, (19, 40), "nearest"),
    lambda x: im.central_crop(x, 0.7),
    lambda x: im.resize_with_crop_or_pad(x, 40, 45),
    lambda x: im.affine(x, 25),
    lambda x: im.affine(x, -40, method="nearest", fill=1),
    lambda x: im.perspective(
        x, [(0, 0), (9, 0), (9, 9), (0, 9)], [(1, 0), (9, 1), (10, 10), (1, 9)]
    ),
    lambda x: im.gaussian_blur(x, 5),
    im.flip_left_right,
    im.flip_up_down,
    im.rot90,
    lambda x: x[1:, :-1],
    lambda x: x[::-1, :, ::-1],
    lambda x: x.transpose(1, 0, 2),
    lambda x: im.adjust_contrast(x, 1.3),
    lambda x: im.convert_image_dtype(x, np.float32),
    lambda x: x / np.float32(255),
    lambda x: (x - MEAN) * STD,
    lambda x: im.normalize(x, MEAN, STD),
]
ENDINGS = [
    lambda x: x,
    lambda x: x.transpose(2, 0, 1),
    lambda x: x.transpose(2, 1, 0)[1:, ::-1] * 2.0,
    lambda x: x[..., :1].astype(np.float16),
]


def sources():
    exif = Image.Exif()
    exif[0x0112] = 6
    pixels = photo(97, 142)
    return [
        encoded(pixels, "JPEG", subsampling=2),
        encoded(pixels, "JPEG", subsampling=1, exif=exif),
        encoded(pixels, "JPEG", mode="L"),
        encoded(pixels, "JPEG", mode="CMYK"),
        encoded(pixels, "PNG", mode="RGBA"),
        encoded(pixels, "BMP"),
    ]


def chain(a, b, c, d, ending):
    return lambda data: ending(d(c(b(a(im.decode_image(data, 3))))))


@pytest.mark.parametrize("seed", range(8))
def test_fused_steps_equal_single_steps_bit_for_bit(seed):
    rng, files = np.random.default_rng(seed), sources()
    for _ in range(12):
        function = chain(*rng.choice(STEPS, 4), rng.choice(ENDINGS))
        fused = hr.Dataset.from_tensor_slices(files).map(function, native=True).batch(1)
        for data, (found,) in zip(files, fused.with_options(EXACT), strict=True):
            expected = function(data)
            assert found.dtype == expected.dtype
            assert np.array_equal(found, expected)


def test_the_usual_training_pipeline_is_one_pass():
    def load(data):
        image = im.random_resized_crop(im.decode_image(data, 3), (32, 32), scale=(0.2, 0.5))
        return im.normalize(im.random_flip_left_right(image, p=1), MEAN, STD)

    ds = hr.Dataset.from_tensor_slices(sources()[:1]).map(load).batch(1)
    assert "decode JPEG -> crop -> resize -> flip -> convert to float32" in ds.explain()
    assert ds.element_spec.shape[1:] == (32, 32, 3)


def psnr(a, b):
    return 10 * np.log10(255**2 / max(np.mean((a.astype(float) - b) ** 2), 1e-3))


def in_pipeline(function, value, exact=False):
    ds = hr.Dataset.from_tensors(value).map(function, native=True, seed=0)
    return next(iter(ds.with_options(hr.Options(exact=exact))))


def test_a_run_of_warps_resamples_once():
    def there_and_back(x):
        x = im.flip_left_right(im.affine(x, 30, fill=1))
        return im.flip_left_right(im.affine(x, 30, fill=2))

    pixels = photo(80, 100, noise=40)
    once, twice = (in_pipeline(there_and_back, pixels, exact) for exact in (False, True))
    middle = np.s_[20:60, 30:70]
    assert np.array_equal(once[middle], pixels[middle])
    assert psnr(twice[middle], pixels[middle]) < 30
    # What a step cut off stays cut off.
    assert (once[0, 0] == 2).all() and np.mean((twice == 2) & (once != 2)) < 0.002


RUN = [
    lambda x: im.affine(x, 20, (3, -2), 1.1, fill=200),
    lambda x: im.perspective(x, seed=1, fill=50),
    lambda x: im.elastic(x, 60, 8, seed=2),
    lambda x: im.resize(x, (150, 170)),
    lambda x: im.resize(x, (70, 60)),
    lambda x: im.random_resized_crop(x, 90, (0.5, 0.9), seed=3),
    lambda x: im.center_crop(x, (66, 120), fill=99),
    im.rot90,
    im.flip_up_down,
]


def with_a_part(a, b, c, d):
    def run(x):
        image = d(c(b(a(x))))
        return image, image[11:-20, 30:-3]

    return run


def test_a_run_keeps_everything_in_place():
    rng, pixels = np.random.default_rng(0), photo(100, 120, noise=0) // 2 + 64
    for _ in range(80):
        run = with_a_part(*rng.choice(RUN, 4))
        (once, part), (singly, _) = (in_pipeline(run, pixels, exact) for exact in (False, True))
        assert np.median(np.abs(once.astype(int) - singly)) <= 1 and psnr(once, singly) > 25
        assert np.array_equal(part, once[11:-20, 30:-3])


def test_two_resizes_are_one_unless_the_first_loses_detail():
    pixels = photo(120, 120, noise=40)
    direct = in_pipeline(lambda x: im.resize(im.resize(x, 90), 40), pixels)
    assert np.array_equal(direct, im.resize(pixels, 40))
    coarse = in_pipeline(lambda x: im.resize(im.resize(x, 20), 120), pixels)
    assert np.array_equal(coarse, im.resize(im.resize(pixels, 20), 120))


def test_views_of_one_decoding_equal_views_of_their_own():
    def views(decode):
        sizes = enumerate([12, 12, 40, 200, 200])
        return tuple(
            im.random_resized_crop(decode(), size, (0.8, 0.9), seed=seed) for seed, size in sizes
        )

    def shared(data):
        image = im.decode_image(data, 3)
        return views(lambda: image)

    files = hr.Dataset.from_tensor_slices([*sources(), encoded(photo(400, 500), "JPEG")] * 3)
    together = files.map(shared, native=True).batch(7)
    apart = files.map(lambda x: views(lambda: im.decode_image(x, 3)), native=True).batch(7)
    for ours, theirs in zip(together, apart, strict=True):
        assert all(map(np.array_equal, ours, theirs))


def test_a_later_view_takes_the_finer_scale_of_an_earlier_one():
    def views(data):
        image = im.decode_image(data)
        return im.resize(image, 20), im.resize(image, 300), im.resize(image, 20)

    data = encoded(photo(400, 500), "JPEG")
    (first, _, last), exact = in_pipeline(views, data), views(data)[0]
    assert np.array_equal(last, exact) and not np.array_equal(first, exact)


def reduced_against_exact(files, function):
    def run(exact):
        ds = hr.Dataset.from_tensor_slices(files).map(function, native=True)
        return ds.with_options(hr.Options(exact=exact))

    return [psnr(a, b) for a, b in zip(run(False), run(True), strict=True)]


@pytest.mark.parametrize("tag", range(1, 9))
def test_reduced_decoding_keeps_a_crop_in_place(tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    data = encoded(photo(403, 397, noise=0), "JPEG", quality=95, exif=exif)
    for size in (20, 55, 110):

        def load(data, size=size):
            # The outermost pixels see a little beyond the crop, which is no misplacement.
            return im.resize(im.decode_image(data)[5:-27, 3:-30], (size, size))[1:-1, 1:-1]

        (ratio,) = reduced_against_exact([data], load)
        assert 40 < ratio < 70


@pytest.mark.parametrize("subsampling", [0, 2])
@pytest.mark.parametrize("channels", [1, 3])
def test_a_progressive_file_is_reduced_like_a_sequential_one(subsampling, channels):
    pixels = photo(300, 280, noise=40)
    files = [encoded(pixels, "JPEG", subsampling=subsampling, progressive=p) for p in (False, True)]
    for size in (12, 30, 70):
        sequential, progressive = hr.Dataset.from_tensor_slices(files).map(
            lambda x, size=size: im.resize(im.decode_image(x, channels)[9:200], size), native=True
        )
        assert np.array_equal(sequential, progressive)


@pytest.mark.parametrize("size", [32, 96, 224])
def test_reduced_decoding_of_photos_is_close_to_exact(samples, size):
    files = [path.read_bytes() for path in sorted((samples / "photos").glob("*.JPEG"))]
    ratios = reduced_against_exact(
        files, lambda x: im.random_resized_crop(im.decode_image(x, 3), size, seed=1)
    )
    reduced = [ratio for ratio in ratios if ratio < 70]
    assert np.mean(reduced) >= 40
    assert min(reduced) >= 33


@pytest.mark.parametrize("shape", [(4, 5, 3), (60, 70, 3), (2, 30, 40, 3)])
def test_conversions_are_numpys_arithmetic(shape):
    pixels = np.random.default_rng(0).integers(256, size=(3, *shape), dtype=np.uint8)
    unit = pixels * np.float32(1 / 255)
    deep = pixels.astype(np.uint16) << 8
    cases = [
        (pixels, lambda x: im.convert_image_dtype(x, np.float32), unit),
        (pixels, lambda x: im.convert_image_dtype(x, np.float16), pixels * np.float16(1 / 255)),
        (pixels, lambda x: im.convert_image_dtype(x, np.uint16), deep),
        (deep + 255, lambda x: im.convert_image_dtype(x, np.uint8), pixels),
        (unit, lambda x: im.convert_image_dtype(x, np.uint8), pixels),
        (unit - 2, lambda x: im.convert_image_dtype(x, np.uint8), 0 * pixels),
        (pixels, lambda x: im.normalize(x, MEAN, STD), (pixels / np.float32(255) - MEAN) / STD),
        (deep, lambda x: im.normalize(x, 0.5, 2), (deep / np.float32(65535) - 0.5) / 2),
        (unit, lambda x: im.normalize(x, 127.5, STD), (unit - 127.5) / STD),
    ]
    for source, function, expected in cases:
        (batch,) = hr.Dataset.from_tensor_slices(source).map(function, native=True).batch(3)
        for found in (batch, function(source)):
            assert found.dtype == expected.dtype
            assert np.array_equal(found, expected)


@pytest.mark.parametrize("width", [512, 511])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_a_batch_that_is_written_past_the_caches_has_every_item(width, dtype):
    pixels = photo(500, width)
    expected = (pixels[:, ::-1] / np.float32(255) - np.float32([0.1, 0.2, 0.3])).astype(dtype)

    def load(data):
        image = hr.image.decode_image(data, 3)[:, ::-1]
        return (image / np.float32(255) - np.float32([0.1, 0.2, 0.3])).astype(dtype)

    (batch,) = hr.Dataset.from_tensor_slices([encoded(pixels, "BMP")] * 12).map(load).batch(12)
    assert batch.nbytes > 16 << 20 and (batch == expected).all()
