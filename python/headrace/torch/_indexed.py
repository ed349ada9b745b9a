"""A pass over a map-style dataset.

Any process gives the same batch, so measured cost can decide where each is made. A pass begins in
the consumer's process and takes on helpers once they would pay. They get the dataset anew for each
pass, and again if the program changes it, so they never work from a stale copy.
"""

from __future__ import annotations

import contextlib
import itertools
import math
import pickle
import time
from typing import Any

from headrace._diagnosis.units import duration
from headrace._objects import Watch
from headrace.torch import _reasons as reasons
from headrace.torch._backlog import Backlog
from headrace.torch._costs import Costs, estimate, most_interpreters
from headrace.torch._course import has_state
from headrace.torch._crew import Arrival, Crew, start_method
from headrace.torch._fetching import Fetcher, Task
from headrace.torch._indices import Failure, Indices, fingerprint
from headrace.torch._passes import History, Pass
from headrace.torch._states import Place
from headrace.torch._worker import Begin, Helper, Outcome, sleeps

_FEEDBACK_BATCHES = 2


class IndexedPass(Pass):
    def __init__(
        self, loader: Any, history: History, epoch: int, place: Place | None, is_live: bool
    ) -> None:
        super().__init__(loader, history, epoch, place, is_live)
        self.course = self.start_sampler(loader, place)
        lead = self.num_workers * (loader.prefetch_factor or 0)
        self.indices = Indices(
            self.course, self.key, lead, history.first_position, is_batched=self.recipe.is_batched
        )
        inner = getattr(loader.batch_sampler, "sampler", loader.sampler)
        self._rank = int(getattr(inner, "rank", None) or self.opening._rank)
        self._length: int | None = None
        with contextlib.suppress(TypeError, NotImplementedError):
            self._length = len(loader._index_sampler)
        self._backlog = Backlog(self.indices, self.depth)
        self._restarts = self._most_helpers = 0
        self._watch: Watch | None = None
        self._sampler_watch: Watch | None = None
        self._unopened: Watch | None = None
        self._may_hire, self._forks = True, start_method(self._context) == "fork"
        self._costs = Costs(
            history, self.indices, self._length, forks=self._forks, is_persistent=self.is_persistent
        )
        self._why_hired = ""
        self._starting: Crew | None = None
        """Fresh interpreters that are not ready yet. Until they are, batches are made here."""
        self._unheeded = _FEEDBACK_BATCHES if self._may_take_feedback() else 0
        self._marks = list(place.datasets[1:] if place and place.is_begun else ())
        if place and place.is_begun:
            self.indices.replay(place, self._rank)
        # A trainer that resumes may tell the sampler its epoch only after calling `iter`.
        is_early = self.num_workers and not history.is_just_loaded
        if is_early:
            self.indices.keep_up(self.indices.received)
        self._fetcher = fetcher = Fetcher(self.recipe, self.key, history.stock)
        history.stock = fetcher.stock
        fetcher.trial_seconds = history.trial_seconds
        fetcher.set_idle(history.idle)
        self.figures.why = "it costs too little for workers to pay"
        if why := reasons.for_logical_workers(loader, fetcher.survey) or self._obstacle():
            self._do_without_helpers(why)
        elif history.is_opened_in_workers:
            self._hire(0.0)
        elif self.num_workers and self._would_pay(history.batch_seconds or 0.0):
            self._hire(history.batch_seconds or 0.0)
        if self.crew and is_early:
            while self._grow(self.num_workers):
                pass
            self._send(self.depth)

    def wind_up(self) -> None:
        indices = self.indices
        if indices.received == self._length and not indices.open and not indices.read_one():
            indices.finish()

    def place(self, shape: dict[str, Any]) -> Place | None:
        indices = self.indices
        if self.course.has_ended:
            return None
        first = indices.first_open
        beyond = tuple(n for n in range(first, indices.read) if n not in indices.open)
        check = (self._rank, fingerprint(indices.latest)) if self.in_order else None
        progress = {"position": first, "beyond": beyond, "datasets": (None, *self._marks)}
        return self._place(shape, self.course.origin, check=check, **progress)

    def _obstacle(self) -> str | None:
        fetcher = self._fetcher
        if fetcher.is_in_memory:
            self._may_hire = False
            self.figures.why = "its samples lie ready in memory"
            return None
        against = reasons.against_helpers(self.recipe.dataset, fetcher.survey)
        return self.history.obstacle or fetcher.state or against

    def _may_take_feedback(self) -> bool:
        """Whether the loop might steer the sampler, which reading ahead would delay."""
        survey = self.course.source.survey
        is_first = self.history.batch_seconds is None
        return is_first and not self.num_workers and survey is not None and survey.has_own_code

    def _do_without_helpers(self, why: str) -> None:
        """Goes on as PyTorch would: here, or in `num_workers` workers."""
        self._stop_hiring(why)
        self.history.reserve.clear()
        self._fetcher.set_idle([])
        if self.num_workers:
            self._fetcher.drop_head()
            if has_state(self.recipe.dataset) and not self._marks:
                self._marks = [None] * self.num_workers
            for worker, mark in itertools.zip_longest(self.start_logical(why).workers, self._marks):
                begin = Begin(self.key, self.round, self.opening._shared_seed, mark)
                worker.send(pickle.dumps(begin))

    def _stop_hiring(self, why: str) -> None:
        self._recall()
        self._may_hire, self.figures.why, self.figures.workers = False, why, 0

    def release_crew(self) -> None:
        self.crew, self._starting = self.crew or self._starting, None
        super().release_crew()

    def _recall(self) -> None:
        """Lets go of the helpers, and drops what they have made."""
        self.release_crew()
        self._backlog.clear()
        self._watch = None
        self.figures.buffered_bytes = 0

    def _would_pay(self, seconds: float) -> bool:
        is_free = self._may_hire and not self._starting and not self._unheeded
        return is_free and self._costs.would_pay(seconds)

    def _hire(self, seconds: float) -> None:
        fetcher = self._fetcher
        fetcher.forget_changes()
        if self._unopened and fetcher.survey.obstacle:
            # What the first call opened cannot be shared, so each helper opens its own.
            self._unopened.undo_openings()
            self._unopened, self.history.is_opened_in_workers = None, True
            fetcher = self._fetcher = Fetcher(self.recipe, self.key)
        if why := self._obstacle():
            return self._do_without_helpers(why)
        self._most_helpers = max(self._most_helpers, self._costs.most_helpers(seconds))
        self._watch = watch = fetcher.survey.watch(own_only=False)
        self._why_hired = f"a batch takes {duration(seconds)}" if seconds else "it opens files"
        self.history.batch_seconds = seconds or self.history.batch_seconds
        if not self._forks:
            return self._hire_fresh()
        self.crew = self.history.reserve.forked(fetcher, watch, self.new_crew, self.is_persistent)
        self._count_helpers(self.crew)

    def _hire_fresh(self) -> None:
        history = self.history
        count = min(self._most_helpers, most_interpreters())
        try:
            crew = history.reserve.fresh(self._fetcher, count, self.new_crew)
        except Exception as error:
            history.obstacle = f"it cannot be sent to a fresh interpreter ({error})"
            return self._do_without_helpers(history.obstacle)
        self._count_helpers(crew)
        if crew.is_ready or history.is_opened_in_workers:
            self.crew = crew
        else:
            self._starting = crew

    def _use_if_ready(self, starting: Crew) -> None:
        try:
            starting.collect(0)
        except RuntimeError as error:
            self.history.obstacle = f"a fresh interpreter could not load it ({error})"
            return self._do_without_helpers(self.history.obstacle)
        if starting.is_ready:
            self.crew, self._starting = starting, None

    def _count_helpers(self, crew: Crew) -> None:
        if crew.workers:
            self.figures.workers = max(self.figures.workers, len(crew.workers))
            self.figures.why = self._why_hired
        if crew.pool:
            crew.pool.keep = max(crew.pool.keep, self.depth * len(crew.workers) + 3)

    def _grow(self, most: float = math.inf) -> bool:
        """Starts one more helper, if there is work for it."""
        crew = self.crew
        may_fork = self._forks and not self.is_logical
        if not (crew and may_fork) or len(crew.workers) >= min(self._most_helpers, most):
            return False
        self._send(1)
        if not self._has_room(len(crew.workers) + 1) or not self._backlog.unsent():
            return False
        try:
            crew.add(Helper(self._fetcher))
        except OSError as error:
            self._most_helpers = len(crew.workers)
            if not crew.workers:
                self._do_without_helpers(f"no process could be started ({error})")
            return False
        self._count_helpers(crew)
        self._send(1)
        return True

    def _has_room(self, workers: int) -> bool:
        """Whether another batch may be under way."""
        assert self.crew
        return self._backlog.has_room(self.crew, workers, is_logical=self.is_logical)

    def _send(self, depth: int) -> None:
        """Hands out tasks, until each worker has `depth`."""
        workers = self.crew.workers if self.crew else []
        while workers and self._has_room(len(workers)) and (task := self._backlog.unsent()):
            if self.is_logical and self.in_order:
                worker = workers[task.number % len(workers)]
            else:
                worker = min(workers, key=lambda worker: len(worker.tasks))
            if len(worker.tasks) >= depth:
                return
            try:
                self.crew.give(worker, task)  # type: ignore[union-attr]
            except Exception as error:
                if self.is_logical:
                    raise
                return self._do_without_helpers(f"its indices cannot be pickled ({error})")
            self._backlog.sent += 1
            self._fetcher.drop_head()
        is_kept = self.is_persistent if self.is_logical else self.crew and self.crew.is_kept
        if self._backlog.is_all_sent and not is_kept:
            for worker in workers:
                worker.dismiss()

    def next(self) -> Any:
        indices = self.indices
        if self._sampler_watch:
            self._heed_sampler()
        indices.keep_up(indices.received + 1)
        if not indices.open and not indices.read_one():
            indices.finish()
            self.close()
            raise StopIteration
        number = indices.first_open
        task = indices.open[number]
        if isinstance(task, Failure):
            indices.receive(number)
            raise task.error
        if self._watch and (change := self._watch.change()):
            self._start_over(change.label)
        if self._starting:
            self._use_if_ready(self._starting)
        while True:
            if not self.crew and (made := self._make_here(task)):
                return made[0]
            if (arrival := self._wait_for(number)) and not self._is_misfit(arrival):
                indices.receive(arrival.number)
                if arrival.reply.mark is not None:
                    self._marks[self.crew.workers.index(arrival.worker)] = arrival.reply.mark  # type: ignore[union-attr]
                self._send(self.depth)
                return self.open(arrival)

    def _heed_sampler(self) -> None:
        assert self._sampler_watch
        change, self._sampler_watch = self._sampler_watch.change(), None
        self._unheeded -= 1
        if change:
            self.history.obstacle = f"the loop steers the sampler, through {change.label}"
            self._unheeded = 0
            self._do_without_helpers(self.history.obstacle)

    def _start_over(self, label: str) -> None:
        self._recall()
        self._restarts += 1
        self._fetcher.forget_changes()
        if self._restarts > 2 + self.indices.received / 50:
            self._do_without_helpers(f"the program keeps changing {label}")
        else:
            self._hire(self.history.batch_seconds or 0.0)

    def _make_here(self, task: Task) -> tuple[Any] | None:
        """The batch, unless workers were taken on for it."""
        fetcher = self._fetcher
        try:
            if self._may_hire and not fetcher.is_tried:
                self._try_out(task)
            elif not self._costs.has_timed and self._would_pay(self.history.batch_seconds or 0.0):
                # An earlier pass has measured the cost.
                self._hire(self.history.batch_seconds or 0.0)
            if self.crew:
                return None
            batch = fetcher.fetch(task)
        except Exception:
            self.indices.receive(task.number)
            raise
        self.indices.receive(task.number)
        self.count(fetcher)
        self.history.idle = fetcher.idle
        if self._starting:
            self._watch_past_own_calls()
        elif self._may_hire:
            if self._unheeded:
                self._sampler_watch = self.course.source.survey.watch(own_only=True)  # type: ignore[union-attr]
            seconds = self._costs.note_made_here(fetcher.load_seconds + fetcher.collate_seconds)
            if self._would_pay(seconds):
                self._hire(seconds)
        return (self.pin(batch),)

    def _watch_past_own_calls(self) -> None:
        """What a call changes within a library is no change of the program's."""
        fetcher = self._fetcher
        fetcher.look_for_state()
        self._watch = fetcher.survey.watch(own_only=False)
        if fetcher.state:
            self.history.obstacle = fetcher.state
            self._do_without_helpers(fetcher.state)

    def _try_out(self, task: Task) -> None:
        fetcher, history = self._fetcher, self.history
        start, cpu, slept = time.perf_counter(), time.process_time(), sleeps()
        before = fetcher.forget_changes()
        fetcher.try_out(task)
        self._note_waiting(time.perf_counter() - start, time.process_time() - cpu, sleeps() > slept)
        if self.num_workers and (fetcher.state or fetcher.has_opened):
            # Under PyTorch the user's own object would not have been called.
            before.undo()
            history.obstacle, history.is_opened_in_workers = fetcher.state, True
            self._fetcher = Fetcher(self.recipe, self.key)
            return self._hire(0.0)
        if fetcher.state:
            history.obstacle = fetcher.state
            return self._do_without_helpers(fetcher.state)
        if fetcher.has_opened and not self._unopened:
            self._unopened = before
        has_many = self.recipe.is_batched and len(task.indices) > 1
        calls = len(task.indices) if fetcher.is_by_sample else 1
        if self._would_pay(seconds := estimate(fetcher.trial_seconds, calls, has_many=has_many)):
            self._hire(seconds)

    def _note_waiting(self, seconds: float, cpu_seconds: float, has_slept: bool) -> None:
        """Samples that mostly wait, as for a server, gain from more workers than cores."""
        if has_slept and cpu_seconds < seconds / 2:
            self._most_helpers = max(self._most_helpers, self.num_workers)

    def _wait_for(self, number: int) -> Arrival | None:
        """The reply to a task, or to any if order does not matter. `None` if the crew has gone."""
        arrived, since, timeout = self._backlog.arrived, time.perf_counter(), 0.0
        while self.crew:
            for arrival in self.collect(timeout):
                arrived[arrival.number] = arrival
            if arrived and self.is_logical and not self.in_order:
                number = next(iter(arrived))
            if number in arrived:
                return arrived.pop(number)
            if self._grow():
                timeout = 0.0
                continue
            self._send(self.depth)
            timeout = self.check_timeout(since)
            if not self.is_logical and self._costs.is_stalled(time.perf_counter() - since):
                self.history.obstacle = "a worker stalled, as on a lock that the fork copied"
                self._do_without_helpers(self.history.obstacle)
        return None

    def _is_misfit(self, arrival: Arrival) -> bool:
        """Whether a helper's reply shows that its batch has to be made as PyTorch would."""
        reply, history = arrival.reply, self.history
        if self.is_logical:
            return False
        if reply.outcome is Outcome.KEEPS_STATE:
            history.obstacle = reply.value
            self._do_without_helpers(reply.value)
            return True
        if reply.outcome is Outcome.ERROR:
            self._doubt(arrival)
            return True
        seconds = reply.load_seconds + reply.collate_seconds
        self._backlog.batch_bytes = arrival.size
        self._costs.note_received(seconds, arrival.unpack_seconds)
        self._note_waiting(seconds, reply.cpu_seconds, reply.has_slept)
        if self._costs.is_receiving_as_slow(self.figures):
            self._stop_hiring("a batch is as quick to make as to receive")
        return False

    def _doubt(self, arrival: Arrival) -> None:
        """Makes a batch that a helper failed at, in case being a helper was the cause."""
        error = arrival.reply.value
        why = f"it fails in a helper process: {error.exc_msg.strip().splitlines()[-1]}"
        if not self.num_workers or not self.history.is_opened_in_workers:
            task = self.indices.open[arrival.number]
            try:
                self._fetcher.fetch(task)  # type: ignore[arg-type]
            except Exception:
                self.indices.receive(arrival.number)
                self.figures.buffered_bytes -= arrival.size
                self._watch = self._fetcher.survey.watch(own_only=False)
                raise
        if not self._forks:
            # Trying again in the next pass would cost seconds.
            self.history.obstacle = why
        self._do_without_helpers(why)

    def close(self) -> None:
        super().close()
        self._backlog.clear()
        self._watch = None
