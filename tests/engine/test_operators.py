"""What the comparison with tf.data cannot show: additions, differences, and bad input."""

import collections
import itertools
import threading

import numpy as np
import pytest

import headrace as hr
from harness import stream_of

Dataset = hr.Dataset
Pair = collections.namedtuple("Pair", "left right")
on_both = pytest.mark.parametrize(
    "numbers", [Dataset.range, lambda n: stream_of(range(n))], ids=["indexed", "stream"]
)


def lists(dataset):
    return [element.tolist() for element in dataset]


def with_errors(dataset):
    """The elements, with the type of each error in its place, up to one that ends the pass."""
    found, iterator, last = [], iter(dataset), None
    while len(found) < 100:
        try:
            element = next(iterator)
            found.append(element.tolist() if hasattr(element, "tolist") else element)
        except StopIteration:
            break
        except Exception as error:
            if str(error) == last:
                return [*found, "stuck"]
            found.append(type(error))
            last = str(error)
    return found


def fail_at_two(x):
    if x == 2:
        raise KeyError("two")
    return x


@pytest.mark.parametrize("length", [0, 1, 7, 100, 1001])
@pytest.mark.parametrize("sizes", [[0.8, 0.2], [0.7, 0.1, 0.2], [1 / 3] * 3, [1.0, 0.0]])
def test_split_gives_every_element_to_one_part(length, sizes):
    parts = [lists(part) for part in Dataset.range(length).split(sizes)]
    assert sorted(itertools.chain(*parts)) == list(range(length))
    assert all(abs(len(p) - size * length) <= 1 for p, size in zip(parts, sizes, strict=True))


def test_split_members_follow_from_the_seed():
    def members(dataset, **arguments):
        return lists(dataset.split([30, 20], **arguments)[1])

    first = members(Dataset.range(100))
    assert len(first) == 20 and first != sorted(first)
    assert members(Dataset.range(100).map(abs)) == first != members(Dataset.range(100), seed=1)


@pytest.mark.parametrize("encode", [np.asarray, lambda y: list(map(str, y)), np.eye(4).__getitem__])
def test_a_stratified_split_keeps_each_class_share(encode):
    labels = np.random.default_rng(0).permutation(np.repeat(range(4), [500, 300, 190, 10]))
    parts = [lists(p) for p in Dataset.range(1000).split([0.7, 0.2, 0.1], stratify=encode(labels))]
    assert sorted(itertools.chain(*parts)) == list(range(1000))
    counts = [np.bincount(labels[part]).tolist() for part in parts]
    assert counts == [[350, 210, 133, 7], [100, 60, 38, 2], [50, 30, 19, 1]]
    assert len(set(labels[parts[0][:20]])) > 1


@on_both
@pytest.mark.parametrize(("size", "shift", "stride"), [(1, 1, 1), (50, 7, 3), (4, 700, 2)])
def test_long_series_give_numpys_windows(numbers, size, shift, stride):
    views = np.lib.stride_tricks.sliding_window_view(np.arange(9000), (size - 1) * stride + 1)
    found = np.concatenate(list(numbers(9000).sliding_window(size, shift, stride).batch(100)))
    np.testing.assert_array_equal(found, views[::shift, ::stride])


def test_overlapping_windows_make_each_element_once():
    calls = itertools.count()
    windows = Dataset.range(6).map(lambda _: next(calls)).sliding_window(3)
    assert lists(windows) == [[0, 1, 2], [1, 2, 3], [2, 3, 4], [3, 4, 5]]


def test_shuffled_windows_are_a_permutation_of_the_windows():
    windows = Dataset.from_tensor_slices({"x": np.arange(40.0).reshape(20, 2)}).sliding_window(3)
    expected, found = ([w["x"].tolist() for w in ds] for ds in (windows, windows.shuffle()))
    assert sorted(found) == expected != found
    assert windows[-1]["x"].tolist() == expected[-1]


