"""One task in this process. Unlike the rest of `search`, this imports torch."""

from dataclasses import replace

import torch

from ktray.data.dataset import Dataset
from ktray.process_group import ProcessGroup
from ktray.results.folder import ResultFolder
from ktray.results.schema import RunRecord
from ktray.search.progress import Listener
from ktray.search.run_queue import Task
from ktray.space.options import Resources
from ktray.threads import usable_cores
from ktray.training.run import execute


def execute_task(
    task: Task, dataset: Dataset, folder: ResultFolder, resources: Resources, listener: Listener
) -> RunRecord:
    """Nothing else is running, so unless `resources.cpus` is given, it may use the cores that it finds."""
    group = ProcessGroup.alone("cpu" if resources.gpus == 0 else "auto")
    try:
        return execute(
            task.spec,
            dataset,
            folder,
            until_epoch=task.until_epoch,
            threads=max(1, int(resources.cpus)),
            group=group if "cpus" in resources.model_fields_set else replace(group, cores=usable_cores()),
            on_epoch=listener.epoch,
            on_part=listener.part,
        )
    finally:
        torch.cuda.empty_cache()  # Other runs share the GPU.
