"""The stand-in for a NumPy array of height, width and channels.

Python code and NumPy take it for an array, but other compiled code does not. So one is only given
to code that is known to accept it.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._native import Picture

from .pending import StandIn, Table, cut, full_index, realize


class DeferredArray(StandIn):
    def __init__(self, picture: Picture, rank: int = 3, table: Table | None = None) -> None:
        vars(self).update(_picture=picture, _rank=rank, _table=table)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return np.ndarray

    @property
    def shape(self) -> tuple[int, ...]:
        return self._picture.shape[: self._rank] if self._real is None else self._real.shape

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def dtype(self) -> Any:
        if self._real is not None:
            return self._real.dtype
        return self._table.image.dtype if self._table else np.dtype(np.uint8)

    def _compute(self) -> Any:
        pixels = self._picture.array(self._native_table())
        return pixels if self._rank == 3 else pixels[:, :, 0]

    def _read(self) -> Any:
        """The pixels, for a function that only reads them. A view computes just its own part."""
        is_view = self._base is not None
        return self._compute() if is_view and self._is_pending() else self._realize()

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> Any:
        if is_bytes(self):
            try:
                rows, columns, *rest = full_index(index, self._rank)
                picture = cut(self._picture, rows, columns)
                if rest:
                    picture = picture.pick(tuple(range(picture.shape[2])[rest[0]]))
                return DeferredArray(picture, self._rank)._view_of(self, operator.itemgetter(index))
            except Exception:
                pass
        return self._realize("numpy.ndarray.__getitem__")[realize(index)]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._realize(f"numpy.ndarray.{name}"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name.startswith("_"):
            vars(self)[name] = value
        else:
            setattr(self._realize(f"numpy.ndarray.{name}"), name, value)

    def __array_function__(self, function: Any, _: Any, args: Any, kwargs: Any) -> Any:
        name = f"numpy.{function.__name__}"
        return function._implementation(*realize(args, name), **realize(kwargs, name))

    def __array_ufunc__(self, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
        name = f"numpy.{ufunc.__name__}"
        return getattr(ufunc, method)(*realize(args, name), **realize(kwargs, name))


def _forward(name: str) -> Callable[..., Any]:
    def call(self: DeferredArray, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__(name)(*realize(args), **kwargs)

    return call


_OPERATORS = "add sub mul truediv floordiv mod divmod pow matmul and or xor lshift rshift"
_OTHERS = """lt le eq ne gt ge neg pos abs invert bool int float iter contains setitem
    repr str format copy deepcopy reduce_ex array"""
for _name in [p + n for n in _OPERATORS.split() for p in ("", "r", "i")] + _OTHERS.split():
    if hasattr(np.ndarray, f"__{_name}__"):
        setattr(DeferredArray, f"__{_name}__", _forward(f"__{_name}__"))


def is_bytes(array: Any) -> bool:
    """Whether this is a stand-in whose picture is still all that there is to it."""
    return type(array) is DeferredArray and array._table is None and array._is_pending()


def picture_of(array: Any) -> Picture:
    """The pixels of a stand-in, or a copy of a real array's. Raises unless they are bytes."""
    if is_bytes(array):
        return array._picture
    array = realize(array)
    if type(array) is not np.ndarray or array.dtype != np.uint8:
        raise TypeError("not an array of bytes")
    return Picture(np.ascontiguousarray(array))


def same_arrays(ours: Any, theirs: Any) -> bool:
    ours = ours._compute() if type(ours) is DeferredArray else ours
    return (
        type(theirs) is np.ndarray
        and (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        and ours.tobytes() == theirs.tobytes()
    )
