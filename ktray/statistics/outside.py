"""`ktray compare --with`: another tool's predictions against a folder's best configuration."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ktray import metrics as scores
from ktray.errors import UserError
from ktray.statistics.comparison import ONE_RUN, TWO_RUNS, Comparer, Measured, notes_on_test_set
from ktray.statistics.contrasts import Contrast
from ktray.statistics.influence import Predictions, read_in_order, read_predictions
from ktray.statistics.intervals import Runs, estimate
from ktray.statistics.outside_files import Mismatch, OutsideFile, OutsideRun, Source, read_files
from ktray.statistics.pairs import Scored, for_verdict
from ktray.statistics.study_results import Entry, Group, StudyResults, split_by

FIXED = (
    "One set of predictions is taken as fixed, so the verdict is about those predictions, and not about "
    "training that model again. For that, give three runs or more."
)


def measure_outside(
    results: StudyResults, name: str, sources: list[Source], metrics: Sequence[str], comparer: Comparer
) -> Iterator[Measured]:
    """Each file goes with the data set whose test answers it covers."""
    groups = [group for group in results.groups if group.finished]
    found = [pair for file in read_files(name, sources) for pair in _covered(file, groups)]
    for group, own in split_by(found, lambda pair: pair[0]).items():
        best = results.champion(group)
        contrast = Contrast(name, results.name_of(group, best), group.title, [])
        yield from _measured(contrast, [run for _, run in own], best, metrics, comparer)


def _covered(file: OutsideFile, groups: Sequence[Group]) -> list[tuple[Group, OutsideRun]]:
    found, mismatches = {}, []
    for group in groups:
        folder, run = group.finished[0].folder, group.finished[0].done[0]
        students, student, columns = read_in_order(
            folder, run, ["row", "correct"]
        )  # Older runs have no `row`.
        answers = pd.DataFrame(
            {"student": pd.Categorical.from_codes(student, students), **columns}, copy=False
        )
        try:
            found[group] = list(file.runs(answers, by_row=run.settings.get("cold_start.skill") is not None))
        except Mismatch as mismatch:
            mismatches.append(mismatch)
    if not found:
        raise max(mismatches, key=lambda mismatch: mismatch.covered)
    if len(data := dict.fromkeys(group.finished[0].done[0].data for group in found)) > 1:
        raise UserError(f"{file.name} fits {' and '.join(data)} alike; add the column `correct`")
    return [(group, run) for group, runs in found.items() for run in runs]


def _measured(
    contrast: Contrast, theirs: Sequence[OutsideRun], best: Entry, metrics: Sequence[str], comparer: Comparer
) -> Iterator[Measured]:
    """The tools share no random numbers, so their runs aren't paired. The test answers are."""
    ours = best.reported or best.done
    answers = read_predictions(best.folder, ours[0])
    predicted = [replace(answers, probability=run.probability) for run in theirs]
    new, old = [Scored.of(own) for own in predicted], [comparer.scored(best, run) for run in ours]
    values = [_scores(own) for own in predicted]
    notes = [ONE_RUN] if len(ours) == 1 else [FIXED] * (len(theirs) == 1)
    notes += [*[TWO_RUNS] * (2 in (len(ours), len(theirs))), *notes_on_test_set(old[0])]
    for metric in metrics:
        if metric in old[0].influences and getattr(ours[0].scores, metric) is not None:
            changed = _runs([own[metric] for own in values], [run.fold for run in theirs], new, metric)
            baseline = _runs([getattr(r.scores, metric) for r in ours], [r.fold for r in ours], old, metric)
            guess = replace(estimate(*changed, sizes=old[0].sizes, less=baseline), repeated=len(ours) > 1)
            means = [float(side.values.mean()) for side in (changed, baseline)]
            yield Measured(contrast, metric, for_verdict(guess, metric), means, len(ours), tuple(notes))


def _runs(values: Sequence[float], folds: Sequence[object], scored: Sequence[Scored], metric: str) -> Runs:
    return Runs(np.array(values), np.array(folds), np.array([own.influences[metric] for own in scored]))


def _scores(predictions: Predictions) -> dict[str, float]:
    label, target, p = predictions.label, predictions.target, predictions.probability
    return {
        "test_auc": scores.auc(label, p),
        "test_acc": scores.accuracy(label, p, float(predictions.threshold)),
        "test_rmse": scores.rmse(target, p),
        "test_log_loss": scores.log_loss(target, p),
    }
