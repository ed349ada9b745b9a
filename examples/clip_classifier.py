"""A small 3D convolutional network that classifies videos, in PyTorch.

`--videos` names a folder with a folder of videos for each class, as in UCF101 and Kinetics. Without
it, the videos are made up: a disc that rises, falls, grows or shrinks. Played backwards, each class
is another, so no single frame gives the answer. It needs `pip install 'headrace[video]'`.
"""

import argparse
import tempfile
from pathlib import Path

import av
import numpy as np
import torch
from torch import nn

import headrace as hr

FRAMES, STRIDE = 8, 2
#: The change of the disc's row and radius in each frame.
MOTIONS = {"falls": (1, 0), "grows": (0, 0.5), "rises": (-1, 0), "shrinks": (0, -0.5)}


def make_up_videos(folder, count):
    rng, (time, rows, columns) = np.random.default_rng(0), np.indices((24, 64, 64))
    time = time - 12
    for name, (fall, growth) in MOTIONS.items():
        (folder / name).mkdir()
        for number in range(count):
            row, column, radius = *rng.uniform(24, 40, 2), rng.uniform(9, 13)
            disc = np.hypot(rows - row - fall * time, columns - column) < radius + growth * time
            colours = np.uint8([rng.integers(0, 90, 3), rng.integers(160, 256, 3)])
            with av.open(folder / name / f"{number}.mp4", "w") as file:
                stream = file.add_stream("libx264", 12, width=64, height=64)
                for frame in colours[disc.astype(int)]:
                    file.mux(stream.encode(av.VideoFrame.from_ndarray(frame)))
                file.mux(stream.encode())
    return folder


def make_pipelines(videos, side, batch_size):
    def finish(clip, label):
        return hr.image.normalize(clip, 0.45, 0.225).transpose(3, 0, 1, 2), label

    def for_training(path, label):
        clip = hr.video.random_clip(path, FRAMES, STRIDE, pad=True)
        clip = hr.image.random_resized_crop(clip, (side, side), scale=(0.6, 1))
        return finish(hr.image.random_flip_left_right(clip), label)

    def for_validation(path, label):
        spare = hr.video.info(path)["num_frames"] - FRAMES * STRIDE
        clip = hr.video.read_clip(path, FRAMES, max(spare // 2, 0), STRIDE, pad=True)
        return finish(hr.image.resize(clip, (side, side)), label)

    train, validation = videos.split([0.8, 0.2])
    train = train.shuffle(seed=1).map(for_training).ignore_errors().batch(batch_size)
    return train, validation.map(for_validation).ignore_errors().batch(batch_size)


def make_model(classes, widths):
    layers = []
    for before, after in zip((3, *widths), widths, strict=False):
        layers += [nn.Conv3d(before, after, 3, (1, 2, 2), 1), nn.BatchNorm3d(after), nn.ReLU()]
    return nn.Sequential(
        *layers, nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(widths[-1], classes)
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few videos, and a tiny model")
    parser.add_argument("--videos", type=Path, help="a folder with a folder for each class")
    parser.add_argument("--epochs", type=int, default=12)
    args = parser.parse_args()
    torch.manual_seed(1)
    hr.set_seed(1)
    count, side, widths = (25, 24, (8, 16, 16)) if args.quick else (200, 64, (16, 32, 64, 64))
    if args.quick:
        torch.set_num_threads(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"

    with tempfile.TemporaryDirectory() as folder:
        videos = hr.VideoFolderDataset(args.videos or make_up_videos(Path(folder), count))
        train, validation = make_pipelines(videos, side, 16)
        train, validation = train.to_torch(device=device), validation.to_torch(device=device)
        model = make_model(len(videos.class_names), widths).to(device)
        optimizer = torch.optim.AdamW(model.parameters(), 1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs)
        for epoch in range(1, args.epochs + 1):
            model.train()
            for clips, labels in train:
                optimizer.zero_grad()
                nn.functional.cross_entropy(model(clips), labels).backward()
                optimizer.step()
            schedule.step()
            model.eval()
            with torch.no_grad():
                right = torch.cat([model(x).argmax(1) == labels for x, labels in validation])
            print(f"epoch {epoch}, validation accuracy: {right.float().mean():.1%}")


if __name__ == "__main__":
    main()
