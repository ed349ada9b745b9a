"""Streams resume without replay. The harness resumes each operator from every position."""

import json
import random
import time

import numpy as np
import pytest

import corpus
import headrace as hr
from corpus import lists, resumed
from harness import fail_on_thirds, read
from places import DATA

Dataset = hr.Dataset


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return corpus.write(tmp_path_factory.mktemp("corpus"))


def sequences(numbers):
    return numbers.map(lambda x: np.arange(1 + x * 7 % 13) + x)


def totals(batches):
    return batches.map(lambda batch: batch.sum())


def rows(packed):
    return packed.map(lambda row: (row["tokens"] * row["segment_ids"]).sum())


#: Each takes numbers and gives numbers.
STEPS = {
    "batch": lambda ds: totals(ds.batch(3)),
    "batch_by_size": lambda ds: totals(sequences(ds).batch_by_size(len, 30, window=7)),
    "best_fit": lambda ds: rows(sequences(ds).pack(8, split=True, strategy="best_fit", window=40)),
    "bucket": lambda ds: totals(sequences(ds).bucket_by_sequence_length(len, [4, 9], [2, 3, 5])),
    "choose": lambda ds: Dataset.choose_from_datasets(
        [ds, Dataset.range(40)], Dataset.range(2).repeat(), False
    ),
    "concatenate": lambda ds: Dataset.range(9).concatenate(ds),
    "enumerate": lambda ds: ds.enumerate().map(lambda number, x: number + x),
    "filter": lambda ds: ds.filter(lambda x: x % 5 != 1),
    "flat_map": lambda ds: ds.flat_map(lambda x: Dataset.range(x, x + x % 3)),
    "ignore_errors": lambda ds: ds.map(fail_on_thirds, processes=0).ignore_errors(),
    "interleave": lambda ds: ds.interleave(lambda x: Dataset.range(x, x + x % 4), 3, 2),
    "mix": lambda ds: Dataset.sample_from_datasets([ds, Dataset.range(70)], [3, 1]),
    "pack": lambda ds: rows(sequences(ds).pack(9, split=True)),
    "rebatch": lambda ds: totals(ds.batch(4).rebatch([1, 3, 2])),
    "resample": lambda ds: ds.rejection_resample(lambda x: x % 2, [0.6, 0.4]).map(lambda _, x: x),
    "shard": lambda ds: ds.shard(2, 1),
    "shuffle": lambda ds: ds.take(10**6).shuffle(17),
    "unbatch": lambda ds: sequences(ds).map(lambda x: x[:2]).unbatch(),
    "window": lambda ds: totals(ds.sliding_window(3, 2)),
    "zip": lambda ds: Dataset.zip(ds, Dataset.counter()).map(lambda x, number: x + number),
}


#: These restart where a chunk began, which depends on timing.
BY_CHUNK = {"rebatch", "resample", "unbatch"}


@pytest.mark.parametrize("name", [name for name in STEPS if name not in BY_CHUNK])
def test_what_was_passed_is_not_made_again(name):
    made = []

    def build():
        noted = Dataset.range(3000).map(lambda x: made.append(int(x)) or x, processes=0)
        return STEPS[name](noted.filter(lambda x: x % 7 > 0)).take(10**6).shuffle(5, seed=1)

    hr.set_seed(1)
    first = iter(build())
    hr.set_seed(None)
    lists(first, 500)
    state, rest = first.state_dict(), lists(first)
    made.clear()
    assert lists(resumed(build(), state)) == rest
    assert sum(x < 150 for x in made) == 0 and rest


@pytest.mark.parametrize("seed", range(24))
def test_random_pipelines_resume_again_and_again(seed):
    rng = random.Random(seed)
    names = rng.choices(list(STEPS), k=4)

    def build():
        dataset = Dataset.range(150).filter(lambda x: x != 5).repeat(2)
        for name in names:
            dataset = STEPS[name](dataset)
        return dataset.take(10**6).shuffle(6)

    iterator = iter(build())
    state, seen = iterator.state_dict(), []
    expected = lists(iterator, 400)
    while len(seen) < len(expected):
        iterator = resumed(build(), state)
        seen += lists(iterator, min(rng.randint(1, 90), len(expected) - len(seen))) or [None]
        state = iterator.state_dict()
    assert seen == expected, names


def test_a_long_pass_forgets_what_it_is_past(folder):
    first = iter(corpus.packed(folder).take(10**9).shuffle(30))
    for _ in range(4):
        lists(first, 700)
        # The history is shortened about ten times a second.
        time.sleep(0.12)
        state = first.state_dict()
        again = resumed(corpus.packed(folder).take(10**9).shuffle(30), state)
        assert lists(again, 60) == lists(first, 60)
        assert len(json.dumps(state)) < 6000


def test_files_that_are_past_are_not_opened(tmp_path):
    def build():
        return hr.TextLineDataset(tmp_path / "*.txt", index=False).filter(lambda x: x != b"3")

    for number in range(3):
        (tmp_path / f"{number}.txt").write_text("".join(f"{number}{n}\n" for n in range(5)))
    first = iter(build())
    read(first, 12)
    second = resumed(build(), first.state_dict())
    (tmp_path / "0.txt").unlink()
    assert list(second) == [b"22", b"23", b"24"]


