"""`to_tf`."""

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset

pytestmark = pytest.mark.framework


@pytest.fixture(scope="module")
def tf():
    return pytest.importorskip("tensorflow")


def test_elements_length_and_epochs(tf):
    def make():
        images = np.random.default_rng(0).random((10, 128, 128), np.float32)
        data = {"image": images, "name": list("abcdefghié"), "pair": (np.arange(10), images[:, 0])}
        return Dataset.from_tensor_slices(data).shuffle(seed=1).batch(4)

    converted, reference = make().to_tf(), make()
    assert len(converted) == 3
    assert converted.element_spec["image"] == tf.TensorSpec((None, 128, 128), tf.float32)
    for _ in range(2):
        for found, expected in zip(converted.as_numpy_iterator(), reference, strict=True):
            np.testing.assert_array_equal(found["image"], expected["image"])
            np.testing.assert_array_equal(found["pair"][0], expected["pair"][0])
            assert [name.decode() for name in found["name"]] == expected["name"].tolist()


def test_endless_and_unknown_lengths(tf):
    endless = Dataset.range(2).repeat().to_tf()
    assert endless.cardinality() == tf.data.INFINITE_CARDINALITY
    assert list(endless.take(3).as_numpy_iterator()) == [0, 1, 0]
    odd = Dataset.range(5).filter(lambda x: x % 2).to_tf()
    assert odd.cardinality() == tf.data.UNKNOWN_CARDINALITY
    assert list(odd.as_numpy_iterator()) == [1, 3]


def test_an_object_is_refused(tf):
    with pytest.raises(hr.WrongTypeError, match=r"element\['it'\]"):
        Dataset.range(2).map(lambda x: {"it": object()}).to_tf()
