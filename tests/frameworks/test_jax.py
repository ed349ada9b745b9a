"""`to_jax`. JAX fixes its devices when it starts, so the cases get processes of their own."""

import pytest

import jobs

pytestmark = pytest.mark.framework

BOTH_RANKS = """
import subprocess, sys
ranks = [subprocess.Popen([sys.executable, sys.argv[1], str(rank), "29500"]) for rank in (0, 1)]
sys.exit(any([rank.wait() for rank in ranks]))
"""


def test_on_eight_devices():
    jobs.require("jax")
    jobs.run_cases("jax_cases.py", **jobs.devices(8))


def test_two_processes_make_global_batches():
    jobs.require("jax", "keras")
    program = jobs.FOLDER / "jax_process.py"
    jobs.run("-c", BOTH_RANKS, program, prefix=jobs.loopback_only(), **jobs.devices(2))
