"""A slice's AUC, log loss and calibration, with intervals. `docs/slices.md` gives the method."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

import numpy as np

from ktray.data.logs.arrays import changes
from ktray.statistics.influence import Predictions, Scoring
from ktray.statistics.intervals import estimate

FEWEST_ATTEMPTS = 30
FEWEST_STUDENTS = 5
FEWEST_OF_A_CLASS = 5
Z = 1.959964


@dataclass(frozen=True)
class Scores:
    """Means over the runs in which the slice is large enough to judge."""

    attempts: int
    students: int
    runs: int
    auc: float | None = None
    low: float | None = None
    high: float | None = None
    log_loss: float | None = None
    log_loss_low: float | None = None
    log_loss_high: float | None = None
    predicted: float | None = None
    observed: float | None = None
    calibration: float | None = None  # predicted less observed
    calibration_low: float | None = None
    calibration_high: float | None = None
    note: str | None = None  # why the scores are missing


class Judged(NamedTuple):
    values: np.ndarray  # [4] AUC, log loss, calibration and the mean prediction
    clusters: np.ndarray  # [C]
    parts: np.ndarray  # [4, C] each cluster's influence on the first three values, and its attempts
    rarer: int  # attempts of the rarer outcome class


class Measured(NamedTuple):
    """A slice of one run."""

    attempts: int
    students: int
    fold: int
    result: Judged | str  # or why it is too small


def in_stretches(predictions: Predictions) -> bool:
    """Whether stretches of histories stand in for students: under a split by time, with hardly any tested."""
    students = len(predictions.students)
    return 0 < students < FEWEST_STUDENTS and predictions.clusters[-1] >= students


def measure(predictions: Predictions, rows: np.ndarray, fold: int, stretches: bool) -> Measured:
    """`rows` are in rising order."""
    taken = slice(None) if len(rows) == len(predictions.student) else rows  # The whole needs no copy.
    part = replace(
        predictions,
        student=predictions.student[taken],
        position=predictions.position[taken],
        target=predictions.target[taken],
        probability=predictions.probability[taken],
    )
    students = int(np.count_nonzero(changes(part.student)))
    return Measured(len(rows), students, fold, _judged(part, stretches))


def pooled(runs: Sequence[Measured]) -> Scores:
    kept = [run for run in runs if isinstance(run.result, Judged)]
    attempts, students = map(round, np.mean([(run.attempts, run.students) for run in kept or runs], axis=0))
    if not kept:
        return Scores(attempts, students, len(runs), note=str(runs[0].result))
    results = [cast(Judged, run.result) for run in kept]
    every = np.unique(np.concatenate([result.clusters for result in results]))
    parts = np.zeros((4, len(kept), len(every)))  # Which items are new differs from run to run.
    for number, result in enumerate(results):
        parts[:, number, np.searchsorted(every, result.clusters)] = result.parts
    values, folds = np.array([result.values for result in results]).T, np.array([run.fold for run in kept])
    auc, loss, gap, predicted = values.mean(axis=1).tolist()
    _, high = estimate(values[:3], folds, parts[:3], sizes=parts[3].mean(axis=0)).interval() or (0, 0)
    auc_margin, loss_margin, gap_margin = (high - values[:3].mean(axis=1)).tolist()
    observed, factor = predicted - gap, math.exp(min(loss_margin / loss, 5))
    least, most = _share_interval(observed, gap_margin, attempts)
    return Scores(
        *(attempts, students, len(kept)),
        *(auc, *_share_interval(auc, auc_margin, results[0].rarer)),
        *(loss, loss / factor, loss * factor),
        *(predicted, observed, gap, predicted - most, predicted - least),
    )


def _judged(part: Predictions, stretches: bool) -> Judged | str:
    if len(part.student) < FEWEST_ATTEMPTS:
        return "too few attempts"
    cluster = part.clusters if stretches else part.student
    starts = changes(cluster)
    if np.count_nonzero(starts) < FEWEST_STUDENTS:
        return "too few attempts" if stretches else "too few students"
    right = int(np.count_nonzero(part.label))
    if (rarer := min(right, len(cluster) - right)) < FEWEST_OF_A_CLASS:
        return "too few of one outcome class" if rarer else "one outcome class"
    scoring = Scoring(part, np.cumsum(starts, dtype=np.int32) - 1)
    scores = scoring.auc(), scoring.log_loss(), scoring.mean(lambda target, p: p - target)
    values = [*(score.value for score in scores), part.probability.mean(dtype=np.float64)]
    parts = [*(score.influence for score in scores), scoring.sizes]
    return Judged(np.array(values), cluster[starts], np.array(parts), rarer)


def _share_interval(share: float, margin: float, size: int) -> tuple[float, float]:
    """Wilson's interval for as many trials as would give this margin. It stays between 0 and 1."""
    spread = share * (1 - share)
    k = margin**2 / spread if margin and spread > 0 else Z**2 / size  # z squared over the trials
    half = math.sqrt(k * max(spread, 0.0) + k**2 / 4)
    return max((share + k / 2 - half) / (1 + k), 0.0), min((share + k / 2 + half) / (1 + k), 1.0)
