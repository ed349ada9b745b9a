"""Other ways to batch, and to undo it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np

from headrace._core import Core, build
from headrace._errors import PipelineError
from headrace._function import Function

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class Batching(Core):
    def padded_batch(
        self,
        batch_size: int,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        name: str | None = None,
        *,
        side: Literal["left", "right"] = "right",
    ) -> Dataset:
        """Like `batch`, with each array padded to one shape.

        Args:
            batch_size: Elements in each batch.
            padded_shapes: A shape for each leaf, nested like the elements. `None`, for a size or
                for any part, means the largest in the batch. A larger array is an error.
            padding_values: One value for all leaves, or a nest. By default, 0 or an empty string,
                and -100 for the `labels` of a dict that also has `input_ids`.
            drop_remainder: Leaves out a last batch that is smaller.
            name: Ignored.
            side: `"left"` pads at the start of each axis, as generating text needs.
        """
        params: dict[str, Any] = {"batch_size": batch_size, "drop_remainder": bool(drop_remainder)}
        # Stored states and caches know the step without the default.
        if side != "right":
            params["side"] = side
        return build("padded_batch", params, [self], (), _padding(padded_shapes, padding_values))

    def batch_by_size(
        self,
        size_func: Callable[..., Any],
        max_size: float,
        *,
        window: int = 1,
        multiple_of: int = 1,
        padded_shapes: Any = None,
        padding_values: Any = None,
        side: Literal["left", "right"] = "right",
        drop_remainder: bool = False,
    ) -> Dataset:
        """Padded batches of as many elements as a budget of tokens, seconds or pixels allows.

        Padding counts: a batch's rows times its largest size come to at most `max_size`. A size
        that is read from a shape decodes nothing. Before `distribute`, give the budget of all ranks
        together; their numbers of rows then differ by at most one.

        Args:
            size_func: Gives an element's size. One above `max_size` is an error.
            max_size: The budget of each batch.
            window: How many elements wait. A batch begins with the one that has waited longest, and
                takes those nearest to it in size, so a wider window saves padding. With 1, the
                elements keep their order.
            multiple_of: Makes the number of rows a multiple of this, in every batch that has as
                many, other than the last.
            padded_shapes: As in `padded_batch`.
            padding_values: As in `padded_batch`.
            side: As in `padded_batch`.
            drop_remainder: Leaves out the last batch unless it is full.
        """
        params = {
            "max_size": max_size,
            "window": window,
            "multiple_of": multiple_of,
            "drop_remainder": bool(drop_remainder),
            "side": side,
        }
        padding = _padding(padded_shapes, padding_values)
        return build("batch_by_size", params, [self], [Function(size_func)], padding)

    def ragged_batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        row_splits_dtype: Any = None,
        name: str | None = None,
    ) -> Dataset:
        """Like `batch`, but a leaf with axes becomes an object array of the rows' arrays."""
        params = {"batch_size": batch_size, "drop_remainder": bool(drop_remainder)}
        batches = self._then("batch", **params, as_list=True, ragged=True)
        return batches._then("map", Function(_ragged))

    def unbatch(self, name: str | None = None) -> Dataset:
        """The rows of each element, split along the first axis of every leaf."""
        return self._then("unbatch")

    def rebatch(
        self, batch_size: int | Sequence[int], drop_remainder: bool = False, name: str | None = None
    ) -> Dataset:
        """The same rows in batches of another size, or of the sizes of a list in turn."""
        if np.ndim(batch_size) == 0:
            return self.unbatch().batch(cast(int, batch_size), drop_remainder)
        params = {"batch_sizes": batch_size, "drop_remainder": bool(drop_remainder)}
        return self.unbatch()._then("rebatch", **params)

    def bucket_by_sequence_length(
        self,
        element_length_func: Callable[..., Any],
        bucket_boundaries: Sequence[int],
        bucket_batch_sizes: Sequence[int],
        padded_shapes: Any = None,
        padding_values: Any = None,
        pad_to_bucket_boundary: bool = False,
        no_padding: bool = False,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Padded batches of elements of similar length, each given as soon as it is full.

        Args:
            element_length_func: Gives an element's length.
            bucket_boundaries: The lengths at which a new bucket begins, in rising order.
            bucket_batch_sizes: One for each bucket, so one more than there are boundaries.
            padded_shapes: As in `padded_batch`.
            padding_values: As in `padded_batch`.
            pad_to_bucket_boundary: Pads to one less than the bucket's upper boundary: the sizes
                that `padded_shapes` leaves open or, without it, those that have varied so far.
            no_padding: Stacks the elements as they are.
            drop_remainder: Leaves out each bucket's last batch if it is smaller.
            name: Ignored.
        """
        params = {
            "bucket_boundaries": bucket_boundaries,
            "bucket_batch_sizes": bucket_batch_sizes,
            "pad_to_bucket_boundary": bool(pad_to_bucket_boundary),
            "no_padding": bool(no_padding),
            "drop_remainder": bool(drop_remainder),
        }
        functions, padding = (
            [Function(element_length_func)],
            _padding(padded_shapes, padding_values),
        )
        return build("bucket_by_sequence_length", params, [self], functions, padding)

    def group_by_window(
        self,
        key_func: Callable[..., Any],
        reduce_func: Callable[[Any, Dataset], Dataset],
        window_size: int | None = None,
        window_size_func: Callable[[Any], Any] | None = None,
        name: str | None = None,
    ) -> Dataset:
        """Gathers elements by an integer key, and gives those of `reduce_func(key, window)`.

        A window is handed over once it has `window_size` elements, or `window_size_func(key)`.
        Those left at the end follow in the order of their keys.
        """
        if (window_size is None) == (window_size_func is None):
            raise PipelineError("group_by_window: pass one of window_size and window_size_func")
        functions = [Function(f) for f in (key_func, window_size_func) if f is not None]
        windows = self._then("group_by_window", *functions, window_size=window_size)
        return windows.flat_map(reduce_func)

    def window(
        self,
        size: int,
        shift: int | None = None,
        stride: int = 1,
        drop_remainder: bool = False,
        name: str | None = None,
    ) -> Dataset:
        """Stretches of the dataset, with a dataset for each leaf. `sliding_window` gives arrays.

        Args:
            size: Elements in each window.
            shift: The distance between the starts of windows; `size` by default.
            stride: The distance between a window's elements.
            drop_remainder: Leaves out the last windows if they are smaller.
            name: Ignored.
        """
        shift = size if shift is None else shift
        return self._then(
            "window", size=size, shift=shift, stride=stride, drop_remainder=bool(drop_remainder)
        )

    def sliding_window(self, size: int, shift: int = 1, stride: int = 1) -> Dataset:
        """Full windows of `size` elements, stacked like batches. It is indexed if its input is.

        `shift` is the distance between the starts of windows, and `stride` that between a window's
        elements. Windows that overlap share elements, so cut a series before windowing it.
        """
        return self._then(
            "sliding_window", size=size, shift=shift, stride=stride, drop_remainder=True
        )

    def pack(
        self,
        length: int | Mapping[str, int],
        *,
        strategy: Literal["in_order", "best_fit"] = "in_order",
        window: int | None = None,
        padding_values: Any = None,
        split: bool = False,
        drop_remainder: bool = False,
    ) -> Dataset:
        """Token sequences, or dicts of them, laid end to end in rows of `length`.

        Each row is a dict with the sequences' keys (`tokens` for a plain one) and two int32 arrays:
        `segment_ids`, which numbers its sequences from 1 and is 0 over padding, and `positions`,
        which counts from 0 in each segment.

        Args:
            length: A dict of lengths lets an element's sequences differ in length. Each key then
                gets its own `<key>_segment_ids` and `<key>_positions`, and none may be too long.
            strategy: In order, a sequence that does not fit begins the next row, and one longer
                than a row goes on in the next. `"best_fit"` fills each row with the longest waiting
                sequences that fit. It keeps them whole, so one longer than a row is an error.
            window: How many sequences wait for `"best_fit"`; 1000 by default.
            padding_values: One value or a dict of them, with the defaults of `padded_batch`.
            split: In order, it fills every row by cutting the sequence that does not fit. With
                `"best_fit"`, it cuts only those that are longer than a row.
            drop_remainder: Leaves out the last row unless it is full.
        """
        params: dict[str, Any] = {
            "length": length,
            "split": bool(split),
            "drop_remainder": bool(drop_remainder),
        }
        # Stored states and caches know the step without the defaults.
        if strategy != "in_order" or window is not None:
            params |= {"strategy": strategy, "window": window}
        return build("pack", params, [self], (), [_as_tuples(padding_values)])


def _padding(shapes: Any, values: Any) -> list[Any]:
    return [_as_tuples(shapes), _as_tuples(values)]


def _as_tuples(setting: Any) -> Any:
    """A nest of shapes or of values, with tuples for lists and for other libraries' shapes."""
    if hasattr(setting, "as_list"):
        setting = None if setting.rank is None else setting.as_list()
    if isinstance(setting, (list, tuple)):
        return tuple(map(_as_tuples, setting))
    if isinstance(setting, Mapping):
        return {key: _as_tuples(item) for key, item in setting.items()}
    return np.asarray(setting)[()] if hasattr(setting, "numpy") else setting


def _ragged(batch: Any) -> Any:
    """Unwraps the batch. Stored states know `ragged_batch` by a step of this name."""
    return batch
