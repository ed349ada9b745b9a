"""A PyTorch model that predicts clicks, from a Parquet folder that is partitioned by day.

Each row has an item, the items that its user clicked before, a country and a price, of which some
are missing. The last day is held out by a filter on the partition column, so training never opens
its files. Without `--table`, the clicks are made up.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import headrace as hr

ITEMS, COUNTRIES, HISTORY, WIDTH = 200, 32, 12, 16


def make_up_clicks(folder, count, days=7, tastes=4):
    """Users click what is cheap and of their taste, which only their history shows."""
    rng = np.random.default_rng(0)
    taste, item = rng.integers(tastes, size=count), rng.integers(ITEMS, size=count)
    price = rng.lognormal(2, 0.7, count).astype(np.float32)
    chance = 1 / (1 + np.exp(np.log(price) - 6 * (item % tastes == taste)))
    history = [t + tastes * rng.integers(ITEMS // tastes, size=rng.integers(20)) for t in taste]
    clicks = {
        "day": rng.integers(1, days + 1, count),
        "item": item,
        "history": [items if len(items) else None for items in history],
        "country": rng.choice(np.array(["de", "fr", "jp", "us", None]), count),
        "price": np.where(rng.random(count) < 0.1, np.nan, price),
        "clicked": rng.random(count) < chance,
    }
    pd.DataFrame(clicks).to_parquet(folder, partition_cols=["day"])
    return folder


def features(row):
    return {
        # Item 0 pads a history.
        "item": row["item"] + 1,
        "history": row["history"][-HISTORY:] + 1,
        "country": hr.text.hash_bucket(row["country"], COUNTRIES),
        "price": np.log1p(row["price"]),
        "clicked": row["clicked"],
    }


def read(table, filters):
    defaults = {"history": [], "country": "unknown", "price": 8.0}
    return hr.ParquetDataset(table, filters=filters, record_defaults=defaults).map(features)


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.items = nn.Embedding(ITEMS + 1, WIDTH)
        self.history = nn.EmbeddingBag(ITEMS + 1, WIDTH, padding_idx=0)
        self.countries = nn.Embedding(COUNTRIES, 1)
        self.price = nn.Linear(1, 1)
        for table in (self.items, self.history, self.countries):
            nn.init.normal_(table.weight, std=0.1)

    def forward(self, batch):
        liking = (self.items(batch["item"]) * self.history(batch["history"])).sum(1)
        others = self.countries(batch["country"]) + self.price(batch["price"].float()[:, None])
        return liking + others[:, 0]


def area_under_curve(scores, clicked):
    """The chance that a clicked row scores above one that was not."""
    ranks, hits = scores.argsort().argsort()[clicked], int(clicked.sum())
    return float((ranks.sum() - hits * (hits - 1) / 2) / (hits * (len(clicked) - hits)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few clicks")
    parser.add_argument("--table", help="a folder of day=N folders, on disk or in a bucket")
    parser.add_argument("--last-day", type=int, default=7)
    parser.add_argument("--epochs", type=int, default=3)
    args = parser.parse_args()
    torch.manual_seed(1)

    with tempfile.TemporaryDirectory() as folder:
        table = args.table or make_up_clicks(Path(folder), 30_000 if args.quick else 500_000)
        train = read(table, [("day", "<", args.last_day)]).shuffle(100_000, seed=1)
        train = train.padded_batch(256).to_torch()
        held_out = read(table, [("day", "==", args.last_day)]).padded_batch(4096).to_torch()

        model = Model()
        optimizer = torch.optim.Adam(model.parameters(), 0.02)
        for epoch in range(1, args.epochs + 1):
            for batch in train:
                wanted = batch["clicked"].float()
                optimizer.zero_grad()
                nn.functional.binary_cross_entropy_with_logits(model(batch), wanted).backward()
                optimizer.step()
            with torch.no_grad():
                results = [(model(batch), batch["clicked"]) for batch in held_out]
            area = area_under_curve(*map(torch.cat, zip(*results, strict=True)))
            print(f"epoch {epoch}, AUC on the last day: {area:.3f}")


if __name__ == "__main__":
    main()
