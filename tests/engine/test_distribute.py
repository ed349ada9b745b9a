"""`distribute`, with every rank played by this process."""

import gzip
import itertools
import random

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset


def numbers(count):
    return Dataset.from_tensor_slices(np.arange(count))


def stream(count):
    return Dataset.from_generator(lambda: iter(np.arange(count)))


def lists(dataset):
    return [batch.tolist() for batch in dataset]


def real_rows(element, remainder):
    return (element[0][element[1]] if remainder == "pad" else element).tolist()


def joined(passes, remainder=None):
    """The global batches. Every rank must take the same steps, of the same size."""
    batches = []
    for slices in zip(*passes, strict=True):
        assert len({len(x[0] if remainder == "pad" else x) for x in slices}) == 1
        batches.append([row for x in slices for row in real_rows(x, remainder)])
    return batches


PIPELINES = {
    "indexed": lambda n, b: numbers(n).shuffle(seed=1).map(lambda x: x * 2).batch(b),
    "whole batches": lambda n, b: numbers(n).shuffle(seed=1).batch(b).map(lambda x: x[::-1]),
    "filtered": lambda n, b: numbers(n).filter(lambda x: x % 5 > 0).shuffle(seed=1).batch(b),
    "stream": lambda n, b: stream(n).shuffle(7, seed=1).batch(b),
    "mapped stream": lambda n, b: stream(n).batch(b).map(lambda x: x + 1),
    "no remainder": lambda n, b: stream(n).batch(b, drop_remainder=True),
    "repeated": lambda n, b: numbers(n).shuffle(seed=1).batch(b).repeat(2).prefetch(1),
    "taken": lambda n, b: numbers(n).shuffle(seed=1).batch(b).repeat().take(7),
    "shuffled batches": lambda n, b: numbers(n).batch(b).shuffle(seed=1),
    "bucketed": lambda n, b: numbers(n).bucket_by_sequence_length(lambda x: x % 3, [1], [b, b + 1]),
    "rebatched": lambda n, b: numbers(n).batch(3).rebatch(b),
    "padded": lambda n, b: numbers(n).padded_batch(b),
    "weighted": lambda n, b: numbers(n).shuffle(seed=1, weights=np.arange(n) + 1).batch(b),
    "ragged": lambda n, b: numbers(n).shuffle(seed=1).ragged_batch(b).repeat(2),
    "padded stream": lambda n, b: stream(n).padded_batch(b),
    "cached": lambda n, b: numbers(n).cache().shuffle(seed=1).batch(b),
    "collated": lambda n, b: numbers(n).batch(b, collate_fn=np.array),
}


