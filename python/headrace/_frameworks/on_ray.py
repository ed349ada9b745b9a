"""Ray as the transport of `on_ray`. The engine says what to ask for, and reads the answers."""

from __future__ import annotations

import collections
import itertools
import json
import pickle
import threading
import uuid
from collections.abc import Generator
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._core import build
from headrace._errors import PipelineError, StorageError
from headrace._frameworks import needing
from headrace._function import Function
from headrace._iterator import Iterator
from headrace._settings import Options

if TYPE_CHECKING:
    from headrace._core import Core

with needing("ray", "on_ray"):
    import ray
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

_ROWS_PER_BLOCK = 64
_BLOCKS_AHEAD = 2
# Actors that reserved cores would leave those of a second dataset waiting for ever. But Ray
# puts an actor that reserves nothing at all on a random node, whichever it asks for.
_ACTOR_OPTIONS = {"num_cpus": 0, "memory": 1 << 20, "max_restarts": -1, "max_task_retries": 5}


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

    def __init__(self, threads: int) -> None:
        self._threads = threads
        self._datasets: dict[tuple[str, ...], Core] = {}
        self._readers: dict[str, tuple[int, Iterator]] = {}

    def _open(self, request: dict[str, Any], part: dict[str, Any]) -> Iterator:
        seeds = tuple(request["seeds"])
        if seeds not in self._datasets:
            pickled, state = ray.get(request["dataset"])
            dataset = pickle.loads(pickled)
            # This also checks that the data looks the same from here.
            Iterator(dataset).load_state_dict({**state, "seeds": seeds})
            self._datasets = {seeds: dataset}
        params = {"epoch": request["epoch"], "number": request["number"], "part": part}
        served = build("serve", params, [self._datasets[seeds]])
        return Iterator(served.with_options(Options(threads=self._threads)), look=True)

    def read(self, key: str, request: dict[str, Any], part: dict[str, Any]) -> list[Any]:
        """A block followed by its rows' errors; nothing at the end; or the error that ends it."""
        blocks, message = part.get("blocks") or part.get("lanes"), []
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
                self._readers[key] = (
                    blocks["start"] + blocks.get("size", 1) * blocks.get("stride", 1),
                    reader,
                )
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


def _spread(count: int) -> list[Any]:
    """The nodes that have cores, in turn. An actor whose node is lost moves to another."""
    nodes = [x["NodeID"] for x in ray.nodes() if x["Alive"] and x["Resources"].get("CPU")]
    places = [NodeAffinitySchedulingStrategy(node, soft=True) for node in nodes] or ["DEFAULT"]
    return list(itertools.islice(itertools.cycle(places), count))


class _Actors:
    """A dataset's actors. Ray restarts one that is lost, and stops all when this is dropped."""

    def __init__(self, dataset: Core, count: int, block: int | None, options: Any) -> None:
        self._dataset, self._count, self._block, self._options = dataset, count, block, options
        self._lock = threading.Lock()
        self._turn = 0
        self._handles: list[Any] = []
        self._session: Any = None
        self._shared: Any = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._dataset, self._count, self._block, self._options)

    def _started(self) -> list[Any]:
        with self._lock:
            if not ray.is_initialized():
                raise PipelineError("on_ray: Ray has been shut down. Call ray.init() again.")
            session = ray.get_runtime_context().get_worker_id()
            if session != self._session:
                options = {**_ACTOR_OPTIONS, **self._options}
                threads = options.pop("threads")
                state = Iterator(self._dataset).state_dict()
                self._shared = ray.put((pickle.dumps(self._dataset), state))
                worker = ray.remote(_Worker)
                self._handles = [
                    worker.options(**{"scheduling_strategy": place, **options}).remote(threads)
                    for place in _spread(self._count)
                ]
                self._session = session
            return self._handles

    def __call__(self, text: str) -> _Answer:
        request, actors = json.loads(text), self._started()
        request["dataset"] = self._shared
        if "positions" in request:
            return _Answer(self._fetch(actors, request))
        return _Answer(self._stream(actors, request))

    def _fetch(self, actors: list[Any], request: dict[str, Any]) -> Generator[Any]:
        part = {"positions": request.pop("positions")}
        self._turn += 1
        actor = actors[self._turn % len(actors)]
        yield from _await(actor.read.remote("", request, part))

    def _stream(self, actors: list[Any], request: dict[str, Any]) -> Generator[Any]:
        size = self._block or (1 if request["batched"] else _ROWS_PER_BLOCK)
        key, stride = uuid.uuid4().hex, request["parts"] or len(actors)

        def ask(number: int) -> Any:
            start, (turn, index) = request["start"], divmod(number, stride)
            if request["parts"]:
                part = {"lanes": {"start": start + turn, "index": index, "count": stride}}
            else:
                part = {"blocks": {"start": start + number * size, "size": size, "stride": stride}}
            return actors[index].read.remote(key, request, part)

        asked = collections.deque(map(ask, range(_BLOCKS_AHEAD * stride)))
        try:
            for number in itertools.count(len(asked)):
                if not (message := _await(asked.popleft())):
                    return
                asked.append(ask(number))
                yield from message
        finally:
            if ray.is_initialized():
                for actor in actors:
                    actor.close.remote(key)


def _await(answer: Any) -> list[Any]:
    """A worker's message. Ray asks again by itself if the worker is lost."""
    try:
        return ray.get(answer)
    except (ray.exceptions.RayActorError, ray.exceptions.ObjectLostError) as loss:
        raise StorageError(
            "on_ray: an actor cannot start, or was lost again and again over the same elements. "
            f"Check that every node can import headrace and has enough memory. Ray says: {loss}"
        ) from loss


def transport(dataset: Core, actors: int, block: int | None, options: Any) -> list[Function]:
    """The two functions of the engine's `on_ray` step."""
    if min(actors, options["threads"]) < 1 or (block is not None and block < 1):
        raise PipelineError("on_ray: actors, threads and block must be at least 1")
    if not ray.is_initialized():
        ray.init()
    calls = 2 * actors
    return [
        Function(_Actors(dataset, actors, block, options), num_parallel_calls=calls, name="ask"),
        Function(_next_item, num_parallel_calls=calls, name="read"),
    ]
