"""Times `hr.image` beside its peers: `python -m benchmarks.micro.images PART [--photos DIR]`.

`small` and `large` give one thread's CPU time for each function, and `decoding` for each format.
`headrace` and `torch` run the `photos` workload with RandAugment. `views` takes ten crops of each
photo. `accuracy` compares decoding at reduced scale with `exact=True`.
"""

from __future__ import annotations

import argparse
import io
import itertools
import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import headrace as hr
from benchmarks import inputs
from benchmarks import workloads as w
from headrace import image as im

Call = Callable[[], Any]


def microseconds(call: Call | None, seconds: float = 0.05) -> str:
    """The median of at least three calls."""
    if call is None:
        return ""
    call()
    times: list[float] = []
    while len(times) < 3 or sum(times) < seconds:
        start = time.thread_time()
        call()
        times.append(time.thread_time() - start)
    return f"{np.median(times) * 1e6:,.0f}"


def print_table(header: list[str], rows: Iterable[list[str]]) -> None:
    for row in itertools.chain([header, ["---"] * len(header)], rows):
        print(f"| {' | '.join(row)} |", flush=True)


def augmentations(x: w.Array) -> dict[str, tuple[Call, Call | None, Call | None]]:
    """The same work in headrace, torchvision and OpenCV, each on the layout that it takes."""
    import cv2
    import torch
    from torchvision.transforms import v2

    f, t = v2.functional, torch.from_numpy(x).permute(2, 0, 1).contiguous()
    height, width = x.shape[:2]
    small, turn = (height * 3 // 5, width * 3 // 5), ((width - 1) / 2, (height - 1) / 2)
    matrix, levels = cv2.getRotationMatrix2D(turn, 20, 1), np.arange(256)
    pair, labels = np.stack([x, x[::-1]]), np.arange(2)
    tensors = torch.stack([t, t.flip(1)]), torch.arange(2)
    smooth = np.array([[1, 1, 1], [1, 5, 1], [1, 1, 1]]) / 13

    def grey() -> Any:
        return cv2.cvtColor(x, cv2.COLOR_RGB2GRAY)

    def by_table(table: Any) -> Any:
        return cv2.LUT(x, np.clip(table, 0, 255).astype(np.uint8))

    def by_channel(function: Callable[[Any], Any]) -> Any:
        return cv2.merge([function(plane) for plane in cv2.split(x)])

    def hue() -> Any:
        hsv = cv2.cvtColor(x, cv2.COLOR_RGB2HSV_FULL)
        hsv[..., 0] += 25
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL)

    def jitter(name: str) -> Call:
        options: dict[str, Any] = {name: (1.4, 1.4)}
        return lambda: im.color_jitter(x, **options)

    def warp(method: Any, flag: int) -> tuple[Call, Call, Call]:
        return (
            lambda: im.affine(x, 20, method=method),
            lambda: f.rotate(t, 20, v2.InterpolationMode(method)),
            lambda: cv2.warpAffine(x, matrix, (width, height), flags=flag),
        )

    def eight(call: Call) -> Call:
        return lambda: [call() for _ in range(8)]

    corners = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    pulled = corners * 0.8 + np.array([(9, 30), (20, 5), (40, 25), (3, 12)], np.float32)
    homography = cv2.getPerspectiveTransform(corners, pulled)
    places, clahe = np.indices((height, width), np.float32)[::-1], cv2.createCLAHE(4)

    def elastic() -> Any:
        noise = (cv2.randu(np.empty_like(place), -25, 25) for place in places)
        shifts = (cv2.GaussianBlur(each, (41, 41), 5) for each in noise)
        return cv2.remap(x, *map(cv2.add, places, shifts), cv2.INTER_LINEAR)

    def noise() -> Any:
        grain = cv2.randn(np.empty(x.shape, np.int16), (0,) * 3, (25.5,) * 3)
        return cv2.add(x, grain, dtype=cv2.CV_8U)

    def clahe_of_lightness() -> Any:
        lab = cv2.cvtColor(x, cv2.COLOR_RGB2LAB)
        cv2.insertChannel(clahe.apply(cv2.extractChannel(lab, 0)), lab, 0)
        return cv2.cvtColor(lab, cv2.COLOR_LAB2RGB)

    def blur(side: int, sigma: float) -> tuple[Call, Call, Call]:
        return (
            lambda: im.gaussian_blur(x, side, sigma),
            lambda: f.gaussian_blur(t, side, sigma),
            lambda: cv2.GaussianBlur(x, (side, side), sigma),
        )

    plane = grey()
    mean, std = (255 * np.array(values) for values in (w.MEAN, w.STD))
    normalizing = ((levels[:, None, None] - mean) / std).astype(np.float32)
    return {
        "resize to 60%": (
            lambda: im.resize(x, small),
            partial(f.resize, torch.from_numpy(x).permute(2, 0, 1), small),
            lambda: cv2.resize(x, small[::-1], interpolation=cv2.INTER_AREA),
        ),
        "flip": (lambda: im.flip_left_right(x), lambda: f.hflip(t), lambda: cv2.flip(x, 1)),
        "rot90": (
            lambda: im.rot90(x),
            lambda: t.rot90(1, (1, 2)).contiguous(),
            lambda: cv2.rotate(x, cv2.ROTATE_90_COUNTERCLOCKWISE),
        ),
        "normalize": (
            lambda: im.normalize(x, w.MEAN, w.STD),
            lambda: f.normalize(t.float(), list(mean), list(std), inplace=True),
            lambda: cv2.LUT(x, normalizing),
        ),
        "rotate, nearest": warp("nearest", cv2.INTER_NEAREST),
        "rotate, bilinear": warp("bilinear", cv2.INTER_LINEAR),
        "perspective": (
            partial(im.perspective, x, corners.tolist(), pulled.tolist()),
            partial(f.perspective, t, corners.tolist(), pulled.tolist()),
            lambda: cv2.warpPerspective(x, homography, (width, height)),
        ),
        # torchvision's blur is not separable, and would take minutes on the large image.
        "elastic": (lambda: im.elastic(x), None, elastic),
        "blur, 5 wide": blur(5, 1.2),
        "blur, 13 wide": (blur(13, 2)[0], None, blur(13, 2)[2]),
        "noise": (lambda: im.gaussian_noise(x), lambda: f.gaussian_noise(t), noise),
        "JPEG quality": (
            lambda: im.jpeg_quality(x, 75),
            lambda: f.jpeg(t, 75),
            lambda: cv2.imdecode(cv2.imencode(".jpg", x, [cv2.IMWRITE_JPEG_QUALITY, 75])[1], -1),
        ),
        "CLAHE, grey": (lambda: im.clahe(plane), None, lambda: clahe.apply(plane)),
        "CLAHE, RGB": (lambda: im.clahe(x), None, clahe_of_lightness),
        "brightness": (
            jitter("brightness"),
            lambda: f.adjust_brightness(t, 1.4),
            lambda: cv2.convertScaleAbs(x, alpha=1.4),
        ),
        "contrast": (
            jitter("contrast"),
            lambda: f.adjust_contrast(t, 1.4),
            lambda: by_table(1.4 * levels - 0.4 * cv2.mean(grey())[0]),
        ),
        "saturation": (
            jitter("saturation"),
            lambda: f.adjust_saturation(t, 1.4),
            lambda: cv2.addWeighted(x, 1.4, cv2.cvtColor(grey(), cv2.COLOR_GRAY2RGB), -0.4, 0),
        ),
        "hue": (lambda: im.adjust_hue(x, 0.1), lambda: f.adjust_hue(t, 0.1), hue),
        "gamma": (
            lambda: im.adjust_gamma(x, 2),
            lambda: f.adjust_gamma(t, 2),
            lambda: by_table(levels**2 / 255),
        ),
        "sharpness": (
            lambda: im.adjust_sharpness(x, 1.4),
            lambda: f.adjust_sharpness(t, 1.4),
            lambda: cv2.filter2D(x, -1, np.pad([[1.4]], 1) - 0.4 * smooth),
        ),
        "posterize": (
            lambda: im.posterize(x, 4),
            lambda: f.posterize(t, 4),
            lambda: by_table(levels & 0xF0),
        ),
        "solarize": (
            lambda: im.solarize(x, 0.5),
            lambda: f.solarize(t, 128),
            lambda: by_table(np.minimum(levels, 255 - levels)),
        ),
        "autocontrast": (
            lambda: im.autocontrast(x),
            lambda: f.autocontrast(t),
            lambda: by_channel(lambda plane: cv2.normalize(plane, plane, 0, 255, cv2.NORM_MINMAX)),
        ),
        "equalize": (
            lambda: im.equalize(x),
            lambda: f.equalize(t),
            lambda: by_channel(cv2.equalizeHist),
        ),
        "grey": (lambda: im.rgb_to_grayscale(x), lambda: f.rgb_to_grayscale(t), grey),
        "erasing": (lambda: im.random_erasing(x, 1), partial(v2.RandomErasing(1), t), None),
        "rand_augment, 8 calls": (
            eight(lambda: im.rand_augment(x)),
            eight(partial(v2.RandAugment(), t)),
            None,
        ),
        "mixup of 2": (
            lambda: im.mixup(pair, labels, num_classes=2),
            partial(v2.MixUp(num_classes=2), tensors[0].float(), tensors[1]),
            lambda: [cv2.addWeighted(a, 0.3, b, 0.7, 0) for a, b in (pair, pair[::-1])],
        ),
        "cutmix of 2": (
            lambda: im.cutmix(pair, labels, num_classes=2),
            partial(v2.CutMix(num_classes=2), *tensors),
            None,
        ),
    }


