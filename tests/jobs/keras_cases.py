"""`to_keras` on the back end that `KERAS_BACKEND` names."""

import json
import shutil
from pathlib import Path

import keras
import numpy as np
import pytest

import headrace as hr
from headrace import Dataset
from headrace._frameworks.keras_call import CAN_REPLICATE

BACKEND = keras.backend.backend()
X = np.arange(22, dtype=np.float32).reshape(-1, 1)
Y = X * 2


def pairs(seed=1):
    return Dataset.from_tensor_slices((X, Y)).shuffle(seed=seed).batch(4)


class Mark(keras.metrics.Metric):
    """Shows which batch a step had: a sum of its targets that depends on their order."""

    def __init__(self):
        super().__init__(name="mark")
        self.value = self.add_variable((), "zeros")

    def update_state(self, y_true, y_pred, sample_weight=None):
        column = keras.ops.cast(y_true[:, 0], "float32")
        self.value.assign(keras.ops.sum(keras.ops.cumsum(column)))

    def result(self):
        return self.value + 0


def marks(dataset):
    return [float(np.cumsum(y).sum()) for _, y in dataset]


class Record(keras.callbacks.Callback):
    def __init__(self, stop_at=None):
        self.epochs, self.stop_at = [], stop_at

    def on_epoch_begin(self, epoch, logs=None):
        self.epochs.append([])

    def on_train_batch_end(self, batch, logs=None):
        self.epochs[-1].append(float(logs["mark"]))
        if sum(map(len, self.epochs)) == self.stop_at:
            raise InterruptedError


def linear(**options):
    model = keras.Sequential([keras.layers.Dense(1, kernel_initializer="ones")])
    options = {"metrics": [Mark()], "jit_compile": BACKEND == "jax", **options}
    model.compile(keras.optimizers.Adam(0.01), "mse", **options)
    return model


def fit(model, data, *callbacks, stop_at=None, **options):
    record = Record(stop_at)
    model.fit(data, callbacks=[*callbacks, record], verbose=0, **options)
    return record.epochs


def test_each_epoch_is_one_pass_and_initial_epoch_is_followed():
    reference, dataset, model = pairs(), pairs(), linear()
    expected = [marks(reference) for _ in range(6)]
    assert (
        fit(model, dataset.to_keras(), epochs=2, validation_data=pairs(2).to_keras())
        == (expected[:2])
    )
    assert fit(model, dataset.to_keras()) == expected[2:3]
    assert fit(model, pairs().to_keras(), initial_epoch=4, epochs=6) == expected[4:]


def test_evaluate_and_predict_count_each_row_once():
    model, data = linear(), Dataset.from_tensor_slices((X, Y)).batch(4).to_keras()
    assert len(data) == 6
    np.testing.assert_allclose(model.predict(data, verbose=0), X)
    assert model.evaluate(data, verbose=0)[0] == pytest.approx(np.mean(X**2))
    padded = pairs().distribute(remainder="pad").to_keras()
    assert model.evaluate(padded, verbose=0)[0] == pytest.approx(np.mean(X**2))


def test_a_mask_becomes_sample_weights():
    model = linear(metrics=None, weighted_metrics=["mae"])
    ranks = [pairs().distribute(rank, 4, "pad").to_keras() for rank in range(4)]
    losses = [model.evaluate(data, verbose=0)[0] for data in ranks]
    assert np.mean(losses) == pytest.approx(np.mean(X**2))
    with pytest.raises(hr.PipelineError, match="weighted_metrics"):
        linear().evaluate(ranks[0], verbose=0)
    with pytest.raises(hr.PipelineError, match="filler"):
        model.predict(ranks[0], verbose=0)


def test_epochs_of_unknown_and_growing_length_are_whole():
    lengths = {"next": 2}

    def batches():
        return ((X[i : i + 2], Y[i : i + 2]) for i in range(lengths["next"]))

    grow = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda *_: lengths.update(next=lengths["next"] + 3)
    )
    epochs = fit(linear(), Dataset.from_generator(batches).to_keras(), grow, epochs=3)
    assert list(map(len, epochs)) == [2, 5, 8]


