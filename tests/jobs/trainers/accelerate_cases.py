"""Accelerate with both kinds of loader."""

import itertools

import accelerate
import pytest
import torch

import headrace as hr

from .support import RANKS, check_epochs, examples, make_loader, of_all_ranks, pairs_of

pytestmark = pytest.mark.filterwarnings("ignore")
KINDS = ["DataLoader", "workers", "iterable", "to_torch", "distributed", "stream"]


def prepare(kind, **options):
    accelerator = accelerate.Accelerator(cpu=True)
    return accelerator, accelerator.prepare(make_loader(kind, **options))


def numbers(steps):
    return sorted(of_all_ranks([number for step in steps for number, _ in step]))


@pytest.mark.parametrize("kind", ["to_torch", "distributed", "stream", "iterable"])
def test_each_example_comes_once_with_new_draws(kind):
    _, loader = prepare(kind, shuffle=True)
    check_epochs([pairs_of(batch) for _ in range(3) for batch in loader], 3)


def test_the_prepared_loader_is_still_ours():
    _, loader = prepare("DataLoader", shuffle=True, count=24)
    assert numbers(map(pairs_of, loader)) == list(range(24))
    assert "this process" in loader.explain() and loader.stats()["elements"] == 6
    plain = accelerate.Accelerator(cpu=True).prepare(torch.utils.data.DataLoader(range(4)))
    assert type(plain.base_dataloader) is torch.utils.data.DataLoader


@pytest.mark.parametrize("kind", ["DataLoader", "to_torch", "stream"])
@pytest.mark.parametrize("count", [20, 21, 23])
def test_gather_for_metrics_counts_each_example_once(kind, count):
    accelerator, loader = prepare(kind, count=count)
    gathered = [accelerator.gather_for_metrics(batch["labels"]) for batch in loader]
    assert torch.cat(gathered).tolist() == list(range(count))


@pytest.mark.parametrize("kind", ["DataLoader", "to_torch", "distributed", "unprepared"])
def test_the_schedule_ends_with_the_training(kind):
    accelerator, model = accelerate.Accelerator(cpu=True), torch.nn.Linear(1, 1)
    loader = make_loader("distributed" if kind == "unprepared" else kind, count=24)
    optimizer, total = torch.optim.SGD(model.parameters(), 1), 2 * len(loader)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: 1 - step / total)
    model, optimizer, schedule = accelerator.prepare(model, optimizer, schedule)
    loader = loader if kind == "unprepared" else accelerator.prepare(loader)
    for batch in itertools.chain(loader, loader):
        accelerator.backward(model(batch["x"]).sum())
        optimizer.step()
        schedule.step()
    assert schedule.get_last_lr() == [0]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("stop", [2, 6, 8])
def test_resuming(kind, stop, folder):
    def start(seed):
        torch.manual_seed(seed)
        accelerator, loader = prepare(kind, shuffle=True)
        accelerator.register_for_checkpointing(loader)
        batches = itertools.chain.from_iterable(itertools.repeat(loader))
        return accelerator, ([*pairs_of(batch), torch.rand(1).item()] for batch in batches)

    accelerator, steps = start(0)
    list(itertools.islice(steps, stop))
    accelerator.save_state(folder)
    accelerator.wait_for_everyone()
    expected = list(itertools.islice(steps, 12))
    accelerator, steps = start(1)
    accelerator.load_state(folder)
    assert list(itertools.islice(steps, 12)) == expected


@pytest.mark.parametrize("kind", ["DataLoader", "to_torch", "stream"])
def test_skip_first_batches(kind):
    accelerator, loader = prepare(kind)
    torch.manual_seed(0)
    loader.set_epoch(1)
    whole = list(map(pairs_of, loader))
    torch.manual_seed(0)
    loader.set_epoch(1)
    rest = accelerator.skip_first_batches(loader, 2)
    assert list(map(pairs_of, rest)) == whole[2:] and len(list(loader)) == 6


@pytest.mark.parametrize("divide", [lambda batches: batches, lambda batches: batches.distribute()])
def test_a_wrapped_pipeline_keeps_every_row(divide):
    inner = divide(examples(shuffle=True).batch(2 * RANKS)).to_torch()
    accelerator = accelerate.Accelerator(cpu=True)
    loader = accelerator.prepare(torch.utils.data.DataLoader(inner, batch_size=None))
    check_epochs([pairs_of(batch) for _ in range(2) for batch in loader], 2)


@pytest.mark.skipif(RANKS == 1, reason="needs ranks")
def test_a_batch_too_small_to_divide_is_refused():
    with pytest.raises(hr.PipelineError, match="global size"):
        accelerate.Accelerator(cpu=True).prepare(examples().batch(1).to_torch())
