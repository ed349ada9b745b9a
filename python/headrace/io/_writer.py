"""Writing TFRecord files."""

from __future__ import annotations

import weakref
from collections.abc import Mapping
from typing import Any, Self

from headrace import _native
from headrace._errors import WrongTypeError
from headrace._paths import Path, as_path
from headrace.io._examples import encode_example


class TFRecordWriter:
    """Writes records to a file that appears, whole, when the writer is closed.

    Use it in a `with` block. If the block raises, or the writer is never closed, nothing appears
    and an older file stays as it was.

    Args:
        path: Local, `gs://`, `s3://` or `az://`. Missing folders are made.
        options: The compression, as `tf.io.TFRecordWriter` takes it.
        compression_type: `"GZIP"`, `"ZLIB"` or `"ZSTD"`, which TensorFlow does not read.
        num_shards: Deal the records in turn to files named as in `path-00000-of-00008`.

    Attributes:
        paths: The files that are being written.
    """

    def __init__(
        self,
        path: Path,
        options: Any = None,
        *,
        compression_type: str | None = None,
        num_shards: int | None = None,
    ) -> None:
        compression = compression_type or getattr(options, "compression_type", options) or ""
        self._writer = _native.RecordWriter(as_path(path), compression, num_shards)
        self.paths = self._writer.paths
        weakref.finalize(self, _report_if_unclosed, self._writer)

    def write(self, record: bytes | str | Mapping[str, Any]) -> None:
        """Adds a record. A dict is written as an Example; see `encode_example`."""
        self._writer.write(record if type(record) is bytes else _as_bytes(record))

    def flush(self) -> None:
        """Does nothing, since the file is not visible until it is closed."""

    def close(self) -> None:
        self._writer.finish()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.close()
        else:
            self._writer.discard()


def finish_shards(first: Path) -> None:
    """Completes a set of shards whose writer stopped while it was putting them in place.

    Reading such a set is an error that names its first shard, which is the argument. The records
    are in hidden files beside the shards. In a bucket they are not, and must be written again.
    """
    _native.finish_shards(as_path(first))


def _as_bytes(record: Any) -> bytes:
    if isinstance(record, Mapping):
        return encode_example(record)
    if isinstance(record, (bytes, bytearray, memoryview)):
        return bytes(record)
    if isinstance(record, str):
        return record.encode()
    raise WrongTypeError(
        f"TFRecordWriter: a record is bytes or a dict, not {type(record).__name__}. "
        "Serialize it first."
    )


def _report_if_unclosed(writer: _native.RecordWriter) -> None:
    if name := writer.discard():
        import logging

        logging.getLogger("headrace").error(
            "%s was not written: its TFRecordWriter was never closed. Use it in a with block.", name
        )
