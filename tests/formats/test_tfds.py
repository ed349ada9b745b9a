"""Prepared TFDS folders. They are written here by hand, as TFDS lays them out."""

# ruff: noqa: F811

import io
import json
import zlib

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from servers import bucket, s3_servers  # noqa: F401


def tensor(shape, dtype, **more):
    return {"tensor": {"shape": {"dimensions": list(map(str, shape))}, "dtype": dtype, **more}}


def group(**features):
    return {"featuresDict": {"features": features}}


def sequence(feature):
    return {"sequence": {"feature": feature, "length": "-1"}}


def picture(shape, dtype="uint8"):
    return {"image": tensor(shape, dtype)["tensor"]}


def png(array):
    file = io.BytesIO()
    Image.fromarray(array).save(file, "PNG")
    return file.getvalue()


def prepare(folder, features, splits, **info):
    folder.mkdir(parents=True, exist_ok=True)
    info |= {"name": "toy", "splits": []}
    for split, shards in splits.items():
        info["splits"].append({"name": split, "shardLengths": [str(len(one)) for one in shards]})
        for number, examples in enumerate(shards):
            name = f"toy-{split}.tfrecord-{number:05}-of-{len(shards):05}"
            with hr.io.TFRecordWriter(folder / name) as writer:
                for example in examples:
                    writer.write(example)
    (folder / "dataset_info.json").write_text(json.dumps(info))
    (folder / "features.json").write_text(json.dumps(features))


def prepare_numbers(folder):
    train = [[{"n": n} for n in range(*bounds)] for bounds in [(0, 7), (7, 7), (7, 20), (20, 30)]]
    prepare(folder, group(n=tensor([], "int32")), {"train": train, "test": [[{"n": 99}]]})


SLICES = {
    "train": range(30),
    "train[:50%]": range(15),
    "train[15%:25%]": range(4, 8),
    "train[-10%:]": range(27, 30),
    "train[5:22]": range(5, 22),
    "train[:0]": [],
    "train[2shard]": range(7, 20),
    "train[2shard:]": range(7, 30),
    "test + train[-2:]": [99, 28, 29],
    "all": [*range(30), 99],
}


@pytest.mark.parametrize("index", [None, False])
def test_split_slices(tmp_path, index):
    prepare_numbers(tmp_path / "toy/1.0.0")
    for split, numbers in SLICES.items():
        dataset = hr.TfdsDataset(tmp_path / "toy", split, index=index).map(lambda x: x["n"])
        assert len(dataset) == len(numbers)
        assert list(dataset) == list(numbers)
        assert list(dataset.skip(9)) == list(numbers)[9:]
        assert sorted(dataset.shuffle(4)) == sorted(numbers)
    for split in [
        "valid",
        "train[:101%]",
        "train[9:3]",
        "train[:31]",
        "train[1%:2shard]",
        "train[",
    ]:
        with pytest.raises(ValueError, match="TfdsDataset"):
            hr.TfdsDataset(tmp_path, split)


def test_in_a_bucket(bucket):
    prepare_numbers(bucket.folder / "toy")
    dataset = hr.TfdsDataset(f"{bucket.gs}/toy/", "train[5:22]")
    assert len(dataset) == 17
    assert [example["n"] for example in dataset] == list(range(5, 22))


def test_a_short_file_is_an_error(tmp_path):
    prepare_numbers(tmp_path)
    with hr.io.TFRecordWriter(tmp_path / "toy-train.tfrecord-00002-of-00004") as writer:
        writer.write({"n": 7})
    for index in [None, False]:
        dataset = hr.TfdsDataset(tmp_path, "train", index=index)
        for passing in [dataset, dataset.shuffle(3), dataset.skip(10)]:
            with pytest.raises(hr.DataError, match=r"00002-of-00004.*fewer records"):
                list(passing)


