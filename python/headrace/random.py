"""Random numbers for use inside `map`, under the names of NumPy's `Generator`.

In a pipeline, a draw depends only on the seed, the epoch and the element. It differs between
elements and between epochs, and no number of threads changes it. With a `seed` of its own, a
function draws the same wherever it is used on one element, so two branches can share a draw.

Parameters broadcast against each other and to `size`. Floats default to float32, so that adding
noise to a float32 array does not widen it.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._kernel import apply

if TYPE_CHECKING:
    from collections.abc import Sequence

    from numpy.typing import ArrayLike, DTypeLike

    Size = int | Sequence[int] | None

__all__ = ["beta", "gamma", "integers", "normal", "uniform"]


def uniform(
    low: ArrayLike = 0.0,
    high: ArrayLike = 1.0,
    size: Size = None,
    *,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
) -> Any:
    """Draws evenly from `low` up to, but never at, `high`."""
    return apply("random_uniform", low, high, size, dtype=dtype, seed=seed)


def normal(
    loc: ArrayLike = 0.0,
    scale: ArrayLike = 1.0,
    size: Size = None,
    *,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
) -> Any:
    """Draws from the normal distribution with mean `loc` and standard deviation `scale`."""
    return apply("random_normal", loc, scale, size, dtype=dtype, seed=seed)


def integers(
    low: ArrayLike,
    high: ArrayLike | None = None,
    size: Size = None,
    dtype: DTypeLike = np.int64,
    endpoint: bool = False,
    *,
    seed: int | None = None,
) -> Any:
    """Draws integers evenly from `low` up to `high`, or from 0 up to `low` if it is given alone.

    The upper bound is included only with `endpoint`. Both bounds have to fit in int64.
    """
    if high is None:
        low, high = 0, low
    return apply("random_integers", low, high, size, dtype=dtype, endpoint=endpoint, seed=seed)


def beta(
    a: ArrayLike,
    b: ArrayLike,
    size: Size = None,
    *,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
) -> Any:
    """Draws from the beta distribution on 0..1, whose mean is `a / (a + b)`."""
    return apply("random_beta", a, b, size, dtype=dtype, seed=seed)


def gamma(
    shape: ArrayLike,
    scale: ArrayLike = 1.0,
    size: Size = None,
    *,
    dtype: DTypeLike = np.float32,
    seed: int | None = None,
) -> Any:
    """Draws from the gamma distribution, whose mean is `shape * scale`."""
    return apply("random_gamma", shape, scale, size, dtype=dtype, seed=seed)
