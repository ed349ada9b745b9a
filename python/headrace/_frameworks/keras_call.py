"""What Keras is doing with the data, which it does not tell an adapter.

Keras drops `class_weight` and `initial_epoch` on the way to a custom adapter, peeks at the data
through the same calls that it trains with, and reads ahead. Everything that depends on its
internals to see past that is in this file.
"""

from __future__ import annotations

import sys
from typing import Any, NamedTuple

import keras

from headrace._frameworks import MissingFrameworkError

_VERSION = tuple(map(int, keras.__version__.split(".")[:2]))
if _VERSION < (3, 8):
    raise MissingFrameworkError(
        f"to_keras needs Keras 3.8 or later, and this is {keras.__version__}. Run: "
        "pip install --upgrade keras"
    )

# Keras 2 lacks these.
from keras.src.trainers.data_adapters import data_adapter_utils as data_adapter_utils  # noqa: E402
from keras.src.trainers.data_adapters.data_adapter import DataAdapter as DataAdapter  # noqa: E402

CAN_REPLICATE = _VERSION >= (3, 16)
"""Whether `replicate_uneven_batches` works. Earlier versions lay out all batches like the first."""


class Call(NamedTuple):
    method: str
    """`fit`, `evaluate` or `predict`."""
    model: Any
    variables: dict[str, Any]
    """The method's arguments and locals."""
    epochs: Any
    """Keras's `EpochIterator` over the data, once it is made."""
    is_peek: bool
    """Whether a batch is wanted only to build the model."""

    @property
    def steps_done(self) -> int:
        """The steps taken from Keras's current iterator, as seen from a callback after one."""
        return self.epochs._steps_seen

    @property
    def has_strategy(self) -> bool:
        return getattr(self.model, "_distribute_strategy", None) is not None

    def forget_length(self) -> None:
        """Keras takes the first epoch's length for that of all, and would cut longer ones short."""
        self.epochs._num_batches = None

    def limit_steps(self, steps: int) -> None:
        """Sets `steps_per_epoch` for the epoch that is beginning."""
        self.epochs.steps_per_epoch = steps

    def wait_for_steps(self) -> None:
        """Waits until JAX has run the steps that Keras has queued."""
        for array in keras.tree.flatten(getattr(self.model, "_jax_state", None)):
            if hasattr(array, "block_until_ready") and not array.is_deleted():
                array.block_until_ready()

    def has_unweighted_metrics(self) -> bool:
        return bool(getattr(self.model._compile_metrics, "_user_metrics", None))


def find_call() -> Call | None:
    """The innermost of Keras's methods on this thread's stack."""
    frame: Any = sys._getframe()
    is_peek = False
    while frame := frame.f_back:
        if not frame.f_globals.get("__name__", "").startswith("keras."):
            continue
        name, variables = frame.f_code.co_name, frame.f_locals
        owner = variables.get("self")
        is_peek |= name.endswith("_symbolic_build")
        if name in ("fit", "evaluate", "predict") and isinstance(owner, keras.Model):
            # `predict` builds the model in a loop of its own, before it sets up its callbacks.
            is_peek |= not isinstance(variables["callbacks"], keras.callbacks.CallbackList)
            kept = {x: variables.get(x) for x in ("y", "sample_weight", "class_weight", "epoch")}
            kept["callbacks"] = variables["callbacks"]
            return Call(name, owner, kept, variables.get("epoch_iterator"), is_peek)
    return None


def build(model: Any, batch: Any) -> None:
    """Makes the variables of the model and its optimizer, if it has none yet."""
    model._symbolic_build(data_batch=batch)


def start_at(model: Any, epoch: int | None) -> None:
    """Overrides the `initial_epoch` of the `fit` that is beginning."""
    model._initial_epoch = epoch


def count_replicas(distribution: Any) -> int:
    """Into how many parts the distribution cuts the rows of a batch."""
    mesh = distribution.device_mesh
    return mesh.shape[mesh.axis_names.index(distribution.batch_dim_name)]


def replicate_uneven_batches(distribution: Any) -> None:
    """Gives every device the whole of a batch that does not divide, which Keras would refuse.

    Unlike filler rows, that leaves losses, all metrics and predictions as on one device.
    """
    if "get_data_layout" in vars(distribution):
        return
    divided, mesh = distribution.get_data_layout, distribution.device_mesh

    def get_data_layout(shape: Any) -> Any:
        if shape[0] is None or shape[0] % count_replicas(distribution) == 0:
            return divided(shape)
        return keras.distribution.TensorLayout([None] * len(shape), mesh)

    distribution.get_data_layout = get_data_layout
