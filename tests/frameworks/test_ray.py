"""`on_ray`. The cluster runs in a network namespace that has only loopback."""

import os
import sys
import tempfile

import pytest

import headrace as hr
import jobs

pytestmark = pytest.mark.framework


def test_on_a_cluster_of_two_nodes(tmp_path):
    jobs.require("ray")
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")
    # The paths of Ray's sockets must be short.
    with tempfile.TemporaryDirectory() as folder:
        jobs.run_cases(
            "ray_cases.py",
            prefix=jobs.loopback_only(),
            PYTHONPATH=os.pathsep.join([str(jobs.FOLDER.parent), *filter(None, sys.path)]),
            HOME=str(tmp_path),
            RAY_TMPDIR=folder,
            RAY_USAGE_STATS_ENABLED="0",
            RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0",
        )


def test_a_missing_ray_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(ImportError, match="on_ray needs ray"):
        hr.Dataset.range(4).on_ray(2)
