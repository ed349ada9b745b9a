"""`on_ray` on a real cluster of two nodes. Run it only through `tests/test_ray.py`."""

import contextlib
import itertools
import os
import signal
import socket
import time

import numpy as np
import pytest
import ray
from ray.cluster_utils import Cluster
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import headrace as hr
from headrace import Dataset


@pytest.fixture(scope="module", autouse=True)
def cluster():
    # Ray looks for cloud services as it starts.
    assert [name for _, name in socket.if_nameindex()] == ["lo"]
    node = {"num_cpus": 1, "num_gpus": 0, "object_store_memory": 100 << 20}
    cluster = Cluster(True, head_node_args={**node, "include_dashboard": False})
    cluster.add_node(**node)
    ray.init(cluster.address)
    # A node is listed a little before the scheduler will put work on it.
    for listed in ray.nodes():
        there = NodeAffinitySchedulingStrategy(listed["NodeID"], soft=False)
        probe = ray.remote(lambda: None).options(scheduling_strategy=there)
        for _ in range(100):
            with contextlib.suppress(ray.exceptions.TaskUnschedulableError):
                ray.get(probe.remote())
                break
            time.sleep(0.1)
    yield
    ray.shutdown()
    cluster.shutdown()


def noisy(x):
    return {"x": x, "noise": hr.random.uniform(size=2), "name": f"row {x}"}


def plain(elements):
    return [{key: np.asarray(leaf).tolist() for key, leaf in x.items()} for x in elements]


def test_an_actor_killed_halfway_loses_and_repeats_nothing():
    def where(batch):
        return batch, os.getpid(), ray.get_runtime_context().get_node_id()

    def make():
        return Dataset.range(400).map(noisy, seed=2).shuffle(seed=1).batch(8)

    local, remote = make(), make().map(where).on_ray(actors=2)
    assert len(remote) == 50
    iterator = iter(remote)
    first = list(itertools.islice(iterator, 25))
    assert len({node for _, _, node in first}) == 2
    os.kill(int(first[-1][1]), signal.SIGKILL)
    assert plain(batch for batch, _, _ in [*first, *iterator]) == plain(local)
    second = list(remote)
    assert plain(batch for batch, _, _ in second) == plain(local)
    assert first[-1][1] not in {pid for _, pid, _ in second}


def test_actors_take_the_nodes_in_turn():
    def node(_):
        return ray.get_runtime_context().get_node_id()

    nodes = list(Dataset.range(4).map(node).on_ray(actors=4, block=1))
    assert nodes[0] == nodes[2] != nodes[1] == nodes[3]


def test_later_steps_see_no_difference():
    def later(dataset):
        def jitter(row):
            return {**row, "more": hr.random.uniform()}

        yield dataset.map(jitter, seed=3).repeat(2)
        yield dataset.batch(7).shuffle(seed=4)
        yield dataset.shuffle(seed=4).batch(10).distribute(1, 2)

    def make():
        return Dataset.range(150).map(noisy, seed=2)

    for local, remote in zip(later(make()), later(make().on_ray(2)), strict=True):
        for _ in range(2):
            assert plain(remote) == plain(local)


def test_a_stream_with_errors_resumes():
    def numbers():
        yield from range(90)
        raise OSError("the source broke")

    def check(x):
        if x == 70:
            raise KeyError("seventy")
        return x

    stream = Dataset.from_generator(numbers).filter(lambda x: x % 3 > 0).map(check)
    remote = stream.on_ray(2, block=8)
    first, second = iter(remote), iter(remote)
    found = list(itertools.islice(first, 21))
    second.load_state_dict(first.state_dict())
    with pytest.raises(KeyError, match="seventy"):
        for x in second:
            found.append(x)
    with pytest.raises(OSError, match="the source broke"):
        for x in second:
            found.append(x)
    assert found == [x for x in range(90) if x % 3 and x != 70]


def test_an_unseeded_shuffle_is_one_order_for_all_actors():
    remote = Dataset.range(300).shuffle().on_ray(2)
    first, second = list(remote), list(remote)
    assert sorted(first) == sorted(second) == list(range(300))
    assert first != second


def test_actors_divide_the_lanes_of_a_stream():
    def make():
        rows = Dataset.range(90).filter(lambda x: x % 4 > 0).map(noisy, seed=2).repeat()
        return rows.batch(8).distribute(1, 2, lanes=4).take(30)

    remote, expected = make().on_ray(actors=2), plain(make())
    assert "2 of them each run a part of the lanes" in remote.explain()
    first, second = iter(remote), iter(remote)
    assert plain(itertools.islice(first, 12)) == expected[:12]
    second.load_state_dict(first.state_dict())
    assert plain(second) == expected[12:]
