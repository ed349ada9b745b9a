"""Keras 3, on any back end."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any

import keras
import numpy as np

from headrace import _iterator, _nest
from headrace._errors import PipelineError, WrongTypeError
from headrace._frameworks import dividing, ranks
from headrace._frameworks.keras_call import (
    CAN_REPLICATE,
    Call,
    DataAdapter,
    build,
    count_replicas,
    data_adapter_utils,
    find_call,
    replicate_uneven_batches,
)
from headrace._frameworks.keras_checkpoint import Checkpoint
from headrace._frameworks.loader import Batches, Loader
from headrace._settings import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY
from headrace._spec import TensorSpec

if TYPE_CHECKING:
    from headrace._core import Core
    from headrace._iterator import States

_FORMS = "x, (x, y) or (x, y, sample_weight)"
_EMPTY = "to_keras: the dataset is empty. Check its sources, filters and drop_remainder."


class _Passes:
    """An iterable that starts a pass for each iterator, and only once that is read."""

    def __init__(self, start: Callable[[], Iterable[Any]]) -> None:
        self._start = start

    def __iter__(self) -> Iterator[Any]:
        yield from self._start()


def _describe(element: Any) -> str:
    def describe(leaf: Any) -> str:
        return f"{leaf.dtype}{list(leaf.shape)}" if hasattr(leaf, "dtype") else type(leaf).__name__

    return str(_nest.map_leaves(describe, element)).replace("'", "")


def _check_element(element: Any, call: Call | None) -> None:
    def refuse(problem: str) -> WrongTypeError:
        return WrongTypeError(f"to_keras: the element is {_describe(element)}, {problem}")

    if isinstance(element, tuple) and not 1 <= len(element) <= 3:
        raise refuse(f"but Keras takes {_FORMS}. Group the parts in map, as in (x, (y1, y2)).")

    def check_leaf(path: str, leaf: Any) -> None:
        if leaf is None:
            return
        if not isinstance(leaf, np.ndarray) or leaf.ndim == 0:
            raise refuse(f"in which element{path} has no rows. Call batch first.")
        if leaf.dtype.kind == "O":
            is_text = all(isinstance(item, (bytes, str)) for item in leaf.flat)
            if not (is_text and keras.backend.backend() == "tensorflow"):
                raise refuse(
                    f"in which element{path} is not numbers. Encode it or leave it out in map; "
                    "rows of unequal length need padded_batch."
                )

    _nest.map_with_path(check_leaf, element)
    if len({len(leaf) for leaf in _nest.leaves(element) if leaf is not None}) > 1:
        raise refuse("whose parts have unequal numbers of rows. Call batch first.")
    has_targets = isinstance(element, tuple) and len(element) > 1
    if call and call.method != "predict" and not has_targets and _needs_targets(call.model):
        raise refuse("but the model's loss needs targets. Make it (x, y) in map.")


def _needs_targets(model: Any) -> bool:
    hooks = ("train_step", "test_step", "compute_loss")
    is_custom = any(getattr(type(model), x) is not getattr(keras.Model, x) for x in hooks)
    return bool(getattr(model, "loss", None)) and not is_custom


def _is_on_several_cpus() -> bool:
    """XLA's CPU devices deadlock when many steps that combine their results are queued."""
    if keras.backend.backend() != "jax" or keras.distribution.distribution() is None:
        return False
    import jax

    return bool(jax.default_backend() == "cpu")


def _filler_share(step: Core, devices: int) -> float:
    """All rows of an epoch over its real ones, if the lengths are known, and otherwise 1."""
    place = ranks.place_of(step)
    batch = next((x for x in ranks.steps_of(step) if "batch_size" in ranks.params_of(x)), None)
    if place is None or batch is None or batch._recipe is None:
        return 1
    params, rows = ranks.params_of(batch), batch._recipe.inputs[0].cardinality()
    whole, rest = divmod(rows, params["batch_size"])
    rest, multiple = 0 if params["drop_remainder"] else rest, place.world_size * devices
    real = whole * params["batch_size"] + rest
    if real <= 0 or rows < 0 or ranks.params_of(step)["by"] == "file":
        return 1
    return 1 + (whole * (-params["batch_size"] % multiple) + -rest % multiple) / real


def _weigh(element: Any, weights: Any) -> tuple[Any, Any, Any]:
    """The element with one more factor for each row in its sample weights."""
    x, y, given = keras.utils.unpack_x_y_sample_weight(element)

    def scale(leaf: Any) -> Any:
        return leaf * weights.reshape(-1, *[1] * (leaf.ndim - 1))

    return x, y, weights if given is None else _nest.map_leaves(scale, given)


