"""What a function receives is its own, and what it has given does not change afterwards."""

import numpy as np
import pytest
from PIL import Image

import headrace as hr

D = hr.Dataset


def raise_image(image):
    image.putpixel((0, 0), image.getpixel((0, 0)) + 1)
    return image.getpixel((0, 0))


def raise_first(items):
    items[0] += 1
    return int(items[0])


def torch_tensor():
    import torch

    return torch.zeros(1)


def torch_subclass():
    from torchvision import tv_tensors

    return tv_tensors.Mask([0])


KINDS = [
    (lambda: np.zeros(1), raise_first),
    (lambda: np.ma.zeros(1), raise_first),
    (lambda: [0], raise_first),
    (lambda: [0, "a"], raise_first),
    (lambda: {0: 0}, raise_first),
    (lambda: {1: [0]}, lambda nest: raise_first(nest[1])),
    (lambda: Image.new("L", (2, 2)), raise_image),
    pytest.param(torch_tensor, raise_first, marks=pytest.mark.framework),
    pytest.param(torch_subclass, raise_first, marks=pytest.mark.framework),
]


@pytest.mark.parametrize("make, change", KINDS)
def test_writing_changes_no_source_and_no_later_epoch(make, change):
    held = make()
    sources = [
        D.from_source([held] * 2),
        D.range(2).map(lambda _: held),
        D.from_generator(lambda: [held] * 2),
        D.from_source([held] * 2).cache(),
        D.from_source([held] * 2).filter(change),
    ]
    for source in sources:
        ds = source.map(change)
        assert [int(x) for _ in range(2) for x in ds] == [1] * 4
    assert change(held) == 1


@pytest.mark.parametrize("make, change", KINDS)
def test_a_generator_may_reuse_what_it_yields(make, change):
    def reusing():
        held = make()
        for _ in range(3):
            yield held
            change(held)

    ds = D.from_generator(reusing).batch(3, collate_fn=lambda rows: [change(x) for x in rows])
    assert next(iter(ds)).tolist() == [1, 2, 3]


def test_other_objects_pass_by_reference():
    marker = object()
    assert next(iter(D.from_source([{1: marker}]).map(lambda x: x)))[1] is marker


def test_an_image_that_nothing_else_holds_is_left_unread(tmp_path):
    Image.new("RGB", (64, 64)).save(tmp_path / "a.jpg")

    def draft(image):
        image.draft("RGB", (8, 8))
        return image.size

    assert list(D.list_files(tmp_path / "a.jpg").map(Image.open).map(draft)) == [(8, 8)]
    held = Image.open(tmp_path / "a.jpg")
    assert list(D.from_source([held]).map(lambda image: image.format)) == ["JPEG"]
