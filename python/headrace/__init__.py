"""The input pipeline for machine learning."""

from headrace import audio, datasets, image, io, random, text, video, volume
from headrace._arrays import cast, one_hot
from headrace._dataset import Dataset
from headrace._errors import (
    CancelledError,
    DataError,
    Error,
    InternalError,
    LimitError,
    MissingKeyError,
    NotFoundError,
    OutOfMemoryError,
    OutOfRangeError,
    PermissionDeniedError,
    PipelineError,
    PositionError,
    StateError,
    StorageError,
    WrongTypeError,
)
from headrace._iterator import Iterator
from headrace._native import __version__
from headrace._settings import (
    AUTOTUNE,
    INFINITE_CARDINALITY,
    UNKNOWN_CARDINALITY,
    Options,
    set_limits,
    set_seed,
    simd_level,
)
from headrace._sources import *  # noqa: F403
from headrace._spec import DatasetSpec, TensorSpec
