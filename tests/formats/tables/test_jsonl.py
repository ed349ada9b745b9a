import gzip
import json
import random

import numpy as np
import pytest

import headrace as hr


@pytest.fixture
def write(tmp_path):
    def write(text, name="rows.jsonl"):
        if isinstance(text, list):
            text = "".join(json.dumps(row) + "\n" for row in text)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return tmp_path / name

    return write


def plain(value):
    if isinstance(value, dict):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, np.ndarray):
        return [plain(item) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def rows(*args, **kwargs):
    return [plain(row) for row in hr.JsonLinesDataset(*args, **kwargs)]


def test_batches_are_typed_arrays(write):
    path = write(
        [
            {"id": 2**63, "x": 1, "ok": True, "box": [[1, 2], [3, 4]], "meta": {"tag": "007"}},
            {"x": 2.5, "id": 1, "ok": False, "box": [[5, 6], [7, 8.5]], "meta": {"tag": "NA"}},
        ]
    )
    (batch,) = hr.JsonLinesDataset(path).batch(2)
    assert [batch[key].dtype for key in ["id", "x", "ok", "box"]] == ["uint64", float, bool, float]
    assert batch["box"].shape == (2, 2, 2)
    assert batch["id"].tolist() == [2**63, 1]
    assert batch["meta"]["tag"].tolist() == ["007", "NA"]
    (batch,) = hr.JsonLinesDataset(path, ["box"], record_defaults={"box": np.float32}).batch(2)
    assert {key: array.dtype for key, array in batch.items()} == {"box": "float32"}


def test_null_and_absent_are_none_or_the_default(write):
    path = write([{"a": 1, "s": "x"}, {"a": None}, {"s": None}])
    assert rows(path) == [{"a": 1, "s": "x"}, {"a": None, "s": None}, {"a": None, "s": None}]
    assert rows(path, record_defaults={"a": -1, "s": ""})[1:] == [{"a": -1, "s": ""}] * 2
    np.testing.assert_equal(
        rows(write('{"a": NaN}\n{"a": -Infinity}')), [{"a": np.nan}, {"a": -np.inf}]
    )


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"x": 1.5}', "'x' holds '1.5', which is not int64.*float"),
        ('{"x": "2"}', "'x' holds a string.*object"),
        ('{"x": 99999999999999999999999}', "does not fit in int64"),
        ('{"x": 1, "y": 2}', "key 'y' is in none of the first rows"),
        ('{"x": 1, "x": 2}', "'x' twice"),
        ('{"x": 01}', "bad JSON at character 7"),
        ('{"x": 1', "bad JSON"),
        ('{"x": 1}{"x": 2}', "expected the line's end"),
        ('{"pad": "\\ud800"}', "lone surrogate"),
        ("[1]", "holds a list, not an object"),
    ],
)
def test_a_late_bad_line_is_named_and_changes_no_type(write, line, message):
    usual = json.dumps({"x": 1, "pad": "p" * 1000}) + "\n"
    path = write(usual * 1100 + "\n" + line + "\n" + usual)
    for dataset in [hr.JsonLinesDataset(path), hr.JsonLinesDataset(path).shuffle(seed=0)]:
        with pytest.raises(hr.DataError, match=rf"rows\.jsonl, line 1102: .*{message}"):
            list(dataset.batch(100))
    assert hr.JsonLinesDataset(path)[1101]["x"] == 1


def test_long_integers_are_never_rounded(write):
    path = write([{"x": 0.5}, {"x": 2**53 + 1}, {"x": 10**30 + 1}])
    with pytest.raises(hr.DataError, match="line 2: column 'x' holds '9007199254740993'"):
        rows(path)
    assert [row["x"] for row in rows(path, record_defaults=str)][1:] == [
        str(2**53 + 1),
        str(10**30 + 1),
    ]


def test_nested_numbers_share_a_dtype_only_if_it_holds_them_all(write):
    (batch,) = hr.JsonLinesDataset(write([{"m": {"v": 1}}, {"m": {"v": 0.5}}])).batch(2)
    assert repr(batch["m"]["v"].tolist()) == "[1.0, 0.5]"
    for a, b in [(2**53 + 1, 0.5), (2**64 - 1, -1)]:
        table = [{"m": {"v": a, "list": [a, b]}}, {"m": {"v": b, "list": [b]}}]
        assert repr(rows(write(table))) == repr(table)


