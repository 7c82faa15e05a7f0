"""What is known of the training data beyond its skills and items. It is saved with the model."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import numpy as np
from pydantic import BaseModel, ConfigDict

from ktray.data.attempts import Attempts
from ktray.data.ease import Ease
from ktray.data.features import Feature
from ktray.data.histories import PART, Histories
from ktray.data.windows import MAX_SEQUENCE_LENGTH

MISSING = ".missing"  # after a number's name: 1 where it had a gap
FARTHEST = 100.0  # standard deviations


class FeatureSummary(BaseModel):
    """A number's mean and spread, or a category's names with the commonest first. A gap is the empty name."""

    model_config = ConfigDict(frozen=True)

    before: bool
    categories: list[str] | None = None
    mean: float = 0.0
    spread: float = 1.0
    has_gaps: bool = False  # of a number

    @classmethod
    def of(cls, feature: Feature, parts: Sequence[np.ndarray], attempts: int) -> Self:
        """From the `_statistics` of each part of so many attempts."""
        if feature.categories is not None:
            names, counts = ["", *feature.categories], np.sum(parts, 0)
            commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
            return cls(before=feature.before, categories=[names[code] for code in commonest])
        known, means, variances = np.transpose(parts)
        shares = known / max(known.sum(), 1)
        mean = shares @ means
        spread = np.sqrt(shares @ (variances + (means - mean) ** 2))
        return cls(before=feature.before, mean=mean, spread=spread or 1.0, has_gaps=known.sum() < attempts)

    def encoded(self, name: str, feature: Feature | None, size: int) -> dict[str, Feature]:
        """As a model sees it. With no `feature`, every value is typical: the mean, or the commonest."""
        if self.categories is not None:
            codes = (
                np.ones(size, np.int32)
                if feature is None
                else feature.coded_by(self.categories, loosely=True)
            )
            return {name: Feature(codes, self.categories, self.before)}
        scaled = (
            np.zeros(size)
            if feature is None
            else (feature.values.astype(np.float64) - self.mean) / self.spread
        )
        values = {name: np.nan_to_num(scaled).clip(-FARTHEST, FARTHEST)}
        if self.has_gaps:
            values[name + MISSING] = np.isnan(scaled)
        return {key: Feature(own.astype(np.float32), before=self.before) for key, own in values.items()}


class DataSummary(BaseModel):
    """Of the training attempts alone."""

    model_config = ConfigDict(frozen=True)

    students: int = 0
    attempts: int = 0
    sequence_length: int = MAX_SEQUENCE_LENGTH  # of the windows that they were cut into
    share_correct: float = 0.5
    typical_gap: float | None = None  # the median seconds between two attempts; None if there are no times
    times_at_start: bool = False
    features: dict[str, FeatureSummary] = {}
    ease: Ease | None = None  # only for a model that sums up whole histories

    @classmethod
    def of(
        cls, train: Histories, sequence_length: int = MAX_SEQUENCE_LENGTH, ease: Ease | None = None
    ) -> Self:
        def describe(part: Attempts, _: np.ndarray) -> dict[str, np.ndarray]:
            return {name: _statistics(feature) for name, feature in part.features.items()}

        log, size = train.log, len(train)
        features = [*train.bare(with_features=True).map(describe)] if log.features else []
        return cls(
            ease=ease,
            sequence_length=sequence_length,
            students=len(train.students),
            attempts=size,
            share_correct=train.share_correct,
            typical_gap=None if log.time is None else _typical_gap(train.sample(PART).attempts()),
            times_at_start=log.time is not None and log.time.before,
            features={
                name: FeatureSummary.of(feature, [part[name] for part in features], size)
                for name, feature in sorted(log.features.items())
            },
        )

    @property
    def has_times(self) -> bool:
        return self.typical_gap is not None

    def encoded_features(self, features: dict[str, Feature], size: int) -> dict[str, Feature]:
        parts = (own.encoded(name, features.get(name), size) for name, own in self.features.items())
        encoded = {name: feature for part in parts for name, feature in part.items()}
        return encoded | (self.ease.typical_features(size) if self.ease else {})

    def encoded(self, attempts: Attempts, item_ease: np.ndarray | None = None) -> Attempts:
        """With the times and features of the training data, no others, and no gaps.

        What made-up attempts lack is filled with typical values. Training attempts bring an `item_ease`.
        """
        time = None
        if self.typical_gap is not None:
            clock = None if attempts.time is None else attempts.clock
            seconds = attempts.position * self.typical_gap if clock is None else clock
            time = Feature(
                np.nan_to_num(seconds) if np.isnan(seconds).any() else seconds, before=self.times_at_start
            )
        features = self.encoded_features(dict(attempts.features), len(attempts))
        features |= self.ease.features(attempts, item_ease) if self.ease else {}
        return replace(attempts, time=time, order=None, features=features, groups={})


def _statistics(feature: Feature) -> np.ndarray:
    """Each category's count, or the count, mean and variance of the known numbers."""
    if feature.categories is not None:
        return np.bincount(feature.values, minlength=len(feature.categories) + 1)
    known = feature.values[~np.isnan(feature.values)].astype(np.float64)
    return np.array([len(known), known.mean(), known.var()]) if len(known) else np.zeros(3)


def _typical_gap(train: Attempts) -> float:
    assert train.time is not None
    gaps = np.delete(np.diff(train.time.values), train.offsets[1:-1] - 1)
    return float(np.median(passed)) if len(passed := gaps[gaps > 0]) else 0.0
