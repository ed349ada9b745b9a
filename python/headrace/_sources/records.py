"""Files of records that are plain bytes or text."""

from __future__ import annotations

import os
from typing import Any, TypeAlias, cast

from headrace._dataset import Dataset
from headrace._paths import Path, Paths, as_path, as_paths

Files: TypeAlias = Paths | Dataset
IndexChoice: TypeAlias = bool | Path | None


def index_folder(index: IndexChoice) -> tuple[bool | None, str | None]:
    """Whether to index, and where to keep the indexes."""
    return (True, as_path(index)) if isinstance(index, (str, bytes, os.PathLike)) else (index, None)


def _index_of(buffer_size: int | IndexChoice, index: IndexChoice) -> IndexChoice:
    """The third argument is `tf.data`'s `buffer_size`, or `index` if it is a bool or a path."""
    is_index = isinstance(buffer_size, (bool, str, bytes, os.PathLike))
    return cast(IndexChoice, buffer_size) if is_index and index is None else index


class FileDataset(Dataset):
    """The base of the datasets that read records from files, in the order in which they are named.

    Args:
        operator: The name of the format's operator.
        files: A path, a pattern, a list of them or a dataset of them.
        index: Whether to find where each record is, which gives `len`, `dataset[i]`, a full
            shuffle and instant resuming. By default that is done on first need for local,
            uncompressed files of up to 32 GB in all. A path is a folder to keep the indexes in.
        params: The format's own parameters.
    """

    def __init__(self, operator: str, files: Files, index: IndexChoice, /, **params: Any) -> None:
        params["index"], folder = index_folder(index)
        if isinstance(files, Dataset):
            super().__init__(operator, params, [files], values=[None, folder])
        else:
            super().__init__(operator, params, values=[as_paths(files), folder])


class TFRecordDataset(FileDataset):
    """The records of TFRecord files, as `bytes`, with both checksums checked.

    Args:
        files: A path, a pattern, a list of them or a dataset of them. `tf.data`'s name for it,
            `filenames`, works too.
        compression_type: `"GZIP"`, `"ZLIB"`, `"ZSTD"` or `""`. By default each file's contents say.
        index: `True`, `False` or a folder for the indexes. By default, local uncompressed files
            of up to 32 GB in all are indexed on first need.
        buffer_size, num_parallel_reads, name: Accepted in `tf.data`'s places, and not needed. The
            order stays the same.
    """

    def __init__(
        self,
        files: Files = (),
        compression_type: str | None = None,
        buffer_size: int | IndexChoice = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        index: IndexChoice = None,
        filenames: Files | None = None,
    ) -> None:
        index = _index_of(buffer_size, index)
        files = files if filenames is None else filenames
        super().__init__("tfrecord", files, index, compression_type=compression_type)


class TextLineDataset(FileDataset):
    """The lines of text files, without their endings or a byte order mark.

    Lines are `bytes`, as in `tf.data`, or `str` if an `encoding` is given. A file that is marked
    as UTF-16 is converted to UTF-8. The other arguments are those of `TFRecordDataset`.
    """

    def __init__(
        self,
        files: Files = (),
        compression_type: str | None = None,
        buffer_size: int | IndexChoice = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        index: IndexChoice = None,
        encoding: str | None = None,
        filenames: Files | None = None,
    ) -> None:
        index = _index_of(buffer_size, index)
        files = files if filenames is None else filenames
        super().__init__(
            "text_lines", files, index, compression_type=compression_type, encoding=encoding
        )


class FixedLengthRecordDataset(FileDataset):
    """Records of `record_bytes` each, as `bytes`, between each file's header and footer.

    Bytes that are left over are an error. Uncompressed files are indexed wherever they are. The
    other arguments are those of `TFRecordDataset`.
    """

    def __init__(
        self,
        files: Files = (),
        record_bytes: int | None = None,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        buffer_size: int | None = None,
        compression_type: str | None = None,
        num_parallel_reads: int | None = None,
        name: str | None = None,
        *,
        index: bool | None = None,
        filenames: Files | None = None,
    ) -> None:
        super().__init__(
            "fixed_length_records",
            files if filenames is None else filenames,
            index,
            record_bytes=record_bytes,
            header_bytes=header_bytes or 0,
            footer_bytes=footer_bytes or 0,
            compression_type=compression_type,
        )


class ArrayRecordDataset(FileDataset):
    """The records of ArrayRecord files, as `bytes`, with their checksums checked.

    The files hold their own index, so they are indexed wherever they are, unless `index=False`.
    A shuffle is quickest on files that were written with `group_size:1`.
    """

    def __init__(self, files: Files, *, index: bool | None = None) -> None:
        super().__init__("array_record", files, index)
