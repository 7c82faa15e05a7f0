"""Rows become attempts: dropped, merged, sorted and coded in the same way for every format."""

import numpy as np

from ktray.data.attempts import Attempts, count_within, natural, offsets_of
from ktray.data.logs.cells import Column, first, shown, stable_order, used_codes
from ktray.data.logs.limits import LIMITS, check_limit
from ktray.data.logs.rows import NO_OUTCOME, Log, Rows
from ktray.errors import UserError

SkillSet = frozenset[str]


def assemble(name: str, rows: Rows) -> Log:
    """Students, skills and items come in natural order, so the result doesn't depend on the file's."""
    sets, skill = _skill_sets(name, rows)
    everyone = rows.student.canonical()
    kept, skill = _attempt_rows(rows, everyone.codes, sets, skill)
    if not len(kept):
        raise UserError(f"{name} has no attempts{_why_none(rows)}")
    student = everyone if len(kept) == len(everyone.codes) else everyone[kept].canonical()
    if "" in student.values:
        row = kept[first(student.codes == student.values.index(""))]
        raise UserError(f"{rows.where(row)}: the attempt has no student. Fill it in, or delete the row")
    order, tied = _in_order(rows, kept, student.codes)
    kept, skill = kept[order], skill[order]
    skills, skill_sets, skill_set = _coded_skills(rows, kept, sets, skill)
    items, item = _coded_items(rows.item, kept)
    offsets = offsets_of(np.bincount(student.codes))
    labels = {skill: rows.labels[skill] for skill in skills if skill in rows.labels}
    attempts = Attempts(
        student.values, skills, items, offsets, skill_sets, skill_set, item, rows.outcome[kept], labels
    )
    folds, conflict = _student_folds(rows, kept, attempts)
    return Log(name, attempts, rows.format, rows.columns, rows.counts, rows.has_ids, folds, conflict, tied)


def _skill_sets(name: str, rows: Rows) -> tuple[list[SkillSet], np.ndarray]:
    """The distinct sets of skills, the empty one first, and [rows] each row's."""
    codes: dict[SkillSet, int] = {frozenset(): 0}
    names: set[str] = set()

    def code(cell: str) -> int:
        skills = frozenset(filter(None, rows.split_skills(cell)))
        names.update(skills)
        check_limit(name, len(names), "skills")
        return codes.setdefault(skills, len(codes))

    skill = rows.skill.each(code, np.int32)
    return list(codes), skill


