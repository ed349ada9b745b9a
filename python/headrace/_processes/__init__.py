"""What the engine asks of Python in order to run a function in worker processes."""

from __future__ import annotations

import pickle
from typing import Any

from headrace import _fusion, _pickling
from headrace._compiler.reading.captured import is_atom
from headrace._errors import PipelineError
from headrace._processes import launching
from headrace._processes.channel import send_files
from headrace._processes.results import pickle_results
from headrace._processes.shipping import memory_file, pack, state_of, why_not_by_itself

__all__ = [
    "describe_fusion",
    "how_to_start",
    "pack",
    "pickle_arguments",
    "pickle_plain_arguments",
    "pickle_results",
    "send_files",
    "state_of",
    "why_not_by_itself",
]


def how_to_start() -> tuple[list[str], list[tuple[str, str]], int]:
    """A worker's command, the variables to set for it, and a new file for its messages."""
    command = launching.command("headrace._processes.worker", "serve")
    return command, launching.variables(), memory_file()


def describe_fusion(accounts: list[bytes]) -> list[str]:
    return _fusion.describe(pickle.loads(account) for account in accounts if account)


def pickle_arguments(objects: list[Any]) -> bytes:
    return _pickling.dumps(objects)


def pickle_plain_arguments(objects: list[Any]) -> bytes:
    """Refuses an object that a function gets by reference, since it might change the original."""
    for thing in objects:
        is_array = hasattr(type(thing), "__array__") or hasattr(type(thing), "__array_interface__")
        if not (is_array or is_atom(thing) or isinstance(thing, type)):
            raise PipelineError(
                f"its elements hold a {type(thing).__name__}, which is not plain data"
            )
    return _pickling.dumps(objects)