def is_new(seen, key):
    return not (key in seen or seen.add(key))


def remembering_filters():
    """Each keeps the first element of each remainder by ten."""
    seen, calls, count = set(), [], 0

    def by_alias(x):
        known = seen
        return not (x % 10 in known or known.add(x % 10))

    def is_known(x):
        return x % 10 in seen

    def read_elsewhere(x):
        keep = not is_known(x)
        seen.add(x % 10)
        return keep

    def by_number(x):
        nonlocal count
        count = now = count + 1
        return now <= 10

    return {
        "directly": lambda x: not (x % 10 in seen or seen.add(x % 10)),
        "by an alias": by_alias,
        "in a helper": lambda x: is_new(seen, x % 10),
        "beside a log": lambda x: calls.append(x) or is_new(seen, x % 10),
        "read elsewhere": read_elsewhere,
        "by number": by_number,
    }


@pytest.mark.parametrize("name", remembering_filters())
def test_a_filter_that_remembers_is_run_again(name):
    def build():
        return Dataset.range(30).filter(remembering_filters()[name])

    first = iter(build())
    lists(first, 6)
    assert lists(resumed(build(), first.state_dict())) == [6, 7, 8, 9]
    assert "resuming runs the stream again" in build().explain()


class Counting:
    def __init__(self):
        self.count, self.by_kind = 0, [0, 0]

    def __call__(self, x):
        self.count += 1
        self.by_kind[x % 2] += 1
        return x % 2 == 0


def test_a_filter_that_only_counts_is_not():
    calls, count, counting = [], 0, Counting()

    def counted(x):
        nonlocal count
        count += 1
        return x % 2 == 0

    dataset = Dataset.range(900).filter(lambda x: calls.append(int(x)) or x % 2 == 0)
    dataset = dataset.filter(counted).filter(counting)
    first = iter(dataset)
    lists(first, 400)
    state = first.state_dict()
    lists(first)
    calls.clear()
    assert next(resumed(dataset, state)) == 800 and min(calls) == 799


class Stateful:
    def __init__(self, lag=0):
        self.place, self.lag, self.given = 0, lag, []

    def __iter__(self):
        while self.place < 3000:
            self.given.append(self.place)
            self.place += 1
            yield self.place - 1
        self.place = 0

    def state_dict(self):
        return {"place": max(self.place - self.lag, 0)}

    def load_state_dict(self, state):
        self.place = state["place"]


@pytest.mark.parametrize("lag", [0, 1])
@pytest.mark.parametrize("reach", [lambda it: it.__iter__, lambda it: lambda: it])
def test_a_generator_resumes_by_its_own_state_if_that_is_exact(reach, lag):
    def build(source):
        return Dataset.from_generator(reach(source)).shuffle(10).batch(5)

    first, source = iter(build(Stateful(lag))), Stateful(lag)
    lists(first, 450)
    dataset = build(source)
    second = resumed(dataset, first.state_dict())
    assert lists(second, 20) == lists(first, 20)
    third = resumed(build(Stateful(lag)), second.state_dict())
    assert lists(second) == lists(third) == lists(first)
    assert (min(source.given) > 2000) == (lag == 0)
    assert np.size(lists(dataset)) == 3000


@pytest.mark.framework
@pytest.mark.parametrize("buffer", [None, 50])
def test_a_hugging_face_stream_resumes_exactly(buffer):
    datasets = pytest.importorskip("datasets")

    def build():
        rows = datasets.Dataset.from_dict({"n": range(900)}).to_iterable_dataset(3)
        rows = rows.shuffle(seed=1, buffer_size=buffer) if buffer else rows
        return Dataset.from_generator(lambda: rows).map(lambda row: row["n"]).repeat(2)

    first = iter(build())
    lists(first, 600)
    assert lists(resumed(build(), first.state_dict())) == lists(first)


def test_a_damaged_place_is_refused(folder):
    first = iter(corpus.packed(folder))
    next(first)
    state = first.state_dict()
    with pytest.raises(hr.StateError, match="damaged"):
        resumed(corpus.packed(folder), state | {"place": state["place"][:-9]})


def stored_pipeline(batch_size):
    kept = Dataset.range(200).filter(lambda x: x % 5 != 1)
    woven = kept.interleave(lambda x: Dataset.range(x, x + x % 4), 3, 2)
    mixed = Dataset.sample_from_datasets([woven, Dataset.range(70)], [3, 1]).shuffle(17)
    return rows(sequences(mixed).pack(9, split=True)).batch(batch_size).unbatch()


def test_a_stored_state_is_followed_by_the_same_elements():
    stored = json.loads((DATA / "state-format-3.json").read_text())
    assert stored["state"]["format"] == 3
    assert lists(resumed(stored_pipeline(2), stored["state"])) == stored["rest"]
    assert lists(resumed(stored_pipeline(2).batch(999), stored["state"], strict=False)) == [
        stored["rest"]
    ]
