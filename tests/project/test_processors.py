"""`HEADRACE_SIMD` chooses the vector instructions, and never changes a result."""

import os
import subprocess
import sys

import pytest

from headrace import _native
from places import ROOT


def python(level, *arguments):
    environment = os.environ | {"HEADRACE_SIMD": level}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=280)


@pytest.fixture(scope="module")
def fingerprints(tmp_path_factory):
    script, folder = ROOT / "tests/support/fingerprints.py", tmp_path_factory.mktemp("inputs")

    def at(level):
        result = python(level, script, folder, "images", "arrays", "draws")
        assert result.returncode == 0, result.stderr
        return result.stdout.splitlines()

    return {level: at(level) for level in _native.SIMD_LEVELS}


@pytest.mark.parametrize("level", _native.SIMD_LEVELS[1:])
def test_each_level_gives_the_bits_of_the_portable_code(fingerprints, level):
    assert len(fingerprints[level]) > 100
    assert fingerprints[level] == fingerprints["baseline"]


@pytest.mark.parametrize(
    ("setting", "level"), [("BASELINE", "baseline"), ("", _native.SIMD_LEVELS[-1])]
)
def test_the_variable_sets_the_level(setting, level):
    result = python(setting, "-c", "import headrace; print(headrace.simd_level())")
    assert result.stdout.split() == [level]


def test_an_unknown_level_fails_the_import_and_lists_the_known():
    message = python("avx3", "-c", "import headrace").stderr.splitlines()[-1]
    assert message.startswith('ImportError: HEADRACE_SIMD is "avx3"') and "baseline" in message
