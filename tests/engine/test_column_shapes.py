"""Strings, lists, dictionaries and nulls held in columns give what plain rows give."""

import hashlib
import itertools

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from compiler_support import assert_same, is_native

D = hr.Dataset
WORDS = ["", "a", "bb", "é c", "Dog", "12", "x y z"]
ROWS = 600


@pytest.fixture(scope="module", params=[0, 1])
def table(request, tmp_path_factory):
    rng = np.random.default_rng(request.param)

    def some(make, nulls=0.0):
        return [None if rng.random() < nulls else make() for _ in range(ROWS)]

    def word():
        return WORDS[rng.integers(len(WORDS))]

    lengths = rng.integers(0, 6, ROWS)
    columns = {
        "n": np.arange(ROWS),
        "word": some(word),
        "digits": some(lambda: str(rng.integers(30))),
        "blob": some(lambda: word().encode()),
        "ids": [rng.integers(-99, 99, n).tolist() for n in lengths],
        "weights": [rng.random(n).tolist() for n in lengths],
        "long": some(lambda: rng.integers(9, size=rng.integers(1, 5)).tolist()),
        "tags": some(lambda: [word() for _ in range(rng.integers(4))]),
        "score": pa.array(some(rng.random, 0.3), pa.float32()),
        "sparse": pa.array(some(rng.random, 0.98), pa.float64()),
        "age": some(lambda: int(rng.integers(90)), 0.2),
        "note": some(word, 0.3),
        "history": some(lambda: rng.integers(9, size=rng.integers(3)).tolist(), 0.2),
        "gaps": some(lambda: [None if rng.random() < 0.3 else rng.random() for _ in range(3)]),
    }
    path = tmp_path_factory.mktemp("shapes") / "table.parquet"
    pq.write_table(pa.table(columns), path, row_group_size=250, use_dictionary=request.param == 0)
    return lambda *names: hr.ParquetDataset(path, columns=list(names) or None)


def same(found, expected):
    if isinstance(expected, np.ndarray) and expected.dtype == object:
        assert (found.dtype, found.shape) == (object, expected.shape)
        found, expected = list(found.flat), list(expected.flat)
    elif isinstance(expected, dict):
        assert list(found) == list(expected)
        found, expected = list(found.values()), list(expected.values())
    elif not isinstance(expected, list | tuple):
        return assert_same(found, expected)
    for pair in zip(found, expected, strict=True):
        same(*pair)


def check(make):
    """Asserts that the pipeline gives the same with and without optimizations, and returns that."""
    found = list(make())
    same(found, list(make().with_options(hr.Options(optimize=False))))
    assert found
    return found