def sample(photos: Path | None, size: tuple[int, int]) -> Image.Image:
    """A mosaic of photos, so that a large image has as much detail as a small one."""
    paths, mosaic = iter(inputs.source_photos(photos)), Image.new("RGB", size[::-1])
    for top in range(0, size[0], 375):
        for left in range(0, size[1], 500):
            mosaic.paste(Image.open(next(paths)).resize((500, 375)), (left, top))
    return mosaic


def functions(photos: Path | None, size: tuple[int, int]) -> None:
    import cv2
    import torch

    cv2.setNumThreads(1)
    torch.set_num_threads(1)
    calls = augmentations(np.array(sample(photos, size)))
    print_table(
        [f"µs at {size[1]}x{size[0]}", "headrace", "torchvision", "OpenCV"],
        ([name, *map(microseconds, peers)] for name, peers in calls.items()),
    )


def decoding(photos: Path | None) -> None:
    import cv2
    from PIL import AvifImagePlugin

    AvifImagePlugin.DEFAULT_MAX_THREADS = 1
    cv2.setNumThreads(1)
    photo = sample(photos, (375, 500))

    def saved(image: Image.Image, format: str, **options: Any) -> bytes:
        image.save(file := io.BytesIO(), format, **options)
        return file.getvalue()

    deep = np.asarray(photo).astype(np.uint16) * 257 ^ np.asarray(photo)[::-1] >> 4
    files = {
        "JPEG 4:4:4": saved(photo, "JPEG", quality=96, subsampling=0),
        "JPEG 4:2:0": saved(photo, "JPEG", quality=85),
        "JPEG, progressive": saved(photo, "JPEG", quality=85, progressive=True),
        "JPEG, grey": saved(photo.convert("L"), "JPEG", quality=85),
        "JPEG, CMYK": saved(photo.convert("CMYK"), "JPEG", quality=85),
        "JPEG, 32²": saved(photo.resize((32, 32)), "JPEG", quality=85),
        "PNG": saved(photo, "PNG"),
        "PNG, RGBA": saved(photo.convert("RGBA"), "PNG"),
        "PNG, 16 bits": hr.image.encode_png(deep, 6),
        "PNG, palette": saved(photo.quantize(), "PNG"),
        "PNG, 32²": saved(photo.resize((32, 32)), "PNG"),
        **{
            format: saved(photo, format) for format in ("WebP", "GIF", "BMP", "TIFF", "AVIF", "PPM")
        },
        "TIFF, LZW": saved(photo, "TIFF", compression="tiff_lzw", tiffinfo={317: 2}),
        "TIFF, Deflate": saved(photo, "TIFF", compression="tiff_adobe_deflate", tiffinfo={317: 2}),
        "TIFF, JPEG": saved(photo, "TIFF", compression="jpeg"),
        "TIFF, Group 4": saved(
            photo.convert("1", dither=Image.Dither.NONE), "TIFF", compression="group4"
        ),
    }
    decoders: dict[str, Callable[[bytes], Any]] = {
        "headrace": lambda data: im.decode_image(data, 3),
        "Pillow": lambda data: Image.open(io.BytesIO(data)).convert("RGB"),
        "OpenCV": lambda data: cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR),
    }
    print_table(
        ["µs for a whole 500x375 image", *decoders],
        (
            [name, *(microseconds(partial(decode, data)) for decode in decoders.values())]
            for name, data in files.items()
        ),
    )


