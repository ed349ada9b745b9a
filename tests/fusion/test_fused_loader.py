"""Fusion as a user meets it: through the DataLoader."""

import dataclasses
import os
import resource

import numpy as np
import pytest
from fusing import encoded, in_child, photo, plain
from PIL import Image

import headrace as hr
from headrace import _fusion

pytestmark = pytest.mark.framework
torch, cv2 = pytest.importorskip("torch"), pytest.importorskip("cv2")
T, v2 = map(pytest.importorskip, ["torchvision.transforms", "torchvision.transforms.v2"])
DataLoader = pytest.importorskip("headrace.torch").DataLoader


@dataclasses.dataclass
class Sample:
    tensor: object
    image: object


class Photos:
    def __init__(self, files, transform):
        self.files, self.transform = files, transform

    def __len__(self):
        return len(self.files)

    def __getitem__(self, index):
        return self.transform(Image.open(self.files[index]).convert("RGB"))


class Arrays(Photos):
    def __getitem__(self, index):
        return {"part": cv2.imread(self.files[index])[:40, :40, ::-1].copy(), "row": index}


class Views(Photos):
    def __getitem__(self, index):
        return cv2.flip(cv2.imread(self.files[index])[:40, :40], 1)


def steps():
    return T.Compose([T.Resize((90, 90)), T.ToTensor(), T.Normalize([0.5] * 3, [0.2] * 3)])


def in_workers(data, **options):
    """So few photos would get no workers, but a `worker_init_fn` needs them."""
    return DataLoader(data, 4, num_workers=2, worker_init_fn=int, **options)


def same_as_pytorchs(data):
    loader = in_workers(data)
    is_same = plain(list(loader)) == plain(list(torch.utils.data.DataLoader(data, 4)))
    assert is_same
    return loader


def test_batches_and_explain(files):
    resize, normalize = Image.Image.resize, T.functional.normalize
    data = Photos(files, T.Compose([steps(), lambda x: x.roll(1, 0)]))
    text = same_as_pytorchs(data).explain()
    assert "Image.resize, torchvision's to_tensor, torchvision's normalize" in text
    assert "not fused: torch's roll (8 calls)" in text
    assert (Image.Image.resize, T.functional.normalize) == (resize, normalize)


def test_a_batch_of_computed_and_deferred_tensors(files):
    def erase_some(image):
        tensor = steps()(image.copy())
        if image.getpixel((0, 0)) in erased:
            tensor[:, 10:30, 20:50] = torch.arange(30.0)
        return tensor

    erased = {Image.open(file).convert("RGB").getpixel((0, 0)) for file in files[::4]}
    same_as_pytorchs(Photos(files, erase_some))


def test_a_transform_changed_between_epochs(files):
    data = Photos(files, steps())
    loader = same_as_pytorchs(data)
    data.transform.transforms[0].size, data.transform.transforms[2].mean[1] = (70, 80), 0.1
    assert torch.equal(torch.cat(list(loader)), torch.stack(list(data)))


@pytest.mark.parametrize("kind", [Arrays, Views])
def test_arrays(files, kind):
    assert "cv2.imread" in same_as_pytorchs(kind(files, None)).explain()


def test_images_of_the_second_transforms(files):
    same_as_pytorchs(Photos(files, v2.Compose([v2.ToImage(), v2.CenterCrop(40), v2.Resize(80)])))


def test_stand_ins_within_objects_arrive_as_real_ones(files):
    data = Photos(files, lambda image: Sample(steps()(image), image.rotate(30)))
    found = [sample for batch in in_workers(data, collate_fn=list) for sample in batch]
    is_same = [plain(vars(x)) for x in found] == [plain(vars(x)) for x in data]
    assert is_same


def test_a_cut_file_is_pillows_error(tmp_path):
    (tmp_path / "cut.jpg").write_bytes(encoded(photo(0))[:-200])
    with pytest.raises(OSError, match="image file is truncated"):
        list(in_workers(Photos([tmp_path / "cut.jpg"], steps())))


@pytest.mark.skipif(not os.path.exists("/proc/self/statm"), reason="reads Linux's /proc")
@pytest.mark.parametrize("kept", ["in a batch", "in a cache"])
def test_small_results_do_not_hold_large_images(tmp_path, kept):
    Image.fromarray(np.zeros((1500, 1500, 3), "u1")).save(tmp_path / "large.png")

    def resident():
        with open("/proc/self/statm") as file:
            return int(file.read().split()[1]) * resource.getpagesize()

    def work():
        _fusion.install()
        before, results = resident(), []
        for _ in range(40):
            small = Image.open(tmp_path / "large.png").resize((20, 20))
            results.append(T.ToTensor()(small) if kept == "in a batch" else small)
            if kept == "in a cache":
                _fusion.install()
        return resident() - before

    assert in_child(work) < 20 * 1500 * 1500 * 3


@pytest.mark.parametrize("processes", [2, None])
def test_explain_of_a_pipeline(files, processes):
    def load(index):
        image = Image.open(files[index % 3]).convert("RGB").resize((300, 300))
        return np.asarray(image.quantize(4))[0, 0], os.getpid()

    ds = hr.Dataset.range(10**6).map(load, processes=processes).with_options(hr.Options(threads=2))
    assert "fused: " not in hr.Dataset.range(1).map(load).explain()
    next(pid for _, pid in ds if pid != os.getpid())
    text = ds.explain()
    assert "fused: Pillow's JPEG decoding, Image.convert, Image.resize" in text
    assert "not fused: PIL.Image.Image.quantize" in text
