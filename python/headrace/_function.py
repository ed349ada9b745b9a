"""A user's function, with all that the engine needs to know to call it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any

from headrace._errors import PipelineError, WrongTypeError
from headrace._settings import AUTOTUNE


class Function:
    """A step's function.

    Attributes:
        call: What is called for each element.
        unpacks: Whether a tuple element is spread over the arguments.
        name: The same in every process, since saved states depend on it.
        threads: How many calls may run at once, if the user has said.
        processes: How many processes to call it in, if any.
        native: Whether running as Python is an error.
    """

    def __init__(
        self,
        call: Callable[..., Any],
        *,
        num_parallel_calls: int | None = None,
        processes: int | None = None,
        native: bool = False,
        unpacks: bool = True,
        name: str | None = None,
    ) -> None:
        if not callable(call):
            raise WrongTypeError(f"expected a function, found {type(call).__name__}")
        if num_parallel_calls == AUTOTUNE:
            num_parallel_calls = os.cpu_count()
        if num_parallel_calls is not None and num_parallel_calls < 1:
            raise PipelineError("num_parallel_calls must be at least 1, or AUTOTUNE")
        self.call = call
        self.unpacks = unpacks
        self.name = name or name_of(call)
        self.threads = None if num_parallel_calls == 1 else num_parallel_calls
        self.processes = processes
        self.native = native


def name_of(call: Callable[..., Any]) -> str:
    call = getattr(call, "func", call)
    return str(getattr(call, "__name__", type(call).__name__))
