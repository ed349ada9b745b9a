"""AVIF and the PNM family against Pillow, and the formats that are refused by name."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence

import headrace as hr
from headrace.image import decode_image
from images import encoded, photo

PIXELS = photo(33, 47, 4, noise=40)


def difference(ours, image):
    theirs = np.atleast_3d(ImageOps.exif_transpose(image))
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(int) - theirs).max()


@pytest.mark.parametrize("subsampling", ["4:2:0", "4:2:2", "4:4:4", "4:0:0"])
@pytest.mark.parametrize("range_", ["full", "limited"])
def test_avif_is_pillows_but_for_rounding(subsampling, range_):
    for mode, size in [("RGB", 33), ("RGBA", 32), ("RGB", 1)]:
        options = {"subsampling": subsampling, "range": range_, "speed": 10}
        data = encoded(PIXELS[:size, -size:], "AVIF", mode, **options)
        ours = decode_image(data, len(mode))
        assert difference(ours, Image.open(io.BytesIO(data)).convert(mode)) <= 3


@pytest.mark.parametrize("tag", range(1, 9))
def test_avif_is_turned_upright(tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    data = encoded(PIXELS, "AVIF", exif=exif, speed=10)
    assert difference(decode_image(data), Image.open(io.BytesIO(data))) <= 3
    assert decode_image(data, apply_exif_orientation=False).shape == PIXELS.shape


def test_avif_of_more_bits_and_of_several_frames():
    deep = PIXELS[..., :3].astype(np.uint16) * 16
    data = bytes(imagecodecs.avif_encode(deep, level=100, bitspersample=12, speed=10))
    assert np.abs(decode_image(data, dtype=None) / 65535 - deep / 4095).max() < 0.001
    later = [Image.fromarray(photo(33, 47, 4, seed=seed)) for seed in (1, 2)]
    data = encoded(PIXELS, "AVIF", save_all=True, append_images=later, speed=10)
    frames = decode_image(data, expand_animations=True)
    for ours, theirs in zip(
        frames, ImageSequence.Iterator(Image.open(io.BytesIO(data))), strict=True
    ):
        assert difference(ours, theirs) <= 3
    assert np.array_equal(decode_image(data, page=2), frames[2])


@pytest.mark.parametrize("mode", ["1", "L", "RGB"])
def test_pnm_is_pillows(mode):
    data = encoded(PIXELS, "PPM", mode)
    assert difference(decode_image(data, 3), Image.open(io.BytesIO(data)).convert("RGB")) == 0


def test_pnm_as_text_and_with_its_own_white():
    assert decode_image(b"P1 3 1\n101").ravel().tolist() == [0, 255, 0]
    assert decode_image(b"P3\n# made by hand\n1 1\n255\n1 2 3\n").ravel().tolist() == [1, 2, 3]
    for white, dtype in [(20, "u1"), (4095, ">u2"), (65535, ">u2")]:
        levels = np.arange(white + 1)
        data = b"P5\n%d 1\n%d\n" % (len(levels), white) + levels.astype(dtype).tobytes()
        assert difference(decode_image(data, dtype=None), Image.open(io.BytesIO(data))) <= 1
        assert np.array_equal(decode_image(data, expand_palette=False).ravel(), levels)


def test_pfm_keeps_its_floats():
    depths = np.float32([[1.5, np.inf], [-3, 900]])
    assert np.array_equal(decode_image(encoded(depths, "PPM"), dtype=None)[..., 0], depths)
    colour = np.arange(12, dtype=">f4").reshape(2, 2, 3)
    data = b"PF\r\n2 2\r\n1.0\r\n" + colour[::-1].tobytes()
    assert np.array_equal(decode_image(data, dtype=np.float32), colour)


def test_sizes_are_checked_from_the_header():
    for header in (b"P5 60000 60000 255\n", b"Pf 60000 60000 -1\n"):
        with pytest.raises(hr.LimitError, match="pixels"):
            decode_image(header)
    data, before = encoded(PIXELS, "AVIF", speed=10), hr.set_limits()
    hr.set_limits(pixels=100)
    try:
        with pytest.raises(hr.LimitError, match="pixels"):
            decode_image(data)
    finally:
        hr.set_limits(**before)


@pytest.mark.parametrize(
    "name, data",
    [
        ("JPEG 2000", encoded(PIXELS, "JPEG2000")),
        ("JPEG XL", b"\xff\x0a" + bytes(30)),
        ("HEIC", b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(30)),
        ("ICO", encoded(PIXELS, "ICO")),
    ],
    ids=range(4),
)
def test_other_formats_are_refused_by_name(name, data):
    with pytest.raises(hr.DataError, match=f"is {name}, which is not supported.*loses nothing"):
        decode_image(data)
