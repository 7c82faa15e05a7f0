"""Scores and words become right, wrong or no outcome."""

import math
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from ktray.data.logs.arrays import first
from ktray.data.logs.cells import NO_VALUE, Column, Where, shown
from ktray.data.logs.rows import NO_OUTCOME
from ktray.data.source import how_to_set
from ktray.errors import UserError

WORDS = {
    **dict.fromkeys(("true", "t", "yes", "y", "correct", "right", "pass", "wahr", "vrai", "verdadero"), 1),
    **dict.fromkeys(("false", "f", "no", "n", "incorrect", "wrong", "fail", "falsch", "faux", "falso"), 0),
    **dict.fromkeys(NO_VALUE, NO_OUTCOME),
}
_UNKNOWN, _OTHER_SCALE = -2, -3


@dataclass(frozen=True)
class Outcomes:
    """How a format writes outcomes, beyond the usual scores and words."""

    special: Mapping[str | float, int] = field(default_factory=dict)
    other_words: int = _UNKNOWN

    def read(
        self, column: Column, where: Where, pass_mark: float | None, ignored: np.ndarray | None = None
    ) -> np.ndarray:
        outcome = column.each(lambda text: self._one(text, pass_mark), np.int8)
        if ignored is not None:
            outcome[ignored] = NO_OUTCOME
        if outcome.min(initial=0) >= NO_OUTCOME:
            return outcome
        row = first(outcome < NO_OUTCOME)
        problem = f"{where(row)}: the outcome {shown(column.at(row))}"
        if outcome[row] == _UNKNOWN:
            raise UserError(f"{problem} is not a score, true/false, yes/no or correct/incorrect")
        if row == len(outcome) - 1 > 0:
            problem = f"{problem}, perhaps in a row of totals to delete,"
        raise UserError(
            f"{problem} is not between 0 and 1. If scores are on another scale, give the lowest that "
            f"counts as correct: {how_to_set('pass_mark', 'SCORE')}"
        )

    def _one(self, text: str, pass_mark: float | None) -> int:
        text = unicodedata.normalize("NFKC", text).casefold()
        if text in WORDS or text in self.special:
            return self.special[text] if text in self.special else WORDS[text]
        score = to_number(text.removesuffix("%"))
        if score is None:
            return self.other_words
        if score in self.special:
            return self.special[score]
        if pass_mark is not None:
            return int(score >= pass_mark)
        return int(score == 1) if 0 <= score <= 1 else _OTHER_SCALE


def to_number(text: str) -> float | None:
    """A small number, with a decimal point or comma."""
    try:
        number = float(text.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        return None
    return number if math.isfinite(number) and "_" not in text else None
