"""`distribute(lanes=)`."""

import collections
import itertools

import numpy as np
import pytest

import corpus
import headrace as hr
from corpus import lists, resumed
from harness import stream_of

Dataset = hr.Dataset


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return corpus.write(tmp_path_factory.mktemp("corpus"))


def job(rows, ranks, size=16, lanes=8, **options):
    return [rows().batch(size).distribute(n, ranks, lanes=lanes, **options) for n in range(ranks)]


def steps(ranks, count=None):
    """The ranks' batches side by side."""
    each = [lists(rank, count) for rank in ranks]
    return [list(itertools.chain(*step)) for step in zip(*each, strict=True)]


def firsts(dataset):
    return dataset.map(lambda ids: ids[0])


def test_any_number_of_ranks_gives_the_same_batches(folder):
    alone, *others = (steps(job(lambda: corpus.packed(folder), n), 40) for n in (1, 2, 8))
    assert others == [alone, alone] and np.shape(alone) == (40, 16, 32)


@pytest.mark.parametrize("ranks", [1, 4])
def test_resuming_on_other_ranks_from_all_states_or_one(folder, ranks):
    before = list(map(iter, job(lambda: corpus.packed(folder), 2)))
    steps(before, 30)
    states, rest = [rank.state_dict() for rank in before], steps(before, 15)
    for given in (states, states[1]):
        after = [resumed(rank, given) for rank in job(lambda: corpus.packed(folder), ranks)]
        assert steps(after, 15) == rest


def test_states_of_different_steps_are_refused(folder):
    ranks = list(map(iter, job(lambda: corpus.packed(folder), 2)))
    next(ranks[0])
    with pytest.raises(hr.StateError, match="same step"):
        ranks[0].load_state_dict([rank.state_dict() for rank in ranks])


