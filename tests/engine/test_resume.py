"""Epochs, seeds and saved states. The harness resumes each operator from every position."""

import itertools
import json

import numpy as np
import pytest

import headrace as hr
from harness import stream_of
from places import DATA

Dataset = hr.Dataset
STORED = DATA / "states-format-1.json"
PIPELINES = {
    "indexed": lambda: Dataset.range(20).shuffle().batch(3).unbatch(),
    "streamed": lambda: stream_of(range(20)).shuffle(6),
    "mixed": lambda: Dataset.sample_from_datasets(
        [Dataset.range(20).split([8, 12])[0].shuffle().repeat(2), Dataset.range(100, 106)]
    ),
}


def ints(iterable, count=None):
    return [int(element) for element in itertools.islice(iterable, count)]


def resumed(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(state)
    return iterator


@pytest.mark.parametrize("name", PIPELINES)
def test_a_stored_state_is_followed_by_the_same_elements(name):
    stored, dataset = json.loads(STORED.read_text())[name], PIPELINES[name]()
    assert ints(resumed(dataset, stored["state"])) == stored["rest"]
    assert ints(dataset) == stored["next_epoch"]


def test_an_indexed_pipeline_resumes_without_making_what_it_passes():
    made = []
    parts = Dataset.range(10**15).split([0.5, 0.5])
    noted = parts[0].concatenate(parts[1]).map(lambda x: made.append(x) or x)
    dataset = noted.shuffle().enumerate().shard(3, 1).sliding_window(3).padded_batch(2).repeat()
    state = iter(dataset).state_dict() | {"position": 10**14}
    positions, _ = next(resumed(dataset, state))
    assert positions[0].tolist() == [6 * 10**14 + 1, 6 * 10**14 + 4, 6 * 10**14 + 7]
    assert len(made) < 100_000


@pytest.mark.parametrize(
    "combine",
    [
        lambda part: Dataset.range(3).flat_map(lambda _: part),
        lambda part: Dataset.range(3).interleave(lambda _: part, 2),
        lambda part: Dataset.sample_from_datasets([part, part]),
        lambda part: part.concatenate(part.filter(lambda x: x >= 0)),
    ],
)
def test_a_stream_skips_the_work_of_its_parts(combine):
    made = []
    dataset = combine(Dataset.range(1000).map(lambda x: made.append(x) or x))
    iterator = resumed(dataset, iter(dataset).state_dict() | {"position": 900})
    next(iterator)
    assert made[0] > 300


def test_a_state_of_another_pipeline_or_other_data_is_refused():
    def build(items=range(9), size=2, fill=0):
        return Dataset.from_tensor_slices(items).padded_batch(size, padding_values=fill)

    state = iter(build()).state_dict()
    resumed(build().prefetch(1).with_options(hr.Options(threads=3)), state)
    for other in (build(size=3), build(fill=1), build().repeat(1)):
        with pytest.raises(hr.StateError, match="another pipeline"):
            resumed(other, state)
    with pytest.raises(hr.StateError, match="other data"):
        resumed(build(range(1, 10)), state)
    with pytest.raises(hr.StateError, match="format 4"):
        resumed(build(), state | {"format": 4})
    with pytest.raises(hr.StateError, match="not an iterator's state"):
        resumed(build(), {"position": 1})
    with pytest.raises(hr.StateError, match="ends after 5"):
        next(resumed(build(), state | {"position": 6}))


def test_a_function_can_be_mended_before_resuming():
    iterator = iter(Dataset.range(4).map(lambda x: 6 // (1 - int(x))))
    with pytest.raises(ZeroDivisionError):
        list(iterator)
    assert ints(resumed(Dataset.range(4).map(lambda x: 6 // x), iterator.state_dict())) == [6, 3, 2]


def test_a_state_saved_at_an_error_tries_that_element_again():
    broken = {2}
    dataset = Dataset.range(5).map(lambda x: 1 // 0 if int(x) in broken else x)
    iterator = iter(dataset)
    with pytest.raises(ZeroDivisionError):
        list(iterator)
    broken.clear()
    assert ints(resumed(dataset, iterator.state_dict())) == [2, 3, 4]


@pytest.mark.parametrize("source", [Dataset.range, lambda n: stream_of(range(n))])
def test_every_pass_and_round_is_a_new_epoch(source):
    dataset = source(50).shuffle(50, seed=1)
    iterator = iter(dataset)
    assert dataset.epoch == 0
    first = ints(iterator)
    heads = [tuple(ints(dataset.take(5))) for _ in range(3)] + [tuple(ints(dataset, 5))]
    assert dataset.epoch == 5
    assert len({tuple(first[:5]), *heads}) == 5
    rounds = ints(dataset.repeat(2))
    assert rounds[:50] != rounds[50:] and sorted(rounds[:50]) == sorted(rounds[50:])
    dataset.set_epoch(0)
    assert ints(dataset) == first


def test_asking_about_a_dataset_uses_no_epoch():
    dataset = Dataset.range(50).shuffle().map(lambda x: str(x))
    asked = dataset.element_spec, dataset.explain(), len(dataset), dataset[0]
    assert dataset.epoch == 0
    assert next(iter(dataset)) == asked[-1]


def test_the_order_follows_from_seed_length_and_epoch_alone():
    plain = ints(Dataset.range(40).shuffle(seed=5))
    assert ints(Dataset.from_tensor_slices(np.arange(40)).map(abs).shuffle(2, seed=5)) == plain
    odd = Dataset.range(40).filter(lambda x: x % 2 == 1).shuffle(seed=5)
    assert ints(odd) == [x for x in plain if x % 2]
    later = Dataset.range(40).shuffle(seed=4)
    later.set_epoch(1)
    assert ints(later) != plain


RANDOM = [
    lambda **seed: Dataset.range(50).shuffle(**seed),
    lambda **seed: Dataset.range(50).shuffle(reshuffle_each_iteration=False, **seed),
    lambda **seed: Dataset.random(**seed).take(5),
    lambda **seed: Dataset.random(rerandomize_each_iteration=False, **seed).take(5),
    lambda **seed: Dataset.sample_from_datasets([Dataset.range(40)] * 2, **seed),
    lambda **seed: Dataset.sample_from_datasets(
        [Dataset.range(40)] * 2, rerandomize_each_iteration=False, **seed
    ),
    lambda **seed: Dataset.range(5).map(lambda _: hr.random.integers(0, 1 << 60), **seed),
]


@pytest.mark.parametrize("build", RANDOM)
def test_unseeded_steps_are_independent_until_a_seed_is_set(build):
    def two():
        return [ints(build()), ints(build())]

    assert len({*map(tuple, two() + two())}) == 4
    assert ints(build(seed=3)) == ints(build(seed=3)) != ints(build(seed=4))
    hr.set_seed(1)
    first = two()
    hr.set_seed(1)
    assert two() == first and first[0] != first[1]


@pytest.mark.parametrize("build", RANDOM)
def test_ranks_agree_on_unseeded_steps_ahead_of_a_shard(build):
    whole, halves = build().shard(1, 0), [build().shard(2, rank) for rank in range(2)]
    for _ in range(2):
        expected = ints(whole)
        assert [ints(half) for half in halves] == [expected[::2], expected[1::2]]


def test_a_look_on_one_rank_keeps_the_ranks_in_step():
    ranks = [Dataset.range(40).shuffle().shard(2, rank).batch(2) for rank in range(2)]
    next(iter(ranks[0]))
    list(ranks[0].take(2))
    for epoch in range(3):
        assert [rank.epoch for rank in ranks] == [epoch, epoch]
        assert sorted(x for rank in ranks for batch in rank for x in batch) == list(range(40))
    for _ in range(10):
        next(iter(ranks[0]))
    with pytest.raises(hr.PipelineError, match="10 passes in a row"):
        next(iter(ranks[0]))


def test_iterators_are_independent_and_can_be_reset():
    first, second = iter(Dataset.range(2)), iter(Dataset.range(2))
    assert [first.get_next(), second.get_next(), first.get_next()] == [0, 0, 1]
    with pytest.raises(hr.OutOfRangeError):
        first.get_next()
    first.reset()
    second.reset(Dataset.range(5, 7))
    assert (ints(first), ints(second)) == ([0, 1], [5, 6])
    with pytest.raises(hr.PipelineError, match="reset"):
        first.reset(Dataset.range(4).batch(2))
