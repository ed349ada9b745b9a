"""Examples and TFRecord files, against TensorFlow."""

import contextlib
import random

import numpy as np
import pytest

import headrace as hr
from headrace.io import FixedLenFeature, FixedLenSequenceFeature, VarLenFeature

pytestmark = pytest.mark.framework

tf = pytest.importorskip("tensorflow")

KINDS = {"float_list": np.float32, "int64_list": np.int64, "bytes_list": object}


def random_values(rng, dtype, count):
    if dtype is object:
        strings = [
            rng.randbytes(rng.choice([0, 3, 200])) + bytes(rng.randrange(2)) for _ in range(count)
        ]
        return np.array(strings, object)
    if dtype is np.int64:
        bits = [rng.choice([1, 7, 8, 35, 64]) for _ in range(count)]
        return np.array([rng.getrandbits(n) for n in bits], np.uint64).view(np.int64)
    odd = [0.0, -0.0, np.inf, np.nan, 1e-42]
    return np.array([rng.choice([rng.gauss(), *odd]) for _ in range(count)], np.float32)


def as_feature(values):
    (kind,) = [kind for kind, dtype in KINDS.items() if values.dtype == dtype]
    return tf.train.Feature(**{kind: {"value": values.ravel().tolist()}})


def from_feature(feature):
    kind = feature.WhichOneof("kind")
    return np.array(list(getattr(feature, kind).value), KINDS[kind])


def from_features(features):
    """Only an empty list has no kind."""
    empty = np.zeros(0, object)
    return {
        k: from_feature(v) if v.WhichOneof("kind") else empty for k, v in features.feature.items()
    }


def tf_example(values):
    features = {name: as_feature(array) for name, array in values.items()}
    return tf.train.Example(features={"feature": features}).SerializeToString()


