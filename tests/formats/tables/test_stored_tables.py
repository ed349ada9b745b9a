"""States that version 1 saved over tables, with what each then went on to give."""

import json
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import headrace as hr
from places import ROOT


def parquet(**options):
    return hr.ParquetDataset("*.parquet", **options)


def shuffled_paths():
    return hr.Dataset.list_files("*.parquet", shuffle=True, seed=2)


PIPELINES = {
    "indexed": lambda: parquet().shuffle(50, seed=1).batch(7),
    "stream": lambda: parquet(index=False).shuffle(50, seed=1).batch(7),
    "looked": lambda: (
        parquet(index=False, record_defaults={"f": 0}).map(LOOK_UP).shuffle(50, seed=1).batch(7)
    ),
    "one": lambda: hr.ParquetDataset("0.parquet").batch(7),
    "computed": lambda: hr.ParquetDataset(shuffled_paths()).shuffle(9, seed=3).batch(7),
    "csv": lambda: hr.CsvDataset("a.csv", index="idx").shuffle(seed=1).batch(7),
    "jsonl": lambda: (
        hr.JsonLinesDataset("a.jsonl", record_defaults={"n": 0}).shuffle(seed=1).batch(7)
    ),
    "arrow": lambda: (
        hr.Dataset.from_tensor_slices(pq.read_table("0.parquet")).shuffle(seed=1).batch(1)
    ),
}


def pipes():
    """A state names its functions, so this one must keep its name."""
    return lambda row: {"n": row["n"]}


LOOK_UP = pipes()


@pytest.mark.parametrize("name", PIPELINES)
def test_a_state_of_version_1_resumes(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(ROOT / "tests/data/tables-1", tmp_path / "copy"))
    with open("states.json") as file:
        sample = json.load(file)[name]
    iterator = iter(PIPELINES[name]())
    iterator.load_state_dict(sample["state"])
    assert [n for batch in iterator for n in batch["n"]] == sample["rest"]


def large_table(letter="x"):
    table = pa.table({"n": range(70), "text": [f"{n}{letter * 2**20}" for n in range(70)]})
    return hr.Dataset.from_tensor_slices(table).shuffle(70, seed=1).batch(30)


def test_a_state_of_version_1_resumes_over_a_large_arrow_column():
    sample = json.loads((ROOT / "tests/data/tables-1/large-column.json").read_text())
    iterator = iter(large_table())
    iterator.load_state_dict(sample["state"])
    assert [n for batch in iterator for n in batch["n"]] == sample["rest"]
    with pytest.raises(hr.StateError, match="other data"):
        iter(large_table("y")).load_state_dict(sample["state"])
