"""`headrace.torch.DataLoader`. It forks, so its cases run in a process without other frameworks."""

import pytest

import jobs

pytestmark = pytest.mark.framework


def test_in_one_process():
    jobs.require("torch")
    jobs.run_cases("dataloader", HEADRACE_THREADS="2")
