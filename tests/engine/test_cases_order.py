"""Faults of order, randomness, length and mixing that people have met in other loaders."""

import collections
import itertools
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from harness import stream_of

Dataset = hr.Dataset


def numbers(count):
    return Dataset.from_tensor_slices(np.arange(count))


def ints(iterable):
    return [int(element) for element in iterable]


@pytest.mark.parametrize(
    "between",
    [
        lambda ds: ds,
        lambda ds: ds.map(lambda x: x + 1).batch(2).prefetch(1),
        lambda ds: ds.cache(),
        lambda ds: ds.filter(lambda x: x > 3),
        lambda ds: Dataset.zip(ds, numbers(100), strict=False),
        lambda ds: numbers(5).concatenate(ds),
    ],
)
def test_cutting_after_a_reshuffle_is_refused(between):
    shuffled = between(numbers(100).shuffle(100))
    with pytest.raises(hr.PipelineError, match=r"leak.*split"):
        shuffled.skip(20)
    with pytest.raises(hr.PipelineError, match=r"leak.*split"):
        shuffled.split([0.8, 0.2])
    assert len(list(shuffled.take(20))) == 20


def test_cutting_after_other_draws_or_a_repeat_is_refused():
    with pytest.raises(hr.PipelineError, match=r"sample_from_datasets.*leak"):
        Dataset.sample_from_datasets([numbers(9), numbers(9)]).skip(4)
    with pytest.raises(hr.PipelineError, match="before repeat"):
        numbers(9).repeat(2).map(lambda x: x).split([9, 9])


def coin(_):
    return hr.random.uniform() < 0.5


@pytest.mark.parametrize(
    "choose",
    [
        lambda ds: ds.filter(coin),
        lambda ds: ds.filter(lambda _: np.random.rand() < 0.5).batch(2),
        lambda ds: ds.take_while(lambda _: hr.random.uniform() < 2),
    ],
)
def test_skipping_after_a_choice_by_chance_is_refused(choose):
    with pytest.raises(hr.PipelineError, match=r"skip.*(filter|take_while).*leak.*split"):
        next(iter(choose(numbers(1000)).skip(20)))
    frozen = choose(numbers(1000)).cache(freeze=True)
    parts = [np.hstack(list(part)) for part in (frozen, frozen.take(20), frozen.skip(20))]
    assert parts[0].tolist() == np.hstack(parts[1:]).tolist()


def test_skipping_is_refused_once_earlier_draws_move_the_cut():
    hr.set_seed(1)
    drawn = numbers(10_000).map(lambda x: (x, coin(x)))
    steady = drawn.filter(lambda x, _: x % 2 == 0).skip(1000)
    assert [int(next(iter(steady))[0]) for _ in range(3)] == [2000] * 3
    moving = drawn.filter(lambda _, heads: heads).skip(1000)
    next(iter(moving))
    with pytest.raises(hr.PipelineError, match=r"map.*draws anew.*leak"):
        next(iter(moving))


def test_cutting_a_fixed_order_never_leaks():
    fixed = numbers(100).shuffle(100, reshuffle_each_iteration=False)
    pairs = [(fixed.take(20), fixed.skip(20)), numbers(100).split([20, 80])]
    for small, large in pairs:
        small, large = small.shuffle(), large.shuffle()
        members = set(ints(small))
        for _ in range(3):
            assert set(ints(small)) == members
            assert set(ints(large)) == set(range(100)) - members


@pytest.mark.parametrize(
    "share", [lambda ds: ds.shard(1, 0), lambda ds: ds.batch(8).distribute(0, 1).unbatch()]
)
def test_a_fixed_order_is_the_same_for_a_part_that_is_not_sharded(share):
    fixed = numbers(100).shuffle(reshuffle_each_iteration=False)
    held_out, train = fixed.take(20), share(fixed.skip(20))
    assert sorted(ints(held_out) + ints(train)) == list(range(100))
    elsewhere = share(numbers(100).shuffle(reshuffle_each_iteration=False).skip(20))
    assert ints(elsewhere) == ints(train)
    read_first = numbers(100).shuffle(reshuffle_each_iteration=False)
    ints(read_first.take(20))
    with pytest.raises(hr.PipelineError, match=r"leak.*Give shuffle a seed"):
        share(read_first.skip(20))


