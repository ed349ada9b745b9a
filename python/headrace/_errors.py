"""Errors. Each derives from `Error` and from the built-in type that a Python user would catch."""

from __future__ import annotations


class Error(Exception):
    """The base of all of headrace's errors.

    Attributes:
        step: The step or function that failed, if known.
        file: The file at fault, if any.
        place: The record, line or element at fault, if any.
        is_outage: Whether the machine, the network or a store failed, and not the data.
    """

    step: str | None = None
    file: str | None = None
    place: str | None = None
    is_outage: bool = False


class PipelineError(Error, ValueError):
    """The pipeline, or an argument, is wrong."""


class WrongTypeError(Error, TypeError, ValueError):
    """A value has the wrong type for its use."""


class DataError(Error, ValueError, OSError):
    """A file, record or element is malformed."""


class MissingKeyError(Error, KeyError, ValueError):
    """A key, column or feature does not exist."""

    __str__ = Exception.__str__


class PositionError(Error, IndexError):
    """An index is out of range."""


class StorageError(Error, OSError):
    """Reading or writing failed."""


class NotFoundError(StorageError, FileNotFoundError):
    """A file does not exist, or a pattern matches nothing."""


class PermissionDeniedError(StorageError, PermissionError):
    """Access to a file was refused."""


class LimitError(Error, ValueError):
    """The input is past a limit; see `set_limits`."""


class OutOfMemoryError(Error, MemoryError):
    """A batch, buffer or cache needs more memory than there is, or than `Options` allows."""


class StateError(Error, ValueError):
    """A saved state does not fit this pipeline or its data."""


class OutOfRangeError(Error, LookupError):
    """`get_next` was called at the end of the data."""


class CancelledError(Error, RuntimeError):
    """The pass was stopped."""


class InternalError(Error, RuntimeError):
    """A bug in headrace."""


_BY_KIND: dict[str, type[Error]] = {
    "Plan": PipelineError,
    "Type": WrongTypeError,
    "Data": DataError,
    "Key": MissingKeyError,
    "Index": PositionError,
    "NotFound": NotFoundError,
    "Permission": PermissionDeniedError,
    "Io": StorageError,
    "Limit": LimitError,
    "Memory": OutOfMemoryError,
    "State": StateError,
    "Cancelled": CancelledError,
}


def from_engine(
    kind: str, message: str, step: str | None, file: str | None, place: str | None, outage: bool
) -> Error:
    error = _BY_KIND.get(kind, InternalError)(message)
    error.step, error.file, error.place, error.is_outage = step, file, place, outage
    return error


class _StrayEnd(Error, RuntimeError):
    """A user's function raised an exception that would pass for the end of the data."""


def from_user(exception: BaseException, location: str) -> BaseException:
    """The user's own exception, with a note of where in the pipeline it was raised."""
    if isinstance(exception, (StopIteration, OutOfRangeError)):
        stray = _StrayEnd(
            f"{location}: the function raised {type(exception).__name__}, which is not the end "
            "of this dataset. To end early, use take_while."
        )
        stray.__cause__ = exception
        return stray
    note = f"Raised in {location}"
    if location and note not in getattr(exception, "__notes__", ()):
        exception.add_note(note)
    return exception
