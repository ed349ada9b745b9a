"""Which rank this process is, and the store that it shares with the others, if there is one."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from headrace._errors import PipelineError

# SLURM_NTASKS would also be set for the one process of a batch script that never calls srun.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"),
    ("PMI_RANK", "PMI_SIZE"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS"),
)
_PREFIX = "headrace/"

# The child of a fork shares its parent's connection, and would garble it.
_inherited: Any = None


class Place(NamedTuple):
    rank: int
    world_size: int


class Unreachable(Exception):
    """The store has gone, as it does when the rank that serves it has ended."""


def _torch() -> Any:
    torch = sys.modules.get("torch.distributed")
    return torch if torch is not None and torch.is_available() and torch.is_initialized() else None


def _jax_group() -> Any:
    """JAX's record of its process group, once that has started. No public call gives its store."""
    state = getattr(sys.modules.get("jax._src.distributed"), "global_state", None)
    return state if state is not None and state.client is not None else None


def find_place() -> Place:
    """Asks the frameworks that are loaded, without starting them, and then the environment."""
    if torch := _torch():
        return Place(torch.get_rank(), torch.get_world_size())
    jax = sys.modules.get("jax")
    if jax is not None and (_jax_group() or "TPU_WORKER_ID" in os.environ):
        return Place(jax.process_index(), jax.process_count())
    for names in _LAUNCHERS:
        if all(name in os.environ for name in names):
            try:
                return Place(*(int(os.environ[name]) for name in names))
            except ValueError:
                found = {name: os.environ[name] for name in names}
                raise PipelineError(
                    f"distribute: {found} are not numbers. Correct them, or pass rank and "
                    "world_size."
                ) from None
    return Place(0, 1)


@contextlib.contextmanager
def _reaching() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        raise Unreachable(error) from error


class Store:
    """Keys that are written once. No call waits for another rank."""

    def __init__(self, client: Any, place: Place) -> None:
        self.client, self.place = client, place

    def get(self, key: str) -> str | None:
        with _reaching():
            is_there = self.client.check([_PREFIX + key])
            return self.client.get(_PREFIX + key).decode() if is_there else None

    def put_first(self, key: str, text: str) -> str:
        """Writes `text` unless the key has a value, and gives the value that it then has."""
        with _reaching():
            return self.client.compare_set(_PREFIX + key, "", text).decode()


class _JaxStore(Store):
    def get(self, key: str) -> str | None:
        with _reaching():
            try:
                return self.client.key_value_try_get(_PREFIX + key)
            except RuntimeError as error:
                if "NOT_FOUND" not in str(error):
                    raise
        return None

    def put_first(self, key: str, text: str) -> str:
        with _reaching():
            try:
                self.client.key_value_set(_PREFIX + key, text)
            except RuntimeError as error:
                if "ALREADY_EXISTS" not in str(error):
                    raise
        return self.get(key) or text


def _open_store() -> Store | None:
    if torch := _torch():
        return Store(torch.distributed_c10d._get_default_store(), find_place())
    # The store of an old JAX cannot be read without waiting.
    if (jax := _jax_group()) and hasattr(jax.client, "key_value_try_get"):
        return _JaxStore(jax.client, Place(jax.process_id, jax.num_processes))
    return None


def find_store() -> Store | None:
    """The store of the process group, if this process is one of several in it."""
    store = _open_store()
    if store is None or store.place.world_size == 1 or store.client is _inherited:
        return None
    return store


def exchange(topic: str, mine: str) -> list[str]:
    """The first text that a rank gave for `topic`, unless this one did or there is no store."""
    if store := find_store():
        with contextlib.suppress(Unreachable):
            first = store.put_first(topic, f"{store.place.rank} {mine}")
            rank, _, text = first.partition(" ")
            return [] if int(rank) == store.place.rank else [text]
    return []


def _disown_store() -> None:
    global _inherited
    store = _open_store()
    _inherited = store and store.client


@atexit.register
def _let_gloo_finish() -> None:
    """PyTorch's gloo threads take the GIL to free a collective's tensors, after it has returned.
    One that still waits for the GIL when Python finalizes aborts the process. Trainers end on a
    collective and leave their group open, so this gives those threads their turn."""
    if _torch():
        time.sleep(0.1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_disown_store)
