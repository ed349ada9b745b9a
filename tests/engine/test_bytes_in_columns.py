"""Functions of whole columns of bytes, whose arithmetic is put off, give what NumPy gives."""

import random

import numpy as np
import pytest

import headrace as hr
from compiler_support import assert_same

STEPS = [
    "x = x.astype(np.float32)",
    "x = x.astype(np.float64) - 127.5",
    "x = x.astype(np.int16) * 3",
    "x = x.astype(np.float16)",
    "x = x / 255",
    "x = x // 7",
    "x = 1 - x",
    "x = x * x",
    "x = x + image.max()",
    "x = x * np.float32([1, 2, 3])",
    "x = x + x[::-1]",
    "x = np.where(x > 5, x, 0)",
    "x = np.clip(x, 0, 100)",
    "x = np.pad(x, ((1, 2), (3, 0), (0, 0)))",
    "x = np.pad(x, ((1, 1), (1, 1), (0, 0)), constant_values=3)",
    "x = np.pad(x, ((2, 2), (1, 1), (0, 0)), mode='reflect')",
    "x = x[:, ::-1]",
    "x = x[label % 3 :][: x.shape[0] - 2]",
    "x = x.transpose(1, 0, 2)",
    "x = x[..., [2, 0, 1]]",
    "x = x[::-1] if label % 2 else x",
    "kept = x",
]


def assert_like_numpy(function, images, batch):
    labels = np.arange(len(images))
    dataset = hr.Dataset.from_tensor_slices((images, labels)).map(function, native=True)
    found = [row for parts in dataset.batch(batch) for row in zip(*parts, strict=True)]
    assert_same(found, list(map(function, images, labels)))


@pytest.mark.parametrize("seed", range(60))
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_chains(seed):
    steps = random.Random(seed).choices(STEPS, k=5)
    lines = ["def chain(image, label):", "x = kept = image", *steps, "return x, kept"]
    scope = {"np": np}
    exec("\n    ".join(lines), scope)
    images = np.random.default_rng(seed).integers(0, 256, (200, 17, 19, 3), np.uint8)
    assert_like_numpy(scope["chain"], images, 50)


def test_a_byte_that_the_data_lacks_is_no_error():
    def double(image, label):
        return ((image.astype(np.float32) * 2).astype(np.uint8),)

    images = np.random.default_rng(0).integers(0, 128, (200, 16, 16), np.uint8)
    assert_like_numpy(double, images, 50)


def test_padding_keeps_the_sign_of_zero():
    def negate(image, label):
        return np.pad(-image.astype(np.float32), 1)

    dataset = hr.Dataset.from_tensor_slices((np.zeros((200, 16, 16), np.uint8), np.arange(200)))
    for batch in dataset.map(negate, native=True).batch(50):
        assert np.signbit(batch[:, 1:-1, 1:-1]).all() and not np.signbit(batch[:, 0]).any()


def test_images_of_a_chunk_share_a_table_only_if_they_have_the_same():
    def brighten(image):
        image = hr.image.random_brightness(hr.image.flip_left_right(image), 0.3, seed=1)
        return hr.image.normalize(image, (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)) * 2

    images = np.random.default_rng(0).integers(0, 256, (200, 32, 32, 3), np.uint8)

    def batches(optimize):
        dataset = hr.Dataset.from_tensor_slices(images).map(brighten).batch(50)
        return list(dataset.with_options(hr.Options(optimize=optimize)))

    assert_same(batches(True), batches(False))
