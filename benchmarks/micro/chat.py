"""Times conversations on their way to packed rows: `python -m benchmarks.micro.chat`.

The conversations have one to four exchanges, cut from Python's own manual. They go through the
template and the tokenizer of SmolLM2. `transformers` is spared the labels and the packing.
"""

from __future__ import annotations

import json
import random
import tempfile
import time
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import transformers

import headrace as hr

MODEL, COUNT, LENGTH = "HuggingFaceTB/SmolLM2-135M-Instruct", 20_000, 2048


def conversation(rng: random.Random, text: str) -> list[dict[str, Any]]:
    def message(role: str, typical: float) -> dict[str, Any]:
        start, length = rng.randrange(len(text)), min(rng.lognormvariate(typical, 0.8), 2000)
        return {"role": role, "content": text[start : start + int(length)].strip() + "."}

    exchanges = range(rng.randint(1, 4))
    return [it for _ in exchanges for it in (message("user", 5), message("assistant", 6.3))]


def main(path: Path) -> None:
    rng, text = random.Random(0), " ".join(" ".join(topics.values()).split())
    chats = [conversation(rng, text) for _ in range(COUNT)]
    path.write_text("\n".join(json.dumps({"messages": messages}) for messages in chats))
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    hr.text.chat(chats[0], tokenizer)

    start = time.perf_counter()
    tokenizer.apply_chat_template(chats[:2000])
    print(f"transformers, in a batch {2000 / (time.perf_counter() - start):8.0f} conversations/s")

    source = hr.JsonLinesDataset(path)
    encoded = source.map(lambda row: hr.text.chat(row["messages"], tokenizer, max_length=LENGTH))
    for strategy in ("in_order", "best_fit"):
        start = time.perf_counter()
        shares = [
            (row["segment_ids"] > 0).mean() for row in encoded.pack(LENGTH, strategy=strategy)
        ]
        rate, share = COUNT / (time.perf_counter() - start), sum(shares) / len(shares)
        print(f"headrace, {strategy:14} {rate:8.0f} conversations/s, rows {share:.2%} full")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder, "chats.jsonl"))
