"""Random draws, and resuming."""

import itertools
import json
import random
from pathlib import Path

import numpy as np
import pytest
import torch
from torch.utils import data

import headrace as hr
from headrace.torch import DataLoader

from .same_cases import Lazy, random_case
from .support import Draws, Items, Shares, flat, helpers, plain, seed_all


def draws(loader, disturb=False):
    rows = []
    for _, batch in loader:
        rows += batch.tolist()
        if disturb:
            torch.rand(3), np.random.normal(), random.gauss(0, 1)
    return rows


def test_draws_follow_from_the_seed_and_the_position_alone():
    seen = []
    for count, size, disturb, options in [
        (0, 4, False, {}),
        (0, 7, True, {}),
        (1, 3, True, {}),
        (3, 2, False, {}),
        (0, 5, True, {"num_workers": 2, "worker_init_fn": np.random.seed}),
    ]:
        seed_all(0)
        with helpers(count):
            loader = DataLoader(Draws(40), size, shuffle=True, **options)
            seen.append(draws(loader, disturb))
        assert loader.stats()["workers"] == options.get("num_workers", count)
    assert all(rows == seen[0] for rows in seen)
    assert len(np.unique([*seen[0], *draws(loader)])) == 2 * 40 * 9


def test_draws_have_their_distributions_and_are_unrelated():
    seed_all(1)
    columns = np.array(draws(DataLoader(Draws(2000), 100))).T
    is_normal = np.array([1, 1, 1, 0, 0, 0, 0, 1, 1], bool)
    assert np.allclose(columns.mean(1), np.where(is_normal, 0, 0.5), atol=0.08)
    assert np.allclose(columns.std(1), np.where(is_normal, 1, 12**-0.5), rtol=0.08)
    together = np.corrcoef([*columns[:, 1:], *columns[:, :-1]])
    assert np.abs(together - np.eye(18)).max() < 0.1


def test_many_draws_in_one_sample_never_repeat():
    def load(_):
        python = [random.random() for _ in range(700)]
        return np.r_[torch.rand(700, dtype=torch.float64).numpy(), np.random.rand(700), python]

    assert len(torch.unique(torch.cat(list(DataLoader(Items(6, load), 2))))) == 6 * 2100


@pytest.mark.parametrize("count", [0, 2])
def test_a_generator_that_is_first_drawn_from_late(count):
    def load(index):
        return random.random() + torch.rand(1).item() if index % 50 == 49 else 0.0

    seed_all(2)
    expected = flat(DataLoader(Items(200, load), 10, num_workers=1, worker_init_fn=abs))
    seed_all(2)
    with helpers(count):
        assert flat(DataLoader(Items(200, load), 10)) == expected


def test_the_loops_own_draws_are_left_alone():
    seen = []
    for dataset in (Items(20), Draws(20)):
        seed_all(3)
        loader = DataLoader(dataset, 3, collate_fn=lambda _: random.random())
        seen.append(
            [(torch.randn(1).item(), np.random.normal(), random.gauss(0, 1)) for _ in loader]
        )
    assert seen[0] == seen[1]


def test_a_sampler_that_draws_as_it_goes_is_not_moved_by_the_loop():
    seen = []
    for count, disturb in [(0, False), (0, True), (2, True)]:
        seed_all(4)
        with helpers(count):
            loader = DataLoader(Items(9), 2, sampler=Lazy(40))
            seen.append([(disturb and random.random(), batch.tolist())[1] for batch in loader])
    assert seen[0] == seen[1] == seen[2]


def test_a_stream_and_the_loop_do_not_draw_the_same_numbers():
    loader = DataLoader(Shares(20), None)
    numbers = [x for _ in range(2) for row in loader for x in (row[2], random.random())]
    # Only the second step of a pass can show that the first was not the last to draw.
    assert len(set(numbers)) == 80 - 2


