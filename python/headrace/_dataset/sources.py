"""Datasets from memory, from Python and from other datasets."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace import _nest
from headrace._columns import as_columns
from headrace._core import Core, build
from headrace._dataset.python_sources import Items, Sampling, Start
from headrace._errors import PipelineError, WrongTypeError
from headrace._spec import TensorSpec, as_specs

if TYPE_CHECKING:
    from headrace._dataset import Dataset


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
        *positional: Any,
        output_signature: Any = None,
        args: Sequence[Any] | None = (),
        output_types: Any = None,
        output_shapes: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """The elements that `generator(*args)` yields. It is called anew for each pass.

        Each element is copied as it comes, so the generator may reuse its arrays. If what it
        returns, or the object whose method it is, has `state_dict` and `load_state_dict`, resuming
        uses those instead of reading from the start.

        Args:
            generator: A function that returns an iterable.
            positional: `output_signature, args`, or as in `tf.data`, `output_types,
                output_shapes, args, output_signature`.
            output_signature: A nest of `TensorSpec`, to which each element is checked and cast.
            args: Passed to `generator`.
            output_types: A nest of dtypes, in place of `output_signature`.
            output_shapes: A nest of shapes to go with them. By default any shape will do.
            name: Ignored.
        """
        if not callable(generator):
            raise WrongTypeError(
                f"from_generator: a {type(generator).__name__} can be read only once. Pass the "
                "function that makes it, without calling it."
            )
        first = _nest.leaves(positional[0]) if positional else []
        is_signature = any(
            hasattr(leaf, "shape") and hasattr(leaf, "dtype") and not isinstance(leaf, type)
            for leaf in first
        )
        if is_signature or (first == [None] and len(positional) == 2):
            output_signature, args = (*positional, args)[:2]
        elif positional:
            defaults = output_types, output_shapes, args, output_signature
            output_types, output_shapes, args, output_signature = (
                *positional,
                *defaults[len(positional) :],
            )[:4]
        if output_signature is not None and not (output_types is None and output_shapes is None):
            raise PipelineError(
                "from_generator: give output_signature, or output_types and output_shapes, not both"
            )
        if output_types is None and output_shapes is not None:
            raise PipelineError("from_generator: output_shapes needs output_types")
        spec = None if output_signature is None else as_specs(output_signature)
        if output_types is not None:
            spec = _specs_of(output_types, output_shapes)
        return _generating(Start(generator, tuple(() if args is None else args), spec))

    @staticmethod
    def from_source(
        source: Any,
        num_parallel_calls: int | None = None,
        processes: int | None = None,
        *,
        sampler: Iterable[Any] | None = None,
    ) -> Dataset:
        """`source[0]`, `source[1]` and so on: a PyTorch or Hugging Face dataset, or any sequence.

        Costly items are made in worker processes, unless the source is seen to keep state.

        Args:
            source: An object with `__len__` and `__getitem__`.
            num_parallel_calls: As in `map`.
            processes: As in `map`.
            sampler: Gives the indices of each pass, as a PyTorch sampler does. The dataset is then
                a stream, with the sampler's length.
        """
        if not hasattr(source, "__getitem__") or (
            sampler is None and not hasattr(source, "__len__")
        ):
            raise WrongTypeError(
                f"from_source: a {type(source).__name__} lacks __len__ or __getitem__. "
                "For an iterable, use from_generator."
            )
        if sampler is not None and (
            not isinstance(sampler, Iterable) or isinstance(sampler, Iterator)
        ):
            raise WrongTypeError(
                f"from_source: a {type(sampler).__name__} cannot give indices for each pass. Pass "
                "a sampler or a list."
            )
        indices = Sources.range(len(source)) if sampler is None else _generating(Sampling(sampler))
        return indices._then("map", Items(source, num_parallel_calls, processes))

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


def _generating(start: Start) -> Dataset:
    return build("from_generator", {"generator": start.name}, functions=[start])


def _specs_of(types: Any, shapes: Any) -> Any:
    """`shapes` has the structure of `types`, but that its leaves are sequences themselves."""
    if isinstance(types, dict):
        return {key: _specs_of(dtype, shapes and shapes[key]) for key, dtype in types.items()}
    if isinstance(types, tuple | list):
        shapes = [None] * len(types) if shapes is None else shapes
        if len(shapes) != len(types):
            raise PipelineError(
                f"from_generator: there are {len(types)} types but {len(shapes)} shapes"
            )
        specs = list(map(_specs_of, types, shapes))
        return _nest.rebuild(types, specs) if isinstance(types, tuple) else tuple(specs)
    shapes = [shapes] if isinstance(shapes, int) else shapes
    return TensorSpec(None if getattr(shapes, "rank", 0) is None else shapes, types)
