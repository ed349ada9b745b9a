"""OpenCV's and Albumentations' calls give the same bits when they are fused."""

import functools
import hashlib
import random

import numpy as np
import pytest
from fusing import encoded, photo, same_when_fused
from PIL import Image

pytestmark = pytest.mark.framework
cv2, torch = pytest.importorskip("cv2"), pytest.importorskip("torch")
A = pytest.importorskip("albumentations")
ToTensorV2 = pytest.importorskip("albumentations.pytorch").ToTensorV2


class Photos(torch.utils.data.Dataset):
    def __init__(self, files, transform):
        self.files, self.transform = files, transform

    def __getitem__(self, index):
        image = cv2.imread(self.files[index % len(self.files)])
        image = cv2.cvtColor(image, cv2.COLOR_BGR2RGB)
        mask = np.arange(image.shape[0] * image.shape[1]).reshape(image.shape[:2]) % 7
        if self.transform is not None:
            image, mask = self.transform(image=image, mask=mask.astype("u1")).values()
        return {"image": image, "mask": mask}


class Own(A.RandomCrop):
    def apply(self, image, **params):
        return cv2.medianBlur(super().apply(image, **params), 3)


class OwnCall(A.NoOp):
    def __call__(self, force_apply=False, **data):
        return {**data, "image": cv2.medianBlur(data["image"], 3)}


def smoothed(image, **_):
    normalized = A.Normalize(0, 1, max_pixel_value=1)(image=image)["image"]
    return cv2.medianBlur(normalized, 3).astype("u1")


RECIPES = {
    "train": lambda: [
        A.RandomResizedCrop((32, 32)),
        A.HorizontalFlip(),
        A.Affine(rotate=(-15, 15), p=0.5),
        A.RandomBrightnessContrast(),
    ],
    "evaluate": lambda: [A.SmallestMaxSize(40), A.CenterCrop(32, 32)],
    "crop": lambda: [A.VerticalFlip(), A.RandomCrop(32, 32), A.HorizontalFlip()],
    "pad": lambda: [A.RandomCrop(99, 99, pad_if_needed=True), A.LongestMaxSize(20)],
    "groups": lambda: [A.OneOf([A.Blur(), A.HorizontalFlip()]), A.Compose([A.CenterCrop(30, 30)])],
    "measuring": lambda: [A.RandomBrightnessContrast(brightness_by_max=False), A.CLAHE()],
    "subclass": lambda: [A.HorizontalFlip(), Own(20, 20)],
    "own_call": lambda: [A.HorizontalFlip(), OwnCall()],
    "function": lambda: [A.Lambda(image=smoothed, p=0.5)],
}


@pytest.mark.parametrize("ending", [0, 1, 2])
@pytest.mark.parametrize("name", RECIPES)
def test_albumentations(files, name, ending):
    steps = A.Compose([*RECIPES[name](), *[A.Normalize(), ToTensorV2()][:ending]], seed=1)
    data = torch.utils.data.Subset(Photos(files, steps), range(99))
    report = same_when_fused(data.__getitem__)
    assert report.fused["cv2.cvtColor"] == 18
    if ending == 2 and name != "own_call":
        assert report.fused["albumentations' ToTensorV2"] == 24


def test_a_changed_transform_takes_effect(files):
    steps = A.Compose([A.Normalize()])

    def load(index):
        steps.transforms[0].mean_np[0] = index
        return steps(image=cv2.imread(files[0]))

    assert same_when_fused(load, 4).fused["albumentations' Normalize"] == 4


def test_grey_images(files):
    steps = A.Compose(
        [A.RandomCrop(30, 30), A.HorizontalFlip(), A.Normalize(0.5, 0.2), ToTensorV2()]
    )
    same_when_fused(lambda i: steps(image=cv2.imread(files[i], cv2.IMREAD_GRAYSCALE)), 8)


@pytest.mark.parametrize("flags", [-1, 0, 1, 2, 4, 17, 129, 256])
def test_decoding(files, flags, tmp_path):
    exif = Image.Exif()
    exif[0x112] = 6
    (tmp_path / "turned.jpg").write_bytes(encoded(photo(0), exif=exif))
    (tmp_path / "cut.jpg").write_bytes(encoded(photo(0))[:-300])
    (tmp_path / "text.png").write_bytes(b"text")
    paths = [*files, *map(str, tmp_path.iterdir())]

    def load(index):
        data = np.fromfile(paths[index], np.uint8)
        return cv2.imread(paths[index], flags), cv2.imdecode(data, flags), cv2.imread("absent.jpg")

    same_when_fused(load, len(paths))


def test_a_stand_in_acts_as_an_array(files):
    def load(index):
        image = cv2.imread(files[index % 4])[:, :, ::-1]
        part = image[5:30, 35:3:-1]
        flipped = cv2.flip(part, index % 3 - 1)
        small = cv2.resize(part, (9, 9))
        match random.randrange(6):
            case 0:
                part[2:9] = 0
            case 1:
                image[:] = 255 - image
            case 2:
                return np.concatenate([part, flipped]), image.mean(), len(image), f"{part}"
            case 3:
                return np.asarray(part) / 2, np.sqrt(flipped), image[0, 0], image[::2], part[..., 0]
            case 4:
                return torch.from_numpy(flipped), torch.tensor(flipped), Image.fromarray(part)
        return image, part, flipped, small, image is None, isinstance(part, np.ndarray)

    report = same_when_fused(load, 60)
    assert report.fused["cv2.flip"] == 60


def digest(image):
    return hashlib.sha1(image).hexdigest()


def read(path):
    return cv2.imread(path)


@functools.cache
def cached(path):
    return cv2.imread(path)


def rarely_compiled(path):
    image = cv2.imread(path)
    return digest(image) if random.random() < 0.2 else image


def boxed(path):
    sample = {"image": cv2.imread(path)}
    return [cv2.medianBlur(image, 3) for image in sample.values()]


def through_a_closure(path):
    image = read(path)
    return (lambda: cv2.medianBlur(image, 3))()


def through_a_cache(path):
    shape = cached(path).shape
    return shape, digest(cached(path))


def rebound(path, function=np.array):
    image = cv2.imread(path)
    function = digest
    return function(image)


@pytest.mark.parametrize(
    "load",
    [
        *(rarely_compiled, boxed, through_a_closure, through_a_cache, rebound),
        lambda path: cv2.createCLAHE().apply(cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2GRAY)),
        lambda path: bytes(memoryview(read(path))),
        lambda path: digest(list(map(read, [path])).pop()),
        eval("lambda path: digest(cv2.imread(path))"),
    ],
)
def test_compiled_code_gets_a_real_array(files, load):
    report = same_when_fused(lambda index: load(files[0]))
    assert any("with the result of cv2.imread" in name for name in report.stopped)
