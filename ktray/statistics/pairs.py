"""Pairs of runs become the estimate of one metric's difference."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from ktray.results.schema import RunRecord
from ktray.statistics.influence import FLOOR, Predictions, influences
from ktray.statistics.intervals import Estimate, estimate, sampled_attempts
from ktray.statistics.study_results import split_by

# Means over skills. Runs can all reach the best score by chance, while the next loses this much on one skill.
SKILL_STEPS = {"r1": 1.0, "r2": 0.05}


class Scored(NamedTuple):
    """What a comparison needs of a run's predictions."""

    fingerprint: str
    influences: dict[str, np.ndarray]  # [clusters]
    sizes: np.ndarray  # [clusters] their answers
    in_stretches: bool  # Some clusters are parts of one history.

    @classmethod
    def of(cls, predictions: Predictions) -> Self:
        clusters = predictions.clusters
        sizes = np.bincount(clusters)
        in_stretches = len(sizes) > len(predictions.students)
        return cls(predictions.fingerprint, influences(predictions, clusters), sizes, in_stretches)


class Pair(NamedTuple):
    changed: RunRecord
    baseline: RunRecord
    scored: tuple[Scored, Scored]

    def influence(self, metric: str) -> np.ndarray:
        """[clusters] on the difference."""
        return self.scored[0].influences[metric] - self.scored[1].influences[metric]

    def values(self, metric: str) -> list[float | None]:
        return [getattr(run.scores, metric) for run in (self.changed, self.baseline)]

    def has(self, metric: str) -> bool:
        return None not in self.values(metric) and (metric not in SKILL_STEPS or self.same_probes)

    @property
    def same_probes(self) -> bool:
        one, other = (
            (run.settings.get("probe.length"), run.scores.n_skills) for run in (self.changed, self.baseline)
        )
        return one == other


def paired_estimate(pairs: Sequence[Pair], metric: str) -> tuple[Estimate, list[float]]:
    """With each side's mean. Pairs on one fold and seed share their luck, so they count as one."""
    cells = list(split_by(pairs, lambda pair: (pair.baseline.fold, pair.baseline.seed)).values())
    scores = np.array([np.array([pair.values(metric) for pair in cell]).mean(axis=0) for cell in cells])
    differences, folds = scores[:, 0] - scores[:, 1], np.array([cell[0].baseline.fold for cell in cells])
    first, means = pairs[0], scores.mean(axis=0)
    sizes = first.scored[0].sizes
    if metric in SKILL_STEPS:
        guess = estimate(differences, folds, step=SKILL_STEPS[metric] / (first.baseline.scores.n_skills or 1))
    elif metric == "inversion_rate":
        guess = estimate(differences, folds)
        samples = np.array([_sampled(run) for run in (first.changed, first.baseline)])
        parts = [*guess.parts, sampled_attempts(means, samples, sizes)]
        guess = replace(guess, parts=parts if len(sizes) > 1 else ())
    else:
        influence = np.array([sum(pair.influence(metric) for pair in cell) / len(cell) for cell in cells])
        guess = estimate(differences, folds, influence, sizes=sizes)
    return for_verdict(guess, metric), means.tolist()


def for_verdict(guess: Estimate, metric: str) -> Estimate:
    """With no interval unless training noise is known. Every score but log loss lies between 0 and 1."""
    limit = -math.log(FLOOR) if metric == "test_log_loss" else 1.0
    return replace(guess, parts=guess.parts if guess.repeated else (), limit=limit)


def _sampled(run: RunRecord) -> int:
    """A run that doesn't say had at most this many."""
    return run.scores.n_inversions or min(
        int(run.settings.get("probe.inversions") or 1), run.scores.n_test or 1
    )
