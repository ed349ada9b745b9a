"""DINO in PyTorch: a student learns to agree with its own average on ten views of each image.

No label is used. The program prints the loss, and how many prototypes the teacher uses, since a
network that gave every image the same one would agree with itself too. By default it draws its own
images, of coloured waves.
"""

import argparse
import copy
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional

import headrace as hr


def draw_waves(folder, count):
    """Stands in for photos."""
    rng, places = np.random.default_rng(0), np.indices((64, 64)).T
    for number in range(count):
        wave = np.sin(places @ rng.uniform(-0.5, 0.5, 2))[..., None]
        pixels = rng.uniform(50, 205, 3) + rng.uniform(-50, 50, 3) * wave
        (folder / f"{number}.jpg").write_bytes(hr.image.encode_jpeg(pixels.astype(np.uint8)))
    return folder / "*.jpg"


def view(image, side, scale, blur, solarize=0):
    image = hr.image.random_resized_crop(image, side, scale, method="bicubic")
    image = hr.image.random_flip_left_right(image)
    image = hr.image.color_jitter(image, 0.4, 0.4, 0.2, 0.1, p=0.8)
    image = hr.image.random_grayscale(image, 0.2)
    image = hr.image.gaussian_blur(image, sigma=(0.1, max(side / 112, 0.5)), p=blur)
    image = hr.image.solarize(image, 128, p=solarize)
    image = hr.image.normalize(image, (0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    return image.transpose(2, 0, 1)


class Network(nn.Module):
    def __init__(self, width, depth, prototypes):
        super().__init__()
        layers = []
        for before in [3] + [width] * (depth - 1):
            layers += [nn.Conv2d(before, width, 3, 2), nn.GroupNorm(1, width), nn.GELU()]
        self.features = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.head = nn.Sequential(nn.BatchNorm1d(width), nn.Linear(width, width))
        self.prototypes = nn.Parameter(torch.randn(prototypes, width))

    def forward(self, views):
        """For each of the views, which have one size, each image's likeness to each prototype."""
        points = functional.normalize(self.head(self.features(torch.cat(views))))
        return (points @ functional.normalize(self.prototypes).T).unflatten(0, (len(views), -1))


def main(folder):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="a tiny model, for few steps")
    parser.add_argument("--photos", help="a pattern of image files, such as 'train/*/*.JPEG'")
    args = parser.parse_args()
    torch.manual_seed(1)
    hr.set_seed(1)
    large, small, width, depth, steps = (
        (32, 16, 16, 2, 60) if args.quick else (224, 96, 64, 5, 1000)
    )
    photos = hr.Dataset.list_files(args.photos or draw_waves(folder, 128))

    def views(path):
        # The ten views share this one decoding.
        image = hr.image.decode_image(hr.io.read_file(path), channels=3)
        wide = view(image, large, (0.4, 1), 1), view(image, large, (0.4, 1), 0.1, solarize=0.2)
        return wide, tuple(view(image, small, (0.05, 0.4), 0.5) for _ in range(8))

    batches = photos.map(views).shuffle().repeat().batch(32).take(steps).to_torch()
    student = Network(width, depth, prototypes=32 if args.quick else 1024)
    teacher, centre = copy.deepcopy(student).requires_grad_(False), 0
    optimizer = torch.optim.AdamW(student.parameters(), 1e-2 if args.quick else 1e-3)
    other_view = ~torch.eye(2, 10, dtype=bool)

    for step, (wide, narrow) in enumerate(batches, 1):
        taught = teacher(wide)
        targets = ((taught - centre) / 0.04).softmax(-1)
        guesses = (torch.cat([student(wide), student(narrow)]) / 0.1).log_softmax(-1)
        loss = -torch.einsum("tik,sik->tsi", targets, guesses)[other_view].mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        centre = 0.9 * centre + 0.1 * taught.mean((0, 1))
        for slow, fast in zip(teacher.parameters(), student.parameters(), strict=True):
            slow.lerp_(fast.detach(), 0.05 if args.quick else 0.01)
        if step == 1 or step % 20 == 0:
            used = len(targets.argmax(-1).unique())
            print(f"step {step}, loss: {loss.item():.2f}, prototypes in use: {used}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
