"""Keras on PyTorch, which trains one model across the ranks of a process group."""

import keras
import numpy as np
import pytest
import torch

from headrace.torch import DataLoader

from .support import COUNT, RANK, RANKS, Rows, check_epochs, examples, of_all_ranks

pytestmark = pytest.mark.filterwarnings("ignore")


class Model(keras.Sequential):
    def train_step(self, data):
        STEPS.append(list(zip(data[1][:, 0].tolist(), data[0][:, 0].tolist(), strict=True)))
        return super().train_step(data)


STEPS = []


def make_model():
    STEPS.clear()
    layers = [keras.layers.Dense(1, kernel_initializer="ones"), keras.layers.Dropout(0.5)]
    model = Model([keras.Input((1,)), *layers])
    model.compile(keras.optimizers.SGD(0.01), "mse", metrics=["mae"])
    return model


def pairs(count=COUNT, **options):
    rows = examples(count, **options)
    return rows.map(lambda row: (row["x"], np.float32([row["labels"]]))).batch(4)


def test_training_and_resuming(folder):
    def fit(*callbacks):
        model, data = make_model(), pairs(shuffle=True).to_keras()
        model.fit(data, epochs=3, callbacks=[data.checkpoint(folder, 2), *callbacks], verbose=0)
        return STEPS[:], model.get_weights()[0]

    def stop(batch, logs):
        if len(STEPS) == 9:
            raise InterruptedError

    with pytest.raises(InterruptedError):
        fit(keras.callbacks.LambdaCallback(on_train_batch_begin=stop))
    before = STEPS[:8]
    of_all_ranks([])
    rest, weights = fit()
    check_epochs(before + rest, 3)
    assert len(set(of_all_ranks([weights.item()]))) == 1


@pytest.mark.parametrize("count", [21, 22, 23])
def test_evaluation_and_prediction_count_each_example_once(count):
    rows = np.arange(count, dtype=np.float32)[:, None]
    data = examples(count).map(lambda row: (np.float32([row["labels"]]), np.float32([0])))
    model, data = make_model(), data.batch(4).to_keras()
    assert model.evaluate(data, verbose=0) == pytest.approx([np.mean(rows**2), rows.mean()])
    np.testing.assert_allclose(model.predict(data, verbose=0), rows)
    model.fit(data, verbose=0)
    assert np.isfinite(model.get_weights()[0]).all()


@pytest.mark.parametrize("kind", ["DataLoader", "to_torch"])
def test_loaders_for_pytorch(kind):
    def collate(rows):
        pairs = [(row["x"], np.float32([row["labels"]])) for row in rows]
        return torch.utils.data.default_collate(pairs)

    if kind == "to_torch":
        loader = pairs(shuffle=True).distribute().to_torch()
    else:
        sampler = torch.utils.data.DistributedSampler(Rows(), RANKS, RANK)
        loader = DataLoader(Rows(), 4 // RANKS, sampler=sampler, collate_fn=collate)
    make_model().fit(loader, epochs=2, shuffle=False, verbose=0)
    check_epochs(STEPS, 2)