def test_ranks_with_one_seed_draw_differently():
    rows = []
    for rank in range(2):
        seed_all(5)
        rows += draws(DataLoader(Draws(8), 2, sampler=data.DistributedSampler(range(8), 2, rank)))
    assert len(np.unique(rows)) == 8 * 9


def check_resuming(make, stop, passes=2):
    """Stops after `stop` batches in all, and goes on in a loader that was seeded otherwise."""

    def batches(loader):
        return itertools.chain.from_iterable(loader for _ in itertools.count())

    seed_all(6)
    loader = make()
    whole = [plain(batch) for _ in range(passes + 1) for batch in loader]
    stop %= len(whole) * passes // (passes + 1)
    seed_all(6)
    loader = make()
    running = batches(loader)
    seen = [plain(batch) for batch in itertools.islice(running, stop)]
    state = json.loads(json.dumps(loader.state_dict()))
    for _ in range(2):
        seed_all(len(seen) + 100)
        loader = make()
        loader.load_state_dict(state)
        assert loader.state_dict() == state
        running = batches(loader)
        seen += map(plain, itertools.islice(running, (len(whole) - stop) // 2))
        state = json.loads(json.dumps(loader.state_dict()))
    assert seen == whole[: len(seen)]


@pytest.mark.parametrize("seed", range(24))
def test_random_loaders_resume(seed):
    _, arguments = random_case(seed)
    with helpers(2 if seed % 4 == 0 else 0):
        options = lambda: arguments() | {"collate_fn": None}  # noqa: E731
        check_resuming(lambda: DataLoader(Draws(len(random_case(seed)[0])), **options()), seed * 7)


@pytest.mark.parametrize("stop", range(8))
def test_every_place_resumes(stop):
    def make():
        return DataLoader(Draws(10), 3, shuffle=True, generator=torch.Generator().manual_seed(1))

    check_resuming(make, stop)
    check_resuming(lambda: DataLoader(Shares(10), 3), stop)


@pytest.mark.parametrize(("stop", "persistent"), [(1, False), (6, False), (7, True), (9, True)])
def test_streams_resume_in_workers(stop, persistent):
    check_resuming(
        lambda: DataLoader(Shares(7), 3, num_workers=2, persistent_workers=persistent), stop
    )


class Saving(data.IterableDataset):
    def __init__(self):
        self.at = 0

    def __iter__(self):
        while True:
            self.at += 1
            yield self.at, random.random()

    def state_dict(self):
        return {"at": self.at}

    def load_state_dict(self, state):
        self.at = state["at"] + 1000


@pytest.mark.parametrize("workers", [0, 2])
def test_a_stream_that_saves_itself_is_not_replayed(workers):
    loader, resumed = (DataLoader(Saving(), 2, num_workers=workers) for _ in range(2))
    running = iter(loader)
    list(itertools.islice(running, 5))
    resumed.load_state_dict(loader.state_dict())
    for (at, drawn), (at_again, again) in itertools.islice(zip(running, resumed, strict=True), 4):
        assert torch.equal(at + 1000, at_again) and torch.equal(drawn, again)


class Counting(Items):
    calls = 0

    def __getitem__(self, index):
        self.calls += 1
        return index, self.calls

    def state_dict(self):
        return {"calls": self.calls}

    def load_state_dict(self, state):
        self.calls = state["calls"]


@pytest.mark.parametrize(("stop", "workers"), [(3, 0), (5, 0), (3, 2)])
def test_a_dataset_that_keeps_state_resumes_if_it_saves_that(stop, workers):
    check_resuming(lambda: DataLoader(Counting(10), 2, shuffle=True, num_workers=workers), stop)


class Lapping(data.IterableDataset):
    """Its own iterator, whose place exists only once `__iter__` has been called."""

    laps = 0

    def __iter__(self):
        self.at = 0
        return self

    def __next__(self):
        if self.at == 5:
            self.laps += 1
            raise StopIteration
        self.at += 1
        return self.laps, self.at

    def state_dict(self):
        return {"at": self.at, "laps": self.laps}

    def load_state_dict(self, state):
        self.at, self.laps = self.at + state["at"], state["laps"]


@pytest.mark.parametrize("options", [{}, {"num_workers": 2, "persistent_workers": True}])
def test_a_stream_that_counts_its_passes_resumes_within_and_after_one(options):
    check_resuming(lambda: DataLoader(Lapping(), 2, **options), 4)
    loader, resumed = (DataLoader(Lapping(), None, **options) for _ in range(2))
    list(loader)
    resumed.load_state_dict(loader.state_dict())
    assert list(resumed) == list(loader) and next(iter(resumed))[0] == 2


def test_a_state_from_the_last_step_leaves_an_empty_pass():
    loader, resumed = DataLoader(Items(4), 2), DataLoader(Items(4), 2)
    states = [loader.state_dict() for _ in loader]
    for state, expected in [(states[-1], []), (loader.state_dict(), [0, 1, 2, 3])]:
        resumed.load_state_dict(state)
        assert flat(resumed) == expected


def test_a_program_that_restores_its_generators_goes_on_as_it_would_have():
    def run(loader, count):
        batches = itertools.chain(loader, loader, loader)
        return [(plain(batch), torch.rand(1).item()) for batch in itertools.islice(batches, count)]

    seed_all(7)
    whole = run(DataLoader(Draws(12), 3, shuffle=True), 12)
    seed_all(7)
    loader, resumed = (DataLoader(Draws(12), 3, shuffle=True) for _ in range(2))
    run(loader, 2)
    state, generator = loader.state_dict(), torch.get_rng_state()
    seed_all(8)
    resumed.load_state_dict(state)
    torch.set_rng_state(generator)
    assert run(resumed, 10) == whole[2:]


def test_a_samplers_epoch_is_restored_and_one_state_serves_all_ranks():
    def make(rank):
        return DataLoader(Items(24), 2, sampler=data.DistributedSampler(range(24), 2, rank))

    first, second, resumed = make(0), make(1), make(1)
    for loader in (first, second):
        loader.sampler.set_epoch(5)
    next(iter(first))
    resumed.load_state_dict(first.state_dict())
    assert flat(resumed) == flat(second)[2:]


def test_out_of_order_resumes_with_each_sample_once():
    def load(index):
        return sum(range(3_000_000 * (index == 0))) * 0 + index

    loader, resumed = (DataLoader(Items(12, load), 1, num_workers=2, in_order=False) for _ in "ab")
    seen = flat(itertools.islice(loader, 3))
    resumed.load_state_dict(loader.state_dict())
    assert sorted(seen + flat(resumed)) == list(range(12))


class Unseeded:
    def __iter__(self):
        return iter(np.random.default_rng().permutation(100).tolist())


def test_a_state_that_does_not_fit_is_refused():
    loader = DataLoader(Items(100), 8, sampler=Unseeded())
    next(iter(loader))
    state = loader.state_dict()
    for other, cause in [(Items(99), "len.dataset. = 100"), (Shares(3), "len.dataset")]:
        with pytest.raises(hr.StateError, match=cause):
            DataLoader(other, 8).load_state_dict(state)
    with pytest.raises(hr.StateError, match="damaged"):
        loader.load_state_dict(state | {"origin": state["origin"] | {"at_iter": ["AAAA"]}})
    loader.load_state_dict(state)
    for _ in range(2):
        with pytest.raises(hr.StateError, match="other indices"):
            iter(loader)


def test_a_stored_state_of_version_1():
    stored = json.loads((Path(__file__).parents[2] / "data/dataloader-state-1.json").read_text())
    loader = DataLoader(Draws(10), 3, shuffle=True)
    loader.load_state_dict(stored["state"])
    assert np.allclose(draws(loader), stored["rest"])
