"""`to_keras`. Keras fixes its back end when it is imported, so each gets a process."""

import signal
import sys
import types

import numpy as np
import pytest

import headrace as hr
import jobs

pytestmark = pytest.mark.framework


@pytest.mark.parametrize("backend", ["jax", "torch", "tensorflow"])
def test_on_each_back_end(backend):
    jobs.require("keras", backend)
    jobs.run_cases("keras_cases.py", KERAS_BACKEND=backend, **jobs.devices(4))


def test_a_killed_fit_sees_the_batches_of_an_unbroken_one(tmp_path):
    jobs.require("keras", "jax")

    def steps(fatal_step, returncode):
        program = jobs.FOLDER / "killed_fit.py"
        text = jobs.run(program, tmp_path, fatal_step, returncode=returncode, KERAS_BACKEND="jax")
        return [tuple(map(float, line.split())) for line in text.splitlines()]

    targets = hr.Dataset.range(0, 44, 2).shuffle(seed=1).batch(4)
    unbroken = list(enumerate((np.cumsum(y).sum() for _ in range(3) for y in targets), 1))
    assert steps(9, -signal.SIGKILL) == unbroken[:9]
    assert steps(0, 0) == unbroken[8:]


@pytest.mark.parametrize(
    ("method", "package"),
    [("to_keras", "keras"), ("to_torch", "torch"), ("to_jax", "jax"), ("to_tf", "tensorflow")],
)
def test_a_missing_framework_is_named(method, package, monkeypatch):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, f"headrace._frameworks.for_{method[3:]}", raising=False)
    with pytest.raises(ImportError, match=f"{method} needs {package}.*pip install") as caught:
        getattr(hr.Dataset.range(4), method)()
    assert isinstance(caught.value, hr.Error)


@pytest.mark.parametrize("version", ["2.15.0", "3.6.0"])
def test_an_old_keras_is_named(version, monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", types.SimpleNamespace(__version__=version))
    for name in ("for_keras", "keras_call"):
        monkeypatch.delitem(sys.modules, f"headrace._frameworks.{name}", raising=False)
    with pytest.raises(ImportError, match=f"3.8 or later, and this is {version}"):
        hr.Dataset.range(4).to_keras()