FUNCTIONS = {
    "arithmetic": lambda r: (r["ids"] % 7 * 2 - r["n"], r["ids"] // -5),
    "two lists": lambda r: np.where(r["ids"] > 0, r["weights"], 0.5),
    "slices": lambda r: (r["ids"][:2], r["ids"][-3:], r["ids"][1:-1], r["ids"][::-1]),
    "computed slice": lambda r: r["ids"][r["n"] % 3 :],
    "items": lambda r: (r["long"][0], r["long"][-1]),
    "length": lambda r: (len(r["ids"]), r["ids"].size, len(r["tags"])),
    "joins": lambda r: np.concatenate([[101], r["ids"], r["long"], [r["n"]]]),
    "append": lambda r: np.append(r["ids"], 2),
    "totals": lambda r: (r["ids"].sum(), r["weights"].sum(), r["long"].max(), r["ids"].cumsum()),
    "reshapes": lambda r: (np.pad(r["ids"], (1, 2)), np.stack([r["ids"]] * 2, 1)[:3] + 1),
    "ones": lambda r: np.ones_like(r["ids"]),
    "gather": lambda r: np.arange(10.0)[r["long"]],
    "mask": lambda r: r["ids"][r["ids"] > 0],
    "hashes": lambda r: [hr.text.hash_bucket(r[name], 50) for name in ("word", "blob", "digits")],
    "hashed lists": lambda r: (hr.text.hash_bucket(r["tags"], 9), hr.text.hash_bucket(r["ids"], 9)),
    "lookup": lambda r: hr.text.lookup(r["word"], WORDS[:4], num_oov_buckets=3),
    "dict": lambda r: {"a": 1, "Dog": 2}.get(r["word"], 0),
    "numbers": lambda r: (hr.text.to_number(r["digits"]), int(r["digits"])),
    "split": lambda r: (hr.text.split(r["word"])[:2], hr.text.split(r["blob"], " ")[0]),
    "methods": lambda r: hr.text.hash_bucket(r["digits"].replace("1", "one") + "!", 11),
    "equal": lambda r: (r["word"] == "a", r["tags"] == "a"),
    "buckets": lambda r: (np.digitize(r["ids"], [-9, 0, 9]), np.digitize(r["n"], [50, 5], True)),
    "nulls": lambda r: (0 if r["age"] is None else r["age"] + 1, r["score"]),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function_of_columns_gives_what_python_gives_row_by_row(table, name):
    function = FUNCTIONS[name]
    nullable = ("age", "score") if name == "nulls" else ()
    source = table("n", "word", "digits", "blob", "ids", "weights", "long", "tags", *nullable)
    mapped = source.map(function)
    expected = [hr._native.as_received(function(row)) for row in source]
    for _ in range(2):
        same(list(mapped), expected)
    assert is_native(mapped), mapped.explain()


def test_a_bad_entry_of_a_dictionary_fails_only_its_own_rows(table):
    known = table("word").map(lambda row: hr.text.lookup(row["word"], WORDS[:5]))
    expected = [WORDS.index(row["word"]) for row in table("word") if row["word"] in WORDS[:5]]
    assert list(known.ignore_errors()) == expected


def stream(dataset):
    return dataset.map(lambda row: row).enumerate().filter(lambda i, row: i >= 0)


STEPS = {
    "filter": lambda ds: ds.filter(lambda row: row["n"] % 3 > 0),
    "shuffle": lambda ds: ds.shuffle(seed=1),
    "buffer": lambda ds: stream(ds).take_while(lambda *_: True).shuffle(100, seed=1),
    "ragged": lambda ds: ds.map(lambda r: (r["n"], r["ids"], r["tags"], r["score"])).ragged_batch(
        7
    ),
    "padded": lambda ds: ds.map(lambda r: (r["word"], r["ids"], r["tags"])).padded_batch(50),
    "fixed": lambda ds: ds.map(lambda r: (r["ids"], r["score"])).padded_batch(50, ([9], []), -1),
    "unbatch": lambda ds: ds.map(lambda r: (r["ids"], r["weights"])).unbatch(),
    "words": lambda ds: ds.map(lambda r: r["tags"]).unbatch().batch(9),
    "pack": lambda ds: ds.map(lambda r: {"a": r["ids"], "b": r["weights"]}).pack(8),
    "split": lambda ds: ds.map(lambda r: r["ids"]).pack(4, split=True),
    "by key": lambda ds: ds.map(lambda r: {"a": r["ids"], "b": r["long"]}).pack({"a": 7, "b": 9}),
    "cache": lambda ds: ds.cache().repeat(2),
}


@pytest.mark.parametrize("name", STEPS)
def test_steps_on_offsets_give_what_they_give_on_rows(table, name):
    names = ("n", "word", "ids", "weights", "long", "tags", "score")
    check(lambda: STEPS[name](table(*names)))


def test_padding_puts_each_list_at_the_start_of_its_row(table):
    rows = [row["ids"].tolist() for row in table("ids")]
    (batch,) = table("ids").padded_batch(ROWS, {"ids": [6]}, 7)
    assert batch["ids"].tolist() == [row + [7] * (6 - len(row)) for row in rows]
    with pytest.raises(hr.DataError, match=r"\['ids'\].*more than the padded length 2"):
        list(table("ids").padded_batch(ROWS, {"ids": [2]}))


@pytest.mark.parametrize("size", [1, 7, ROWS])
@pytest.mark.parametrize("step", ["batch", "padded_batch"])
def test_null_floats_become_nan_in_a_batch(table, size, step):
    names = ("score", "sparse", "gaps", "note")
    rows = list(table(*names))
    assert {row["score"] is None for row in rows} == {True, False}
    batches = check(lambda: getattr(table(*names), step)(size))
    for name, dtype in [("score", np.float32), ("sparse", np.float64), ("gaps", np.float64)]:
        found = np.concatenate([batch[name] for batch in batches])
        expected = [row[name].tolist() if name == "gaps" else row[name] for row in rows]
        assert_same(found, np.array(expected, dtype))
    assert [x for batch in batches for x in batch["note"]] == [row["note"] for row in rows]


def test_none_from_a_function_becomes_nan_beside_floats():
    rows = D.from_source([None, None, np.float32(1.5), None] * 50).map(lambda x: {"x": x})
    for batch in rows.batch(100):
        assert_same(batch["x"], np.float32([np.nan, np.nan, 1.5, np.nan] * 25))


@pytest.mark.parametrize("name", ["age", "history"])
@pytest.mark.parametrize("step", ["batch", "padded_batch"])
@pytest.mark.parametrize("optimize", [True, False])
def test_other_nulls_in_a_batch_are_an_error_with_a_remedy(table, name, step, optimize):
    first = next(at for at, row in enumerate(table(name)) if row[name] is None)
    batches = getattr(table(name), step)(ROWS).with_options(hr.Options(optimize=optimize))
    with pytest.raises(hr.DataError, match=rf"\['{name}'\] is None.*record_defaults") as caught:
        list(batches)
    assert f"record {first}" in str(caught.value)


def test_an_empty_list_takes_the_type_of_its_neighbours():
    for rows in itertools.permutations([[[1, 2]], [], [[3, 4], [5, 6]]]):
        (batch,) = D.from_source(rows).padded_batch(3)
        assert batch.dtype == np.int64
        assert batch.tolist() == [row + [[0, 0]] * (2 - len(row)) for row in rows]
    (batch,) = D.from_source([[], ["a"]]).padded_batch(2)
    assert batch.tolist() == [[""], ["a"]]
    rows = D.from_source([{"a": [1], "b": []}, {"a": [2], "b": [3]}]).pack({"a": 2, "b": 2})
    assert_same(next(iter(rows))["b"], np.array([3, 0]))


@pytest.mark.parametrize("width", [1, 1500, 5000])
def test_a_buffer_gives_one_order_however_its_rows_are_held(width):
    """Narrow rows stay in columns, wider ones are compacted, and the widest are held alone."""
    rows = np.repeat(np.arange(6000, dtype=np.int16)[:, None], width, 1)
    source = D.from_tensor_slices(rows).batch(60).map(lambda batch: batch).unbatch()
    shuffled = source.shuffle(1000, seed=3)
    order = np.array([row[-1] for row in shuffled], np.int16)
    assert hashlib.sha1(order.tobytes()).hexdigest()[:12] == "a7fae80762cd"
    shuffled.set_epoch(0)
    iterator = iter(shuffled)
    list(itertools.islice(iterator, 4321))
    resumed = iter(shuffled)
    resumed.load_state_dict(iterator.state_dict())
    assert [row[0] for row in resumed] == order[4321:].tolist()


def test_a_state_of_version_1_resumes_ragged_batches():
    state = {
        "format": 1,
        "pipeline": "d00b7695865229a1",
        "data": "1f203db6132eab92",
        "seeds": ["1e70bbfca8208107", "1ec59437aed82a9c"],
        "epoch": 0,
        "position": 1,
    }
    iterator = iter(D.range(6).map(lambda n: (n, np.arange(n))).ragged_batch(2))
    iterator.load_state_dict(state)
    numbers, arrays = next(iterator)
    assert numbers.tolist() == [2, 3] and [x.tolist() for x in arrays] == [[0, 1], [0, 1, 2]]


def test_a_vocabulary_that_changes_between_passes_is_loaded_again(table, tmp_path):
    path = tmp_path / "words.txt"
    ids = table("word").map(lambda row: hr.text.lookup(row["word"], str(path), default=-1))
    for words in (["a"], ["bb", "a"]):
        path.write_text("\n".join(words))
        rows = [row["word"] for row in table("word")]
        assert list(ids) == [words.index(word) if word in words else -1 for word in rows]
