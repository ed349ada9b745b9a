"""The stand-in for a PyTorch tensor of channels, height and width, and rules for its methods."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch._C import DisableTorchFunctionSubclass

from headrace._native import Picture

from .pending import StandIn, Table, cut, full_index, realize, watch
from .registry import Function, Rule, plainly


class _Disguise(type(Tensor)):  # type: ignore[misc]
    """Makes a class equal to the one that it stands for, as a key of `{Image: fill}` for one."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is cls.STANDS_FOR

    def __hash__(cls) -> int:
        return hash(cls.STANDS_FOR)


class DeferredTensor(StandIn, Tensor, metaclass=_Disguise):
    STANDS_FOR: Any = Tensor
    #: Whether the real tensor's channels are adjacent in memory. Sums depend on that in their last
    #: bits, so it is kept as the library has it.
    _interleaved: bool
    #: Its shape has so many ones in front.
    _leading: int

    @classmethod
    def of(
        cls, picture: Picture, table: Table | None, interleaved: bool, leading: int = 0
    ) -> "DeferredTensor":
        height, width, channels = picture.shape
        # A batch of small crops must not hold as many large images.
        picture.keep(max(_SPARE_BYTES, height * width * channels))
        dtype = table.image.dtype if table else torch.uint8
        shape = (1,) * leading + (channels, height, width)
        self = Tensor._make_wrapper_subclass(cls, shape, dtype=dtype, device=_CPU)
        vars(self).update(
            _picture=picture, _table=table, _interleaved=interleaved, _leading=leading
        )
        watch(self)
        return self

    def _with(
        self, picture: Picture | None = None, table: Table | None = None, **changes: Any
    ) -> Any:
        """Another stand-in. It is for a plain tensor, unless `kind` says otherwise."""
        return changes.get("kind", DeferredTensor).of(
            picture or self._picture,
            table or self._table,
            changes.get("interleaved", self._interleaved),
            changes.get("leading", self._leading),
        )

    def _compute(self) -> Any:
        pixels = self._picture.array(self._native_table(), not self._interleaved)
        pixels = pixels.transpose(2, 0, 1) if self._interleaved else pixels
        tensor = torch.from_numpy(pixels.reshape((1,) * self._leading + pixels.shape))
        return tensor if self.STANDS_FOR is Tensor else tensor.as_subclass(self.STANDS_FOR)

    def _write(self, out: Any) -> None:
        self._picture.write(out, self._native_table(), True)

    def _map(self, function: Function, *args: Any) -> Table:
        return table_after(self._table or levels(self._picture.shape[2]), function, *args)

    def _is_alone(self) -> bool:
        """Whether it can change in place without anything else having to."""
        return self._base is None and not self._has_views

    def as_subclass(self, cls: Any) -> Any:
        kind = _KINDS.get(cls) if self._is_pending() else None
        cls = kind.STANDS_FOR if kind else getattr(cls, "STANDS_FOR", cls)
        if kind is None:
            return self._realize("torch.Tensor.as_subclass").as_subclass(cls)
        return self._with(kind=kind)._view_of(self, lambda real: real.as_subclass(cls))

    def __init_subclass__(cls) -> None:
        _KINDS[cls.STANDS_FOR] = cls

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._realize().__reduce_ex__(protocol)

    @classmethod
    def __torch_function__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if func in _METADATA and is_deferred(args[0]):
            with DisableTorchFunctionSubclass():
                return func(*args, **kwargs)
        return _METHODS.get(func, functools.partial(_call_real, func))(*args, **kwargs)

    @classmethod
    def __torch_dispatch__(cls, func: Any, _: Any, args: Any = (), kwargs: Any = None) -> Any:
        """Reached only by what goes round `__torch_function__`."""
        return _call_real(func, *args, **(kwargs or {}))


def _call_real(func: Any, *args: Any, **kwargs: Any) -> Any:
    name = getattr(func, "__name__", "")
    name = f"torch's {getattr(func.__self__, '__name__', name) if name == '__get__' else name}"
    real_args, real_kwargs = realize(args, name), realize(kwargs, name)
    if real_args is args and real_kwargs is kwargs:
        # They lie in some other container, and the dispatcher will hand them over one by one.
        with DisableTorchFunctionSubclass():
            return func(*args, **kwargs)
    return func(*real_args, **real_kwargs)


