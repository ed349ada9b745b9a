"""The datasets, written as their libraries' own guides would have them."""

import difflib
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.workloads import CROP, MEAN, STD


def with_torchvision(photos: Path) -> Any:
    from torchvision import datasets, transforms

    steps = [
        transforms.RandomResizedCrop(CROP),
        transforms.RandomHorizontalFlip(),
        transforms.ToTensor(),
        transforms.Normalize(MEAN, STD),
    ]
    return datasets.ImageFolder(photos, transforms.Compose(steps))


def with_timm(photos: Path) -> Any:
    from timm.data import create_transform
    from torchvision import datasets

    transform = create_transform(
        CROP,
        is_training=True,
        interpolation="bicubic",
        auto_augment="rand-m9-mstd0.5-inc1",
        re_prob=0.25,
        re_mode="pixel",
    )
    return datasets.ImageFolder(photos, transform)


def with_albumentations(photos: Path) -> Any:
    os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
    import albumentations as A
    import cv2
    from albumentations.pytorch import ToTensorV2

    cv2.setNumThreads(0)

    class Photos:
        def __init__(self, transform: Any) -> None:
            self.paths, self.transform = sorted(photos.glob("*/*")), transform

        def __len__(self) -> int:
            return len(self.paths)

        def __getitem__(self, index: int) -> tuple[Any, int]:
            path = self.paths[index]
            image = cv2.cvtColor(cv2.imread(str(path)), cv2.COLOR_BGR2RGB)
            return self.transform(image=image)["image"], int(path.parent.name)

    steps = [
        A.RandomResizedCrop((CROP, CROP)),
        A.HorizontalFlip(),
        A.Affine(rotate=(-15, 15), p=0.5),
        A.RandomBrightnessContrast(p=0.5),
        A.Normalize(),
        ToTensorV2(),
    ]
    return Photos(A.Compose(steps))


class Comparisons:
    """Python that holds the GIL, and that no loader can compile."""

    def __len__(self) -> int:
        return 20_000

    def __getitem__(self, index: int) -> tuple[Any, int]:
        texts = f"line {index:b} of the first text" * 8, "some line of a second, other text" * 8
        likeness = difflib.SequenceMatcher(None, *texts, autojunk=False).ratio()
        return np.full((3, 64, 64), likeness, np.float32), index


@dataclass(frozen=True)
class Job:
    #: Makes the dataset from a folder of photos, in a folder for each class. A sample is an array
    #: and a label.
    dataset: Callable[[Path], Any]
    batch: int
    #: The ratio to PyTorch's DataLoader that headrace aims for.
    goal: float


JOBS = {
    "torchvision": Job(with_torchvision, 64, 3.5),
    "timm": Job(with_timm, 64, 3),
    "albumentations": Job(with_albumentations, 64, 2),
    "opaque": Job(lambda _: Comparisons(), 32, 1.05),
}
