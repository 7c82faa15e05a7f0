"""One task in this process. Unlike the rest of `study`, this imports torch."""

from collections.abc import Callable

import torch

from ktray.data.dataset import Dataset
from ktray.results.folder import ResultFolder
from ktray.results.schema import Epoch, RunRecord
from ktray.study.ledger import Task
from ktray.training.run import execute
from ktray.training.team import Team


def execute_task(
    task: Task,
    dataset: Dataset,
    folder: ResultFolder,
    cpus: float,
    may_use_gpu: bool,
    on_epoch: Callable[[Epoch], None] | None = None,
) -> RunRecord:
    team, threads = Team.alone() if may_use_gpu else Team(torch.device("cpu")), max(1, int(cpus))
    try:
        return execute(
            task.spec,
            dataset,
            folder,
            until_epoch=task.until_epoch,
            threads=threads,
            team=team,
            on_epoch=on_epoch,
        )
    finally:
        torch.cuda.empty_cache()  # Other runs share the GPU.