_SPARE_BYTES = 2 << 20
_CPU = torch.device("cpu")
_KINDS: dict[type, type[DeferredTensor]] = {Tensor: DeferredTensor}
_METADATA = {
    *(getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device", "is_cuda")),
    *(
        getattr(Tensor, name).__get__
        for name in ("requires_grad", "is_sparse", "is_nested", "layout")
    ),
    *(Tensor.size, Tensor.dim, Tensor.numel, Tensor.is_floating_point, Tensor.element_size),
    *(Tensor.__len__, torch.is_floating_point),
}
_METHODS: dict[Any, Function] = {}
_CONSTANTS = (int, float, bool, type(None), torch.dtype, np.float32, np.float64)


@functools.cache
def levels(channels: int) -> Table:
    """The table that changes nothing."""
    items = np.tile(np.arange(256, dtype=np.uint8), (channels, 1))
    return Table(torch.from_numpy(items[:, :, None]), items)


@functools.lru_cache(64)
def table_of(table: Table) -> Table:
    """The same table as one for an array of height, width and channels."""
    items = np.ascontiguousarray(table.image.reshape(256, -1).T)
    return Table(torch.from_numpy(items[:, :, None]), items)


def table_after(table: Table, function: Function, *args: Any) -> Table:
    """Takes the table through a function that treats all of a channel's items alike."""

    def make(image: Tensor) -> Table:
        mapped = plainly(function, image.clone(), *args)
        if mapped.shape != image.shape:
            raise ValueError("the function changes the shape")
        return Table(mapped, mapped.numpy()[:, :, 0])

    return table.then((function, torch.get_default_dtype(), _key(args)), make)


def _key(value: Any) -> Any:
    """The value as it is now. Raises unless it is the same for all of a channel's pixels."""
    kind = type(value)
    if kind in _CONSTANTS:
        return kind, value
    if kind in (tuple, list):
        return tuple(map(_key, value))
    if kind in (Tensor, np.ndarray) and value.shape[1:] in ((), (1, 1)):
        return value.dtype, value.shape, repr(value.tolist())
    raise TypeError(kind)


def is_deferred(tensor: Any) -> bool:
    return issubclass(type(tensor), DeferredTensor) and tensor._is_pending()


def same_tensors(ours: Any, theirs: Any) -> bool:
    ours, theirs = ours._compute() if is_deferred(ours) else realize(ours), realize(theirs)
    return (type(ours), ours.dtype, ours.shape) == (
        type(theirs),
        theirs.dtype,
        theirs.shape,
    ) and ours.numpy().tobytes() == theirs.numpy().tobytes()


def _method(*functions: Any, checked: bool = True) -> Callable[[Function], Function]:
    """Declares a rule for these functions of a stand-in. It is given the function too.

    Checking one that changes the tensor in place would change it twice.
    """

    def declare(fused: Function) -> Function:
        for function in functions:
            name = f"torch.{'Tensor.' * (function is not torch.stack)}{function.__name__}"
            rule = Rule(name, functools.partial(fused, function), same_tensors if checked else None)
            _METHODS[function] = rule.around(functools.partial(_call_real, function))
        return fused

    return declare


def _is_plain(tensor: Any) -> bool:
    """A subclass decides for itself what type its methods return."""
    return type(tensor) is DeferredTensor and tensor._is_pending()


def _is_operand(value: Any) -> bool:
    return type(value) in _CONSTANTS or (type(value) is Tensor and value.ndim in (0, 3))


@_method(Tensor.add, Tensor.sub, Tensor.mul, Tensor.div, Tensor.__rsub__, Tensor.float, Tensor.to)
def _arithmetic(function: Any, tensor: DeferredTensor, *args: Any) -> Any:
    if not (_is_plain(tensor) and all(map(_is_operand, args))):
        return None
    table = tensor._map(function, *args)
    if function in (Tensor.float, Tensor.to) and table.image.dtype == tensor.dtype:
        return tensor if len(args) < 2 else None
    return tensor._with(table=table)


@_method(Tensor.add_, Tensor.sub_, Tensor.mul_, Tensor.div_, checked=False)
def _arithmetic_in_place(function: Any, tensor: DeferredTensor, operand: Any) -> Any:
    if not (_is_plain(tensor) and tensor._is_alone() and _is_operand(operand)):
        return None
    tensor._table = tensor._map(function, operand)
    return tensor


@_method(Tensor.flip)
def _flip(_: Any, tensor: DeferredTensor, axis: int) -> Any:
    if not _is_plain(tensor) or axis not in (-1, -2):
        return None
    return tensor._with(tensor._picture.orient(False, axis == -2, axis == -1))


@_method(Tensor.unsqueeze, Tensor.squeeze)
def _change_rank(function: Any, tensor: DeferredTensor, axis: int) -> Any:
    leading = tensor._leading + (1 if function is Tensor.unsqueeze else -1)
    if not _is_plain(tensor) or axis != 0 or leading < 0:
        return None
    return tensor._with(leading=leading)._view_of(tensor, lambda real: function(real, 0))


@_method(Tensor.__getitem__)
def _index(_: Any, tensor: DeferredTensor, index: Any) -> Any:
    if not _is_plain(tensor):
        return None
    if type(index) is int and index == 0 and tensor._leading:
        view = tensor._with(leading=tensor._leading - 1)
    else:
        *others, rows, columns = full_index(index, tensor._leading + 3)
        if any(entry != slice(None) for entry in others) or rows.step or columns.step:
            return None
        view = tensor._with(cut(tensor._picture, rows, columns))
    return view._view_of(tensor, lambda real: real[index])


@_method(torch.stack)
def _stack(_: Any, tensors: Any, dim: int = 0) -> Any:
    (tensor,) = tensors
    if not _is_plain(tensor) or dim != 0 or tensor._leading:
        return None
    return tensor._with(leading=1, interleaved=False)
