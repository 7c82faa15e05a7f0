"""One run from start to stored result. `ktray train`, Tune and Train all go through `run_steps`."""

import math
import platform
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import torch

import ktray
from ktray.config.spec import RESULTS_VERSION, RunSpec
from ktray.data.dataset import Dataset
from ktray.errors import KtrayError, StorageError
from ktray.models.user_code import Code
from ktray.process_group import ProcessGroup
from ktray.results.folder import CHECKPOINT, TRACEBACK, ResultFolder, run_path
from ktray.results.schema import Epoch, RunRecord, Scores, Status
from ktray.training.checkpoint import dump_checkpoint, restore_checkpoint
from ktray.training.ending import Cause, Ending
from ktray.training.lanes import LANES
from ktray.training.leaks import Leaks, check_trained, check_untrained
from ktray.training.outcome import score_run, validation_scores
from ktray.training.shared_pretraining import LatestPretraining
from ktray.training.trainer import Diverged, Trainer

CHECKPOINT_SECONDS = 20.0
# cuBLAS, cuDNN and the driver allocate outside torch, and raise a plain RuntimeError.
FULL_GPU = ("CUDA error: out of memory", "_STATUS_ALLOC_FAILED")

OnPart = Callable[[Epoch, int, int], None]  # the epoch so far, its parts that are done, and all its parts


def execute(spec: RunSpec, dataset: Dataset, folder: ResultFolder, **options: Any) -> RunRecord:
    """`run_steps`, without a pause."""
    return next(
        step for step in run_steps(spec, dataset, folder, **options) if isinstance(step, Ending)
    ).record


def run_steps(
    spec: RunSpec,
    dataset: Dataset,
    folder: ResultFolder,
    *,
    until_epoch: int | None = None,
    threads: int = 1,
    group: ProcessGroup | None = None,
    beside_gpus: bool = False,
    on_epoch: Callable[[Epoch], None] | None = None,
    on_part: OnPart | None = None,
    checkpoint_seconds: float = CHECKPOINT_SECONDS,
    pretraining: LatestPretraining | None = None,
) -> Iterator[list[Epoch] | Ending]:
    """Train from the run's last checkpoint, if it has one, and store the result.

    It yields the learning curve so far before each epoch on real data, or part of one, and the `Ending` last.
    A run that isn't over by `until_epoch` is stored as `pruned`, with a checkpoint: call again to go on.
    One that diverges, runs out of memory or raises is stored as `failed`.
    With `beside_gpus`, other runs of its sweep may get a GPU, so `precision: auto` is float32 as it is there.
    """
    group, cause = group or ProcessGroup.alone(), None
    threads, group = share_cores(threads, group, spec, dataset)
    try:
        with torch_set_up(threads):
            job = _Job(spec, dataset, folder, group, beside_gpus, pretraining or LatestPretraining())
            yield from job.train(until_epoch or math.inf, on_epoch, on_part, checkpoint_seconds)
            record, files = job.result()
    except StorageError:
        raise
    except (Exception, SystemExit) as error:
        if _ends_the_worker(error):
            raise
        # These befall all members. Any other error may be a lost member, and the group is tried again.
        if group.size > 1 and not isinstance(error, Diverged | Leaks):
            raise
        record = spec.record("failed", reason=failure_reason(error, spec.config.model_code))
        files, cause = {TRACEBACK: traceback.format_exc().encode(errors="backslashreplace")}, _cause(error)
    if group.leads:
        folder.write_run(record, files)
    yield Ending(record, cause)


def failure_reason(error: BaseException, code: Code | None = None) -> str:
    text = (str(error).strip().splitlines() or [""])[0]
    if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in text:
        return f"out of memory: {text}"
    if isinstance(error, Diverged | Leaks | KtrayError):
        return text
    return f"{type(error).__name__}: {text}" if code is None else str(code.explain(error)).splitlines()[0]


def _cause(error: BaseException) -> Cause:
    if isinstance(error, torch.OutOfMemoryError) or any(sign in str(error) for sign in FULL_GPU):
        return "gpu memory"
    return "run" if isinstance(error, Diverged | Leaks | KtrayError) else "unknown"


def _ends_the_worker(error: BaseException) -> bool:
    """Ray turns SIGTERM into a `SystemExit`, which is no fault of the run."""
    frames = (frame for frame, _ in traceback.walk_tb(error.__traceback__))
    return isinstance(error, SystemExit) and any(
        frame.f_globals.get("__package__") == "ray._private" for frame in frames
    )


