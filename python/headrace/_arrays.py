"""Array functions that NumPy lacks, or spells differently from `tf.data` users."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._kernel import apply

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike


def one_hot(
    indices: ArrayLike,
    depth: int,
    on_value: float = 1,
    off_value: float = 0,
    axis: int = -1,
    dtype: DTypeLike = np.float32,
) -> Any:
    """Turns class numbers into vectors of `depth` items, along a new `axis`.

    The index -1 stands for no class, and gives only `off_value`. Any other index outside
    `range(depth)` is an error.

    >>> one_hot(2, 4)
    array([0., 0., 1., 0.], dtype=float32)
    """
    return apply(
        "one_hot",
        indices,
        depth=depth,
        on_value=on_value,
        off_value=off_value,
        axis=axis,
        dtype=dtype,
    )


def cast(x: ArrayLike, dtype: DTypeLike) -> Any:
    """Converts to `dtype`, as `astype` does: floats are cut towards zero, and integers wrap.

    A float that is NaN, or outside the range of an integer `dtype`, is an error.

    >>> cast(np.array([0, 3]) < 2, np.float32)
    array([1., 0.], dtype=float32)
    """
    return apply("cast", x, dtype=dtype)
