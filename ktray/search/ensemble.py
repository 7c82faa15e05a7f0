"""Which runs a result folder predicts with, and how their mean scores on the test set."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa

from ktray.data.logs.cells import to_numpy
from ktray.errors import UserError
from ktray.evaluation.targets import mean_probability, score_at
from ktray.metrics import defined
from ktray.results.damage import Damaged
from ktray.results.folder import PREDICTIONS, ResultFolder, parse_record, run_faults, run_path
from ktray.results.model_card import CARD, ModelCard
from ktray.results.schema import Configuration, RunRecord, Study
from ktray.search.ranking import summary_rows

SCORES = ("auc", "acc", "rmse", "log_loss")
COLUMNS = {"ensemble_runs": pa.int64()} | {f"ensemble_test_{name}": pa.float64() for name in SCORES}


def members(folder: ResultFolder, configuration: Configuration, confirmed: bool) -> list[RunRecord]:
    """Its whole runs, or its reruns if it is `confirmed`.

    Of a split by time, only the latest origin's: an earlier one learnt from a part of the same attempts.
    """
    run_ids = configuration.confirm_run_ids if confirmed else configuration.run_ids
    runs = [run for run in map(folder.whole_run, run_ids) if run and run.status == "done"]
    folds = {run.fold for run in runs}
    if len(folds) > 1 and _are_by_time(folder, runs):
        return [run for run in runs if run.fold == min(folds)]
    return runs


def _are_by_time(folder: ResultFolder, runs: Iterable[RunRecord]) -> bool:
    """By the first card that can be read."""
    for path in (run_path(run.run_id, CARD) for run in runs):
        with suppress(Damaged):
            card = parse_record(folder.storage.read(path) or b"", ModelCard, path)
            return card.reading.get("split") == "time"
    return False


def best_runs(folder: ResultFolder) -> list[RunRecord]:
    """The members of the configuration that ranks first. If all are damaged, those of the next."""
    study, location = folder.study(), folder.storage.location
    stored = folder.stored_runs(study.run_ids)
    folder.note_damage("runs", run_faults(stored), "such a run predicts nothing until the sweep is run again")
    # A damaged run mustn't cost its configuration the rank, as an unfinished one does.
    lost = {run_id for run_id, run in stored.items() if not run.record}
    kept = {
        c.config_id: c.model_copy(
            update={
                key: [run for run in getattr(c, key) if run not in lost]
                for key in ("run_ids", "confirm_run_ids")
            }
        )
        for c in reversed(study.configurations)
    }
    records = {run_id: run.record for run_id, run in stored.items() if run.record}
    if not (done := [record for record in records.values() if record.status == "done"]):
        raise UserError(f"{location} has no finished run yet")
    rows = summary_rows(study.model_copy(update={"configurations": list(kept.values())[::-1]}), records)
    winners = {row["config_id"] for row in rows if row["rank"] == 1} or {run.config_id for run in done}
    if len(winners) > 1:
        example = next(run for run in done if run.config_id in winners)
        raise UserError(
            f"{location} has no one best model, since its runs can't be ranked against each "
            f"other. Name a run from runs.parquet, such as {location}/runs/{example.run_id}"
        )
    for row in sorted(rows, key=lambda row: row["config_id"] not in winners):
        stands = row["rank"] or row["config_id"] in winners
        if stands and (runs := members(folder, kept[row["config_id"]], row["confirmed"])):
            return runs
    raise Damaged(f"{location} has no whole model; run the sweep again to mend that")


def ensemble_scores(folder: ResultFolder, runs: Sequence[RunRecord]) -> dict[str, Any]:
    """The `COLUMNS` for these members, from their stored predictions. Empty if those can't be read."""
    if len(runs) > 1 and runs[0].scores.n_test:
        settings, paths = runs[0].settings, [run_path(run.run_id, PREDICTIONS) for run in runs]
        column = "knowledge_state" if settings.get("target") == "knowledge_state" else "correct"
        try:
            target = to_numpy(folder.table(paths[0], [column])[0])
            mean = mean_probability(to_numpy(folder.table(path, ["probability"])[0]) for path in paths)
        except Damaged:
            return {}
        scores = score_at(target.astype(np.float32), mean, np.float32(settings.get("mastery_threshold", 0.5)))
        values = [defined(scores[name]) for name in SCORES]
    elif runs:
        values = [getattr(runs[0].scores, f"test_{name}") for name in SCORES]
    else:
        return {}
    return dict(zip(COLUMNS, [len(runs), *values], strict=True))


def with_ensembles(folder: ResultFolder, study: Study, summary: pa.Table) -> pa.Table:
    """The summary with `COLUMNS`. Only the winners' predictions are read, however large the sweep."""
    configurations = {c.config_id: c for c in reversed(study.configurations)}
    rows = summary.select(["config_id", "rank", "confirmed"]).to_pylist()
    scores: list[Mapping[str, Any]] = [
        ensemble_scores(folder, members(folder, configurations[row["config_id"]], row["confirmed"]))
        if row["rank"] == 1 or len(rows) == 1
        else {}
        for row in rows
    ]
    for name, kind in COLUMNS.items():
        summary = summary.append_column(name, pa.array([own.get(name) for own in scores], kind))
    return summary