def segments(rows, key="tokens", prefix=""):
    for row in rows:
        ids = row[f"{prefix}segment_ids"]
        for segment in range(1, ids.max() + 1):
            assert row[f"{prefix}positions"][ids == segment].tolist() == [
                *range(sum(ids == segment))
            ]
            yield row[key][ids == segment].tolist()


@pytest.mark.parametrize("split", [False, True])
def test_packing_keeps_every_token_in_order(split):
    rng = np.random.default_rng(0)
    sequences = [rng.integers(1, 99, n, np.int32) for n in rng.integers(0, 40, 300)]
    rows = list(stream_of(sequences).pack(16, split=split, padding_values=-1))
    assert list(itertools.chain(*segments(rows))) == np.concatenate(sequences).tolist()
    for row in rows:
        assert row["tokens"].shape == (16,) and row["tokens"].dtype == np.int32
        assert ((row["tokens"] == -1) == (row["segment_ids"] == 0)).all()
    if split:
        assert all(row["segment_ids"].all() for row in rows[:-1])
    else:
        whole = [x[i : i + 16].tolist() for x in sequences for i in range(0, len(x), 16)]
        assert list(segments(rows)) == whole


def test_packing_dicts():
    examples = stream_of({"x": np.arange(n), "y": np.ones(n)} for n in (2, 1, 3))
    first, _ = examples.pack(4, padding_values={"y": -100})
    assert {key: row.tolist() for key, row in first.items()} == {
        "x": [0, 1, 0, 0],
        "y": [1, 1, 1, -100],
        "segment_ids": [1, 1, 2, 0],
        "positions": [0, 1, 0, 0],
    }
    assert len(list(examples.pack(4, drop_remainder=True))) == 1
    uneven = stream_of({"x": np.arange(n), "y": np.arange(4 - n)} for n in (1, 3, 2))
    rows = list(uneven.pack({"x": 4, "y": 5}))
    assert list(segments(rows, "y", "y_")) == [[0, 1, 2], [0], [0, 1]] and len(rows) == 2
    with pytest.raises(hr.DataError, match=r"'x' has 1 tokens but 'y' has 3.*a length for each"):
        list(uneven.pack(4))


def test_padding_several_axes_strings_and_named_tuples():
    rows = [
        Pair(np.ones((1, 2), np.float16), np.array(["a"], object)),
        Pair(np.ones((2, 1), np.float16), np.array(["b", "c"], object)),
    ]
    batch = stream_of(rows).padded_batch(2, ([None, 3], [-1]), (0.5, "-")).get_single_element()
    assert batch.left.tolist() == [[[1, 1, 0.5], [0.5] * 3], [[1, 0.5, 0.5], [1, 0.5, 0.5]]]
    assert batch.right.tolist() == [["a", "-"], ["b", "c"]]
    assert stream_of(rows).padded_batch(2).get_single_element().right[0, 1] == ""


def test_padding_empty_lists_and_dicts_in_any_order():
    rows = [{"a": [], "b": 1}, {"b": 2, "a": [7, 8]}]
    batch = stream_of(rows).padded_batch(2).get_single_element()
    assert batch["a"].tolist() == [[0, 0], [7, 8]] and batch["a"].dtype == np.int64


def test_ragged_batches_hold_each_row():
    batch = Dataset.range(3).map(lambda n: (n, np.arange(n))).ragged_batch(3).get_single_element()
    assert batch[0].tolist() == [0, 1, 2] and lists(batch[1]) == [[], [0], [0, 1]]


def test_padding_to_a_bucket_boundary_leaves_fixed_sizes():
    rows = Dataset.range(1, 7).map(lambda n: (np.arange(n), np.zeros(9)))
    buckets = rows.bucket_by_sequence_length(
        lambda x, _: len(x), [4, 8], [2, 2, 2], pad_to_bucket_boundary=True
    )
    shapes = [(x.shape, y.shape[1]) for x, y in buckets]
    assert shapes == [((2, 3), 9), ((2, 7), 9), ((1, 3), 9), ((1, 7), 9)]


