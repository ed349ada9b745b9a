"""Parsing and writing many Examples at once, whatever their names, order and spelling."""

import random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from headrace.io import FixedLenFeature, VarLenFeature


def varint(number):
    number %= 2**64
    groups = [number >> shift & 0x7F for shift in range(0, max(number.bit_length(), 1), 7)]
    return bytes(group | 0x80 for group in groups[:-1]) + bytes(groups[-1:])


def field(number, contents):
    return varint(number << 3 | 2) + varint(len(contents)) + contents


def integer(number):
    return field(3, field(1, varint(number)))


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


@pytest.mark.parametrize("seed", range(4))
def test_a_record_may_differ_in_any_way_from_those_around_it(seed):
    rng = random.Random(seed)
    names = ["", "a", "b", *("n" * length for length in [11, 12, 13, 20, 21, 130, 257]), "unwanted"]
    rng.shuffle(names)
    features = {name: FixedLenFeature([], np.int64, -1) for name in names if name != "unwanted"}
    changes = [
        lambda at: names[:at] + names[at + 1 :],
        lambda at: [*names[:at], names[at][:-1] + "x", *names[at + 1 :]],
        lambda at: [*names[:at], names[at][:12] + "x" + names[at][13:], *names[at + 1 :]],
        lambda at: [*names[:at], names[at] + "\0", *names[at + 1 :]],
        lambda at: [*names, names[at]],
        lambda at: names[at:] + names[:at],
        lambda at: names[:at],
    ]
    records, rows = [], []
    for _ in range(2000):
        own = rng.choice(changes)(rng.randrange(len(names))) if rng.random() < 0.1 else names
        pairs = [(name, rng.getrandbits(rng.randrange(63))) for name in own]
        entries = [field(1, field(1, k.encode()) + field(2, integer(v))) for k, v in pairs]
        cut = rng.randrange(len(names)) if rng.random() < 0.02 else 0
        maps = [entries[:cut], entries[cut:]] if cut else [entries]
        records.append(b"".join(field(1, b"".join(part)) for part in maps))
        rows.append(dict(pairs))
    found = {name: all.tolist() for name, all in hr.io.parse_example(records, features).items()}
    assert found == {name: [row.get(name, -1) for row in rows] for name in features}


def test_a_changed_byte_does_among_many_records_what_it_does_alone():
    features = {name: FixedLenFeature([], np.int64, -1) for name in ["a", "n" * 14, "z"]}
    sound = example(a=varint(5), unwanted=varint(1), **{"n" * 14: varint(300)}, z=varint(2**40))

    def outcome(records, row):
        try:
            return {k: v[row] for k, v in hr.io.parse_example(records, features).items()}
        except hr.Error as error:
            return str(error).replace(f"row {row} of", "")

    for at in range(len(sound)):
        for bit in range(8):
            changed = sound[:at] + bytes([sound[at] ^ 1 << bit]) + sound[at + 1 :]
            for row in [0, 5]:
                records = [sound] * row + [changed] + [sound] * 7
                assert outcome(records, row) == outcome([changed], 0)


def test_columns_are_encoded_as_their_rows_are(tmp_path):
    lists = [[], [1, -2], None, list(range(200))]
    table = {
        "small": pa.array([1, None, -3, 4], pa.int8()),
        "wide": [0.5, 1e30, None, float("nan")],
        "truth": [True, False, True, False],
        "text": ["", "é" * 9000, None, "a"],
        "ids": lists,
        "pairs": [[1.0, 2.0]] * 4,
        "words": [[], ["a", ""], ["b"], None],
        "deep": [[[1], [2, 3]], [], [[4]], [[]]],
        "nothing": [None] * 4,
    }
    for use_dictionary in [False, True]:
        many = pa.concat_tables([pa.table(table)] * 50)
        pq.write_table(many, tmp_path / "table", use_dictionary=use_dictionary)
        rows = hr.ParquetDataset(tmp_path / "table")
        encoded = rows.map(lambda row: hr.io.encode_example(row))
        assert list(encoded) == [hr.io.encode_example(row) for row in rows]
    pq.write_table(pa.table({"x": [1.0] * 99 + [1e300]}), tmp_path / "table")
    with pytest.raises(hr.DataError, match=r"record 99.*feature 'x': 1e300 does not fit"):
        list(hr.ParquetDataset(tmp_path / "table").map(lambda row: hr.io.encode_example(row)))
