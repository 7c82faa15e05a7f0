"""Which runs have ended, which are waiting, and which are under way."""

import heapq
import itertools
from collections import Counter, deque
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass

from ktray.config.spec import RunSpec
from ktray.results.schema import RunRecord

Lookup = Callable[[RunSpec], RunRecord | None]


@dataclass(frozen=True)
class Task:
    spec: RunSpec
    until_epoch: int | None = None  # None is to the end
    priority: tuple[float, ...] = ()  # the lowest goes first


class RunQueue:
    def __init__(self, stored: Lookup) -> None:
        """`stored` finds what an earlier sweep left of a run."""
        self.records: dict[str, RunRecord] = {}
        self.running: dict[str, Task] = {}
        self.reused: set[str] = set()  # found in the folder and not trained since
        self.given_up: deque[str] = deque()  # runs that will go no further, for whoever keeps them paused
        self._stored, self._known = stored, set[str]()
        self._waiting: list[tuple[tuple[float, ...], int, Task]] = []
        self._wanted: set[str] = set()  # waiting or running
        self._order = itertools.count()
        self._ended: Counter[str] = Counter()

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    @property
    def known(self) -> int:
        return len(self._known)

    @property
    def ended(self) -> Counter[str]:
        """By status, leaving out the runs that are to go on."""
        return self._ended.copy()

    def record(self, spec: RunSpec) -> RunRecord | None:
        if spec.run_id not in self._known:
            self._known.add(spec.run_id)
            record = self._stored(spec)
            if record is not None and record.status != "failed":  # What failed is tried again.
                self._keep(record)
                self.reused.add(spec.run_id)
        return self.records.get(spec.run_id)

    def reach(
        self, specs: Iterable[RunSpec], until_epoch: int | None = None, priority: tuple[float, ...] = ()
    ) -> list[RunRecord] | None:
        """The runs' records, once all have got this far. Until then None, and the others are queued."""
        records = [self._reach(Task(spec, until_epoch, priority)) for spec in specs]
        reached = [record for record in records if record is not None]
        return reached if len(reached) == len(records) else None

    def take(self) -> Task | None:
        if not self._waiting:
            return None
        task = heapq.heappop(self._waiting)[-1]
        self.running[task.spec.run_id] = task
        return task

    def give_back(self, task: Task) -> None:
        del self.running[task.spec.run_id]
        heapq.heappush(self._waiting, (task.priority, -next(self._order), task))

    def hurry(self, run_ids: Container[str]) -> None:
        """The first of these runs that is waiting goes before all others."""
        if entry := min((own for own in self._waiting if own[-1].spec.run_id in run_ids), default=None):
            self._waiting.remove(entry)
            self._waiting.append(((), -next(self._order), entry[-1]))
            heapq.heapify(self._waiting)

    def drop_waiting(self, unwanted: Callable[[Task], bool]) -> None:
        """Only for runs that have no record."""
        dropped = {task.spec.run_id for *_, task in self._waiting if unwanted(task)}
        self._waiting = sorted(entry for entry in self._waiting if entry[-1].spec.run_id not in dropped)
        self._wanted -= dropped
        self._known -= dropped

    def finish(self, record: RunRecord) -> None:
        del self.running[record.run_id]
        self._wanted.remove(record.run_id)
        self.reused.discard(record.run_id)
        self._keep(record)

    def _keep(self, record: RunRecord) -> None:
        self.records[record.run_id] = record
        self._ended[record.status] += 1

    def _reach(self, task: Task) -> RunRecord | None:
        record, until = self.record(task.spec), task.until_epoch
        if record and (record.status != "pruned" or (until is not None and len(record.curve) >= until)):
            return record
        if task.spec.run_id not in self._wanted:
            self._wanted.add(task.spec.run_id)
            heapq.heappush(self._waiting, (task.priority, next(self._order), task))
            if record:
                self._ended[record.status] -= 1
        return None
