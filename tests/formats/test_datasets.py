"""`hr.datasets`. Downloads come from a server on loopback."""

import gzip
import hashlib
import os
import struct
from pathlib import Path

import numpy as np
import pytest

import headrace as hr
from headrace import datasets
from servers import web  # noqa: F401

PACKAGED = Path("/usr/share/datasets/fashion-mnist")
ARRAYS = [
    np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    for shape in [(5, 28, 28), (5,), (3, 28, 28), (3,)]
]


@pytest.fixture
def mirror(web, monkeypatch):  # noqa: F811
    """Serves a small dataset in place of MNIST."""
    for name, array in zip(datasets._FILES, ARRAYS, strict=True):
        header = struct.pack(f">2xBB{array.ndim}I", 8, array.ndim, *array.shape)
        web.files[f"/{name}"] = gzip.compress(header + array.tobytes())
    sums = tuple(hashlib.md5(data).hexdigest() for data in web.files.values())
    monkeypatch.setattr(datasets, "_MNIST", datasets._Source("small", f"{web.url}/", sums))
    monkeypatch.setattr(datasets, "_TIMEOUT_SECONDS", 1)
    return web


def assert_loads(*folder):
    train, test = hr.datasets.mnist(*folder)
    np.testing.assert_equal([*train, *test], ARRAYS)


def test_files_are_downloaded_once_into_the_cache(mirror, monkeypatch, tmp_path):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path / "cache"))
    assert_loads()
    (tmp_path / "cache/small" / datasets._FILES[1]).unlink()
    assert_loads()
    assert [get.path[1:] for get in mirror.seen] == [*datasets._FILES, datasets._FILES[1]]


@pytest.mark.parametrize("fault", [404, 503, "drop", "stall"])
def test_a_failed_download_leaves_nothing_and_can_be_tried_again(fault, mirror, tmp_path):
    mirror.faults = [fault]
    with pytest.raises(hr.StorageError, match=r"cannot download http.*train-images.*Put the file"):
        hr.datasets.mnist(tmp_path)
    assert os.listdir(tmp_path) == []
    assert_loads(tmp_path)


def test_another_file_is_not_kept(mirror, tmp_path):
    mirror.files[f"/{datasets._FILES[0]}"] = b"<html>Please sign in</html>"
    with pytest.raises(hr.DataError, match="checksum"):
        hr.datasets.mnist(tmp_path)
    assert os.listdir(tmp_path) == []


def test_a_folder_that_cannot_be_written_is_named(mirror, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(hr.StorageError, match=r"cannot save .*file/below"):
        hr.datasets.mnist(tmp_path / "file/below")


@pytest.mark.skipif(not PACKAGED.exists(), reason="needs dataset-fashion-mnist")
def test_fashion_mnist():
    (images, labels), (test_images, test_labels) = hr.datasets.fashion_mnist()
    assert (images.shape, test_images.shape) == ((60000, 28, 28), (10000, 28, 28))
    assert images.dtype == np.uint8
    assert np.bincount(labels).tolist() == [6000] * 10
    assert test_labels[:5].tolist() == [9, 2, 1, 1, 6]
