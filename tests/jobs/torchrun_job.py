"""One rank of a torchrun job on gloo. Every step is a collective, so a rank out of step hangs.

Rank 0 appends what each task saw to `TASK.jsonl` in the folder that it is given.
"""

import datetime
import json
import os
import signal
import sys
from pathlib import Path

import numpy as np
import torch
from torch import distributed

import headrace as hr

sys.path.append(str(Path(__file__).parents[1] / "support"))
import corpus

folder, tasks = Path(sys.argv[1]), sys.argv[2:]
distributed.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
rank, ranks = distributed.get_rank(), distributed.get_world_size()


def gather(rows):
    parts = [torch.empty_like(rows) for _ in range(ranks)]
    distributed.all_gather(parts, rows)
    return torch.cat(parts)


def report(task, value):
    if rank == 0:
        with open(folder / f"{task}.jsonl", "a") as file:
            print(json.dumps(value), file=file)


def train(task):
    """Two epochs of 48 records. `stopped` saves after 16 or more, and `resumed` goes on."""
    size = 4 if task.endswith("4") else 12
    records = hr.Dataset.from_tensor_slices(np.arange(48))
    loader, saved = records.shuffle().batch(size).distribute().to_torch(), folder / f"{size}.json"
    if task.startswith("resumed"):
        loader.load_state_dict(json.loads(saved.read_text()))
    while loader.epoch < 2:
        for step, batch in enumerate(loader, 1):
            report(task, gather(batch).tolist())
            if task.startswith("stopped") and step * size >= 16:
                if rank == 0:
                    saved.write_text(json.dumps(loader.state_dict()))
                return


def unequal_files(task):
    lines = hr.TextLineDataset(folder / "*.txt.gz").map(int).batch(2 * ranks)
    for batch, mask in lines.distribute(remainder="pad", by="file").to_torch():
        report(task, gather(batch)[gather(mask.byte()).bool()].tolist())


def evaluate(task):
    total = torch.zeros(2, dtype=torch.float64)
    values = hr.Dataset.from_tensor_slices(np.arange(10.0) ** 2)
    for batch, mask in values.batch(2 * ranks).distribute(remainder="pad").to_torch():
        sums = torch.stack([batch[mask].sum(), mask.sum()])
        distributed.all_reduce(sums)
        total += sums
    report(task, total.tolist())


def lanes(task):
    """40 steps of a packed mix. `lanes_before` saves all ranks' states after 25."""
    loader, saved = (
        corpus.packed(folder).batch(8).distribute(lanes=4).take(40).to_torch(),
        folder / "lanes.json",
    )
    if task == "lanes_after":
        loader.load_state_dict(json.loads(saved.read_text()))
    for step, batch in enumerate(loader, 1):
        report(task, gather(batch).tolist())
        if task == "lanes_before" and step == 25:
            states = [None] * ranks
            distributed.all_gather_object(states, loader.state_dict())
            if rank == 0:
                saved.write_text(json.dumps(states))
            return


def killed(task):
    distributed.barrier()
    if rank == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    distributed.barrier()


for task in tasks:
    named = {"files": unequal_files, "evaluate": evaluate, "killed": killed, "lanes": lanes}
    named.get(task.partition("_")[0], train)(task)
distributed.destroy_process_group()
