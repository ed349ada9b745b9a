"""Adapters to frameworks, none of which is a dependency. Each module imports only its own."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

from headrace._errors import Error


class MissingFrameworkError(Error, ImportError):
    """An adapter's framework is not installed."""


@contextlib.contextmanager
def needing(package: str, method: str) -> Iterator[None]:
    """Explains a failure to import `package`."""
    try:
        yield
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] == package:
            remedy = f"which is not installed. Run: pip install {package}"
        elif package == "keras":
            remedy = (
                f"whose back end lacks {error.name}. Install that, or set KERAS_BACKEND to jax, "
                "torch or tensorflow before Keras is imported."
            )
        else:
            raise
        raise MissingFrameworkError(f"{method} needs {package}, {remedy}") from error
