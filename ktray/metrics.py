"""Scores, in NumPy alone: importing scikit-learn would take longer than computing them.

The tests hold each one to scikit-learn's. A score that is undefined is NaN here and null in the tables.
"""

import numpy as np


def auc(label: np.ndarray, score: np.ndarray) -> float:
    """The chance that a positive outscores a negative; ties count half."""
    positive = label.astype(bool)
    right, wrong = np.sort(score[positive]), np.sort(score[~positive])
    if not len(right) or not len(wrong):
        return np.nan
    below = np.searchsorted(wrong, right, "left").sum() + np.searchsorted(wrong, right, "right").sum()
    return float(below / (2 * len(right) * len(wrong)))


def auc_by_group(label: np.ndarray, score: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """[groups] the AUC within each group."""
    positive, keys = label.astype(bool), group.astype(np.int64)
    keys <<= 32
    keys += _in_order(score)
    right, wrong = keys[positive], keys[~positive]
    right.sort()
    wrong.sort()
    bounds = np.arange(groups + 1) << 32
    right_from, wrong_from = np.searchsorted(right, bounds), np.searchsorted(wrong, bounds)
    below = np.searchsorted(wrong, right, "left")
    below += np.searchsorted(wrong, right, "right")
    rights, wrongs = np.diff(right_from), np.diff(wrong_from)
    twice = np.diff(np.append(0, below.cumsum(out=below))[right_from]) - 2 * rights * wrong_from[:-1]
    return np.divide(twice, 2 * rights * wrongs, np.full(groups, np.nan), where=rights * wrongs > 0)


def _in_order(score: np.ndarray) -> np.ndarray:
    """Whole numbers below 2 ** 32 that compare as the scores do."""
    if score.dtype == np.float32 and not np.signbit(score).any():
        return score.view(np.uint32)
    return np.unique(score, return_inverse=True)[1]


def accuracy(label: np.ndarray, probability: np.ndarray, threshold: float = 0.5) -> float:
    return _mean((probability >= threshold) == label.astype(bool))


def rmse(target: np.ndarray, probability: np.ndarray) -> float:
    return float(np.sqrt(_mean((probability.astype(np.float64) - target) ** 2)))


def log_loss(target: np.ndarray, probability: np.ndarray) -> float:
    floor = np.finfo(np.float32).eps
    p = np.clip(probability.astype(np.float64), floor, 1 - floor)
    return -_mean(target * np.log(p) + (1 - target) * np.log1p(-p))


def rises(curves: np.ndarray) -> np.ndarray:
    """[skills] whether each probe curve ends above its start. r1 is their mean."""
    return curves[:, -1] > curves[:, 0]


def ndcg(curves: np.ndarray) -> np.ndarray:
    """[skills] NDCG of the gains 0..T, ranked by each probe curve [skills, T + 1]. r2 is their mean."""
    skills, points = curves.shape
    gains = np.argsort(-curves, axis=1)  # a point's gain is its index
    ranked = np.take_along_axis(curves, gains, axis=1)
    starts_tie = np.ones_like(ranked, dtype=bool)
    starts_tie[:, 1:] = ranked[:, 1:] != ranked[:, :-1]
    tie = np.cumsum(starts_tie) - 1
    shared_gains = (np.bincount(tie, gains.ravel()) / np.bincount(tie))[tie].reshape(skills, points)
    discount = 1 / np.log2(np.arange(points) + 2)
    return (shared_gains * discount).sum(axis=1) / (np.arange(points)[::-1] * discount).sum()


def _mean(values: np.ndarray) -> float:
    return float(values.mean()) if len(values) else np.nan


def defined(value: float) -> float | None:
    return None if np.isnan(value) else value