def print_rate(name: str, batches: Iterable[Any], seconds: float = 3) -> None:
    iterator, count = iter(batches), 0
    for _ in range(6):
        next(iterator)
    start = time.perf_counter()
    while time.perf_counter() - start < seconds:
        count += len(next(iterator)[0])
    print(f"{name}: {count / (time.perf_counter() - start):,.0f} images a second")


def headrace(photos: Path | None) -> None:
    def load(path: Any, label: Any) -> Any:
        image = im.decode_image(hr.io.read_file(path), channels=3)
        image = im.random_flip_left_right(im.random_resized_crop(image, (w.CROP, w.CROP)))
        return im.normalize(im.rand_augment(image), w.MEAN, w.STD), label

    job = inputs.prepare("photos", photos)
    dataset = hr.ImageFolderDataset(job.folder / "images").map(load).shuffle(seed=1)
    print_rate("headrace", dataset.batch(job.batch).repeat())


def torch(photos: Path | None) -> None:
    import torch
    from torchvision.io import decode_image
    from torchvision.transforms import v2

    job = inputs.prepare("photos", photos)
    paths, labels = job.labelled_photos()
    augment = [v2.RandomResizedCrop(w.CROP), v2.RandomHorizontalFlip(), v2.RandAugment()]
    finish = [v2.ToDtype(torch.float32, scale=True), v2.Normalize(w.MEAN, w.STD, inplace=True)]
    forms = {
        "tensors": [partial(decode_image, mode="RGB"), *augment, *finish],
        "Pillow": [lambda path: Image.open(path).convert("RGB"), *augment, v2.ToImage(), *finish],
    }

    class Photos(torch.utils.data.Dataset):
        def __init__(self, steps: list[Any]) -> None:
            self.load = v2.Compose(steps)

        def __len__(self) -> int:
            return len(paths)

        def __getitem__(self, index: int) -> Any:
            return self.load(paths[index]), labels[index]

    for name, steps in forms.items():
        for workers in (w.CORES, w.CORES + 1):
            loader = torch.utils.data.DataLoader(
                Photos(steps), job.batch, True, num_workers=workers
            )
            print_rate(f"DataLoader on {name}, {workers} workers", loader, seconds=2)