@pytest.mark.parametrize("remainder", ["drop", "pad"])
@pytest.mark.parametrize("name", PIPELINES)
def test_slices_make_up_one_ranks_batches(name, remainder):
    rng = random.Random(name)
    for _ in range(12):
        ranks = rng.randint(1, 4)
        count, size = rng.randint(1, 40), rng.randint(ranks, 9)
        whole = PIPELINES[name](count, size)
        parts = [PIPELINES[name](count, size).distribute(r, ranks, remainder) for r in range(ranks)]
        for epoch in range(2):
            for dataset in (whole, *parts):
                dataset.set_epoch(epoch)
            expected = lists(whole)
            if remainder == "drop":
                expected = [x[: len(x) // ranks * ranks] for x in expected if len(x) >= ranks]
            assert joined(parts, remainder) == expected, (ranks, count, size)
            assert parts[0].cardinality() in (len(expected), hr.UNKNOWN_CARDINALITY)


@pytest.mark.parametrize("remainder", ["drop", "pad"])
@pytest.mark.parametrize("name", PIPELINES)
def test_resumes_at_every_step(name, remainder):
    def make():
        return PIPELINES[name](26, 6).distribute(1, 3, remainder)

    expected = [real_rows(x, remainder) for x in make()]
    for position in range(len(expected) + 1):
        first, second = iter(make()), iter(make())
        list(itertools.islice(first, position))
        second.load_state_dict(first.state_dict())
        assert [real_rows(x, remainder) for x in second] == expected[position:]


@pytest.mark.parametrize("source", [numbers, stream])
@pytest.mark.parametrize("ranks", [1, 4])
def test_resumes_on_another_number_of_ranks(source, ranks):
    def make(rank, world_size):
        return source(48).shuffle(48).batch(8).distribute(rank, world_size)

    unbroken = [make(rank, 2) for rank in range(2)]
    epochs = [joined(unbroken), joined(unbroken)]
    assert epochs[0] != epochs[1]
    iterator = iter(make(1, 2))
    next(iterator), next(iterator)
    datasets = [make(rank, ranks) for rank in range(ranks)]
    resumed = [iter(dataset) for dataset in datasets]
    for each in resumed:
        each.load_state_dict(iterator.state_dict())
    assert joined(resumed) == epochs[0][2:]
    assert joined(datasets) == epochs[1]


def test_a_state_is_refused_where_steps_are_counted_differently():
    def make(ranks):
        return numbers(50).batch(12).distribute(0, ranks, "drop")

    # The last batch, of 2 rows, is a step on 2 ranks and none on 3.
    iter(make(3)).load_state_dict(iter(make(2)).state_dict())
    iter(make(3).repeat()).load_state_dict(iter(make(4).repeat()).state_dict())
    with pytest.raises(hr.StateError):
        iter(make(3).repeat()).load_state_dict(iter(make(2).repeat()).state_dict())


def test_a_rank_computes_only_its_rows():
    seen = []
    dataset = numbers(16).map(lambda x: seen.append(int(x)) or x).batch(8).repeat(2).take(3)
    assert lists(dataset.distribute(1, 4)) == [[2, 3], [10, 11], [2, 3]]
    assert seen == [2, 3, 10, 11, 2, 3]


def test_explain_says_what_runs_on_every_rank():
    assert "only its own rows" in numbers(8).batch(4).distribute(0, 2).explain()
    assert "on every rank" in stream(8).batch(4).distribute(0, 2).explain()
    mixed = numbers(8).batch(4).map(np.flip).distribute(0, 2)
    assert "map(flip) needs whole batches" in mixed.explain()


def test_nests_and_text_are_sliced():
    data = {"name": ["a", "b", "c"], "pair": (np.arange(6).reshape(3, 2), np.arange(3.0))}
    batches = Dataset.from_tensor_slices(data).batch(3)
    for dataset in (batches, batches.map(lambda x: x)):
        ((batch, mask),) = dataset.distribute(1, 2, "pad")
        assert batch["name"].tolist() == ["c", "c"]
        assert batch["pair"][0].tolist() == [[4, 5], [4, 5]]
        assert mask.tolist() == [True, False]


def test_spec_and_length():
    dataset = numbers(20).batch(6, drop_remainder=True).distribute(0, 4, "pad")
    assert dataset.element_spec == (hr.TensorSpec([2], np.int64), hr.TensorSpec([2], bool))
    assert len(dataset) == 3
    assert len(numbers(21).batch(4).distribute(0, 2, "drop")) == 5


def test_a_look_on_one_rank_leaves_ranks_in_step():
    ranks = [numbers(32).shuffle().batch(4).distribute(rank, 2) for rank in range(2)]
    next(iter(ranks[0]))
    assert sorted(itertools.chain(*joined(ranks))) == list(range(32))


@pytest.mark.parametrize("source", [numbers, stream])
def test_a_batch_that_does_not_divide_names_the_choices(source):
    for rank in range(4):
        with pytest.raises(hr.PipelineError, match=r'2 rows.*4 ranks.*"drop".*"pad"'):
            list(source(10).batch(8).distribute(rank, 4))


def test_a_bad_row_of_a_stream_stops_every_rank():
    def check(x):
        if x == 5:
            raise KeyError("five")
        return x

    for rank in range(2):
        iterator = iter(stream(8).map(check).batch(4).distribute(rank, 2))
        next(iterator)
        with pytest.raises(KeyError, match="five"):
            next(iterator)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: numbers(8).distribute(0, 2), "not batched"),
        (lambda: numbers(8).batch(2).unbatch().distribute(0, 2), "not batched"),
        (lambda: numbers(8).batch(4).distribute(2, 2), "no rank 2"),
        (lambda: numbers(8).batch(4).distribute(0, 0), "world_size"),
        (lambda: numbers(8).batch(4).distribute(0, 2, "fill"), "drop.*pad"),
        (lambda: numbers(8).batch(2).distribute(0, 4, "drop"), "global size"),
        (lambda: numbers(8).batch(4).distribute(0, 2).distribute(0, 2), "already"),
        (lambda: numbers(8).batch(4).distribute(0, 2).filter(np.any), "unequal numbers of steps"),
        (lambda: list(numbers(8).batch(4).map(np.sum).distribute(0, 2)), "same number of rows"),
        (lambda: numbers(8).batch(4).distribute(world_size=2), "Pass rank"),
        (lambda: numbers(8).batch(4).distribute(0, 2, by="file"), "files of records"),
    ],
)
def test_refusals(make, message):
    with pytest.raises(hr.Error, match=message):
        make()


