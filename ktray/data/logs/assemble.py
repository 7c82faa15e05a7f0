"""Rows become attempts: dropped, merged, sorted and coded in the same way for every format."""

import numpy as np

from ktray.data.attempts import Attempts, in_natural_order, offsets_of
from ktray.data.features import Feature
from ktray.data.logs.arrays import (
    changes,
    count_codes,
    first,
    followers,
    grouped_order,
    stable_order,
    take,
)
from ktray.data.logs.cells import Column, shown
from ktray.data.logs.extras import check_hides_answer, gives_away
from ktray.data.logs.formats import name_key
from ktray.data.logs.repeats import find_repeats
from ktray.data.logs.rows import NO_OUTCOME, Histories, Log, Rows
from ktray.data.logs.skills import check_width
from ktray.data.logs.times.sorting import FIRST_ROWS
from ktray.errors import UserError
from ktray.memory import make_room

_SERVED = Column([], np.zeros(0, np.int8))


def assemble(name: str, rows: Rows) -> Log:
    """Students, skills and items come in natural order, so the result doesn't depend on the file's.

    It uses `rows` up: each column is dropped once it has served, which halves the memory for a long log.
    """
    students, histories = _in_order(name, rows)
    if found := find_repeats(name, rows, histories):
        _without_repeats(rows, histories, *found)
    make_room(len(histories.order))
    time = Feature(histories.seconds(histories.order), before=rows.starts) if histories.seconds else None
    numbers = None if histories.numbers is None else take(histories.numbers, histories.order)
    kept = histories.rows(histories.order)
    histories = Histories(None, histories.offsets, kept, histories.tied)
    make_room(len(kept))
    skills, skill_sets, skill_set = _coded_skills(rows, kept)
    items, item = _coded_items(rows, kept)
    correct, rows.outcome = take(rows.outcome, kept), _SERVED.codes
    attempts = Attempts(
        *(students, skills, items, histories.offsets, skill_sets, skill_set, item, correct),
        {skill: rows.labels[skill] for skill in skills if skill in rows.labels},
        time=time,
        order=numbers,
        features={column: read(kept) for column, read in rows.features.items()},
        groups={column: read(kept) for column, read in rows.groups.items()},
        row=kept if rows.row is None else take(rows.row, kept),
    )
    if not rows.keeps_unanswered:
        _check_features(rows, attempts)
    folds, conflict = _folds(rows, kept, attempts)
    return Log(
        name, attempts, rows.format, rows.choices, rows.counts, rows.has_ids, folds, conflict, histories.tied
    )


def _check_features(rows: Rows, attempts: Attempts) -> None:
    clocks = [] if rows.starts else [name_key(column) for column in rows.choices.columns.get("time", ())]
    for column, feature in attempts.features.items():
        if feature.before and name_key(column) in clocks:
            raise UserError(gives_away(column, "is the time of the answer"))
        check_hides_answer(column, feature, attempts.correct)


def _attempt_rows(rows: Rows) -> np.ndarray:
    """[rows] which stand for a usable attempt."""
    real = np.ones(len(rows.outcome), bool) if rows.ignored is None else ~rows.ignored
    if rows.attempt is not None and not changes(np.sort(rows.attempt)).all():
        real = _merge_by_id(rows, np.flatnonzero(real), (rows.student.same_codes(), rows.attempt))
    answered = real if rows.keeps_unanswered else real & (rows.outcome != NO_OUTCOME)
    is_kept = answered & (rows.skill.codes > 0)
    rows.counts.no_outcome = int(np.count_nonzero(real) - np.count_nonzero(answered))
    rows.counts.no_skill = int(np.count_nonzero(answered) - np.count_nonzero(is_kept))
    return is_kept


def _merge_by_id(rows: Rows, real: np.ndarray, keys: tuple[np.ndarray, ...]) -> np.ndarray:
    """[rows] which row stands for each attempt."""
    unanswered = (rows.outcome[real] == NO_OUTCOME).astype(np.int8)
    row = real[stable_order(*(key[real] for key in keys), unanswered)]
    starts = changes(*(key[row] for key in keys))
    copies, heads = followers(row, starts)
    _check_agreement(rows, copies, heads)
    _merge(rows, copies, heads)
    stands = np.zeros(len(rows.outcome), bool)
    stands[row[starts]] = True
    return stands


def _merge(rows: Rows, row: np.ndarray, head: np.ndarray) -> None:
    """Give each `row`'s skills to its `head`."""
    added = rows.skill.same_codes(row)
    by_skill = stable_order(head, added)
    head, added = head[by_skill], added[by_skill]
    is_new = changes(head, added) & (added != rows.skill.same_codes(head))
    rows.counts.merged_rows += int(is_new.sum())
    rows.counts.duplicate_rows += len(row) - int(is_new.sum())
    rows.skill.add(head[is_new], added[is_new], rows.where)


