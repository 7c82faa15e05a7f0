"""Each row's set of skills, from cells that hold one, a list, or several joined by a separator."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa

from ktray.data.attempts import count_within
from ktray.data.logs.arrays import run_lengths, take
from ktray.data.logs.cells import Column, Where, clean, shown, to_numpy
from ktray.data.logs.limits import LIMITS, check_limit
from ktray.data.logs.questions import ask
from ktray.data.logs.spelling import SKILL_JOINER, listed_skills

Split = Callable[[str], Iterable[str]]
_RARE_IN_NAMES, _COMMON_IN_NAMES = ";|~\n", ",_+/&:- "


@dataclass
class Skills:
    sets: list[frozenset[str]]  # the empty one first; others may repeat
    codes: np.ndarray  # [rows]

    @classmethod
    def of(cls, name: str, column: Column, split: Split = lambda cell: [cell]) -> Self:
        codes: dict[frozenset[str], int] = {frozenset(): 0}
        names: set[str] = set()

        def code(cell: str) -> int:
            skills = frozenset(filter(None, split(cell)))
            names.update(skills)
            check_limit(name, len(names), "skills")
            return codes.setdefault(skills, len(codes))

        own = np.array(list(map(code, column.values)), np.int32)
        return cls(list(codes), take(own.astype(np.min_scalar_type(-len(codes))), column.codes))

    def same_codes(self, rows: np.ndarray) -> np.ndarray:
        """These rows' codes, equal exactly where their sets are."""
        code: dict[frozenset[str], int] = {}
        return np.array([code.setdefault(own, n) for n, own in enumerate(self.sets)])[self.codes[rows]]

    def widen(self) -> None:
        """Make room in the codes for more sets."""
        self.codes = self.codes.astype(np.int32, copy=False)

    def add(self, rows: np.ndarray, added: np.ndarray, where: Where) -> None:
        """Add sets to these rows, which ascend, in as many rounds as one row is listed."""
        counts = run_lengths(rows)
        rank = count_within(counts)
        if len(rows):
            check_width(where, rows[rank.argmax()], counts.max())
            self.widen()
        for turn in range(counts.max(initial=0)):
            now, known = rank == turn, len(self.sets)
            both = self.codes[rows[now]].astype(np.int64) * known + added[now]
            pairs = pa.Array.from_buffers(
                pa.int64(), len(both), [None, pa.py_buffer(both)]
            ).dictionary_encode()
            united = [self.sets[n // known] | self.sets[n % known] for n in pairs.dictionary.to_pylist()]
            code = np.array([known + n if own else 0 for n, own in enumerate(united)], np.int32)
            self.sets += united
            self.codes[rows[now]] = code[to_numpy(pairs.indices)]

    def gathered(self, rows: np.ndarray, count: int, where: Where) -> "Skills":
        """For each of `count` rows, the skills of all the entries here that `rows` gives to it."""
        skills, order = Skills(self.sets, np.zeros(count, np.int32)), np.argsort(rows, kind="stable")
        order = order[self.codes[order] > 0]
        skills.add(rows[order], self.codes[order], where)
        return skills


def check_width(where: Where, row: int, skills: int) -> None:
    if skills > LIMITS["skills in one attempt"]:  # Finding a row's line can be slow, so only now.
        check_limit(where(row), skills, "skills in one attempt")


def splitter(separator: str | None, lists: bool = False, missing: Iterable[str] = ()) -> Split:
    """`separator` is a regular expression."""
    pieces, none = re.compile(separator).split if separator else lambda cell: [cell], frozenset(missing)

    def split(cell: str) -> list[str]:
        entries = listed_skills(cell) if lists else None
        names = map(clean, pieces(cell) if entries is None else entries)
        return [] if cell in none else [name for name in names if name not in none]

    return split


def are_lists(values: list[str]) -> bool:
    """Most are in brackets, or the others are single entries of them."""
    lists = {value: own for value in values if (own := listed_skills(value)) is not None}
    entries = {entry for listed in lists.values() for entry in listed}
    is_plain = all(re.fullmatch(r"""[\[{(]\s*(["'].*|[\d\s,.]*)[\]})]""", value, re.S) for value in lists)
    return bool(lists) and (len(lists) > 0.8 * len(values) or (is_plain and not entries.isdisjoint(values)))


def find_separator(values: list[str], column: str, where: str) -> str | None:
    """What joins several skills in a cell, if the pieces show that they are skills of their own."""
    if any(SKILL_JOINER in value for value in values):
        return SKILL_JOINER
    alone = set(values)
    for mark in _RARE_IN_NAMES + _COMMON_IN_NAMES:
        cut = {value: list(filter(None, map(clean, value.split(mark)))) for value in values if mark in value}
        if not (cut := {value: pieces for value, pieces in cut.items() if len(pieces) > 1}):
            continue
        known = sum(alone.issuperset(pieces) for pieces in cut.values()) >= len(cut) / 2
        numbers = all(piece.isdecimal() for pieces in cut.values() for piece in pieces)
        # In `Algebra; Graphs` a piece keeps its place. In a list it may come first, later or alone.
        later = {piece for pieces in cut.values() for piece in pieces[1:]}
        moves = len(later & (alone | {pieces[0] for pieces in cut.values()})) / len(later)
        if mark in _RARE_IN_NAMES and (known or numbers):
            return mark
        if mark in _RARE_IN_NAMES:
            is_doubtful = moves > 0
        else:
            varies = len(cut) < len(values) or len(set(map(len, cut.values()))) > 1
            is_list = mark == "," or (len(cut) >= 3 and (numbers or mark != " "))
            is_doubtful = is_list and (known or (varies and moves >= 0.5))
        if is_doubtful:
            raise ask(
                where,
                f"{shown(next(iter(cut)))} in {shown(column)} may be one skill or several",
                {"If it is several": ("skill_separator", mark), "If it is one": ("skill_separator", "")},
            )
    return None