@pytest.mark.parametrize("flatten", [Dataset.flat_map, Dataset.interleave])
def test_nested_datasets_do_not_leak(flatten):
    def shuffled(**options):
        return flatten(numbers(2), lambda n: Dataset.range(50 * n, 50 * n + 50).shuffle(**options))

    for cut in (shuffled().skip(20), shuffled().ignore_errors().batch(2).skip(1)):
        with pytest.raises(hr.PipelineError, match=r"skip.*leak"):
            list(cut)
    for fixed in (shuffled(reshuffle_each_iteration=False), shuffled().cache(freeze=True)):
        assert sorted(ints(fixed.take(20)) + ints(fixed.skip(20))) == list(range(100))

    def captured(seed):
        fixed = numbers(100).shuffle(seed=seed, reshuffle_each_iteration=False)
        return ints(fixed.take(20)) + ints(flatten(numbers(1), lambda _: fixed.skip(20)))

    assert sorted(captured(1)) == list(range(100))
    with pytest.raises(hr.PipelineError, match=r"leak.*Give shuffle a seed"):
        captured(None)


@pytest.mark.parametrize("off", [False, 0, np.False_])
def test_any_false_value_turns_reshuffling_off(off):
    fixed = numbers(50).shuffle(reshuffle_each_iteration=off)
    assert ints(fixed) == ints(fixed)


@pytest.fixture
def pairs_of_files(tmp_path):
    for kind, number in itertools.product(["image", "mask"], range(20)):
        (tmp_path / f"{number:02}.{kind}").touch()
    return tmp_path


def number_of(path):
    return int(Path(path).stem)


@pytest.mark.parametrize("shuffle", [False, True])
def test_a_listing_zipped_with_its_own_labels_stays_paired(pairs_of_files, shuffle):
    files = Dataset.list_files(pairs_of_files / "*.image", shuffle=shuffle)
    zipped = Dataset.zip(files, files.map(number_of))
    passes = [list(zipped), list(zipped), list(zipped.repeat(2))]
    assert all(number_of(path) == label for pairs in passes for path, label in pairs)
    assert (passes[0] != passes[1]) == shuffle


def test_two_listings_pair_in_sorted_order_or_are_refused(pairs_of_files):
    def zipped(seeds=(None, None), **arguments):
        kinds = zip(["*.image", "*.mask"], seeds, strict=True)
        listings = [Dataset.list_files(pairs_of_files / k, seed=s, **arguments) for k, s in kinds]
        return [tuple(map(number_of, pair)) for pair in Dataset.zip(*listings)]

    assert zipped() == [(n, n) for n in range(20)]
    assert sorted(zipped((3, 3), shuffle=True)) == zipped()
    with pytest.raises(hr.PipelineError, match="shuffled independently"):
        zipped(shuffle=True)


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.filter(lambda x: x % 2 == 0),
        lambda ds: ds.ignore_errors(),
        lambda ds: ds.unique(),
        lambda ds: ds.rejection_resample(lambda x: x % 2, [0.3, 0.7]),
        lambda ds: ds.bucket_by_sequence_length(lambda x: x % 3, [1], [2, 2]),
    ],
)
def test_branches_that_drop_or_regroup_independently_are_refused(step):
    with pytest.raises(hr.PipelineError, match="drop elements independently"):
        Dataset.zip(step(numbers(10)), step(numbers(10)))
    shared = step(numbers(10))
    assert all(str(a) == str(b) for a, b in Dataset.zip(shared, shared))


SHUFFLED = {
    "whole": lambda: numbers(50).shuffle(9, seed=1),
    "whole, other size": lambda: numbers(50).map(abs).shuffle(seed=1),
    "whole, cached": lambda: stream_of(range(50)).cache().shuffle(9, seed=1),
    "fixed": lambda: numbers(50).shuffle(9, seed=1, reshuffle_each_iteration=False),
    "buffer of 9": lambda: stream_of(range(50)).shuffle(9, seed=1),
    "buffer of 50": lambda: stream_of(range(50)).shuffle(50, seed=1),
}


@pytest.mark.parametrize(("one", "other"), [*itertools.combinations_with_replacement(SHUFFLED, 2)])
def test_branches_with_one_seed_pair_up_or_are_refused(one, other, caplog):
    branches = SHUFFLED[one](), SHUFFLED[other]()
    if one.split(",")[0] == other.split(",")[0]:
        assert [a - b for a, b in Dataset.zip(*branches).repeat(2)] == [0] * 100
    else:
        with pytest.raises(hr.PipelineError, match=r"one seed.*mispaired"):
            Dataset.zip(*branches)
    assert caplog.messages == []


