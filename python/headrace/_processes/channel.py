"""The line between a worker and its parent, which arrives as the worker's standard input."""

from __future__ import annotations

import contextlib
import os
import socket
import struct
import sys
from collections.abc import Iterator
from typing import NamedTuple

_HEADER_BYTES = 16


class Files(NamedTuple):
    """Descriptors that are their receiver's to close."""

    replies: int
    exchange: int
    function: int


if sys.platform == "win32":
    import _winapi
    import msvcrt
    from multiprocessing.reduction import duplicate

    def receive(channel: int, parent: int) -> Iterator[Files | bytes]:
        """Each set of files, and the header of each request, until the parent hangs up."""
        source = _winapi.OpenProcess(_winapi.PROCESS_DUP_HANDLE, False, parent)
        with open(channel, "rb") as pipe:
            while header := pipe.read(_HEADER_BYTES):
                if any(header):
                    yield header
                    continue
                theirs = struct.unpack("<3Q", pipe.read(24))
                ours = (duplicate(handle, source_process=source) for handle in theirs)
                yield Files(*(msvcrt.open_osfhandle(handle, os.O_NOINHERIT) for handle in ours))

else:

    def receive(channel: int, parent: int) -> Iterator[Files | bytes]:
        """Each set of files, and the header of each request, until the parent hangs up."""
        with socket.socket(fileno=channel) as line:
            line.setblocking(True)
            while True:
                header, files, _, _ = socket.recv_fds(line, _HEADER_BYTES, 2)
                if not header:
                    return
                yield Files(os.dup(channel), *files) if files else header


def send_files(channel: int, exchange: int, function: int) -> None:
    """For Unix. On Windows, the native side tells the worker which handles to copy."""
    assert sys.platform != "win32"
    with socket.socket(fileno=os.dup(channel)) as worker, contextlib.suppress(ConnectionError):
        worker.setblocking(True)
        socket.send_fds(worker, [bytes(_HEADER_BYTES)], [exchange, function])