def assert_same(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        found, expected = [found[key] for key in expected], list(expected.values())
    if isinstance(expected, (list, tuple)):
        for one, other in zip(found, expected, strict=True):
            assert_same(one, other)
    elif isinstance(expected, tf.SparseTensor):
        if expected.shape.rank == 1:
            assert_same(found, expected.values)
        else:
            assert_same(found, list(tf.RaggedTensor.from_sparse(expected)))
    elif isinstance(expected, tf.Tensor):
        assert_same(found, expected.numpy())
    elif isinstance(expected, bytes):
        assert found == expected
    else:
        assert (found.dtype, found.shape) == (expected.dtype, expected.shape)
        plain = np.ndarray.tolist if found.dtype == object else lambda array: array.tobytes()
        assert plain(found) == plain(expected)


def random_case(rng, rows=6):
    """Descriptions in TensorFlow's classes, and records that fit them."""
    features, examples = {}, [{} for _ in range(rows)]
    for number in range(rng.randrange(1, 9)):
        name, dtype = (
            f"{number}" + rng.choice(["", "/é", "long" * 40]),
            rng.choice(list(KINDS.values())),
        )
        shape = rng.choice([(), (), (1,), (3,), (2, 2), (35, 30) if dtype is np.float32 else ()])
        size, tf_dtype = int(np.prod(shape)), tf.as_dtype(dtype)
        form = rng.choice(["fixed", "default", "variable", "sequence"])
        default = random_values(rng, dtype, size).reshape(shape) if form == "default" else None
        features[name] = {
            "variable": tf.io.VarLenFeature(tf_dtype),
            "sequence": tf.io.FixedLenSequenceFeature(shape, tf_dtype, allow_missing=True),
        }.get(form, tf.io.FixedLenFeature(shape, tf_dtype, default))
        for example in examples:
            steps = 1 if form in ("fixed", "default") else rng.randrange(3)
            if form == "fixed" or rng.random() < 0.7:
                example[name] = random_values(rng, dtype, steps * size)
            example[f"unused{rng.randrange(3)}"] = random_values(rng, dtype, 2)
    return features, [dict(rng.sample(list(one.items()), len(one))) for one in examples]


def as_ours(features):
    return {name: getattr(hr.io, type(one).__name__)(*one) for name, one in features.items()}


@pytest.mark.parametrize("seed", range(40))
def test_tensorflow_and_headrace_read_each_other(tmp_path, seed):
    rng = random.Random(seed)
    (features, examples), compression = random_case(rng), rng.choice(["", "GZIP", "ZLIB"])
    theirs, ours = str(tmp_path / "theirs"), str(tmp_path / "ours")
    with (
        tf.io.TFRecordWriter(theirs, compression) as a,
        hr.io.TFRecordWriter(ours, compression) as b,
    ):
        for example in examples:
            a.write(tf_example(example))
            b.write(example)
    described = as_ours(features)
    for path in [theirs, ours]:
        records = list(tf.data.TFRecordDataset(path, compression).as_numpy_iterator())
        dataset = hr.TFRecordDataset(path)
        assert list(dataset) == records
        expected = [tf.io.parse_single_example(record, features) for record in records]
        assert_same(list(dataset.map(lambda x: hr.io.parse_single_example(x, described))), expected)
        assert_same(hr.io.parse_example(records, features), tf.io.parse_example(records, features))
        for record, example in zip(records, examples, strict=True):
            assert_same(from_features(tf.train.Example.FromString(record).features), example)
            assert_same(hr.io.parse_single_example(record), example)


@pytest.mark.parametrize("seed", range(15))
def test_sequence_examples(seed):
    rng = random.Random(seed)
    context, (values,) = random_case(rng, rows=1)
    lists, described = (
        {},
        {"absent": tf.io.FixedLenSequenceFeature([2], tf.int64, allow_missing=True)},
    )
    for name, dtype in KINDS.items():
        lists[name] = [random_values(rng, dtype, 2) for _ in range(rng.randrange(4))]
        lists[f"{name}s"] = [random_values(rng, dtype, rng.randrange(1, 4)) for _ in range(3)]
        described[name] = tf.io.FixedLenSequenceFeature([2], tf.as_dtype(dtype))
        described[f"{name}s"] = tf.io.VarLenFeature(tf.as_dtype(dtype))
    context = {k: v for k, v in context.items() if not isinstance(v, tf.io.FixedLenSequenceFeature)}
    theirs = tf.train.SequenceExample(
        context={"feature": {name: as_feature(array) for name, array in values.items()}},
        feature_lists={
            "feature_list": {k: {"feature": list(map(as_feature, v))} for k, v in lists.items()}
        },
    )
    for record in [theirs.SerializeToString(), hr.io.encode_sequence_example(values, lists)]:
        found = hr.io.parse_single_sequence_example(record, as_ours(context), as_ours(described))
        assert_same(found, tf.io.parse_single_sequence_example(record, context, described))
        assert_same(hr.io.parse_single_sequence_example(record)[1], lists)
    with pytest.raises(KeyError, match=r"feature list 'x' is missing.*allow_missing"):
        hr.io.parse_single_sequence_example(record, None, {"x": FixedLenSequenceFeature([], int)})


def field(number, data):
    return bytes([number << 3 | 2, len(data)]) + data


def entry(name, feature):
    return field(1, field(1, name) + field(2, feature))


def test_unusual_encodings_agree_with_protobuf():
    one, two = np.float32(1).tobytes(), np.float32(2).tobytes()
    unpacked = field(2, b"\x0d" + one + b"\x0d" + two)
    integers = field(3, b"\x08\x05" + field(1, b"\x06\x07"))
    for record in [
        b"",
        field(1, entry(b"a", unpacked) + entry(b"b", integers)),
        field(1, field(1, field(2, integers) + field(1, b"value first"))),
        field(1, entry(b"twice", unpacked)) + field(1, entry(b"twice", integers)),
        field(1, entry(b"merged", integers + integers) + entry(b"replaced", integers + unpacked)),
        b"\x78\x01"
        + field(1, entry(b"unknown fields", b"\x78\x01" + integers) + entry(b"none", b"")),
    ]:
        expected = from_features(tf.train.Example.FromString(record).features)
        assert_same(hr.io.parse_single_example(record), expected)
        # With a description, a feature of no kind is missing.
        expected.pop("none", None)
        described = {name: FixedLenFeature(v.shape, v.dtype) for name, v in expected.items()}
        assert_same(hr.io.parse_single_example(record, described), expected)


def test_damaged_messages_are_errors_and_never_crashes():
    rng = random.Random(0)
    values = {"a": [1, 2**40], "b": [0.5], "c": [b"x", b"y"]}
    features = {"a": VarLenFeature(int), "b": FixedLenFeature([], float), "c": VarLenFeature(str)}
    sound = [hr.io.encode_sequence_example(values, values), hr.io.serialize_tensor([b"a", b"b"])]
    for _ in range(1500):
        record = bytearray(rng.choice(sound))
        record[rng.randrange(len(record))] = rng.randrange(256)
        for parse, *args in [
            (hr.io.parse_single_example, features),
            (hr.io.parse_single_sequence_example,),
            (hr.io.parse_tensor,),
        ]:
            with contextlib.suppress(
                hr.DataError, hr.WrongTypeError, hr.MissingKeyError, hr.LimitError
            ):
                parse(bytes(record), *args)


@pytest.mark.parametrize(
    ("value", "feature", "message"),
    [
        ([1.0], FixedLenFeature([], np.int64), "holds float32, but is described as int64"),
        ([1, 2], FixedLenFeature([], np.int64), r"has 2 values, but shape \(\) needs 1"),
        (np.zeros(0, int), FixedLenFeature([], np.int64, 0), "has 0 values"),
        (None, FixedLenFeature([], np.int64), "is missing. Give it a default_value"),
        ([300], FixedLenFeature([], np.uint8), "300 does not fit uint8"),
        ([1, 2, 3], FixedLenSequenceFeature([2], int, True), "needs a multiple of 2"),
    ],
)
def test_a_misfit_names_the_file_record_and_feature(tmp_path, value, feature, message):
    with hr.io.TFRecordWriter(tmp_path / "a") as writer:
        for row in range(9):
            writer.write({"x": value if row == 7 else np.ones(feature.shape, int)})
    features = {"x": feature}
    parsed = hr.TFRecordDataset(tmp_path / "a").map(
        lambda x: hr.io.parse_single_example(x, features)
    )
    batches = iter(parsed.batch(5))
    assert next(batches)["x"].all()
    with pytest.raises(ValueError, match=f"feature 'x'.*{message}") as raised:
        next(batches)
    raised.match(f"{tmp_path}/a, record 7")


def test_types_beyond_tensorflows():
    record = hr.io.encode_example({"n": True, "s": "é", "x": (1, 2.5), "empty": []})
    features = {
        "n": FixedLenFeature([], bool),
        "s": FixedLenFeature([], str),
        "x": FixedLenFeature(2, "float64"),
        "empty": VarLenFeature(np.int32),
        "absent": FixedLenFeature([2], np.float32, default_value=np.nan),
    }
    parsed = hr.io.parse_single_example(record, features)
    assert parsed.pop("s") == "é"
    expected = [np.True_, np.array([1, 2.5]), np.zeros(0, np.int32), np.full(2, np.nan, np.float32)]
    assert_same(list(parsed.values()), expected)
    for bad in [2**63, 1e300, {"nested": 1}, (1, "a"), (1, None)]:
        with pytest.raises(ValueError, match="feature 'x'"):
            hr.io.encode_example({"x": bad})


@pytest.mark.parametrize(
    "dtype",
    [f"{kind}{bits}" for kind in ["int", "uint"] for bits in [8, 16, 32, 64]]
    + ["bool", "float16", "bfloat16", "float32", "float64", "string"],
)
def test_tensors(dtype):
    dtype = tf.as_dtype(dtype)
    for shape in [(), (0, 2), (2, 3), (3000,)]:
        numbers = np.arange(int(np.prod(shape))).reshape(shape) - 2
        tensor = (
            tf.as_string(numbers)
            if dtype == tf.string
            else tf.constant(numbers.astype(dtype.as_numpy_dtype))
        )
        assert_same(hr.io.parse_tensor(tf.io.serialize_tensor(tensor).numpy(), dtype), tensor)
        assert_same(
            tf.io.parse_tensor(hr.io.serialize_tensor(tensor.numpy()), dtype).numpy(), tensor
        )
    repeated = tf.make_tensor_proto(tensor[0].numpy(), dtype, shape=[2, 2]).SerializeToString()
    assert_same(hr.io.parse_tensor(repeated), tf.io.parse_tensor(repeated, dtype))
    with pytest.raises(hr.WrongTypeError, match="out_type"):
        hr.io.parse_tensor(repeated, np.int8 if dtype != tf.int8 else bytes)


def test_real_files(samples):
    paths = [*samples.glob("corpus/tfrecord/**/*.*"), *samples.glob("corpus/tfds/**/*.tfrecord*")]
    assert paths
    for path in paths:
        theirs = tf.data.TFRecordDataset(str(path), "GZIP" if path.suffix == ".gz" else "")
        records = list(theirs.as_numpy_iterator())
        assert list(hr.TFRecordDataset(path)) == records
        if path.parent.name in ("grain", "nucleus"):
            with pytest.raises(hr.DataError, match="not the expected protocol buffer"):
                hr.io.parse_single_example(records[0])
            continue
        for record in records[:200]:
            message = tf.train.SequenceExample.FromString(record)
            steps = message.feature_lists.feature_list.items()
            context, lists = hr.io.parse_single_sequence_example(record)
            assert_same(context, from_features(message.context))
            assert lists.keys() == dict(steps).keys()
            for name, features in steps:
                for found, step in zip(lists[name], features.feature, strict=True):
                    assert_same(found, from_feature(step) if step.WhichOneof("kind") else found[:0])


def test_an_empty_list_keeps_its_key_without_a_description():
    records = [hr.io.encode_example({"tags": tags, "gone": None}) for tags in ([], ["a"])]
    assert {key: v.tolist() for key, v in hr.io.parse_single_example(records[0]).items()} == {
        "tags": []
    }
    for some in (records, records[:1]):
        batch = hr.io.parse_example(np.array(some, object))
        assert [tags.tolist() for tags in batch["tags"]] == [[], [b"a"]][: len(some)]
