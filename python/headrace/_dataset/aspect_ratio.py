"""Batches of images that have much the same shape."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from headrace._core import Core
from headrace._errors import PipelineError

if TYPE_CHECKING:
    from headrace._dataset import Dataset


class AspectRatio(Core):
    def batch_by_aspect_ratio(
        self,
        batch_size: int,
        *,
        padded_shapes: Any = None,
        padding_values: Any = None,
        drop_remainder: bool = False,
        ragged: bool = False,
        window: int = 16,
    ) -> Dataset:
        """Like `padded_batch`, with images of similar proportions together, so less is padding.

        There are as many batches as `batch` gives, and only the last may be smaller. Over a
        `CocoDataset`, an `ImageFolderDataset` or `list_files`, the sizes come from the annotations
        or the files' headers, and the result is indexed. Otherwise they come from the first image
        in each element, and a window of elements is held.

        Args:
            batch_size: Elements in each batch.
            padded_shapes: As in `padded_batch`.
            padding_values: As in `padded_batch`.
            drop_remainder: Leaves out a last batch that is smaller.
            ragged: Gives batches as `ragged_batch` does, for a model that pads by itself.
            window: The elements of so many batches are sorted together.
        """
        grouped = self._then("group_by_aspect_ratio", batch_size=batch_size, window=window)
        if not ragged:
            return grouped.padded_batch(batch_size, padded_shapes, padding_values, drop_remainder)
        if padded_shapes is not None or padding_values is not None:
            raise PipelineError("batch_by_aspect_ratio: ragged batches are not padded")
        return grouped.ragged_batch(batch_size, drop_remainder)
