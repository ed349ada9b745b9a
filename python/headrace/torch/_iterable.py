"""Passes over an iterable dataset. Each worker has a stream of its own, as under PyTorch."""

from __future__ import annotations

import collections
import pickle
import time
from typing import Any

from headrace.torch._course import END, Source
from headrace.torch._crew import Arrival
from headrace.torch._fetching import Task
from headrace.torch._passes import History, Pass
from headrace.torch._states import Place
from headrace.torch._streaming import Mark, Stream, catch_up
from headrace.torch._worker import Begin, Outcome


class StreamPass(Pass):
    """With no workers."""

    def __init__(
        self, loader: Any, history: History, epoch: int, place: Place | None, is_live: bool
    ) -> None:
        super().__init__(loader, history, epoch, place, is_live)
        for last in history.last_marks:
            catch_up(loader.dataset, last)
        source = Source(loader.dataset, loader.generator, is_read_ahead=False)
        begin = self.opener(loader, source)

        def prepare() -> int:
            begin()
            return self.key

        mark = place and (place.marks[0] if place.is_begun else Mark(place.origin, 0, 0, (), None))
        self._stream = Stream(self.recipe, source, prepare, mark or None, is_live=is_live)
        self.course = self._stream.course
        self.figures.why = "an iterable dataset is divided only among the num_workers that you set"

    def next(self) -> Any:
        if self.course.has_ended or (batch := self._stream.next()) is END:
            raise StopIteration
        self.count(self._stream)
        return self.pin(batch)

    def place(self, shape: dict[str, Any]) -> Place | None:
        if self.course.has_ended:
            return None
        mark = self._stream.mark()
        origin = mark.origin._replace(at_iter=[], at_first=None, own_states=[])
        return self._place(shape, origin, position=mark.taken, marks=(mark,))

    def last_marks(self) -> tuple[Any, ...]:
        return (self._stream.mark(),) if self._stream.saves_itself else ()

    def close(self) -> None:
        if not self._stream.saves_itself:
            # This closes the files that a generator has open.
            self.course.iterator = iter(())


class WorkersStreamPass(Pass):
    """With `num_workers` workers, which take turns."""

    def __init__(
        self, loader: Any, history: History, epoch: int, place: Place | None, is_live: bool
    ) -> None:
        super().__init__(loader, history, epoch, place, is_live)
        self.course = self.start_sampler(loader, place)
        count, place = self.num_workers, place if place and place.is_begun else None
        self._marks: list[Any] = list(place.marks) if place else [None] * count
        self._turns = collections.deque(place.turns if place else range(count))
        self._received = place.position if place else 0
        self._queues: list[collections.deque[Arrival]] = [collections.deque() for _ in range(count)]
        self._workers = list(self.start_logical("the dataset is iterable").workers)
        for number, mark in enumerate(self._marks):
            has_ended = number not in self._turns
            if has_ended and not (self.is_persistent and mark and mark.saved):
                continue
            last = history.last_marks[number] if history.last_marks else None
            mark, last = (None, mark) if has_ended else (mark, last)
            begin = Begin(self.key, self.round, self.opening._shared_seed, mark, last, has_ended)
            self._workers[number].send(pickle.dumps(begin))
            for _ in range(0 if has_ended else self.depth):
                self._ask(number)

    def _ask(self, worker: int) -> None:
        assert self.crew
        self.crew.give(self._workers[worker], Task(worker, 0, None))

    def next(self) -> Any:
        since, timeout, turns = time.perf_counter(), 0.0, self._turns
        while turns:
            for arrival in self.collect(timeout):
                self._queues[arrival.number].append(arrival)
            choices = [turns[0]] if self.in_order else turns
            worker = next((worker for worker in choices if self._queues[worker]), None)
            if worker is None:
                timeout = self.check_timeout(since)
                continue
            arrival, timeout = self._queues[worker].popleft(), 0.0
            turns.remove(worker)
            if arrival.reply.outcome is Outcome.END:
                self._marks[worker] = arrival.reply.mark
                if not self.is_persistent:
                    self._workers[worker].dismiss()
                continue
            turns.append(worker)
            self._ask(worker)
            self._move_mark(worker, arrival)
            return self.open(arrival)
        # Each worker still answers the tasks that it was given before its stream ended.
        while self.crew and any(worker.tasks for worker in self._workers):
            self.collect(self.check_timeout(since))
        self.course.finish()
        self.close()
        raise StopIteration

    def _move_mark(self, worker: int, arrival: Arrival) -> None:
        self._received += 1
        if arrival.reply.mark:
            self._marks[worker] = arrival.reply.mark
        elif mark := self._marks[worker]:
            has_failed = arrival.reply.outcome is Outcome.ERROR
            failed = (*mark.failed, mark.taken) if has_failed else mark.failed
            self._marks[worker] = mark._replace(taken=mark.taken + 1, failed=failed)

    def place(self, shape: dict[str, Any]) -> Place | None:
        if self.course.has_ended:
            return None
        progress = {"marks": tuple(self._marks), "turns": tuple(self._turns)}
        return self._place(shape, self.course.origin, position=self._received, **progress)

    def last_marks(self) -> tuple[Any, ...]:
        return tuple(self._marks) if self.is_persistent and any(self._marks) else ()

    def close(self) -> None:
        super().close()
        for queue in self._queues:
            queue.clear()
