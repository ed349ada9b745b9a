"""A missing build tool is one line, whichever hook an installer calls first."""

import platform
import subprocess
import sys

import pytest

from places import ROOT

SCRIPTS = ROOT / "scripts"
TOOLS = ["cargo", "cc", "make", "cmake", *["nasm"] * (platform.machine() == "x86_64")]


def run(code, tools, folder, **variables):
    for tool in tools:
        (folder / tool).touch(0o755)
    variables |= {"PATH": str(folder), "PYTHONPATH": str(SCRIPTS)}
    command = [sys.executable, "-c", f"import build_backend; build_backend.{code}"]
    return subprocess.run(
        command, cwd=SCRIPTS.parent, env=variables, capture_output=True, text=True
    )


@pytest.mark.parametrize("missing", TOOLS)
@pytest.mark.parametrize(
    "hook", ["get_requires_for_build_wheel()", "prepare_metadata_for_build_editable('x')"]
)
def test_a_missing_tool_is_named(missing, hook, tmp_path):
    result = run(hook, set(TOOLS) - {missing}, tmp_path)
    (line,) = result.stderr.splitlines()
    words = line.replace("(", " ").replace(")", " ").replace(",", " ").split()
    assert (result.returncode, set(words) & set(TOOLS)) == (1, {missing})


def test_a_compiler_may_be_named_by_its_variable(tmp_path):
    result = run("get_requires_for_build_wheel()", set(TOOLS) - {"cc"}, tmp_path, CC="ccache clang")
    assert (result.returncode, result.stderr) == (0, "")


def test_the_check_of_an_installation_passes():
    subprocess.run([sys.executable, SCRIPTS / "try_install.py"], check=True, timeout=120)
