"""Times resuming and lanes on a long stream: `python -m benchmarks.micro.streams FOLDER CASE`.

The stream mixes zstd JSON Lines and Parquet, which it tokenizes, with a token file. It then
filters, shuffles through a buffer of 10,000 and packs. The text is made of random words. Each
format has one shard, which hard links turn into many.

- `run TOKENS...` runs the stream, and saves a state at each of these positions.
- `leap TOKENS` gets far sooner. It skips the documents of the bare mix without tokenizing them,
  changes course to the whole stream, and runs that until its buffer has been renewed.
- `open` shuffles each source too, and saves when its 16 open shards are nearly read.
- `resume` times each saved state in a new process, and checks the batches that follow.
- `ranks` gives a rank's CPU time for a step, alone and as one of 512.
"""

from __future__ import annotations

import argparse
import itertools
import json
import os
import subprocess
import sys
import time
import zlib
from pathlib import Path

import numpy as np

import headrace as hr

LENGTH, ROWS, BUFFER, SHARDS, RANKS = 2048, 8, 10_000, 512, 512
WEIGHTS = (0.5, 0.3, 0.2)
#: The mean length of a document, in words and so roughly in tokens.
WORDS = 700


def write(folder: Path, megabytes: int) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq
    from tokenizers import ByteLevelBPETokenizer

    rng = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwyp"))
    words = np.array(
        ["".join(rng.choice(letters, rng.integers(2, 8))) for _ in range(8000)], object
    )
    texts, size = [], 0
    while size < min(megabytes, 64) * 10**6:
        count = 1 + int(rng.exponential(WORDS))
        texts.append(" ".join(words[(len(words) ** rng.random(count)).astype(int)]))
        size += len(texts[-1]) + 13
    tokenizer = ByteLevelBPETokenizer()
    tokenizer.train_from_iterator(texts[:1000], 16_000, show_progress=False)
    tokenizer.save(str(folder / "tokenizer.json"))
    texts *= max(megabytes // 64, 1)
    with pa.CompressedOutputStream(str(folder / "0.jsonl.zst"), "zstd") as file:
        for text in texts:
            file.write(json.dumps({"text": text}).encode() + b"\n")
    pq.write_table(pa.table({"text": texts}), folder / "0.parquet", row_group_size=2000)
    rng.integers(16_000, size=32 * 10**6, dtype=np.uint16).tofile(folder / "0.bin")
    for suffix, number in itertools.product(("jsonl.zst", "parquet", "bin"), range(1, SHARDS)):
        os.link(folder / f"0.{suffix}", folder / f"{number}.{suffix}")


def mix(folder: Path, shuffled: bool = False) -> hr.Dataset:
    tokenizer = str(folder / "tokenizer.json")

    def tokenize(row: dict[str, str]) -> np.ndarray:
        return hr.text.tokenize(row["text"], tokenizer)

    sources = [
        hr.JsonLinesDataset(folder / "*.jsonl.zst").map(tokenize),
        hr.ParquetDataset(folder / "*.parquet").map(tokenize),
        hr.TokenDataset(folder / "*.bin", WORDS, np.uint16).map(lambda ids: ids.astype(np.int32)),
    ]
    sources = [source.shuffle(BUFFER) if shuffled else source for source in sources]
    return hr.Dataset.sample_from_datasets([source.repeat() for source in sources], WEIGHTS)


def rows(folder: Path, shuffled: bool = False) -> hr.Dataset:
    documents = mix(folder, shuffled).filter(lambda ids: len(ids) >= 50)
    return documents.shuffle(BUFFER).pack(LENGTH, split=True)


def checksum(batch: dict[str, np.ndarray]) -> int:
    return zlib.crc32(batch["tokens"].tobytes())


def save(folder: Path, name: str, batches: hr.Iterator) -> None:
    saved = {"state": batches.state_dict(), "next": [checksum(next(batches)) for _ in range(20)]}
    (folder / f"{name}.state").write_text(json.dumps(saved))


def take(batches: hr.Iterator, tokens: float) -> None:
    for _ in range(round(tokens / (ROWS * LENGTH))):
        next(batches)


def run(folder: Path, *positions: str) -> None:
    batches = iter(rows(folder).batch(ROWS))
    for tokens in positions:
        take(batches, float(tokens) - batches.stats()["elements"] * ROWS * LENGTH)
        save(folder, f"run {tokens}", batches)


def leap(folder: Path, tokens: str) -> None:
    documents, batches = iter(mix(folder)), iter(rows(folder).batch(ROWS))
    documents.skip(int(float(tokens) / WORDS))
    sizes = [len(next(documents)) for _ in range(10_000)]
    print(f"passed about {np.mean(sizes) * float(tokens) / WORDS:.3g} tokens")
    batches.load_state_dict(documents.state_dict(), strict=False)
    take(batches, 15 * BUFFER * WORDS)
    save(folder, f"leap {tokens}", batches)


def open_shards(folder: Path) -> None:
    records = sum(1 for _ in hr.JsonLinesDataset(folder / "0.jsonl.zst"))
    documents, batches = iter(mix(folder, True)), iter(rows(folder, True).batch(ROWS))
    documents.skip(max(int((15.5 * records - BUFFER) / WEIGHTS[0]) - 11 * BUFFER, 0))
    next(documents)
    batches.load_state_dict(documents.state_dict(), strict=False)
    take(batches, 9 * BUFFER * WORDS)
    save(folder, "open", batches)


def resume(folder: Path, name: str | None = None) -> None:
    if name is None:
        for path in sorted(folder.glob("*.state")):
            command = [
                sys.executable,
                "-m",
                "benchmarks.micro.streams",
                str(folder),
                "resume",
                path.stem,
            ]
            subprocess.run(command, check=True)
        return
    saved = json.loads((folder / f"{name}.state").read_text())
    start, cpu = time.perf_counter(), time.process_time()
    batches = iter(rows(folder, name == "open").batch(ROWS))
    batches.load_state_dict(saved["state"])
    first = next(batches)
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    assert list(map(checksum, [first, *itertools.islice(batches, 19)])) == saved["next"]
    size = len(json.dumps(saved["state"])) / 1000
    print(f"{name:<10} {seconds:.2f} s to the first batch, {cpu:.2f} CPU s, {size:.0f} kB")


def ranks(folder: Path) -> None:
    def milliseconds(world: int, lanes: int | None, steps: int) -> float:
        dataset = rows(folder).batch(ROWS * world).distribute(world // 2, world, lanes=lanes)
        batches = iter(dataset)
        next(batches)
        start = time.process_time()
        for _ in range(steps):
            next(batches)
        return (time.process_time() - start) / steps * 1000

    pairs = [(milliseconds(1, None, 3000), milliseconds(RANKS, RANKS, 3000)) for _ in range(3)]
    for alone, in_lanes in pairs:
        print(f"1 rank {alone:.3f} ms; {RANKS} ranks {in_lanes:.3f} ms; {in_lanes / alone:.2f}x")
    print(f"{RANKS} ranks without lanes {milliseconds(RANKS, None, 10):.0f} ms")


def main() -> None:
    cases = {"run": run, "leap": leap, "open": open_shards, "resume": resume, "ranks": ranks}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("case", choices=cases)
    parser.add_argument("arguments", nargs="*")
    parser.add_argument("--megabytes", type=int, default=64, help="of text in a new shard")
    options = parser.parse_args()
    if not options.folder.exists():
        options.folder.mkdir(parents=True)
        write(options.folder, options.megabytes)
    cases[options.case](options.folder, *options.arguments)  # type: ignore[operator]


if __name__ == "__main__":
    main()
