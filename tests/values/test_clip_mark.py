"""The mark of a clip, on arrays that no video made."""

import numpy as np
import pytest

import headrace as hr
from compiler_support import interpreted
from headrace._clip import Clip

FRAMES = np.arange(4 * 6 * 8 * 3, dtype=np.uint8).reshape(4, 6, 8, 3)
STEPS = {
    "compiled": lambda ds, _: ds.map(lambda clip: hr.image.flip_up_down(clip[::2] / 2)),
    "python": lambda ds, _: ds.map(interpreted(lambda clip: np.asarray(clip) + 1)),
    "processes": lambda ds, _: ds.map(lambda clip: clip.copy(), processes=1),
    "cache": lambda ds, _: ds.cache(),
    "file cache": lambda ds, folder: ds.cache(folder / "cache"),
    "batch": lambda ds, _: ds.batch(2),
    "padded batch": lambda ds, _: ds.padded_batch(2),
    "unbatch": lambda ds, _: ds.batch(2).unbatch(),
}


def kinds(dataset):
    return set(dataset.map(interpreted(lambda array: type(array).__name__)))


@pytest.mark.parametrize("name", STEPS)
def test_functions_see_the_mark_and_the_consumer_does_not(name, tmp_path):
    clips = STEPS[name](hr.Dataset.from_source([FRAMES.view(Clip)] * 4), tmp_path)
    assert kinds(clips) == kinds(clips) == {"Clip"}
    assert {type(array) for array in clips} == {np.ndarray}


def test_a_frame_and_a_batch_of_images_are_no_clips():
    frames = hr.Dataset.from_source([FRAMES.view(Clip)] * 4).map(lambda clip: clip[0])
    assert kinds(frames) == kinds(frames.batch(4)) == {"ndarray"}
