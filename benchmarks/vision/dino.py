"""DINO's ten views of a photo: two large and eight small, each with its own colours and blur.

Each function gives batches that hold the views, channels first.
"""

from pathlib import Path
from typing import Any

from benchmarks.vision.peers import albumentations, read_rgb, to_floats
from benchmarks.workloads import MEAN, STD

BATCH = 32
#: The side, the share of the area, and the probabilities of blur and of solarizing.
VIEWS = [(224, (0.4, 1.0), 1.0, 0.0), (224, (0.4, 1.0), 0.1, 0.2)] + 8 * [
    (96, (0.05, 0.4), 0.5, 0.0)
]
SHAPES = [(BATCH, 3, side, side) for side, *_ in VIEWS]
JITTER, SIGMA = (0.4, 0.4, 0.2, 0.1), (0.1, 2.0)
collate = None


def _paths(photos: Path) -> list[str]:
    return sorted(map(str, photos.glob("*/*")))


def with_headrace(photos: Path, scratch: Path) -> Any:
    import headrace as hr

    def view(image: Any, side: int, scale: Any, blur: float, solarize: float) -> Any:
        image = hr.image.random_resized_crop(image, side, scale, method="bicubic")
        image = hr.image.color_jitter(hr.image.random_flip_left_right(image), *JITTER, p=0.8)
        image = hr.image.gaussian_blur(hr.image.random_grayscale(image, 0.2), sigma=SIGMA, p=blur)
        image = hr.image.solarize(image, 128, p=solarize)
        return hr.image.normalize(image, MEAN, STD).transpose(2, 0, 1)

    def load(path: Any) -> Any:
        image = hr.image.decode_image(hr.io.read_file(path), 3, apply_exif_orientation=False)
        return tuple(view(image, *settings) for settings in VIEWS)

    paths = hr.Dataset.from_tensor_slices(_paths(photos))
    return paths.map(load).shuffle().batch(BATCH, drop_remainder=True).to_torch()


def with_torchvision(photos: Path, scratch: Path) -> Any:
    from torchvision import io
    from torchvision.transforms import v2

    views = [
        v2.Compose(
            [
                v2.RandomResizedCrop(side, scale, interpolation=v2.InterpolationMode.BICUBIC),
                v2.RandomHorizontalFlip(),
                v2.RandomApply([v2.ColorJitter(*JITTER)], 0.8),
                v2.RandomGrayscale(0.2),
                v2.RandomApply([v2.GaussianBlur(9, SIGMA)], blur),
                *([v2.RandomSolarize(128, solarize)] if solarize else []),
                *to_floats(),
            ]
        )
        for side, scale, blur, solarize in VIEWS
    ]

    def load(path: str) -> Any:
        image = io.decode_image(path, "RGB")
        return [view(image) for view in views]

    return _paths(photos), load


def with_albumentations(photos: Path, scratch: Path) -> Any:
    import cv2

    A = albumentations()
    views = [
        A.Compose(
            [
                A.RandomResizedCrop((side, side), scale, interpolation=cv2.INTER_CUBIC),
                A.HorizontalFlip(),
                A.ColorJitter(*JITTER, p=0.8),
                A.ToGray(p=0.2),
                A.GaussianBlur(sigma_limit=SIGMA, p=blur),
                *([A.Solarize(p=solarize)] if solarize else []),
                A.Normalize(MEAN, STD),
                A.ToTensorV2(),
            ]
        )
        for side, scale, blur, solarize in VIEWS
    ]

    def load(path: str) -> Any:
        image = read_rgb(path)
        return [view(image=image)["image"] for view in views]

    return _paths(photos), load
