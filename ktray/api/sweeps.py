"""`sweep` and `train`."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ktray.api.results import Results
from ktray.data.load import FRAME_NAME
from ktray.errors import KtrayError, StorageError, UserError
from ktray.results.folder import ResultFolder
from ktray.results.lock import lock_folder
from ktray.results.predictions import write_histories
from ktray.results.schema import RunRecord
from ktray.search.earlier import keep_earlier
from ktray.search.lookahead import too_blind, too_narrow, widened, with_lookahead
from ktray.search.progress import Listener, Tracker
from ktray.search.recorder import Recorder, stored_runs
from ktray.search.scheduler import Scheduler
from ktray.space.plan import Plan
from ktray.space.space import load_space

if TYPE_CHECKING:
    import pandas as pd
    from ray.tune import Callback

    from ktray.distributed.sweep import Connection

SpaceLike = str | Path | Mapping[str, Any]

Execute = Callable[[Scheduler, ResultFolder, Callable[[list[RunRecord]], None]], None]


def sweep(
    space: SpaceLike,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
    address: str | None = None,
    callbacks: "Iterable[Callback] | None" = None,
) -> Results:
    """Run a search space, given as a file, the name of a shipped one, or a dict.

    `data` is a catalog name, a file or a data frame. `overrides` are dotted keys, as for `--set`. Runs that
    `out` holds already are kept. A run that fails is a `failed` row, and raises nothing.
    `callbacks` are Ray Tune's, and see each run as a trial.
    """
    return run_plan(prepare(space, data=data, overrides=overrides), out, address=address, callbacks=callbacks)


def train(
    space: SpaceLike | None = None,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    out: str | Path | None = None,
) -> Results:
    """One run in this process, without Ray: the space's first grid point, fold and seed."""
    return train_plan(prepare(space, data=data, overrides=overrides, single_run=True), out)


def prepare(
    space: SpaceLike | None,
    *,
    data: "str | Path | pd.DataFrame | None" = None,
    overrides: Mapping[str, Any] | None = None,
    single_run: bool = False,
) -> Plan:
    """Check the whole space and read its data and files. Nothing is written."""
    is_frame = data is not None and not isinstance(data, str | os.PathLike)
    if is_frame and not hasattr(data, "columns"):
        raise UserError(f"data should be a catalog name, a file or a data frame, not a {type(data).__name__}")
    name = FRAME_NAME if is_frame else None if data is None else str(data)
    loaded = load_space({} if space is None else space, name, overrides)
    if single_run:
        from_file = not isinstance(space, Mapping | None)
        loaded = replace(loaded.single_run(), name=f"{loaded.name}-train" if from_file else "train")
    plan = Plan(loaded, data if is_frame else None)
    if single_run:  # so that by default no model takes the place of another
        plan.name += f"-{plan.grid[0].specs[0].run_id[:6]}"
    return plan


def location_of(plan: Plan, out: str | Path | None) -> str | Path:
    if out == "":
        raise UserError("--out is empty; name a folder, or leave it out")
    return Path("results", plan.name) if out is None else out


def run_plan(
    plan: Plan,
    out: str | Path | None = None,
    *,
    address: str | None = None,
    listener: Listener | None = None,
    callbacks: "Iterable[Callback] | None" = None,
) -> Results:
    heard = listener or Listener()
    for name in plan.space.options.track:
        if find_spec(name) is None:
            raise UserError(f"track: {name} is not installed; run: pip install 'ktray[{name}]'")
    own = [] if callbacks is None else import_module("ktray.distributed.callbacks").checked(callbacks)

    @cache
    def connection() -> "Connection":
        """A sweep that has nothing left to train never imports Ray."""
        from ktray.distributed.sweep import connected

        return stack.enter_context(connected(plan, address))

    def on_ray(
        scheduler: Scheduler, folder: ResultFolder, on_step: Callable[[list[RunRecord]], None]
    ) -> None:
        with stack:  # The tables and the report don't need Ray.
            if advice := too_narrow(scheduler.plan, connection().width):
                heard.note(advice)
            connection().run(scheduler, folder, own, on_step, heard.warn)

    with ExitStack() as stack:
        return _carry_out(plan, out, heard, on_ray, lambda: connection().width)


def train_plan(plan: Plan, out: str | Path | None = None, *, listener: Listener | None = None) -> Results:
    heard = listener or Listener()

    def here(scheduler: Scheduler, folder: ResultFolder, on_step: Callable[[list[RunRecord]], None]) -> None:
        from ktray.search.local import execute_task

        while (task := scheduler.next_task()) is not None:
            dataset, resources = plan.datasets[task.spec.data_key], plan.space.options.resources
            record = execute_task(task, dataset, folder, resources, heard)
            scheduler.finish(record)
            on_step([record])

    return _carry_out(plan, out, heard, here, lambda: 1)


def _carry_out(
    plan: Plan, out: str | Path | None, listener: Listener, execute: Execute, width: Callable[[], int]
) -> Results:
    """`width` says how many runs fit at once."""
    for dataset in plan.datasets.values():
        for warning in plan.warnings(dataset):
            listener.warn(warning)
    with lock_folder(location_of(plan, out)) as folder:
        scheduler = Scheduler(with_lookahead(plan, folder, width), stored_runs(folder))
        if choice := widened(plan, scheduler.plan):
            listener.note(choice)
        if advice := too_blind(plan, scheduler.plan):
            listener.warn(advice)
        if place := keep_earlier(folder, scheduler.study()):
            listener.note(
                f"The folder held other runs. They stay, and their tables and report are in {place}"
            )
        recorder, tracker = Recorder(folder, scheduler), Tracker(scheduler)
        unwritten = {dataset.checksum: dataset for dataset in plan.datasets.values()}

        def keep_histories() -> None:
            """For a large log they take seconds, which can wait until there is a run to slice."""
            while unwritten and scheduler.queue.records:
                write_histories(folder.storage, unwritten.popitem()[1])

        def on_step(records: list[RunRecord]) -> None:
            keep_histories()
            for record in records:
                recorder.add(record)
                tracker.add(record)
            recorder.keep_current()
            listener.progress(tracker.progress())

        with _closing(recorder):
            on_step([])
            if not scheduler.is_finished:
                execute(scheduler, folder, on_step)
            keep_histories()
        if scheduler.out_of_time:
            listener.note("The time budget ran out. The same command goes on from here, with a new budget.")
        from ktray.reporting.publish import publish  # not before the space is checked, which must be quick

        publish(folder)
        return Results(folder)


@contextmanager
def _closing(recorder: Recorder) -> Iterator[None]:
    """However a sweep ends, its tables describe what has finished."""
    try:
        yield
    except BaseException as error:
        with suppress(KtrayError):  # The first error is the one to tell.
            recorder.close()
        if isinstance(error, StorageError):
            raise StorageError(
                f"{error}. Finished runs are kept; mend that, and run the same command again"
            ) from error
        raise
    recorder.close()
