import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as reference

from ktray import metrics


@given(st.integers(0, 10**6), st.integers(2, 300), st.sampled_from([1, 2, 6]))
def test_scores_match_scikit_learn_with_and_without_ties(seed, size, digits):
    rng = np.random.default_rng(seed)
    label = np.append(rng.integers(2, size=size), [0, 1])
    p = rng.random(size + 2).round(digits).astype(np.float32)
    assert metrics.auc(label, p) == pytest.approx(reference.roc_auc_score(label, p))
    assert metrics.accuracy(label, p) == pytest.approx(reference.accuracy_score(label, p >= 0.5))
    assert metrics.rmse(label, p) == pytest.approx(reference.root_mean_squared_error(label, p), rel=1e-5)
    assert metrics.log_loss(label, p) == pytest.approx(reference.log_loss(label, p), rel=1e-4)


@given(st.integers(0, 10**6), st.integers(2, 40), st.sampled_from([0, 1, 6]))
def test_ndcg_matches_scikit_learn(seed, points, digits):
    curves = np.random.default_rng(seed).normal(size=(4, points)).round(digits)
    expected = [reference.ndcg_score([np.arange(points)], [curve]) for curve in curves]
    assert metrics.ndcg(curves) == pytest.approx(expected)


def test_rising_flat_and_falling_probe_curves():
    curves = np.array([1.0, 0.0, -1.0])[:, None] * np.arange(21)
    assert metrics.ndcg(curves) == pytest.approx([1, 0.8108, 0.6216], abs=1e-4)
    assert metrics.rises(curves).tolist() == [True, False, False]


def test_auc_within_groups_is_undefined_for_one_class_or_none():
    label, score = np.array([0, 1, 1, 1, 0, 1]), np.array([0.1, 0.3, 0.9, 0.2, 0.8, 0.5])
    by_group = metrics.auc_by_group(label, score, np.array([0, 1, 0, 3, 3, 1]), 4)
    np.testing.assert_equal(by_group, [1, np.nan, np.nan, 0])


@given(st.integers(0, 10**6), st.sampled_from([1, 6]), st.sampled_from([0.0, -0.5]))
def test_auc_within_groups_is_that_of_each_alone(seed, digits, lowest):
    rng = np.random.default_rng(seed)
    label, group = rng.integers(2, size=80), rng.integers(12, size=80)
    score = (lowest + rng.random(80)).round(digits).astype(np.float32)
    alone = [metrics.auc(label[group == own], score[group == own]) for own in range(13)]
    np.testing.assert_equal(metrics.auc_by_group(label, score, group, 13), alone)
