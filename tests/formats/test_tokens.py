"""`TokenDataset`. The files in `megatron` were written by `IndexedDatasetBuilder` of megatron-core
0.16: `documents` with `add_document`, and `items` with `add_item`, modes and one `end_document`."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import headrace as hr

WRITTEN = Path(__file__).parent / "megatron"
DOCUMENTS = [[1, 2, 3], [65000, 5, 6, 7, 8], [], [9]]


def lists(dataset):
    return [row.tolist() for row in dataset]


@pytest.fixture
def prefix(tmp_path):
    for suffix in (".bin", ".idx"):
        shutil.copy(WRITTEN / f"documents{suffix}", tmp_path / f"a.b{suffix}")
    return tmp_path / "a.b"


@pytest.mark.parametrize("name", ["a.b", "a.b.bin", "a.b.idx", "*", "*.bin", ""])
def test_documents_by_any_name(prefix, name):
    documents = hr.TokenDataset(prefix.parent / name)
    assert lists(documents) == DOCUMENTS
    assert len(documents) == 4 and documents[1].tolist() == DOCUMENTS[1]
    assert documents.element_spec == hr.TensorSpec((None,), np.uint16)
    assert sorted(lists(documents.shuffle())) == sorted(DOCUMENTS)


def test_sequences_after_the_last_document_are_kept():
    assert lists(hr.TokenDataset(WRITTEN / "items")) == [[100000, 2, 3], [4, 5], [6]]


def test_rows_run_on_across_documents(prefix):
    assert lists(hr.TokenDataset(prefix, length=4)) == [[1, 2, 3, 65000], [5, 6, 7, 8]]
    assert lists(hr.TokenDataset(prefix, 5, shift=4)) == [[1, 2, 3, 65000, 5], [5, 6, 7, 8, 9]]


def test_plain_files(tmp_path):
    tokens = np.arange(10, dtype=np.uint16)
    tokens.tofile(tmp_path / "plain.bin")
    header = np.zeros(256, np.int32)
    header[:3] = 20240520, 1, len(tokens)
    (tmp_path / "llm_c.bin").write_bytes(header.tobytes() + tokens.tobytes())
    rows = hr.TokenDataset(tmp_path, length=3, dtype=np.uint16)
    assert lists(rows) == tokens[:9].reshape(3, 3).tolist() * 2 and len(rows) == 6
    for options in ({}, {"length": 3}, {"dtype": np.uint16}):
        with pytest.raises(hr.PipelineError, match=r"no \.idx.*length= and dtype="):
            hr.TokenDataset(tmp_path / "plain", **options)
    with pytest.raises(hr.DataError, match="no whole number of int64"):
        hr.TokenDataset(tmp_path / "plain", length=3, dtype=np.int64)


@pytest.mark.parametrize(
    ("suffix", "change", "problem"),
    [
        (".bin", lambda data: data[:-2], "does not match its .bin"),
        (".bin", lambda data: data + b"\0\0", "does not match its .bin"),
        (".idx", lambda data: data[:-8], "its header needs"),
        (".idx", lambda data: data[1:], "not an index"),
    ],
)
def test_files_that_do_not_belong_together(prefix, suffix, change, problem):
    path = Path(f"{prefix}{suffix}")
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(hr.DataError, match=rf"a\.b\.bin.*{problem}.*Copy the \.bin and the \.idx"):
        hr.TokenDataset(prefix)


def test_a_bad_entry_fails_only_its_documents(prefix):
    index = bytearray(Path(f"{prefix}.idx").read_bytes())
    index[34 + 4 * 4 + 8] = 99
    Path(f"{prefix}.idx").write_bytes(index)
    with pytest.raises(hr.DataError, match=r"record 0.*bytes 0 to 99"):
        list(hr.TokenDataset(prefix))
    assert lists(hr.TokenDataset(prefix).ignore_errors()) == DOCUMENTS[2:]


def test_types_must_agree(prefix):
    with pytest.raises(hr.PipelineError, match="holds uint16, not int32"):
        hr.TokenDataset(prefix, dtype=np.int32)
    with pytest.raises(hr.PipelineError, match=r"items\.bin.*holds int32, not uint16"):
        list(hr.TokenDataset(WRITTEN))
    with pytest.raises(hr.NotFoundError, match=r"missing\.bin"):
        hr.TokenDataset(prefix.parent / "missing")
