"""Each workload's speed with fewer vector instructions: `python -m benchmarks.micro.levels`.

`HEADRACE_SIMD` caps only headrace's own loops. Libraries such as libdeflate still use all that the
processor has.
"""

import argparse
import os
from pathlib import Path
from statistics import median

from benchmarks import inputs, sandbox, table
from benchmarks.loaders.with_headrace import batches
from benchmarks.measure import TIMED_BATCHES, WARM_UP_BATCHES, WARM_UP_SECONDS, consume
from benchmarks.workloads import WORKLOADS, Job
from headrace import _native

NATIVE = [name for name in WORKLOADS if name != "tf_ops"]


def steady(name: str, folder: str, level: str, seconds: float) -> float:
    if level != _native.SIMD_LEVEL:
        raise RuntimeError(f"the level is {_native.SIMD_LEVEL}, not {level}")
    stream = batches(Job(WORKLOADS[name], Path(folder)))
    consume(stream, WARM_UP_SECONDS, WARM_UP_BATCHES)
    return consume(stream, seconds, TIMED_BATCHES)


def rate(job: Job, level: str, seconds: float) -> float:
    os.environ["HEADRACE_SIMD"] = level
    name = job.workload.name
    request = {"name": name, "folder": str(job.folder), "level": level, "seconds": seconds}
    outcome = sandbox.call("benchmarks.micro.levels:steady", request)
    if outcome.failure:
        raise SystemExit(f"{name}: {outcome.failure}")
    return outcome.value


def main() -> None:
    *lower, best = _native.SIMD_LEVELS
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-w", "--workload", nargs="+", choices=NATIVE, default=NATIVE)
    parser.add_argument("--levels", nargs="+", choices=lower, default=lower[::-1])
    parser.add_argument("--photos", type=Path)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=float, default=1)
    args = parser.parse_args()
    print(f"| Workload | `{best}`, a second | {' | '.join(f'`{it}`' for it in args.levels)} |")
    print("|---" + "|--:" * (len(args.levels) + 1) + "|")
    for name in args.workload:
        job, levels = inputs.prepare(name, args.photos), [best, *args.levels]
        inputs.set_page_cache(job.folder)
        # Reversing every other round spreads any drift of the machine over all levels.
        rounds = [
            {level: rate(job, level, args.seconds) for level in levels[:: -1 if number % 2 else 1]}
            for number in range(args.rounds)
        ]
        cells = [f"`{name}`", table.figure(median(rates[best] for rates in rounds))]
        for level in args.levels:
            shares = [rates[level] / rates[best] for rates in rounds]
            cells.append(f"{median(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})")
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