class _Job:
    def __init__(
        self,
        spec: RunSpec,
        dataset: Dataset,
        folder: ResultFolder,
        group: ProcessGroup,
        beside_gpus: bool,
        pretraining: LatestPretraining,
    ) -> None:
        self.spec, self.dataset, self.folder, self.group = spec, dataset, folder, group
        self._counted, self._pretraining = time.perf_counter(), pretraining
        self.trainer = Trainer(spec, dataset, group)
        if beside_gpus and self.trainer.settings.train.precision == "auto":
            self.trainer.updater.in_bfloat16 = False
        checkpoint = folder.storage.read(run_path(spec.run_id, CHECKPOINT))
        if checkpoint is not None:
            restore_checkpoint(self.trainer, checkpoint)
        device = torch.cuda.get_device_name(group.device) if group.device.type == "cuda" else "cpu"
        if device not in self.trainer.progress.devices:
            self.trainer.progress.devices.append(device)
        if not self.trainer.progress.steps:
            check_untrained(self.trainer)
        pretraining.lend(self.trainer)

    def train(
        self,
        until: float,
        on_epoch: Callable[[Epoch], None] | None,
        on_part: OnPart | None,
        checkpoint_seconds: float,
    ) -> Iterator[list[Epoch]]:
        trainer, saved = self.trainer, time.perf_counter()
        while (phase := trainer.next_phase) and not (phase == "train" and trainer.epochs >= until):
            if self.group.leads and time.perf_counter() - saved >= checkpoint_seconds:
                self.folder.storage.write(run_path(self.spec.run_id, CHECKPOINT), self._checkpoint())
                saved = time.perf_counter()
            if phase == "train":
                yield trainer.progress.curve
            if (check := trainer.advance()) is not None:
                if on_part:
                    on_part(check, len(trainer.progress.part_losses), trainer.parts)
            elif phase == "pretrain":
                self._pretraining.keep(trainer)
            elif on_epoch:
                on_epoch(trainer.progress.curve[-1])

    def result(self) -> tuple[RunRecord, dict[str, bytes]]:
        if self.trainer.next_phase:
            scores = Scores.model_validate(validation_scores(self.trainer))
            return self._record("pruned", scores=scores), {CHECKPOINT: self._checkpoint()}
        started = time.perf_counter()
        check_trained(self.trainer)
        outcome = score_run(self.trainer, self.dataset)
        seconds = time.perf_counter() - started
        record = self._record("done", scores=outcome.scores, reason=outcome.reason, scoring_seconds=seconds)
        return record, outcome.files

    def _checkpoint(self) -> bytes:
        self._count_time()
        return dump_checkpoint(self.trainer)

    def _count_time(self) -> None:
        now = time.perf_counter()
        self.trainer.progress.seconds += now - self._counted
        self._counted = now

    def _record(self, status: Status, **fields: object) -> RunRecord:
        self._count_time()
        progress, updater = self.trainer.progress, self.trainer.updater
        return self.spec.record(
            status,
            versions={
                "ktray": ktray.__version__,
                "results": str(RESULTS_VERSION),
                "python": platform.python_version(),
                "torch": torch.__version__,
                "numpy": np.__version__,
            },
            device=" + ".join(progress.devices),
            precision="bfloat16" if updater.in_bfloat16 else "float32",
            parameters=sum(weight.numel() for weight in updater.weights),
            hosts=self.group.hosts(),
            curve=progress.curve,
            best_epoch=progress.best_epoch,
            seconds=progress.seconds,
            pretrain_seconds=progress.pretrain_seconds,
            **fields,
        )


def share_cores(cpus: int, group: ProcessGroup, spec: RunSpec, dataset: Dataset) -> tuple[int, ProcessGroup]:
    """torch's threads, and the group with its cores. On a large log, these go to lanes and parts first.

    A user's model may keep state, and a group's exchanges must come in order, so those stay on one thread.
    """
    is_safe = spec.config.model_code is None and group.size == 1 and group.device.type == "cpu"
    cores = min(max(cpus, group.cores), LANES) if is_safe and dataset.is_large else 1
    return max(1, cpus // cores), replace(group, cores=cores)


@contextmanager
def torch_set_up(threads: int) -> Iterator[None]:
    """A fixed number of threads gives the same numbers everywhere. The caller's settings come back after."""
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    torch.set_flush_denormal(True)  # Adam's moments for rare skills decay into slow denormal numbers.
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            yield
    finally:
        torch.set_flush_denormal(False)
        torch.set_num_threads(before)
