"""Functions as people write them: each gives Python's values, natively or not.

PYTEST_DONT_REWRITE, since a rewritten `assert` in a mapped function would call pytest.
"""

import collections
import copy
import dataclasses
import enum
import functools
import math
import operator
import os
import random
import types
import typing
import weakref
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from compiler_support import compare, elements, how_it_ran, is_native

RNG = np.random.default_rng(0)
# Sizes vary, so a size that was frozen would show.
IMAGES = [
    (RNG.integers(0, 256, (RNG.integers(5, 12), RNG.integers(5, 12), 3), np.uint8), index % 4)
    for index in range(24)
]
RECORDS = [{"image": image.astype(np.float32), "label": label} for image, label in IMAGES]
PATHS = [f"data/{name}/{at:03d}.{end}" for at, (name, end) in enumerate(
    [("cat", "jpg"), ("dog", "PNG"), ("é猫", "jpg"), ("a/b/dog", "tar.gz")] * 3)]  # fmt: skip

MEAN = np.array([120, 115, 100], np.float32)
TABLE = np.arange(12.0).reshape(4, 3)
WEIGHTS = [0.5, 1.0, 2.0, 4.0]
NAMES = ["cat", "dog", "é猫", "emu"]
NUMBERS = {name: at for at, name in enumerate(NAMES)}
ROOT = Path("/data")
DEBUG = False
SETTINGS = {"size": 4, "nested": {"scale": 2.0}, "log": print}
Sample = collections.namedtuple("Sample", "image label")


class Box(typing.NamedTuple):
    top: int
    left: int = 1

    def moved(self, by):
        return self._replace(top=self.top + by)


@dataclasses.dataclass
class Config:
    size: int = 4
    flip: bool = True

    @property
    def half(self):
        return self.size // 2


@dataclasses.dataclass(frozen=True)
class Window:
    top: int
    size: int

    def cut(self, image):
        return image[self.top : self.top + self.size]


class Mode(enum.Enum):
    TRAIN = 1
    TEST = 2


class Scale:
    offset = 1

    def __init__(self, factor):
        self.factor = factor

    def __call__(self, image):
        return self.shift(image * self.factor)

    def shift(self, image):
        return image + self.offset

    @staticmethod
    def halve(image):
        return image // 2

    @classmethod
    def unshift(cls, image):
        return image - cls.offset


class Centred(Scale):
    def __init__(self):
        super().__init__(2)

    def __call__(self, image):
        return super().__call__(image) - 3


class Clipped(Scale):
    def shift(self, image):
        return np.minimum(super(Clipped, self).shift(image), (lambda: self.offset * 99)())  # noqa: UP008


class Both(Centred, Clipped):
    def __call__(self, image):
        return super().__call__(image) * (lambda: self.factor)()


class Compose:
    def __init__(self, steps):
        self.steps = steps

    def __call__(self, image, label):
        for step in self.steps:
            image = step(image)
        return image, label


class Attributes(dict):
    __getattr__ = dict.__getitem__


class Slotted:
    __slots__ = ("size",)

    def __init__(self):
        self.size = 3


config, arguments, slotted = Config(), types.SimpleNamespace(size=3), Slotted()
attributes, mode, scale = Attributes(size=2), Mode.TRAIN, Scale(0.5)


def crop(image, size=3, *, top=0):
    return image[top : top + size, :size]


def doubled(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs) * 2

    return wrapper


def power(x, n):
    return x if n == 1 else x * power(x, n - 1)


def rows_of(image):
    for at in range(3):
        yield image[at]


