"""The four tables of a result folder, which are always rebuilt from its run records."""

import json
import math
import operator
import statistics
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, get_args

import pyarrow as pa

from ktray.results.folder import SKILLS, ResultFolder, run_path
from ktray.results.schema import Configuration, Epoch, Record, RunRecord, Scores, Study

RUNS, SUMMARY, EPOCHS = "runs.parquet", "summary.parquet", "epochs.parquet"
SKILLS_SCHEMA = pa.schema(
    {
        "run_id": pa.string(),
        "config_id": pa.string(),
        "skill": pa.string(),
        "label": pa.string(),
        "n_test": pa.int64(),
        "test_auc": pa.float64(),
        "rises": pa.bool_(),
        "ndcg": pa.float64(),
        "probe": pa.list_(pa.float32()),  # the probabilities y_0 .. y_T
    }
)
LOWER_IS_BETTER = {"valid_log_loss", "test_log_loss", "test_rmse", "inversion_rate"}
# A cold start's share of the data, and each key's value for all of it. The validation set shrinks with it.
BUDGET = {"cold_start.learners": None, "cold_start.fraction": 1.0}
AVERAGED = [*Scores.model_fields, "epochs", "seconds"]


def read_records(folder: ResultFolder, study: Study) -> dict[str, RunRecord]:
    """The study's runs that have ended, by run_id. Runs left by other settings or data are not among them."""
    stored = set(folder.storage.names("runs"))
    records = (folder.run(run_id) for run_id in study.run_ids if run_id in stored)
    names = {data.checksum: data.name for data in study.data}
    return {r.run_id: renamed(r, names.get(r.data_checksum, r.data)) for r in records if r is not None}


def renamed(record: RunRecord, data: str) -> RunRecord:
    """A run is still good after its data file is renamed, and is then listed under the new name."""
    return record if record.data == data else record.model_copy(update={"data": data})


def write_tables(folder: ResultFolder, study: Study, records: Mapping[str, RunRecord]) -> None:
    folder.write_table(RUNS, runs_table(study, records))
    folder.write_table(SUMMARY, summary_table(study, records))
    folder.write_table(EPOCHS, epochs_table(records.values()))
    folder.write_table(SKILLS, skills_table(folder, records.values()))


def runs_table(study: Study, records: Mapping[str, RunRecord]) -> pa.Table:
    rows = [
        {"variant": c.variant, "stage": stage} | _run_row(records[run_id])
        for c in _distinct(study)
        for stage, run_ids in (("search", c.run_ids), ("confirm", c.confirm_run_ids))
        for run_id in run_ids
        if run_id in records
    ]
    text = dict.fromkeys(["run_id", "config_id", "status", "reason", "variant", "stage", "data"], pa.string())
    before = text | {"fold": pa.int64(), "seed": pa.int64()}
    after = _types(Scores) | {"epochs": pa.int64(), "best_epoch": pa.int64(), "seconds": pa.float64()}
    return _table(rows, before, after)


def summary_table(study: Study, records: Mapping[str, RunRecord]) -> pa.Table:
    rows = [row for c in _distinct(study) if (row := _summary_row(c, records))]
    _rank(rows, study.objectives)
    if any(row["confirmed"] for row in rows):
        _mark_fronts_by_stage(rows, study, records)
    rows.sort(key=lambda row: (row["rank"] is None, str(scored_answers(row)), row["rank"] or 0))
    before = {"rank": pa.int64()} | dict.fromkeys(["config_id", "status", "variant", "data"], pa.string())
    after = {f"{name}_{kind}": pa.float64() for name in AVERAGED for kind in ("mean", "std")}
    return _table(
        rows, before, {"runs": pa.int64()} | after | {"pareto": pa.bool_(), "confirmed": pa.bool_()}
    )


def epochs_table(records: Iterable[RunRecord]) -> pa.Table:
    rows = [
        {"run_id": record.run_id, "config_id": record.config_id} | dict(epoch)
        for record in records
        for epoch in record.curve
    ]
    return _table(rows, {"run_id": pa.string(), "config_id": pa.string()}, _types(Epoch))


def skills_table(folder: ResultFolder, records: Iterable[RunRecord]) -> pa.Table:
    paths = [run_path(record.run_id, SKILLS) for record in records if record.status == "done"]
    # A small table takes many times the memory of its rows, so they are joined a few at a time.
    batches = (paths[start : start + 50] for start in range(0, len(paths), 50))
    parts = [pa.concat_tables(map(folder.table, batch)).combine_chunks() for batch in batches]
    return pa.concat_tables(parts) if parts else SKILLS_SCHEMA.empty_table()


def _distinct(study: Study) -> Iterable[Configuration]:
    """A variant may be listed once for each baseline, or be a grid point as well."""
    first: dict[str, Configuration] = {}
    for configuration in study.configurations:
        first.setdefault(configuration.config_id, configuration)
    return first.values()


def _run_row(record: RunRecord) -> dict[str, Any]:
    names = ("run_id", "config_id", "status", "reason", "data", "fold", "seed", "best_epoch", "seconds")
    own = {name: getattr(record, name) for name in names}
    return own | record.settings | dict(record.scores) | {"epochs": len(record.curve)}


