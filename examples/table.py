"""A Keras classifier on a pandas frame, with noise that differs for every row of every epoch.

It also shows the other things that a dataset can be made from. See its curves with
`tensorboard --logdir logs`; Keras writes them through TensorFlow.
"""

import argparse

import keras
import numpy as np
import pandas as pd

import headrace as hr


def show(title, dataset):
    print(f"{title}: {next(iter(dataset))}")


def tour():
    a = np.arange(4)
    show("an array", hr.Dataset.from_tensor_slices(a))
    show("a list", hr.Dataset.from_tensor_slices([[1, 2], [3, 4]]))
    show("a dict", hr.Dataset.from_tensor_slices({"a": a, "name": list("wxyz")}))
    numbers = hr.Dataset.from_tensor_slices(a)
    show("zip", hr.Dataset.zip(numbers, numbers.map(lambda a: hr.cast(a < 2, np.float32))))
    show("a generator", hr.Dataset.from_generator(lambda: ((i, (i / 2, [i, -i])) for i in a)))
    try:
        hr.Dataset.from_tensor_slices(pd.DataFrame({"age": [31, "unknown"]}))
    except hr.DataError as error:
        print(f"a column of mixed types: {error}")


def make_frame(count):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(count, 3)), columns=["width", "height", "weight"])
    return frame.assign(size=np.hypot(frame["width"], frame["height"]) + 1)


def to_pair(row):
    features = np.stack([row["width"], row["height"], row["weight"]]).astype(np.float32)
    return features, hr.cast(row["size"] < 2, np.float32)


def add_noise(x, y):
    x += np.random.uniform(0, 0.01)  # Drawn anew at each call, into a copy of the row.
    return x, y


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a small table")
    parser.add_argument("--logs", default="logs")
    args = parser.parse_args()
    keras.utils.set_random_seed(1)
    tour()

    frame = make_frame(2_000 if args.quick else 50_000)
    rows = hr.Dataset.from_tensor_slices(frame).map(to_pair)
    train, validation, test = rows.split([0.7, 0.15, 0.15])
    noisy = train.map(add_noise)
    noise = {float(a[0][0] - b[0][0]) for a, b in zip(noisy.take(100), train, strict=False)}
    print(f"different amounts of noise in 100 rows: {len(noise)}")

    hidden = keras.layers.Dense(32, activation="relu")
    model = keras.Sequential([hidden, keras.layers.Dense(1, activation="sigmoid")])
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    model.fit(
        noisy.shuffle().batch(32).to_keras(),
        validation_data=validation.batch(32).to_keras(),
        epochs=4,
        callbacks=[keras.callbacks.TensorBoard(args.logs)],
    )
    print(f"test accuracy: {model.evaluate(test.batch(32).to_keras(), verbose=0)[1]:.1%}")


if __name__ == "__main__":
    main()