def _attempt_rows(
    rows: Rows, student: np.ndarray, sets: list[SkillSet], skill: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """A row for each usable attempt, in the file's order, and its skills. Merging adds to `sets`."""
    real = np.ones(len(skill), bool) if rows.ignored is None else ~rows.ignored
    if rows.attempt is not None:
        real, skill = _merge(rows, np.flatnonzero(real), (student, rows.attempt), sets, skill)
    answered = real & (rows.outcome != NO_OUTCOME)
    kept = np.flatnonzero(answered & (skill > 0))
    rows.counts.no_outcome = int(np.count_nonzero(real) - np.count_nonzero(answered))
    rows.counts.no_skill = int(np.count_nonzero(answered)) - len(kept)
    return kept, skill[kept]


def _merge(
    rows: Rows, real: np.ndarray, keys: tuple[np.ndarray, ...], sets: list[SkillSet], skill: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """[rows] which row stands for each attempt, and `skill` with all of the attempt's skills there."""
    unanswered = (rows.outcome[real] == NO_OUTCOME).astype(np.int8)
    row = real[stable_order(*(key[real] for key in keys), unanswered)]
    starts = _changes(*(key[row] for key in keys))
    head = row[starts][np.cumsum(starts) - 1]
    stands = np.zeros(len(skill), bool)
    stands[row[starts]] = True
    row, head = row[~starts], head[~starts]
    _check_agreement(rows, row, head)
    by_skill = stable_order(head, skill[row])
    head, added = head[by_skill], skill[row[by_skill]]
    is_new = _changes(head, added) & (added != skill[head])
    rows.counts.merged_rows = int(is_new.sum())
    rows.counts.duplicate_rows = len(row) - rows.counts.merged_rows
    return stands, _with_skills(rows, sets, skill.copy(), head[is_new], added[is_new])


def _with_skills(
    rows: Rows, sets: list[SkillSet], skill: np.ndarray, head: np.ndarray, added: np.ndarray
) -> np.ndarray:
    """Add to each `head` row's skills, in as many rounds as the longest attempt has rows."""
    heads, counts = np.unique(head, return_counts=True)
    if len(heads):
        _check_width(rows, heads[counts.argmax()], counts.max())
    rank = count_within(counts)
    for turn in range(counts.max(initial=0)):
        now, known = rank == turn, len(sets)
        pairs, pair = np.unique(skill[head[now]].astype(np.int64) * known + added[now], return_inverse=True)
        sets += [sets[both // known] | sets[both % known] for both in pairs.tolist()]
        skill[head[now]] = known + pair
    return skill


def _check_agreement(rows: Rows, row: np.ndarray, head: np.ndarray) -> None:
    differences = {"outcomes": (rows.outcome[row] != rows.outcome[head]) & (rows.outcome[row] != NO_OUTCOME)}
    if rows.item is not None:
        item = rows.item.canonical().codes
        differences["items"] = item[row] != item[head]
    for what, differs in differences.items():
        if differs.any():
            one, other = rows.where(head[first(differs)]), rows.where(row[first(differs)])
            raise UserError(
                f"{one} and {other.rpartition(', ')[2]} are one attempt, by "
                f"{rows.columns.get('attempt', 'their place')}, but have two {what}. "
                "Correct one, or pass --column attempt= if every row is an attempt of its own"
            )


def _changes(*keys: np.ndarray) -> np.ndarray:
    """True for the first row, and where any key differs from the row before."""
    changes = np.ones(len(keys[0]), bool)
    changes[1:] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return changes


def _why_none(rows: Rows) -> str:
    counts, columns = rows.counts, rows.columns
    reasons = {
        f"{shown(columns.get('correct', 'outcome'))} is blank": counts.no_outcome,
        f"{shown(columns.get('skill', 'skill'))} is blank": counts.no_skill,
        "it is not a first try": counts.not_first_try_rows,
    }
    found = [f"{reason} in {count:,} rows" for reason, count in reasons.items() if count]
    return f": {' and '.join(found)}" if found else ", only a header"


def _in_order(rows: Rows, kept: np.ndarray, student: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """The indices that sort `kept` by student and time, and which attempts then tie with the one before."""
    if rows.order is None:
        return stable_order(student), None
    time = rows.order(kept, student)
    order = stable_order(student, time)
    return order, ~_changes(time[order])


def _coded_skills(
    rows: Rows, kept: np.ndarray, sets: list[SkillSet], skill: np.ndarray
) -> tuple[list[str], np.ndarray, np.ndarray]:
    used = used_codes(skill, len(sets))
    widest = max(used, key=lambda code: len(sets[code]))
    width = len(sets[widest])
    _check_width(rows, kept[first(skill == widest)], width)
    names = sorted(frozenset().union(*(sets[code] for code in used)), key=natural)
    code_of = {name: code for code, name in enumerate(names, 1)}
    padded = [sorted(map(code_of.__getitem__, sets[code])) + [0] * (width - len(sets[code])) for code in used]
    table, row = np.unique(np.array(padded, np.int32), axis=0, return_inverse=True)
    renumbered = np.zeros(len(sets), np.int32)
    renumbered[used] = row.ravel()
    return names, table, renumbered[skill]


def _coded_items(column: Column | None, kept: np.ndarray) -> tuple[list[str], np.ndarray]:
    if column is None:
        return [], np.zeros(len(kept), np.int32)
    column = column[kept].canonical()
    names = [name for name in column.values if name]
    code_of = {name: code for code, name in enumerate(names, 1)}
    return names, column.each(lambda name: code_of.get(name, 0), np.int32)


def _student_folds(rows: Rows, kept: np.ndarray, attempts: Attempts) -> tuple[Column | None, str | None]:
    """Each student's fold, and a description of the first student who has two."""
    if rows.fold is None:
        return None, None
    fold, starts = rows.fold[kept].renamed(str.casefold).canonical(), attempts.offsets[:-1]
    differs = fold.codes != np.repeat(fold.codes[starts], attempts.lengths)
    if not differs.any():
        return fold[starts], None
    at = first(differs)
    student = attempts.student[at]
    return fold[starts], (
        f"{rows.where(kept[at])}: student {shown(attempts.students[student])} is in fold "
        f"{shown(fold.at(at))} and also in {shown(fold.at(starts[student]))}"
    )


def _check_width(rows: Rows, row: int, skills: int) -> None:
    if skills > LIMITS["skills in one attempt"]:  # Finding a row's line can be slow, so only now.
        check_limit(rows.where(row), skills, "skills in one attempt")
