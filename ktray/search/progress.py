"""How far a sweep has got, for whoever is watching."""

import time
import warnings
from dataclasses import dataclass

from ktray.results.schema import Epoch, RunRecord
from ktray.search.objectives import ObjectiveValues
from ktray.search.scheduler import Scheduler
from ktray.space.plan import Candidate


@dataclass(frozen=True)
class SweepProgress:
    """Counts of runs."""

    total: int
    done: int
    pruned: int
    failed: int
    running: int
    reused: int  # of those that have ended, the ones found in the folder
    best: Candidate | None
    best_score: float | None  # on the first objective
    seconds_left: float | None

    @property
    def ended(self) -> int:
        return self.done + self.pruned + self.failed


class Listener:
    """Is told what happens. This one passes warnings on to Python's, and ignores the rest."""

    def warn(self, text: str) -> None:
        warnings.warn(text, stacklevel=1)

    def note(self, text: str) -> None:
        pass

    def progress(self, progress: SweepProgress) -> None:
        pass

    def epoch(self, epoch: Epoch) -> None:
        """Only from `train`."""

    def part(self, epoch: Epoch, done: int, parts: int) -> None:
        """Only from `train`: a large log's epoch so far, with scores on a sample."""


class Tracker:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._best: tuple[ObjectiveValues, Candidate] | None = None
        self._started: tuple[float, int] | None = None  # when the first run began, and how many had ended
        for candidate in scheduler.candidates.values():
            self._consider(candidate)

    def add(self, record: RunRecord) -> None:
        if record.status == "done":
            self._consider(self._scheduler.candidates[record.config_id])

    def progress(self) -> SweepProgress:
        queue, total = self._scheduler.queue, self._scheduler.expected_runs
        ended, running = queue.ended, len(queue.running)
        if self._started is None and running:
            self._started = time.monotonic(), ended.total()
        # A value is the score itself, or minus a loss; no score is negative.
        score, best = (abs(self._best[0][0]), self._best[1]) if self._best else (None, None)
        counts = ended["done"], ended["pruned"], ended["failed"], running, len(queue.reused)
        return SweepProgress(total, *counts, best, score, self._seconds_left(ended.total(), total))

    def _seconds_left(self, ended: int, total: int) -> float | None:
        estimates = [self._scheduler.seconds_of_budget]
        if self._started is not None and ended > self._started[1]:
            began, before = self._started
            estimates.append((time.monotonic() - began) / (ended - before) * (total - ended))
        return min((seconds for seconds in estimates if seconds is not None), default=None)

    def _consider(self, candidate: Candidate) -> None:
        values = self._scheduler.values_of(candidate)
        if values is None:
            return
        if self._best is None or (values > self._best[0] and candidate.scored == self._best[1].scored):
            self._best = values, candidate