@pytest.mark.parametrize("initial", [None, [0.9, 0.1]])
def test_resampling_reaches_the_target(initial):
    rare = Dataset.range(30_000).rejection_resample(lambda x: x % 10 == 0, [0.5, 0.5], initial, 1)
    classes, elements = rare.batch(30_000).get_single_element()
    assert abs(classes.mean() - 0.5) < 0.02 and len(elements) > 5000
    assert (np.diff(elements) > 0).all()


def test_unique_tells_types_and_shapes_apart():
    items = [1, 1, 1.0, [1], "1", b"1", {"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 2, "b": 1}]
    assert len(list(stream_of(items).unique())) == 7


def test_a_state_that_is_changed_in_place_starts_afresh():
    def add(state, x):
        state += x
        return state, state

    start = np.zeros(1, np.int64)
    sums = Dataset.range(4).scan(start, add)
    assert lists(sums) == lists(sums) == [[0], [1], [3], [6]]
    assert Dataset.range(4).reduce(start, lambda state, x: add(state, x)[0]) == [6]
    assert start == [0]


def test_interleave_reads_its_datasets_at_once():
    together = threading.Barrier(3, timeout=10)

    def lines(x):
        together.wait()
        yield from (x, x + 10)

    dataset = Dataset.range(3).interleave(lambda x: Dataset.from_generator(lines, args=[x]), 3)
    assert lists(dataset) == [0, 1, 2, 10, 11, 12]


@pytest.mark.parametrize("threads", [1, 2])
def test_a_function_may_read_the_window_that_it_is_given(threads):
    sums = Dataset.range(40).window(2).map(sum)
    firsts = Dataset.range(40).window(2).map(lambda window: next(iter(window)))
    both = Dataset.zip(sums, firsts).with_options(hr.Options(threads=threads))
    assert list(both) == [(2 * n + 1, n) for n in range(0, 40, 2)]


def test_the_default_cycle_does_not_depend_on_the_machine():
    dataset = Dataset.range(17).interleave(lambda x: Dataset.from_tensors(x).repeat(2))
    assert lists(dataset) == [*range(16), *range(16), 16, 16]


@on_both
@pytest.mark.parametrize(
    ("step", "expected"),
    [
        (lambda ds: ds.take_while(lambda x: x < 4), [0, 1, KeyError, 3]),
        (lambda ds: ds.unique(), [0, 1, KeyError, 3, 4]),
        (lambda ds: ds.shard(2, 0), [0, KeyError, 4]),
        (lambda ds: ds.shard(2, 1), [1, 3]),
        (lambda ds: ds.scan(0, lambda s, x: (s + x, s + x)), [0, 1, KeyError, 4, 8]),
        (lambda ds: ds.padded_batch(2), [[0, 1], KeyError, [4]]),
        (lambda ds: ds.sliding_window(2, 2), [[0, 1], KeyError]),
        (lambda ds: ds.window(2).flat_map(lambda w: w), [0, 1, KeyError, 4]),
        (lambda ds: ds.flat_map(Dataset.from_tensors), [0, 1, KeyError, 3, 4]),
        (lambda ds: ds.interleave(Dataset.from_tensors, 2), [0, 1, KeyError, 3, 4]),
        (lambda ds: ds.concatenate(Dataset.range(1)), [0, 1, KeyError, 3, 4, 0]),
        (lambda ds: Dataset.sample_from_datasets([ds]), [0, 1, KeyError, 3, 4]),
        (lambda ds: ds.map(np.atleast_1d).unbatch(), [0, 1, KeyError, 3, 4]),
        (lambda ds: ds.bucket_by_sequence_length(abs, [], [2]), [[0, 1], KeyError, [3, 4]]),
    ],
)
def test_a_failed_element_keeps_its_place(numbers, step, expected):
    dataset = step(numbers(5).map(fail_at_two))
    assert with_errors(dataset) == expected
    assert lists(dataset.ignore_errors()) == [x for x in expected if x is not KeyError]


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.shard(4, 0),
        lambda ds: ds.map(len).shard(4, 0),
        lambda ds: ds.map(lambda x: print(end="") or x).shard(4, 0),
        lambda ds: ds.batch(1).shard(4, 0),
        lambda ds: ds.enumerate().map(lambda i, _: i + 1).enumerate().shard(4, 0),
        lambda ds: ds.skip(4),
        lambda ds: ds.batch(1).skip(4),
        lambda ds: ds.batch(4, drop_remainder=True),
        lambda ds: ds.padded_batch(4, drop_remainder=True),
        lambda ds: ds.batch(1).rebatch([4], drop_remainder=True),
        lambda ds: ds.sliding_window(1, 5),
        lambda ds: ds.sliding_window(9),
        lambda ds: ds.window(2, 5, 3),
        lambda ds: ds.bucket_by_sequence_length(len, [], [9], drop_remainder=True),
        lambda ds: Dataset.range(1).flat_map(lambda _: ds).skip(4),
        lambda ds: Dataset.range(1).interleave(lambda _: ds).skip(4),
    ],
)
def test_a_cut_file_is_never_passed_over(step, tmp_path):
    path = tmp_path / "cut.bin"
    path.write_bytes(b"aabbccd")
    with pytest.raises(hr.DataError, match=r"cut\.bin"):
        list(step(hr.FixedLengthRecordDataset(path, 2, index=False)))


