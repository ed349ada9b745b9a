"""Times text on its way to a language model: `python -m benchmarks.micro.tokens FOLDER`.

The job reads zstd JSON Lines, tokenizes it as GPT-2 does, ends each document with a token, and cuts
batches of 8 rows of 2,048. Tokenizers remember the words that they have met, so each run is a new
process that goes through the text once. Loading the tokenizer is not timed. By default the text is
the source code of the installed Python packages.
"""

from __future__ import annotations

import argparse
import json
import statistics
import subprocess
import sys
import sysconfig
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

FILES, BYTES = 8, 200_000_000
MODEL, END = "openai-community/gpt2", 50256
SHAPE = (8, 2048)

#: Gives the batches of ids.
Job = Callable[[], Iterable[Any]]


def write(folder: Path) -> None:
    import zstandard

    lines, size = [], 0
    for path in sorted(Path(sysconfig.get_path("purelib")).glob("**/*.py"), reverse=True):
        if size < BYTES and 200 < len(text := path.read_text(errors="ignore")) < 40_000:
            lines.append(json.dumps({"text": text}) + "\n")
            size += len(text)
    for number in range(FILES):
        contents = zstandard.compress("".join(lines[number::FILES]).encode())
        (folder / f"{number}.jsonl.zst").write_bytes(contents)


def with_gigatoken(paths: list[str], tokenizer_file: str) -> Job:
    """It reads the files itself, all at once, and is spared segment ids and positions."""
    import awkward
    import gigatoken

    tokenizer = gigatoken.Tokenizer(tokenizer_file)
    tokenizer.encode_batch(["Ready."])

    def job() -> Iterator[Any]:
        documents = tokenizer.encode_files(gigatoken.JsonlFileSource(paths, field="text"))
        ends = np.cumsum(awkward.to_numpy(awkward.num(documents)))
        parts = np.split(awkward.to_numpy(awkward.flatten(documents)), ends[:-1])
        end = np.array([END], parts[0].dtype)
        ids = np.concatenate([piece for part in parts for piece in (part, end)])
        yield from ids[: len(ids) - len(ids) % np.prod(SHAPE)].reshape(-1, *SHAPE)

    return job


def with_headrace(paths: list[str], tokenizer_file: str) -> Job:
    import headrace as hr

    def encode(row: Any) -> Any:
        return np.append(hr.text.tokenize(row["text"], tokenizer_file), np.int32(END))

    encode({"text": "Ready."})
    return lambda: _batches(hr.JsonLinesDataset(paths).map(encode))


def with_auto_tokenizer(paths: list[str], _tokenizer_file: str) -> Job:
    """headrace, with the function that users of `transformers` write."""
    import transformers

    import headrace as hr

    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    hr.text.tokenize("Ready.", tokenizer)

    def encode(row: Any) -> Any:
        return [*tokenizer(row["text"], verbose=False)["input_ids"], tokenizer.eos_token_id]

    return lambda: _batches(hr.JsonLinesDataset(paths).map(encode))


def _batches(documents: Any) -> Iterator[Any]:
    rows = documents.pack(SHAPE[1], split=True, drop_remainder=True)
    return (batch["tokens"] for batch in rows.batch(SHAPE[0], drop_remainder=True))


CASES = {
    "gigatoken": with_gigatoken,
    "headrace": with_headrace,
    "headrace-auto": with_auto_tokenizer,
}


def measure(case: str, folder: Path) -> dict[str, float]:
    from huggingface_hub import hf_hub_download

    paths = sorted(map(str, folder.glob("*.jsonl.zst")))
    job = CASES[case](paths, hf_hub_download(MODEL, "tokenizer.json"))
    count, check, start, cpu = 0, 0, time.perf_counter(), time.process_time()
    for batch in job():
        count += batch.size
        check = zlib.crc32(batch[:, -1].astype(np.int64).tobytes(), check)
    wall, cpu = time.perf_counter() - start, time.process_time() - cpu
    return {"rate": count / wall / 1e6, "cpu": 1e9 * cpu / count, "check": check}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where the *.jsonl.zst files are kept")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    folder = arguments.folder
    if arguments.child:
        return print(json.dumps(measure(arguments.cases[0], folder)))
    if not list(folder.glob("*.jsonl.zst")):
        folder.mkdir(parents=True, exist_ok=True)
        write(folder)
    checks = set()
    for case in arguments.cases:
        command = [sys.executable, "-m", __spec__.name, str(folder), "--child", "--cases", case]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(arguments.runs)]
        rate, cpu = (statistics.median(run[key] for run in runs) for key in ("rate", "cpu"))
        print(f"{case:15}{rate:7.1f} million tokens/s {cpu:6.1f} ns of CPU a token", flush=True)
        checks |= {run["check"] for run in runs}
    if len(checks) > 1:
        sys.exit("The cases gave different tokens.")


if __name__ == "__main__":
    main()