def test_every_kind_of_feature(tmp_path):
    pixels = np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    depth, grid = np.float32([[[0.5], [-2]]]), np.arange(6, dtype=np.int16).reshape(2, 3)
    features = group(
        image=picture([-1, -1, 3]),
        wide=picture([1, 1, 1], "uint16"),
        depth=picture([1, 2, 1], "float32"),
        video={"video": tensor([-1, 2, 4, 3], "uint8")["tensor"]},
        label={"classLabel": {"numClasses": "3"}},
        objects=sequence(group(box={"boundingBox": {}}, crowd=tensor([], "bool"))),
        words=sequence(sequence({"text": {}})),
        pair={"translation": {"languages": ["de", "en"]}},
        sound={"audio": tensor([-1], "int64")["tensor"]},
        raw=tensor([2, -1], "int16", encoding="bytes"),
        packed=tensor([-1, -1], "int16", encoding="zlib"),
    )
    stored = {
        "image": png(pixels),
        "wide": png(np.uint16([[300]])),
        "depth": png(depth.view(np.uint8)),
        "video": [png(pixels), png(pixels + 1)],
        "label": 2,
        "objects/box": [0, 0, 0.5, 1] * 2,
        "objects/crowd": [1, 0],
        "words/ragged_flat_values": ["a", "b", "c"],
        "words/ragged_row_lengths_0": [2, 0, 1],
        "pair/de": "ja",
        "pair/en": "yes",
        "sound": [-5, 5],
        "raw": grid.tobytes(),
        "packed/shape": [2, 3],
        "packed/value": zlib.compress(grid.tobytes()),
    }
    keys = {"tuple": {"items": [{"featureKey": "image"}, {"featureKey": "label"}]}}
    prepare(tmp_path, features, {"train": [[stored]]}, supervisedKeys=keys)
    (found,) = hr.TfdsDataset(tmp_path, "train")
    assert [list(words) for words in found.pop("words")] == [[b"a", b"b"], [], [b"c"]]
    assert found.pop("pair") == {"de": b"ja", "en": b"yes"}
    found |= found.pop("objects")
    expected = {
        "image": pixels,
        "wide": np.uint16([[[300]]]),
        "depth": depth,
        "video": np.stack([pixels, pixels + 1]),
        "label": np.int64(2),
        "box": np.float32([[0, 0, 0.5, 1]] * 2),
        "crowd": np.array([True, False]),
        "sound": np.int64([-5, 5]),
        "raw": grid,
        "packed": grid,
    }
    assert found.keys() == expected.keys()
    for name, array in expected.items():
        np.testing.assert_array_equal(found[name], array, name, strict=True)
    supervised = hr.TfdsDataset(tmp_path, "train", as_supervised=True)
    np.testing.assert_equal(list(supervised), [(pixels, 2)])
    assert "Python" not in supervised.explain()
    assert list(hr.TfdsDataset(tmp_path, "train", True, decode=False)) == [(png(pixels), 2)]


def test_older_folders_and_unknown_features(tmp_path):
    def old(name, **content):
        return {"type": f"tensorflow_datasets.core.features.{name}", "content": content}

    steps = old("Sequence", feature=old("Tensor", shape=[2], dtype="float32"), length=None)
    features = old("FeaturesDict", steps=steps, label=old("ClassLabel", num_classes=2))
    keys = {"input": "steps", "output": "label"}
    prepare(tmp_path, features, {"a": [[{"steps": [1.0, 2.0], "label": 1}]]}, supervisedKeys=keys)
    np.testing.assert_equal(list(hr.TfdsDataset(tmp_path, "a", True)), [([[1, 2]], 1)])
    prepare(tmp_path, group(mesh={"pythonClassName": "my.Mesh", "jsonFeature": {}}), {"a": [[]]})
    with pytest.raises(hr.DataError, match="'mesh' is a Mesh"):
        hr.TfdsDataset(tmp_path, "a")


def test_a_real_folder(samples):
    folder = samples / "corpus/tfds/c4"
    for split, count in [("train", 1000), ("validation", 200)]:
        records = hr.TFRecordDataset(folder / f"en/3.0.1/*-{split}.*")
        texts = [{"text": hr.io.parse_single_example(record)["text"][0]} for record in records]
        assert len(texts) == count
        assert list(hr.TfdsDataset(folder, split)) == texts
