"""Sends the pixel work of other libraries' code down the fused path, in worker processes.

The libraries' own Python runs as it is, and so makes its own draws. Only their functions that
touch pixels are replaced, by rules that give stand-ins holding a lazy picture. A stand-in computes
itself when anything without a rule touches it. Each rule gives the library's result bit for bit,
so it does not matter where a sample is made.
"""

from typing import Any

from . import pending
from .libraries import apply_patches, prepare
from .pending import StandIn
from .reporting import REPORT, Report, describe

__all__ = [
    "Report",
    "describe",
    "install",
    "is_deferred",
    "prepare",
    "realize",
    "report",
    "unwrap",
    "write",
]


def install() -> None:
    """Patches the image libraries that are imported. For a worker only, before each batch."""
    apply_patches()
    pending.settle()


def realize(sample: Any) -> Any:
    """The sample with real arrays in place of stand-ins, as far as its containers are usual ones.

    Any that are left compute themselves when they are touched or pickled.
    """
    try:
        return pending.realize(sample) if REPORT.fused else sample
    except RecursionError:
        return sample


def unwrap(leaf: Any) -> Any:
    """The real array of a stand-in that has been computed. Anything else is returned itself."""
    return leaf._realize() if issubclass(type(leaf), StandIn) and not leaf._is_pending() else leaf


def is_deferred(leaf: Any) -> bool:
    """Whether this is a tensor that `write` takes."""
    return issubclass(type(leaf), StandIn) and hasattr(type(leaf), "_write") and leaf._is_pending()


def write(leaf: Any, out: Any) -> None:
    """Computes a deferred tensor into `out`, a contiguous array of as many bytes."""
    leaf._write(out.reshape(-1).view("u1"))


def report() -> Report:
    return REPORT.copy()
