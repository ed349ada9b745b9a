"""Decoding and encoding, against Pillow."""

import io
import struct
import zlib

import numpy as np
import pytest
from PIL import Image, ImageOps, ImageSequence

import headrace as hr
from headrace.image import decode_image
from images import encoded, photo
from places import DATA

SUFFIXES = {".jpg", ".jpeg", ".png", ".gif", ".bmp", ".tif", ".tiff", ".webp"}
REFUSED = {"monkey12.jpg"}
"""Sound files that are not supported. PngSuite's damaged files start with x."""
NOT_COMPARED = {"rgb32f_color.tiff"}
"""Pillow refuses floats in colour."""
TOLERANCES = {"rgb16-565.bmp": 1}
"""Five bits are widened to eight with other rounding."""
BLANK_IF_INVISIBLE = {"large-gif-anim-combine.gif"}
"""An animation starts from a transparent black canvas."""

pytestmark = pytest.mark.filterwarnings("ignore:Palette images")


def by_pillow(data, mode="RGB"):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(data)))
    if image.mode.startswith("I;16"):
        # Pillow's own conversion clips at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return np.atleast_3d(image.convert(mode))


def difference(a, b):
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).max()


@pytest.mark.parametrize(
    "folder",
    ["photos", *(f"corpus/{name}" for name in ("jpeg", "png", "gif", "bmp", "tiff", "webp"))],
)
def test_real_files_decode_as_in_pillow(samples, folder):
    paths = [path for path in (samples / folder).rglob("*") if path.suffix.lower() in SUFFIXES]
    assert paths
    differing = {}
    for path in paths:
        data = path.read_bytes()
        if path.name in REFUSED or (path.suffix == ".png" and path.name.startswith("x")):
            with pytest.raises(hr.DataError):
                decode_image(data)
            continue
        ours = decode_image(data, channels=3)
        if path.name in NOT_COMPARED:
            continue
        theirs = by_pillow(data)
        if path.name in BLANK_IF_INVISIBLE:
            theirs = theirs * (by_pillow(data, "RGBA")[..., 3:] > 0)
        if difference(ours, theirs) > TOLERANCES.get(path.name, 0):
            differing[path.name] = difference(ours, theirs)
    assert not differing


JPEG_KINDS = [
    {"quality": 100, "subsampling": 0},
    {"quality": 95, "subsampling": 1, "optimize": True},
    {"quality": 75, "subsampling": 2},
    {"quality": 5, "subsampling": 2, "optimize": True},
    {"quality": 90, "subsampling": 2, "progressive": True},
    {"quality": 90, "subsampling": 0, "progressive": True, "restart_marker_blocks": 5},
    {"quality": 90, "subsampling": 0, "restart_marker_blocks": 3},
    {"quality": 90, "subsampling": 2, "restart_marker_rows": 1},
    {"quality": 90, "keep_rgb": True},
]


@pytest.mark.parametrize("options", JPEG_KINDS, ids=str)
@pytest.mark.parametrize("noise", [0, 200])
def test_any_crop_of_a_jpeg_is_that_part_of_pillows_image(options, noise):
    rng = np.random.default_rng(noise)
    for height, width, channels in [(131, 177, 3), (33, 17, 3), (3, 2, 3), (70, 45, 1)]:
        pixels = photo(height, width, channels, noise=noise)
        data = encoded(pixels, "JPEG", **({"quality": 90} if channels == 1 else options))
        whole = by_pillow(data)
        assert np.array_equal(decode_image(data, 3), whole)
        top, left = rng.integers(height, size=25), rng.integers(width, size=25)
        parts = (top, left, rng.integers(height - top) + 1, rng.integers(width - left) + 1)

        def crop(y, x, h, w, data=data):
            return hr.image.crop_to_bounding_box(decode_image(data, 3), y, x, h, w)

        crops = hr.Dataset.from_tensor_slices(parts).map(crop, native=True)
        for found, y, x, h, w in zip(crops, *parts, strict=True):
            assert np.array_equal(found, whole[y : y + h, x : x + w]), (y, x, h, w)


