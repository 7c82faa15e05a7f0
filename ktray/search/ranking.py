"""Which configuration is best, and the summary table that says so."""

import operator
import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import pyarrow as pa

from ktray.results.schema import Configuration, RunRecord, Scores, Study
from ktray.results.scores import budget, oriented, scored_answers
from ktray.results.tables import distinct_configurations, run_row, settings_table

AVERAGED = [*Scores.model_fields, "epochs", "seconds"]


def summary_rows(study: Study, records: Mapping[str, RunRecord]) -> list[dict[str, Any]]:
    rows = [row for c in _with_usable_reruns(study, records) if (row := _summary_row(c, records))]
    _rank(rows, study.objectives)
    if any(row["confirmed"] for row in rows):
        _mark_fronts_by_stage(rows, study, records)
    rows.sort(key=lambda row: (row["rank"] is None, str(scored_answers(row)), row["rank"] or 0))
    return rows


def summary_table(study: Study, records: Mapping[str, RunRecord]) -> pa.Table:
    before = {"rank": pa.int64()} | dict.fromkeys(["config_id", "status", "variant", "data"], pa.string())
    after = {f"{name}_{kind}": pa.float64() for name in AVERAGED for kind in ("mean", "std")}
    return settings_table(
        summary_rows(study, records),
        before,
        {"runs": pa.int64(), "parameters": pa.int64()}
        | after
        | {"pareto": pa.bool_(), "confirmed": pa.bool_()},
    )


def _with_usable_reruns(study: Study, records: Mapping[str, RunRecord]) -> Iterator[Configuration]:
    """The confirmed rank first, so reruns count only once none is missing and each model has some."""
    is_confirmed: dict[tuple, bool] = {}  # by scored answers and model
    unsettled, answers = set(), {}
    for own in distinct_configurations(study):
        ended = [records[run_id] for run_id in (*own.run_ids, *own.confirm_run_ids) if run_id in records]
        if own.confirm_run_ids and ended:
            task = answers[own.config_id] = scored_answers(run_row(ended[0]))
            statuses = {records[run].status if run in records else None for run in own.confirm_run_ids}
            unsettled |= {task} if None in statuses else set()
            search = task, ended[0].settings["model.type"]
            is_confirmed[search] = is_confirmed.get(search, False) or statuses == {"done"}
    unsettled |= {task for (task, _), confirmed in is_confirmed.items() if not confirmed}
    for own in distinct_configurations(study):
        yield (
            own.model_copy(update={"confirm_run_ids": []}) if answers.get(own.config_id) in unsettled else own
        )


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
    run_rows = [run_row(run) for run in runs]
    row["parameters"] = runs[0].parameters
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
        return tuple(oriented(name, row[f"{name}_mean"]) for name in objectives)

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
    before_reruns = (c.model_copy(update={"confirm_run_ids": []}) for c in distinct_configurations(study))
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
