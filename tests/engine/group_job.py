"""One rank of a process group, which plays each task and writes down what it saw."""

import itertools
import json
import os
import sys
from pathlib import Path

import numpy as np

import headrace as hr

framework, address, rank, folder = *sys.argv[1:3], int(sys.argv[3]), Path(sys.argv[4])
if framework == "torch":
    from torch import distributed

    distributed.init_process_group("gloo", f"tcp://{address}", rank=rank, world_size=2)
    barrier = distributed.barrier
else:
    import jax
    from jax._src.distributed import global_state

    jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
    barriers = itertools.count()

    def barrier():
        global_state.client.wait_at_barrier(str(next(barriers)), 100_000)


def make(rows=None, seed=None):
    rows = hr.Dataset.range(48) if rows is None else rows
    return rows.shuffle(seed=seed).batch(8).distribute(rank, 2)


def rows_of(batches):
    return [int(x) for batch in batches for x in batch]


def epochs(dataset):
    return [rows_of(dataset) for _ in range(2)]


def agree_own_seeds():
    hr.set_seed(42 + rank)
    return epochs(make())


def agree_own_seeds_on_other_lines():
    hr.set_seed(42 + rank)
    if rank == 0:
        return epochs(make())
    return epochs(make())


def agree_after_one_looks():
    dataset = make()
    if rank == 1:
        list(dataset.take(4))
    return epochs(dataset)


def agree_after_one_reads_it_all():
    dataset = make()
    if rank == 0:
        list(dataset)
    barrier()
    return epochs(dataset)


def agree_with_a_progress_bar_on_one():
    dataset = make()
    if rank == 0:
        next(iter(dataset))
    return [rows_of((x for x in dataset) if rank else dataset) for _ in range(2)]


def agree_on_shards():
    hr.set_seed(rank)
    return epochs(hr.Dataset.range(48).shuffle().shard(2, rank).batch(4))


def agree_on_copies_in_other_folders():
    paths = hr.Dataset.from_tensor_slices([f"/node{rank}/{n}" for n in range(48)])
    return epochs(make(paths.map(lambda path: int(os.path.basename(path)), seed=rank)))


def short_passes():
    dataset = make()
    return [next(iter(dataset)).tolist() for _ in range(12)]


def resumes():
    first, second = iter(make()), iter(make())
    seen = rows_of(itertools.islice(first, 2))
    second.load_state_dict(first.state_dict())
    return seen + rows_of(second)


def refuse_seeds():
    return epochs(make(seed=rank))


def refuse_data():
    return epochs(make(hr.Dataset.from_tensor_slices(np.roll(np.arange(48), rank))))


def refuse_epochs():
    dataset = make()
    dataset.set_epoch(rank)
    return epochs(dataset)


def refuse_one_resuming():
    iterator = iter(make())
    if rank == 0:
        iterator.load_state_dict(iterator.state_dict() | {"position": 2})
    return rows_of(iterator)


def refuse_undivided():
    return epochs(hr.Dataset.range(48).shuffle().map(lambda x: x + 1).batch(8))


def refuse_an_undivided_generator():
    return epochs(hr.Dataset.from_generator(lambda: range(48)).shuffle(9, seed=1).batch(8))


def allow_what_is_meant():
    return epochs(hr.Dataset.range(48).shuffle(seed=1).batch(8).distribute(0, 1))


def allow_own_data():
    own = hr.Dataset.from_generator(lambda: range(rank, 96, 2))
    chosen = hr.Dataset.range(96).filter(lambda x: x % 2 == rank)
    return [epochs(rows.shuffle(9, seed=1).batch(8)) for rows in (own, chosen)]


def allow_a_look_or_validation():
    rows = hr.Dataset.range(40)
    return next(iter(rows.shuffle(seed=1).batch(4))).tolist(), epochs(rows.batch(4))


def allow_a_forked_child():
    if framework == "torch" and (child := os.fork()) == 0:
        os._exit(len(rows_of(make(seed=rank))))
    return framework != "torch" or os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 24


results = {}
for name, task in list(globals().items()):
    if name.startswith(("agree", "refuse", "allow", "short", "resumes")):
        hr.set_seed(None)
        try:
            results[name] = task()
        except hr.PipelineError as error:
            results[name] = f"refused: {error}"
        barrier()
(folder / f"{rank}.json").write_text(json.dumps(results))
if framework == "torch":
    # As trainers do, end on a collective with the group open. Gloo's thread then needs the GIL.
    sys.setswitchinterval(1)
    distributed.all_gather_object([None, None], rank)
