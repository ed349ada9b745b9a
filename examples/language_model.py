"""A small transformer in PyTorch, on a mix of prose and code that is tokenized and packed.

It runs as it is, or on several ranks with `torchrun --nproc-per-node 2 language_model.py`, which
see the same global batches. By default its text is Python's own manual and standard library.
"""

import argparse
import json
import os
import re
import string
import sysconfig
import tempfile
from collections import Counter
from pathlib import Path

import torch
from torch import distributed, nn
from tqdm import tqdm

import headrace as hr

LIBRARY = Path(sysconfig.get_path("stdlib"))


def write_tokenizer(sources, size, path):
    """Stands in for a real `tokenizer.json`: the commonest words, and the rest letter by letter."""
    words = Counter(word for lines in sources for x in lines for word in re.findall(r"\w\w+", x))
    letters = [start + x for x in string.printable.strip() for start in ("", "##")]
    pieces = ["[UNK]", *letters, *(word for word, _ in words.most_common())][:size]
    model = {"type": "WordPiece", "vocab": {piece: index for index, piece in enumerate(pieces)}}
    model |= {
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 99,
    }
    spec = {"version": "1.0", "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    path.write_text(json.dumps(spec))
    return path


class Transformer(nn.Module):
    def __init__(self, vocabulary, length, width, depth, heads=4):
        super().__init__()
        self.tokens, self.positions = nn.Embedding(vocabulary, width), nn.Embedding(length, width)
        layer = nn.TransformerEncoderLayer(width, heads, 4 * width, 0.0, batch_first=True)
        self.layers, self.heads = nn.TransformerEncoder(layer, depth), heads
        self.output = nn.Linear(width, vocabulary)

    def forward(self, batch):
        """The loss of predicting each token from those before it in its own sequence."""
        tokens, segments = batch["tokens"].long(), batch["segment_ids"]
        visible = (segments[:, :, None] == segments[:, None, :]).tril()
        x = self.tokens(tokens) + self.positions(batch["positions"])
        scores = self.output(self.layers(x, ~visible.repeat_interleave(self.heads, 0)))
        follows = (segments[:, 1:] == segments[:, :-1]) & (segments[:, 1:] > 0)
        return nn.functional.cross_entropy(scores[:, :-1][follows], tokens[:, 1:][follows])


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny model, for few steps")
    parser.add_argument("--prose", default=LIBRARY / "pydoc_data/topics.py", help="text files")
    parser.add_argument("--code", default=LIBRARY / "asyncio/*.py", help="text files")
    parser.add_argument("--tokenizer", help="a Hugging Face tokenizer.json")
    parser.add_argument("--vocabulary", type=int, help="its number of tokens")
    args = parser.parse_args()
    torch.manual_seed(1)
    vocabulary, length, width, depth, steps = (
        (400, 48, 32, 1, 80) if args.quick else (4_000, 128, 128, 4, 2_000)
    )
    vocabulary = args.vocabulary or vocabulary

    sources = [hr.TextLineDataset(files, encoding="utf-8") for files in (args.prose, args.code)]
    train, held_out = zip(*(source.split([0.98, 0.02]) for source in sources), strict=True)
    tokenizer = args.tokenizer or write_tokenizer(train, vocabulary, folder / "tokenizer.json")

    def packed(lines):
        return lines.map(lambda line: hr.text.tokenize(line, tokenizer)).pack(length)

    model = trained = Transformer(vocabulary, length, width, depth)
    if "WORLD_SIZE" in os.environ:
        distributed.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)
    mix = hr.Dataset.sample_from_datasets([x.shuffle().repeat() for x in train], [0.7, 0.3])
    batches = packed(mix).batch(24).distribute().take(steps).to_torch()

    @torch.no_grad()
    def report(when):
        for name, lines in zip(("prose", "code"), held_out, strict=True):
            loss = model(next(iter(packed(lines).batch(256).distribute(0, 1).to_torch())))
            print(f"{name} loss {when}: {loss:.2f}")

    report("before")
    optimizer = torch.optim.AdamW(model.parameters(), 1e-2 if args.quick else 1e-3)
    for batch in tqdm(batches, total=steps):
        optimizer.zero_grad()
        trained(batch).backward()
        optimizer.step()
    report("after")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
