"""The open files and connections that a forked worker shares with its parent."""

from __future__ import annotations

import contextlib
import os
import socket
import stat
import sys

_FOLDER = "/proc/self/fd"


class Inherited:
    """Found in the parent just before a fork. Only Linux can list them, and open one anew."""

    def __init__(self) -> None:
        self._files: list[tuple[int, int]] = []
        self._sockets: list[int] = []
        if sys.platform != "linux":
            return
        import fcntl

        with contextlib.suppress(FileNotFoundError):
            for file in map(int, os.listdir(_FOLDER)):
                with contextlib.suppress(OSError):
                    mode = os.fstat(file).st_mode
                    access = fcntl.fcntl(file, fcntl.F_GETFL) & os.O_ACCMODE
                    if stat.S_ISREG(mode) and access == os.O_RDONLY:
                        self._files.append((file, os.lseek(file, 0, os.SEEK_CUR)))
                    elif stat.S_ISSOCK(mode):
                        self._sockets.append(file)

    def separate_files(self) -> None:
        """Gives this process a position of its own in each file that is open for reading."""
        for file, position in self._files:
            with contextlib.suppress(OSError), open(f"{_FOLDER}/{file}", "rb", 0) as anew:
                anew.seek(position)
                os.dup2(anew.fileno(), file, inheritable=False)

    def drop_connections(self) -> None:
        """Makes network connections look closed here, so that a client's pool opens new ones."""
        closed, other_end = socket.socketpair()
        other_end.close()
        with closed:
            for file in self._sockets:
                with contextlib.suppress(OSError), socket.socket(fileno=os.dup(file)) as found:
                    if found.family in (socket.AF_INET, socket.AF_INET6):
                        os.dup2(closed.fileno(), file, inheritable=False)
