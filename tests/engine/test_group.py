"""Two real ranks settle their passes through the store of PyTorch or of JAX."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import headrace as hr

pytestmark = pytest.mark.framework


@pytest.fixture(scope="module", params=["torch", "jax"])
def seen(request, tmp_path_factory):
    """What the two ranks saw, by task."""
    pytest.importorskip(request.param)
    folder = tmp_path_factory.mktemp("group")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    command = [sys.executable, Path(__file__).with_name("group_job.py"), request.param, address]
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "JAX_PLATFORMS": "cpu"}
    ranks = [subprocess.Popen([*command, str(rank), folder], env=env) for rank in range(2)]
    try:
        assert [rank.wait(200) for rank in ranks] == [0, 0]
    finally:
        for rank in ranks:
            rank.kill()
    first, second = (json.loads((folder / f"{rank}.json").read_text()) for rank in range(2))
    return {name: (first[name], second[name]) for name in first}


def tasks(seen, prefix):
    found = {name: results for name, results in seen.items() if name.startswith(prefix)}
    assert found
    return found.items()


def test_ranks_agree_whatever_one_of_them_did_before(seen):
    for name, (first, second) in tasks(seen, "agree"):
        assert first[0] != first[1], name
        for own, others in zip(first, second, strict=True):
            assert sorted(own + others) == list(range(48)), (name, first, second)


def test_each_short_pass_is_an_epoch(seen):
    batches = hr.Dataset.range(48).shuffle().batch(8).distribute(0, 1)
    for epoch, (own, others) in enumerate(zip(*seen["short_passes"], strict=True)):
        batches.set_epoch(epoch)
        assert own + others == batches[0].tolist()


def test_ranks_resume_together(seen):
    first, second = seen["resumes"]
    assert sorted(first + second) == list(range(48))


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("seeds", "different seeds"),
        ("data", "different data"),
        ("epochs", "set_epoch"),
        ("one_resuming", "step 2 of epoch 0"),
        ("undivided", "distribute(0, 1)"),
        ("an_undivided_generator", "distribute(0, 1)"),
    ],
)
def test_ranks_that_cannot_agree_say_why(seen, name, cause):
    assert cause in str(seen[f"refuse_{name}"])


def test_nothing_harmless_is_refused(seen):
    for name, results in tasks(seen, "allow"):
        assert all(results) and "refused" not in str(results), name
