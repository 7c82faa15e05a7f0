"""Keeps a result folder's index and tables in step with a scheduler."""

import time
from collections.abc import Callable, Mapping

import pyarrow as pa

from ktray.config.spec import RunSpec
from ktray.results.folder import EPOCHS, REPORT, RUNS, SKILLS, SUMMARY, TABLES, ResultFolder, run_faults
from ktray.results.schema import RunRecord, Study
from ktray.results.tables import epochs_table, renamed, runs_table, skills_table
from ktray.search.best import write_best
from ktray.search.earlier import settle_copies
from ktray.search.ensemble import with_ensembles
from ktray.search.ranking import summary_table
from ktray.search.refresh import refresh_run
from ktray.search.run_queue import Lookup
from ktray.search.scheduler import Scheduler

TABLE_SECONDS = 10.0
TIME_SHARE = 0.01


def stored_runs(folder: ResultFolder) -> Lookup:
    """A damaged run counts as not run, so the sweep does it again."""
    ahead = folder.stored_runs(folder.study().run_ids if folder.is_ktrays() else [], thorough=True)
    folder.note_damage("runs", run_faults(ahead), "a sweep that needs such a run trains it again")
    present = set(folder.storage.names("runs"))

    def lookup(spec: RunSpec) -> RunRecord | None:
        if spec.run_id not in present:
            return None
        record = (ahead.get(spec.run_id) or folder.stored_run(spec.run_id, thorough=True)).whole
        return record and renamed(record, spec.data)

    return lookup


class _Paced:
    """A file takes longer to rewrite as the sweep grows, so it is done more rarely: the cost stays flat."""

    def __init__(self, write: Callable[[], None], least_pause: float) -> None:
        self._write, self._least_pause = write, least_pause
        self._due = time.monotonic() + least_pause
        self.is_stale = False

    def write_if_due(self) -> None:
        if self.is_stale and (started := time.monotonic()) >= self._due:
            self._write()
            now = time.monotonic()
            self._due, self.is_stale = now + max(self._least_pause, (now - started) / TIME_SHARE), False


class Recorder:
    def __init__(self, folder: ResultFolder, scheduler: Scheduler) -> None:
        self.folder, self.scheduler = folder, scheduler
        self._index = _Paced(self._write_index, 0.0)
        self._tables = _Paced(self._write_tables, TABLE_SECONDS)
        self._write_index()
        if set(TABLES).intersection(folder.storage.names()):  # They may describe other settings or data.
            folder.storage.delete(REPORT)
            self._write_tables()

    def add(self, record: RunRecord) -> None:
        from ktray.results.tensorboard import write_run  # slow to import, and not needed until now

        self._tables.is_stale = True
        self._index.is_stale |= self.scheduler.revision != self._revision
        write_run(
            self.folder, self.study, self.scheduler.candidates[record.config_id].configuration(), record
        )

    def keep_current(self) -> None:
        self.folder.storage.check_guard()  # The workers write too, and stop only when this raises.
        self._index.write_if_due()
        self._tables.write_if_due()

    def close(self) -> None:
        queue, is_final = self.scheduler.queue, self.scheduler.is_finished and not self.scheduler.out_of_time
        for task in list(queue.running.values()):  # It may have ended just as the sweep was stopped.
            if (record := self.folder.whole_run(task.spec.run_id)) is not None:
                queue.finish(record)
        self._write_tables()
        settle_copies(self.folder.storage, self.study, is_final)
        for candidate in self.scheduler.candidates.values():
            for spec in (
                spec for spec in (*candidate.specs, *candidate.reruns) if spec.run_id in queue.reused
            ):
                refresh_run(
                    self.folder, spec, self.scheduler.plan.datasets[spec.data_key], queue.records[spec.run_id]
                )

    def _write_index(self) -> None:
        self.study, self._revision = self.scheduler.study(), self.scheduler.revision
        self.folder.write_study(self.study)

    def _write_tables(self) -> None:
        if self.scheduler.revision != self._revision:
            self._write_index()
        tables = all_tables(self.folder, self.study, self.scheduler.queue.records)
        for name, table in tables.items():
            self.folder.write_table(name, table)
        rows = tables[SUMMARY].select(["config_id", "rank", "status", "variant"]).to_pylist()
        write_best(self.folder.storage, self.scheduler.plan, self.scheduler.candidates, rows)


def all_tables(folder: ResultFolder, study: Study, records: Mapping[str, RunRecord]) -> dict[str, pa.Table]:
    return {
        RUNS: runs_table(study, records),
        SUMMARY: with_ensembles(folder, study, summary_table(study, records)),
        EPOCHS: epochs_table(records.values()),
        SKILLS: skills_table(folder, records.values()),
    }
