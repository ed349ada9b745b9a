"""TensorFlow."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from headrace import _nest
from headrace._errors import WrongTypeError
from headrace._frameworks.loader import Batches, Loader
from headrace._spec import TensorSpec

if TYPE_CHECKING:
    from headrace._core import Core

_ALIGNMENT = 64
_WORTH_SHARING = 1 << 16


def as_tensor(leaf: Any) -> Any:
    """A tensor that shares the memory of a large array. TensorFlow would copy it."""
    if (
        isinstance(leaf, np.ndarray)
        and leaf.nbytes >= _WORTH_SHARING
        and leaf.dtype.kind in "iuf"
        and leaf.flags.c_contiguous
        and leaf.ctypes.data % _ALIGNMENT == 0
    ):
        return tf.experimental.dlpack.from_dlpack(leaf.__dlpack__())
    return None if leaf is None else tf.convert_to_tensor(leaf)


def signature_of(specs: Any, method: str) -> Any:
    def convert(path: str, spec: Any) -> Any:
        if not isinstance(spec, TensorSpec) or spec.dtype is None or spec.dtype is object:
            raise WrongTypeError(
                f"{method}: element{path} is {spec}, and TensorFlow takes only arrays of numbers "
                "or text. Convert it or leave it out in map; rows of unequal length need "
                "padded_batch."
            )
        is_text = spec.dtype is bytes or spec.dtype is str
        return tf.TensorSpec(spec.shape, tf.string if is_text else spec.dtype)

    return _nest.map_with_path(convert, specs)


def from_passes(start: Callable[[], Iterable[Any]], signature: Any, length: int) -> Any:
    """A `tf.data.Dataset` that calls `start` for each iteration."""

    def tensors() -> Iterator[Any]:
        return (_nest.map_leaves(as_tensor, element) for element in start())

    dataset = tf.data.Dataset.from_generator(tensors, output_signature=signature)
    if length != tf.data.UNKNOWN_CARDINALITY:
        dataset = dataset.apply(tf.data.experimental.assert_cardinality(length))
    return dataset


def as_tf_dataset(dataset: Core) -> Any:
    loader, signature = Loader(dataset), signature_of(dataset.element_spec, "to_tf")
    return from_passes(lambda: Batches(loader), signature, dataset.cardinality())