def _summary_row(configuration: Configuration, records: Mapping[str, RunRecord]) -> dict[str, Any] | None:
    """A confirmed configuration is described by its reruns, which had no part in choosing it."""
    reruns = [records.get(run_id) for run_id in configuration.confirm_run_ids]
    confirmed = bool(reruns) and all(run is not None and run.status == "done" for run in reruns)
    run_ids = configuration.confirm_run_ids if confirmed else configuration.run_ids
    runs = [records[run_id] for run_id in run_ids if run_id in records]
    if not runs:
        return None
    statuses = {run.status for run in runs} | ({"partial"} if len(runs) < len(run_ids) else set())
    status = next(status for status in ("failed", "pruned", "partial", "done") if status in statuses)
    row: dict[str, Any] = {"config_id": configuration.config_id, "variant": configuration.variant}
    row |= {"rank": None, "status": status, "data": runs[0].data, "runs": len(runs), "confirmed": confirmed}
    run_rows = [_run_row(run) for run in runs]
    for name in AVERAGED:
        values = [run[name] for run in run_rows if run[name] is not None]
        row[f"{name}_mean"] = statistics.fmean(values) if values else None
        row[f"{name}_std"] = statistics.stdev(values) if len(values) > 1 else None
    return row | runs[0].settings


def _rank(rows: list[dict[str, Any]], objectives: Sequence[str]) -> None:
    """Rank finished configurations, each among those that were scored on the same answers.

    Of several cold-start budgets only the largest is ranked: a few learners may just be easy to predict.
    """

    def merit(row: dict[str, Any]) -> tuple[float, ...]:
        return tuple(row[f"{name}_mean"] * (-1 if name in LOWER_IS_BETTER else 1) for name in objectives)

    groups: dict[tuple, list[dict[str, Any]]] = {}
    for row in rows:
        groups.setdefault(scored_answers(row), []).append(row)
    for members in groups.values():
        largest = max(map(budget, members))
        done = [row for row in members if row["status"] == "done" and budget(row) == largest]
        group = [row for row in done if all(row[f"{name}_mean"] is not None for name in objectives)]
        front = pareto_front(map(merit, group))
        for rank, row in enumerate(sorted(group, key=lambda r: (r["confirmed"], merit(r)), reverse=True), 1):
            row["rank"], row["pareto"] = rank, merit(row) in front


def _mark_fronts_by_stage(rows: list[dict[str, Any]], study: Study, records: Mapping[str, RunRecord]) -> None:
    """Reruns cover other folds than the search, so each stage's scores are only set against their like."""
    before_reruns = (c.model_copy(update={"confirm_run_ids": []}) for c in _distinct(study))
    searched = [row for c in before_reruns if (row := _summary_row(c, records))]
    confirmed = [dict(row) for row in rows if row["confirmed"]]
    on_front: dict[str, bool | None] = {}
    for stage in (searched, confirmed):
        _rank(stage, study.objectives)
        on_front |= {row["config_id"]: row.get("pareto") for row in stage}
    for row in rows:
        row["pareto"] = on_front[row["config_id"]]


def pareto_front(merits: Iterable[tuple[float, ...]]) -> set[tuple[float, ...]]:
    """Those that no other matches on every objective and beats on one. Higher is better."""
    front: set[tuple[float, ...]] = set()
    for own in sorted(set(merits), reverse=True):  # Whatever dominates one comes before it.
        if not any(all(map(operator.ge, other, own)) for other in front):
            front.add(own)
    return front


def scored_answers(row: Mapping[str, Any]) -> tuple:
    """Rows whose keys differ were scored on different things, and must not be compared."""
    return tuple(row.get(name) for name in ("data", "target", "mastery_threshold", "cold_start.skill"))


def budget(row: Mapping[str, Any]) -> tuple[float, ...]:
    """Rows whose budgets differ were validated on different answers."""
    return tuple(math.inf if row.get(name) is None else row[name] for name in BUDGET)


def _types(record: type[Record]) -> dict[str, pa.DataType]:
    whole = {
        n
        for n, field in record.model_fields.items()
        if int in (field.annotation, *get_args(field.annotation))
    }
    return {name: pa.int64() if name in whole else pa.float64() for name in record.model_fields}


def _table(
    rows: list[dict[str, Any]], before: dict[str, pa.DataType], after: dict[str, pa.DataType]
) -> pa.Table:
    """Fixed columns around one for each setting, so that an empty table has its schema too."""
    settings = sorted({name for row in rows for name in row} - {*before, *after})
    types = before | dict.fromkeys(settings) | after
    return pa.table({name: _column([row.get(name) for row in rows], kind) for name, kind in types.items()})


def _column(values: list[Any], kind: pa.DataType | None) -> pa.Array:
    kinds = {float if type(value) is int else type(value) for value in values if value is not None}
    if len(kinds) > 1:  # A setting that is a number in some runs and a word in others.
        values = [v if v is None or isinstance(v, str) else json.dumps(v) for v in values]
    return pa.array(values, kind)
