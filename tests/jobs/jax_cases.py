"""`to_jax`, on eight devices."""

import gc
import weakref

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, NamedSharding, PartitionSpec

import headrace as hr
from headrace import Dataset

MESH = Mesh(np.array(jax.devices()), ["data"])


def rows(count=32):
    data = {"x": np.arange(count * 3, dtype=np.float32).reshape(-1, 3), "y": np.arange(count)}
    return Dataset.from_tensor_slices(data).shuffle(seed=1).batch(16)


def test_rows_are_sharded_over_a_mesh():
    loader = rows().to_jax(MESH)
    assert len(loader) == 2
    for batch, expected in zip(loader, rows(), strict=True):
        assert [shard.data.shape for shard in batch["x"].addressable_shards] == [(2, 3)] * 8
        np.testing.assert_array_equal(batch["x"], expected["x"])


def test_a_device_or_a_nest_of_places():
    device, everywhere = jax.devices()[3], NamedSharding(MESH, PartitionSpec())
    assert next(iter(rows().to_jax(device)))["y"].devices() == {device}
    batch = next(iter(rows().to_jax({"x": MESH, "y": everywhere})))
    assert batch["y"].is_fully_replicated and not batch["x"].is_fully_replicated


def test_a_short_batch_is_refused_or_masked():
    iterator = iter(rows(21).to_jax(MESH))
    next(iterator)
    with pytest.raises(hr.PipelineError, match=r"5 rows.*8 devices.*pad"):
        next(iterator)
    batches = list(rows(21).distribute(remainder="pad").to_jax(MESH))
    assert [len(mask) for _, mask in batches] == [16, 8]
    assert sum(int((batch["y"] * mask).sum()) for batch, mask in batches) == sum(range(21))


def test_a_state_leaves_out_the_batch_that_was_sent_ahead():
    reference = rows(64)
    expected = [[batch["y"].tolist() for batch in reference] for _ in range(2)]
    for position in range(5):
        loader, resumed = rows(64).to_jax(), rows(64).to_jax()
        iterator = iter(loader)
        for _ in range(position):
            next(iterator)
        resumed.load_state_dict(loader.state_dict())
        found = []
        while resumed.epoch < 2:
            found += [batch["y"].tolist() for batch in resumed]
        assert found == expected[0][position:] + expected[1]


def test_what_jax_cannot_hold_is_refused():
    with pytest.raises(hr.WrongTypeError, match=r"element\['path'\] holds str"):
        list(Dataset.from_tensor_slices({"path": ["a"]}).batch(1).to_jax())
    with pytest.raises(hr.DataError, match="wrap into int32"):
        list(Dataset.from_tensor_slices([2**40]).batch(1).to_jax())


def test_an_abandoned_pass_goes_without_the_cycle_collector():
    gc.disable()
    try:
        dataset = rows(64)
        alive = weakref.ref(dataset)
        next(iter(dataset.to_jax()))
        del dataset
        assert alive() is None
    finally:
        gc.enable()
