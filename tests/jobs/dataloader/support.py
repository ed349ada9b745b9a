"""Datasets and comparisons that the cases share."""

import contextlib
import multiprocessing
import os
import random
import time
from unittest import mock

import numpy as np
import torch

import headrace as hr
from headrace import _native
from headrace.torch import _costs


class Items:
    def __init__(self, length, load=int):
        self.length, self.load = length, load

    def __len__(self):
        return self.length

    def __getitem__(self, index):
        return self.load(index)


class Draws(Items):
    """Draws from every kind of generator, a different number of times for each sample."""

    def __init__(self, length):
        self.length = length
        self.held = [np.random.default_rng(), random.Random(), torch.Generator()]
        self.others = [np.random.RandomState(), np.random.Generator(np.random.Philox())]

    def __getitem__(self, index):
        for _ in range(index % 3):
            np.random.normal(), random.gauss(0, 1), torch.randn(1)
        numpy, python, theirs = self.held
        draws = [torch.randn(1).item(), np.random.normal(), random.gauss(0, 1), numpy.random()]
        draws += [python.random(), torch.rand(1, generator=theirs).item(), hr.random.uniform()]
        return index, np.array([*draws, *(generator.normal() for generator in self.others)])


class Shares(torch.utils.data.IterableDataset):
    """Each worker's share is of another length."""

    def __init__(self, length):
        self.length = length

    def __iter__(self):
        info = torch.utils.data.get_worker_info()
        for number in range(self.length + 5 * (info.id if info else 0)):
            yield number, info.id if info else -1, random.random(), torch.rand(2), np.random.rand()


def slow_pid(_):
    time.sleep(0.002)
    return os.getpid()


@contextlib.contextmanager
def helpers(count):
    """Has loaders take on `count` helpers, however little a batch costs."""
    cost = 1e-9 if count else 1e9
    with (
        mock.patch.multiple(
            _costs,
            _HANDOVER_SECONDS=cost,
            _FORK_SECONDS=cost,
            _TELLING_SECONDS=0,
            _BATCHES_TO_JUDGE=1e9,
        ),
        mock.patch.object(_native, "machine", lambda: (count, 1 << 34)),
    ):
        yield


def seed_all(seed):
    torch.manual_seed(seed)
    np.random.seed(seed)
    random.seed(seed)


def plain(value):
    """A value as nested lists that keep every type, so that `==` compares them too."""
    if isinstance(value, (torch.Tensor, np.ndarray)):
        return [type(value), value.dtype, tuple(value.shape), value.tolist()]
    if isinstance(value, dict):
        return [type(value), *([key, plain(item)] for key, item in value.items())]
    if isinstance(value, (list, tuple)):
        return [type(value), *map(plain, value)]
    return [type(value), value]


def flat(batches):
    return [item for batch in batches for item in batch.tolist()]


def children():
    return multiprocessing.active_children()
