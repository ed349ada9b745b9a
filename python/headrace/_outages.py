"""Telling an outage from a bad element, in the exceptions that users' functions raise."""

from __future__ import annotations

import errno
import re
from collections.abc import Iterator

_ERRNOS = frozenset(
    getattr(errno, name, errno.EIO)
    for name in (
        *("EMFILE", "ENFILE", "ENOMEM", "ENOBUFS", "ENOSPC", "EDQUOT", "EAGAIN", "EBUSY", "EIO"),
        *("ESTALE", "ENOTCONN", "ENETDOWN", "ENETRESET", "ENETUNREACH", "EHOSTDOWN"),
        *("EHOSTUNREACH", "EADDRNOTAVAIL", "EREMOTEIO"),
    )
)

# Clients of the web and of stores have classes of their own, known here by name so that none
# has to be imported.
_CLASSES = frozenset(
    {
        *("ConnectionError", "TimeoutError", "gaierror", "herror", "SSLError", "IncompleteRead"),
        *("BadStatusLine", "ContentTooShortError", "Timeout", "ChunkedEncodingError"),
        *("RetryError", "MaxRetryError", "ProtocolError", "TimeoutException", "NetworkError"),
        *("ProxyError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError"),
        *("IncompleteReadError", "NoCredentialsError", "CredentialRetrievalError", "RefreshError"),
        *("ServiceRequestError", "ServiceResponseError"),
    }
)

# Some libraries, such as Arrow, give the cause only as text.
_MESSAGES = re.compile(r"Too many open files|AWS Error (NETWORK|SLOW_DOWN|THROTTLING|SERVICE_UNAV)")
_STORE_CODES = ("SlowDown", "Throttling", "ThrottlingException", "RequestTimeout", "ExpiredToken")


def is_outage(exception: BaseException) -> bool:
    """Whether it, or what led to it, is a failure of the machine, the network or a store.

    An exception's own attribute `is_outage` settles it, and survives pickling as its causes do not.
    """
    pending, seen = [exception], set[int]()
    while pending:
        error = pending.pop()
        if id(error) in seen:
            continue
        seen.add(id(error))
        stated = getattr(error, "is_outage", None)
        if stated is True or (stated is None and _tells_of_outage(error)):
            return True
        if stated is not False:
            pending.extend(_causes(error))
    return False


def _causes(error: BaseException) -> Iterator[BaseException]:
    context = None if error.__suppress_context__ else error.__context__
    held = error.exceptions if isinstance(error, BaseExceptionGroup) else error.args
    causes = (error.__cause__, context, *held)
    return (cause for cause in causes if isinstance(cause, BaseException))


def _tells_of_outage(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno in _ERRNOS:
        return True
    if any(kind.__name__ in _CLASSES for kind in type(error).__mro__):
        return True
    if isinstance(error, (OSError, RuntimeError)) and _MESSAGES.search(str(error)):
        return True
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # as in boto3
        if response.get("Error", {}).get("Code") in _STORE_CODES:
            return True
        statuses = [response.get("ResponseMetadata", {}).get("HTTPStatusCode")]
    else:
        statuses = [getattr(response, "status_code", None)]
    statuses += [getattr(error, name, None) for name in ("status", "status_code", "code")]
    return any(isinstance(s, int) and (s in (408, 429) or 500 <= s < 600) for s in statuses)