def test_several_steps_per_execution():
    model, data = linear(steps_per_execution=4), pairs().to_keras()
    model.fit(data, epochs=2, verbose=0)
    assert (int(model.optimizer.iterations.numpy()), data.epoch) == (12, 2)


def test_nested_targets_and_weights():
    inputs = keras.Input((1,))
    heads = [keras.layers.Dense(1, kernel_initializer="ones")(inputs) for _ in range(2)]
    model = keras.Model(inputs, heads)
    model.compile("sgd", ["mse", "mae"])
    weights = (X[:, 0] < 5).astype(np.float32)
    data = Dataset.from_tensor_slices((X, (Y, -Y), weights)).batch(11).to_keras()
    expected = np.mean(weights * (X**2 + 3 * X)[:, 0])
    assert model.evaluate(data, verbose=0)[0] == pytest.approx(expected)


def test_class_weight_is_applied():
    labels = (X > 10).astype(np.float32)
    data, model = Dataset.from_tensor_slices((X, labels)).batch(22).to_keras(), linear()
    history = model.fit(data, class_weight={0: 1.0, 1: 0.0}, verbose=0)
    assert history.history["loss"][0] == pytest.approx(np.sum(X[:11] ** 2) / 22)


def test_shapes_may_change_after_the_first_batches():
    def batches():
        return ((np.ones((2, n, 3), np.float32), Y[:2]) for n in (4, 4, 4, 7))

    model = keras.Sequential([keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(Dataset.from_generator(batches).to_keras(), verbose=0)
    assert int(model.optimizer.iterations.numpy()) == 4


def unknown_length():
    return Dataset.from_tensor_slices((X, Y)).filter(lambda x, y: x[0] > 1).shuffle(seed=1).batch(4)


@pytest.mark.parametrize(
    ("make", "options"),
    [(pairs, {}), (unknown_length, {}), (lambda: pairs().repeat(), {"steps_per_epoch": 5})],
)
def test_a_broken_fit_resumes_exactly(make, options, tmp_path):
    unbroken = linear()
    expected = fit(unbroken, make().to_keras(), epochs=3, **options)
    data = make().to_keras()
    with pytest.raises(InterruptedError):
        stop_at = len(expected[0]) + 3
        fit(linear(), data, data.checkpoint(tmp_path, 2), stop_at=stop_at, epochs=3, **options)
    data, model = make().to_keras(), linear()
    resumed = fit(model, data, data.checkpoint(tmp_path, 2), epochs=3, **options)
    assert resumed == [expected[1][2:], expected[2]]
    np.testing.assert_allclose(model.get_weights()[0], unbroken.get_weights()[0], rtol=1e-6)
    assert len(list(tmp_path.iterdir())) == 3


def test_dropout_metrics_and_callbacks_resume_too(tmp_path):
    def run(seed, folder, stop_at=None):
        keras.utils.set_random_seed(seed)
        layers = [keras.layers.Dense(8), keras.layers.Dropout(0.5), keras.layers.Dense(1)]
        model, data = keras.Sequential(layers), pairs().to_keras()
        model.compile(keras.optimizers.Adam(0.01), "mse", metrics=[Mark()])
        never_better = {"monitor": "loss", "min_delta": 1e9}
        slowing = keras.callbacks.ReduceLROnPlateau(patience=2, **never_better)
        stopping = keras.callbacks.EarlyStopping(
            patience=3, restore_best_weights=True, **never_better
        )
        saving = data.checkpoint(tmp_path / folder, 2)
        fit(model, data, saving, slowing, stopping, stop_at=stop_at, epochs=9)
        return model.history.history, model.get_weights()[0]

    whole, weights = run(0, "whole")
    with pytest.raises(InterruptedError):
        run(0, "broken", stop_at=15)
    rest, resumed_weights = run(1, "broken")
    assert len(whole["loss"]) == 4 and whole["learning_rate"][3] < whole["learning_rate"][2]
    assert rest == {name: pytest.approx(values[2:]) for name, values in whole.items()}
    np.testing.assert_allclose(resumed_weights, weights)


def test_a_stored_checkpoint_is_read(tmp_path):
    shutil.copytree(Path(__file__).parent / "checkpoint-1", tmp_path, dirs_exist_ok=True)
    reference, data = pairs(), pairs().to_keras()
    reference.set_epoch(1)
    assert fit(linear(), data, data.checkpoint(tmp_path), epochs=2) == [marks(reference)[2:]]
    (tmp_path / "checkpoint.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(hr.StateError, match="format is 2"):
        fit(linear(), data, data.checkpoint(tmp_path))


def broken(x, y):
    raise KeyError("mine")


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: Dataset.from_tensor_slices((X, Y[:, 0])), hr.WrongTypeError, "Call batch"),
        (lambda: pairs().map(lambda x, y: (x, y, y, y)), hr.WrongTypeError, r"\(x, y\)"),
        (lambda: pairs().map(lambda x, y: {"x": x, "y": y}), hr.WrongTypeError, "needs targets"),
        (
            lambda: (
                Dataset.from_tensor_slices(({"tags": [[1], [2, 3]]}, Y[:2]))
                .batch(1)
                .map(lambda x, y: ({"tags": np.array([None])}, y))
            ),
            hr.WrongTypeError,
            r"element\[0\]\['tags'\] is not numbers",
        ),
        (lambda: pairs().repeat(), hr.PipelineError, "endless"),
        (lambda: pairs().take(0), hr.PipelineError, "empty"),
        (lambda: pairs().map(broken), KeyError, "mine"),
    ],
)
def test_refusals(make, error, message):
    with pytest.raises(error, match=message):
        linear().fit(make().to_keras(), verbose=0)


