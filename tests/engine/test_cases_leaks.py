"""Holding out by position, pairing shuffled files, and drawing by weight."""

import collections
import itertools
import random

import numpy as np
import pytest

import headrace as hr
from harness import stream_of

Dataset = hr.Dataset


def ints(iterable):
    return [int(element) for element in iterable]


def test_holding_out_by_a_reshuffled_number_is_refused():
    numbered = Dataset.range(100).shuffle().enumerate()
    with pytest.raises(hr.PipelineError, match=r"filter.*leak.*split"):
        numbered.filter(lambda i, _: i % 5 > 0)
    hidden = numbered.map(lambda i, x: {"i": i, "x": x}).filter(lambda row: row["i"] % 5 > 0)
    with pytest.raises(hr.PipelineError, match=r"filter.*leak.*split"):
        list(hidden.repeat(2))


def test_other_filters_after_enumerate_are_allowed():
    rows = Dataset.range(100)
    for kept in (
        rows.shuffle().enumerate().filter(lambda _, x: x % 5 > 0),
        rows.enumerate().shuffle().filter(lambda i, _: i % 5 > 0),
        rows.shuffle(reshuffle_each_iteration=False).enumerate().filter(lambda i, _: i % 5 > 0),
    ):
        epochs = [{int(x) for _, x in kept} for _ in range(3)]
        assert len(epochs[0]) == 80 and epochs[0] == epochs[1] == epochs[2]
    by_chance = rows.shuffle().enumerate().filter(lambda *_: hr.random.uniform() < 0.5)
    assert len(list(by_chance.repeat(3))) > 100


def test_windows_that_share_elements_are_not_split():
    series = Dataset.range(40)
    for shared in (series.sliding_window(4), series.window(4, 3), series.sliding_window(2, 4, 4)):
        with pytest.raises(hr.PipelineError, match=r"overlap.*take and skip"):
            shared.split([0.5, 0.5])
    for apart in (series.sliding_window(4, 4), series.sliding_window(2, 2, 3)):
        apart.split([0.5, 0.5])


def test_shards_of_one_order_are_not_read_in_different_epochs():
    def shards():
        shuffled = Dataset.range(60).shuffle()
        return [shuffled.shard(3, index) for index in range(3)]

    in_turn = shards()
    for _ in range(3):
        assert sorted(x for shard in in_turn for x in ints(shard)) == list(range(60))
    train, test, chosen = shards()
    assert ints(train) != ints(train)
    with pytest.raises(hr.PipelineError, match=r"shard 1 is at epoch 0.*split.*set_epoch"):
        ints(test)
    chosen.set_epoch(7)
    assert len(ints(chosen)) == 20


def files(folder, name, *counts):
    lines = itertools.count()
    for number, count in enumerate(counts):
        text = "".join(f"{next(lines)}\n" for _ in range(count))
        (folder / f"{number}.{name}").write_text(text)
    return str(folder / f"*.{name}")


def shuffled(pattern):
    return hr.TextLineDataset(pattern, index=False).map(int).shuffle(8, seed=1)


@pytest.mark.parametrize("cuts", [(30, 20, 50), (50, 50), (100,), (20, 31, 49)])
def test_streams_that_are_cut_differently_give_no_pair(cuts, tmp_path):
    first = shuffled(files(tmp_path, "a", 20, 30, 50))
    alike = Dataset.zip(first, shuffled(files(tmp_path, "b", 20, 30, 50)))
    assert [a - b for a, b in alike.repeat(2)] == [0] * 200
    for other in (shuffled(files(tmp_path, "c", *cuts)), stream_of(range(100)).shuffle(8, seed=1)):
        with pytest.raises(hr.PipelineError, match=r"cut at different records.*strict"):
            next(iter(Dataset.zip(first, other)))


def test_shuffled_listings_that_are_cut_differently_are_refused(tmp_path):
    def lines(name, *counts):
        paths = Dataset.list_files(files(tmp_path, name, *counts), shuffle=True, seed=1)
        return paths.flat_map(hr.TextLineDataset)

    assert all(a == b for a, b in Dataset.zip(lines("a", 5, 6, 7), lines("b", 5, 6, 7)))
    with pytest.raises(hr.PipelineError, match="cut at different records"):
        list(Dataset.zip(lines("a", 5, 6, 7), lines("c", 7, 5, 6)))


def test_a_weighted_shuffle_keeps_its_length_and_follows_the_weights():
    labels = np.repeat([0, 1, 2], [900, 90, 10])
    weights = np.array([1 / 900, 1 / 90, 0])[labels]
    rows = Dataset.from_tensor_slices(labels).map(lambda x: (x, hr.random.integers(1 << 60)))
    drawn = rows.shuffle(seed=1, weights=weights)
    epochs = [[tuple(map(int, row)) for row in drawn] for _ in range(4)]
    assert len(drawn) == len(epochs[0]) == 1000
    seen = collections.Counter(label for epoch in epochs for label, _ in epoch)
    assert seen.keys() == {0, 1} and abs(seen[0] - 2000) < 130
    assert len({draw for epoch in epochs for _, draw in epoch}) == 4000


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda rows: rows.shuffle(weights=[1, 2]), "3 elements"),
        (lambda rows: rows.shuffle(weights=[1, np.nan, 1]), "negative"),
        (lambda rows: rows.shuffle(weights=[0, 0, 0]), "all zero"),
        (lambda rows: rows.shuffle().shuffle(weights=[1, 2, 3]), "stay with"),
        (lambda rows: rows.filter(bool).shuffle(weights=[1, 2]), "stream"),
        (lambda rows: rows.shuffle(None, 1, False, weights=[1, 2, 3]).skip(1), "leak"),
    ],
)
def test_weights_that_do_not_fit_are_refused(make, message):
    with pytest.raises(hr.PipelineError, match=message):
        make(Dataset.range(3))


@pytest.mark.parametrize("source", [Dataset.range, lambda *bounds: stream_of(range(*bounds))])
def test_a_chain_of_concatenates_gives_the_draws_of_single_steps(source):
    rng, ends = random.Random(1), itertools.count(0, 3)
    chain = apart = source(0)
    for start in itertools.islice(ends, 40):
        part = source(start, start + rng.randint(0, 3))
        if rng.random() < 0.5:
            chain, apart = chain.concatenate(part), apart.skip(0).concatenate(part)
        else:
            chain, apart = part.concatenate(chain), part.concatenate(apart.skip(0))

    def drawn(rows):
        rows = rows.shuffle(9, seed=1).map(lambda x: (x, hr.random.integers(1 << 60)), seed=1)
        return [tuple(map(int, row)) for row in rows]

    assert drawn(chain) == drawn(apart) != []


def test_map_takes_the_keywords_of_tf_data():
    options = {"synchronous": True, "use_unbounded_threadpool": True, "num_parallel_calls": -1}
    assert ints(Dataset.range(3).map(abs, **options)) == [0, 1, 2]
