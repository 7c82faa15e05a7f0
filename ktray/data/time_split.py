"""`split: time`: train on the past, validate on the next stretch, and test on the last.

Here an attempt's *stage* is the number of its stretch, counted from the earliest.
"""

import numpy as np

from ktray.data.attempts import Attempts, concatenate, count_within
from ktray.data.dataset import ALWAYS_TRAIN, TEST, Dataset
from ktray.data.logs.arrays import count_codes, filled, take
from ktray.data.logs.cells import shown
from ktray.data.source import DataSource
from ktray.errors import UserError

VALIDATED_SHARE = (
    0.5  # of what precedes the test stretch; the folds share it, and the rest is always trained on
)
_LAST = 127  # the test stretch's stage, until all are known
_DRAW_IT = "or leave out `test` and pass --column fold= to let ktray split by time"


def split_by_time(
    name: str, attempts: Attempts, role: np.ndarray, tested: Attempts | None, source: DataSource
) -> Dataset:
    """`role` [N] is from the fold column, and `tested` from the test file."""
    stage = _given_stages(name, attempts, role)
    if tested is not None:
        attempts, stage = _continued(name, attempts, stage, tested)
    clock, warnings = attempts.clock, tuple[str, ...]()
    if clock is not None and np.isnan(clock).any():
        student = shown(attempts.students[attempts.student[np.isnan(clock).argmax()]])
        raise UserError(f"{name}: student {student} has no time at all, so `split: time` can't place them")
    if stage.min() < stage.max():
        warnings = _check_own(name, attempts, stage, clock)
    elif clock is None and len(attempts.students) > 1:
        raise UserError(
            f"{name} has no times, so `split: time` can't tell whose attempts came first. "
            "Name their column with --column order=NAME, or mark the test period in a fold column"
        )
    else:
        moments = np.arange(len(attempts)) if clock is None else clock
        stage = _staged(moments, _cuts(moments.copy(), np.array([1 - source.test_share])))
    stages = _occurring(stage)
    if len(stages) == 2:
        stage = _with_folds(attempts, stage == stages[0], clock, source.folds)
        stages = _occurring(stage)
    if len(stages) < 3:
        raise UserError(
            f"{name} has too few different times: training, validation and test each need their own"
        )
    roles = np.zeros(_LAST + 1, np.int8)
    roles[stages] = [ALWAYS_TRAIN, *range(len(stages) - 2, 0, -1), TEST]
    return Dataset(name, attempts, take(roles, stage), warnings, by_time=True)


def _occurring(stage: np.ndarray) -> np.ndarray:
    return np.flatnonzero(count_codes(stage, _LAST + 1))


