"""Headrace's own functions trace through their wrappers, with computed options too."""

import numpy as np
import pytest

import headrace as hr
from compiler_support import compare, elements, how_it_ran, is_native

RNG = np.random.default_rng(0)
IMAGES = [(RNG.integers(0, 256, (16 + n, 30 - n, 3), np.uint8), n % 3) for n in range(8)]
MEAN = np.array([0.5, 0.4, 0.3])
FEATURES = {"x": hr.io.FixedLenFeature([2], np.float32), "name": hr.io.FixedLenFeature([], bytes)}

ON_IMAGES = {
    "computed size": lambda x, y: hr.image.resize(x, (x.shape[0] // 2, int(x.shape[1] * 0.7))),
    "computed box": lambda x, y: hr.image.crop_to_bounding_box(x, y, 1, len(x) - y, 5),
    "computed padding": lambda x, y: hr.image.pad_to_bounding_box(x, y, 0, len(x) + 4, 32),
    "computed turns": lambda x, y: hr.image.rot90(x, k=y),
    "drawn turns": lambda x, y: hr.image.rot90(x, hr.random.integers(0, 4)),
    "random crop": lambda x, y: hr.image.random_crop(x, [8, 8, x.shape[-1]]),
    "normalize": lambda x, y: hr.image.normalize(x, MEAN, [0.2] * 3),
    "masks": lambda x, y: hr.image.random_flip_left_right(x, masks=x[..., :1]),
    "boxes": lambda x, y: hr.image.resize(x, (8, 8), boxes=np.float32([[1, 1, 5, 5]]) + y),
    "round trip": lambda x, y: hr.image.decode_png(hr.image.encode_png(x)),
    "draws": lambda x, y: hr.random.normal(size=x.shape) + hr.random.uniform(0, y + 1),
    "encode": lambda x, y: hr.io.encode_example({"shape": list(x.shape), "label": y}),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_native_on_images(name):
    mapped = compare(elements(IMAGES), ON_IMAGES[name])
    assert is_native(mapped), how_it_ran(mapped)


def features_made_inside(record):
    features = {name: hr.io.FixedLenFeature([2], np.float32, [0, 0]) for name in ("x", "y")}
    example = hr.io.parse_single_example(record, features)
    return example.pop("x") * 2, example


def words_of_a_name(record):
    name = hr.io.parse_single_example(record, FEATURES)["name"]
    return hr.text.split(name)[-1], name.decode()


@pytest.mark.parametrize("function", [features_made_inside, words_of_a_name])
def test_native_on_examples(function):
    records = [hr.io.encode_example({"x": [n, 0.5], "name": f"a b{n}"}) for n in range(5)]
    mapped = compare(hr.Dataset.from_tensor_slices(records), function)
    assert is_native(mapped), how_it_ran(mapped)
