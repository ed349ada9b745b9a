"""`hr.volume`, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy import ndimage

import headrace as hr
from compiler_support import compare, is_native
from headrace import volume

CUBE = np.arange(7 * 8 * 9).reshape(7, 8, 9)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.int64])
@pytest.mark.parametrize("channels", [(), (1,), (5,)])
def test_crops_and_flips_are_numpys(dtype, channels):
    voxels = np.random.default_rng(0).integers(200, size=(7, 8, 9, *channels)).astype(dtype)
    for (found, mask), place in [
        (volume.crop(voxels, (1, 2, 3), (4, 5, 6), masks=CUBE), np.s_[1:5, 2:7, 3:]),
        (volume.center_crop(voxels, (3, 3, 9), masks=CUBE), np.s_[2:5, 2:5]),
        (volume.flip(voxels, 0, masks=CUBE), np.s_[::-1]),
        (volume.flip(voxels, (1, 2), masks=CUBE), np.s_[:, ::-1, ::-1]),
    ]:
        np.testing.assert_array_equal(found, voxels[place], strict=True)
        assert np.array_equal(mask, CUBE[place])


def test_a_crop_pads_only_if_asked():
    with pytest.raises(hr.DataError, match="pad_if_needed"):
        volume.random_crop(CUBE, (8, 8, 8))
    options = {"masks": {"a": CUBE}, "pad_if_needed": True, "fill": -1000, "mask_fill": 255}
    found, masks = volume.center_crop(CUBE, (10, 8, 11), **options)
    margins = [(1, 2), (0, 0), (1, 1)]
    assert np.array_equal(found, np.pad(CUBE, margins, constant_values=-1000))
    assert np.array_equal(masks["a"], np.pad(CUBE, margins, constant_values=255))
    for seed in range(20):
        patch, _ = volume.random_crop(CUBE, (9, 8, 9), seed=seed, **options)
        assert np.array_equal(patch[patch >= 0], CUBE.ravel())


def test_random_functions_reach_every_outcome_and_move_masks_alike():
    def augment(voxels):
        voxels, mask = volume.random_crop(voxels, (6, 7, 8), masks=voxels + 1)
        return volume.random_flip(voxels, masks=mask)

    cubes = hr.Dataset.from_tensors(CUBE).repeat(700)
    patches, masks = next(iter(cubes.map(augment, seed=0, native=True).batch(700)))
    assert np.array_equal(patches + 1, masks)
    assert len(np.unique(patches, axis=0)) == 8 * 8
    assert np.array_equal(volume.random_flip(CUBE, 1, p=1), CUBE[:, ::-1])
    assert is_native(compare(cubes.take(9), lambda x: volume.resize(volume.flip(x, 2), (3, 4, 5))))


@pytest.mark.parametrize("size", [(14, 5, 9), (3, 20, 4), (7, 8, 9), (1, 1, 1)])
def test_resize_is_trilinear_and_masks_are_nearest(size):
    voxels = np.random.default_rng(0).normal(0, 1000, (7, 8, 9, 2)).astype(np.float32)
    zoom = (*np.divide(size, CUBE.shape), 1)
    expected = ndimage.zoom(voxels, zoom, order=1, mode="nearest", grid_mode=True)
    found, mask = volume.resize(voxels, size, masks=CUBE, antialias=False)
    assert np.allclose(found, expected, atol=0.01)
    rounded = volume.resize(voxels[..., 0].round().astype(np.int16), size, antialias=False)
    assert rounded.dtype == np.int16
    assert np.abs(rounded - expected[..., 0]).max() <= 1.01
    nearest = [
        (2 * np.arange(new) + 1) * old // (2 * new)
        for new, old in zip(size, CUBE.shape, strict=True)
    ]
    assert np.array_equal(mask, CUBE[np.ix_(*nearest)])
    assert np.array_equal(volume.resize(CUBE, size, "nearest"), mask)


def test_shrinking_averages_all_the_slices():
    stripes = np.tile(np.float32([0, 0, 0, 8])[:, None, None], (4, 2, 2))
    assert np.allclose(volume.resize(stripes, (4, 2, 2), "area"), 2)
    assert np.allclose(volume.resize(stripes, (4, 2, 2))[1:3], 2)


def test_mistakes_are_named():
    for array, message in [(np.zeros((9, 9)), "not a volume"), (np.zeros((1, 9, 32, 32)), "first")]:
        with pytest.raises(hr.DataError, match=message):
            volume.flip(array, 0)
    with pytest.raises(hr.DataError, match="mask of shape"):
        volume.flip(CUBE, 0, masks=CUBE[None])
    with pytest.raises(hr.PipelineError, match="not 3"):
        volume.flip(CUBE, 3)
    with pytest.raises(hr.LimitError):
        volume.resize(CUBE, (10**6,) * 3)
