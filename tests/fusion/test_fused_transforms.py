"""torchvision's, timm's and Hugging Face's transforms give the same bits when they are fused."""

import copy
import pickle
import random

import numpy as np
import pytest
from fusing import in_child, photo, same_when_fused
from PIL import Image

from headrace import _fusion

pytestmark = pytest.mark.framework
torch = pytest.importorskip("torch")
torchvision = pytest.importorskip("torchvision")
T, v2, tv_tensors = (
    torchvision.transforms,
    pytest.importorskip("torchvision.transforms.v2"),
    torchvision.tv_tensors,
)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
BICUBIC = T.InterpolationMode.BICUBIC


def opened(files, index):
    return torchvision.datasets.folder.pil_loader(files[index % len(files)])


def stops(report):
    return {name for name in report.stopped if "progressive" not in name}


def ending(m):
    scale = [m.ToImage(), m.ToDtype(torch.float32, scale=True)] if m is v2 else [m.ToTensor()]
    return [*scale, m.Normalize(MEAN, STD)]


RECIPES = {
    "train": lambda m: [m.RandomResizedCrop(48), m.RandomHorizontalFlip()],
    "evaluate": lambda m: [m.Resize(56, BICUBIC), m.CenterCrop(48)],
    "pad": lambda m: [m.RandomCrop(40, padding=4), m.RandomVerticalFlip()],
    "jitter": lambda m: [m.Resize(40), m.ColorJitter(0.4, 0.4, 0.4, 0.1), m.RandomGrayscale(0.5)],
    "trivial": lambda m: [m.Resize(40), m.TrivialAugmentWide(interpolation=BICUBIC)],
    "rand": lambda m: [m.Resize(40), m.RandAugment(3)],
    "warp": lambda m: [m.Resize(40), m.RandomPerspective(), m.RandomAffine(20, shear=9, fill=5)],
}


@pytest.mark.parametrize("module", [T, v2], ids=["v1", "v2"])
@pytest.mark.parametrize("name", RECIPES)
def test_recipes_on_pillow_images(files, name, module):
    steps = module.Compose([*RECIPES[name](module), *ending(module)])
    report = same_when_fused(lambda i: steps(opened(files, i)), 40)
    assert report.fused["torchvision's normalize"] == 40
    assert not stops(report)


@pytest.mark.parametrize("start", ["ToImage", "PILToTensor", "decode_image"])
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.filterwarnings("ignore")
def test_recipes_on_tensors(files, name, start):
    steps = v2.Compose([*RECIPES[name](v2), *ending(v2)[1:], v2.ToPureTensor()])

    def load(index):
        if start == "decode_image":
            return steps(torchvision.io.decode_image(files[index % len(files)], "RGB"))
        return steps(getattr(v2, start)()(opened(files, index)))

    if name == "trivial":
        steps.transforms[1].interpolation = T.InterpolationMode.BILINEAR
    report = same_when_fused(load)
    assert name not in ("train", "evaluate") or not stops(report)


