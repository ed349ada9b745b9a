"""Pillow's calls give the same bytes, errors and side effects when they are fused."""

import copy
import io
import pickle
import random

import numpy as np
import pytest
from fusing import encoded, in_child, photo, same_when_fused
from PIL import Image, ImageDraw, ImageEnhance, ImageFile, ImageFilter, ImageOps

from headrace import _fusion
from headrace._fusion.registry import ROUNDS_EACH_STEP
from headrace._native import Picture

U = random.uniform


def size():
    return random.choice([1, 3, 17, 64, 65, 150]), random.choice([2, 16, 33, 90])


def fill():
    return random.choice([None, 0, 99, "red"])


def box(image):
    left, top = U(-5, image.width / 2), random.randint(-5, image.height // 2)
    return left, top, left + U(7, image.width), top + random.randint(7, image.height + 7)


def affine():
    usual = [U(0.7, 1.3), U(-0.4, 0.4), U(-9, 9), U(-0.4, 0.4), U(0.7, 1.3), U(-9, 9)]
    shear, shift = [1, U(-0.3, 0.3), 0, 0, 1, 0], [1, 0, 0, 0, U(0.9, 1.1), U(-9, 9)]
    return random.choice([usual, shear, shift, [1, 0, U(-9, 9), 0, 1, 0]])


def drawn_on(image):
    ImageDraw.Draw(image).line((0, 0, 30, 20), fill=200)
    return image


def poked(image):
    before, pixels = image.copy(), image.load()
    pixels[0, 0] = 9
    return Image.blend(before, image, 0.5)


def pasted_on(image):
    image.paste(image.transpose(0), (3, 4))
    return image


def shrunk(image):
    image.thumbnail((30, 30))
    return image


FUSED = {
    "crop": lambda im: im.crop(box(im)),
    "resize": lambda im: im.resize(size(), random.choice([None, 0, 1, 2, 3, 4])),
    "one_side": lambda im: im.resize((im.width, 31), 2).resize((45, 31), 3),
    "transpose": lambda im: im.transpose(random.randrange(7)),
    "convert": lambda im: im.convert(random.choice(["L", "RGB"])),
    "rotate": lambda im: im.rotate(U(-180, 180), random.choice([0, 2, 3]), True, fillcolor=fill()),
    "affine": lambda im: im.transform(im.size, 0, affine(), random.choice([0, 2, 3])),
    "perspective": lambda im: im.transform(
        size(), 2, [*affine(), U(-0.003, 0.003), 0.001], random.choice([0, 2, 3]), fillcolor=fill()
    ),
    "expand": lambda im: ImageOps.expand(im, random.choice([3, (1, 2), (0, 5, 2, 1)]), fill() or 7),
    "levels": lambda im: ImageOps.posterize(ImageOps.solarize(ImageOps.invert(im), 99), 5),
    "stretch": lambda im: random.choice([ImageOps.autocontrast, ImageOps.equalize])(im),
    "colour": lambda im: ImageEnhance.Color(im).enhance(U(0, 2)),
    "contrast": lambda im: ImageEnhance.Contrast(im).enhance(U(0, 2)),
    "brightness": lambda im: ImageEnhance.Brightness(im).enhance(U(0, 2)),
    "sharpness": lambda im: ImageEnhance.Sharpness(im).enhance(U(0, 2)),
    "filter": lambda im: im.filter(random.choice([ImageFilter.EMBOSS, ImageFilter.DETAIL()])),
    "blur": lambda im: im.filter(ImageFilter.GaussianBlur(random.choice([U(0.1, 3), U(3, 70)]))),
    "array": lambda im: Image.fromarray(np.array(im)[::-1]),
}
OTHERS = [
    *(drawn_on, poked, pasted_on, shrunk, copy.copy, copy.deepcopy, ImageOps.exif_transpose),
    lambda im: pickle.loads(pickle.dumps(im)),
    lambda im: im.point(lambda level: level // 2),
    lambda im: im.point([level * 1.7 for level in range(256)] * len(im.mode)),
    lambda im: im.filter(ImageFilter.BLUR),
    lambda im: im.resize(size(), 5),
    lambda im: im.resize(size(), box=(0, 0, 1, 1)),
    lambda im: Image.merge(im.mode, im.split()[::-1]),
    lambda im: im.convert("P").resize(size()).convert("RGB"),
    lambda im: Image.open(io.BytesIO(encoded(im))),
]


@pytest.mark.parametrize("name", FUSED)
def test_each_step_is_fused_and_exact(files, name):
    sound = [path for path in files if "progressive" not in path and "inks" not in path]
    report = same_when_fused(lambda i: FUSED[name](Image.open(sound[i % len(sound)])), 60)
    assert report.fused["Pillow's JPEG decoding"] == 40
    assert report.fused["Pillow's PNG decoding"] == 20
    stopped = {call.rpartition(".")[2] for call in report.stopped}
    assert stopped <= (set() if ROUNDS_EACH_STEP else {"blend", "filter", "transform"})


def test_random_programs(files):
    def load(index):
        with open(files[index % len(files)], "rb") as file:
            images = [Image.open(file).convert("RGB")]
        for _ in range(6):
            images.append(random.choice([*FUSED.values(), *OTHERS])(random.choice(images[-2:])))
        return images

    report = same_when_fused(load, 300, errors=True)
    assert report.stopped["PIL.Image.Image.paste"] > 0 and report.checks > 30


def test_hue_of_every_kind_of_colour():
    colours = np.random.default_rng(0).integers(256, size=(500, 500, 3), dtype=np.uint8)
    colours[:100] = colours[:100] // 85 * 85
    for turn in (0, 1, 100, 255):
        hsv = np.array(Image.fromarray(colours).convert("HSV"))
        hsv[..., 0] += np.uint8(turn)
        expected = Image.frombytes("HSV", (500, 500), hsv.tobytes()).convert("RGB")
        assert (Picture(colours).turn_hue(turn).array() == np.array(expected)).all()


@pytest.mark.parametrize("mode", ["P", "L", "1", "I", "I;16"])
def test_masks_keep_their_labels(mode):
    labels = np.array(photo(0, grey=True)) % 21
    mask = Image.fromarray(labels).convert("I" if mode == "I;16" else mode).convert(mode)
    data = encoded(mask, "TIFF" if mode == "I" else "PNG")

    def load(_):
        mask = Image.open(io.BytesIO(data)).resize((random.randint(9, 300), 77), Image.NEAREST)
        return mask.rotate(U(-30, 30)).crop(box(mask)).transpose(0), mask.getpalette()

    assert ("Image.resize" in same_when_fused(load).fused) == (mode == "L")


@pytest.mark.parametrize("truncated", [False, True])
@pytest.mark.parametrize("format", ["JPEG", "restarts", "PNG"])
def test_bad_files_do_what_they_do_in_pillow(format, truncated):
    options = {"restart_marker_blocks": 4} if format == "restarts" else {}
    whole = encoded(photo(1), "PNG" if format == "PNG" else "JPEG", **options)

    def load(index):
        ImageFile.LOAD_TRUNCATED_IMAGES = truncated
        data, at = bytearray(whole), random.randrange(len(whole))
        if index % 4:
            data[at : at + 2] = random.choice([b"\xff\xc4", b"\0\0", random.randbytes(2)])
        else:
            del data[at:]
        try:
            image = Image.open(io.BytesIO(data))
            image = image.convert("RGB") if max(image.size) < 500 else None
        except Exception as error:
            return type(error).__name__, str(error).split("<")[0]
        return image and image.crop((9, 20, 35, 38))

    same_when_fused(load, 300)


def test_a_file_behaves_as_loaded(files):
    def load(index):
        with Image.open(files[index]) as image:
            image.load()
        smaller = Image.open(files[index])
        smaller.draft(None, (10, 10))
        results = [image.format, image.tile, image.fp, dict(image.getexif()), smaller.copy()]
        results += [getattr(image, "text", None), image.getpixel((1, 1)), image == image.copy()]
        closed = image.copy()
        closed.close()
        with pytest.raises(ValueError, match="closed image"):
            closed.resize((3, 3))
        return results

    same_when_fused(load, len(files))


def test_a_subclass_keeps_its_own_ways(files):
    class Negative(Image.Image):
        def _new(self, memory):
            return super()._new(memory.chop_invert())

    def load(index):
        image = Image.open(files[index]).convert("RGB")
        image.__class__ = Negative
        return image.resize((20, 20))

    same_when_fused(load, 4)


def test_a_rule_that_differs_is_withdrawn(files):
    def change_pillow():
        resize = Image.Image.resize
        Image.Image.resize = lambda self, size: resize(self, size, Image.BOX)

    report = same_when_fused(lambda i: Image.open(files[i]).resize((9, 9)), 4, before=change_pillow)
    assert "Image.resize" not in report.fused
    assert "Image.resize, whose result differed" in "\n".join(_fusion.describe([report]))


def test_an_unknown_version_is_left_alone(files):
    def work():
        import PIL

        from headrace._fusion import libraries

        PIL.__version__, libraries._unprepared[:] = "99.0.0", libraries._ALL[:1]
        libraries._prepared.clear()
        _fusion.install()
        Image.open(files[0]).resize((9, 9))
        return _fusion.describe([_fusion.report()])

    assert in_child(work) == ["not fused: PIL 99.0.0, a version that has no rules"]


def test_preparing_patches_nothing():
    before = dict(vars(Image.Image)), dict(vars(Image))
    _fusion.prepare()
    assert (dict(vars(Image.Image)), dict(vars(Image))) == before


def test_real_files(samples):
    folders = [samples / "corpus/jpeg", samples / "corpus/png", samples / "photos"]
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())

    def load(index):
        image = Image.open(paths[index]).convert("RGB")
        return image.crop(box(image)).resize((48, 40))

    assert same_when_fused(load, len(paths), errors=True).fused["Pillow's JPEG decoding"] > 150