def _without_repeats(rows: Rows, histories: Histories, copies: np.ndarray, heads: np.ndarray) -> None:
    row, adds = histories.rows(histories.order), heads >= 0
    _merge(rows, row[copies[adds]], row[heads[adds]])
    rows.counts.duplicate_rows += int(np.count_nonzero(~adds))
    histories.offsets = histories.offsets - np.searchsorted(np.sort(copies), histories.offsets)
    histories.order = np.delete(histories.order, copies)
    if histories.tied is not None:
        histories.tied = ~changes(np.delete(np.cumsum(~histories.tied, dtype=np.int32), copies))


def _check_agreement(rows: Rows, row: np.ndarray, head: np.ndarray) -> None:
    differences = {"outcomes": (rows.outcome[row] != rows.outcome[head]) & (rows.outcome[row] != NO_OUTCOME)}
    if rows.item is not None:
        item = rows.item.same_codes()
        differences["items"] = item[row] != item[head]
    for what, differs in differences.items():
        if differs.any():
            one, other = rows.where(head[first(differs)]), rows.where(row[first(differs)])
            raise UserError(
                f"{one} and {other.rpartition(', ')[2]} are one attempt, by "
                f"{rows.choices.columns.get('attempt', ['their place'])[0]}, but have two {what}. "
                "Correct one, or pass --column attempt= if every row is an attempt of its own"
            )


def _why_none(rows: Rows) -> str:
    counts, columns = rows.counts, {role: names[0] for role, names in rows.choices.columns.items() if names}
    reasons = {
        f"{shown(columns.get('correct', 'outcome'))} is blank": counts.no_outcome,
        f"{shown(columns.get('skill', 'skill'))} is blank": counts.no_skill,
        "it is not a first try": counts.not_first_try_rows,
    }
    found = [f"{reason} in {count:,} rows" for reason, count in reasons.items() if count]
    return f": {' and '.join(found)}" if found else ", only a header"


def _in_order(name: str, rows: Rows) -> tuple[list[str], Histories]:
    kept = _kept(name, rows)
    rows.student = rows.student if kept is None else rows.student[kept]
    student, rows.student, rows.ignored, rows.attempt = rows.student.canonical(), _SERVED, None, None
    if "" in student.values:
        row = first(student.codes == student.values.index(""))
        place = rows.where(row if kept is None else kept[row])
        raise UserError(f"{place}: the attempt has no student. Fill it in, or delete the row")
    make_room(len(student.codes))
    offsets = offsets_of(count_codes(student.codes, len(student.values)))
    histories = Histories(kept, offsets, grouped_order(student.codes, offsets))
    student = Column(student.values, student.codes[:FIRST_ROWS].copy())
    if rows.sort:
        make_room(len(histories.order))
        rows.sort(histories, student.codes)
        rows.sort = None  # It holds the columns' text.
    return student.values, histories


def _kept(name: str, rows: Rows) -> np.ndarray | None:
    is_kept = _attempt_rows(rows)
    if not is_kept.any():
        raise UserError(f"{name} has no attempts{_why_none(rows)}")
    return None if is_kept.all() else np.arange(len(is_kept), dtype=np.int32)[is_kept]


def _coded_skills(rows: Rows, kept: np.ndarray) -> tuple[list[str], np.ndarray, np.ndarray]:
    sets, skill, rows.skill.codes = rows.skill.sets, take(rows.skill.codes, kept), _SERVED.codes
    used = np.flatnonzero(count_codes(skill, len(sets))).tolist()
    widest = max(used, key=lambda code: len(sets[code]))
    width = len(sets[widest])
    check_width(lambda _: rows.where(kept[first(skill == widest)]), 0, width)
    names = in_natural_order(frozenset().union(*(sets[code] for code in used)))
    code_of = {name: code for code, name in enumerate(names, 1)}
    padded = [sorted(map(code_of.__getitem__, sets[code])) + [0] * (width - len(sets[code])) for code in used]
    table, row = np.unique(np.array(padded, np.int32), axis=0, return_inverse=True)
    renumbered = np.zeros(len(sets), np.int32)
    renumbered[used] = row.ravel()
    return names, table, take(renumbered, skill)


def _coded_items(rows: Rows, kept: np.ndarray) -> tuple[list[str], np.ndarray]:
    if rows.item is None:
        return [], np.zeros(len(kept), np.int32)
    column, rows.item = rows.item[kept], None
    names = list(filter(None, column.used()))
    return names, column.coded_by(names, start=1)


def _folds(rows: Rows, kept: np.ndarray, attempts: Attempts) -> tuple[Column | None, str | None]:
    """Each attempt's fold, and a description of the first student who has two."""
    if rows.fold is None:
        return None, None
    fold, starts = rows.fold[kept].renamed(str.casefold).canonical(), attempts.offsets[:-1]
    differs = fold.codes != np.repeat(fold.codes[starts], attempts.lengths)
    if not differs.any():
        return fold, None
    at = first(differs)
    student = attempts.student[at]
    return fold, (
        f"{rows.where(kept[at])}: student {shown(attempts.students[student])} is in fold "
        f"{shown(fold.at(at))} and also in {shown(fold.at(starts[student]))}"
    )