def test_the_error_of_a_generator_comes_after_its_elements_and_stays():
    def broken():
        yield from range(3)
        raise OSError("gone")

    source = Dataset.from_generator(broken)
    for dataset in [
        source.unique(),
        source.ignore_errors(),
        source.flat_map(Dataset.from_tensors),
        source.interleave(Dataset.from_tensors, 2),
        Dataset.range(2).flat_map(lambda _: source),
        Dataset.sample_from_datasets([source]),
        source.sliding_window(1).unbatch(),
    ]:
        assert with_errors(dataset) == [0, 1, 2, OSError, "stuck"]


def test_ignore_errors_counts_and_logs(caplog):
    dataset = Dataset.range(300).map(lambda x: 1 // (int(x) % 2)).ignore_errors()
    assert len(list(dataset)) == 150
    assert len(caplog.messages) == 12
    assert "element 0: ZeroDivisionError" in caplog.messages[0]
    assert "skipped 150 of 300" in caplog.messages[-1]


def test_ignore_errors_sees_faults_in_images_that_are_not_decoded_yet():
    png = hr.image.encode_png(np.random.default_rng(0).integers(0, 255, (40, 40, 3), np.uint8))
    images = Dataset.from_tensor_slices([png, png[: len(png) // 2], png]).map(hr.image.decode_png)
    assert images.ignore_errors().batch(3).get_single_element().shape == (2, 40, 40, 3)


@pytest.mark.parametrize("error", [MemoryError, KeyboardInterrupt, hr.InternalError])
def test_ignore_errors_raises_what_is_no_fault_of_the_data(error):
    def fail(_):
        raise error

    with pytest.raises(error):
        list(Dataset.range(3).map(fail).ignore_errors())


def test_options_are_those_of_the_whole_pipeline():
    dataset = Dataset.range(1).with_options(hr.Options(threads=2, exact=True)).batch(1)
    assert dataset.with_options(hr.Options(threads=3)).options() == hr.Options(3, exact=True)


FIVE = Dataset.range(5)
RAGGED = FIVE.map(lambda n: np.arange(n + 1, dtype=np.uint8))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: FIVE.shard(2, 2), "below num_shards"),
        (lambda: FIVE.shard(0, 0), "num_shards"),
        (lambda: FIVE.window(0), "size"),
        (lambda: FIVE.interleave(Dataset.range, 0), "cycle_length"),
        (lambda: FIVE.flat_map(lambda x: x), "expected a Dataset, found int64"),
        (lambda: FIVE.unbatch(), "no rows"),
        (lambda: FIVE.batch(2).map(lambda x: (x, x[:1])).unbatch(), r"\[0\] has 2 rows but"),
        (lambda: FIVE.batch(2).rebatch([]), "at least one"),
        (lambda: FIVE.concatenate(FIVE.enumerate()), "dataset 1 gives"),
        (lambda: FIVE.concatenate(Dataset.range(2, output_type=np.int32)), "int32"),
        (lambda: FIVE.scan(0, lambda state, x: x), r"Return \(new_state, output\)"),
        (lambda: FIVE.split([4, 2]), "more than the 5"),
        (lambda: FIVE.split([0.8, 0.3]), "at most 1"),
        (lambda: FIVE.split([-1, 6]), "neither counts nor fractions"),
        (lambda: FIVE.split(0.8), "a list"),
        (lambda: FIVE.split([2, 3], stratify=[0, 1]), "2 labels"),
        (lambda: FIVE.filter(bool).split([0.5, 0.5]), "a stream"),
        (lambda: FIVE.pack(4), "not a sequence"),
        (lambda: RAGGED.pack({"tokens": 2}), "3 tokens"),
        (lambda: RAGGED.padded_batch(2, padding_values=-1), "is not one uint8"),
        (lambda: RAGGED.padded_batch(2, padding_values=0.5), "is not one uint8"),
        (lambda: RAGGED.padded_batch(2, [2, 2]), "has 1 axes"),
        (lambda: RAGGED.map(lambda x: {"a": x}).padded_batch(2, {"b": [3]}), "the key 'b'"),
        (lambda: RAGGED.padded_batch(2, [1 << 50]), "a batch needs"),
        (lambda: RAGGED.bucket_by_sequence_length(len, [2], [1]), "2 buckets"),
        (lambda: RAGGED.bucket_by_sequence_length(len, [3, 2], [1] * 3), "rising"),
        (
            lambda: RAGGED.bucket_by_sequence_length(len, [3], [1, 1], pad_to_bucket_boundary=True),
            "length 3 is not below",
        ),
        (lambda: FIVE.group_by_window(abs, max), "window_size"),
        (lambda: FIVE.group_by_window(abs, max, window_size_func=abs), "size for key 0 is 0"),
        (lambda: FIVE.rejection_resample(abs, [0.5, 0.5]), "the class is 2"),
        (lambda: FIVE.map(lambda _: object()).unique(), "arrays, strings or nests"),
        (lambda: Dataset.sample_from_datasets([]), "at least one"),
        (lambda: Dataset.sample_from_datasets([FIVE] * 2, [1]), "1 weights"),
        (lambda: Dataset.sample_from_datasets([FIVE] * 2, [0, 0]), "all zero"),
        (lambda: Dataset.choose_from_datasets([FIVE] * 2, FIVE), "the choice is 2"),
        (lambda: FIVE.get_single_element(), "more than one"),
        (lambda: FIVE.take(0).get_single_element(), "no elements"),
    ],
)
def test_bad_arguments_and_elements_are_explained(build, message):
    with pytest.raises(hr.Error, match=message):
        list(build())


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.unique(),
        lambda ds: ds.sliding_window(10**9),
        lambda ds: ds.group_by_window(abs, lambda _, window: window, 2),
    ],
)
def test_what_grows_without_end_is_stopped_by_the_memory_limit(step):
    with pytest.raises(hr.OutOfMemoryError):
        list(step(Dataset.counter()).batch(1000).with_options(hr.Options(memory=1 << 20)))
