"""A sweep's Tune trainable. A step is an epoch, and one actor serves trial after trial."""

import gc
from collections.abc import Iterator
from importlib import import_module
from typing import Any, NamedTuple

import ray
from ray import tune
from ray.tune.result import TRAINING_ITERATION

from ktray.data.dataset import Dataset
from ktray.distributed.placement import Placement
from ktray.errors import StorageError
from ktray.memory import keep_for_reuse
from ktray.results.folder import ResultFolder
from ktray.results.schema import Epoch
from ktray.search.run_queue import Task
from ktray.training.ending import Ending
from ktray.training.shared_pretraining import LatestPretraining

OUTCOME = "ktray"  # in a task's last result; it is taken out before any of the user's callbacks sees that


class Order(NamedTuple):
    """What a trial's config can't hold: the user's files, the data, and how far to train this time."""

    task: Task
    dataset: ray.ObjectRef
    folder: ResultFolder
    placement: Placement
    reported: int  # epochs that this trial has reported before


class Outcome(NamedTuple):
    ending: Ending
    gpu_fault: str | None = None  # why it trained on the CPU instead
    is_spent: bool = False  # its GPU has stopped working


def _epoch_result(epoch: Epoch) -> dict[str, Any]:
    """A score that is undefined is left out, since Tune and its loggers expect numbers."""
    return epoch.model_dump(exclude_none=True) | {TRAINING_ITERATION: epoch.epoch}


class RunTrainable(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._dataset: tuple[str, Dataset] | None = None  # the latest, with its key
        self._pretraining = LatestPretraining()
        import_module("ktray.training.run")  # It brings in torch, which the driver does without.
        from ktray.process_group import gpu_fault

        self._gpu_fault = gpu_fault() if ray.get_gpu_ids() else None
        keep_for_reuse()
        gc.freeze()  # torch's million objects would be searched for cycles again and again.

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        return True

    def assign(self, order: Order) -> None:
        self._results = self._carry_out(order)

    def step(self) -> dict[str, Any]:
        try:
            return next(self._results)
        except StorageError as error:
            return {OUTCOME: error}

    def _carry_out(self, order: Order) -> Iterator[dict[str, Any]]:
        """One result for each epoch. The last also says how the task ended."""
        reported = order.reported
        for step in self._steps(order):
            curve = step if isinstance(step, list) else step.ending.record.curve
            results = [_epoch_result(epoch) for epoch in curve[reported:]]
            reported += len(results)
            if isinstance(step, Outcome):
                results = results or [{TRAINING_ITERATION: max(reported, 1)}]
                results[-1][OUTCOME] = step
            yield from results

    def _steps(self, order: Order) -> Iterator[list[Epoch] | Outcome]:
        import torch

        from ktray.process_group import ProcessGroup, gpu_fault
        from ktray.training.run import run_steps

        spec, until = order.task.spec, order.task.until_epoch
        workers, cpus, gpus = order.placement.workers, order.placement.cpus, order.placement.gpus
        if workers > 1:
            from ktray.distributed.train_job import execute_on_workers

            record = execute_on_workers(
                spec, order.dataset, order.folder, until_epoch=until, workers=workers, cpus=cpus, gpus=gpus
            )
            fault = "one of a run's workers can't run a kernel" if gpus and record.device == "cpu" else None
            # The job has had its own tries, on whichever machines Ray chose.
            yield Outcome(Ending(record, "run" if record.status == "failed" else None), fault)
            return
        if self._dataset is None or self._dataset[0] != spec.data_key:
            self._dataset = spec.data_key, ray.get(order.dataset)
        on_gpu = gpus > 0 and self._gpu_fault is None
        group = ProcessGroup(torch.device("cuda" if on_gpu else "cpu"))
        for step in run_steps(
            spec,
            self._dataset[1],
            order.folder,
            until_epoch=until,
            threads=max(1, int(cpus)),
            group=group,
            beside_gpus=gpus > 0 or order.placement.spills,
            pretraining=self._pretraining,
        ):
            if not isinstance(step, Ending):
                yield step
        assert isinstance(step, Ending)
        is_spent = on_gpu and step.cause == "unknown" and gpu_fault() is not None
        if on_gpu and not is_spent:
            torch.cuda.empty_cache()  # Other runs share the GPU.
        yield Outcome(step, self._gpu_fault, is_spent)
