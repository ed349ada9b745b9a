"""Changing course: other weights, another batch size or other later steps, and skipping."""

import itertools
import json

import numpy as np
import pytest

import corpus
import headrace as hr
from corpus import lists, resumed
from places import DATA

Dataset = hr.Dataset


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return corpus.write(tmp_path_factory.mktemp("corpus"))


def flat(batches):
    return list(itertools.chain(*batches))


def changed(iterator, dataset):
    return resumed(dataset, iterator.state_dict(), strict=False)


def numbers(weights):
    parts = [Dataset.range(n * 10**6, (n + 1) * 10**6).filter(lambda x: x >= 0) for n in range(3)]
    return Dataset.sample_from_datasets(parts[: len(weights)], weights)


def assert_each_source_goes_on(seen):
    for source in range(3):
        own = sorted(x % 10**6 for x in seen if x // 10**6 == source)
        assert own == list(range(len(own)))


def test_other_weights():
    iterator, seen = iter(numbers([1, 1, 0])), []
    for weights in ([1, 0, 3], [1, 8, 1], [1, 1, 1]):
        seen += lists(iterator, 500)
        with pytest.raises(hr.StateError, match="strict=False"):
            resumed(numbers(weights), iterator.state_dict())
        iterator = changed(iterator, numbers(weights))
    assert_each_source_goes_on(seen)
    shares = [np.bincount(part // 10**6, minlength=3) / 500 for part in np.reshape(seen, (3, -1))]
    assert np.allclose(shares, [[0.5, 0.5, 0], [0.25, 0, 0.75], [0.1, 0.8, 0.1]], atol=0.08)


def test_what_buffers_held_is_kept_when_a_source_is_added():
    first = iter(numbers([1, 1]).shuffle(40).batch(5))
    seen = flat(lists(first, 30))
    second = changed(first, numbers([1, 1, 1]).batch(10))
    seen += flat(lists(second, 2))
    seen += flat(lists(resumed(numbers([1, 1, 1]).batch(10), second.state_dict()), 30))
    assert_each_source_goes_on(seen)
    assert max(seen) > 2 * 10**6


SHAPES = {
    "indexed": lambda folder, size: Dataset.range(900).shuffle().batch(size),
    "rounds": lambda folder, size: Dataset.range(60).shuffle().batch(size).repeat(),
    "packed": lambda folder, size: corpus.packed(folder).batch(size),
    "distributed": lambda folder, size: corpus.packed(folder).batch(size).distribute(0, 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_another_batch_size_gives_the_same_rows(folder, shape):
    iterator = iter(SHAPES[shape](folder, 4))
    unbroken, seen = resumed(SHAPES[shape](folder, 4), iterator.state_dict()), []
    for size in (3, 10, 7):
        seen += flat(lists(iterator, 17))
        iterator = changed(iterator, SHAPES[shape](folder, size))
        seen += flat(lists(iterator, 2))
        iterator = resumed(SHAPES[shape](folder, size), iterator.state_dict())
    assert seen == flat(lists(unbroken, 100))[: len(seen)]


def test_the_next_epoch_is_whole():
    first, dataset = iter(Dataset.range(20).batch(4)), Dataset.range(20).batch(5)
    next(first)
    assert flat(lists(changed(first, dataset))) == list(range(4, 20))
    assert flat(lists(dataset)) == list(range(20))


def test_lanes_change_size_weights_and_ranks(folder):
    def job(size, ranks, weights=(5, 3, 2)):
        batches = corpus.packed(folder, weights).batch(size)
        return [batches.distribute(rank, ranks, lanes=4) for rank in range(ranks)]

    before = list(map(iter, job(4, 2)))
    assert all(lists(rank, 20) for rank in before)
    states = [rank.state_dict() for rank in before]
    expected = np.concatenate([lists(rank, 3) for rank in before], 1).swapaxes(0, 1)
    after = [next(resumed(rank, states, strict=False)) for rank in job(12, 4)]
    assert np.array_equal(after, expected)
    only_table = resumed(job(8, 1, (0, 1, 0))[0], states, strict=False)
    assert np.mean(np.array(lists(only_table, 150)[-10:]) // 1000 == 1) > 0.97
    with pytest.raises(hr.StateError, match="all ranks' states"):
        resumed(job(8, 1, (0, 1, 0))[0], states[0], strict=False)


def test_what_cannot_go_on_is_refused():
    def after_one(dataset):
        iterator = iter(dataset)
        next(iterator)
        return iterator

    with pytest.raises(hr.StateError, match="other data"):
        changed(after_one(Dataset.range(9).batch(2)), Dataset.range(10).batch(3))
    with pytest.raises(hr.StateError, match="does not tell where sample_from_datasets stood"):
        changed(after_one(numbers([1, 1]).unique()), numbers([1, 2]).unique())
    old = json.loads((DATA / "states-format-1.json").read_text())["indexed"]["state"]
    with pytest.raises(hr.StateError, match="format 1"):
        resumed(Dataset.range(20).shuffle().batch(4), old, strict=False)


def test_skipping_a_stretch(folder):
    first = iter(corpus.packed(folder).batch(2))
    second = resumed(corpus.packed(folder).batch(2), first.state_dict())
    expected = lists(first, 60)
    second.skip(3)
    assert lists(second, 7) == expected[3:10]
    second.skip(40)
    assert lists(resumed(corpus.packed(folder).batch(2), second.state_dict()), 10) == expected[50:]
    assert lists(second, 10) == expected[50:]
    with pytest.raises(hr.PipelineError, match="at least 0"):
        second.skip(-1)


def test_weights_can_count_tokens(folder):
    def shares(documents):
        counts = np.bincount(np.concatenate(documents) // 1000)
        return counts / counts.sum()

    assert shares(lists(corpus.mixed(folder), 2000))[0] < 0.4
    first = iter(corpus.mixed(folder, size_func=len))
    assert np.allclose(shares(lists(first, 2000)), [0.5, 0.3, 0.2], atol=0.005)
    same = resumed(corpus.mixed(folder, size_func=len), first.state_dict())
    assert lists(same, 50) == lists(first, 50)
    second = changed(first, corpus.mixed(folder, (1, 1, 2), size_func=len))
    assert np.allclose(shares(lists(second, 500)), [0.25, 0.25, 0.5], atol=0.01)


def test_stats_give_shares_and_epochs_across_resuming(folder):
    first = iter(corpus.mixed(folder, size_func=len))
    seen = lists(first, 2000)
    second = resumed(corpus.mixed(folder, size_func=len), first.state_dict())
    seen += lists(second, 500)
    sources = second.stats()["sources"]
    assert [source["source"] for source in sources] == ["json_lines", "parquet", "tokens"]
    for source, all_of_them in zip(sources, corpus.NUMBERS, strict=True):
        own = [ids for ids in seen if ids[0] in all_of_them]
        assert (source["elements"], source["size"]) == (len(own), len(flat(own)))
        assert source["share"] == pytest.approx(len(flat(own)) / len(flat(seen)))
        assert source["epochs"] == pytest.approx(len(own) / len(all_of_them))
