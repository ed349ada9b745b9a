"""Helpers that start as fresh interpreters, where PyTorch would not fork.

Unlike those of `multiprocessing`, they do not run the program's main module again, so it needs no
`if __name__ == "__main__"`. Starting one takes seconds, so each serves many passes, and is sent the
dataset anew for each.
"""

from __future__ import annotations

import contextlib
import os
import socket
import subprocess
from collections.abc import Iterator
from typing import Any

from torch.utils.data._utils.collate import default_collate_fn_map

from headrace._processes import launching, settings, shipping
from headrace.torch._collate import keep_out_of_shm
from headrace.torch._fetching import Fetcher


class FreshProcess:
    """The part of `multiprocessing.Process` that a crew uses."""

    def __init__(self, line: int, slabs: int) -> None:
        self._child = subprocess.Popen(
            launching.command("headrace.torch._worker", "serve_afresh", line, slabs),
            env=os.environ | dict(launching.variables()),
            stdin=subprocess.DEVNULL,
            pass_fds=(line, slabs),
        )
        self.pid = self._child.pid
        self.terminate, self.kill = self._child.terminate, self._child.kill

    @property
    def exitcode(self) -> int | None:
        return self._child.poll()

    def is_alive(self) -> bool:
        return self.exitcode is None

    def join(self, timeout: float | None = None) -> None:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._child.wait(timeout)


@contextlib.contextmanager
def packed(fetcher: Fetcher) -> Iterator[int]:
    """A file from which `receive` makes a fetcher that gives the same batches.

    Raises:
        Exception: If the dataset cannot be pickled, or is too large to copy.
    """
    packing = shipping.Packing(True, reopens_files=True, most_bytes=shipping.MOST_AUTOMATIC_BYTES)
    packing.dump(settings.current(fetcher.survey.own_modules))
    packing.dump((fetcher.recipe, default_collate_fn_map, fetcher.generator_kinds))
    file = packing.to_file()
    try:
        yield file
    finally:
        os.close(file)


def _socket_of(line: Any) -> socket.socket:
    found = socket.socket(fileno=os.dup(line.fileno()))
    found.setblocking(True)
    return found


def send(line: Any, file: int) -> None:
    with _socket_of(line) as other_end, contextlib.suppress(ConnectionError):
        socket.send_fds(other_end, [b"\0"], [file])


def receive(line: Any, key: int) -> Fetcher:
    with _socket_of(line) as other_end:
        (file,) = socket.recv_fds(other_end, 1, 1)[1]
    try:
        load = shipping.reader(file)
    finally:
        os.close(file)
    settings.apply(load())
    recipe, rules, kinds = load()
    default_collate_fn_map.clear()
    default_collate_fn_map.update(rules)
    keep_out_of_shm()
    fetcher = Fetcher(recipe, key)
    if fetcher.generator_kinds != kinds:
        raise RuntimeError("its copy holds other random generators, and would draw other numbers")
    return fetcher
