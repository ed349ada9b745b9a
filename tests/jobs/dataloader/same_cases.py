"""The same batches, in the same order, as PyTorch's loader gives."""

import collections
import copy
import pickle
import random

import numpy as np
import pytest
import torch
from torch.utils import data

from headrace.torch import DataLoader

from .support import Items, Shares, flat, helpers, plain, seed_all

Point = collections.namedtuple("Point", "x y")


class Marked(torch.Tensor):
    pass


SAMPLES = [
    lambda i: i,
    lambda i: (i / 2 if i % 5 else i, 2**40 + i, np.float32(i), {"on": i > 4}),
    lambda i: (np.full((3, 40, 40), i, np.float32), float(i), str(i), i % 2 == 0),
    lambda i: {"a": torch.full((50, 60), i).T, "b": [np.int16(i), b"x"], "c": Point(i, [i, i])},
    lambda i: [torch.full((9000,), i, dtype=torch.bfloat16), torch.zeros(0, 3), np.zeros((2, 0))],
    lambda i: (np.full(5000, i, np.float32), np.array(i), torch.tensor(i)),
    lambda i: collections.OrderedDict(a=torch.full((5000,), i).as_subclass(Marked)),
    lambda i: np.arange(12000).reshape(100, 120)[:, i % 7 :: 20].astype(np.uint16),
]


class Batched(Items):
    def __getitems__(self, indices):
        return [self.load(index + 1) for index in indices]


class Lazy(data.Sampler):
    """Draws from the global generators as it goes."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        for _ in range(self.length):
            yield (random.randrange(99) + np.random.randint(99) + torch.randint(99, ()).item()) % 9

    def __len__(self):
        return self.length


class Eager:
    """Draws in `__iter__` itself, which PyTorch calls twice if there are workers."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        return iter(torch.randperm(self.length).split(4))


def random_case(seed):
    """A dataset, and a function that gives a loader's arguments with fresh generators."""
    rng = random.Random(seed)
    length, load = rng.randrange(9, 30), rng.choice(SAMPLES)
    dataset = rng.choice([
        Items(length, lambda i: load(int(i))),
        Batched(length, lambda i: load(int(i))),
        data.Subset(data.Subset(Items(60, load), range(50, 0, -1)), list(range(length))),
        data.TensorDataset(torch.arange(length * 6.0).view(6, -1).T, torch.arange(length)),
        data.ConcatDataset([Items(n, lambda i: load(int(i))) for n in (4, length)]),
    ])  # fmt: skip
    options = {"num_workers": rng.choice([0, 0, 1, 2])}
    if options["num_workers"]:
        options["persistent_workers"] = rng.random() < 0.5
        options["prefetch_factor"] = rng.choice([None, 1, 3])
        options["worker_init_fn"] = rng.choice([None, abs])
    size = rng.choice([None, 1, 4, 5])
    sized = {"batch_size": size, "drop_last": bool(size) and rng.random() < 0.5}
    order, has_generator = rng.randrange(8), rng.random() < 0.4
    options["collate_fn"] = rng.choice([None, None, lambda samples: {"all": samples}])

    def arguments():
        generator = torch.Generator().manual_seed(seed) if has_generator else None
        choices = [
            sized,
            sized | {"shuffle": True},
            sized | {"sampler": data.RandomSampler(dataset, True, 70, generator)},
            sized | {"sampler": data.WeightedRandomSampler(range(length), 20, True, generator)},
            sized | {"sampler": data.DistributedSampler(dataset, 2, 1)},
            sized | {"sampler": Lazy(length)},
            {"batch_sampler": Eager(length)},
            {"batch_sampler": [[0, 3], [-1 % length], [2, 2, 1]]},
        ]
        return options | choices[order] | {"generator": generator}

    return dataset, arguments


def three_passes(loader, *, abandons):
    seen = [plain(list(loader))]
    if abandons:
        seen.append(plain(next(iter(loader))))
    return [*seen, plain(list(loader)), torch.rand(1).item(), random.random(), np.random.rand()]


@pytest.mark.parametrize("seed", range(60))
def test_random_loaders(seed):
    dataset, arguments = random_case(seed)
    abandons = not isinstance(arguments().get("sampler"), Lazy)
    seed_all(seed)
    expected = three_passes(data.DataLoader(dataset, **arguments()), abandons=abandons)
    seed_all(seed)
    with helpers(seed % 3):
        assert three_passes(DataLoader(dataset, **arguments()), abandons=abandons) == expected


@pytest.mark.parametrize("workers", [0, 1, 3])
@pytest.mark.parametrize(("size", "drop_last"), [(None, False), (4, False), (4, True)])
@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_iterable_datasets_with_their_draws(workers, size, drop_last):
    seen = []
    for kind in (data.DataLoader, DataLoader):
        seed_all(1)
        loader = kind(Shares(9), size, num_workers=workers, drop_last=drop_last)
        seen.append(three_passes(loader, abandons=False))
    assert seen[0] == seen[1]


class WhoAmI(Items):
    def __getitem__(self, index):
        info = data.get_worker_info()
        return info.id, info.num_workers, info.seed, torch.initial_seed(), info.dataset is self


def test_a_dataset_that_asks_gets_logical_workers():
    seen = []
    for kind in (data.DataLoader, DataLoader):
        seed_all(2)
        seen.append(plain(list(kind(WhoAmI(12), 2, num_workers=2))))
    assert seen[0] == seen[1]


def noise(_):
    return np.random.rand(5000)


def test_spawned_workers():
    dataset = Items(8, noise)
    loaders = (
        DataLoader(dataset, 4, num_workers=1, multiprocessing_context="spawn"),
        DataLoader(dataset, 4),
    )
    seen = [seed_all(3) or plain(list(loader)) for loader in loaders]
    assert seen[0] == seen[1]


def test_it_is_a_dataloader_and_can_be_copied():
    loader = DataLoader[int](range(5), 2)
    assert isinstance(loader, data.DataLoader) and len(loader) == len(iter(loader)) == 3
    for twin in (loader, copy.deepcopy(loader), pickle.loads(pickle.dumps(loader))):
        assert flat(twin) == [0, 1, 2, 3, 4]


def test_mixed_types_are_promoted_wherever_the_batch_is_made():
    dataset = Items(40, lambda i: np.full(5000, i / 2, np.float32 if i % 2 else np.int16))
    with helpers(2):
        assert plain(list(DataLoader(dataset, 2))) == plain(list(data.DataLoader(dataset, 2)))


def test_layouts_cross_processes():
    def collate(_):
        image = torch.rand(2, 3, 50, 50, generator=torch.Generator().manual_seed(0))
        sparse = image.to_sparse(), image.to_sparse_csr(), image.to_sparse_csc()
        return image.to(memory_format=torch.channels_last), image[:, 0, ::2], sparse

    with helpers(2):
        *_, (image, part, sparse) = loader = DataLoader(Items(20), 2, collate_fn=collate)
    assert loader.stats()["workers"] and image.is_contiguous(memory_format=torch.channels_last)
    assert torch.equal(image[:, 0, ::2], part) and all(
        torch.equal(x.to_dense(), image) for x in sparse
    )
    assert [x.layout for x in sparse] == [x.layout for x in collate(0)[2]]
