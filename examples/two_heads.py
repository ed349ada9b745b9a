"""A Keras model with a regression head and a class head, from TFRecords.

A CSV manifest names, for each sample, a raw float32 image, a CSV file of 54 numbers and a class.
They are written once as Examples, which are then parsed, batched and fitted as
`(image, (numbers, label))`. Without `--manifest`, the samples are made up.
"""

import argparse
import os
import tempfile
from pathlib import Path

os.environ.setdefault("KERAS_BACKEND", "jax")

import keras
import numpy as np
from keras import layers

import headrace as hr

SHAPE, NUMBERS, CLASSES = (192, 336, 3), 54, 3
FEATURES = {
    "image": hr.io.FixedLenFeature(SHAPE, np.float32),
    "numbers": hr.io.FixedLenFeature([NUMBERS], np.float32),
    "label": hr.io.FixedLenFeature([], np.int64),
}


def make_up_samples(folder, count):
    """Noisy images whose tint gives away their class and their numbers."""
    rng = np.random.default_rng(0)
    mixing, lines = rng.normal(size=(3, NUMBERS)), ["image,numbers,label"]
    for index in range(count):
        tint = rng.uniform(0, 0.4, 3) + 0.6 * np.eye(3)[index % CLASSES]
        (rng.random(SHAPE, np.float32) / 5 + tint).astype(np.float32).tofile(
            folder / f"{index}.raw"
        )
        np.savetxt(folder / f"{index}.csv", [tint @ mixing], delimiter=",")
        lines.append(f"{index}.raw,{index}.csv,{index % CLASSES}")
    (folder / "manifest.csv").write_text("\n".join(lines))
    return folder / "manifest.csv"


def write_records(manifest, path):
    def load(row):
        return {
            "image": hr.io.decode_raw(hr.io.read_file(manifest.parent / row["image"]), np.float32),
            "numbers": np.loadtxt(manifest.parent / row["numbers"], np.float32, delimiter=","),
            "label": row["label"],
        }

    with hr.io.TFRecordWriter(path) as writer:
        for sample in hr.CsvDataset(manifest).map(load):
            writer.write(sample)


def parse(record):
    sample = hr.io.parse_single_example(record, FEATURES)
    return sample["image"], (sample["numbers"], hr.one_hot(sample["label"], CLASSES))


def make_model(widths=(16, 32, 64)):
    x = image = keras.Input(SHAPE)
    for width in widths:
        x = layers.Conv2D(width, 4, strides=4, activation="relu")(x)
    x = layers.Dense(64, activation="relu")(layers.GlobalAveragePooling2D()(x))
    numbers = layers.Dense(NUMBERS, name="numbers")(x)
    label = layers.Dense(CLASSES, activation="softmax", name="label")(x)
    model = keras.Model(image, (numbers, label))
    losses = ("mse", "categorical_crossentropy")
    model.compile(keras.optimizers.Adam(5e-3), losses, metrics=([], ["accuracy"]))
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few samples")
    parser.add_argument("--manifest", type=Path, help="a CSV file of image,numbers,label")
    parser.add_argument("--epochs", type=int, default=5)
    args = parser.parse_args()
    keras.utils.set_random_seed(1)
    count, batch_size = (60, 12) if args.quick else (640, 32)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "samples.tfrecord"
        write_records(args.manifest or make_up_samples(Path(folder), count), path)
        train, validation = hr.TFRecordDataset(path).map(parse).split([0.8, 0.2])
        # Each method returns a new dataset. There is no prefetch to forget: it is always on.
        train = train.shuffle(seed=1).batch(batch_size).repeat(2)
        validation = validation.batch(batch_size)

        model = make_model()
        model.fit(train.to_keras(), validation_data=validation.to_keras(), epochs=args.epochs)

        # One pass collects every array that is wanted.
        rows = [(*model.predict_on_batch(image), *targets) for image, targets in validation]
        found, scores, numbers, labels = map(np.concatenate, zip(*rows, strict=True))
    print(f"variance explained: {1 - np.mean((found - numbers) ** 2) / numbers.var(0).mean():.1%}")
    print(f"validation accuracy: {np.mean(scores.argmax(1) == labels.argmax(1)):.1%}")


if __name__ == "__main__":
    main()
