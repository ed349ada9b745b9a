"""Parsing many Examples at once, whatever their names, order and spelling."""

import random

import numpy as np
import pytest

import headrace as hr
from headrace.io import FixedLenFeature, VarLenFeature


def varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def example(**packed_integers):
    entries = (
        field(1, field(1, name.encode()) + field(2, field(3, field(1, packed))))
        for name, packed in packed_integers.items()
    )
    return field(1, b"".join(entries))


def parsed(records, features):
    dataset = hr.Dataset.from_tensor_slices(np.array(records, object))
    return dataset.map(lambda record: hr.io.parse_single_example(record, features))


@pytest.mark.parametrize("seed", range(6))
def test_features_come_in_any_order_or_not_at_all(seed):
    rng = random.Random(seed)
    kinds = {
        np.int64: (-7, lambda: rng.getrandbits(rng.randrange(64)) * rng.choice([1, 1, -1])),
        np.float32: (0.5, lambda: rng.randrange(1000) / 8),
        str: ("none", lambda: rng.choice("aé") * rng.choice([0, 1, 9, 61, 62, 110, 123, 124, 200])),
    }
    # Names that differ in one place only, on either side of each size of word.
    names = ["n" * length for length in [*range(35), 110, 130]] + ["n\0", "n\0\0"]
    names += ["n" * at + "m" + "n" * (33 - at) for at in range(34)]
    dtypes = {name: rng.choice(list(kinds)) for name in names}
    rows = [
        {name: kinds[dtypes[name]][1]() for name in rng.sample(names, rng.randrange(60, 74))}
        for _ in range(100)
    ]
    records = [hr.io.encode_example(row) for row in rows]
    defaults = {name: kinds[dtypes[name]][0] for name in rng.sample(names, 50)}
    features = {name: FixedLenFeature([], dtypes[name], it) for name, it in defaults.items()}
    expected = {name: [row.get(name, it) for row in rows] for name, it in defaults.items()}
    few = dict(list(features.items())[:3])
    small = [hr.io.encode_example({k: v for k, v in row.items() if k in few}) for row in rows]
    for batch in [
        hr.io.parse_example(records, features),
        *parsed(records, features).batch(100),
        *parsed(small, few).batch(100),
    ]:
        assert len(batch) in (3, 50)
        assert {k: v.tolist() for k, v in batch.items()} == {k: expected[k] for k in batch}


def test_lists_of_integers_of_every_size():
    rng = random.Random(0)
    for count in range(120):
        bits = rng.choice([7, 17, 64])
        numbers = [rng.getrandbits(rng.randint(1, bits)) for _ in range(count)]
        record = example(x=b"".join(map(varint, numbers)))
        found = hr.io.parse_single_example(record, {"x": VarLenFeature(np.int64)})["x"]
        assert found.view(np.uint64).tolist() == numbers


@pytest.mark.parametrize("around", [b"", b"\x01" * 50])
@pytest.mark.parametrize("length", [10, 11, 31, 32, 70])
def test_an_integer_that_is_too_long_is_an_error(around, length):
    record = example(x=around + b"\x80" * length + b"\x01" + around)
    with pytest.raises(hr.DataError, match="not the expected protocol buffer"):
        hr.io.parse_single_example(record, {"x": VarLenFeature(np.int64)})


@pytest.mark.parametrize("length", range(1, 11))
def test_a_single_integer_is_exactly_one(length):
    features, more = {"x": FixedLenFeature([], np.int64)}, b"\x81" * length
    with pytest.raises(hr.DataError, match="not the expected protocol buffer"):
        hr.io.parse_single_example(example(x=more), features)
    for at in range(length - 1):
        two = more[:at] + b"\x01" + more[at + 2 :] + b"\x01"
        with pytest.raises(hr.DataError, match="has 2 values"):
            hr.io.parse_single_example(example(x=two), features)


def test_the_first_bad_record_is_the_one_that_is_named():
    rng = random.Random(0)
    features = {name: FixedLenFeature([], np.int64) for name in "ab"}
    faults = {
        "'a' is missing": example(b=b"\x01"),
        "'b' has 2 values": example(a=b"\x01", b=b"\x01\x01"),
        "protocol buffer": b"\x0a\x7f",
    }
    for _ in range(60):
        records = [example(a=b"\x01", b=b"\x02")] * 24
        bad = dict(zip(rng.sample(range(24), 3), faults, strict=True))
        for row, message in bad.items():
            records[row] = faults[message]
        with pytest.raises(hr.Error, match=rf"row {min(bad)} of .*{bad[min(bad)]}"):
            hr.io.parse_example(records, features)
