"""Ranks settle each pass through their store: its seeds and its epoch.

All ranks run one program, but one alone may look at the data or validate, so their passes cannot be
matched by counting. A pass is named by the lines of code that begin it, and by how many they have
begun. The first rank to get there writes its terms under that name, and the others take them.
"""

from __future__ import annotations

import collections
import hashlib
import inspect
import itertools
import json
import pickle
import time
import traceback
import weakref
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

from headrace._errors import PipelineError
from headrace._group import Place, Store, exchange, find_store

if TYPE_CHECKING:
    from headrace._core import Core

_PATIENCE = 3.0
"""Seconds to wait for a rank that is due to write first. Ranks agree without it; it only keeps the
outcome from depending on which is quicker."""
_FRAMES = 8

_uses: collections.Counter[str] = collections.Counter()


@dataclass
class Pass:
    key: str
    site: str
    epoch: int
    is_truncated: bool
    is_finished: bool = False


@dataclass
class _History:
    order: dict[str, str]
    latest: Pass | None = None


class Division(NamedTuple):
    """A step that gives each rank its part."""

    dataset: Core
    place: Place
    is_lockstep: bool


_histories: weakref.WeakKeyDictionary[Core, _History] = weakref.WeakKeyDictionary()
_unsharded: weakref.WeakKeyDictionary[Core, Any] = weakref.WeakKeyDictionary()


def division_of(dataset: Core) -> Division | None:
    """The last `distribute` or `shard` in the pipeline."""
    for step in reversed(dataset._steps()):
        name, params = step._recipe[:2] if step._recipe else ("", {})
        if name == "distribute":
            return Division(step, Place(params["rank"], params["world_size"]), True)
        if name == "shard":
            return Division(step, Place(params["index"], params["num_shards"]), False)
    return None


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=8).hexdigest()


def _numbered(name: str) -> str:
    _uses[name] += 1
    return f"{name}-{_uses[name]}"


def _site() -> str:
    """The innermost calls that led here. Wrappers of an iterator, such as a progress bar on one
    rank, are left out, and so are folders, which may differ between machines."""
    calls = (
        (frame.f_code.co_qualname, line)
        for frame, line in traceback.walk_stack(inspect.currentframe())
        if not frame.f_code.co_flags & inspect.CO_GENERATOR
        and frame.f_code.co_name not in ("__iter__", "__next__")
        and frame.f_globals.get("__name__", "").partition(".")[0] != "headrace"
    )
    return _digest(list(itertools.islice(calls, _FRAMES)))


def _await(store: Store, *keys: str) -> None:
    deadline, pause = time.monotonic() + _PATIENCE, 0.001
    while all(store.get(key) is None for key in keys) and time.monotonic() < deadline:
        time.sleep(pause)
        pause = min(2 * pause, 0.1)


def _epoch_after(store: Store, latest: Pass, key: str, site: str) -> int:
    """A pass that this rank alone began and left uses no epoch, unless it is being begun again."""
    if latest.site != site:
        _await(store, f"{latest.key}-joined", key)
        if not latest.is_finished and store.get(f"{latest.key}-joined") is None:
            return latest.epoch
    return latest.epoch + 1


def _compare(mine: Mapping[str, Any], theirs: Mapping[str, Any], step: str) -> None:
    def refuse(cause: str, remedy: str) -> PipelineError:
        ranks = f"ranks {theirs['rank']} and {mine['rank']}"
        return PipelineError(f"{step}: {ranks} {cause}, so their parts would overlap. {remedy}.")

    if mine["data"] != theirs["data"]:
        raise refuse(
            "have different data, or have it in different orders",
            f"Give every rank the whole dataset, in one order: sort listings, and seed what draws "
            f"it. If each rank has its own part already, leave out {step}",
        )
    if mine["arguments"] != theirs["arguments"]:
        raise refuse(
            f"gave different seeds or arguments to the steps before {step}",
            "Use the same on every rank; each rank's rows still get draws of their own",
        )
    is_astray = mine["position"] != theirs["position"] or (
        mine["is_chosen"] and mine["epoch"] != theirs["epoch"]
    )
    if is_astray or (mine["is_resumed"] and mine["seeds"] != theirs["seeds"]):
        first, second = (f"step {x['position']} of epoch {x['epoch']}" for x in (theirs, mine))
        raise refuse(
            f"begin at {first} and at {second}" if is_astray else "resume different runs",
            "Call set_epoch or load_state_dict on every rank, with the same argument",
        )


def settle(
    store: Store, dataset: Core, division: Division, resumed: Mapping[str, Any] | None
) -> Pass:
    """Agrees on the pass that is about to begin, and gives `dataset` its seeds.

    Raises:
        PipelineError: If another rank begins it in a way that this one cannot follow.
        Unreachable: If the store has gone.
    """
    plan = dataset._plan
    if division.dataset not in _histories:
        _histories[division.dataset] = _History(plan.order())
    history, terms, site = _histories[division.dataset], plan.terms(), _site()
    order, latest = history.order, history.latest
    # Where the parts are not the group's, other ranks may rightly have other pipelines, and
    # where there is one part, other seeds.
    is_of_group = division.place == store.place
    is_whole = division.place.world_size == 1
    name = order["steps"] if is_of_group else (order, is_whole and terms["seeds"])
    key = _numbered(_digest((name, site)))
    mine = {**order, **terms, "rank": store.place.rank, "position": 0, "is_resumed": bool(resumed)}
    if resumed:
        position = resumed["position"] if division.is_lockstep else 0
        mine.update(epoch=resumed["epoch"], position=position, is_chosen=True)
    elif latest is None and terms["seeds"] and not is_whole:
        # These hold even where ranks begin their passes from different lines.
        seeds_key = _numbered(_digest(order))
        if store.place.rank > 0 and is_of_group:
            _await(store, seeds_key, key)
        mine["seeds"] = json.loads(store.put_first(seeds_key, json.dumps(terms["seeds"])))
    elif latest is not None and not terms["is_chosen"] and terms["epoch"] - latest.epoch in (0, 1):
        mine["epoch"] = _epoch_after(store, latest, key, site)
    theirs = json.loads(store.put_first(key, json.dumps(mine)))
    if theirs["rank"] != mine["rank"]:
        store.put_first(f"{key}-joined", "yes")
        _compare(mine, theirs, "distribute" if division.is_lockstep else "shard")
    plan.adopt_seeds(theirs["seeds"])
    history.latest = Pass(key, site, theirs["epoch"], terms["is_truncated"])
    return history.latest


def check_divided(dataset: Core, batch: Any = None) -> None:
    """Refuses a shuffled pipeline that another rank has been seen to run whole too.

    Args:
        dataset: What this rank is about to train on.
        batch: One of its batches, at the same position on every rank. It decides where the
            steps alone cannot show that the ranks have the same data.
    """
    if (store := find_store()) is None:
        return
    if dataset not in _unsharded:
        _unsharded[dataset] = dataset._plan.unsharded()
    if (found := _unsharded[dataset]) is None:
        return
    topic = f"whole-{found['identity']}"
    if not found["is_sure"]:
        if batch is None:
            return
        try:
            contents = pickle.dumps(batch)
        except (pickle.PicklingError, TypeError, AttributeError):
            return
        topic += hashlib.blake2b(contents, digest_size=8).hexdigest()
    if other := exchange(topic, str(store.place.rank)):
        raise PipelineError(
            f"ranks {other[0]} and {store.place.rank} both run the whole of one shuffled pipeline, "
            "so each example would be seen once by every rank. Call distribute() after batch, or "
            "distribute(0, 1) if every rank is meant to get the same batches."
        )
