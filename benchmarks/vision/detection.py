"""Detection: a random crop, a flip and colour jitter, with the boxes that remain and their labels.

Each function gives batches that start with the images, channels first.
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from benchmarks.vision.peers import albumentations, read_rgb, to_floats
from benchmarks.workloads import MEAN, STD

BATCH = 16
SIDE = 512
SHAPES = [(BATCH, 3, SIDE, SIDE)]
SCALE, JITTER, MIN_SIZE = (0.3, 1.0), (0.4, 0.4, 0.4, 0.05), 2
ANNOTATIONS = "objects.json"


def annotate(photos: Path, out: Path) -> None:
    """Writes made-up objects in COCO's format, seven to an image on average, as COCO has."""
    rng, images = np.random.default_rng(0), []
    objects: list[dict[str, Any]] = []
    for number, path in enumerate(sorted(photos.glob("*/*"))):
        with Image.open(path) as image:
            width, height = image.size
        name = str(path.relative_to(photos))
        images.append({"id": number, "file_name": name, "width": width, "height": height})
        for _ in range(rng.poisson(7)):
            size = rng.uniform(0.05, 0.6, 2) * (width, height)
            box = np.r_[rng.uniform(0, 0.99, 2) * ((width, height) - size), size].tolist()
            label = int(rng.integers(80))
            objects.append(
                {"id": len(objects), "image_id": number, "category_id": label, "bbox": box}
            )
    categories = [{"id": label, "name": str(label)} for label in range(80)]
    coco = {"images": images, "annotations": objects, "categories": categories}
    (out / ANNOTATIONS).write_text(json.dumps(coco))


def with_headrace(photos: Path, scratch: Path) -> Any:
    import headrace as hr

    def load(row: Any) -> Any:
        image = hr.image.decode_image(hr.io.read_file(row["path"]), 3, apply_exif_orientation=False)
        image, boxes, kept = hr.image.random_resized_crop(image, SIDE, SCALE, boxes=row["boxes"])
        image, boxes, kept = hr.image.random_flip_left_right(image, boxes=boxes, min_size=MIN_SIZE)
        image = hr.image.normalize(hr.image.color_jitter(image, *JITTER), MEAN, STD)
        return image.transpose(2, 0, 1), boxes[kept], row["labels"][kept]

    coco = hr.CocoDataset(scratch / ANNOTATIONS, photos)
    return coco.map(load).shuffle().padded_batch(BATCH, drop_remainder=True).to_torch()


def _rows(photos: Path, scratch: Path) -> list[tuple[str, Any, Any]]:
    """Each image's path, corners and labels, made ready before the clock starts."""
    coco = json.loads((scratch / ANNOTATIONS).read_text())
    found: list[list[list[float]]] = [[] for _ in coco["images"]]
    for each in coco["annotations"]:
        x, y, width, height = each["bbox"]
        found[each["image_id"]].append([x, y, x + width, y + height, each["category_id"]])
    tables = (np.array(rows, np.float32).reshape(-1, 5) for rows in found)
    return [
        (str(photos / image["file_name"]), table[:, :4].copy(), table[:, 4].astype(np.int64))
        for image, table in zip(coco["images"], tables, strict=True)
    ]


def with_torchvision(photos: Path, scratch: Path) -> Any:
    import torch
    from torchvision import io, tv_tensors
    from torchvision.transforms import v2

    steps = v2.Compose(
        [
            v2.RandomResizedCrop(SIDE, SCALE),
            v2.RandomHorizontalFlip(),
            v2.SanitizeBoundingBoxes(MIN_SIZE),
            v2.ColorJitter(*JITTER),
            *to_floats(),
        ]
    )

    def load(row: Any) -> Any:
        image = io.decode_image(row[0], "RGB")
        boxes = tv_tensors.BoundingBoxes(row[1], format="XYXY", canvas_size=image.shape[1:])
        image, target = steps(image, {"boxes": boxes, "labels": torch.from_numpy(row[2])})
        return image, target["boxes"].numpy(), target["labels"].numpy()

    return _rows(photos, scratch), load


def with_albumentations(photos: Path, scratch: Path) -> Any:
    A = albumentations()
    steps = A.Compose(
        [
            A.RandomResizedCrop((SIDE, SIDE), SCALE),
            A.HorizontalFlip(),
            A.ColorJitter(*JITTER, p=1),
            A.Normalize(MEAN, STD),
            A.ToTensorV2(),
        ],
        A.BboxParams("pascal_voc", ["labels"], min_width=MIN_SIZE, min_height=MIN_SIZE),
    )

    def load(row: Any) -> Any:
        result = steps(image=read_rgb(row[0]), bboxes=row[1], labels=row[2])
        return result["image"], result["bboxes"], result["labels"]

    return _rows(photos, scratch), load


def collate(samples: list[Any]) -> Any:
    """The targets stay arrays, which leave a worker sooner than many small tensors do."""
    from torch.utils.data import default_collate

    images, boxes, labels = zip(*samples, strict=True)
    return default_collate(images), boxes, labels
