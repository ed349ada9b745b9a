"""Small standard datasets, as arrays."""

from __future__ import annotations

import contextlib
import os
from typing import Any, NamedTuple

import numpy as np

from headrace import _native
from headrace._errors import DataError, StorageError
from headrace.io import decode_idx, read_file

Split = tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]

_TIMEOUT_SECONDS = 30
_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)


class _Source(NamedTuple):
    name: str
    url: str
    md5s: tuple[str, str, str, str]
    """The publishers' own checksums, in the order of `_FILES`."""


_MNIST = _Source(
    "mnist",
    "https://storage.googleapis.com/cvdf-datasets/mnist/",
    (
        "f68b3c2dcbeaaa9fbdd348bbdeb94873",
        "d53e105ee54ea40749a09fcbcd1e9432",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
)
_FASHION_MNIST = _Source(
    "fashion-mnist",
    "https://storage.googleapis.com/tensorflow/tf-keras-datasets/",
    (
        "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "25c81989df183df01b3e8a0aad5dffbe",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
)


def mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """The handwritten digits of LeCun, Cortes and Burges. See `fashion_mnist`."""
    return _load(_MNIST, folder)


def fashion_mnist(folder: str | os.PathLike[str] | None = None) -> tuple[Split, Split]:
    """Zalando's pictures of clothes: `(train_images, train_labels), (test_images, test_labels)`.

    Images are uint8 of shape `(n, 28, 28)`. The four IDX files are read from `folder`, from
    Debian's `/usr/share/datasets`, or from headrace's cache. Missing ones are downloaded and
    checked.
    """
    return _load(_FASHION_MNIST, folder)


def _load(source: _Source, folder: str | os.PathLike[str] | None) -> tuple[Split, Split]:
    if folder is None:
        system = os.path.join("/usr/share/datasets", source.name)
        folder = (
            system if os.path.isdir(system) else os.path.join(_native.cache_folder(), source.name)
        )
    arrays = []
    for name, md5 in zip(_FILES, source.md5s, strict=True):
        path = os.path.join(folder, name)
        unpacked = path.removesuffix(".gz")
        if not (os.path.exists(path) or os.path.exists(unpacked)):
            _download(source.url + name, md5, path)
        arrays.append(decode_idx(read_file(path if os.path.exists(path) else unpacked)))
    return (arrays[0], arrays[1]), (arrays[2], arrays[3])


def _download(url: str, md5: str, path: str) -> None:
    import hashlib
    import http.client
    import urllib.request

    try:
        with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as response:
            data = response.read()
    except (OSError, http.client.HTTPException) as error:
        raise StorageError(
            f"cannot download {url}: {error}. Put the file at {path}, or pass its folder."
        ) from error
    if hashlib.md5(data, usedforsecurity=False).hexdigest() != md5:
        raise DataError(f"{url} does not match its checksum. Try again, or put it at {path}.")
    partial = f"{path}.{os.urandom(8).hex()}.partial"
    try:
        os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        with open(partial, "wb") as file:
            file.write(data)
        os.replace(partial, path)
    except OSError as error:
        with contextlib.suppress(OSError):
            os.remove(partial)
        raise StorageError(
            f"cannot save {path}: {error}. Pass a folder that can be written to."
        ) from error
