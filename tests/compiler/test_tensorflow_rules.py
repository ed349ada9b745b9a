"""TensorFlow's own functions in `map` run natively, and give what tf.data gives."""

import numpy as np
import pytest

import headrace as hr
from compiler_support import how_it_ran, is_native
from images import encoded, photo

pytestmark = pytest.mark.framework
tf = pytest.importorskip("tensorflow")

RNG = np.random.default_rng(0)
IMAGES = np.stack([photo(20, 28, seed=seed) for seed in range(4)])
LABELS = np.arange(4)
MEAN = tf.constant([0.4, 0.5, 0.6])
CLASSES = np.array(["cat", "dog"])


def compare(rows, function, tolerance=1e-5):
    ours = hr.Dataset.from_tensor_slices(rows).map(function, num_parallel_calls=tf.data.AUTOTUNE)
    theirs = tf.data.Dataset.from_tensor_slices(rows).map(function).as_numpy_iterator()
    for found, expected in zip(ours, theirs, strict=True):
        for a, b in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
            a, b = np.asarray(a), np.asarray(b)
            assert (a.dtype, a.shape) == (b.dtype, b.shape)
            if a.dtype.kind in "fiu":
                np.testing.assert_allclose(a.astype(float), b, 1e-5, tolerance)
            else:
                assert a.tolist() == b.tolist()
    assert is_native(ours), how_it_ran(ours)


def floats(x):
    return tf.cast(x, tf.float32)


def with_shape(x, y):
    x.set_shape([20, None, 3])
    x = floats(x)
    x.set_shape((None, None, 3))
    height, width = x.shape[:2]
    return tf.reshape(x, [height * width, x.shape[-1]]), tf.zeros(x.shape), x.shape.rank


def branching(x, y):
    if tf.equal(y % 2, 0):
        x = tf.image.flip_left_right(x)
    return x


