"""Generators whose passes must agree, samplers, and the data that a state knows again."""

import gc
import json
import random
import sqlite3
import threading
import weakref

import numpy as np
import pytest

import headrace as hr
from headrace import Dataset

IMAGES = np.random.default_rng(0).random((200, 3, 3))


def order(count=200):
    return random.sample(range(count), count)


SHUFFLING = {
    "numbers": order,
    "a few": lambda: order(12),
    "many": lambda: order(20_000),
    "text": lambda: map(str, order()),
    "images": lambda: ((IMAGES[i], i % 2) for i in order()),
    "with noise": lambda: ({"id": i, "x": IMAGES[i] + random.random()} for i in order()),
    "noisy, with classes": lambda: ((IMAGES[i] + random.random(), i % 10) for i in order()),
}
AUGMENTING = {
    "steady": lambda: range(200),
    "noise": lambda: (i + random.random() for i in range(200)),
    "float32 noise": lambda: np.random.rand(40_000).astype(np.float32),
    "jitter": lambda: (i + random.randrange(4) for i in range(200)),
    "flips": lambda: (IMAGES[i // 2, :: random.choice([1, -1])] for i in range(200)),
    "with a label": lambda: ((IMAGES[i] + random.random(), i % 2) for i in range(200)),
    "with a random label": lambda: ((i, random.randrange(200)) for i in range(200)),
}


def resumed(make, after=5):
    first, second = iter(make()), iter(make())
    for _ in range(after):
        next(first)
    second.load_state_dict(json.loads(json.dumps(first.state_dict())))
    return list(second), first


USES = {
    "take, skip": lambda ds: (list(ds.take(ds.count // 2)), list(ds.skip(5)), list(ds.skip(5))),
    "shard": lambda ds: [list(ds.shard(2, index)) for index in (0, 1)],
    "distribute": lambda ds: [list(ds.batch(4).distribute(rank, 2)) for rank in (0, 1)],
    "zip": lambda ds: list(Dataset.zip(ds, ds.map(lambda *x: 0))),
    # Fewer elements are enough only if the generator happens to have run ahead.
    "resume": lambda ds: resumed(lambda: ds, after=8),
}


def dataset(generator):
    ds = Dataset.from_generator(lambda: generator())
    ds.count = len(list(generator()))
    return ds


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", SHUFFLING)
def test_passes_in_another_order_are_noticed(name, use):
    random.seed(0)
    with pytest.raises(hr.Error, match=r"another order.*leave shuffling to shuffle"):
        USES[use](dataset(SHUFFLING[name]))


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("name", AUGMENTING)
def test_passes_that_only_vary_their_elements_are_let_be(name, use):
    random.seed(0)
    assert USES[use](dataset(AUGMENTING[name]))


def test_a_generator_may_shuffle_where_nothing_relies_on_its_order():
    ds = Dataset.from_generator(order)
    for each in (ds, ds.take(200), ds.shard(1, 0), ds.concatenate(ds).take(200)):
        assert sorted(each) == sorted(each) == list(range(200))
    between_epochs = iter(ds)
    between_epochs.load_state_dict(iter(ds).state_dict())
    assert sorted(between_epochs) == list(range(200))


@pytest.mark.parametrize("use", USES)
def test_a_pass_that_nothing_relies_on_takes_no_check_from_later_ones(use):
    def late():
        return [*range(-100, 0), *order(2000)]

    random.seed(0)
    ds = dataset(late if use != "resume" else order)
    list(ds)
    with pytest.raises(hr.Error, match="another order"):
        USES[use](ds)


def test_a_state_from_late_in_a_plain_pass_knows_the_order():
    with pytest.raises(hr.StateError, match="another order"):
        resumed(lambda: Dataset.from_generator(order, args=[5000]), after=3000)


def test_datasets_over_one_function_are_compared():
    list(Dataset.from_generator(order, args=[99]).take(20))
    with pytest.raises(hr.PipelineError, match="leak"):
        next(iter(Dataset.from_generator(order, args=[99]).skip(20)))


def test_a_state_knows_a_generators_data():
    words = [f"word {n}" for n in range(50)]
    ds = Dataset.from_generator(lambda: iter(words))
    first, second = iter(ds), iter(ds)
    next(first)
    second.load_state_dict(first.state_dict())
    words[:] = [word.upper() for word in words]
    with pytest.raises(hr.StateError, match="other elements"):
        next(second)


class Photos:
    def __init__(self, root="/data", order=range(9)):
        self.paths, self.labels = [f"{root}/{n}.jpg" for n in order], np.zeros(9)
        self.epoch, self.loaded = 0, [None] * 9

    def __len__(self):
        return 9

    def __getitem__(self, index):
        self.loaded[index] = self.paths[index][-5:]
        return self.loaded[index]


def test_a_state_knows_a_sources_data_but_not_its_folder_or_its_tally():
    first = iter(Dataset.from_source(Photos()))
    next(first)
    moved, relabelled = Photos("/copy"), Photos()
    moved.epoch, relabelled.labels[4] = 3, 1
    second = iter(Dataset.from_source(moved))
    second.load_state_dict(first.state_dict())
    assert list(second) == list(first)
    first = iter(Dataset.from_source(Photos()))
    next(first)
    for other in (relabelled, Photos(order=range(9)[::-1])):
        with pytest.raises(hr.StateError, match="other data"):
            iter(Dataset.from_source(other)).load_state_dict(first.state_dict())


def test_an_object_that_reads_its_own_generator_method_is_freed():
    class Reader:
        def __init__(self):
            self.iterator = iter(Dataset.from_generator(self.numbers))

        def numbers(self):
            yield from range(10**6)

    reader = Reader()
    next(reader.iterator)
    freed = threading.Event()
    weakref.finalize(reader, freed.set)
    del reader
    assert any(freed.wait(0.02) for _ in range(200) if gc.collect() >= 0)


def test_an_abandoned_generator_ends_on_its_own_thread():
    closed = threading.Event()

    def rows():
        database = sqlite3.connect(":memory:")
        try:
            yield from range(10**6)
        finally:
            database.close()
            closed.set()

    next(iter(Dataset.from_generator(rows)))
    assert closed.wait(10)


@pytest.mark.parametrize("size", [1, 50, 1000])
def test_a_quick_generators_elements_keep_their_order_and_values(size):
    def rows():
        scratch = np.zeros(3, np.float32)
        for n in range(5000):
            scratch[:] = n
            yield {"x": scratch[: 2 + (n > 3000) * (n % 2)], "y": "text" if n % 701 == 0 else n}

    def plain(row):
        return row["x"].tolist(), row["y"]

    batches = Dataset.from_generator(rows).batch(
        size, collate_fn=lambda it: repr([*map(plain, it)])
    )
    expected = [*map(plain, rows())]
    assert list(batches) == [repr(expected[at : at + size]) for at in range(0, 5000, size)]


def test_types_and_shapes_as_in_tf_data():
    def rows(count=1):
        return [([1, 2], {"n": 3})] * count

    types, shapes = (np.float32, {"n": np.int8}), ([None], {"n": ()})
    signature = (hr.TensorSpec([None], np.float32), {"n": hr.TensorSpec((), np.int8)})
    for ds in [
        Dataset.from_generator(rows, types, shapes, [2]),
        Dataset.from_generator(rows, output_types=types, output_shapes=shapes, args=[2]),
        Dataset.from_generator(rows, None, None, [2], signature),
        Dataset.from_generator(rows, signature, [2]),
    ]:
        assert (ds.element_spec, len(list(ds))) == (signature, 2)
    ((values, extra),) = Dataset.from_generator(rows, types)
    assert (values.dtype, extra["n"].dtype) == (np.float32, np.int8)
    with pytest.raises(hr.PipelineError, match="not both"):
        Dataset.from_generator(rows, output_signature=signature, output_types=types)


def test_a_list_as_a_sampler():
    ds = Dataset.from_source({"a": 1, "b": 2}, sampler=["b", "a", "b"])
    assert (list(ds), len(ds), len(ds.batch(2))) == ([2, 1, 2], 3, 2)
    with pytest.raises(hr.WrongTypeError, match="each pass"):
        Dataset.from_source([1], sampler=iter([0]))


@pytest.mark.framework
@pytest.mark.parametrize("has_generator", [False, True])
def test_a_pytorch_sampler_gives_its_order_and_resumes(has_generator):
    torch = pytest.importorskip("torch")

    def sampler():
        generator = torch.Generator().manual_seed(1) if has_generator else None
        return torch.utils.data.WeightedRandomSampler(range(1, 51), 40, generator=generator)

    def make():
        return Dataset.from_source(range(50), sampler=sampler())

    torch.manual_seed(0)
    plain = sampler()
    expected = list(plain), list(plain)
    torch.manual_seed(0)
    ds = make()
    assert (list(ds), list(ds), len(ds)) == (*expected, 40)
    rest, first = resumed(make)
    assert rest == list(first)
