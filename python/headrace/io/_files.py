"""Whole files."""

from __future__ import annotations

import os
from typing import Any

from headrace._kernel import apply


def read_file(filename: Any, name: str | None = None) -> Any:
    """The contents of a file on disk, in a store or at a URL, as `bytes`."""
    is_path = isinstance(filename, os.PathLike)
    return apply("read_file", os.fspath(filename) if is_path else filename)
