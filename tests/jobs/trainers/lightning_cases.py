"""Lightning with both kinds of loader."""

import lightning
import pytest
import torch

from .support import COUNT, RANKS, check_epochs, make_loader, of_all_ranks, pairs_of

pytestmark = pytest.mark.filterwarnings("ignore")
KINDS = ["DataLoader", "workers", "iterable", "to_torch", "distributed", "stream"]


class Model(lightning.LightningModule):
    def __init__(self, kind):
        super().__init__()
        self.weight, self.kind = torch.nn.Parameter(torch.zeros(())), kind
        self.trained, self.validated = [], []

    def train_dataloader(self):
        return make_loader(self.kind, shuffle=True, divides_streams=True)

    def training_step(self, batch, index):
        self.trained.append(pairs_of(batch))
        return (self.weight - batch["x"]).square().mean()

    def validation_step(self, batch, index):
        self.validated += batch["labels"].tolist()

    def predict_step(self, batch, index):
        return batch["labels"]

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


def make_trainer(folder=None, every=None, **options):
    saving = lightning.pytorch.callbacks.ModelCheckpoint(
        folder, "{step}", save_top_k=-1 if folder else 0, every_n_train_steps=every
    )
    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    ranks = {"devices": RANKS, "strategy": "ddp" if RANKS > 1 else "auto", "accelerator": "cpu"}
    return lightning.Trainer(callbacks=[saving], max_epochs=3, **quiet, **ranks, **options)


@pytest.mark.parametrize("kind", KINDS)
def test_training_validation_and_prediction(kind):
    model, trainer = Model(kind), make_trainer(num_sanity_val_steps=0)
    held_out = make_loader(kind, divides_streams=True)
    trainer.fit(model, val_dataloaders=held_out)
    check_epochs(model.trained, 3)
    trainer.validate(model, held_out, verbose=False)
    assert sorted(of_all_ranks(model.validated)) == sorted([*range(COUNT)] * 4)
    predicted = torch.cat(trainer.predict(model, held_out)).tolist()
    assert sorted(of_all_ranks(predicted)) == list(range(COUNT))


@pytest.mark.parametrize("count", [21, 23])
def test_a_last_batch_that_does_not_divide(count):
    model, trainer = Model(None), make_trainer()
    loader = make_loader("to_torch", count=count)
    assert sorted(of_all_ranks(torch.cat(trainer.predict(model, loader)).tolist())) == [
        *range(count)
    ]
    trainer.validate(model, loader, verbose=False)
    repeated = [20] * (RANKS > 1 and count == 21)
    assert sorted(of_all_ranks(model.validated)) == [*range(count), *repeated]


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("every", "limit"), [(4, None), (None, None), (4, 4)])
def test_resuming(kind, every, limit, folder):
    def fit(seed, checkpoint=None):
        torch.manual_seed(seed)
        model = Model(kind)
        make_trainer(folder, every, limit_train_batches=limit).fit(model, ckpt_path=checkpoint)
        return model.trained

    whole = fit(0)
    for step in [4, 8] if limit else [8, 12] if every else [6]:
        assert fit(1, folder / f"step={step}.ckpt") == whole[step:], step
