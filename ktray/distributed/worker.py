"""The Tune trainable. Each of its steps is one task, which the driver assigns between steps."""

import time
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import ray
from ray import tune

from ktray.data.dataset import Dataset
from ktray.distributed.placement import Placement
from ktray.errors import StorageError
from ktray.results.folder import ResultFolder
from ktray.results.schema import RunRecord
from ktray.study.ledger import Task

NAP_SECONDS = 0.1


@dataclass(frozen=True)
class Assignment:
    task: Task
    dataset: ray.ObjectRef
    folder: ResultFolder
    placement: Placement


class Worker(tune.Trainable):
    def setup(self, config: dict[str, Any]) -> None:
        self._assignment: Assignment | None = None
        self._is_dismissed = False
        self._dataset: tuple[str, Dataset] | None = None  # the latest, with its checksum
        import_module("ktray.study.local")  # before it takes a task that a ready worker could be running

    def assign(self, assignment: Assignment) -> None:
        self._assignment = assignment

    def dismiss(self) -> None:
        self._is_dismissed = True

    def step(self) -> dict[str, Any]:
        assignment, self._assignment = self._assignment, None
        if assignment is None:
            time.sleep(0 if self._is_dismissed else NAP_SECONDS)
            return {"done": self._is_dismissed}
        try:
            return {"record": self._execute(assignment).model_dump_json()}
        except StorageError as error:
            return {"storage_error": str(error)}

    def _execute(self, assignment: Assignment) -> RunRecord:
        """Its imports bring in torch, which the driver does without."""
        spec, until, placement = assignment.task.spec, assignment.task.until_epoch, assignment.placement
        if placement.workers > 1:
            from ktray.distributed.train_job import execute_on_workers

            return execute_on_workers(
                spec,
                assignment.dataset,
                assignment.folder,
                until_epoch=until,
                workers=placement.workers,
                cpus=placement.cpus,
                gpus=placement.gpus,
            )
        if self._dataset is None or self._dataset[0] != spec.data_checksum:
            self._dataset = spec.data_checksum, ray.get(assignment.dataset)
        from ktray.study.local import execute_task

        return execute_task(
            assignment.task, self._dataset[1], assignment.folder, placement.cpus, placement.gpus > 0
        )
