"""The life of a worker process."""

from __future__ import annotations

import os
import signal
import socket
import traceback

from headrace import _native
from headrace._processes.results import Raised
from headrace._processes.shipping import unpack

_HEADER_BYTES = 16


def serve(parent: int) -> None:
    """Answers requests on the socket that is its standard input, until that closes."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _native.Server.follow(parent)
    _native.watch_opened_files()
    channel = socket.socket(fileno=os.dup(0))
    channel.setblocking(True)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    try:
        _answer_requests(channel)
    except ConnectionError:
        return


def _answer_requests(channel: socket.socket) -> None:
    server, shipment, loaded = None, -1, None
    while True:
        header, files, _, _ = socket.recv_fds(channel, _HEADER_BYTES, 2)
        if files:
            if shipment >= 0:
                os.close(shipment)
            server, shipment, loaded = (
                _native.Server(os.dup(channel.fileno()), files[0]),
                files[1],
                None,
            )
            continue
        if not header or server is None:
            return
        doing = "load the function"
        try:
            loaded = loaded or unpack(shipment)
            doing = "pass an element or a result"
            server.answer(header, *loaded, Raised)
        except Exception:
            server.refuse(f"a worker process could not {doing}:\n{traceback.format_exc().rstrip()}")
