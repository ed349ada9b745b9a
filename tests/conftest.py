import os
import signal
from pathlib import Path

import pytest

import headrace as hr

os.environ.setdefault("JAX_PLATFORMS", "cpu")
os.environ.setdefault("NO_ALBUMENTATIONS_UPDATE", "1")
os.environ.setdefault("AWS_EC2_METADATA_DISABLED", "true")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# A shell starts background jobs with Ctrl-C ignored, which the processes under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def samples():
    """A folder with `corpus/` and `photos/`: real files from other projects."""
    folder = os.environ.get("HEADRACE_SAMPLES")
    if not folder:
        pytest.skip("HEADRACE_SAMPLES is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def private_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HEADRACE_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))


@pytest.fixture(autouse=True)
def same_draws_in_every_run(request):
    """Tests of random functions must not pass or fail by chance. Others need the fresh seeds."""
    if request.path.parent.name in {"audio", "image", "kernels", "video"}:
        hr.set_seed(1)
    yield
    hr.set_seed(None)