ON_IMAGES = {
    "scale": lambda x, y: (floats(x) / 255.0 - MEAN, tf.one_hot(y, 10)),
    "integers divide": lambda x, y: (tf.identity(x) / 255, tf.cast(y, tf.int32) / 2),
    "operators": lambda x, y: (1 - floats(x) ** 2 // 7, -floats(y), tf.identity(y) > 1),
    "smoothed": lambda x, y: tf.one_hot(y, 4, on_value=0.9, off_value=0.1),
    "shapes": lambda x, y: tf.squeeze(tf.expand_dims(tf.transpose(x, [2, 0, 1]), 0)),
    "sizes": lambda x, y: (tf.shape(x), tf.size(x), tf.reshape(x, [tf.shape(x)[0], -1])),
    "index": lambda x, y: floats(x)[2:-2, ::-1, 0, tf.newaxis],
    "join": lambda x, y: (tf.concat([x, x], -1), tf.stack([floats(y), 1]), tf.tile(x, [1, 2, 1])),
    "parts": lambda x, y: (*tf.split(x, 3, -1), *tf.unstack(x, axis=2)),
    "pad": lambda x, y: [tf.pad(x, [[1, 2], [3, 0], [0, 0]], m) for m in ("CONSTANT", "REFLECT")][
        1
    ],
    "pick": lambda x, y: (tf.gather(MEAN, y % 3), tf.slice(x, [1, 2, 0], [3, -1, 1])),
    "reduce": lambda x, y: (tf.reduce_mean(floats(x), [0, 1]), tf.reduce_max(x), tf.argmax(x)),
    "choose": lambda x, y: tf.where(floats(x) > 99, 1.0, tf.clip_by_value(floats(x), 5, 50)),
    "math": lambda x, y: tf.maximum(tf.sqrt(floats(x)), tf.math.log(floats(y) + 1)),
    "fill": lambda x, y: (tf.ones_like(x), tf.fill([2], y), tf.ensure_shape(x, [20, 28, 3])),
    "set_shape": lambda x, y: with_shape(x, y)[:2],
    "branch": branching,
    "convert": lambda x, y: tf.image.convert_image_dtype(x, tf.float32),
    "flip": lambda x, y: tf.image.rot90(tf.image.flip_up_down(tf.image.transpose(x)), 3),
    "crop": lambda x, y: tf.image.central_crop(tf.image.crop_to_bounding_box(x, 1, 2, 17, 19), 0.6),
    "fit": lambda x, y: tf.image.resize_with_crop_or_pad(x, 25, 17),
    "nearest": lambda x, y: tf.image.resize(x, [9, 37], tf.image.ResizeMethod.NEAREST_NEIGHBOR),
    "standard": lambda x, y: tf.image.per_image_standardization(x),
}
WITHIN_A_LEVEL = {
    "resize": lambda x, y: tf.image.resize(x, (11, 40)),
    "antialias": lambda x, y: tf.image.resize(x, (7, 9), antialias=True),
    "keep ratio": lambda x, y: tf.image.resize(x, (15, 15), preserve_aspect_ratio=True),
    "letterbox": lambda x, y: tf.image.resize_with_pad(x, 16, 16),
    "grey": lambda x, y: tf.image.rgb_to_grayscale(x),
    "brightness": lambda x, y: tf.image.adjust_brightness(x, 0.1),
    "contrast": lambda x, y: tf.image.adjust_contrast(floats(x), 1.5),
    "saturation": lambda x, y: tf.image.adjust_saturation(floats(x) / 255, 0.5),
    "hue": lambda x, y: tf.image.adjust_hue(floats(x) / 255, 0.1),
}


@pytest.mark.parametrize("name", ON_IMAGES)
def test_arrays(name):
    compare((IMAGES, LABELS), ON_IMAGES[name], 1e-4)


@pytest.mark.parametrize("name", WITHIN_A_LEVEL)
def test_resampling_and_colour(name):
    compare((IMAGES, LABELS), WITHIN_A_LEVEL[name], 1e-3 if name in ("saturation", "hue") else 1)


ON_TEXT = {
    "label": lambda s: tf.argmax(tf.strings.split(s, "/")[-2] == CLASSES),
    "is": lambda s: tf.strings.split(s, "/")[1] == "cat",
    "number": lambda s: tf.strings.to_number(tf.strings.split(s, "/")[-1], tf.int32),
    "hash": lambda s: tf.strings.to_hash_bucket_fast(s, 97),
    "join": lambda s: tf.strings.join([tf.strings.upper(s), "x"], separator="-"),
    "part": lambda s: (tf.strings.length(tf.strings.strip(s)), tf.strings.substr(s, 2, 3)),
    "csv": lambda s: tuple(tf.io.decode_csv(s, ["", "", 0], field_delim="/")),
}


@pytest.mark.parametrize("name", ON_TEXT)
def test_strings(name):
    compare(["a/cat/1", "b/dog/22", "c/cat/333"], ON_TEXT[name])


def test_examples():
    features = {
        "pixels": tf.io.FixedLenFeature([], tf.string),
        "label": tf.io.FixedLenFeature([], tf.int64),
        "tags": tf.io.VarLenFeature(tf.int64),
    }

    def parse(record):
        example = tf.io.parse_single_example(record, features)
        pixels = tf.reshape(tf.io.decode_raw(example["pixels"], tf.uint8), [20, 28, 3])
        return pixels, tf.cast(example["label"], tf.int32), tf.sparse.to_dense(example["tags"])

    rows = zip(IMAGES, LABELS, strict=True)
    examples = [{"pixels": x.tobytes(), "label": y, "tags": np.arange(y + 1)} for x, y in rows]
    compare([hr.io.encode_example(example) for example in examples], parse)


def test_features_that_the_function_describes():
    def parse(record):
        features = {
            "label": tf.io.FixedLenFeature(shape=[], dtype=tf.int64),
            "weight": tf.io.FixedLenFeature([2], tf.float32, default_value=[0.5, 1.0]),
            "steps": tf.io.FixedLenSequenceFeature([], tf.int64, allow_missing=True),
            "tags": tf.io.VarLenFeature(tf.int64),
        }
        found = tf.io.parse_single_example(record, features)
        return found["label"], found["weight"], found["steps"], tf.sparse.to_dense(found["tags"])

    examples = [{"label": y, "steps": np.arange(y + 2), "tags": np.arange(y + 1)} for y in LABELS]
    compare([hr.io.encode_example(example) for example in examples], parse)


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_files_stay_lazy_from_one_map_to_the_next(kind, tmp_path):
    paths = [str(tmp_path / f"{i}.image") for i in range(len(IMAGES))]
    for path, image in zip(paths, IMAGES, strict=True):
        with open(path, "wb") as file:
            file.write(encoded(image, kind))

    def load(path):
        return tf.io.decode_image(tf.io.read_file(path), channels=3, expand_animations=False)

    compare(paths, load, 0 if kind == "PNG" else 6)
    ds = hr.Dataset.from_tensor_slices(paths).map(load).map(lambda x: x[2:] / 255, native=True)
    assert next(iter(ds.batch(4))).dtype == np.float32


def test_draws_are_new_in_each_epoch_and_resume():
    def augment(x, y):
        x = tf.image.random_crop(tf.image.random_flip_left_right(x), [8, 8, 3])
        x = tf.image.random_brightness(floats(x), 0.2) + tf.random.normal([8, 8, 1], stddev=0.1)
        return x, tf.random.uniform([], 0, 1000, tf.int32), tf.random.uniform([2], -1, 1)

    def make():
        return hr.Dataset.from_tensor_slices((IMAGES, LABELS)).map(augment, seed=1, native=True)

    ds = make().batch(4)
    (first,), (second,), (again,) = ds, ds, make().batch(4)
    assert [(x.dtype, x.shape[1:]) for x in first] == [("f4", (8, 8, 3)), ("i4", ()), ("f4", (2,))]
    assert not any(map(np.array_equal, first, second))
    assert all(map(np.array_equal, first, again))
    assert is_native(make())


@pytest.mark.parametrize("finish", [tf.sort, lambda x: tf.where(x > 0.5)])
def test_a_cache_does_not_freeze_tensorflows_draws_in_python(finish):
    ds = hr.Dataset.range(2).map(lambda x: finish(tf.random.uniform([2])))
    with pytest.raises(hr.Error, match="freeze"):
        list(ds.cache())


def test_what_has_no_rule_is_left_to_tensorflow():
    def unusual(x):
        x.set_shape([3])
        return tf.sort(x, direction="DESCENDING")

    ds = hr.Dataset.from_tensor_slices([[1, 3, 2]]).map(unusual)
    assert next(iter(ds.batch(1))).tolist() == [[3, 2, 1]]
    assert "sort" in how_it_ran(ds)[0]
    with pytest.raises(tf.errors.InvalidArgumentError):
        list(hr.Dataset.range(2).map(lambda x: tf.reshape(tf.ones_like(x), [2])))


def test_string_tensors_pad():
    ds = hr.Dataset.from_tensor_slices(["a b", "c"])
    for split in (
        tf.strings.split,
        lambda s: tf.strings.regex_replace(tf.strings.split(s), "z", ""),
    ):
        assert next(iter(ds.map(split).padded_batch(2))).tolist() == [[b"a", b"b"], [b"c", b""]]
