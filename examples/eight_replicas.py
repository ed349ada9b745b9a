"""A CNN on Fashion-MNIST with Keras, data-parallel over eight JAX devices, as on a TPU.

There is no `steps_per_epoch` to work out, and no batch has to divide by eight. Without
accelerators, the CPU stands in for the eight.
"""

import argparse
import os

os.environ["KERAS_BACKEND"] = "jax"
os.environ.setdefault("JAX_NUM_CPU_DEVICES", "8")

import keras
import numpy as np
from keras import layers

import headrace as hr


def prepare(image, label):
    return np.expand_dims(image, -1).astype(np.float32) / np.float32(255), label


def make_model(widths, momentum):
    model = keras.Sequential([keras.Input((28, 28, 1))])
    for width in widths:
        model.add(layers.BatchNormalization(momentum=momentum))
        model.add(layers.Conv2D(width, 5, padding="same", activation="elu"))
        model.add(layers.MaxPooling2D())
        model.add(layers.Dropout(0.25))
    model.add(layers.Flatten())
    model.add(layers.Dense(256, activation="elu"))
    model.add(layers.Dropout(0.5))
    model.add(layers.Dense(10, activation="softmax"))
    model.compile(keras.optimizers.Adam(1e-3), "sparse_categorical_crossentropy", metrics=["acc"])
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small model, on a part of the data")
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--checkpoints", help="a folder to save to, and to resume from")
    args = parser.parse_args()
    keras.utils.set_random_seed(1)
    shape = ((4, 8), 0.8) if args.quick else ((64, 128, 256), 0.99)

    (images, labels), test = hr.datasets.fashion_mnist()
    everything = hr.Dataset.from_tensor_slices((images, labels))
    train, validation = everything.split([50_000, 10_000], stratify=labels)
    test = hr.Dataset.from_tensor_slices(test).take(9_999)
    if args.quick:
        train, validation, test = train.take(3_200), validation.take(256), test.take(271)
    train = train.map(prepare).shuffle(seed=1).batch(128).to_keras()
    validation, test = (x.map(prepare).batch(128).to_keras() for x in (validation, test))

    saving = [train.checkpoint(args.checkpoints, every=50)] if args.checkpoints else []
    with keras.distribution.DataParallel().scope():
        model = make_model(*shape)
        model.fit(
            train,
            validation_data=validation,
            epochs=1 if args.quick else args.epochs,
            callbacks=saving,
        )
        loss, accuracy = model.evaluate(test, verbose=0)
    count = len(keras.distribution.list_devices())
    print(f"on {count} devices: test loss {loss:.5f}, accuracy {accuracy:.2%}")

    alone = make_model(*shape)
    alone.set_weights(model.get_weights())
    loss, accuracy = alone.evaluate(test, verbose=0)
    print(f"on one device: test loss {loss:.5f}, accuracy {accuracy:.2%}")


if __name__ == "__main__":
    main()
