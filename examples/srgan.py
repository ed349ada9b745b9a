"""SRGAN in PyTorch, from pairs of small and large PNGs in a bucket or a folder.

    python srgan.py 'gs://bucket/64/*.png' 'gs://bucket/256/*.png'

The two listings are zipped before they are shuffled, so they stay paired with no shared seed and
no hard-coded size. Models and the data's position are saved each epoch, and a rerun goes on.
"""

import argparse
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from tqdm import tqdm

import headrace as hr


def load(path):
    image = hr.image.decode_png(hr.io.read_file(path), channels=3)
    return np.transpose(hr.image.convert_image_dtype(image, np.float32), (2, 0, 1))


def conv(inputs, outputs, size=3, stride=1):
    return nn.Conv2d(inputs, outputs, size, stride, size // 2)


class Residual(nn.Sequential):
    def forward(self, x):
        return x + super().forward(x)


def make_generator(width, blocks, reach):
    def normed():
        return conv(width, width), nn.BatchNorm2d(width)

    def upsampling():
        return conv(width, 4 * width), nn.PixelShuffle(2), nn.PReLU()

    body = Residual(*(Residual(*normed(), nn.PReLU(), *normed()) for _ in range(blocks)), *normed())
    head, tail = (conv(3, width, reach), nn.PReLU()), (conv(width, 3, reach), nn.Sigmoid())
    return nn.Sequential(*head, body, *upsampling(), *upsampling(), *tail)


def make_discriminator(width):
    layers, inputs = [], 3
    for index in range(8):
        outputs = width << index // 2
        norm = nn.BatchNorm2d(outputs) if index else nn.Identity()
        layers += [conv(inputs, outputs, stride=1 + index % 2), norm, nn.LeakyReLU(0.2)]
        inputs = outputs
    dense = nn.Linear(36 * inputs, 16 * width), nn.LeakyReLU(0.2), nn.Linear(16 * width, 1)
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(6), nn.Flatten(), *dense)


def vgg_features():
    """VGG19 as far as block5_conv4. Its weights are downloaded."""
    from torchvision import models, transforms

    normalize = transforms.Normalize((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    layers = models.vgg19(weights="DEFAULT").features[:35]
    return nn.Sequential(normalize, layers).eval().requires_grad_(False)


def judged(scores, truth):
    return functional.binary_cross_entropy_with_logits(scores, torch.full_like(scores, truth))


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


@torch.no_grad()
def draw(generator, small, large, path):
    """Writes rows of input, output and truth, and returns the output's PSNR."""
    output = generator.eval()(small)
    generator.train()
    columns = torch.cat([functional.interpolate(small, scale_factor=4), output, large], dim=3)
    picture = columns.permute(0, 2, 3, 1).flatten(0, 1).contiguous().cpu().numpy()
    path.write_bytes(hr.image.encode_png(hr.image.convert_image_dtype(picture, np.uint8)))
    return -10 * functional.mse_loss(output, large).log10().item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("small", help="a pattern for the inputs")
    parser.add_argument("large", help="a pattern for the targets, four times as wide and as high")
    parser.add_argument("--quick", action="store_true", help="tiny networks, and a loss on pixels")
    parser.add_argument("--epochs", type=int, default=100)
    parser.add_argument("--output", type=Path, default=Path("srgan"))
    args = parser.parse_args()
    torch.manual_seed(1)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    batch_size, rate = (4, 5e-3) if args.quick else (128, 1e-4)

    sides = [hr.Dataset.list_files(pattern).map(load) for pattern in (args.small, args.large)]
    train, shown = hr.Dataset.zip(*sides).split([len(sides[0]) - 4, 4])
    loader = train.shuffle(seed=1).batch(batch_size).to_torch(device)
    (shown,) = shown.batch(4).to_torch(device)

    generator = make_generator(*((12, 1, 3) if args.quick else (64, 16, 9))).to(device)
    discriminator = make_discriminator(2 if args.quick else 64).to(device)
    features = nn.Identity() if args.quick else vgg_features().to(device)
    optimizers = [torch.optim.Adam(x.parameters(), rate) for x in (generator, discriminator)]

    args.output.mkdir(parents=True, exist_ok=True)
    saved, checkpoint = [generator, discriminator, *optimizers, loader], args.output / "latest.pt"
    if checkpoint.exists():
        for part, state in zip(saved, torch.load(checkpoint, device), strict=True):
            part.load_state_dict(state)

    while loader.epoch < args.epochs:
        for small, large in tqdm(loader, f"epoch {loader.epoch + 1}", leave=False):
            output = generator(small)
            real, fake = discriminator(large), discriminator(output.detach())
            descend(optimizers[1], judged(real, 1) + judged(fake, 0))
            content = functional.mse_loss(features(output), features(large))
            descend(optimizers[0], content + 1e-3 * judged(discriminator(output), 1))
        psnr = draw(generator, *shown, args.output / "latest.png")
        print(f"epoch {loader.epoch}: PSNR {psnr:.1f} dB on pairs that were held out")
        torch.save([part.state_dict() for part in saved], checkpoint.with_suffix(".partial"))
        checkpoint.with_suffix(".partial").replace(checkpoint)


if __name__ == "__main__":
    main()
