"""Which of this process's threads the CPU time goes to, on Linux."""

import contextlib
import os
import threading
import time
from pathlib import Path


def _seconds() -> dict[int, tuple[str, float]]:
    found = {}
    for task in Path("/proc/self/task").iterdir():
        # A thread may retire at any moment.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            nanoseconds = int((task / "schedstat").read_text().split()[0])
            found[int(task.name)] = (task / "comm").read_text().strip(), nanoseconds / 1e9
    return found


def _cpu_seconds() -> float:
    """Threads that have retired count too, and so do worker processes that have ended."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


class ThreadClock:
    def __init__(self) -> None:
        self._start, self._cpu = _seconds(), _cpu_seconds()

    def read(self) -> dict[str, float]:
        """CPU seconds so far, and the shares of this thread and of the busiest feeder."""
        used = {
            thread: (kind, total - self._start.get(thread, ("", 0))[1])
            for thread, (kind, total) in _seconds().items()
        }
        cpu = _cpu_seconds() - self._cpu
        feeder = max((spent for kind, spent in used.values() if kind == "headrace-feed"), default=0)
        consumer = used[threading.get_native_id()][1]
        return {"cpu": cpu, "consumer": consumer / cpu, "feeder": feeder / cpu}
