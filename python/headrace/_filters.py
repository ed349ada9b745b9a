"""pyarrow's `filters=`, as the engine takes it."""

from __future__ import annotations

import datetime
import decimal
import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from headrace._errors import PipelineError


def as_filter(filters: Any) -> Any:
    if not isinstance(filters, (list, tuple)) or not filters:
        raise PipelineError(
            f"filters: {filters!r} is not a list of conditions. Write each as (column, operator, "
            "value), as in [('year', '>=', 2024)]."
        )
    if len(filters) == 3 and isinstance(filters[0], str):
        return [filters[0], filters[1], _literal(filters[2])]
    return [as_filter(part) for part in filters]


def _literal(value: Any) -> Any:
    if isinstance(value, (np.datetime64, np.timedelta64)):
        clock = "timestamp" if isinstance(value, np.datetime64) else "duration"
        unit, step = np.datetime_data(value.dtype)
        if unit == "ns" and not np.isnat(value):
            return {"clock": clock, "nanos": str(step * int(value.view(int))), "text": str(value)}
    if hasattr(value, "as_py"):
        value = value.as_py()
    elif hasattr(value, "to_pylist"):
        value = value.to_pylist()
    elif isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, decimal.Decimal):
        return {"number": format(value, "f")}
    if isinstance(value, (int, float)) and not (math.isfinite(value) and abs(value) < 2**63):
        return {"number": repr(value)}
    if value is None or isinstance(value, (str, int, float)):
        return value
    if isinstance(value, bytes):
        return {"bytes": list(value)}
    if isinstance(value, (datetime.date, datetime.time, datetime.timedelta)):
        return _time(value)
    if isinstance(value, Iterable):
        # Sorted, since a set's order differs between runs, and a saved state must match.
        return sorted(map(_literal, value), key=repr)
    raise PipelineError(f"filters: a column cannot be compared with {value!r}")


def _time(value: datetime.date | datetime.time | datetime.timedelta) -> dict[str, str]:
    start = datetime.datetime(1970, 1, 1)
    if isinstance(value, datetime.timedelta):
        clock, span = "duration", value
    elif isinstance(value, datetime.time):
        clock, span = "time", datetime.datetime.combine(start, value, None) - start
    elif not isinstance(value, datetime.datetime):
        clock, span = "date", value - start.date()
    elif value.utcoffset() is None:
        clock, span = "timestamp", value - start
    else:
        clock, span = "instant", value - start.replace(tzinfo=datetime.UTC)
    # pandas has nanoseconds too.
    nanos = span // datetime.timedelta(microseconds=1) * 1000 + getattr(span, "nanoseconds", 0)
    return {"clock": clock, "nanos": str(nanos), "text": str(value)}
