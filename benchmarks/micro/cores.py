"""How each workload grows with threads: `python -m benchmarks.micro.cores [NAME ...]`.

The last two columns are the shares of all CPU time, on the most threads, of the two threads that
cannot be multiplied: the consumer's and the busiest one that plans work.
"""

import argparse
import time
from pathlib import Path

import headrace as hr
from benchmarks import inputs, sandbox, table
from benchmarks.loaders.with_headrace import PIPELINES
from benchmarks.measure import TIMED_BATCHES, consume
from benchmarks.micro.threads import ThreadClock
from benchmarks.workloads import CORES, WORKLOADS, Job


def steady(name: str, folder: str, threads: int) -> dict[str, float]:
    dataset = PIPELINES[name](Job(WORKLOADS[name], Path(folder))).repeat()
    batches = iter(dataset.with_options(hr.Options(threads=threads)))
    consume(batches, 0.7, 0)
    clock, started = ThreadClock(), time.perf_counter()
    rate = consume(batches, 1.5, TIMED_BATCHES)
    return {"rate": rate, "seconds": time.perf_counter() - started, **clock.read()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--fewest", type=int, default=1, help="threads")
    args = parser.parse_args()
    counts = sorted({min(args.fewest * 4**i, CORES) for i in range(5)})
    print(f"| Threads | {' | '.join(map(str, counts))} | Cores busy | Consumer | Feeder |")
    print("|---" + "|--:" * (len(counts) + 3) + "|")
    for name in args.names:
        request = {"name": name, "folder": str(inputs.prepare(name, args.photos).folder)}
        cells = [f"`{name}`"]
        for threads in counts:
            outcome = sandbox.call("benchmarks.micro.cores:steady", {**request, "threads": threads})
            if outcome.failure:
                raise SystemExit(f"{name}: {outcome.failure}")
            run = outcome.value
            cells.append(table.figure(run["rate"]))
        cells.append(f"{run['cpu'] / run['seconds']:.1f}")
        cells += [f"{run[thread]:.1%}" for thread in ("consumer", "feeder")]
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
