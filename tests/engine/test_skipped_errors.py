"""Resuming after `ignore_errors`, when other elements fail than before."""

import itertools
import json
import random

import pytest

import headrace as hr
from harness import read, stream_of
from places import DATA

Dataset = hr.Dataset


def sound(source, broken, made=None):
    def check(x):
        if made is not None:
            made.append(int(x))
        if int(x) in broken:
            raise ValueError(x)
        return x

    return source.map(check).ignore_errors()


def resumed(dataset, state):
    iterator = iter(dataset)
    iterator.load_state_dict(json.loads(json.dumps(state)))
    return iterator


COUNTED = {
    "plain": lambda broken: sound(Dataset.range(30), broken),
    "stream": lambda broken: sound(stream_of(range(30)), broken).map(abs),
    "rounds": lambda broken: sound(Dataset.range(30), broken).shuffle(seed=1).repeat(2),
    "nested": lambda broken: Dataset.range(3).flat_map(
        lambda n: sound(Dataset.range(10 * n, 10 * n + 10), broken)
    ),
}


@pytest.mark.parametrize("name", COUNTED)
def test_a_pass_goes_on_from_the_same_element(name):
    rng = random.Random(name)
    for _ in range(25):
        before, after = (set(rng.sample(range(30), rng.randint(0, 5))) for _ in range(2))
        order = [int(x) for x in COUNTED[name](set())]
        kept = [place for place, x in enumerate(order) if x not in before]
        count = rng.randint(1, len(kept))
        first = iter(COUNTED[name](before))
        read(first, count)
        second = resumed(COUNTED[name](after), first.state_dict())
        rest = [x for x in order[kept[count - 1] + 1 :] if x not in after]
        taken = [int(x) for x in itertools.islice(second, 3)]
        third = resumed(COUNTED[name](after), second.state_dict())
        assert taken + [int(x) for x in third] == rest, (before, after, count)


def test_resuming_makes_nothing_again():
    first, made = iter(sound(Dataset.range(500), {3, 70}).batch(10)), []
    read(first, 20)
    second = resumed(sound(Dataset.range(500), {3, 70}, made).batch(10), first.state_dict())
    assert next(second)[0] == min(made) == 202


def test_where_later_steps_need_the_lost_element_it_is_refused():
    def running(broken):
        return sound(Dataset.range(40), broken).scan(0, lambda total, x: (total + x, x))

    def shuffled(broken):
        return sound(Dataset.range(40), broken).take(99).shuffle(30, seed=1)

    for pipeline, lost in [(running, {2, 4}), (shuffled, set(range(30)))]:
        first = iter(pipeline({4}))
        read(first, 6)
        state, rest = first.state_dict(), read(first)
        assert read(resumed(pipeline({4}), state)) == read(resumed(pipeline(set()), state)) == rest
        with pytest.raises(hr.StateError, match="skips other elements"):
            next(resumed(pipeline(lost), state))


def test_the_state_stays_small_however_many_fail():
    broken = set(range(0, 30_000, 3))
    first = iter(sound(Dataset.range(30_000), broken).batch(100))
    read(first, 150)
    state = first.state_dict()
    assert len(json.dumps(state)) < 40_000
    second = resumed(sound(Dataset.range(30_000), broken | {20_000}).batch(100), state)
    assert read(second, 2) == read(first, 2)


def test_a_dataset_that_could_not_be_made_stays_passed():
    def parts(broken):
        return (
            Dataset.range(4)
            .flat_map(lambda n: Dataset.range(3 // (n != broken).item()))
            .ignore_errors()
        )

    first = iter(parts(1))
    read(first, 4)
    state = first.state_dict()
    assert read(resumed(parts(1), state)) == read(resumed(parts(9), state)) == read(first)


def test_a_stored_state_skips_what_it_skipped():
    state = json.loads((DATA / "state-format-2.json").read_text())
    assert state["format"] == 2
    assert [int(x) for x in resumed(sound(Dataset.range(10), {0, 8}), state)] == [6, 7, 9]
