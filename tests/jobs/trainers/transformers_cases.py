"""Hugging Face's `Trainer`: headrace's, and the library's own with a headrace dataset."""

import datasets
import numpy as np
import pytest
import torch
import transformers

import headrace as hr
from headrace.transformers import Trainer

from .support import RANK, RANKS, Rows, Stream, examples, of_all_ranks, pairs_of

pytestmark = pytest.mark.filterwarnings("ignore")
COUNT = 24
DATASETS = {
    "torch": lambda count=COUNT: Rows(count),
    "datasets": lambda count=COUNT: datasets.Dataset.from_dict(
        {"labels": range(count)}
    ).with_transform(lambda rows: rows | {"x": np.random.rand(len(rows["labels"]), 1).astype("f")}),
    "examples": lambda count=COUNT: examples(count),
    "shuffled": lambda count=COUNT: examples(count, shuffle=True),
    "stream": lambda count=COUNT: examples(count, sized=False),
    "batches": lambda count=COUNT: examples(count).batch(4),
    "distributed": lambda count=COUNT: (
        examples(count, shuffle=True).batch(4).distribute().to_torch()
    ),
    "loader": lambda count=COUNT: examples(count, shuffle=True).to_torch(),
    "sharded": lambda count=COUNT: examples(count).shard(RANKS, RANK).to_torch(),
}


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.line, self.steps = torch.nn.Linear(1, 1), []

    def forward(self, x, labels):
        if self.training:
            self.steps.append(pairs_of({"x": x, "labels": labels}))
        noise = torch.nn.functional.dropout(self.line(x), 0.5, self.training)
        return {"loss": noise.mean() * self.training + labels.float().mean(), "logits": labels * 2}


def make_trainer(kind, folder, data=None, **options):
    arguments = transformers.TrainingArguments(
        folder,
        use_cpu=True,
        ddp_backend="gloo" if RANKS > 1 else None,
        per_device_train_batch_size=4 // RANKS,
        per_device_eval_batch_size=4 // RANKS,
        max_steps=18,
        save_steps=2,
        logging_strategy="no",
        report_to=[],
        disable_tqdm=True,
        **options,
    )
    torch.manual_seed(0)
    return kind(Model(), arguments, train_dataset=data)


def train(kind, folder, data, checkpoint=None, **options):
    trainer = make_trainer(kind, folder, data, **options)
    trainer.train(checkpoint and str(folder / f"checkpoint-{checkpoint}"))
    return trainer.model.steps


def check_three_epochs(steps):
    for start in (0, 6, 12):
        seen = of_all_ranks([number for step in steps[start : start + 6] for number, _ in step])
        assert sorted(seen) == list(range(COUNT))
    assert len(set(of_all_ranks([draw for step in steps for _, draw in step]))) == 3 * COUNT


@pytest.mark.parametrize(
    ("kind", "name"),
    [(Trainer, name) for name in DATASETS]
    + [(transformers.Trainer, name) for name in ("examples", "shuffled", "loader")],
)
def test_training_and_resuming(kind, name, folder):
    whole = train(kind, folder, DATASETS[name]())
    check_three_epochs(whole)
    for step in (6, 8):
        assert train(kind, folder, DATASETS[name](), step) == whole[step:], step


def test_the_same_order_as_the_librarys_trainer(folder):
    ours, theirs = (train(kind, folder, Rows(COUNT)) for kind in (Trainer, transformers.Trainer))
    assert np.array(ours)[..., 0].tolist() == np.array(theirs)[..., 0].tolist()


def test_an_iterable_dataset_resumes_in_a_later_pass(folder):
    whole = train(Trainer, folder, Stream())
    assert train(Trainer, folder, Stream(), 8) == whole[8:]


def test_the_librarys_trainer_with_persistent_workers(folder):
    options = {"dataloader_num_workers": 1, "dataloader_persistent_workers": True}
    check_three_epochs(train(transformers.Trainer, folder, examples(COUNT), **options))


@pytest.mark.skipif(RANKS == 1, reason="needs ranks")
def test_the_librarys_trainer_with_a_divided_dataset(folder):
    sharded = examples(COUNT).shard(RANKS, RANK)
    steps = train(transformers.Trainer, folder, sharded.to_torch())
    assert set(of_all_ranks([number for step in steps[:6] for number, _ in step])) == {
        *range(COUNT)
    }
    with pytest.raises(hr.PipelineError, match=r"headrace\.transformers\.Trainer"):
        train(transformers.Trainer, folder, sharded)


@pytest.mark.parametrize("name", ["torch", "examples", "stream", "batches"])
@pytest.mark.parametrize("count", [21, 22])
def test_evaluation_and_prediction(name, count, folder):
    trainer = make_trainer(Trainer, folder)
    predictions, labels, metrics = trainer.predict(DATASETS[name](count))
    assert labels.tolist() == list(range(count)) == (predictions // 2).tolist()
    if name != "torch":
        assert metrics["test_loss"] == pytest.approx((count - 1) / 2)
    assert trainer.evaluate(DATASETS[name](count))["eval_loss"] == metrics["test_loss"]