def views(photos: Path | None) -> None:
    def ten_crops(path: Any) -> Any:
        image = im.decode_image(hr.io.read_file(path), 3)
        return tuple(im.random_resized_crop(image, 96) for _ in range(10))

    paths = [str(path) for path in inputs.source_photos(photos)]
    pipeline = hr.Dataset.from_tensor_slices(paths).map(ten_crops, native=True).batch(16)
    passes: dict[str, Call] = {"loop": lambda: map(ten_crops, paths), "pipeline": lambda: pipeline}
    for name, results in passes.items():
        times = []
        for _ in range(3):
            start = time.process_time()
            for _ in results():
                pass
            times.append((time.process_time() - start) / len(paths))
        print(f"{name}: {np.median(times) * 1e6:,.0f} µs of CPU time for ten crops")


def crops(paths: list[Path], size: int, exact: bool) -> w.Array:
    def load(path: Any) -> Any:
        return im.random_resized_crop(im.decode_image(hr.io.read_file(path), 3), size, seed=1)

    dataset = hr.Dataset.from_tensor_slices([str(path) for path in paths]).map(load, native=True)
    return np.stack(list(dataset.with_options(hr.Options(exact=exact))))


def accuracy(photos: Path | None) -> None:
    """Only the crops that were decoded at reduced scale count towards the PSNR."""
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()

    def classes(images: w.Array) -> Any:
        with torch.inference_mode():
            batch = torch.from_numpy(im.normalize(images, w.MEAN, w.STD)).permute(0, 3, 1, 2)
            return torch.cat([model(part).argmax(1) for part in batch.split(16)]).numpy()

    def row(name: str, paths: list[Path], size: int) -> list[str]:
        reduced, exact = (crops(paths, size, exact) for exact in (False, True))
        errors = ((reduced.astype(np.float32) - exact) ** 2).mean(axis=(1, 2, 3))
        differ = errors > 0
        psnr = 10 * np.log10(255**2 / errors[differ])
        figures = [f"{psnr.mean():.1f}", f"{psnr.min():.1f}"] if differ.any() else ["", ""]
        noise = np.random.default_rng(0).integers(-1, 2, exact.shape, np.int16)
        truth, noisy = classes(exact), (exact + noise).clip(0, 255).astype(np.uint8)
        same = [f"{np.mean(classes(images) == truth):.1%}" for images in (reduced, noisy)]
        return [f"{name} to {size}²", f"{differ.sum()} of {len(paths)}", *figures, *same]

    small = inputs.source_photos(photos)
    large = sorted(inputs.prepare("large", photos).folder.glob("images/*/000[0-3].jpg"))
    print_table(
        ["Crops", "Reduced", "Mean dB", "Worst dB", "Same top class", "The same under ±1 of noise"],
        [row("photos", small, 224), row("photos", small, 96), row("12 MP", large, 224)],
    )


def main() -> None:
    parts: dict[str, Callable[[Path | None], None]] = {
        "small": partial(functions, size=(224, 224)),
        "large": partial(functions, size=(1500, 2000)),
        **{part.__name__: part for part in (decoding, headrace, torch, views, accuracy)},
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--photos", type=Path, help="JPEGs to use")
    options = parser.parse_args()
    parts[options.part](options.photos)


if __name__ == "__main__":
    main()
