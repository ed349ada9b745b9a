"""CPU seconds to build and read long chains and wide mixes, which must grow with their size.

python -m benchmarks.micro.growth
"""

import time
from collections.abc import Callable

import headrace as hr

ROWS = 10


def chain(count: int) -> hr.Dataset:
    dataset = hr.Dataset.range(ROWS)
    for _ in range(count - 1):
        dataset = dataset.concatenate(hr.Dataset.range(ROWS))
    return dataset


def mix(count: int) -> hr.Dataset:
    parts = [hr.Dataset.range(ROWS).map(lambda x: x + 1) for _ in range(count)]
    return hr.Dataset.sample_from_datasets(parts)


def seconds(make: Callable[[int], hr.Dataset], count: int) -> float:
    start = time.process_time()
    assert sum(1 for _ in make(count)) == ROWS * count
    return time.process_time() - start


if __name__ == "__main__":
    for make, counts in ((chain, (400, 800, 1600)), (mix, (500, 1500, 5000))):
        for count in counts:
            print(f"{make.__name__} of {count}: {seconds(make, count):.3f} s", flush=True)
