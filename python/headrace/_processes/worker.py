"""The life of a worker process."""

from __future__ import annotations

import contextlib
import os
import traceback
from collections.abc import Iterator

from headrace import _native
from headrace._processes.channel import Files, receive
from headrace._processes.loaded import Automatic, Loaded, NotHereError
from headrace._processes.results import Raised
from headrace._processes.shipping import unpack


def serve(parent: int) -> None:
    """Answers requests on its standard input, until that closes."""
    _native.Server.follow(parent)
    _native.watch_opened_files()
    channel = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    with contextlib.suppress(ConnectionError):
        _answer_requests(receive(channel, parent))


def _answer_requests(messages: Iterator[Files | bytes]) -> None:
    server, shipment, loaded = None, -1, None
    for message in messages:
        if isinstance(message, Files):
            if shipment >= 0:
                os.close(shipment)
            server = _native.Server(message.replies, message.exchange)
            shipment, loaded = message.function, None
            continue
        assert server, "files come before any request"
        doing = "load the function"
        try:
            loaded = loaded or _load(shipment)
            doing = "pass an element or a result"
            server.answer(message, loaded, Raised)
        except NotHereError as error:
            server.refuse(str(error))
        except Exception:
            server.refuse(f"a worker process could not {doing}:\n{traceback.format_exc().rstrip()}")


def _load(descriptor: int) -> Loaded:
    shipment = unpack(descriptor)
    return Automatic(shipment) if shipment.is_automatic else Loaded(shipment)
