"""How `distribute(by="file")` deals files over time."""

import collections
import itertools
import json

import pytest

import headrace as hr
from places import DATA

Dataset = hr.Dataset
SOURCES = {
    "indexed": hr.TextLineDataset,
    "stream": lambda pattern: hr.TextLineDataset(pattern, index=False),
    "listed": lambda pattern: hr.TextLineDataset(Dataset.list_files(pattern)),
    "opened": lambda pattern: Dataset.list_files(pattern).interleave(hr.TextLineDataset, 2),
}
ENDLESS = {
    **{name: lambda p, read=read: read(p).shuffle(9).repeat() for name, read in SOURCES.items()},
    "cached": lambda p: hr.TextLineDataset(p, index=False).cache().shuffle().repeat(),
    "filtered": lambda p: hr.TextLineDataset(p).repeat().filter(len),
    "repeated paths": lambda p: Dataset.list_files(p).repeat().flat_map(hr.TextLineDataset),
}


def write(folder, *counts):
    lines = itertools.count()
    for number, count in enumerate(counts):
        (folder / f"{number}.txt").write_text("".join(f"{next(lines)}\n" for _ in range(count)))
    return str(folder / "*.txt")


def ranks_of(rows, count=2, remainder=None):
    batches = rows.map(int).batch(2 * count)
    return [batches.distribute(rank, count, remainder, by="file") for rank in range(count)]


def lists(batches, count=None):
    return [batch.tolist() for batch in itertools.islice(batches, count)]


@pytest.mark.parametrize("counts", [(20, 20, 20), (50, 4, 50, 4), (30, 0)])
@pytest.mark.parametrize("name", ENDLESS)
def test_an_endless_stream_weighs_all_rows_alike(name, counts, tmp_path):
    ranks = ranks_of(ENDLESS[name](write(tmp_path, *counts)))
    seen = collections.Counter(
        x for rank in ranks for b in lists(rank, 10 * sum(counts)) for x in b
    )
    assert len(seen) == sum(counts)
    assert max(seen.values()) - min(seen.values()) <= 2


def test_short_passes_weigh_all_files_alike(tmp_path):
    ranks = ranks_of(ENDLESS["indexed"](write(tmp_path, 200, 200, 200)))
    passes = [lists(rank, 50) for rank in ranks for _ in range(12)]
    seen = collections.Counter(x // 200 for batches in passes for b in batches for x in b)
    assert max(seen.values()) < 1.2 * min(seen.values())


@pytest.mark.parametrize("name", SOURCES)
def test_drop_cuts_other_files_in_each_epoch(name, tmp_path):
    ranks = ranks_of(SOURCES[name](write(tmp_path, 20, 20, 20)), remainder="drop")
    seen = collections.Counter()
    for _ in range(6):
        rows = [x for rank in ranks for batch in lists(rank) for x in batch]
        assert len(rows) == len(set(rows)) == 40
        seen.update(x // 20 for x in rows)
    assert seen == {0: 80, 1: 80, 2: 80}
    assert ranks[0].cardinality() in (10, hr.UNKNOWN_CARDINALITY)


@pytest.mark.parametrize("name", ENDLESS)
def test_a_rotating_stream_resumes_from_any_ranks_state(name, tmp_path):
    pattern = write(tmp_path, 5, 8, 3, 4)
    expected = lists(ranks_of(ENDLESS[name](pattern), 3)[2], 40)
    for position in (0, 1, 7, 30):
        first, _, last = map(iter, ranks_of(ENDLESS[name](pattern), 3))
        lists(first, position)
        last.load_state_dict(json.loads(json.dumps(first.state_dict())))
        assert lists(last, 40 - position) == expected[position:]


@pytest.mark.parametrize("version", [1, 2])
def test_a_stored_state_keeps_the_dealing_that_it_began_with(version, tmp_path):
    stored = json.loads((DATA / "states-by-file.json").read_text())[str(version)]
    assert stored["state"]["format"] == version

    def resumed(state):
        iterator = iter(ranks_of(ENDLESS["stream"](write(tmp_path, 4, 3, 5)))[1])
        iterator.load_state_dict(state)
        return iterator

    first = resumed(stored["state"])
    assert lists(first, 5) + lists(resumed(first.state_dict()), 15) == stored["rest"]


def test_parquet_is_divided(tmp_path):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    for n in range(4):
        pq.write_table(pa.table({"x": range(4 * n, 4 * n + 4)}), tmp_path / f"{n}.parquet")
    pattern = str(tmp_path / "*.parquet")
    for files in (pattern, Dataset.list_files(pattern), Dataset.list_files(pattern, shuffle=True)):
        ranks = ranks_of(hr.ParquetDataset(files).map(lambda row: row["x"]))
        assert sorted(x for rank in ranks for b in lists(rank) for x in b) == list(range(16))


def test_what_cannot_be_divided_is_refused(tmp_path):
    pattern = write(tmp_path, 4)
    with pytest.raises(hr.PipelineError, match=r"1 file.*2 ranks"):
        ranks_of(ENDLESS["repeated paths"](pattern))
    lines = hr.TextLineDataset(write(tmp_path, 4, 4))
    with pytest.raises(hr.PipelineError, match="every source"):
        ranks_of(lines.concatenate(Dataset.from_tensor_slices([b"1", b"2"])))