@pytest.mark.skipif(BACKEND != "jax", reason="DataParallel is for JAX")
def test_a_batch_that_does_not_divide_among_devices_needs_no_filler():
    with keras.distribution.DataParallel().scope():
        model, data = linear(metrics=["mae"]), Dataset.from_tensor_slices((X, Y)).batch(8)
        if not CAN_REPLICATE:
            with pytest.raises(hr.PipelineError, match="6 rows does not divide"):
                model.evaluate(data.to_keras(), verbose=0)
            data = data.distribute(remainder="pad").to_keras()
            loss = linear(metrics=None).evaluate(data, verbose=0)
            assert loss == pytest.approx(np.mean(X**2))
            return
        assert model.evaluate(data.to_keras(), verbose=0) == pytest.approx(
            [np.mean(X**2), X.mean()]
        )
        np.testing.assert_allclose(model.predict(data.to_keras(), verbose=0), X)
        model.fit(data.to_keras(), verbose=0)


@pytest.mark.skipif(BACKEND != "jax", reason="DataParallel is for JAX")
def test_steps_on_cpu_devices_do_not_queue_up():
    """With many queued, XLA deadlocks."""
    import jax

    rows, queued, earlier = np.ones((128 * 12, 256), np.float32), [], []
    data = Dataset.from_tensor_slices((rows, rows[:, :1])).batch(128).to_keras()
    with keras.distribution.DataParallel().scope():
        model = keras.Sequential([keras.layers.Dense(n) for n in (1024, 1024, 1)])
        model.build((None, 256))
        model.compile("sgd", "mse")
        model.evaluate(rows[:128], rows[:128, :1], batch_size=128, verbose=0)
        step = model.test_function

        def watched(state, batches):
            logs, state = step(state, batches)
            queued.append(not all(array.is_ready() for array in earlier))
            earlier[:] = jax.tree.leaves(logs)
            return logs, state

        model.test_function = watched
        model.evaluate(data, verbose=0)
    assert queued == [False] * 12


@pytest.mark.skipif(BACKEND != "tensorflow", reason="strategies are TensorFlow's")
def test_under_a_strategy():
    import tensorflow as tf

    with tf.distribute.MirroredStrategy().scope():
        model = linear(metrics=None)
    data = pairs().to_keras()
    model.fit(data, epochs=2, verbose=0)
    assert (int(model.optimizer.iterations.numpy()), data.epoch) == (12, 2)