def test_rank_comes_from_the_launcher(monkeypatch):
    assert lists(numbers(4).batch(4).distribute()) == [[0, 1, 2, 3]]
    monkeypatch.setenv("WORLD_SIZE", "2")
    with pytest.raises(hr.PipelineError, match="not known yet"):
        numbers(4).batch(4).distribute()
    monkeypatch.setenv("RANK", "1")
    assert lists(numbers(4).batch(4).distribute()) == [[2, 3]]


@pytest.fixture(params=["indexed", "gzip"])
def files(request, tmp_path):
    """Makes files of numbered lines, with these many in each."""

    def write(*counts):
        lines = itertools.count()
        for number, count in enumerate(counts):
            data = b"".join(b"%d\n" % next(lines) for _ in range(count))
            packed = gzip.compress(data) if request.param == "gzip" else data
            (tmp_path / f"{number}.txt").write_bytes(packed)
        return str(tmp_path / "*.txt")

    return write


def by_file(pattern, rank, ranks, remainder=None, steps=lambda dataset: dataset):
    rows = steps(hr.TextLineDataset(pattern).map(int))
    return rows.batch(2 * ranks).distribute(rank, ranks, remainder, by="file")


def test_by_file_keeps_unequal_files_in_step(files):
    pattern = files(10, 3)
    for rank in range(2):
        with pytest.raises(hr.PipelineError, match=r'in step.*3 to 10 rows.*"drop".*"pad"'):
            list(by_file(pattern, rank, 2))
    dropped = [by_file(pattern, rank, 2, "drop") for rank in range(2)]
    assert joined(dropped) == [[0, 1, 10, 11], [2, 12]]
    padded = [by_file(pattern, rank, 2, "pad") for rank in range(2)]
    assert joined(padded, "pad") == [[0, 1, 10, 11], [2, 3, 12], [4, 5], [6, 7], [8, 9]]


def test_by_file_shuffles_filters_and_resumes(files):
    pattern = files(9, 4, 0, 7, 5)

    def make(rank, ranks=2):
        def steps(dataset):
            return dataset.filter(lambda x: x % 4 > 0).shuffle(8)

        return by_file(pattern, rank, ranks, "pad", steps)

    ranks = [make(0), make(1)]
    epochs = [joined(ranks, "pad"), joined(ranks, "pad")]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(itertools.chain(*epoch)) == [x for x in range(25) if x % 4]
    for position in range(len(epochs[0]) + 1):
        first = iter(make(0))
        list(itertools.islice(first, position))
        resumed = [iter(make(rank)) for rank in range(2)]
        for each in resumed:
            each.load_state_dict(first.state_dict())
        assert joined(resumed, "pad") == epochs[0][position:]
    with pytest.raises(hr.StateError):
        iter(make(0, 3)).load_state_dict(first.state_dict())


