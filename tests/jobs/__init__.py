"""Programs that need a process of their own, and the means to run them."""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parent


def require(*packages):
    """Skips without `packages`, and does not import them."""
    for package in packages:
        if importlib.util.find_spec(package) is None:
            pytest.skip(f"{package} is not installed")


def run(*arguments, returncode=0, prefix=(), cwd=None, **environment):
    """Runs Python, and returns what it printed."""
    result = subprocess.run(
        [*prefix, sys.executable, *map(str, arguments)],
        env={**os.environ, **environment},
        cwd=cwd,
        capture_output=True,
        text=True,
        timeout=280,
    )
    assert result.returncode == returncode, result.stdout[-6000:] + result.stderr[-6000:]
    return result.stdout


def cases_in(name):
    """The files of tests in a folder of this one, or the one file of that name."""
    return sorted((FOLDER / name).glob("*_cases.py")) or [FOLDER / name]


def run_cases(name, **options):
    """Runs the tests of a file or folder in this one."""
    return run("-m", "pytest", "-q", "-p", "no:cacheprovider", *cases_in(name), **options)


def devices(count):
    return {"XLA_FLAGS": f"--xla_force_host_platform_device_count={count}"}


def loopback_only():
    """A command prefix for a network namespace that has only loopback, or a skip.

    Its own process namespace ends whatever the command leaves running.
    """
    prefix = ["unshare", "-rnpf", "--mount-proc", "--kill-child", "sh", "-c"]
    prefix += ['ip link set lo up && "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*prefix, "true"]).returncode:
        pytest.skip("cannot make a network namespace")
    return prefix
