"""A loader's place, and its form as plain data."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping
from typing import Any, NamedTuple

from torch import distributed

from headrace._errors import StateError
from headrace._frameworks.ranks import find_place
from headrace.torch._course import Origin
from headrace.torch._streaming import Mark

_FORMAT, _VERSION = "headrace.torch.DataLoader", 1


class Place(NamedTuple):
    epoch: int
    shape: dict[str, Any]
    """What the loader that resumes must have in common with this one."""
    origin: Origin
    globals_then: int
    """A checksum of the global generators, which tells whether the program restores them."""
    is_begun: bool = False
    seed: int | None = None
    round: int = 0
    position: int = 0
    """The batches received, up to the first that was not."""
    beyond: tuple[int, ...] = ()
    """Those received after that one, with `in_order=False`."""
    check: tuple[int, int] | None = None
    """The rank that saved it, and a checksum of the last indices that it received."""
    marks: tuple[Mark | None, ...] = ()
    """The place in each stream of an iterable dataset."""
    turns: tuple[int, ...] = ()
    """The workers whose streams have not ended, in the order of their next batches."""
    datasets: tuple[Any, ...] = ()
    """If a map-style dataset has a `state_dict`: the consumer's, and then each logical worker's."""


def checksum(states: list[bytes]) -> int:
    return zlib.crc32(b"".join(states))


def _texts(states: list[bytes] | None) -> list[str] | None:
    return states and [base64.b64encode(zlib.compress(state, 1)).decode() for state in states]  # type: ignore[return-value]


def _states(texts: list[str] | None) -> Any:
    return texts and [zlib.decompress(base64.b64decode(text)) for text in texts]


def _origin_as_dict(origin: Origin) -> dict[str, Any]:
    texts = {"at_iter": _texts(origin.at_iter), "at_first": _texts(origin.at_first)}
    return origin._asdict() | texts


def _origin_from(fields: Mapping[str, Any]) -> Origin:
    states = {"at_iter": _states(fields["at_iter"]), "at_first": _states(fields["at_first"])}
    return Origin(**{**fields, **states})


def _lists(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: list(x) if type(x) is tuple else x for name, x in fields.items()}


def as_dict(place: Place) -> dict[str, Any]:
    marks = [
        mark and _lists(mark._asdict()) | {"origin": _origin_as_dict(mark.origin)}
        for mark in place.marks
    ]
    parts = {"origin": _origin_as_dict(place.origin), "marks": marks}
    return {"format": _FORMAT, "version": _VERSION} | _lists(place._asdict()) | parts


def of_all_ranks(state: dict[str, Any]) -> dict[str, Any]:
    """One state from which each rank takes its own. Every rank must call this."""
    if not (distributed.is_available() and distributed.is_initialized()):
        return state
    states = [None] * distributed.get_world_size()
    distributed.all_gather_object(states, state)
    return {**state, "ranks": states}


def from_dict(state: Mapping[str, Any]) -> Place:
    if not isinstance(state, Mapping) or state.get("format") != _FORMAT:
        raise StateError(f"DataLoader: this is not what the state_dict of a {_FORMAT} gives.")
    if state.get("version") != _VERSION:
        raise StateError(
            f"DataLoader: the state has version {state.get('version')}, and this headrace reads "
            f"version {_VERSION}. Upgrade headrace."
        )
    if "ranks" in state and len(state["ranks"]) == (here := find_place()).world_size:
        state = state["ranks"][here.rank]
    try:
        fields = {name: state[name] for name in Place._fields}
        fields["origin"] = _origin_from(fields["origin"])
        fields["marks"] = tuple(
            mark and Mark(**{**mark, "origin": _origin_from(mark["origin"])})
            for mark in fields["marks"]
        )
    except (KeyError, TypeError, ValueError, zlib.error) as error:
        raise StateError(f"DataLoader: the state is damaged ({error!r}).") from error
    return Place(**fields)