def _cuts(moments: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """The moments that start a stretch: as near these shares as can be, while equal moments stay together.

    It sorts `moments` in place.
    """
    moments.sort()
    count, cuts = len(moments), []
    for share in shares:
        # Around the share, the places at which the moment changes.
        near = moments[np.clip(int(share * count) + np.arange(-1, 2), 0, count - 1)]
        starts = np.unique([np.searchsorted(moments, near, side) for side in ("left", "right")])
        if len(starts := starts[(starts > 0) & (starts < count)]):
            before = starts / count
            cuts.append(moments[starts[np.searchsorted((before[1:] + before[:-1]) / 2, share)]])
    return np.unique(cuts)


def _staged(moments: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    return filled(len(moments), np.int8, lambda at: np.searchsorted(cuts, moments[at], "right"))


def _with_folds(attempts: Attempts, past: np.ndarray, clock: np.ndarray | None, folds: int) -> np.ndarray:
    """[N] stages. With no times, each history's own past is cut."""
    if clock is None:
        student = attempts.student
        clock = (
            attempts.position / np.bincount(student[past], minlength=len(attempts.students)).clip(1)[student]
        )
    stage = _staged(clock, _cuts(clock[past], np.linspace(1 - VALIDATED_SHARE, 1, folds, endpoint=False)))
    stage[~past] = _LAST
    return stage


def _given_stages(name: str, attempts: Attempts, role: np.ndarray) -> np.ndarray:
    """[N] the user's folds may be numbered from the earliest or, as ktray writes them, from the latest."""
    clock, fitting = attempts.clock if role.max() > 1 else None, []
    for folds in (role.max() + 1 - role, role):
        stage = np.select([role == TEST, role == ALWAYS_TRAIN], [np.int8(_LAST), np.int8(0)], folds)
        back = stage[1:] < stage[:-1]
        back[attempts.offsets[1:-1] - 1] = False
        if not back.any():
            fitting.append(stage)
    if not fitting:
        student = shown(attempts.students[attempts.student[back.argmax()]])
        raise UserError(
            f"{name}: the folds of student {student} don't follow each other in time, so later answers would "
            f"be trained on. Put `train` first and `test` last in each history, {_DRAW_IT}"
        )
    # Both fit where no student is in two folds.
    return (
        fitting[0] if clock is None else max(fitting, key=lambda own: np.nanmean(clock * (own - own.mean())))
    )


def _continued(name: str, log: Attempts, stage: np.ndarray, tested: Attempts) -> tuple[Attempts, np.ndarray]:
    """One history for each student of the two files, and [N] the stages."""
    both = concatenate([log, tested])
    if both.clock is None and not (log.clock is None and tested.clock is None):
        raise UserError(
            f"{name} and its test file don't have the same kind of times, so ktray can't tell that the "
            "test comes later. Give both the column, or pass --column order= to go by their rows' order"
        )
    students = list(dict.fromkeys(both.students))
    index = {student: number for number, student in enumerate(students)}
    owner = np.array([index[student] for student in both.students])
    # The two halves of each shared student, as indices into `both.students`.
    later = len(log.students) + np.flatnonzero(owner[len(log.students) :] < len(log.students))
    _check_continues(name, both, owner[later], later)
    student = np.repeat(owner, both.lengths)
    stage = np.concatenate([stage, np.full(len(tested), _LAST, np.int8)])
    return both.regrouped(students, student), stage[np.argsort(student, kind="stable")]


def _check_continues(name: str, both: Attempts, earlier: np.ndarray, later: np.ndarray) -> None:
    if (clock := both.clock) is not None:
        end, start = clock[both.offsets[earlier + 1] - 1], clock[both.offsets[later]]
        _check_shared_moment(name, both, clock, earlier[start == end], later[start == end])
        overlaps = start < end
        if overlaps.any():
            raise UserError(
                f"{name}: in the test file, student {shown(both.students[later[overlaps.argmax()]])} starts "
                f"before their last attempt here. Keep only later attempts there, {_DRAW_IT}"
            )
    lengths = np.minimum(both.lengths[earlier], both.lengths[later])
    is_copy, old = (
        _are_equal(both, both.offsets[earlier], both.offsets[later], lengths),
        both.of_students(earlier, lengths),
    )
    has_both = np.bincount(old.student, old.correct, len(lengths)) % np.maximum(lengths, 1) > 0
    # Short or uniform beginnings are equal by chance.
    if lengths[is_copy & has_both].sum() > max(0.5 * lengths[has_both].sum(), 20):
        raise UserError(
            f"{name}: the test file starts its students' histories over, so test answers would be trained "
            f"on. Keep only later attempts there, {_DRAW_IT}"
        )


def _check_shared_moment(
    name: str, both: Attempts, clock: np.ndarray, earlier: np.ndarray, later: np.ndarray
) -> None:
    """Where one file ends at the time that the other starts, both may hold that day's attempts."""
    is_first = clock == np.repeat(clock[both.offsets[:-1]], both.lengths)
    lengths = np.minimum(
        np.bincount(both.student[is_first], minlength=len(both.students))[later], both.lengths[earlier]
    )
    is_copy = _are_equal(both, both.offsets[earlier + 1] - lengths, both.offsets[later], lengths)
    if lengths[is_copy].sum() > lengths.sum() / 2:
        student = shown(both.students[later[is_copy][0]])
        raise UserError(
            f"{name}: the test file starts with the attempts that student {student} "
            f"ends with here, so test answers would be trained on. Keep only later attempts there, {_DRAW_IT}"
        )


def _are_equal(attempts: Attempts, starts: np.ndarray, others: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """For each pair of stretches, whether they have the same skills, items and answers."""
    one, other = (np.repeat(own, lengths) + count_within(lengths) for own in (starts, others))
    differs = np.any(
        [own[one] != own[other] for own in (attempts.skill_set, attempts.item, attempts.correct)], axis=0
    )
    return np.bincount(np.repeat(np.arange(len(lengths)), lengths)[differs], minlength=len(lengths)) == 0


def _check_own(name: str, attempts: Attempts, stage: np.ndarray, clock: np.ndarray | None) -> tuple[str, ...]:
    """The user's split may cut each history at a time of its own, but each cut must be one in time."""
    first_stage, later = np.repeat(stage[attempts.offsets[:-1]], attempts.lengths), None
    for own in _occurring(stage)[1:]:
        later = None if clock is None else int((clock[stage < own] > clock[stage == own].min()).sum())
        if later != 0 and not (first_stage[stage == own] < own).any():
            raise UserError(
                f"{name}: {'its test set' if own == stage.max() else 'a fold'} neither continues earlier "
                "attempts of the same students nor comes after all the others, so this is no split by time. "
                f"Leave out `split: time`, {_DRAW_IT}"
            )
    if not later or attempts.time is None:
        return ()
    return (
        f"{name}: each history is cut at a time of its own, so {later:,} attempts outside the test set "
        "are later than its first. Scores may be higher than on a period that is wholly in the future",
    )
