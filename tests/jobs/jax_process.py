"""One of two JAX processes, with two devices each."""

import os
import sys

import jax
import numpy as np
import pytest

import headrace as hr

rank, address = int(sys.argv[1]), f"127.0.0.1:{sys.argv[2]}"
jax.distributed.initialize(address, 2, rank, coordinator_bind_address=address)
mesh = jax.sharding.Mesh(np.array(jax.devices()), ["data"])
everywhere = jax.NamedSharding(mesh, jax.sharding.PartitionSpec())
x = np.arange(21, dtype=np.float32).reshape(-1, 1)
batches = hr.Dataset.from_tensor_slices((x, 2 * x)).shuffle().batch(8)

with pytest.raises(hr.PipelineError, match="Call distribute"):
    batches.to_jax(mesh)
gather = jax.jit(lambda arrays: arrays, out_shardings=everywhere)
found = [gather((x, mask)) for (x, _), mask in batches.distribute(remainder="pad").to_jax(mesh)]
expected = [x.tolist() for x, _ in batches.distribute(0, 1)]
assert [np.asarray(x)[np.asarray(mask)].tolist() for x, mask in found] == expected

os.environ["KERAS_BACKEND"] = "jax"
import keras  # noqa: E402

keras.distribution.set_distribution(keras.distribution.DataParallel())
model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, kernel_initializer="ones")])
model.compile("sgd", "mse", weighted_metrics=["mae"])
scores = model.evaluate(batches.distribute(remainder="pad").to_keras(), verbose=0)
assert scores == pytest.approx([np.mean(x**2), x.mean()], rel=1e-5), scores
