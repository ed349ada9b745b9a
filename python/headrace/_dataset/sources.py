"""Datasets from memory, from Python and from other datasets."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import GeneratorType
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _nest
from headrace._columns import as_columns
from headrace._core import Core, build
from headrace._errors import PipelineError, WrongTypeError
from headrace._function import Function, name_of
from headrace._spec import as_specs, conform

if TYPE_CHECKING:
    from headrace._dataset import Dataset

_generators_read: weakref.WeakSet[Any] = weakref.WeakSet()


class Sources(Core):
    @staticmethod
    def from_tensor_slices(tensors: Any, name: str | None = None) -> Dataset:
        """One element for each row of `tensors`.

        Args:
            tensors: An array, list, CPU tensor, pandas or Arrow table, or a tuple or dict of them.
                Contiguous arrays and memory maps are not copied. A table gives dicts.
            name: Ignored, here and on every method; it is accepted as `tf.data` does.
        """
        return build("from_tensor_slices", {}, values=[as_columns(tensors)])

    @staticmethod
    def from_tensors(tensors: Any, name: str | None = None) -> Dataset:
        """A dataset of the one element `tensors`."""
        return build("from_tensors", {}, values=[tensors])

    @staticmethod
    def range(*args: int, output_type: Any = np.int64, name: str | None = None) -> Dataset:
        """The numbers of Python's `range(*args)`."""
        if not 1 <= len(args) <= 3:
            raise WrongTypeError("range takes stop, or start, stop and an optional step")
        start, stop, step = (0, args[0], 1) if len(args) == 1 else (*args, 1)[:3]
        params = {"start": start, "stop": stop, "step": step, "output_type": output_type}
        return build("range", params)

    @staticmethod
    def counter(
        start: int = 0, step: int = 1, dtype: Any = np.int64, name: str | None = None
    ) -> Dataset:
        """Numbers from `start`, without end."""
        return build("range", {"start": start, "stop": None, "step": step, "output_type": dtype})

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_signature: Any = None,
        args: Sequence[Any] | None = (),
        name: str | None = None,
    ) -> Dataset:
        """The elements that `generator(*args)` yields. It is called anew for each pass.

        Each element is copied as it comes, so the generator may reuse its arrays.

        Args:
            generator: A function that returns an iterable.
            output_signature: A nest of `TensorSpec`, to which each element is checked and cast.
            args: Passed to `generator`.
            name: Ignored.
        """
        if not callable(generator):
            raise WrongTypeError(
                f"from_generator: a {type(generator).__name__} can be read only once. Pass the "
                "function that makes it, without calling it."
            )
        start = _Start(generator, tuple(args or ()), output_signature)
        return build("from_generator", {"generator": name_of(generator)}, functions=[start])

    @staticmethod
    def from_source(
        source: Any, num_parallel_calls: int | None = None, processes: int | None = None
    ) -> Dataset:
        """`source[0]`, `source[1]` and so on: a PyTorch or Hugging Face dataset, or any sequence.

        `num_parallel_calls` and `processes` are as in `map`.
        """
        if not (hasattr(source, "__len__") and hasattr(source, "__getitem__")):
            raise WrongTypeError(
                f"from_source: a {type(source).__name__} lacks __len__ or __getitem__. "
                "For an iterable, use from_generator."
            )
        function = Function(
            _Item(source),
            num_parallel_calls=num_parallel_calls,
            processes=processes,
            name=f"{type(source).__name__}.__getitem__",
        )
        return Sources.range(len(source))._then("map", function)

    @staticmethod
    def zip(
        *args: Any, datasets: Any = None, strict: bool = True, name: str | None = None
    ) -> Dataset:
        """The elements of several datasets side by side: `zip(a, b)`, or a tuple or dict of them.

        Unless `strict` is false, it refuses what would mispair: finite lengths that differ,
        beneath `batch` too, branches that drop elements independently, and shuffles that have no
        seed, or one seed but different workings. It warns of any other difference in shuffling.
        """
        nest = datasets if datasets is not None else args[0] if len(args) == 1 else args
        nest = tuple(nest) if isinstance(nest, list) else nest
        structure = _nest.map_leaves(lambda _: None, nest)
        return build("zip", {"strict": strict}, _nest.leaves(nest), values=[structure])


class _Start:
    """Starts one pass over a generator."""

    def __init__(
        self, generator: Callable[..., Iterable[Any]], args: tuple[Any, ...], signature: Any
    ) -> None:
        self.generator = generator
        self.args = args
        self.spec = None if signature is None else as_specs(signature)

    def __call__(self) -> Iterable[Any]:
        elements = self.generator(*self.args)
        if isinstance(elements, GeneratorType):
            if elements in _generators_read:
                elements = _rest_of(elements)
            else:
                _generators_read.add(elements)
        return elements if self.spec is None else self._checked(elements)

    def outside_randomness(self) -> str | None:
        return Function(functools.partial(self.generator, *self.args)).outside_randomness()

    def _checked(self, elements: Iterable[Any]) -> Iterator[Any]:
        for index, element in enumerate(elements):
            yield conform(element, self.spec, f"from_generator: element {index}")


def _rest_of(generator: Iterator[Any]) -> Iterator[Any]:
    """An endless generator may serve many passes. The end of any other would be a false one."""
    for element in generator:  # noqa: UP028 (`yield from` would close it with this pass)
        yield element
    raise PipelineError(
        "from_generator: the function returned a generator that an earlier pass, or a look such "
        "as element_spec, had read from, so elements are missing. Make a new one in each call."
    )


class _Item:
    def __init__(self, source: Any) -> None:
        self.source = source

    def __call__(self, index: np.int64) -> Any:
        return self.source[int(index)]
