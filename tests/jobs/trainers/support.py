"""What the trainers' cases share. They run alike on one rank and on several."""

import os
import random

import numpy as np
import torch
from torch import distributed

import headrace as hr
from headrace.torch import DataLoader

RANK, RANKS = int(os.environ.get("RANK", 0)), int(os.environ.get("WORLD_SIZE", 1))
COUNT = 22
"""With a global batch of 4, the last one is short."""


class Rows:
    """Each example is its number and a draw."""

    def __init__(self, count=COUNT):
        self.count = count

    def __len__(self):
        return self.count

    def __getitem__(self, index):
        return {"labels": index, "x": np.float32([random.random()]), "unused": 0}


class Stream(torch.utils.data.IterableDataset):
    def __init__(self, parts=1, part=0):
        self.parts, self.part = parts, part

    def __iter__(self):
        return map(Rows().__getitem__, range(self.part, COUNT, self.parts))


def examples(count=COUNT, *, shuffle=False, sized=True):
    numbers = hr.Dataset.range(count)
    numbers = numbers.shuffle() if shuffle else numbers
    rows = numbers.map(lambda i: {"labels": i, "x": hr.random.uniform(size=(1,)), "unused": 0})
    return rows if sized else rows.filter(lambda row: row["labels"] >= 0)


def make_loader(kind, *, shuffle=False, count=COUNT, divides_streams=False):
    """A loader whose global batch is 4, written as for one rank."""
    if kind == "DataLoader":
        return DataLoader(Rows(count), 4 // RANKS, shuffle=shuffle)
    if kind == "workers":
        return DataLoader(
            Rows(count), 4 // RANKS, shuffle=shuffle, num_workers=1, worker_init_fn=abs
        )
    if kind == "iterable":
        share = (RANKS, RANK) if divides_streams else ()
        return DataLoader(Stream(*share), 4 // RANKS)
    batches = examples(count, shuffle=shuffle, sized=kind != "stream").batch(4)
    return (batches.distribute() if kind == "distributed" else batches).to_torch()


def pairs_of(batch):
    return list(zip(batch["labels"].tolist(), batch["x"][:, 0].tolist(), strict=True))


def of_all_ranks(items):
    """The ranks' lists, joined."""
    if RANKS == 1:
        return items
    each = [None] * RANKS
    distributed.all_gather_object(each, items)
    return [item for items in each for item in items]


def check_epochs(steps, epochs):
    """Each epoch's steps hold every example once, and no draw comes twice."""
    length = len(steps) // epochs
    for start in range(0, len(steps), length):
        seen = of_all_ranks([pair for step in steps[start : start + length] for pair in step])
        assert sorted(number for number, _ in seen) == list(range(COUNT))
    draws = of_all_ranks([draw for step in steps for _, draw in step])
    assert len(set(draws)) == epochs * COUNT
