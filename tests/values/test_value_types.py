"""Between Python steps a value is what was returned, compiled or not, and through every cache."""

import random

import numpy as np
import pytest
from PIL import Image

import headrace as hr

D = hr.Dataset

PLAIN = [
    True,
    3,
    2**63 + 1,
    2.5,
    "a",
    b"a",
    None,
    [],
    [[], []],
    [1, 2],
    [True, False],
    [1.5],
    [1, 2.5],
    [1, True],
    [[1, 2], [3, 4]],
    [[1], [2, 3]],
    [(1, 2), (3, 4)],
    ["a", "b"],
    ["a"] * 20,
    [1, "a", None],
    [{"a": [1]}],
    np.int32(3),
    np.array(3),
    np.arange(3),
    [np.float32(1), 2],
    [np.zeros(2), np.ones(2)],
    [np.zeros(2), 1],
    {"ids": [5, 6], "ok": True},
    (1, [2]),
]


def portrait(value):
    """A value's types and contents, as something that can be compared."""
    if isinstance(value, dict):
        return {key: portrait(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value).__name__, [portrait(item) for item in value]
    if isinstance(value, Image.Image):
        return "image", value.mode, np.asarray(value.convert("RGBA")).tolist()
    if hasattr(value, "dtype"):
        return type(value).__name__, str(value.dtype), np.asarray(value).tolist()
    return type(value).__name__, value


def seen_after(ds):
    """What a Python function receives of each element."""
    seen = []
    list(ds.map(lambda *parts: seen.append(portrait(parts if len(parts) > 1 else parts[0]))))
    return seen


ROUTES = {
    "directly": lambda ds, folder: ds,
    "compiled": lambda ds, folder: ds.map(lambda row: {"x": row["x"]}, native=True),
    "shuffled": lambda ds, folder: ds.filter(lambda row: True).shuffle(2, seed=0),
    "memory": lambda ds, folder: ds.cache(),
    "file": lambda ds, folder: ds.cache(folder, key="k"),
    "processes": lambda ds, folder: ds.map(lambda row: row if id(row) else None, processes=1),
}


def assert_kept(values, route, folder):
    rows = [{"x": value} for value in values]
    ds = ROUTES[route](D.from_source(rows), folder)
    expected = sorted((portrait(row) for row in rows), key=repr)
    for _ in range(2):
        assert sorted(seen_after(ds), key=repr) == expected


@pytest.mark.parametrize("route", ROUTES)
def test_plain_values_keep_their_types(route, tmp_path):
    assert_kept(PLAIN, route, tmp_path)


@pytest.mark.parametrize("route", ROUTES)
def test_images_keep_their_modes(route, tmp_path):
    photo = Image.fromarray(np.random.default_rng(0).integers(256, size=(3, 5, 3), dtype=np.uint8))
    palette = photo.quantize(4)
    palette.info["transparency"] = 1
    images = [palette, *(photo.convert(mode) for mode in ("1", "L", "LA", "CMYK", "I", "F"))]
    assert_kept([photo, *images], route, tmp_path)


@pytest.mark.framework
@pytest.mark.parametrize("route", [route for route in ROUTES if route != "processes"])
def test_tensors_keep_their_frameworks(route, tmp_path):
    import jax.numpy as jnp
    import tensorflow as tf
    import torch
    from torchvision import tv_tensors

    tensors = [torch.arange(6).reshape(2, 3).T, torch.tensor(1.5), [torch.ones(2), 1]]
    tensors += [tf.constant([1, 2]), jnp.arange(3), tv_tensors.Mask(torch.ones(2, 2))]
    assert_kept(tensors, route, tmp_path)


@pytest.mark.framework
def test_boxes_keep_their_canvas_in_a_file(tmp_path):
    from torchvision import tv_tensors

    boxes = tv_tensors.BoundingBoxes([[0, 0, 2, 2]], format="XYWH", canvas_size=(8, 9))
    ds = D.from_source([boxes]).cache(tmp_path, key="k")
    for _ in range(2):
        (found,) = ds
        assert (found.format, found.canvas_size) == (boxes.format, (8, 9))


def test_a_scan_starts_from_its_own_state():
    ds = D.range(3).scan([], lambda state, x: ([*state, int(x)], len(state + [0])))  # noqa: RUF005
    assert list(ds) == [1, 2, 3]


@pytest.mark.parametrize(
    "value",
    [3, True, [], [1, 2], [1, 2.5], [1, True], [(1, 2), (3, 4)], [[1, 2], np.int32([3, 4])],
     [np.float32(1), 2], [np.uint8(1), np.uint8(2)], [np.zeros(2), np.ones(2)], [[], []]],
)  # fmt: skip
def test_the_consumer_receives_numpys_array(value):
    ds = D.from_source([value] * 2)
    assert portrait(ds[0]) == portrait(next(iter(ds))) == portrait(np.array(value)[()])
    assert portrait(next(iter(ds.batch(2)))) == portrait(np.array([value] * 2))
    assert ds.element_spec.dtype == np.array(value).dtype


def test_lists_of_numpy_values_promote_as_numpy_does():
    dtypes = ["?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8"]
    pairs = [
        (a, b) for a in dtypes for b in dtypes if {a[0], b[0]} != {"u", "i"} or "u8" not in (a, b)
    ]
    lists = [[[np.dtype(a).type(1)], [np.dtype(b).type(1)]] for a, b in pairs]
    assert [portrait(x) for x in D.from_source(lists)] == [portrait(np.array(x)) for x in lists]


@pytest.mark.parametrize("native", [True, False])
def test_a_list_of_parts_is_batched_by_position(native):
    source = D.from_tensor_slices((np.ones((4, 3), np.float32), np.arange(4)))
    pair = (lambda x, y: [x, y]) if native else (lambda x, y: id(x) and [x, int(y)])
    for ds in (source.map(pair).batch(4), source.map(pair).padded_batch(4)):
        assert portrait(next(iter(ds))) == portrait([np.ones((4, 3), np.float32), np.arange(4)])
        assert [spec.dtype for spec in ds.element_spec] == [np.float32, np.int64]
        assert [int(y) for _, y in ds.unbatch()] == [0, 1, 2, 3]


def test_any_other_list_is_one_leaf():
    rows = [[{"id": 1}], [{"id": 2}, {"id": 3}], [[1], [2, 3]]]
    (batch,) = D.from_source(rows).batch(3)
    assert (batch.shape, portrait(batch.tolist())) == ((3,), portrait(rows))


def test_sources_that_hold_arrays_give_arrays():
    for ds in (D.from_tensor_slices([[1, 2]]), D.from_tensors([1, 2])):
        assert seen_after(ds) == [portrait(np.array([1, 2]))]
    assert seen_after(D.from_tensor_slices([[1], [2, 3]]))[1] == portrait(np.array([2, 3]))


def test_lists_pad_and_pack():
    ds = D.from_source([[5], [6, 7]]).map(lambda ids: [*ids, 2])
    assert next(iter(ds.padded_batch(2))).tolist() == [[5, 2, 0], [6, 7, 2]]
    assert [row.tolist() for row in next(iter(ds.ragged_batch(2)))] == [[5, 2], [6, 7, 2]]
    assert next(iter(ds.pack(5)))["tokens"].tolist() == [5, 2, 6, 7, 2]


def test_a_list_is_true_unless_it_is_empty():
    ds = D.from_source([[], [0], [0, 0], [None]]).filter(lambda items: items)
    assert len(list(ds)) == 3


@pytest.mark.framework
def test_a_tensor_serves_wherever_an_array_does():
    import torch

    class Own(torch.Tensor):
        pass

    for make in (torch.tensor, lambda x: torch.tensor(x).as_subclass(Own)):
        ds = D.range(1, 5).map(lambda i, make=make: make([int(i)] * int(i)))
        assert len(list(ds.filter(lambda x: x.sum() > 4))) == 2
        assert len(list(ds.take_while(lambda x: x.sum() < 5))) == 2
        assert len(list(ds.unbatch())) == 10
        assert next(iter(ds.padded_batch(4))).shape == (4, 4)
        assert hr.one_hot(make(1), 2).tolist() == [0, 1]
        groups = ds.group_by_window(lambda x: x[0] % 2, lambda _, rows: rows.padded_batch(2), 2)
        assert [batch[:, 0].tolist() for batch in groups] == [[1, 3], [2, 4]]


LIST_STEPS = [
    "ids = [101] + ids + [102]",
    "ids = [7, *ids, n]",
    "ids = ids[:n]",
    "ids = ids[1:] + ids[:1]",
    "ids = ids[::-1]",
    "ids = ids * 2",
    "ids = ids + [0] * (6 - len(ids))",
    "ids = n * [1] + ids",
    "ids.append(n)",
    "ids += [3]",
    "ids.insert(0, 9)",
    "ids.extend(ids)",
    "other = ids; other += [n]",
    "other = ids[:]; other += [n]",
    "ids = list(ids); ids.reverse()",
    "ids = np.array(ids, np.int32).tolist()",
    "ids = (np.array(ids, np.int64) * 2).tolist()",
    "n = sum(ids) % 5",
    "n = max(ids) % 3 if ids else 0",
    "n = ids[n]",
    "n = len(ids) + (3 in ids)",
    "n = ~ok",
    "ok = ok is True and ids != [1]",
    "ok = not ids",
    "ok = isinstance(ids, list) and type(n) is int",
    "x = x * np.float32(2) + n",
    "x = np.array(ids[:1] + [n * 100], np.uint8)",
    "x = [x, n]",
    "x = [n, n + 1]",
    "x = [n, 0.5]",
]
OBJECT_STEPS = [
    "t /= 2",
    "t = t[1:] + n",
    "t = [t, t * 2][ok]",
    "t.clamp_(max=n)",
    "image.putpixel((0, 0), n % 256)",
    "image = image.transpose(0)",
    "image.thumbnail((2, 2))",
]


def random_function(rng, steps):
    names = "ids, n, ok, x, t, image"
    body = "".join(f"    {step}\n" for step in rng.choices(steps, k=rng.randint(1, 3)))
    scope = {"np": np}
    source = f"def step({names}):\n{body}    return {names}\n"
    exec(source, scope)
    scope["step"].__doc__ = body
    return scope["step"]


def outcome(make):
    try:
        return make()
    except Exception as error:
        return type(error).__name__


def compare_with_plain_calls(seed, steps, tensor):
    def rows():
        rng = random.Random(seed)
        return [
            (
                [rng.randrange(5) for _ in range(rng.randrange(5))],
                rng.randrange(4),
                rng.random() < 0.5,
                np.float32(i),
                tensor(i),
                Image.new("L", (3, 4), i),
            )
            for i in range(8)
        ]

    rng = random.Random(seed)
    first, second = random_function(rng, steps), random_function(rng, steps)
    expected = [outcome(lambda row=row: portrait(second(*first(*row)))) for row in rows()]
    ds = D.from_source(rows()).map(first).map(second).map(lambda *row: repr(portrait(row)))
    for _ in range(2):
        elements = iter(ds)
        found = [outcome(elements.__next__) for _ in expected]
        assert found == [x if isinstance(x, str) else repr(x) for x in expected], (
            first.__doc__ + second.__doc__
        )


@pytest.mark.parametrize("seed", range(150))
def test_random_programs_over_lists(seed):
    compare_with_plain_calls(seed, LIST_STEPS, np.int8)


@pytest.mark.framework
@pytest.mark.parametrize("seed", range(30))
def test_random_programs_over_tensors_and_images(seed):
    import torch

    steps = OBJECT_STEPS * 4 + LIST_STEPS
    compare_with_plain_calls(seed, steps, lambda i: torch.arange(4.0) + i)


def test_list_arithmetic_is_native_at_any_length():
    def pad(row):
        ids = [101, *row["ids"][:98]] + [102]  # noqa: RUF005
        return ids + [0] * (100 - len(ids)), [1] * len(ids), sum(ids)

    rows = [{"ids": list(range(n))} for n in range(1, 200)]
    ds = D.from_source(rows).map(pad, native=True)
    assert [[x.tolist() for x in row] for row in ds] == [list(pad(row)) for row in rows]
    assert ds.explain().count("native:") == 1
