"""TensorFlow's common functions, written with NumPy's and headrace's so that they can be traced.

A rule takes TensorFlow's arguments, with NumPy's values and dtypes for its own, and has its
defaults. Rules are only ever traced, beside the real function, so they need not check their
arguments: TensorFlow raises for the wrong ones. One that cannot serve calls `needs`.
"""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any

from headrace._compiler.tensorflow_rules import arrays, images, records
from headrace._compiler.tensorflow_rules.rule import RULES, Rule

__all__ = ["Rule", "arrays", "images", "records", "rule_for", "rules"]


def rules() -> dict[Callable[..., Any], Rule]:
    """The rule of each function, or none if the program has not imported TensorFlow."""
    module = sys.modules.get("tensorflow")
    return _rules(module) if hasattr(module, "strings") else {}


@functools.cache
def _rules(module: Any) -> dict[Callable[..., Any], Rule]:
    return {operator.attrgetter(name)(module): rule for name, rule in RULES.items()}


def rule_for(function: Any) -> Rule | None:
    is_theirs = type(function) is FunctionType and str(function.__module__).startswith("tensorflow")
    return rules().get(function) if is_theirs else None