@pytest.mark.parametrize("other", [numbers(50), numbers(50).shuffle(seed=2)])
def test_branches_that_are_shuffled_differently_are_refused(other):
    with pytest.raises(hr.PipelineError, match=r"not shuffled alike.*strict=False"):
        Dataset.zip(numbers(50).shuffle(seed=1), other)
    with pytest.raises(hr.PipelineError, match="not shuffled alike"):
        Dataset.zip(numbers(50).shuffle(seed=1).repeat(), other.repeat())
    assert len(list(Dataset.zip(numbers(50).shuffle(seed=1), other, strict=False))) == 50
    Dataset.zip(numbers(49).shuffle(seed=1).repeat(), other.repeat())


def test_unequal_branches_are_refused_beneath_batches_and_on_streams():
    for batch in (Dataset.batch, Dataset.padded_batch):
        with pytest.raises(hr.PipelineError, match="beneath batch"):
            Dataset.zip(batch(numbers(10), 4), batch(numbers(11), 4))
    with pytest.raises(hr.PipelineError, match=r"batch sizes: \[5, 6\]"):
        Dataset.zip(numbers(10).batch(5), numbers(10).batch(6))
    with pytest.raises(hr.PipelineError, match="unequal lengths"):
        list(Dataset.zip(stream_of(range(5)), numbers(6)))


def crops(threads):
    image = np.arange(64 * 64, dtype=np.int32).reshape(64, 64, 1)
    copies = Dataset.from_tensors(image).repeat(64)
    cropped = copies.map(lambda x: hr.image.random_crop(x, (8, 8, 1)), seed=7)
    dataset = cropped.with_options(hr.Options(threads=threads))
    return [[int(crop[0, 0, 0]) for crop in dataset] for _ in range(2)]


def test_random_crops_vary_by_element_and_epoch_and_not_by_threads():
    first, second = crops(4)
    assert len({*first, *second}) > 115
    assert crops(1) == crops(8) == [first, second]


@pytest.mark.parametrize(
    "copies",
    [
        lambda one: one.repeat(40),
        lambda one: one.repeat(20).concatenate(one.repeat(20)),
        lambda one: one.repeat(8).flat_map(lambda _: one.repeat(5)),
        lambda one: one.repeat(8).interleave(lambda _: one.repeat(5), 3),
        lambda one: Dataset.sample_from_datasets([one.repeat(20)] * 2),
        lambda one: one.map(lambda _: np.zeros(40)).unbatch(),
        lambda one: one.map(lambda _: np.zeros(120)).pack(3),
        lambda one: one.repeat(42).sliding_window(3),
    ],
)
def test_copies_of_one_element_get_draws_of_their_own(copies):
    drawn = copies(numbers(1)).map(lambda *_: hr.random.integers(0, 1 << 60))
    assert len({*ints(drawn), *ints(drawn)}) == 80


def test_draws_inside_a_nested_dataset_move_on_with_short_passes():
    def noisy(_):
        return numbers(2).map(lambda _: hr.random.integers(0, 1 << 60))

    dataset = numbers(3).flat_map(noisy)
    assert len({int(draw) for _ in range(4) for draw in dataset.take(2)}) == 8


RESUMING = """
import json, sys
import headrace as hr
records = hr.TextLineDataset(sys.argv[1], index=False)
iterator = iter(records.shuffle(1000, seed=1).prefetch(4))
iterator.load_state_dict(json.loads(sys.argv[2]))
print(json.dumps([int(record) for record in iterator]))
"""


def test_a_shuffled_stream_resumes_in_a_new_process(tmp_path):
    path = tmp_path / "records.txt"
    path.write_text("".join(f"{n}\n" for n in range(12)))
    iterator = iter(hr.TextLineDataset(path, index=False).shuffle(1000, seed=1).prefetch(4))
    seen = ints(itertools.islice(iterator, 3))
    command = [sys.executable, "-c", RESUMING, path, json.dumps(iterator.state_dict())]
    rest = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert rest == ints(iterator)
    assert sorted(seen + rest) == list(range(12)) != seen + rest