@pytest.mark.parametrize(("usual", "late"), [(1, 0.5), (0.5, 2**53 + 1), (1, 2**63)])
def test_a_late_nested_number_that_does_not_fit_has_a_remedy_that_works(write, usual, late):
    table = [{"m": {"v": v, "pad": "p" * 1000}} for v in [usual] * 1100 + [late]]
    with pytest.raises(hr.DataError, match=r"line 1101: .*record_defaults=\{'m': object\}"):
        rows(write(table))
    assert repr(rows(write(table), record_defaults={"m": object})) == repr(table)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1}, {"a": 2}]', "one JSON document"),
        ('{\n  "a": 1\n}\n', "one JSON document"),
        ('{"label": 1}\n{"Label": 2}\n', "'label' and others 'Label'"),
        ('{"a": ' + "[" * 100_000 + "}", "nesting limit"),
        (b'{"a": "caf\xe9"}', "not UTF-8"),
    ],
    ids=range(5),
)
def test_what_is_not_json_lines_says_so(write, text, message):
    with pytest.raises(hr.Error, match=message):
        rows(write(text))


def test_ways_of_saving_make_no_difference(write):
    text = '{"a": "é"}\r\n\r\n  {"a":"\\u00e9"}  '
    for saved in [text.encode("utf-8-sig"), text.encode("utf-16"), gzip.compress(text.encode())]:
        assert rows(write(saved)) == [{"a": "é"}] * 2


def test_random_values_match_the_json_module(write):
    rng = random.Random(0)

    def value(depth):
        kind = rng.randrange(7 if depth else 5)
        if kind == 5:
            return [value(depth - 1) for _ in range(rng.randrange(4))]
        if kind == 6:
            return {key: value(depth - 1) for key in rng.sample('ab"é', rng.randrange(4))}
        text = "".join(rng.choices('a"\\/\n\t\0é猫😀', k=rng.randrange(6)))
        number = rng.uniform(-1, 1) * 10.0 ** rng.randint(-300, 300)
        return [None, rng.random() < 0.5, rng.randint(-(2**53), 2**53), number, text][kind]

    for number in range(100):
        table = [{"id": row, "mixed": {"v": value(3)}} for row in range(rng.randint(1, 6))]
        text = "\n".join(json.dumps(row, ensure_ascii=number % 2 == 0) for row in table)
        path = write(text, f"{number}.jsonl")
        assert rows(path) == table
        assert rows(path, "id") == [{"id": row["id"]} for row in table]
        assert repr(rows(path, record_defaults=object)) == repr(table)


def test_real_files_match_the_json_module(samples):
    paths = [path for path in (samples / "corpus/jsonl").rglob("*.*") if path.is_file()]
    assert paths
    for path in paths:
        assert rows(path) == [json.loads(line) for line in path.read_bytes().splitlines()]


def test_lists_and_objects_have_defaults_and_bad_rows_spoil_no_neighbour(tmp_path):
    lines = [
        '{"ids": [1, null], "tags": ["a", null], "name": "x", "at": {"x": 1}}',
        '{"name": "lost", "tags": ["b"], "ids": [2], "at": 5}',
        '{"ids": null, "tags": ["c", "é"]}',
        '{"ids": [3], "name": "z"}',
    ]
    (tmp_path / "a").write_text("\n".join(lines + lines[:1] * 9))
    defaults = {"ids": [], "tags": ["none"], "at": {"x": 0}}
    rows = list(hr.JsonLinesDataset(tmp_path / "a", record_defaults=defaults).ignore_errors())[:3]
    assert [row["ids"].tolist() for row in rows] == [[1, None], [], [3]]
    assert rows[1]["ids"].dtype == np.int64
    assert [row["tags"].tolist() for row in rows] == [["a", None], ["c", "é"], ["none"]]
    assert [(row["name"], row["at"]["x"]) for row in rows] == [("x", 1), (None, 0), ("z", 0)]