ON_IMAGES = {
    "identity": lambda x, y: (x, y),
    "divide": lambda x, y: x / 255,
    "divide by float32": lambda x, y: (x / np.float32(255), y),
    "pad and one-hot": lambda x, y: (np.pad(x / 255, ((2, 2), (2, 2), (0, 0))), hr.one_hot(y, 4)),
    "cast": lambda x, y: hr.cast(x < 2, np.float32),
    "captured array": lambda x, y: (x - MEAN) / (MEAN * 2),
    "list operand": lambda x, y: x * [1, 2, 3],
    "captured row": lambda x, y: TABLE[y] + TABLE[y, 0],
    "captured list": lambda x, y: (x.astype(np.float32) * WEIGHTS[y], NAMES[y], NAMES[-1 - y]),
    "literal dict": lambda x, y: {0: 5, 1: 7}.get(int(y), -1),
    "chosen function": lambda x, y: (np.flipud, np.fliplr, crop, scale)[y](x),
    "dataclass": lambda x, y: x[: config.size, config.half :][:, :: -1 if config.flip else 1],
    "namespace": lambda x, y: x[: arguments.size, : slotted.size, : attributes.size],
    "settings": lambda x, y: x[: SETTINGS["size"]] * SETTINGS["nested"]["scale"],
    "enum": lambda x, y: x * mode.value if mode is Mode.TRAIN and mode.name != "TEST" else x,
    "helper": lambda x, y: (crop(x), crop(x, 2, top=y), crop(**{"image": x})),
    "decorated": doubled(lambda x, y: x + 1),
    "recursive": lambda x, y: power(x, 3),
    "partial": functools.partial(lambda x, y, size: crop(x, size), size=2),
    "inner partial": lambda x, y: functools.partial(crop, size=2)(x),
    "callable object": Compose([Scale(2), np.abs, scale.shift, Scale.halve, Scale.unshift]),
    "bound method": Compose([crop]).__call__,
    "object made inside": lambda x, y: Compose([Scale(y), crop])(x, y),
    "records made inside": lambda x, y: (Window(y, 2).cut(x), Box(y).moved(2), Sample(x, label=y)),
    "star arguments": lambda *parts: parts[::-1],
    "dict result": lambda x, y: {"x": x, "more": {"y": y, "none": None, "text": "a", "one": 1}},
    "list result": lambda x, y: [y, y + 1, 7],
    "shape": lambda x, y: (x.shape, x.ndim, x.size, len(x), x.dtype == np.uint8),
    "sizes are weak": lambda x, y: (x.astype(np.float32) / x.shape[0], x + x.shape[1]),
    "size arithmetic": lambda x, y: (len(x) / 2, -len(x) // 3, len(x) ** 2 % 3, len(x) << 2),
    "size builtins": lambda x, y: (round(len(x) / 2), int(len(x) * 0.7), abs(7 - len(x)), float(y)),
    "math": lambda x, y: (math.ceil(len(x) / 4), math.sqrt(x.size), math.prod(x.shape), math.pi),
    "min and max": lambda x, y: (min(x.shape[:2]), max(len(x), 8), min(y, 1.5), max(x.shape)),
    "divmod": lambda x, y: (divmod(len(x), 3), divmod(y, 3), sum(x.shape)),
    "computed zeros": lambda x, y: np.zeros((x.shape[0], 2), np.int8),
    "computed reshape": lambda x, y: x.reshape(x.shape[0] * x.shape[1], *x.shape[2:]),
    "computed depth": lambda x, y: hr.one_hot(y, len(x)),
    "array of scalars": lambda x, y: (np.array([y, len(x)], np.float32), np.float32(y).item()),
    "shape test": lambda x, y: x.shape[:2] == (8, 8) or x.shape[0] in (5, 6),
    "if on a value": lambda x, y: x[::-1] if y > 1 else x + 1,
    "if on a size": lambda x, y: x.transpose(1, 0, 2) if x.shape[0] > x.shape[1] else x,
    "and, or, not": lambda x, y: (y > 0 and len(x) > 7, y or 9, not y, bool(y), 0 < y < 3),
    "branches of two types": lambda x, y: x if y else {"empty": y},
    "random branch": lambda x, y: x + hr.random.normal() if hr.random.uniform() < 0.5 else x,
    "draws": lambda x, y: [hr.random.integers(0, 1000) for _ in range(3)],
    "comprehension": lambda x, y: np.stack([x[..., c] - MEAN[c] for c in range(3) if c != 1]),
    "generator": lambda x, y: (sum(row for row in rows_of(x)), tuple(v * 2 for v in (x, y))),
    "zip": lambda x, y: {f"c{i}": c - m for i, (c, m) in enumerate(zip(x.T, MEAN, strict=True))},
    "map and reduce": lambda x, y: functools.reduce(operator.add, map(crop, (x, x[1:]))),
    "sorted": lambda x, y: tuple(sorted(x.shape[:2], key=lambda size: -size)),
    "any and all": lambda x, y: (any(size > 9 for size in x.shape), all([y, len(x) > 6])),
    "loop over a label": lambda x, y: sum([at * x for at in range(y)], x),
    "isinstance": lambda x, y: (
        isinstance(x, np.ndarray), isinstance(y, int), isinstance(y, np.integer | str),
        isinstance(len(x), int), type(y) is np.int64, type(x[0, 0, 0]) is np.uint8, x is None,
        isinstance(np.where(y, 1, 2), np.ndarray), hasattr(x, "shape"), hasattr(len(x), "shape"),
    ),
    "dtype limits": lambda x, y: x / np.iinfo(x.dtype).max,
    "reductions": lambda x, y: (x.max(), x.sum(axis=(0, 1)), x.argmax(-1), (x > 9).all()),
    "where and clip": lambda x, y: np.where(x > 128, np.clip(x, 0, 200), 0),
    "repeated list": lambda x, y: tuple([5] * y),
    "negative power": lambda x, y: (2 ** (int(y) - 1), 1.5 ** 2),
    "mask": lambda x, y: x[x > 128],
    "super": Compose([Centred(), Both()]),
    "super inside": lambda x, y: Both()(x),
    "casts": lambda x, y: (np.astype(x, np.float32), x.astype(np.int16, casting="safe")),
    "ndmin": lambda x, y: (np.array(y, ndmin=1), np.array(x, np.float32, ndmin=5)),
    "pad with pairs": lambda x, y: np.pad(x, 1, constant_values=((7, 7), (7, 7), (7, 7))),
    "drawn turns": lambda x, y: (np.rot90(x, hr.random.integers(-4, 9)), np.rot90(x, y, (1, 2))),
    "rollaxis": lambda x, y: (np.rollaxis(x, 2), np.rollaxis(x, 0, 3), np.rollaxis(x, -3, -1)),
    "splits": lambda x, y: (*np.dsplit(x, 3), *np.hsplit(x, [2]), *np.vsplit(x, [1, y + 1])),
    "average": lambda x, y: (np.average(x), np.average(x, -1, [3, 6, 1]), np.average(x.T, 0, MEAN)),
    "diff": lambda x, y: (np.diff(x), np.diff(x, axis=0), np.diff(x > 99, axis=-2)),
    "isin": lambda x, y: (np.isin(y, [1, 2]), np.isin(x, (7, 300, -1)), np.isin(x // 64, [y])),
    "insert": lambda x, y: (np.insert(x[0, :, 0], 0, 1), np.insert(x[0], y - 2, [y, 9])),
    "triangles": lambda x, y: (np.tril(np.ones((len(x), 6), bool)), np.triu(x, y - 1)),
}  # fmt: skip


def spelling(function):
    ON_IMAGES[function.__name__.replace("_", " ")] = function
    return function


@spelling
def central_square(image, label):
    h, w, _ = image.shape
    side = min(h, w)
    top, left = (h - side) // 2, (w - side) // 2
    return image[top : top + side, left : left + side], label


@spelling
def in_place(image, label):
    image -= 1
    label += 1
    scaled = image.astype(np.float32)
    scaled -= MEAN
    scaled /= np.float64(3)
    np.clip(scaled, -9, 9, out=scaled)
    return image, scaled, label


@spelling
def output_by_position(image, label):
    scaled = image.astype(np.float32)
    np.divide(scaled, 255, scaled)
    red, _, _ = np.dsplit(scaled, 3)
    return scaled, red


@spelling
def through_an_alias(image, label):
    alias = image
    same = np.asarray(image)
    copy = image.copy()
    alias += 1
    same *= 2
    return image, copy


@spelling
def through_views(image, label):
    top, left, pixel = image[:3], image[:, :2], image[0, 0, 0]
    corner, chosen = top[:, :4], image[[0, 1]]
    corner += 7
    left[label] = 0
    image[..., 0] -= 1
    chosen += 1
    return image, top, left, corner, pixel, chosen


@spelling
def reshaped_then_changed(image, label):
    image = image.reshape(-1, 3)
    image -= 1
    return image


@spelling
def cutout(image, label):
    top = hr.random.integers(0, image.shape[0] - 2)
    image[top : top + 2, 1:3] = 0
    image[image > 250] = label
    return image


@spelling
def canvas(image, label):
    out = np.zeros((12, 12, 3), np.uint8)
    out[-1] = 9
    border = out[:, 0]
    out[: image.shape[0], : image.shape[1]] = image
    target = np.zeros(4)
    target[label] = 1
    return out, border, target


@spelling
def own_containers(image, label):
    parts, seen = [], {}
    parts.append(image[0])
    parts += [image[1]]
    seen.update(label=label)
    seen.setdefault("row", TABLE[label])
    first, *rest = image.shape
    return np.concatenate(parts), {**seen, "first": first}, rest


@spelling
def closures(image, label):
    total = 0

    def add(amount=1):
        nonlocal total
        total += amount

    add(label)
    add()
    return image * total


@spelling
def changed_copy_of_a_capture(image, label):
    row = TABLE[label].copy()
    row += 1
    return row


@spelling
def loops(image, label):
    while len(image) > 4:
        image = image[::2]
    for step in (1, 2, 3):
        if step == 2:
            continue
        if label == step:
            break
        image = image + step
    return image


@spelling
def checks_that_pass(image, label):
    import numpy

    assert image.ndim == 3, "expected an image"
    if label > 99:
        raise ValueError(f"bad label {label}")
    if DEBUG:
        print(label)
    return numpy.flipud(image)


@pytest.mark.parametrize("name", ON_IMAGES)
def test_native_on_images(name):
    mapped = compare(elements(IMAGES), ON_IMAGES[name])
    assert is_native(mapped), how_it_ran(mapped)


@pytest.mark.parametrize("name", ON_IMAGES)
def test_native_on_dense_columns(name):
    images, labels = zip(*((image[:5, :5], label) for image, label in IMAGES), strict=True)
    source = hr.Dataset.from_tensor_slices((np.stack(images), np.array(labels)))
    mapped = compare(source, ON_IMAGES[name])
    assert is_native(mapped), how_it_ran(mapped)


def change_a_dict(record):
    record["weight"] = TABLE[record["label"]]
    record["image"] /= 255
    record["target"] = hr.one_hot(record.pop("label"), 4)
    del record["weight"]
    return record


def change_a_copy(record):
    twin = copy.copy(record)
    twin["label"] = copy.copy(record["label"]) + 1
    twin["image"] /= 2
    image = copy.copy(twin["image"])
    image += 1
    return record, twin, image


ON_RECORDS = {
    "copy": change_a_copy,
    "item getter": operator.itemgetter("image"),
    "getter of two": operator.itemgetter("image", "label"),
    "method caller": operator.methodcaller("get", "label", 0),
    "change": change_a_dict,
    "select": lambda r: (r["image"], r.get("label"), r.get("mask", 0), "mask" in r, len(r)),
    "comprehension": lambda r: {key.upper(): value * 2 for key, value in r.items() if key != "x"},
    "merge": lambda r: (r | {"label": 0}, dict(r, extra=1), isinstance(r, dict), tuple(r)),
    "named": lambda r: Sample(**r)._asdict(),
}


@pytest.mark.parametrize("name", ON_RECORDS)
def test_native_on_dicts(name):
    mapped = compare(elements(RECORDS), ON_RECORDS[name])
    assert is_native(mapped), how_it_ran(mapped)


def test_native_on_named_tuples():
    source = elements(Sample(*pair) for pair in IMAGES)
    assert is_native(compare(source, lambda s: s._replace(image=s.image + s[1])))


ON_PATHS = {
    "split": lambda p: (p.split("/")[-2], p.rsplit(".", 1)[0], len(p.split(sep="/"))),
    "os.path": lambda p: (os.path.basename(os.path.dirname(p)), os.path.splitext(p)),
    "join": lambda p: (os.path.join(ROOT, "x", p), "-".join(p.split("/")), "a/" + p + ".txt"),
    "f-string": lambda p: (f"{ROOT}/{p}:{len(p):04d}", "{}:{n}".format(p, n=len(p)), str(len(p))),  # noqa: UP032
    "compare": lambda p: (p == PATHS[0], p != b"x", "dog" in p, p.endswith((".jpg", ".gz"))),
    "label by list": lambda p: NAMES.index(p.split("/")[-2]),
    "label by dict": lambda p: (NUMBERS[p.split("/")[-2]], p.split("/")[1] in NUMBERS),
    "number": lambda p: int(os.path.basename(p)[:3]) + float(p.split("/")[-1][1]),
    "replace": lambda p: p.replace("data", "masks").removesuffix(".jpg").strip("mgz")[2:-1],
    "bytes": lambda p: (p.encode()[0], p.encode().split(b"/")[1].decode("utf-8"), len(p.encode())),
    "pathlib": lambda p: (Path(p).parent.name, Path(p).stem, Path(p).suffix, f"{ROOT / p}"),
    "new suffix": lambda p: os.fspath(Path("masks", p).with_suffix(".png")),
    "percent": lambda p: "%s-%03d" % (p, len(p)),  # noqa: UP031
    "label by array": lambda p: np.argmax(np.array(NAMES) == p.split("/")[-2]),
    "array of names": lambda p: f"{np.array(NAMES)[len(p) % 4]}!",
    "branch": lambda p: 1 if p[-3:].lower() == "png" else 0,
}  # fmt: skip


@pytest.mark.parametrize("name", ON_PATHS)
def test_native_on_paths(name):
    mapped = compare(hr.Dataset.from_tensor_slices(PATHS), ON_PATHS[name])
    assert is_native(mapped), how_it_ran(mapped)


def test_native_on_a_batch_of_strings():
    batches = hr.Dataset.from_tensor_slices(PATHS).batch(5)
    assert is_native(compare(batches, lambda b: (b[::-1], b[0] + "x", len(b), b == PATHS[1])))


def test_native_on_raw_bytes():
    source = hr.Dataset.from_tensor_slices([image.tobytes() for image, _ in IMAGES])
    assert is_native(compare(source, lambda raw: np.frombuffer(raw, np.uint8).reshape(-1, 3) / 2))


def test_odd_paths_get_pathlib_s_answer():
    odd = ["a/b.c", "a//b.c", "./b", "a/.b", "a/b.", "b", "/", "", "a/b/", "../a.b.c", "//a/b"]
    for function in (ON_PATHS["pathlib"], ON_PATHS["os.path"], ON_PATHS["join"]):
        compare(hr.Dataset.from_tensor_slices(odd), function)


def read_after_a_reshaped_write(image, label):
    flat = image.reshape(-1)
    flat += 1
    return image


def sorted_in_place(image, label):
    image.sort()
    return image


PURE_BUT_PYTHON = {
    "no kernel": (lambda x, y: np.kron(x, x), "np.kron"),
    "aliasing": (read_after_a_reshaped_write, "reshaped or transposed view"),
    "sort": (sorted_in_place, "`.sort()`"),
    "float format": (lambda x, y: f"{y / 3:.2f}", "formatting"),
    "round to digits": (lambda x, y: round(len(x) / 3, 2), "round"),
}


@pytest.mark.parametrize("name", PURE_BUT_PYTHON)
def test_pure_but_python(name):
    function, reason = PURE_BUT_PYTHON[name]
    mapped = compare(elements(IMAGES), function)
    (line,) = how_it_ran(mapped)
    assert line.startswith(f"Python: {function.__code__.co_filename}:")
    assert reason in line
    assert "no side effects" in mapped.explain()


COUNT, LOG, CACHE = 0, [], collections.defaultdict(int)
generator, numbers = np.random.default_rng(0), iter(range(10**9))


class Counter:
    calls = 0

    def __call__(self, x):
        self.calls += 1
        return self.calls

    @property
    def following(self):
        return self(0)

    def __add__(self, other):
        return self(0)

    def __len__(self):
        return self(0)


class Heir(Counter):
    def __call__(self, x):
        return super().__call__(x)


class Dice(enum.Enum):
    FAIR = 1000

    @property
    def roll(self):
        return random.random()


class Fickle:
    def __eq__(self, other):
        return random.random()


counter, fickle = Counter(), Fickle()
lazy, proxy = types.ModuleType("lazy"), weakref.proxy(counter)
lazy.__getattr__ = lambda name: random.random


def count_globally(x):
    global COUNT
    COUNT += 1
    return COUNT


def count_in_a_cell():
    calls = 0

    def count(x):
        nonlocal calls
        calls += 1
        return calls

    return count


def count_in_a_default(x, calls=[]):  # noqa: B006
    calls.append(x)
    return len(calls)


def count_in_an_array(spell):
    tally = np.zeros((2, 1))

    def count(x):
        spell(tally)
        return tally.sum()

    return count


def add_through_a_view(tally):
    row = tally.reshape(-1)[:1]
    row += 1


def add_through_containers(tally):
    holder = {"rows": [(0, tally)]}
    for _, rows in holder["rows"]:
        rows += 1


def add_through_a_closure(tally):
    get = lambda: np.asarray(tally)  # noqa: E731
    get()[0] += 1


def add_in_a_handler(tally):
    try:
        int("x")
    except ValueError:
        tally += 1


def add_on_a_later_turn(tally):
    target = np.zeros(1)
    for _ in range(2):
        target += 1
        target = tally


def add_through_an_object(tally):
    Scale(tally).factor[0] += 1


IMPURE = {
    "np.random": (lambda x: np.random.uniform(), "np.random.uniform; draw with hr.random"),
    "random": (lambda x: random.random(), "random.random; draw with hr.random"),
    "generator": (lambda x: generator.normal(), "np.random.normal"),
    "new generator": (lambda x: np.random.default_rng().normal(), "np.random.default_rng"),
    "through a helper": (lambda x: crop(np.random.rand(3, 3)).sum(), "np.random.rand"),
    "through map": (lambda x: sum(map(np.random.rand, [1]))[0], "np.random.rand"),
    "through a key": (lambda x: max(range(10**3), key=lambda _: random.random()), "random"),
    "global": (count_globally, "global `COUNT`"),
    "nonlocal": (count_in_a_cell(), "nonlocal `calls`"),
    "default": (count_in_a_default, "the default of `calls`"),
    "list": (lambda x: (LOG.append(x), len(LOG))[1], "changes `LOG`"),
    "default dict": (lambda x: CACHE[int(x)] + len(CACHE), "defaultdict"),
    "iterator": (lambda x: next(numbers), "range_iterator"),
    "attribute": (Counter(), "changes"),
    "inherited": (Heir(), "changes"),
    "copy of an object": (lambda x: copy.copy(SETTINGS)["size"] * x, "copy.copy"),
    "property": (lambda x: counter.following, "changes"),
    "operator": (lambda x: counter + x, "Counter"),
    "enum": (lambda x: Dice.FAIR.roll, "random.random"),
    "lazy module": (lambda x: lazy.draw(), "uses lazy"),
    "proxy": (lambda x: proxy.following, "Proxy"),
    "equality": (lambda x: fickle == 1, "Fickle"),
    "key": (
        lambda x: next(key(x) for key in {**{crop: 1, count_globally: 2}} if key is not crop),
        "COUNT",
    ),
    "len": (lambda x: len(counter), "Counter"),
    "out": (count_in_an_array(lambda t: np.add(t, 1, out=t)), "changes `tally`"),
    "positional out": (count_in_an_array(lambda t: np.add(t, 1, t)), "changes `tally`"),
    "fill": (count_in_an_array(lambda t: t.fill(t.max() + 1)), "changes `tally`"),
    "ufunc.at": (count_in_an_array(lambda t: np.add.at(t, 0, 1)), "at"),
    "view": (count_in_an_array(add_through_a_view), "changes `tally`"),
    "containers": (count_in_an_array(add_through_containers), "changes `tally`"),
    "closure": (count_in_an_array(add_through_a_closure), "changes `tally`"),
    "handler": (count_in_an_array(add_in_a_handler), "changes `tally`"),
    "later turn": (count_in_an_array(add_on_a_later_turn), "changes `tally`"),
    "object": (count_in_an_array(add_through_an_object), "changes `tally`"),
}


@pytest.mark.parametrize("name", IMPURE)
def test_side_effects_are_never_frozen(name):
    function, reason = IMPURE[name]
    mapped = hr.Dataset.range(20).map(function)
    assert len({float(value) for value in mapped}) > 10
    (line,) = how_it_ran(mapped)
    assert line.startswith(f"Python: {__file__}:")
    assert reason in line
    assert "one at a time" in mapped.explain()
