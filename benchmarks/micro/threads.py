"""Which of this process's threads the CPU time goes to, on Linux."""

import threading
from pathlib import Path


def _seconds() -> dict[int, tuple[str, float]]:
    return {
        int(task.name): (
            (task / "comm").read_text().strip(),
            int((task / "schedstat").read_text().split()[0]) / 1e9,
        )
        for task in Path("/proc/self/task").iterdir()
    }


class ThreadClock:
    def __init__(self) -> None:
        self._start = _seconds()

    def read(self) -> dict[str, float]:
        """CPU seconds so far, and the shares of this thread and of the busiest feeder."""
        used = {
            thread: (kind, total - self._start.get(thread, ("", 0))[1])
            for thread, (kind, total) in _seconds().items()
        }
        cpu = sum(spent for _, spent in used.values())
        feeder = max(spent for kind, spent in used.values() if kind == "headrace-feed")
        consumer = used[threading.get_native_id()][1]
        return {"cpu": cpu, "consumer": consumer / cpu, "feeder": feeder / cpu}
