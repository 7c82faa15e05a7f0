"""What in a log would make its scores misleading."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np

from ktray.data.logs import Log
from ktray.data.logs.arrays import count_codes
from ktray.data.logs.cells import listed, shown
from ktray.data.logs.copies import Agreement
from ktray.data.logs.questions import ask
from ktray.data.logs.rare_pairs import rare_pairs_agree
from ktray.data.logs.repeats import ask_about_repeats
from ktray.data.source import DataSource

_SAMPLE = 100_000  # attempts that pairs of skills are looked at in


@dataclass(frozen=True)
class Finding:
    kind: str
    message: str
    serious: bool  # whoever reads a score on this log must be told


class _Neighbours:
    """[N - 1] how each attempt compares with the one before it. All are false across two students."""

    def __init__(self, log: Log) -> None:
        attempts = log.attempts
        self.same_student = np.ones(len(attempts) - 1, bool)
        self.same_student[attempts.offsets[1:-1] - 1] = False
        self.same_answer = self._same(attempts.correct)
        self._attempts = attempts

    # These are made when they are needed, since each takes as much memory as the answers.

    def same_skills(self) -> np.ndarray:
        return self._same(self._attempts.skill_set)

    def same_item(self) -> np.ndarray:
        return self._same(self._attempts.item)

    def identical(self) -> np.ndarray:
        return self.same_item() & self.same_skills() & self.same_answer

    def _same(self, values: np.ndarray) -> np.ndarray:
        return (values[1:] == values[:-1]) & self.same_student

    def agreement(self, pairs: np.ndarray) -> tuple[float, int]:
        """The share of these pairs with the same answer, and their number."""
        count = int(np.count_nonzero(pairs))
        return np.count_nonzero(pairs & self.same_answer) / max(count, 1), count


def checked(log: Log, source: DataSource) -> list[Finding]:
    """The findings. In a table of no named format, one that would inflate a score is put to the user."""
    findings = audit(log)
    for finding in findings if log.format == "table" else ():
        problem = finding.message.partition(". ")[0]
        if finding.kind == "copied_answers" and source.repeats != "keep":
            raise ask_about_repeats(
                log.name, problem[0].lower() + problem[1:], bool(log.attempts.items and not source.repeats)
            )
        if finding.kind == "sorted_by_outcome" and "order" not in source.columns.given():
            names = log.choices.columns.get("order", [])
            answers = {
                "If a column has their real order": ("columns.order", "NAME"),
                "If this is it": ("columns.order", names or ""),
            }
            raise ask(log.name, problem[0].lower() + problem[1:], answers)  # type: ignore[arg-type]
    return findings


def audit(log: Log) -> list[Finding]:
    neighbours = _Neighbours(log)
    return [finding for check in _CHECKS for finding in check(log, neighbours)]


def _copied_answers(log: Log, near: _Neighbours) -> Iterator[Finding]:
    """An item with several skills, written as a row for each, gives its own answer away."""
    if log.attempts.items:
        share, count = near.agreement(near.same_item() & ~near.same_skills() & (log.attempts.item[1:] > 0))
        if share >= 0.95 and count >= max(5, 0.005 * len(log.attempts)):
            yield Finding(
                "copied_answers",
                f"{count:,} attempts ({count / len(log.attempts):.0%}) repeat the item before them under "
                "another skill, nearly always with the same answer. They look like copies, which inflate "
                "AUC. To merge them, name the column that the copies share: --column attempt=NAME",
                True,
            )
        return
    changed = near.same_student & ~near.same_skills()
    if sign := _more_across_skills(log, near, changed) or _bound_skills(log, near, changed):
        yield Finding(
            "copied_answers",
            f"{sign}. Answers seem to be copied once for each skill of an item, which inflates AUC. "
            "Export the log with an attempt id, so that the copies can be merged",
            True,
        )


def _more_across_skills(log: Log, near: _Neighbours, changed: np.ndarray) -> str | None:
    same_skills = near.same_student & ~changed

    def is_more(among: np.ndarray | bool, margin: float, errors: float) -> bool:
        (one, changes), (other, stays) = (near.agreement(own & among) for own in (changed, same_skills))
        both = (one * changes + other * stays) / max(changes + stays, 1)
        return min(changes, stays) >= 10 and (
            one - other > margin + errors * (both * (1 - both) * (1 / changes + 1 / stays)) ** 0.5
        )

    # Second tries, and moving on after a success, affect only what follows one of the two answers.
    answers = log.attempts.correct[:-1]
    if not (is_more(True, 0.02, 3.5) and all(is_more(answers == own, 0.01, 2) for own in (0, 1))):
        return None
    return (
        "An answer matches the one before it more often after a change of skill "
        f"({near.agreement(changed)[0]:.2f}) than within a skill ({near.agreement(same_skills)[0]:.2f})"
    )


def _bound_skills(log: Log, near: _Neighbours, changed: np.ndarray) -> str | None:
    """Where one skill follows a certain other, the answer is all but always the same, right or wrong."""
    at, skill, correct = np.flatnonzero(changed[:_SAMPLE]), log.attempts.skill_set, log.attempts.correct
    pair = skill[at].astype(np.int64) << 32 | skill[at + 1]
    pairs, pair, count = np.unique(pair, return_inverse=True, return_counts=True)
    equal, right = (np.bincount(pair, own) for own in (near.same_answer[at], correct[at] + correct[at + 1]))
    rate, usual = right / (2 * count), near.agreement(near.same_student)[0]
    chance = np.maximum(rate**2 + (1 - rate) ** 2, usual)
    likely = np.flatnonzero(chance**equal * len(count) < 1e-4)
    copies = sum(equal[n] for n in likely if Agreement(equal[n], count[n]).is_total(chance[n]))
    # Pairs too rare to tell alone may do so together, where the first skill mostly leads to the second.
    is_bound = (count > 1) & (count > np.bincount(skill[at])[pairs >> 32] / 2)
    together = Agreement(equal[is_bound].sum(), count[is_bound].sum())
    if together.pairs and together.is_no_chance(np.average(chance, weights=count * is_bound)):
        copies = max(copies, together.equal)
    is_clear = copies and copies >= 0.005 * min(len(changed), _SAMPLE)
    if not (is_clear or rare_pairs_agree(log, at)):
        return None
    return "Where certain skills follow each other, the answer is nearly always the same"


def _long_runs(log: Log, near: _Neighbours) -> Iterator[Finding]:
    # After these steps an entry is true if 19 in a row are, which is rare and so cheap to work with.
    starts = near.identical()
    for shift in (1, 2, 4, 8, 3):
        starts = starts[:-shift] & starts[shift:]
    runs = np.count_nonzero(starts[1:] > starts[:-1]) + np.count_nonzero(starts[:1])
    share = (np.count_nonzero(starts) + 19 * runs) / len(log.attempts)
    # With one skill, or hardly any mistakes, long runs are to be expected.
    if share >= 0.02 and len(log.attempts.skills) > 1 and log.attempts.correct.mean() < 0.95:
        yield Finding(
            "duplicated_rows",
            f"{share:.0%} of the attempts sit in runs of 20 or more with the same skill and answer. "
            "They look like duplicated rows, which inflate AUC",
            bool(share >= 0.05),
        )


def _same_moment(log: Log, near: _Neighbours) -> Iterator[Finding]:
    if log.tied is None:
        return
    ties = np.count_nonzero(log.tied[1:] & near.same_student)
    copies = int(np.count_nonzero(near.identical() & log.tied[1:]))
    # Where different attempts often share a time, it is too coarse to tell a copy from a second try.
    if copies and ties - copies <= 0.1 * (np.count_nonzero(near.same_student) - copies):
        yield Finding(
            "duplicated_rows",
            f"{copies:,} attempts equal the one before them, time and all. With no attempt id they count as "
            "new attempts; if they are duplicated rows, they inflate AUC",
            copies >= 0.02 * len(log.attempts),
        )


def _outcomes(log: Log, near: _Neighbours) -> Iterator[Finding]:
    correct = log.attempts.correct
    if correct.min() == correct.max():
        outcome = "correct" if correct[0] else "wrong"
        yield Finding(
            "one_outcome", f"Every attempt is {outcome}, so no model can be trained or scored", True
        )
        return
    turns = ~near.same_answer & near.same_student
    count, upward = np.count_nonzero(turns), np.count_nonzero((correct[1:] == 1) & turns)
    if count >= 20 and upward in (0, count):
        yield Finding(
            "sorted_by_outcome",
            "Each student's attempts are sorted by outcome, which inflates AUC. Name the column that has "
            "their real order: --column order=NAME",
            True,
        )


def _dominant_skill(log: Log, near: _Neighbours) -> Iterator[Finding]:
    attempts = log.attempts
    of_set = count_codes(attempts.skill_set, len(attempts.skill_sets))
    counts = np.bincount(attempts.skill_sets.ravel(), np.repeat(of_set, attempts.skill_sets.shape[1]))[1:]
    share = counts.max() / len(attempts)
    if share >= np.clip(3 / len(counts), 0.15, 0.75) and len(counts) > 1:
        skill = shown(attempts.skills[counts.argmax()])
        message = f"The skill {skill} is in {share:.0%} of all attempts, so it weighs heavily in every score"
        yield Finding("dominant_skill", message, bool(share >= 0.5))


def _similar_names(log: Log, near: _Neighbours) -> Iterator[Finding]:
    for what, names in (("skills", log.attempts.skills), ("students", log.attempts.students)):
        keys = [normalize("NFKC", name).casefold().removesuffix(".0").rstrip(".") or name for name in names]
        if len(set(keys)) == len(keys):
            continue
        [(commonest, _)] = Counter(keys).most_common(1)
        similar = [name for name, key in zip(names, keys, strict=True) if key == commonest]
        message = f"The {what} {listed(similar, 3)} are spelt almost alike, and count as different {what}"
        yield Finding("similar_names", message, True)


def _mostly_dropped(log: Log, near: _Neighbours) -> Iterator[Finding]:
    share = log.counts.dropped / (log.counts.dropped + len(log.attempts))
    if share >= 0.5:
        yield Finding("mostly_dropped", f"{share:.0%} of the attempts have no skill or no outcome", True)


def _no_times(log: Log, near: _Neighbours) -> Iterator[Finding]:
    if log.choices.no_times is not None:
        yield Finding("no_times", log.choices.no_times, False)


_CHECKS: tuple[Callable[[Log, _Neighbours], Iterator[Finding]], ...] = (
    _outcomes,
    _copied_answers,
    _long_runs,
    _same_moment,
    _mostly_dropped,
    _no_times,
    _dominant_skill,
    _similar_names,
)
