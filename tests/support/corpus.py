"""A small corpus in three formats. Every token of a document is that document's number."""

import gzip
import itertools
import json

import numpy as np

import headrace as hr

#: The numbers of the documents in JSON Lines, in Parquet and in a token file.
NUMBERS = [range(1, 601), range(1001, 1401), range(2001, 2201)]


def tokens(number):
    return [number] * (1 + number * 7 % 11 + 8 * (number > 1000))


def write(folder):
    import pyarrow as pa
    import pyarrow.parquet as pq

    for name, (start, end) in enumerate(itertools.pairwise([0, 250, 251, 400, 600])):
        lines = (json.dumps({"ids": tokens(n)}) + "\n" for n in NUMBERS[0][start:end])
        (folder / f"{name}.jsonl.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    table = pa.table({"ids": list(map(tokens, NUMBERS[1]))})
    pq.write_table(table, folder / "table.parquet", row_group_size=150)
    np.repeat(np.array(NUMBERS[2], np.uint16), 6).tofile(folder / "tokens.bin")
    return folder


def sources(folder):
    return [
        hr.JsonLinesDataset(folder / "*.jsonl.gz").map(lambda row: row["ids"]),
        hr.ParquetDataset(folder / "table.parquet", index=False).map(lambda row: row["ids"]),
        hr.TokenDataset(folder / "tokens.bin", 6, np.uint16).map(lambda x: x.astype(np.int64)),
    ]


def mixed(folder, weights=(5, 3, 2), **options):
    endless = [source.shuffle(20).repeat() for source in sources(folder)]
    return hr.Dataset.sample_from_datasets(endless, weights, **options)


def packed(folder, weights=(5, 3, 2), **options):
    documents = mixed(folder, weights, **options).filter(lambda ids: ids[0] % 10 > 0)
    return documents.shuffle(50).pack(32, split=True).map(lambda row: row["tokens"])


def lists(iterable, count=None):
    return [element.tolist() for element in itertools.islice(iterable, count)]


def resumed(dataset, state, **options):
    iterator = iter(dataset)
    iterator.load_state_dict(json.loads(json.dumps(state)), **options)
    return iterator