@pytest.mark.parametrize("options", JPEG_KINDS[:3], ids=str)
@pytest.mark.parametrize("channels", [1, 3])
def test_later_crops_of_a_large_jpeg_start_from_seek_points(options, channels):
    """Two files of one shape take turns, so that neither may use the other's points."""
    rng = np.random.default_rng(channels)
    pixels = photo(200, 1500, channels, noise=120)
    files = [encoded(each, "JPEG", **options) for each in (pixels, pixels[::-1])]
    wholes = [by_pillow(data) for data in files]
    assert min(map(len, files)) > 50_000
    top, left = rng.integers(200, size=60), rng.integers(1500, size=60)
    places = (top, left, rng.integers(200 - top) + 1, rng.integers(1500 - left) + 1)
    crops = hr.Dataset.from_tensor_slices((files * 30, *places)).map(
        lambda data, *place: hr.image.crop_to_bounding_box(decode_image(data, 3), *place),
        native=True,
    )
    for found, whole, y, x, h, w in zip(crops, wholes * 30, *places, strict=True):
        assert np.array_equal(found, whole[y : y + h, x : x + w]), (y, x, h, w)


LONG_INTERVALS = [{"quality": 90, "restart_marker_blocks": count} for count in (1, 100, 3000)]


@pytest.mark.parametrize("options", JPEG_KINDS[:4] + JPEG_KINDS[-1:] + LONG_INTERVALS, ids=str)
def test_a_jpeg_is_joined_rightly_from_lanes_that_start_at_guesses(options):
    """In a flat or striped stretch, a decoder that is out of step can stay so."""
    pixels = photo(900, 1100, noise=20)
    pixels[100:400] = 200
    pixels[600:800] = np.arange(1100)[:, None] % 8 * 30
    for picture in (pixels, pixels[100:400], pixels[:, :20]):
        data = encoded(picture, "JPEG", **options)
        assert np.array_equal(decode_image(data), by_pillow(data))


@pytest.mark.parametrize("options", [JPEG_KINDS[1], JPEG_KINDS[-1], *LONG_INTERVALS[:2]], ids=str)
def test_damaged_jpeg_data_gives_an_error_or_pillows_pixels(options):
    rng = np.random.default_rng(0)
    data, refusals = encoded(photo(160, 200, noise=60), "JPEG", **options), 0
    for number in range(120):
        at = rng.integers(data.index(b"\xff\xda") + 20, len(data) - 2)
        patch = [b"\xff\x00" * 4, b"", rng.bytes(1)][number % 3]
        damaged = data[:at] + patch + data[min(at + rng.integers(40), len(data) - 2) :]
        try:
            found = decode_image(damaged)
        except hr.DataError:
            refusals += 1
        else:
            assert np.array_equal(found, by_pillow(damaged)), number
    assert 0 < refusals < 120