def test_the_length_is_the_number_of_steps_in_every_epoch():
    batches = numbers(10).batch(4)
    assert (len(batches), len(numbers(10).batch(4, drop_remainder=True))) == (3, 2)
    for _ in range(3):
        iterator = iter(batches)
        assert [len(next(iterator)) for _ in range(len(batches))] == [4, 4, 2]
    assert len(list(itertools.islice(batches.repeat(), 100))) == 100


@pytest.mark.parametrize(
    "step",
    [
        lambda ds: ds.filter(lambda x: x < 5),
        lambda ds: ds.take_while(lambda x: x < 5),
        lambda ds: ds.ignore_errors(),
        lambda ds: ds.unique(),
        lambda ds: ds.rejection_resample(lambda x: x % 2, [0.9, 0.1]),
        lambda ds: Dataset.sample_from_datasets([ds, ds], stop_on_empty_dataset=True),
        lambda ds: Dataset.choose_from_datasets([ds], numbers(1).repeat()),
    ],
)
def test_the_length_is_unknown_after_a_step_that_may_drop(step):
    dataset = step(numbers(10)).take(8).batch(4)
    assert dataset.cardinality() == hr.UNKNOWN_CARDINALITY
    with pytest.raises(TypeError, match="unknown"):
        len(dataset)


def test_repeating_nothing_ends_with_a_warning(caplog):
    assert list(numbers(3).filter(lambda x: x > 5).repeat()) == []
    assert "gives no elements" in caplog.text
    nested = numbers(3).shuffle().filter(lambda x: x > 5).repeat().take(2).repeat().take(2).repeat()
    assert list(nested) == []


ZEROS, ONES = np.zeros(10, np.int64), np.ones(1000, np.int64)


def mix(weights, rounds=1, **arguments):
    sources = [Dataset.from_tensor_slices(x).repeat(rounds) for x in (ZEROS, ONES)]
    return Dataset.sample_from_datasets(sources, weights, seed=1, **arguments)


def test_mixing_loses_nothing_unless_told_to_stop():
    assert collections.Counter(ints(mix([1, 1]))) == {0: 10, 1: 1000}
    assert len(mix([1, 1])) == 1010
    stopped = ints(mix([1, 1], stop_on_empty_dataset=True))
    assert stopped.count(0) == 10 and len(stopped) < 60


@pytest.mark.parametrize("weights", [[1, 1], [0.2, 0.8], Dataset.from_tensors([3.0, 1]).repeat()])
def test_mixing_follows_the_weights(weights):
    share = 0.25 if isinstance(weights, Dataset) else weights[1] / sum(weights)
    assert abs(np.mean(ints(mix(weights, None).take(10_000))) - share) < 0.02


@pytest.mark.parametrize("stops", [False, True])
def test_a_weight_of_zero_ends_without_a_hang(stops):
    assert ints(mix([1, 0], stop_on_empty_dataset=stops)) == [0] * 10


def rows_of_ids():
    return stream_of({"ids": np.arange(n), "weight": np.float32(n)} for n in (1, 3))


def test_one_padding_value_serves_every_dtype():
    batch = rows_of_ids().padded_batch(2, padding_values=-1).get_single_element()
    assert batch["ids"].tolist() == [[0, -1, -1], [0, 1, 2]] and batch["ids"].dtype == np.int64
    assert batch["weight"].tolist() == [1, 3] and batch["weight"].dtype == np.float32


def test_a_sequence_longer_than_the_padded_length_is_named():
    with pytest.raises(hr.DataError, match=r"element 1.*'ids'.*length 3.*length 2"):
        list(rows_of_ids().padded_batch(2, {"ids": [2], "weight": []}))


def test_a_cache_does_not_freeze_a_generators_draws_unasked(tmp_path):
    def noisy():
        yield np.random.uniform()

    def drawing(rng):
        yield rng.uniform()

    given = Dataset.from_generator(drawing, args=[np.random.default_rng()])
    for dataset in (Dataset.from_generator(noisy), given):
        with pytest.raises(hr.PipelineError, match=r"from_generator.*random.*freeze=True"):
            dataset.cache()
        frozen = dataset.cache(freeze=True)
        assert list(frozen) == list(frozen)
        named = dataset.cache(tmp_path, key="v1")
        assert list(named) == list(named)
