"""Calls a function in a fresh process, off the network, within limits of memory and time."""

import contextlib
import functools
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil

MEMORY_LIMIT = 6 * 10**9
TIME_LIMIT = 90.0
_POLL_SECONDS = 0.05

_ENVIRONMENT = {
    # Each loader's own workers use the cores; pools inside libraries would only contend with them.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    "CUDA_VISIBLE_DEVICES": "",
    "TF_CPP_MIN_LOG_LEVEL": "2",
    # No looking for cloud machines, even where there is no namespace to stop it.
    "JAX_PLATFORMS": "cpu",
    "NO_GCE_CHECK": "true",
    "AWS_EC2_METADATA_DISABLED": "true",
}
# The private /dev/shm takes with it whatever a killed loader leaves there.
_ISOLATE = (
    *("unshare", "--map-root-user", "--net", "--mount", "sh", "-c"),
    'ip link set lo up; mount -t tmpfs tmpfs /dev/shm; exec "$@"',
    "sh",
)


@dataclass(frozen=True)
class Outcome:
    value: Any
    failure: str | None
    peak_bytes: int
    output: str


@functools.cache
def _isolation() -> tuple[str, ...]:
    try:
        subprocess.run([*_ISOLATE, "true"], check=True, capture_output=True)
    except (OSError, subprocess.CalledProcessError):
        print("warning: `unshare` is not available, so loaders keep the network", file=sys.stderr)
        return ()
    return _ISOLATE


def call(
    target: str,
    arguments: dict[str, Any],
    *,
    memory_limit: int = MEMORY_LIMIT,
    time_limit: float = TIME_LIMIT,
) -> Outcome:
    """Calls `module:function` with arguments, and for a result, that JSON can carry."""
    with tempfile.TemporaryDirectory() as scratch, Path(scratch, "output").open("w+b") as output:
        answer = Path(scratch, "answer")
        command = [sys.executable, "-m", "benchmarks.child", target, json.dumps(arguments)]
        child = subprocess.Popen(
            [*_isolation(), *command, answer],
            cwd=Path(__file__).parent.parent,
            env={**os.environ, **_ENVIRONMENT},
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            peak, failure = _watch(child, memory_limit, time_limit)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
        if failure is None and not answer.exists():
            failure = f"the process died with status {child.returncode}"
        reply = {"failure": failure} if failure else json.loads(answer.read_text())
        output.seek(0)
        text = output.read().decode(errors="replace")
        return Outcome(reply.get("value"), reply.get("failure"), peak, text)


def _watch(child: subprocess.Popen[bytes], limit: int, seconds: float) -> tuple[int, str | None]:
    """Waits for the child to end or to pass a limit. Gives its tree's peak memory, and the limit.

    Forked workers share most of their pages, so a tree's memory is its proportional set size.
    That and the list of processes are dear to read, and are read less often than resident sizes.
    """
    deadline = time.monotonic() + seconds
    root = psutil.Process(child.pid)
    tree, peak = [root], 0
    for poll in itertools.count():
        if child.poll() is not None:
            break
        if poll % 4 == 0:
            with contextlib.suppress(psutil.Error):
                tree = [root, *root.children(recursive=True)]
        resident = _sizes(tree, lambda process: process.memory_info().rss)
        peak = max([peak, *resident])
        if len(tree) > 1 and (poll % 10 == 0 or sum(resident) > limit):
            peak = max(peak, sum(_sizes(tree, _proportional_size)))
        if peak > limit:
            return peak, f"stopped for using over {limit / 1e9:g} GB"
        if time.monotonic() > deadline:
            return peak, f"stopped after {seconds:g} s"
        time.sleep(_POLL_SECONDS)
    return peak, None


def _proportional_size(process: psutil.Process) -> int:
    memory = process.memory_full_info()
    return getattr(memory, "pss", memory.uss)


def _sizes(tree: list[psutil.Process], size: Callable[[psutil.Process], int]) -> list[int]:
    sizes = []
    for process in tree:
        with contextlib.suppress(psutil.Error):
            sizes.append(size(process))
    return sizes
