"""Lightning, Accelerate, Hugging Face's `Trainer` and Keras on PyTorch, on one rank and on two."""

import pytest

import jobs

pytestmark = pytest.mark.framework
ENVIRONMENT = {"KERAS_BACKEND": "torch", "HF_HUB_OFFLINE": "1", "GLOO_SOCKET_IFNAME": "lo"}


def test_on_one_rank():
    jobs.require("accelerate", "datasets", "keras", "lightning", "transformers")
    jobs.run_cases("trainers", **ENVIRONMENT)


def test_on_two_ranks(tmp_path):
    jobs.require("accelerate", "datasets", "keras", "lightning", "transformers")
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2"]
    launch += ["--master-addr=127.0.0.1", "--master-port=29500"]
    cases = ["-m", "pytest", "-qx", "-p", "no:cacheprovider", *jobs.cases_in("trainers")]
    jobs.run(*launch, *cases, prefix=jobs.loopback_only(), cwd=tmp_path, **ENVIRONMENT)