class KerasData(Loader, DataAdapter):
    """What `Dataset.to_keras` gives.

    Its `state_dict`, taken in a callback, counts the batches that were trained on and not those
    that Keras has read ahead.
    """

    def __init__(self, dataset: Core) -> None:
        super().__init__(dataset)
        self._padding = ranks.padding_step(dataset)
        self._call: Call | None = None
        # Steps of the coming epoch that an earlier run took, and how many a whole epoch has.
        self.steps_resumed = self._full_steps = 0
        self._undivided: Core | None = None
        """Set once this has divided the pipeline, whose elements are then `(rows, mask)`."""
        self._metrics_before: list[tuple[Any, Any]] = []
        self._meet_ranks()

    def _meet_ranks(self) -> None:
        """On PyTorch, Keras trains one model across all ranks of a process group."""
        group = sys.modules.get("torch.distributed")
        if keras.backend.backend() != "torch" or not (group and group.is_initialized()):
            return
        place, distribution = ranks.find_place(), keras.distribution.distribution()
        if hasattr(distribution, "num_data_shards"):
            place = ranks.Place(distribution.data_shard_id, distribution.num_data_shards)
        if (divided := dividing.divide(self.pipeline, place)) is not None:
            self._undivided, self.pipeline = self.pipeline, divided

    def load_state_dict(self, state: States, strict: bool = True) -> None:
        self._meet_ranks()
        super().load_state_dict(state, strict)

    def checkpoint(
        self, folder: str | os.PathLike[str], every: int | None = None
    ) -> keras.callbacks.Callback:
        """A callback for `fit` that saves all that training depends on, with the data's position.

        If `folder` holds a checkpoint, `fit` goes on from it, in the middle of an epoch too.

        Args:
            folder: A local folder, which every rank must see.
            every: Also saves after this many steps, and not only after each epoch.
        """
        return Checkpoint(self, folder, every)

    def sample(self, call: Call | None = None) -> Any:
        """The first batch as Keras gets it. It uses no epoch."""
        for batch in self._prepare(_iterator.Iterator(self.pipeline, look=True), call):
            return batch
        raise PipelineError(_EMPTY)

    @property
    def num_batches(self) -> int | None:
        self._meet_ranks()
        length = self.pipeline.cardinality()
        return None if length < 0 else length

    batch_size = has_partial_batch = partial_batch_size = None

    def on_epoch_begin(self) -> None:
        call = self._call = find_call()
        if call is None or call.epochs is None:
            return
        if any(call.variables[name] is not None for name in ("y", "sample_weight")):
            raise PipelineError(
                f"to_keras: {call.method} was also given y or sample_weight, which it would "
                f"ignore. Make the dataset's elements {_FORMS}."
            )
        length, steps = self.pipeline.cardinality(), call.epochs.steps_per_epoch
        if length == INFINITE_CARDINALITY and not steps:
            raise PipelineError(
                f"to_keras: the dataset is endless, so {call.method} would never finish. Leave out "
                "repeat(), since each epoch is a new pass, or give the number of steps."
            )
        if length == 0:
            raise PipelineError(_EMPTY)
        if steps and not call.is_peek and self.steps_resumed:
            call.limit_steps(steps - self.steps_resumed)
            self._full_steps = steps
        if length < 0:
            call.forget_length()
        epoch = call.variables["epoch"]
        if epoch is not None and not steps:
            self._catch_up(epoch)

    def on_epoch_end(self) -> None:
        self._forget_filler()
        if self._call is not None and self._full_steps:
            self._call.limit_steps(self._full_steps)
        self.steps_resumed = self._full_steps = 0

    def _used(self) -> int | None:
        if self._call is None or self._call.is_peek:
            return None
        # Keras starts its count again once it has had a whole pass.
        return self._call.steps_done or None

    def _batches(self) -> Iterator[Any]:
        """One pass in Keras's form. A peek uses no epoch, and leaves a loaded state alone."""
        # Under a TensorFlow strategy this runs on another thread.
        call = find_call() or self._call
        if call is not None and call.is_peek:
            return iter([self.sample(call)])
        if self._undivided is not None and call is not None and call.method == "predict":
            # Keras gathers no predictions, so each rank makes them all.
            return self._prepare(dividing.undivide(self._undivided, 1), call, is_whole=True)
        return self._prepare(Batches(self), call)

    def _own_rows(self, element: Any, mask: Any, call: Call | None) -> Any:
        """Every rank must take every step, so one with no rows takes one that does not count."""
        self._forget_filler()
        real = int(mask.sum())
        if real == len(mask):
            return element
        if real:
            return dividing.first_rows(element, real, len(mask))
        variables = call.model.metrics_variables if call else ()
        self._metrics_before = [(x, keras.ops.copy(x.value)) for x in variables]
        return _weigh(dividing.first_rows(element, 1, len(mask)), np.zeros(1, np.float32))

    def _forget_filler(self) -> None:
        while self._metrics_before:
            variable, value = self._metrics_before.pop()
            variable.assign(value)

    def _prepare(
        self, source: Iterable[Any], call: Call | None, *, is_whole: bool = False
    ) -> Iterator[Any]:
        devices, waits = self._meet_distribution(), _is_on_several_cpus()
        class_weight = call and call.variables["class_weight"]
        scale = _filler_share(self._padding, devices) if self._padding else 1
        for index, element in enumerate(source):
            mask = None
            if self._undivided is not None and not is_whole:
                element = self._own_rows(element[0], element[1], call)
            if self._padding:
                element, mask = ranks.pad_to_multiple(element, devices)
            if index == 0:
                _check_element(element, call)
            if class_weight:
                element = _weigh(element, self._class_weights(element, class_weight))
            if mask is not None:
                if call and (scale != 1 or not mask.all()):
                    self._check_filler(call)
                if not (call and call.method == "predict"):
                    element = _weigh(element, mask * np.float32(scale))
            elif devices > 1 and (rows := len(_nest.leaves(element)[0])) % devices:
                raise PipelineError(
                    f"to_keras: a batch of {rows} rows does not divide among this process's "
                    f'{devices} devices. Call distribute(remainder="pad"), or pass '
                    "drop_remainder=True to batch."
                )
            if call and waits:
                call.wait_for_steps()
            yield element

    @staticmethod
    def _class_weights(element: Any, class_weight: Any) -> Any:
        targets = keras.utils.unpack_x_y_sample_weight(element)[1]
        if not isinstance(targets, np.ndarray):
            raise WrongTypeError(
                "to_keras: class_weight needs one array of targets. Make the elements "
                "(x, y, sample_weight) in map instead."
            )
        return data_adapter_utils.class_weight_to_sample_weights(targets, class_weight)

    @staticmethod
    def _check_filler(call: Call) -> None:
        if call.method == "predict":
            raise PipelineError(
                "to_keras: predict would return filler rows. Call predict_on_batch on the "
                "dataset's batches, and keep the rows that their masks mark."
            )
        if call.method == "evaluate" and call.has_unweighted_metrics():
            raise PipelineError(
                "to_keras: the batches hold filler rows, which compile(metrics=...) would count. "
                "Pass them as weighted_metrics instead."
            )

    def _meet_distribution(self) -> int:
        """Returns the number of devices by which this process's rows must divide."""
        distribution = keras.distribution.distribution()
        if distribution is None or keras.backend.backend() != "jax":
            return 1
        import jax

        processes = jax.process_count()
        if processes == 1 and CAN_REPLICATE:
            replicate_uneven_batches(distribution)
            return 1
        if processes > 1 and ranks.place_of(self.pipeline) is None:
            raise PipelineError(
                "to_keras: the model spans several processes, which must each get their own rows. "
                "Call distribute() after batch."
            )
        return max(1, count_replicas(distribution) // processes)

    def get_numpy_iterator(self) -> Iterator[Any]:
        return iter(_Passes(self._batches))

    def get_jax_iterator(self, super_batch: int | None = None) -> Iterator[Any]:
        batches = self.get_numpy_iterator()
        if keras.config.backend() == "jax":
            from headrace._frameworks.for_jax import check_leaf

            def check(path: str, leaf: Any) -> Any:
                return check_leaf(path, leaf, "to_keras")

            if getattr(keras.config, "x64_mode", lambda: None)() != "explicit_x64":
                batches = (_nest.map_with_path(check, batch) for batch in batches)
        if super_batch:
            return data_adapter_utils.super_batch_iterator(batches, super_batch)
        return batches

    def get_torch_dataloader(self) -> Iterable[Any]:
        from headrace._frameworks.for_torch import as_tensor

        def convert(leaf: Any) -> Any:
            return None if leaf is None else keras.ops.convert_to_tensor(as_tensor(leaf))

        return _Passes(lambda: (_nest.map_leaves(convert, batch) for batch in self._batches()))

    def get_tf_dataset(self) -> Any:
        """Plain iterators where Keras takes them: they fix no shapes, and keep errors' types."""
        import tensorflow as tf

        from headrace._frameworks import for_tf

        def tensors() -> Iterator[Any]:
            for batch in self._batches():
                yield _nest.map_leaves(for_tf.as_tensor, batch)
            # Keras's step function takes no other sign of the end from a plain iterator.
            raise tf.errors.OutOfRangeError(None, None, "the pass has ended")

        call = find_call()
        if call is not None and not call.has_strategy:
            return _Passes(tensors)
        sample = self.sample(call)
        stated = self.pipeline.element_spec[0] if self._padding else self.pipeline.element_spec
        shapes = iter([spec.shape for spec in _nest.leaves(stated)])

        def spec(leaf: Any) -> TensorSpec:
            shape = next(shapes, None) or [None] * leaf.ndim
            return TensorSpec((None, *shape[1:]), bytes if leaf.dtype.kind == "O" else leaf.dtype)

        signature = for_tf.signature_of(_nest.map_leaves(spec, sample), "to_keras")
        if call is not None:
            with call.model.distribute_strategy.scope():
                build(call.model, sample)
        return for_tf.from_passes(self._batches, signature, UNKNOWN_CARDINALITY)

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_call": None}