@pytest.mark.parametrize("files", ["indexed"], indirect=True)
def test_by_file_of_even_endless_files_reads_only_its_own(files):
    pattern, seen = files(2, 2), set()

    def steps(dataset):
        return dataset.map(lambda x: seen.add(int(x)) or x).repeat()

    assert lists(by_file(pattern, 1, 2, steps=steps).take(3)) == [[2, 3]] * 3
    assert seen == {2, 3}


def test_by_file_deals_a_shuffled_listing_anew_in_each_epoch(files):
    pattern = files(3, 5, 2, 4)

    def make(rank):
        lines = Dataset.list_files(pattern, shuffle=True).interleave(hr.TextLineDataset, 2)
        return lines.map(int).padded_batch(4).distribute(rank, 2, "pad", by="file")

    ranks, steps = [make(0), make(1)], set()
    for _ in range(6):
        batches = joined(ranks, "pad")
        assert sorted(itertools.chain(*batches)) == list(range(14))
        steps.add(len(batches))
    assert len(steps) > 1


@pytest.mark.parametrize("opened", [False, True])
@pytest.mark.parametrize("folder", [None, "cache"])
def test_by_file_caches_only_a_ranks_own_files(files, folder, opened, tmp_path):
    pattern, made = files(5, 3, 4), []

    def make(rank):
        paths = Dataset.list_files(pattern)
        lines = paths.flat_map(hr.TextLineDataset) if opened else hr.TextLineDataset(pattern)
        rows = lines.map(lambda line: made.append((rank, int(line))) or int(line))
        cached = rows.cache(tmp_path / folder, key=1) if folder else rows.cache()
        return cached.shuffle().batch(4).distribute(rank, 2, "pad", by="file")

    ranks = [make(0), make(1)]
    epochs = [joined(ranks, "pad") for _ in range(3)]
    assert [sorted(itertools.chain(*epoch)) for epoch in epochs] == [list(range(12))] * 3
    assert epochs[0] != epochs[1]
    # The rank with fewer rows makes a few of the other's, to fill up with.
    own = [(rank, row) for rank, row in made if (5 <= row < 8) == rank]
    assert sorted(row for _, row in own) == list(range(12))
    assert all(row == 0 for rank, row in made if (rank, row) not in own)


@pytest.mark.parametrize(
    "later",
    [
        lambda rows: rows.filter(lambda _: hr.random.uniform() < 0.5),
        lambda rows: rows.map(lambda x: np.full(x % 5 + 1, x)).pack(6).map(lambda x: x["tokens"]),
    ],
)
def test_by_file_counts_rows_exactly_after_a_cache(files, later):
    pattern = files(40, 31)
    for remainder in ("drop", "pad"):
        ranks = [
            by_file(pattern, rank, 2, remainder, lambda rows: later(rows.cache().shuffle()))
            for rank in range(2)
        ]
        assert all(len(joined(ranks, remainder)) > 2 for _ in range(6))


def test_random_draws_do_not_depend_on_the_rank():
    def make():
        return numbers(12).map(lambda x: hr.random.integers(1 << 40)).batch(6)

    assert joined([make().distribute(rank, 3) for rank in range(3)]) == lists(make().distribute())


def test_by_file_refusals(files):
    pattern = files(4, 4)
    with pytest.raises(hr.PipelineError, match=r"2 file.*3 ranks"):
        by_file(pattern, 0, 3)
    with pytest.raises(hr.PipelineError, match="skip would mean something else"):
        by_file(pattern, 0, 2, steps=lambda dataset: dataset.skip(1))
