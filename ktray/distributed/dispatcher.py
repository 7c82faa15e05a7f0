"""Keeps Tune's trials and actors in step with the crew."""

import threading
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ray
from ray import tune
from ray.tune.experiment import Trial

from ktray.distributed.callbacks import Unsaved
from ktray.distributed.controller import Controller, actor_id_of, handle_of
from ktray.distributed.crew import TRIES, Crew, Worker
from ktray.distributed.nodes import why_waiting
from ktray.distributed.placement import Placement, cluster_nodes, live_nodes
from ktray.distributed.worker import OUTCOME, Order, Outcome
from ktray.distributed.worker_logs import end_of_log, error_text, last_error
from ktray.errors import KtrayError, StorageError
from ktray.results.folder import TRACEBACK, ResultFolder
from ktray.results.names import label_parts
from ktray.results.schema import RunRecord
from ktray.search.scheduler import Scheduler

RECOUNT_SECONDS = 5.0

# Called several times a second, with the records that came in since its last call.
OnStep = Callable[[list[RunRecord]], None]


@dataclass
class _Run:
    trial: Trial
    worker: Worker
    reported: int = 0  # epochs
    actor_id: str | None = None  # while its worker is training it


class Dispatcher(Unsaved, tune.Callback):
    controller: Controller

    def __init__(
        self,
        scheduler: Scheduler,
        folder: ResultFolder,
        placement: Placement,
        on_step: OnStep,
        warn: Callable[[str], None],
        is_shared: bool,
    ) -> None:
        """A Ray that `is_shared` wasn't started for this sweep, so it may be short of room."""
        self.resumed: Trial | None = None
        self.error: Exception | None = None
        self.interrupted, self.is_over = threading.Event(), False
        self._scheduler, self._folder, self._on_step, self._warn = scheduler, folder, on_step, warn
        self._crew = Crew(scheduler, placement, warn)
        self._datasets = {key: ray.put(dataset) for key, dataset in scheduler.plan.datasets.items()}
        self._runs: dict[str, _Run] = {}  # by run id
        self._new: deque[Worker] = deque()  # whose runs have no trial yet
        self._ended: deque[tuple[_Run, Outcome]] = deque()
        self._lost: deque[_Run] = deque()
        self._counted, self._said = -RECOUNT_SECONDS, set[str]()
        self._is_shared, self._was_waiting = is_shared, False

    def next_config(self) -> dict[str, Any] | None:
        if not self._new:
            return None
        task = self._new[0].task
        assert task is not None
        spec, variant = task.spec, self._scheduler.candidates[task.spec.config_id].variant
        run = {name: getattr(spec, name) for name in ("data", "fold", "seed", "run_id", "config_id")}
        return spec.config.flat | run | ({"variant": variant} if variant else {})

    def name_of(self, trial: Trial) -> str:
        candidate = self._scheduler.candidates[trial.config["config_id"]]
        run = "fold{fold}-seed{seed}".format_map(trial.config)
        return " ".join(filter(None, [candidate.variant, *label_parts(candidate.label), run]))

    def enter(self, trial: Trial) -> None:
        """Tune adds a trial again after it has lost its worker."""
        if trial.config["run_id"] not in self._runs:
            run = self._runs[trial.config["run_id"]] = _Run(trial, self._new.popleft())
            self._place(run)

    def on_step_begin(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        try:
            self._take_stock()
            if self.error is None and not self.interrupted.is_set():
                self._hand_out()
        except Exception as error:
            self.error = error
        if self.error is not None or self.interrupted.is_set() or self._scheduler.is_finished:
            self._wind_up()

    def on_step_end(self, iteration: int, trials: list[Trial], **info: Any) -> None:
        records, self._crew.records = self._crew.records, []
        try:
            self._on_step(records)
        except Exception as error:
            self.error = self.error or error

    def on_trial_start(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """An actor takes its calls in order, so this one reaches it before Tune asks for a step."""
        run, handle = self._runs[trial.config["run_id"]], handle_of(trial)
        self._scheduler.start_clock()
        run.worker.has_started, run.actor_id = True, actor_id_of(trial)
        task = run.worker.task
        assert task is not None
        gpus = 0 if task.spec.run_id in self._crew.on_cpu else run.worker.gpus
        placement, dataset = replace(self._crew.placement, gpus=gpus), self._datasets[task.spec.data_key]
        handle.assign.remote(Order(task, dataset, self._folder, placement, run.reported))

    def on_trial_result(
        self, iteration: int, trials: list[Trial], trial: Trial, result: dict, **info: Any
    ) -> None:
        run, outcome = self._runs[trial.config["run_id"]], result.pop(OUTCOME, None)
        run.reported = result.get("epoch", run.reported)
        if isinstance(outcome, StorageError):
            self.error = outcome
        elif outcome is not None:
            run.worker.name = f"worker {result['pid']} on {result['hostname']}"
            self._ended.append((run, outcome))
            if outcome.gpu_fault:
                what = f"torch can't use the GPUs of {result['hostname']}, so runs there train on the CPU"
                self._say(what, outcome.gpu_fault)
            if (record := outcome.ending.record).status == "done":
                scores = record.scores.model_dump(
                    exclude_none=True, exclude={"n_test", "n_skills", "n_inversions"}
                )
                result |= {
                    name if name.startswith("test_") else f"best_{name}": scores[name] for name in scores
                }
                result["done"] = True

    def on_trial_recover(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        self.controller.withdraw(trial)
        self._lost.append(self._runs[trial.config["run_id"]])

    def on_trial_error(self, iteration: int, trials: list[Trial], trial: Trial, **info: Any) -> None:
        """Tune has no limit on a trial's failures here, so this is no run's doing."""
        self.error = KtrayError(f"Ray Tune gave up a trial: {last_error(trial)}")

    def _take_stock(self) -> None:
        while self._ended:
            run, outcome = self._ended.popleft()
            run.worker.actor, run.actor_id = self.controller.take_actor(run.trial), None
            run.worker.is_spent = outcome.is_spent
            # As it is stored: with None for NaN, and sharing its strings with the other records.
            record = RunRecord.model_validate_json(outcome.ending.record.model_dump_json())
            self._crew.end(run.worker, outcome.ending._replace(record=record))
        while self._lost:
            run = self._lost.popleft()
            self._crew.lose(run.worker, self._record_of_lost(run))
            run.actor_id = None
        if time.monotonic() - self._counted >= RECOUNT_SECONDS:  # Nodes come and go.
            self._crew.count_seats(live_nodes(), cluster_nodes())
            self._counted = time.monotonic()
            self._explain_wait()

    def _explain_wait(self) -> None:
        """Placing a worker always takes a moment, so only a wait that is seen twice is told."""
        may_wait = self._is_shared and (self._crew.starting or self._crew.placement.workers > 1)
        why = why_waiting() if may_wait else None
        if why and self._was_waiting:
            self._say(f"runs are waiting for machines: {why[0]}", why[1])
        self._was_waiting = bool(why)

    def _hand_out(self) -> None:
        """Tune takes one idle actor or paused trial in each step, and any number of new ones."""
        while True:
            worker = self._crew.assign()
            self._let_go()
            if worker is None:
                return
            assert worker.task is not None
            if worker.actor:
                self.controller.offer(worker.actor)
            if (run := self._runs.get(worker.task.spec.run_id)) is None:
                self._new.append(worker)
            else:
                run.worker, self.resumed = worker, run.trial
                self._place(run)
            if worker.actor or run:
                return

    def _let_go(self) -> None:
        while self._crew.leaving:
            if (worker := self._crew.leaving.pop()).task is None:
                self.controller.dismiss(worker.actor)
            else:
                self.controller.withdraw(self._runs[worker.task.spec.run_id].trial)
        queue = self._scheduler.queue
        over = [record.run_id for record in self._crew.records if record.status != "pruned"]
        while queue.given_up:
            over.append(queue.given_up.popleft())
        for run_id in over:
            if run_id in self._runs and run_id not in queue.running:
                self._end(run_id)

    def _end(self, run_id: str) -> None:
        trial, queue = self._runs.pop(run_id).trial, self._scheduler.queue
        record = None if run_id in queue.running else queue.records.get(run_id)
        ending = {"status": record.status, "reason": record.reason} if record else {"status": "interrupted"}
        self.controller.end(trial, ending)

    def _wind_up(self) -> None:
        self.is_over, self.resumed = True, None
        self._new.clear()
        if hasattr(self, "controller"):
            self.controller.kill_actors()
        for run_id in list(self._runs):
            self._end(run_id)

    def _place(self, run: _Run) -> None:
        if self._crew.placement.workers == 1:
            run.trial.update_resources({"cpu": self._crew.placement.cpus, "gpu": run.worker.gpus})
        else:  # A trial that only drives a Train job takes no CPU, so it can never starve that job's workers.
            run.trial.update_resources({"cpu": 0, f"node:{ray.util.get_node_ip_address()}": 0.001})

    def _record_of_lost(self, run: _Run) -> RunRecord | None:
        """None if the run is to be tried again."""
        assert run.worker.task is not None
        spec = run.worker.task.spec
        if run.actor_id is None:
            if not run.worker.has_started:
                self._crew.count_false_start(run.worker, last_error(run.trial))
            return None
        stored = self._folder.whole_run(spec.run_id)
        if stored is not None and stored.status == "done":  # Only the word of it was lost.
            return stored
        if not self._crew.is_last_death(spec.run_id):
            return None
        reason = f"its worker died {TRIES} times, as it does when memory runs out: {last_error(run.trial)}"
        record, known = spec.record("failed", reason=reason), error_text(run.trial) + end_of_log(run.actor_id)
        self._folder.write_run(record, {TRACEBACK: known.encode(errors="replace")})
        return record

    def _say(self, what: str, details: str | None) -> None:
        if what not in self._said:
            self._said.add(what)
            self._warn(f"{what}: {details}" if details else what)
