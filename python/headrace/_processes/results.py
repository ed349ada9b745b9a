"""Objects and exceptions on their way back from a worker."""

from __future__ import annotations

import contextlib
import os
import pickle
import traceback
from typing import Any

from headrace import _pickling
from headrace._outages import is_outage


class _Returning(_pickling.Pickler):
    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        # The parent has the original of such a class, and needs only to know which.
        is_parents = isinstance(value, type) and value in _pickling.received_classes
        return reduced[:2] if is_parents and reduced is not NotImplemented else reduced


def pickle_results(objects: Any) -> bytes:
    pickler = _Returning()
    pickler.dump(objects)
    return pickler.file.getvalue()


class Raised:
    """Unpickles as the exception, with the worker's traceback as a note."""

    def __init__(self, error: BaseException) -> None:
        self.error = error

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        text = "".join(traceback.format_exception(error)).rstrip()
        note = f"In worker process {os.getpid()}:\n{text}"
        if is_outage(error):
            # Its causes, which may be what shows this, are not pickled.
            error.is_outage = True  # type: ignore[attr-defined]
        with contextlib.suppress(Exception):
            twin = pickle.loads(pickle_results(error))
            if type(twin) is type(error) and str(twin) == str(error):
                return _noted, (error, note)
        # Its constructor takes other arguments than it passes on, or it holds a file or a lock.
        arguments = tuple(item if _travels(item) else repr(item) for item in error.args)
        fields = {name: value for name, value in vars(error).items() if _travels(value)}
        kind = next(kind for kind in type(error).__mro__ if _travels(kind))
        return _rebuilt, (kind, arguments, fields, note)


def _travels(value: Any) -> bool:
    try:
        pickle.loads(pickle_results(value))
    except Exception:
        return False
    return True


def _noted(error: BaseException, note: str) -> BaseException:
    error.add_note(note)
    return error


def _rebuilt(
    kind: type[BaseException], arguments: tuple[Any, ...], fields: dict[str, Any], note: str
) -> BaseException:
    built_in = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: BaseException = built_in.__new__(kind, *arguments)
    error.args = arguments
    vars(error).update(fields)
    return _noted(error, note)
