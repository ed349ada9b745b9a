"""TIFF, against Pillow and tifffile."""

import io
import itertools
import struct

import numpy as np
import pytest
import tifffile
from PIL import Image

import headrace as hr
from headrace.image import decode_image
from images import encoded, photo

PIXELS = photo(45, 70, 4, noise=30)


def written(pixels, **options):
    tifffile.imwrite(file := io.BytesIO(), pixels, **options)
    return file.getvalue()


def by_pillow(data, mode="RGB"):
    return np.atleast_3d(Image.open(io.BytesIO(data)).convert(mode))


def with_tag(data, tag, new_tag=None, value=None):
    """A little-endian file in which one short of the first directory is renamed or changed."""
    data, at = bytearray(data), tifffile.TiffFile(io.BytesIO(data)).pages[0].tags[tag].offset
    struct.pack_into("<H", data, *((at, new_tag) if value is None else (at + 8, value)))
    return bytes(data)


@pytest.mark.parametrize(
    "compression, modes",
    [
        *(
            (name, "1 L LA P PA RGB RGBA CMYK")
            for name in ("raw", "tiff_lzw", "tiff_adobe_deflate", "packbits", "lzma", "zstd")
        ),
        *((name, "1") for name in ("group3", "group4", "tiff_ccitt")),
        ("jpeg", "L RGB RGBA CMYK YCbCr"),
    ],
)
def test_what_pillow_writes_decodes_as_in_pillow(compression, modes):
    for mode in modes.split():
        source = PIXELS if "A" in mode else PIXELS[..., :3]
        data = encoded(source, "TIFF", mode, compression=compression, strip_size=2000)
        assert np.array_equal(decode_image(data, 4), by_pillow(data, "RGBA")), mode


@pytest.mark.parametrize("options", [0, 1, 4, 5])
@pytest.mark.parametrize("fill_order", [1, 2])
def test_every_kind_of_group_3(options, fill_order):
    tags = {292: options, 266: fill_order}
    data = encoded(PIXELS, "TIFF", "1", compression="group3", tiffinfo=tags)
    assert np.array_equal(decode_image(data), by_pillow(data, "L"))


def test_other_colour_spaces_are_close_to_pillows():
    for mode, tolerance in [("YCbCr", 1), ("LAB", 1)]:
        data = encoded(PIXELS[..., :3], "TIFF", mode, compression="tiff_lzw")
        assert np.abs(decode_image(data) - by_pillow(data).astype(int)).mean() <= tolerance
    premultiplied = np.asarray(Image.fromarray(PIXELS).convert("RGBa"))
    data = written(premultiplied, photometric="rgb", extrasamples=["assocalpha"])
    assert np.array_equal(decode_image(data), by_pillow(data, "RGBA"))
    data = written(PIXELS[..., 0], photometric="miniswhite")
    assert np.array_equal(decode_image(data), by_pillow(data, "L"))


@pytest.mark.parametrize(
    "dtype", [*(kind + size for kind in "ui" for size in "1248"), "f2", "f4", "f8"]
)
def test_any_crop_of_any_layout_holds_the_stored_numbers(dtype):
    rng = np.random.default_rng(0)
    layouts = itertools.product([1, 3, 13], ["contig", "separate"], [None, (16, 32)], "<>")
    for channels, planes, tile, order in layouts:
        numbers = rng.normal(0, 3000, (37, 50, channels)).astype("i8").astype(dtype)
        compression = rng.choice([None, "zlib", "lzw", "zstd"])
        data = written(
            (np.moveaxis(numbers, 2, 0) if planes == "separate" else numbers).squeeze(),
            photometric="minisblack",
            planarconfig=planes if channels > 1 else None,
            tile=tile,
            rowsperstrip=5,
            byteorder=order,
            bigtiff=rng.random() < 0.5,
            compression=compression,
            predictor=compression is not None and dtype not in ("u8", "i8"),
        )
        np.testing.assert_array_equal(decode_image(data, dtype=None), numbers, strict=True)
        top, left = rng.integers(30, size=2).tolist()

        def crop(data, top=top, left=left):
            return decode_image(data, dtype=None)[top : top + 7, left : left + 20]

        (found,) = hr.Dataset.from_tensors(data).map(crop, native=True)
        assert np.array_equal(found, numbers[top : top + 7, left : left + 20])


@pytest.mark.parametrize("bits", [2, 4, 12])
def test_packed_bits(bits):
    levels = np.arange(35 * 9).reshape(35, 9) % 2**bits
    data = written(levels.astype("u2" if bits > 8 else "u1"), bitspersample=bits)
    scale = 1 if bits > 8 else 255 // (2**bits - 1)
    assert np.array_equal(decode_image(data, dtype=None)[..., 0], levels * scale)


