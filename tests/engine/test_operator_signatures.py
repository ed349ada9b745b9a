"""Python's methods, against the parameters and defaults that their operators declare."""

import numpy as np
import pytest

import headrace as hr
from headrace import _native

Dataset = hr.Dataset
DECLARED = _native.operator_signatures()
ROWS = Dataset.range(12)
#: For each operator, a call with only what is required, and the defaults that this overrides.
CALLS = {
    "batch": (lambda: ROWS.batch(2), ()),
    "batch_by_size": (lambda: ROWS.batch_by_size(abs, 20), ()),
    "bucket_by_sequence_length": (lambda: ROWS.bucket_by_sequence_length(abs, [2], [2, 2]), ()),
    "choose_from_datasets": (lambda: Dataset.choose_from_datasets([ROWS], ROWS), ()),
    "distribute": (lambda: ROWS.batch(2).distribute(), ()),
    "enumerate": (ROWS.enumerate, ()),
    "group_by_window": (lambda: ROWS.group_by_window(abs, max, 2), ["window_size"]),
    "ignore_errors": (ROWS.ignore_errors, ()),
    "interleave": (lambda: ROWS.interleave(Dataset.range), ()),
    "pack": (lambda: ROWS.batch(2).pack(4), ()),
    "padded_batch": (lambda: ROWS.padded_batch(2), ()),
    "random": (Dataset.random, ()),
    "range": (lambda: ROWS, ["stop"]),
    "rebatch": (lambda: ROWS.batch(2).rebatch([1, 2]), ()),
    "rejection_resample": (lambda: ROWS.rejection_resample(abs, [1]), ()),
    "repeat": (ROWS.repeat, ()),
    "sample_from_datasets": (lambda: Dataset.sample_from_datasets([ROWS]), ()),
    "shard": (lambda: ROWS.shard(2, 0), ()),
    "shuffle": (ROWS.shuffle, ()),
    "skip": (lambda: ROWS.skip(1), ()),
    "sliding_window": (lambda: ROWS.sliding_window(2), ()),
    "split": (lambda: ROWS.split([1])[0], ()),
    "take": (lambda: ROWS.take(1), ()),
    "weighted_shuffle": (lambda: ROWS.shuffle(weights=range(12)), ()),
    "window": (lambda: ROWS.window(2), ()),
    "zip": (lambda: Dataset.zip(ROWS), ()),
}
#: Parameters that only other calls pass.
INTERNAL = {
    "batch": {"as_list", "ragged"},
    "pack": {"strategy", "window"},
    "padded_batch": {"side"},
}


def test_every_operator_that_a_method_returns_has_a_call():
    assert DECLARED.keys() - {"arrow_batches", "summarize"} <= CALLS.keys()


@pytest.mark.parametrize("name", CALLS)
def test_a_method_has_its_operators_parameters_and_defaults(name):
    call, given = CALLS[name]
    passed = next(x._recipe.params for x in reversed(call()._steps()) if x._recipe.name == name)
    declared = DECLARED[name]
    assert set(passed) == set(declared) - INTERNAL.get(name, set())
    for key, value in passed.items():
        if declared[key] is not ... and key not in given:
            assert (np.dtype(value).name if key == "output_type" else value) == declared[key], key
