"""Each student's rows, sorted by one column and then by others."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ktray.data.attempts import whole_histories
from ktray.data.logs import arrays
from ktray.data.logs.arrays import changes, in_threads, stable_order, take

FIRST_ROWS = 100_000  # enough to show a pattern


@dataclass(frozen=True, eq=False)
class Sorted:
    """Keys are [N] in the file's order, and everything else is [N] along `order`."""

    order: np.ndarray
    offsets: np.ndarray
    ties: np.ndarray | None = None  # None until it is sorted by something

    @cached_property
    def follows(self) -> np.ndarray:
        """True but for each student's first row."""
        follows = np.ones(len(self.order), bool)
        follows[self.offsets[:-1]] = False
        return follows

    @property
    def tied(self) -> np.ndarray:
        """Nothing so far tells the row from the one before."""
        return self.follows if self.ties is None else self.ties

    @cached_property
    def head(self) -> "Sorted":
        """The first students, who are enough to show a pattern."""
        offsets = self.offsets[: np.searchsorted(self.offsets, 5000) + 1]
        end = offsets[-1]
        return Sorted(self.order[:end], offsets, None if self.ties is None else self.ties[:end])

    @property
    def pieces(self) -> list[slice]:
        """Of whole histories."""
        students = whole_histories(np.diff(self.offsets), arrays.PIECE)
        return [slice(*self.offsets[[some.start, some.stop]].tolist()) for some in students]

    def by(self, key: np.ndarray) -> Self:
        """With the ties broken by `key`."""
        order, tied = self.order.copy(), self.tied.copy()

        def sort(piece: slice) -> None:
            rows, ties = order[piece], tied[piece]
            in_ties = ties | np.roll(ties, -1)
            at = slice(None) if self.ties is None else np.flatnonzero(in_ties)
            own = key.take(rows[at])
            if (ties[at][1:] & (own[1:] < own[:-1])).any():
                inner = stable_order(np.cumsum(~ties[at]), own)
                rows[at], own = rows[at].take(inner), own.take(inner)
            ties[at] &= ~changes(own)

        in_threads(sort, self.pieces, len(order))
        return replace(self, order=order, ties=tied)

    def falls(self, key: np.ndarray) -> np.ndarray:
        """Where the key is lower than on the student's row before."""
        return self._compared(np.less, key)

    def differs(self, *keys: np.ndarray) -> np.ndarray:
        """Where any key differs from the student's row before."""
        return self._compared(np.not_equal, *keys)

    def _compared(self, compare: np.ufunc, *keys: np.ndarray) -> np.ndarray:
        found = np.zeros(len(self.order), bool)

        def mark(piece: slice) -> None:
            for own in (key.take(self.order[piece]) for key in keys):
                found[piece][1:] |= compare(own[1:], own[:-1])

        in_threads(mark, self.pieces, len(found))
        found[self.offsets[:-1]] = False
        return found

    def falling_share(self, key: np.ndarray) -> float:
        """Of the key's changes: 0 if the rows are in its order, 1 in reverse, and half if unrelated."""
        return float(self.falls(key).sum() / max(self.differs(key).sum(), 1))

    def moved_from(self, other: "Sorted") -> bool:
        return not np.array_equal(self.order, other.order)

    def counts_up(self, key: np.ndarray) -> bool:
        """Whether the key numbers each student's rows, or all rows, one by one."""
        if len(key) < 4:
            return False
        if np.ptp(key) == len(key) - 1 and len(np.unique(key)) == len(key):
            return True
        if key.min() not in (0, 1) or key.max() > np.diff(self.offsets).max():
            return False
        own = self.by(key)
        return bool((np.diff(take(key, own.order))[own.follows[1:]] == 1).all() and own.follows.sum() >= 3)


def depends_on(codes: np.ndarray, key: np.ndarray) -> bool:
    """Whether rows with one code always have one key, where many codes repeat."""
    codes, key = codes[:FIRST_ROWS].astype(np.int64), key[:FIRST_ROWS]
    of_code = np.zeros(codes.max() + 1, key.dtype)
    of_code[codes] = key
    return bool((of_code[codes] == key).all() and len(codes) >= 1.5 * np.count_nonzero(np.bincount(codes)))