@pytest.mark.parametrize("compression", ["jpeg", "webp"])
def test_tiles_of_photos(compression):
    data = written(PIXELS[..., :3], compression=compression, tile=(32, 32))
    assert np.array_equal(decode_image(data), tifffile.imread(io.BytesIO(data)))


def test_a_palette_mask_keeps_its_numbers():
    mask = Image.fromarray(PIXELS[..., :3]).quantize(8)
    mask.save(file := io.BytesIO(), "TIFF")
    assert np.array_equal(decode_image(file.getvalue(), expand_palette=False)[..., 0], mask)


def test_measurements_are_kept_or_refused_and_never_clipped():
    heights = np.array([[-400, 0, 8848]])
    for dtype in ("i2", "i4", "f4"):
        data = written(heights.astype(dtype))
        assert decode_image(data, dtype=np.float32).ravel().tolist() == [-400, 0, 8848]
        with pytest.raises(hr.DataError, match=r"-400 to 8848.*dtype=None"):
            decode_image(data)
    assert decode_image(written(np.int32([[0, 7, 255]]))).ravel().tolist() == [0, 7, 255]
    assert decode_image(written(np.float32([[0, 0.5, 1]]))).ravel().tolist() == [0, 127, 255]


def test_pages():
    stack = np.arange(5 * 4 * 6, dtype=np.uint16).reshape(5, 4, 6)
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page in stack:
            writer.write(page)
            writer.write(page[::2, ::2], subfiletype=1)
    data = file.getvalue()
    assert np.array_equal(decode_image(data, dtype=None, expand_animations=True)[..., 0], stack)
    assert np.array_equal(decode_image(data, dtype=None)[..., 0], stack[0])
    assert np.array_equal(decode_image(data, dtype=None, page=3)[..., 0], stack[3])
    with pytest.raises(hr.DataError, match="no page 5 in a file of 5"):
        decode_image(data, page=5)
    uneven = encoded(PIXELS, "TIFF", save_all=True, append_images=[Image.new("L", (2, 2))])
    with pytest.raises(hr.DataError, match="page="):
        decode_image(uneven, expand_animations=True)


def test_tags_that_programs_leave_out_or_get_wrong():
    data = encoded(PIXELS[..., :3], "TIFF")
    for odd in (
        *(with_tag(data, tag, new_tag=60000) for tag in (262, 277, 278, 279)),
        with_tag(data, 279, value=5),
    ):
        assert np.array_equal(decode_image(odd), PIXELS[..., :3])


def test_what_cannot_be_decoded_is_named():
    with pytest.raises(hr.DataError, match=r"LERC is not supported.*loses nothing"):
        decode_image(with_tag(encoded(PIXELS, "TIFF"), 259, value=34887))
    with pytest.raises(hr.DataError, match="complex"):
        decode_image(written(np.zeros((2, 2), np.complex64)))


def test_limits_are_checked_from_the_directories():
    small = encoded(PIXELS, "TIFF", "L", compression="tiff_lzw")
    with pytest.raises(hr.LimitError, match="pixels"):
        decode_image(with_tag(with_tag(small, 256, value=60000), 257, value=60000))
    tiled = written(PIXELS[..., 0], tile=(16, 16))
    with pytest.raises(hr.LimitError, match="decompressed_bytes"):
        decode_image(with_tag(with_tag(tiled, 322, value=65520), 323, value=65520))
    (first,) = struct.unpack_from("<I", small, 4)
    looped = bytearray(small)
    struct.pack_into("<I", looped, first + 2 + 12 * small[first], first)
    with pytest.raises(hr.DataError, match="directories"):
        decode_image(bytes(looped), expand_animations=True)


@pytest.mark.parametrize(
    "compression", ["tiff_lzw", "tiff_adobe_deflate", "jpeg", "group4", "lzma"]
)
def test_random_damage_gives_an_image_or_a_data_error(compression):
    rng = np.random.default_rng(0)
    mode = "1" if compression == "group4" else "RGB"
    data = np.frombuffer(encoded(PIXELS[:9, :9], "TIFF", mode, compression=compression), np.uint8)
    refusals, before = 0, hr.set_limits()
    hr.set_limits(pixels=1 << 18, decompressed_bytes=1 << 24)
    try:
        for _ in range(500):
            damaged = data.copy()
            damaged[rng.integers(len(data), size=2)] = rng.integers(256, size=2)
            try:
                assert decode_image(damaged.tobytes(), 3).shape[2] == 3
            except (hr.DataError, hr.LimitError):
                refusals += 1
    finally:
        hr.set_limits(**before)
    assert refusals
