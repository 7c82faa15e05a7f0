"""Which attempts a run may learn from."""

from dataclasses import replace

import numpy as np

from ktray.config.settings import ColdStart
from ktray.data.attempts import Attempts
from ktray.data.dataset import TEST, Dataset, Use
from ktray.data.histories import Histories
from ktray.errors import UserError

VALIDATION_SHARE = 0.2
FEWEST_TO_VALIDATE = 10  # Stopping on fewer learners than this follows noise.


def histories_for(
    dataset: Dataset, fold: int, seed: int, settings: ColdStart, validates: bool = True
) -> tuple[Histories, Histories, Histories]:
    """Training, validation and test. The test students stay fixed, and a learner budget covers the others."""
    dataset.check_fold(fold)
    if dataset.by_time and (settings.learners is not None or settings.fraction < 1):
        raise UserError(
            "cold_start: a budget of learners or of their histories is tested on other students, "
            "so it can't go with `data.split: time`"
        )
    if settings.skill is not None:
        dataset = dataset.where(_on_skill(dataset.attempts, str(settings.skill), dataset.name))
    if not validates:
        dataset = dataset.without_validation()
    train, valid, test = (dataset.chosen(fold, use) for use in (Use.TRAIN, Use.VALID, Use.TEST))
    if settings.learners is not None:
        pool = Histories.of(dataset.attempts)[dataset.role[dataset.attempts.offsets[:-1]] != TEST]
        if settings.learners > len(pool.students):
            raise UserError(
                f"cold_start.learners: {dataset.name} has {len(pool.students)} students outside "
                f"its test set, not {settings.learners}"
            )
        # One order for each seed and fold, so a larger budget holds the learners of a smaller one.
        drawn = np.random.default_rng([seed, fold]).permutation(len(pool.students))[: settings.learners]
        held_out = int(VALIDATION_SHARE * len(drawn))
        kept = len(drawn) - (held_out if validates and held_out >= FEWEST_TO_VALIDATE else 0)
        train, valid = pool[drawn[:kept]], pool[drawn[kept:]].to_score()
    if settings.fraction < 1:
        train, valid = (_beginnings(part, settings.fraction) for part in (train, valid))
    return train, valid, test


def _on_skill(attempts: Attempts, skill: str, data: str) -> np.ndarray:
    if skill not in attempts.skills:
        raise UserError(f"cold_start.skill: {data} has no skill {skill!r}")
    has_skill = (attempts.skill_sets == attempts.skills.index(skill) + 1).any(axis=1)
    return has_skill[attempts.skill_set]


def _beginnings(histories: Histories, fraction: float) -> Histories:
    lengths = np.ceil(np.round(fraction * histories.lengths, 6)).astype(np.int64)
    return replace(histories, lengths=lengths)[lengths > 0]
