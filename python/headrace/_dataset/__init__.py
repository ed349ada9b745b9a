"""The `Dataset` class, put together from one file for each family of methods."""

from __future__ import annotations

from headrace._core import Core
from headrace._dataset.aspect_ratio import AspectRatio
from headrace._dataset.batching import Batching
from headrace._dataset.combining import Combining
from headrace._dataset.diagnosis import Diagnosis
from headrace._dataset.exporting import Exporting
from headrace._dataset.files import Files
from headrace._dataset.folding import Folding
from headrace._dataset.selecting import Selecting
from headrace._dataset.sources import Sources
from headrace._dataset.storing import Storing
from headrace._dataset.training import Training
from headrace._dataset.transforms import Transforms


class Dataset(
    AspectRatio,
    Batching,
    Combining,
    Diagnosis,
    Exporting,
    Files,
    Folding,
    Selecting,
    Sources,
    Storing,
    Training,
    Transforms,
):
    """A recipe for a sequence of elements. Methods return new datasets and never change this one.

    An element is an array, `bytes`, `str` or any other object, or a nest of tuples and dicts of
    them. Each `iter` is a new pass, with a new order and new random draws.
    """


Core._plain = Dataset
