"""Ray as the transport of `on_ray`. The engine says what to ask for, and reads the answers."""

from __future__ import annotations

import collections
import json
import math
import threading
import uuid
import warnings
from collections.abc import Callable, Generator
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._dataset.core import build
from headrace._errors import PipelineError, StorageError
from headrace._frameworks import needing
from headrace._function import Function
from headrace._iterator import Iterator
from headrace._settings import Options

if TYPE_CHECKING:
    from headrace._dataset.core import Core

with needing("ray", "on_ray"):
    import ray

_ROWS_PER_BLOCK = 64
_BLOCKS_AHEAD = 2
_MOST_LOSSES = 5
"""How often in a row a block's actor may be lost before the block is taken to be the cause."""


class _Raised(NamedTuple):
    error: Exception


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note, in a form that survives pickling."""
    import traceback

    error.add_note("On a Ray actor:\n" + "".join(traceback.format_tb(error.__traceback__)))
    try:
        return ray.cloudpickle.loads(ray.cloudpickle.dumps(error))
    except Exception:
        return RuntimeError("".join(traceback.format_exception(error)))


class _Worker:
    """Serves parts of passes. It keeps nothing that a request does not determine."""

    def __init__(self, pickled: bytes, state: dict[str, Any], threads: int) -> None:
        self._pickled, self._state, self._threads = pickled, state, threads
        self._datasets: dict[tuple[str, ...], Core] = {}
        self._readers: dict[str, tuple[int, Iterator]] = {}

    def _open(self, request: dict[str, Any], part: dict[str, Any]) -> Iterator:
        seeds = tuple(request["seeds"])
        if seeds not in self._datasets:
            dataset = ray.cloudpickle.loads(self._pickled)
            # This also checks that the data looks the same from here.
            Iterator(dataset).load_state_dict({**self._state, "seeds": seeds})
            self._datasets = {seeds: dataset}
        served = build("serve", {"epoch": request["epoch"], "part": part}, [self._datasets[seeds]])
        return Iterator(served.with_options(Options(threads=self._threads)), look=True)

    def read(self, key: str, request: dict[str, Any], part: dict[str, Any]) -> list[Any]:
        """A block followed by its rows' errors; nothing at the end; or the error that ends it."""
        blocks, message = part.get("blocks"), []
        try:
            start, reader = self._readers.pop(key, (None, None))
            if reader is None or blocks is None or start != blocks["start"]:
                reader = self._open(request, part)
            if (block := next(reader, None)) is None:
                return []
            message.append(block)
            for _ in range(int((block[1][:, 2] != 0).sum())):
                try:
                    next(reader)
                except Exception as error:
                    message.append(_Raised(_portable(error)))
            if blocks is not None:
                self._readers[key] = (blocks["start"] + blocks["size"] * blocks["stride"], reader)
        except Exception as error:
            return [_Raised(_portable(error))]
        return message

    def close(self, key: str) -> None:
        self._readers.pop(key, None)


class _Answer:
    """The messages that answer one request, one item at a time."""

    def __init__(self, items: Generator[Any]) -> None:
        self.items = items


def _next_item(answer: _Answer) -> Any:
    item = next(answer.items, None)
    if isinstance(item, _Raised):
        raise item.error
    return item


class _Actors:
    """A dataset's actors. Ray restarts one that is lost, and stops all when this is dropped."""

    def __init__(self, dataset: Core, count: int, block: int | None, options: Any) -> None:
        self._dataset, self._count, self._block, self._options = dataset, count, block, options
        self._lock = threading.Lock()
        self._turn = 0
        self._handles: list[Any] = []
        self._session: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dataset, self._count, self._block, self._options)

    def _started(self) -> list[Any]:
        with self._lock:
            if not ray.is_initialized():
                raise PipelineError("on_ray: Ray has been shut down. Call ray.init() again.")
            session = ray.get_runtime_context().get_worker_id()
            if session != self._session:
                options = {"max_restarts": -1, "scheduling_strategy": "SPREAD", **self._options}
                worker = ray.remote(_Worker).options(**options)
                pickled = ray.put(ray.cloudpickle.dumps(self._dataset))
                state = Iterator(self._dataset).state_dict()
                threads = max(1, math.ceil(options["num_cpus"]))
                self._handles = [worker.remote(pickled, state, threads) for _ in range(self._count)]
                self._session = session
            return self._handles

    def __call__(self, text: str) -> _Answer:
        request, actors = json.loads(text), self._started()
        if "positions" in request:
            return _Answer(self._fetch(actors, request))
        return _Answer(self._stream(actors, request))

    def _fetch(self, actors: list[Any], request: dict[str, Any]) -> Generator[Any]:
        part = {"positions": request.pop("positions")}
        self._turn += 1
        actor = actors[self._turn % len(actors)]

        def ask() -> Any:
            return actor.read.remote("", request, part)

        yield from _await(ask(), ask)

    def _stream(self, actors: list[Any], request: dict[str, Any]) -> Generator[Any]:
        size = self._block or (1 if request["batched"] else _ROWS_PER_BLOCK)
        key, stride = uuid.uuid4().hex, len(actors)

        def ask(number: int) -> Any:
            blocks = {"start": request["start"] + number * size, "size": size, "stride": stride}
            return actors[number % stride].read.remote(key, request, {"blocks": blocks})

        asked = collections.deque((n, ask(n)) for n in range(_BLOCKS_AHEAD * stride))
        try:
            while True:
                number, answer = asked.popleft()
                message = _await(answer, lambda: ask(number))  # noqa: B023
                if not message:
                    return
                later = number + _BLOCKS_AHEAD * stride
                asked.append((later, ask(later)))
                yield from message
        finally:
            if ray.is_initialized():
                for actor in actors:
                    actor.close.remote(key)


def _await(answer: Any, ask_again: Callable[[], Any]) -> list[Any]:
    for _ in range(_MOST_LOSSES):
        try:
            return ray.get(answer)
        except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as error:
            loss, answer = error, ask_again()
    raise StorageError(
        f"on_ray: an actor was lost {_MOST_LOSSES} times over the same elements. Check that every "
        f"node can import the pipeline's modules, and has the memory for it. Ray says: {loss}"
    )


def transport(dataset: Core, actors: int, block: int | None, options: Any) -> list[Function]:
    """The two functions of the engine's `on_ray` step."""
    if actors < 1 or (block is not None and block < 1):
        raise PipelineError("on_ray: actors and block must be at least 1")
    if not ray.is_initialized():
        ray.init()
    wanted, cores = actors * options["num_cpus"], ray.cluster_resources().get("CPU", 0)
    if wanted > cores:
        warnings.warn(
            f"on_ray: {actors} actors need {wanted:g} cores and the cluster has {cores:g}, so the "
            "pass will wait until it grows. Ask for fewer actors, or pass a smaller num_cpus.",
            stacklevel=3,
        )
    calls = 2 * actors
    return [
        Function(_Actors(dataset, actors, block, options), num_parallel_calls=calls, name="ask"),
        Function(_next_item, num_parallel_calls=calls, name="read"),
    ]
