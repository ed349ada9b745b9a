"""Sends the pixel work of other libraries' code down the fused path, in worker processes."""

import copy
from typing import Any

from .registry import REPORT, Report, describe

__all__ = ["Report", "describe", "install", "is_deferred", "realize", "report", "write"]


def install() -> None:
    """Patches the image libraries that are imported. Only for a worker process."""


def realize(sample: Any) -> Any:
    """The sample with real objects in place of stand-ins."""
    return sample


def is_deferred(leaf: object) -> bool:
    """Whether this is a tensor that `write` takes."""
    return False


def write(leaf: Any, out: Any) -> None:
    """Computes a deferred tensor into `out`, a contiguous array of as many bytes."""
    out.reshape(-1).view("u1")[:] = leaf.contiguous().numpy().reshape(-1).view("u1")


def report() -> Report:
    return copy.deepcopy(REPORT)