def png_with_filters(pixels, rng):
    """A PNG whose rows use every filter at random, in several chunks."""
    height, width, channels = pixels.shape
    step = channels * pixels.itemsize
    rows = pixels.astype(pixels.dtype.newbyteorder(">")).view(np.uint8).reshape(height, -1)
    padded = np.pad(rows.astype(int), ((1, 0), (step, 0)))
    left, up, corner = padded[1:, :-step], padded[:-1, step:], padded[:-1, :-step]
    neighbours = np.stack([left, up, corner])
    paeth = np.choose(np.abs(left + up - corner - neighbours).argmin(axis=0), neighbours)
    filters = rng.integers(5, size=(height, 1))
    filtered = rows - np.choose(filters, [0 * left, left, up, (left + up) // 2, paeth])
    data = zlib.compress(np.hstack([filters, filtered]).astype(np.uint8).tobytes())
    kind = [0, 4, 2, 6][channels - 1]
    header = struct.pack(">IIBBBBB", width, height, 8 * pixels.itemsize, kind, 0, 0, 0)
    return png_of(b"IHDR" + header, b"IDAT" + data[:5], b"IDAT" + data[5:], b"IEND")


def png_of(*chunks):
    framed = (
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_every_png_filter_is_undone(dtype, channels):
    rng = np.random.default_rng(channels)
    for height, width in [(1, 1), (1, 40), (40, 1), (16, 16), (17, 15), (33, 5), (70, 67)]:
        # Few levels make the ties that Paeth's predictor must break in the right order.
        for levels in (4, np.iinfo(dtype).max + 1):
            pixels = rng.integers(levels, size=(height, width, channels)).astype(dtype)
            assert np.array_equal(decode_image(png_with_filters(pixels, rng), dtype=None), pixels)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("tag", range(1, 9))
def test_exif_orientation_is_applied_unless_switched_off(format, tag):
    exif = Image.Exif()
    exif[0x0112] = tag
    options = {"lossless": True} if format == "WEBP" else {}
    data = encoded(photo(20, 40), format, exif=exif, **options)
    for decode in (decode_image, hr.image.decode_jpeg, hr.image.decode_png):
        assert np.array_equal(decode(data), by_pillow(data))
        assert decode(data).shape == ((40, 20, 3) if tag > 4 else (20, 40, 3))
        stored = decode(data, apply_exif_orientation=False)
        assert np.array_equal(stored, by_pillow(encoded(photo(20, 40), format, **options)))


def test_a_folder_of_mixed_files_makes_one_batch(tmp_path):
    image = Image.fromarray(photo(48, 64))
    kinds = [("RGB", "JPEG"), ("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "PNG"), ("RGB", "BMP")]
    for number, (mode, format) in enumerate(kinds):
        image.convert(mode).save(tmp_path / f"{number}.jpg", format)

    def load(path):
        return hr.image.resize(decode_image(hr.io.read_file(path), channels=3), (24, 24))

    (batch,) = hr.Dataset.list_files(str(tmp_path / "*.jpg")).map(load).batch(5)
    for number, found in enumerate(batch):
        expected = Image.open(tmp_path / f"{number}.jpg").convert("RGB")
        assert difference(found, np.asarray(expected.resize((24, 24), Image.BILINEAR))) <= 3


@pytest.mark.parametrize("stored", ["L", "LA", "RGB", "RGBA", "P", "1"])
def test_channels_convert_as_in_pillow(stored):
    data = encoded(np.asarray(photo(9, 13, 4)), "PNG", mode=stored)
    for channels, mode in enumerate(["L", "LA", "RGB", "RGBA"], 1):
        assert np.array_equal(decode_image(data, channels), by_pillow(data, mode)), mode


@pytest.mark.parametrize("numbers", [[0, 1, 255], [0, 1, 3]])
def test_a_palette_mask_keeps_its_numbers(numbers):
    indices = np.resize(np.array(numbers, np.uint8), (7, 11))
    mask = Image.fromarray(indices)
    mask.putpalette(np.random.default_rng(0).bytes(3 * (max(numbers) + 1)))
    file = io.BytesIO()
    mask.save(file, "PNG")
    found = hr.image.decode_png(file.getvalue(), expand_palette=False)
    assert np.array_equal(found, indices[..., None])
    assert set(hr.image.resize(found, (30, 5), "nearest").flat) == set(numbers)
    assert np.array_equal(decode_image(file.getvalue()), by_pillow(file.getvalue()))
    with pytest.raises(hr.DataError, match="palette, or a grey"):
        decode_image(encoded(photo(4, 4), "PNG"), expand_palette=False)


def test_sixteen_bits_are_kept_or_scaled_as_asked():
    depths = np.array([[0, 300, 65535]], np.uint16)
    data = encoded(depths, "PNG")
    for options in ({"dtype": np.uint16}, {"dtype": None}, {"expand_palette": False}):
        assert hr.image.decode_png(data, **options).ravel().tolist() == [0, 300, 65535]
    assert decode_image(data).ravel().tolist() == [0, 1, 255]
    assert np.allclose(decode_image(data, dtype=np.float32).ravel(), depths / 65535)
    assert set(hr.image.resize(depths, (5, 7), "nearest").flat) == {0, 300, 65535}
    white = encoded(np.full((1, 1), 255, np.uint8), "PNG")
    assert decode_image(white, dtype=np.uint16).item() == 65535


@pytest.mark.parametrize("format", ["GIF", "WEBP", "PNG"])
def test_an_animation_gives_its_first_frame_or_all(format):
    frames = [Image.new("RGB", (6, 4), (60 * i, 0, 255)) for i in range(3)]
    file = io.BytesIO()
    frames[0].save(file, format, save_all=True, append_images=frames[1:], lossless=True)
    expected = np.stack([f.convert("RGB") for f in ImageSequence.Iterator(Image.open(file))])
    assert difference(decode_image(file.getvalue(), 3), expected[0]) <= 1
    assert difference(decode_image(file.getvalue(), 3, expand_animations=True), expected) <= 1


@pytest.mark.parametrize(
    ("format", "options"),
    [
        ("JPEG", {}),
        ("JPEG", {"progressive": True}),
        ("JPEG", {"restart_marker_rows": 1}),
        *((format, {}) for format in ("PNG", "WEBP", "GIF", "BMP", "TIFF", "AVIF", "PPM")),
    ],
)
def test_a_cut_file_is_an_error_even_if_only_its_top_is_used(tmp_path, format, options):
    data = encoded(photo(96, 96, noise=50), format, **options)
    (tmp_path / "0.img").write_bytes(data)
    (tmp_path / "1.img").touch()
    files = hr.Dataset.list_files(str(tmp_path / "*.img"))
    corners = files.map(lambda path: decode_image(hr.io.read_file(path))[:2, :2]).batch(1)
    for share in [0, 0.002, 0.02, 0.3, 0.6, 0.95]:
        (tmp_path / "1.img").write_bytes(data[: int(len(data) * share)])
        with pytest.raises(hr.DataError, match=r"decode_image.*1\.img.*ignore_errors"):
            list(corners)


def test_damage_found_while_batching_names_the_file_and_can_be_skipped(tmp_path):
    data = encoded(photo(96, 96, noise=50), "JPEG")
    (tmp_path / "0.jpg").write_bytes(data)
    (tmp_path / "1.jpg").write_bytes(data[: len(data) // 2] + b"\xff\xd9")
    (tmp_path / "2.jpg").write_bytes(data)
    files = hr.Dataset.list_files(str(tmp_path / "*.jpg"))
    images = files.map(lambda path: decode_image(hr.io.read_file(path)))
    with pytest.raises(hr.DataError, match=r"decode_image.*1\.jpg.*cut or damaged"):
        list(images.batch(3))
    assert [len(batch) for batch in images.ignore_errors().batch(3)] == [2]


@pytest.mark.parametrize("mode", ["RGB", "P", "L"])
@pytest.mark.parametrize("width", [1, 6, 19, 40])
@pytest.mark.parametrize("direction", [1, -1])
def test_bmp_rows_of_any_padding_and_direction(mode, width, direction):
    data = bytearray(encoded(photo(23, width, noise=50), "BMP", mode))
    struct.pack_into("<i", data, 22, 23 * direction)
    files = hr.Dataset.from_tensors(data := bytes(data))
    for channels, wanted in enumerate(["L", "LA", "RGB", "RGBA"], 1):
        assert np.array_equal(decode_image(data, channels), by_pillow(data, wanted))

    def augment(image):
        return hr.image.resize(hr.image.rot90(image[2:, width // 3 :]), (9, 7)) / np.float32(255)

    (fused,) = files.map(lambda x: augment(decode_image(x)))
    assert np.array_equal(fused, augment(by_pillow(data)))


def test_a_bmp_mask_keeps_its_numbers_and_skipped_pixels_have_the_first_colour():
    mask = Image.fromarray(photo(9, 11)).quantize(8)
    mask.save(file := io.BytesIO(), "BMP")
    assert np.array_equal(decode_image(file.getvalue(), expand_palette=False)[..., 0], mask)
    # One row of four pixels: one of index 1, a jump over two, and one more.
    runs, palette = bytes([1, 1, 0, 2, 2, 0, 1, 1, 0, 1]), bytes([9, 9, 9, 0, 70, 70, 70, 0])
    header = struct.pack("<IiiHHIIiiII", 40, 4, 1, 1, 8, 1, len(runs), 0, 0, 2, 0)
    data = b"BM" + struct.pack("<III", 72, 0, 62) + header + palette + runs
    assert decode_image(data, 1).ravel().tolist() == [70, 9, 9, 70]
    assert decode_image(data, expand_palette=False).ravel().tolist() == [1, 0, 0, 1]


def test_only_the_images_own_bits_of_a_transparent_level_count():
    header, row = struct.pack(">IIBBBBB", 2, 1, 1, 0, 0, 0, 0), zlib.compress(b"\0\x80")
    data = png_of(b"IHDR" + header, b"tRNS\0\xff", b"IDAT" + row, b"IEND")
    assert decode_image(data).tolist() == [[[255, 0], [0, 255]]]


def test_webp_exif_may_keep_the_heading_that_it_has_in_a_jpeg():
    exif = Image.Exif()
    exif[0x0112] = 6
    # Pillow takes one heading off.
    data = encoded(photo(20, 40), "WEBP", exif=b"Exif\0\0" + exif.tobytes())
    assert b"Exif\0\0" in data
    assert decode_image(data).shape == (40, 20, 3)
    assert np.array_equal(decode_image(data), by_pillow(data))


def test_harmless_oddities_change_nothing():
    jpeg, png = encoded(photo(40, 40), "JPEG"), encoded(photo(40, 40), "PNG")
    tables = jpeg.index(b"\xff\xdb")
    for odd in (jpeg + b"video" * 99, jpeg[:-2], jpeg[:tables] + bytes(3) + jpeg[tables:]):
        assert np.array_equal(decode_image(odd), by_pillow(jpeg))
    for odd in (png + b"more", png[:-12]):
        assert np.array_equal(decode_image(odd), by_pillow(png))


@pytest.mark.parametrize("format", ["JPEG", "PNG", "GIF", "BMP", "WEBP", "TIFF", "AVIF", "PPM"])
def test_random_damage_gives_an_image_or_a_data_error(format):
    rng = np.random.default_rng(0)
    options = {"optimize": True, "restart_marker_blocks": 4} if format == "JPEG" else {}
    data = np.frombuffer(encoded(photo(24, 40, noise=60), format, **options), np.uint8)
    refusals = 0
    hr.set_limits(pixels=1 << 18)
    try:
        for _ in range(300):
            damaged = data.copy()
            damaged[rng.integers(min(len(data), 900), size=3)] = rng.integers(256, size=3)
            try:
                assert decode_image(damaged.tobytes(), 3).shape[2] == 3
            except (hr.DataError, hr.LimitError):
                refusals += 1
    finally:
        hr.set_limits(pixels=1 << 28)
    assert refusals


@pytest.mark.parametrize("name", ["frame-without-pixels", "short-alpha", "exif-of-4-gb"])
@pytest.mark.parametrize("expand_animations", [False, True])
def test_webp_that_contradicts_itself_is_a_quiet_data_error(name, expand_animations, capfd):
    data = (DATA / f"fuzzed/{name}.webp").read_bytes()
    with pytest.raises(hr.DataError, match="WEBP file is cut or damaged"):
        decode_image(data, expand_animations=expand_animations)
    assert capfd.readouterr().err == ""


def test_what_is_not_an_image_is_named():
    with pytest.raises(hr.DataError, match='starts with "<html>'):
        decode_image(b"<html>Not found</html>")
    with pytest.raises(hr.DataError, match="empty"):
        decode_image(b"")
    with pytest.raises(TypeError, match="read_file"):
        decode_image("cat.jpg")


def test_an_absurd_size_is_refused_from_the_header():
    png = png_of(b"IHDR" + struct.pack(">IIBBBBB", 10**5, 10**5, 8, 2, 0, 0, 0), b"IEND")
    jpeg = bytearray(encoded(photo(8, 8), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 60000, 60000)
    bmp = bytearray(encoded(photo(8, 8), "BMP"))
    struct.pack_into("<ii", bmp, 18, 60000, 60000)
    for data in (png, jpeg, bmp):
        with pytest.raises(hr.LimitError, match="pixels"):
            decode_image(bytes(data))
    with pytest.raises(hr.LimitError, match="pixels"):
        hr.image.resize(photo(8, 8), (10**5, 10**5))


@pytest.mark.parametrize("compression", [-1, 0, 6])
@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_pillow_reads_an_encoded_png(channels, compression):
    pixels = photo(11, 14, channels)
    data = hr.image.encode_png(pixels, compression)
    assert np.array_equal(np.atleast_3d(Image.open(io.BytesIO(data))), pixels)
    deep = pixels * np.uint16(251)
    assert np.array_equal(decode_image(hr.image.encode_png(deep), dtype=None), deep)


@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize("downsampling", [False, True])
def test_an_encoded_jpeg_is_pillows(channels, downsampling):
    pixels = photo(30, 41, channels)
    data = hr.image.encode_jpeg(
        pixels, quality=80, chroma_downsampling=downsampling, progressive=downsampling
    )
    theirs = encoded(pixels, "JPEG", quality=80, subsampling=2 * downsampling)
    assert np.array_equal(by_pillow(data), by_pillow(theirs))
    assert Image.open(io.BytesIO(data)).info.get("progressive", False) == downsampling
    with pytest.raises(TypeError, match="convert_image_dtype"):
        hr.image.encode_jpeg(pixels / 255)


def test_labels_of_16_bits_are_not_narrowed_to_zeros():
    labels = np.arange(12, dtype=np.uint16).reshape(3, 4, 1)
    with pytest.raises(hr.Error, match="dtype=None"):
        hr.image.decode_image(hr.image.encode_png(labels))
    assert np.array_equal(hr.image.decode_image(hr.image.encode_png(labels), dtype=None), labels)
    assert np.array_equal(hr.image.decode_image(hr.image.encode_png(labels << 8)), labels)
    assert not hr.image.decode_image(hr.image.encode_png(labels * 0)).any()
