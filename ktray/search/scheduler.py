"""Hands out a plan's tasks and takes their records. It knows nothing of who runs them."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property

from ktray.results.schema import RunRecord, Study
from ktray.search.best import search_of
from ktray.search.halving import Listed, SuccessiveHalving
from ktray.search.objectives import ObjectiveValues, objective_values
from ktray.search.ranking import pareto_front
from ktray.search.run_queue import Lookup, RunQueue, Task
from ktray.space.plan import Candidate, Plan
from ktray.training.shared_pretraining import pretraining_key


class Scheduler:
    """Making one replays what is stored, so a new scheduler goes on where an earlier one was stopped."""

    def __init__(self, plan: Plan, stored: Lookup, clock: Callable[[], float] = time.monotonic) -> None:
        self.plan, self.queue = plan, RunQueue(stored)
        self.candidates: dict[str, Candidate] = {}  # by config_id
        self.revision = 0  # rises whenever `study()` would change
        self.out_of_time = False
        self._options, self._clock = plan.space.options, clock
        self._deadline: float | None = None
        self._races = list(self._make_races())
        self._racing: dict[str, list[SuccessiveHalving]] = defaultdict(list)  # by config_id
        self._open_races = set(self._races)
        self._must_confirm = bool(self._options.confirm)
        self._pretrain_alike: dict[str, set[str]] = defaultdict(set)  # the grid's runs, by their key
        for candidate in plan.grid:
            self._enter(candidate)
            if plan.arms or not self._races:
                self._queue_whole(candidate)
        self._advance(self._races)

    @property
    def under_way(self) -> int:
        return self.queue.waiting + len(self.queue.running)

    @property
    def is_finished(self) -> bool:
        return not self.under_way

    @property
    def may_hand_out_more(self) -> bool:
        return bool(self.queue.waiting or self._open_races or self._must_confirm)

    @property
    def expected_runs(self) -> int:
        """Those known so far, and those that are still to be drawn or confirmed."""
        undrawn = sum(race.left * len(race.entered[0].specs) for race in self._open_races if race.entered)
        return self.queue.known + undrawn + (self._expected_reruns if self._must_confirm else 0)

    @cached_property
    def _expected_reruns(self) -> int:
        """A guess where the model itself is sampled, or a model has fewer samples than are confirmed."""
        plan, confirm = self.plan, self._options.confirm
        examples = [arm.example for arm in plan.arms] or plan.grid
        counts = (
            (group[0], confirm if plan.arms else len(group[:confirm]))
            for group in _grouped(examples, search_of)
        )
        return sum(count * len(plan.reruns(example)) for example, count in counts)

    @property
    def seconds_of_budget(self) -> float | None:
        return None if self._deadline is None else max(0.0, self._deadline - self._clock())

    def study(self) -> Study:
        return self.plan.study(list(dict.fromkeys([*self.plan.grid, *self._in_order()])))

    def start_clock(self) -> None:
        """When training first begins, so that a wait for machines spends none of the time budget."""
        if self._deadline is None and self._options.time_budget:
            self._deadline = self._clock() + self._options.time_budget

    def next_task(self, starts_now: bool = True) -> Task | None:
        """None when there is nothing to do until a running task ends."""
        if self.seconds_of_budget == 0 and not self.out_of_time:
            self._stop_starting()
        if starts_now:
            self.start_clock()
        return self.queue.take()

    def finish(self, record: RunRecord) -> None:
        key = pretraining_key(self.queue.running[record.run_id].spec)
        self.queue.finish(record)
        if key in self._pretrain_alike:  # The worker that has just come free still holds that pre-training.
            self.queue.hurry(self._pretrain_alike[key])
        self._advance(self._racing.pop(record.config_id, []))

    def values_of(self, candidate: Candidate) -> ObjectiveValues | None:
        """None unless all its runs are done."""
        records = [self.queue.records.get(spec.run_id) for spec in candidate.specs]
        done = [record for record in records if record is not None and record.status == "done"]
        return objective_values(done, self._options.objective) if len(done) == len(records) else None

    def _enter(self, candidate: Candidate) -> None:
        if candidate.config_id not in self.candidates:
            self.candidates[candidate.config_id] = candidate
            self.revision += 1

    def _in_order(self) -> list[Candidate]:
        """As they were drawn in each race, which unlike the order of `candidates` owes nothing to timing."""
        ids = dict.fromkeys(candidate.config_id for race in self._races for candidate in race.entered)
        return [self.candidates[config_id] for config_id in ids]

    def _make_races(self) -> Iterable[SuccessiveHalving]:
        plan, prunes = self.plan, self.plan.space.prunes
        if plan.arms:
            from ktray.search.sampler import Sampler  # Optuna is slow to import.

            return [
                SuccessiveHalving(Sampler(plan, arm), plan.space.samples, self.queue, self._options, prunes)
                for arm in plan.arms
            ]
        groups = _grouped(plan.grid, lambda candidate: candidate.scored) if prunes else []
        return [
            SuccessiveHalving(Listed(group), len(group), self.queue, self._options, prunes)
            for group in groups
        ]

    def _advance(self, races: list[SuccessiveHalving]) -> None:
        for race in races:
            entered, racing = len(race.entered), race.advance()
            for candidate in race.entered[entered:]:
                self._enter(candidate)
            for candidate in racing:
                if race not in self._racing[candidate.config_id]:
                    self._racing[candidate.config_id].append(race)
            if race.is_over:
                self._open_races.discard(race)
        if self._must_confirm and not self.under_way:
            self._confirm()

    def _confirm(self) -> None:
        self._must_confirm = False
        self.revision += 1
        finishers = {c.config_id for race in self._races for c in race.finishers}
        finished = (
            [c for c in self._in_order() if c.config_id in finishers] if self._races else self.plan.grid
        )
        for group in _grouped(finished, search_of):
            values = {candidate: own for candidate in group if (own := self.values_of(candidate)) is not None}
            front = pareto_front(values.values())
            best = sorted(values, key=lambda c: (values[c] in front, values[c]), reverse=True)
            for candidate in best[: self._options.confirm]:
                candidate.reruns = self.plan.reruns(candidate)
                self.queue.reach(candidate.reruns)

    def _stop_starting(self) -> None:
        """The time budget is spent. Configurations that have begun are still brought to an end."""
        self.out_of_time = True
        self.revision += 1
        begun = {record.config_id for record in self.queue.records.values()}
        begun |= {task.spec.config_id for task in self.queue.running.values()}
        self.queue.drop_waiting(lambda task: task.spec.config_id not in begun)
        for race in self._races:
            race.close(lambda candidate: candidate.config_id in begun)
        self._advance(self._races)

    def _queue_whole(self, candidate: Candidate) -> None:
        for spec in candidate.specs:
            key = pretraining_key(spec)
            pretrains = key not in self._pretrain_alike
            self.queue.reach([spec], priority=self._slowest_first(candidate, pretrains))
            if key is not None:
                self._pretrain_alike[key].add(spec.run_id)

    def _slowest_first(self, candidate: Candidate, pretrains: bool) -> tuple[float, ...]:
        """A guess that keeps a long run from starting last and leaving the other cores idle."""
        flat, attempts = candidate.config.flat, len(self.plan.dataset_of(candidate.config).attempts)
        width = flat.get("model.hidden_size")
        return -attempts, -flat["pretrain.epochs"] * pretrains, -(width if isinstance(width, int) else 0)


def _grouped(candidates: Iterable[Candidate], key: Callable[[Candidate], Hashable]) -> list[list[Candidate]]:
    groups: dict[Hashable, list[Candidate]] = defaultdict(list)
    for candidate in candidates:
        groups[key(candidate)].append(candidate)
    return list(groups.values())
