"""`to_torch`, and `distribute` in real torchrun jobs."""

import gzip
import itertools
import json

import numpy as np
import pytest

import corpus
import headrace as hr
import jobs

pytestmark = pytest.mark.framework


def test_in_one_process():
    jobs.require("torch")
    jobs.run_cases("torch_cases.py")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What each task saw in a job of 2 ranks that is killed, and then in jobs of 3, 4 and 1."""
    jobs.require("torch")
    folder, prefix = tmp_path_factory.mktemp("torchrun"), jobs.loopback_only()
    for name, lines in {"a": range(10), "b": range(10, 13)}.items():
        (folder / f"{name}.txt.gz").write_bytes(gzip.compress(b"\n".join(b"%d" % x for x in lines)))

    corpus.write(folder)

    def torchrun(ranks, *tasks, returncode=0):
        launch = ["-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
        launch += ["--master-addr=127.0.0.1", "--master-port=29500"]
        program = [jobs.FOLDER / "torchrun_job.py", folder, *tasks]
        jobs.run(*launch, *program, returncode=returncode, prefix=prefix, GLOO_SOCKET_IFNAME="lo")

    torchrun(
        2, "unbroken12", "files", "stopped4", "stopped12", "lanes_before", "killed", returncode=1
    )
    torchrun(3, "resumed12")
    torchrun(4, "resumed4", "lanes_after", "evaluate")
    found = {x.stem: list(map(json.loads, x.read_text().splitlines())) for x in folder.glob("*l")}
    found["lanes"] = corpus.lists(corpus.packed(folder).batch(8).distribute(0, 1, lanes=4), 40)
    return {**found, "state4": json.loads((folder / "4.json").read_text())}


def test_killed_on_two_ranks_and_resumed_on_three(seen):
    assert len(seen["stopped12"]) == 2 and len(seen["unbroken12"]) == 8
    assert seen["stopped12"] + seen["resumed12"] == seen["unbroken12"]
    assert seen["unbroken12"][:4] != seen["unbroken12"][4:]


def test_the_unseen_records_come_once_on_four_ranks_and_on_one(seen):
    first_epoch = seen["stopped4"] + seen["resumed4"][:8]
    assert sorted(itertools.chain(*first_epoch)) == list(range(48))
    alone = iter(hr.Dataset.from_tensor_slices(np.arange(48)).shuffle().batch(4).distribute(0, 1))
    alone.load_state_dict(seen["state4"])
    assert [batch.tolist() for batch in alone] == seen["resumed4"][:8]


def test_lanes_killed_on_two_ranks_and_resumed_on_four(seen):
    assert len(seen["lanes_before"]) == 25
    assert seen["lanes_before"] + seen["lanes_after"] == seen["lanes"]


def test_unequal_files_give_equal_steps(seen):
    assert seen["files"] == [[0, 1, 10, 11], [2, 3, 12], [4, 5], [6, 7], [8, 9]]


def test_evaluation_counts_each_example_once(seen):
    assert seen["evaluate"] == [[sum(x**2 for x in range(10)), 10]]
