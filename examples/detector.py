"""A small detector in PyTorch, on images whose objects are given in COCO's format.

It runs as it is, or on several ranks with `torchrun --nproc-per-node 2 detector.py`, which see the
same global batches. By default it draws its own images, of coloured rectangles.
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.nn import functional

import headrace as hr

#: The side of the cells that each predict one object, in pixels.
CELL = 8


def draw_rectangles(folder, count):
    """Stands in for a real data set. Some of the images have no objects."""
    rng, images, objects = np.random.default_rng(0), [], []
    for number in range(count):
        height, width = rng.integers(70, 100, 2).tolist()
        pixels = rng.integers(60, 120, (height, width, 3), np.uint8)
        for half in np.flatnonzero(rng.random(2) < 0.7):
            across, down, label = *rng.integers(14, 28, 2).tolist(), int(rng.integers(3))
            x = int(half * (width // 2) + rng.integers(width // 2 - across))
            y = int(rng.integers(height - down))
            pixels[y : y + down, x : x + across] = 30 + 200 * np.eye(3)[label]
            box = {"bbox": [x, y, across, down], "category_id": label + 1}
            objects.append({"id": len(objects), "image_id": number, **box})
        (folder / f"{number}.jpg").write_bytes(hr.image.encode_jpeg(pixels))
        images.append(
            {"id": number, "file_name": f"{number}.jpg", "height": height, "width": width}
        )
    categories = [{"id": id, "name": name} for id, name in enumerate(["red", "green", "blue"], 1)]
    coco = {"images": images, "annotations": objects, "categories": categories}
    (folder / "objects.json").write_text(json.dumps(coco))
    return folder / "objects.json"


class Detector(nn.Sequential):
    """For each cell, a box round its centre, and scores for the classes and then for none."""

    def __init__(self, classes, width):
        layers = []
        for before, stride in [(3, 2), (width, 2), (width, 2), (width, 1), (width, 1)]:
            layers += [nn.Conv2d(before, width, 3, stride, 1), nn.GroupNorm(4, width), nn.ReLU()]
        super().__init__(*layers, nn.Conv2d(width, 4 + classes + 1, 1))

    def forward(self, images):
        cells = super().forward(images).permute(0, 2, 3, 1)
        rows, columns = torch.meshgrid(*map(torch.arange, cells.shape[1:3]), indexing="ij")
        centres = torch.stack([columns, rows, columns, rows], -1) + 0.5
        return (centres + cells[..., :4] + torch.tensor([-1, -1, 1, 1])) * CELL, cells[..., 4:]


def objects_of(batch):
    """The cell that each object's centre is in, its box and its label, without the padding."""
    image, row = torch.nonzero(batch["labels"] >= 0, as_tuple=True)
    boxes = batch["boxes"][image, row]
    x, y = ((boxes[:, :2] + boxes[:, 2:]) / 2 / CELL).long().T
    return (image, y, x), boxes, batch["labels"][image, row]


def loss_of(model, batch):
    (boxes, scores), (cells, true_boxes, labels) = model(batch["image"]), objects_of(batch)
    classes = torch.full(scores.shape[:3], scores.shape[3] - 1).index_put(cells, labels)
    weights = torch.tensor([1.0] * (scores.shape[3] - 1) + [0.05])
    misses = (boxes[cells] - true_boxes).abs().sum() / CELL / max(len(labels), 1)
    return functional.cross_entropy(scores.movedim(3, 1), classes, weights) + misses / 2


@torch.no_grad()
def recall(model, batches):
    """The share of objects whose cell names the class, and has a box with an IoU above a half."""
    found = []
    for batch in batches:
        (boxes, scores), (cells, truth, labels) = model(batch["image"]), objects_of(batch)
        boxes = boxes[cells]
        sides = boxes[:, 2:].minimum(truth[:, 2:]) - boxes[:, :2].maximum(truth[:, :2])
        shared = sides.clamp(0).prod(1)
        areas = sum((each[:, 2:] - each[:, :2]).clamp(0).prod(1) for each in (boxes, truth))
        found.append((shared > (areas - shared) / 2) & (scores[cells].argmax(1) == labels))
    return torch.cat(found).float().mean()


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny model, for few steps")
    parser.add_argument("--annotations", help="a JSON file in COCO's format")
    parser.add_argument("--images", help="the folder of its images")
    args = parser.parse_args()
    torch.manual_seed(1)
    hr.set_seed(1)
    side, width, epochs = (64, 16, 8) if args.quick else (128, 48, 30)
    annotations, images = args.annotations, args.images
    if annotations is None:
        annotations, images = draw_rectangles(folder, 200 if args.quick else 2000), folder

    def decode(row):
        return hr.image.decode_image(hr.io.read_file(row["path"]), 3, apply_exif_orientation=False)

    def finish(image, boxes, labels):
        image = hr.image.normalize(image, 0.5, 0.25).transpose(2, 0, 1)
        return {"image": image, "boxes": boxes, "labels": labels}

    def augment(row):
        image, boxes, kept = hr.image.random_resized_crop(
            decode(row), side, (0.6, 1), boxes=row["boxes"], min_visibility=0.3
        )
        image, boxes, kept = hr.image.random_flip_left_right(image, boxes=boxes, min_size=2)
        image = hr.image.color_jitter(image, brightness=0.3, contrast=0.3)
        return finish(image, boxes[kept], row["labels"][kept])

    def fit(row):
        image, boxes, kept = hr.image.resize_with_pad(decode(row), side, side, boxes=row["boxes"])
        return finish(image, boxes[kept], row["labels"][kept])

    coco = hr.CocoDataset(annotations, images, masks=False, crowds=False, contiguous_labels=True)
    train, held_out = coco.split([0.8, 0.2], seed=0)
    padding = {"image": 0, "boxes": 0, "labels": -1}

    model = trained = Detector(len(coco.class_names), width)
    if "WORLD_SIZE" in os.environ:
        distributed.init_process_group("gloo")
        trained = nn.parallel.DistributedDataParallel(model)
    batches = (
        train.map(augment).shuffle().padded_batch(16, padding_values=padding, drop_remainder=True)
    )
    batches = batches.distribute().to_torch()
    tests = held_out.map(fit).padded_batch(64, padding_values=padding).distribute(0, 1).to_torch()

    print(f"recall before: {recall(model, tests):.2f}")
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-2, epochs * len(batches))
    for _ in range(epochs):
        for batch in batches:
            optimizer.zero_grad()
            loss_of(trained, batch).backward()
            optimizer.step()
            schedule.step()
    print(f"recall after: {recall(model, tests):.2f}")
    if distributed.is_initialized():
        distributed.destroy_process_group()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