@pytest.mark.parametrize("source", range(3))
def test_an_epoch_has_each_record_once(folder, source):
    numbers = list(corpus.NUMBERS[source])
    ranks = job(lambda: firsts(corpus.sources(folder)[source].shuffle(20).repeat()), 4, size=8)
    epochs = np.reshape(steps(ranks, 2 * len(numbers) // 8), (2, -1)).tolist()
    assert list(map(sorted, epochs)) == [numbers, numbers] and epochs[0] != epochs[1]


@pytest.mark.parametrize(
    "rows",
    [
        lambda: Dataset.range(43).shuffle(),
        lambda: stream_of(range(43)).shuffle(5),
        lambda: Dataset.range(2).flat_map(lambda n: Dataset.range(n * 20, 20 + n * 23)),
        lambda: Dataset.range(129).filter(lambda x: x % 3 == 0).map(lambda x: x // 3),
    ],
)
def test_finite_data_ends_together(rows):
    with pytest.raises(hr.PipelineError, match="lanes cannot be kept in step"):
        steps(job(rows, 2))
    dropped = list(itertools.chain(*steps(job(rows, 2, remainder="drop"))))
    assert len(dropped) == len(set(dropped)) >= 8
    padded = [list(rank) for rank in job(rows, 4, remainder="pad")]
    assert len(set(map(len, padded))) == 1
    assert sorted(x for rank in padded for batch, mask in rank for x in batch[mask]) == [*range(43)]


@pytest.mark.parametrize("remainder", [None, "drop", "pad"])
@pytest.mark.parametrize(
    "rows",
    [
        lambda: Dataset.from_generator(itertools.count),
        lambda: Dataset.from_generator(itertools.count).filter(lambda x: x >= 0),
        lambda: Dataset.range(999).repeat().take_while(lambda x: x >= 0),
    ],
)
def test_what_might_never_end_starts_and_resumes(rows, remainder):
    def start(ranks):
        return list(map(iter, job(rows, ranks, size=4, lanes=4, remainder=remainder)))

    def step(ranks):
        batches = [next(rank) for rank in ranks]
        return np.concatenate([it[0] if remainder == "pad" else it for it in batches]).tolist()

    before, after = start(2), start(4)
    assert [step(before) for _ in range(5)] == np.arange(20).reshape(5, 4).tolist()
    for rank in after:
        rank.load_state_dict([each.state_dict() for each in before])
    assert step(after) == step(before) == [20, 21, 22, 23]


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("remainder", ["drop", "pad"])
@pytest.mark.parametrize("count", [0, 16, 17, 20, 23])
def test_counting_along_the_way_gives_the_batches_of_counting_first(
    count, remainder, drop_remainder
):
    def rank(bound):
        rows = bound(stream_of(range(count))).shuffle(3, seed=1, reshuffle_each_iteration=False)
        return rows.batch(8, drop_remainder).distribute(1, 2, remainder, lanes=4)

    def plain(batches):
        return [np.asarray(batch).tolist() for batch in batches]

    expected, counted_along = plain(rank(lambda rows: rows.take(count))), rank(lambda rows: rows)
    assert plain(counted_along) == plain(counted_along) == expected
    for position in range(len(expected) + 1):
        before = iter(rank(lambda rows: rows))
        assert plain(itertools.islice(before, position)) == expected[:position]
        assert plain(resumed(rank(lambda rows: rows), before.state_dict())) == expected[position:]


def test_unequal_portions_favour_no_record():
    def rows():
        return Dataset.range(40).filter(lambda x: (x < 10) | (x % 5 == 0)).repeat()

    counts = collections.Counter(itertools.chain(*steps(job(rows, 2, size=4, lanes=4), 160)))
    assert set(counts.values()) == {40} and len(counts) == 16


def test_a_rank_computes_only_its_share():
    made = []
    noted = Dataset.range(8000).map(lambda x: made.append(int(x)) or x, processes=0)
    rank = noted.filter(lambda x: x % 2 == 0).repeat().batch(8).distribute(3, 8, lanes=8).take(9)
    assert lists(rank) == [[3000 + 2 * n] for n in range(9)]
    assert min(made) == 3000


def test_lanes_draw_apart(folder):
    batches = steps(job(lambda: firsts(corpus.mixed(folder)), 1, size=8), 20)
    assert sum(len({number // 1000 for number in batch}) > 1 for batch in batches) > 15


def test_a_damaged_file_is_reported_by_one_lane(folder, tmp_path):
    (tmp_path / "cut.gz").write_bytes((folder / "0.jsonl.gz").read_bytes()[:-40])
    lines = hr.TextLineDataset(tmp_path / "cut.gz")
    with pytest.raises(hr.DataError, match=r"cut\.gz"):
        list(lines.batch(4).distribute(0, 1, "pad", lanes=4))
    kept = lines.ignore_errors().batch(4).distribute(0, 1, "pad", lanes=4)
    assert sum(mask.sum() for _, mask in kept) == len(list(lines.ignore_errors()))


def test_explain_and_profile_say_where_ranks_repeat_work(folder):
    batches = corpus.packed(folder).batch(8)
    assert "with lanes=" in batches.distribute(0, 4).explain()
    assert "with lanes=" in " ".join(str(batches.distribute(0, 4).take(30).profile()).split())
    assert "only its 2 of the 8 lanes" in batches.distribute(0, 4, lanes=8).explain()
    assert "unique cannot be divided" in job(lambda: Dataset.range(99).unique(), 2)[0].explain()


@pytest.mark.parametrize(
    ("size", "options", "message"),
    [
        (8, {"lanes": 3}, "3 lanes do not divide among 2 ranks"),
        (6, {"lanes": 4}, "6 rows do not divide among 4 lanes"),
        (8, {"lanes": 4, "by": "file"}, "Leave out by"),
        (8, {"lanes": 0}, "lanes"),
    ],
)
def test_mistakes(size, options, message):
    with pytest.raises(hr.PipelineError, match=message):
        Dataset.range(64).batch(size).distribute(0, 2, **options)
