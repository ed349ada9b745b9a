"""LeNet-5 on Fashion-MNIST, in plain JAX.

One loop switches between training, validation and test data. The first epoch loads its batches
inside the loop and the others use a pipeline, to show how long each keeps the model waiting.
"""

import argparse
import functools
import itertools
import time

import jax
import numpy as np
from jax.example_libraries import optimizers, stax
from tqdm import tqdm

import headrace as hr

BATCH = 64


def prepare(image, label):
    image = np.pad(image.astype(np.float32) / np.float32(255), 2)
    return np.expand_dims(image, -1), hr.one_hot(label, 10)


def load_in_the_loop(images, labels):
    """What a pipeline replaces: each batch is made when the model asks for it."""
    order = np.random.default_rng(0).permutation(len(images))
    for start in range(0, len(order), BATCH):
        rows = [prepare(images[i], labels[i]) for i in order[start : start + BATCH]]
        yield tuple(np.stack(column) for column in zip(*rows, strict=True))


def pool(_weights, images, **_):
    """2x2 max pooling."""
    count, height, width, channels = images.shape
    return images.reshape(count, height // 2, 2, width // 2, 2, channels).max((2, 4))


Conv = functools.partial(stax.Conv, W_init=jax.nn.initializers.glorot_normal())
Pool = (lambda _key, shape: (pool((), np.empty(shape)).shape, ()), pool)
initialize, predict = stax.serial(
    *(Conv(6, (5, 5)), stax.Relu, Pool),
    *(Conv(16, (5, 5)), stax.Relu, Pool, stax.Flatten),
    *(stax.Dense(120), stax.Relu, stax.Dense(84), stax.Relu, stax.Dense(10), stax.LogSoftmax),
)
start_adam, apply_adam, weights_of = optimizers.adam(9e-4)


@jax.jit
def train_step(step, state, images, labels):
    def loss(weights):
        return -(predict(weights, images) * labels).sum(-1).mean()

    value, gradients = jax.value_and_grad(loss)(weights_of(state))
    return apply_adam(step, gradients, state), value


@jax.jit
def count_correct(state, images, labels):
    return (predict(weights_of(state), images).argmax(-1) == labels.argmax(-1)).sum()


def accuracy(state, iterator):
    correct = total = 0
    try:
        while True:
            images, labels = iterator.get_next()
            correct, total = correct + count_correct(state, images, labels), total + len(labels)
    except hr.OutOfRangeError:
        return float(correct / total)


def train_epoch(state, steps, batches, bar):
    """Returns the new state, and the share of the time that went on waiting for data."""
    waited = worked = 0.0
    asked = time.perf_counter()
    for index, (images, labels) in enumerate(batches):
        received = time.perf_counter()
        state, loss = train_step(next(steps), state, images, labels)
        bar.set_postfix(loss=f"{loss:.3f}", refresh=False)
        bar.update()
        done = time.perf_counter()
        if index > 0:  # The first step compiles the model.
            waited, worked = waited + received - asked, worked + done - received
        asked = done
    return state, waited / (waited + worked)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two epochs, on a part of the data")
    parser.add_argument("--epochs", type=int, default=10, help="at least 2")
    parser.add_argument("--data", help="a folder of the four IDX files, such as MNIST's")
    args = parser.parse_args()

    (images, labels), test_arrays = hr.datasets.fashion_mnist(args.data)
    count, held_out = (3_200, 320) if args.quick else (len(images) - 5_000, 5_000)
    train_arrays = images[:count], labels[:count]

    def batches(arrays):
        return hr.Dataset.from_tensor_slices(arrays).map(prepare).batch(BATCH)

    train = hr.Dataset.from_tensor_slices(train_arrays).map(prepare).shuffle(seed=1).batch(BATCH)
    validation = batches((images[-held_out:], labels[-held_out:]))
    test = batches(test_arrays).take(5 if args.quick else -1)

    # Iterators are independent, and any number can be alive at once.
    training, scoring = iter(train), iter(validation)
    state = start_adam(jax.jit(lambda key: initialize(key, (1, 32, 32, 1))[1])(jax.random.key(0)))
    steps, waits = itertools.count(), []
    for epoch in range(1, (2 if args.quick else max(2, args.epochs)) + 1):
        training.reset()  # A new pass, in a new order.
        source = load_in_the_loop(*train_arrays) if epoch == 1 else training
        with tqdm(total=len(train), desc=f"epoch {epoch}", unit="batch") as bar:
            state, wait = train_epoch(state, steps, source, bar)
            scoring.reset(validation)  # Pointed at another dataset.
            bar.set_postfix(validation=f"{accuracy(state, scoring):.2%}")
        waits.append(wait)
        scoring.reset(batches((images[:held_out], labels[:held_out])))  # Restarted on new arrays.

    print(f"waiting for data, loading in the loop: {waits[0]:.1%} of the time")
    print(f"waiting for data, with the pipeline:   {np.mean(waits[1:]):.1%} of the time")
    print(f"training accuracy: {accuracy(state, scoring):.2%}")
    print(f"test accuracy: {accuracy(state, iter(test)):.2%}")  # A one-shot iterator.


if __name__ == "__main__":
    main()
