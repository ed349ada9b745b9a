import os
import shutil
from pathlib import Path

import pytest
from torch import distributed


@pytest.fixture(scope="session", autouse=True)
def process_group():
    if "RANK" in os.environ:
        distributed.init_process_group("gloo")


@pytest.fixture
def folder(request, tmp_path):
    """One that all ranks see."""
    if "RANK" not in os.environ:
        return tmp_path
    shared = Path("shared")
    distributed.barrier()
    if distributed.get_rank() == 0:
        shutil.rmtree(shared, ignore_errors=True)
    distributed.barrier()
    return shared.absolute()