@pytest.mark.filterwarnings("ignore")
def test_masks_boxes_and_settings_by_type(files):
    steps = v2.Compose(
        [
            v2.ToImage(),
            v2.RandomResizedCrop(40),
            v2.RandomHorizontalFlip(),
            v2.RandomApply([v2.Pad(3, fill={tv_tensors.Image: 9, "others": 255})]),
            v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True),
            v2.Normalize(MEAN, STD, inplace=True),
            v2.RandomErasing(),
        ]
    )

    def load(index):
        image = opened(files, index)
        mask = tv_tensors.Mask(np.array(image.convert("L")) // 20)
        size = image.size[::-1]
        boxes = tv_tensors.BoundingBoxes([[3, 4, 30, 35]], format="XYXY", canvas_size=size)
        return steps(image, {"mask": mask, "boxes": boxes})

    assert same_when_fused(load).fused["torchvision's resized_crop"] == 24


def written_through_a_view(x):
    x[..., 1:9, 2:7].zero_()
    return x


def written_behind_a_view(x):
    view = x.unsqueeze(0)
    x.mul_(2)
    return view[0]


def copied_into(x):
    out = torch.zeros(2, *x.shape, dtype=x.dtype)
    out[1] = x
    return out[1]


TENSOR_STEPS = [
    *(written_through_a_view, written_behind_a_view, copied_into, copy.deepcopy, torch.as_tensor),
    *(lambda x: x * 2, lambda x: 1 - x, lambda x: x / 3, lambda x: x + random.random()),
    *(
        lambda x: x.float(),
        lambda x: x.to(torch.float64),
        lambda x: x.to("cpu"),
        lambda x: x.half(),
    ),
    *(lambda x: x.mul_(3), lambda x: x.flip(-1), lambda x: x.flip(0), lambda x: x[:, 1:, :-1]),
    lambda x: x.sub_(1),
    lambda x: x - torch.tensor(MEAN)[:, None, None],
    lambda x: x * torch.arange(x.shape[-1]),
    lambda x: x * torch.arange(x.shape[-2])[None, :, None],
    lambda x: x - x.float().mean(),
    lambda x: torch.stack([x])[0],
    lambda x: torch.cat([x, x], dim=1),
    lambda x: torch.from_numpy(np.asarray(x).copy()),
    lambda x: pickle.loads(pickle.dumps(x)),
    lambda x: x.view(-1).view(x.shape),
    lambda x: x.permute(0, 2, 1),
    lambda x: tv_tensors.Image(x),
    lambda x: T.Normalize(MEAN, STD, inplace=random.random() < 0.5)(x),
    lambda x: T.ConvertImageDtype(torch.float32)(x),
    lambda x: v2.Resize((20, 30))(x),
]


def test_random_programs_on_tensors(files):
    def load(index):
        start = random.choice([T.ToTensor(), T.PILToTensor(), v2.ToImage()])
        tensors = [start(opened(files, index).resize((24, 20)))]
        for _ in range(4):
            tensors.append(random.choice(TENSOR_STEPS)(random.choice(tensors[-2:])))
        return tensors, [(len(x), x.ndim, x.dtype, x.is_contiguous()) for x in tensors]

    same_when_fused(load, 600, errors=True)


def test_a_changed_transform_takes_effect(files):
    mean, std = [0.5] * 3, torch.ones(3)
    steps = T.Compose([T.Resize((8, 8)), T.ToTensor(), T.Normalize(mean, std)])

    def load(index):
        mean[0], std[index % 3], steps.transforms[0].size = index / 9, 1 + index, (8, 8 + index)
        return steps(opened(files, 0))

    same_when_fused(load, 80)


def test_an_array_is_read_when_it_is_passed():
    def load(index):
        pixels = np.array(photo(index))
        results = T.ToTensor()(pixels), Image.fromarray(pixels)
        pixels[:] = 0
        return results

    assert same_when_fused(load, 4).fused["Image.fromarray"] >= 4


def test_writing_into_a_batch(files):
    steps = T.Compose([T.Resize((16, 24)), *ending(T)])

    def work():
        _fusion.install()
        batch, samples = np.zeros((3, 3, 16, 24), "f4"), [steps(opened(files, i)) for i in range(3)]
        for row, sample in zip(batch, samples, strict=True):
            assert _fusion.is_deferred(sample) and sample.shape == (3, 16, 24)
            _fusion.write(sample, row)
        with pytest.raises(ValueError, match="4608 aligned bytes"):
            _fusion.write(samples[0], batch)
        return batch, torch.utils.data.default_collate(samples).numpy()

    expected = np.stack([steps(opened(files, i)) for i in range(3)])
    assert all((batch == expected).all() for batch in in_child(work))


@pytest.mark.parametrize("policy", ["rand-m9-mstd0.5-inc1", "original", "augmix-m5", "3a", None])
def test_timm(files, policy):
    data = pytest.importorskip("timm.data")
    options = {"auto_augment": policy, "re_prob": 0.25, "re_mode": "pixel"}
    steps = data.create_transform(40, is_training=True, interpolation="random", **options)
    report = same_when_fused(lambda i: steps(opened(files, i)), 100)
    assert report.fused["torchvision's to_tensor"] == 100


@pytest.mark.parametrize(
    "name",
    ["ViTImageProcessor", "CLIPImageProcessor", "ConvNextImageProcessor", "CLIPImageProcessorPil"],
)
def test_hugging_face_processors(files, name):
    processor = getattr(pytest.importorskip("transformers"), name)()

    def load(index):
        one = processor(opened(files, index), return_tensors="pt")["pixel_values"].squeeze(0)
        return one, index < 2 and processor([Image.open(path) for path in files[:3]])

    report = same_when_fused(load, 8)
    assert report.fused["Image.resize" if "Pil" in name else "torchvision's normalize"] >= 8
