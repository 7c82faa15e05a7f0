"""Look-ups and sorts on millions of rows, in pieces that fit the CPU's cache and on every core."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np
import pyarrow as pa

from ktray.data.attempts import whole_histories

PIECE = 2**17  # rows
Job = TypeVar("Job")
Result = TypeVar("Result")


def in_threads(
    function: Callable[[Job], Result], jobs: Sequence[Job], rows: int, most: int = 64
) -> list[Result]:
    if rows <= 8 * PIECE:  # too little work to pay for threads
        return list(map(function, jobs))
    with ThreadPoolExecutor(min(pa.cpu_count(), most)) as pool:
        return list(pool.map(function, jobs))


def filled(rows: int, dtype: np.dtype | type, piece: Callable[[slice], np.ndarray]) -> np.ndarray:
    """An array made a piece at a time, so that no step in between needs memory for all of it."""
    result = np.empty(rows, dtype)
    pieces = [slice(start, min(start + PIECE, rows)) for start in range(0, rows, PIECE)]
    in_threads(lambda at: result.__setitem__(at, piece(at)), pieces, rows)
    return result


def take(values: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return filled(len(indices), values.dtype, lambda at: values.take(indices[at]))


def count_codes(codes: np.ndarray, count: int) -> np.ndarray:
    """[count] how often each code occurs."""
    step = max(PIECE, 8 * count)
    pieces = (
        np.bincount(codes[start : start + step], minlength=count) for start in range(0, len(codes), step)
    )
    return sum(pieces, np.zeros(count, np.int64))


def first(marked: np.ndarray) -> int:
    return int(marked.argmax())


def changes(*keys: np.ndarray) -> np.ndarray:
    """True for the first row, and where any key differs from the row before."""
    changed = np.zeros(len(keys[0]), bool)
    changed[:1] = True
    for key in keys:
        changed[1:] |= key[1:] != key[:-1]
    return changed


def stable_order(*keys: np.ndarray) -> np.ndarray:
    """The indices that sort by the first key, then by the next, with ties left as they are."""
    if len(keys) == 2 and 0 < len(keys[0]) <= 2 * PIECE and all(key.dtype.kind == "i" for key in keys):
        spans = [int(key.max()) - int(key.min()) + 1 for key in keys]
        if spans[0] * spans[1] * len(keys[0]) < 2**61:  # One sort will do for both.
            outer, inner = (key - np.int64(key.min()) for key in keys)
            return _argsort(outer * spans[1] + inner)
    order = _argsort(keys[-1])
    for key in keys[-2::-1]:
        order = take(order, _argsort(take(key, order)))
    return order


def ranks(*keys: np.ndarray) -> np.ndarray:
    """Numbers from 1 that sort as these keys do in turn, and are equal exactly where all of them are."""
    order, rank = stable_order(*keys), np.empty(len(keys[0]), np.int64)
    rank[order] = np.cumsum(changes(*(key[order] for key in keys)))
    return rank


def run_lengths(*keys: np.ndarray) -> np.ndarray:
    return np.diff(np.flatnonzero(changes(*keys)), append=len(keys[0]))


def followers(rows: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that start no run, and the first row of each one's."""
    return rows[~starts], rows[starts][np.cumsum(starts) - 1][~starts]


def grouped_order(codes: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """`stable_order(codes)` for codes that each occur, a share of them at a time to spare memory."""
    if len(codes) <= 8 * PIECE or (codes[1:] >= codes[:-1]).all():
        return stable_order(codes)
    order = np.empty(len(codes), np.int32)

    def sort(some: slice) -> None:
        piece = slice(offsets[some.start], offsets[some.stop])
        packed, done = np.empty(piece.stop - piece.start, np.int64), 0
        for start in range(0, len(codes), PIECE):
            own = codes[start : start + PIECE]
            at = np.flatnonzero((own >= some.start) & (own < some.stop))
            packed[done : done + len(at)] = own[at].astype(np.int64) << 32 | at + start
            done += len(at)
        packed.sort()
        np.copyto(order[piece], packed, "unsafe")  # the low 32 bits

    shares = whole_histories(np.diff(offsets), max(len(codes) // 8 + 1, 32 * PIECE))
    in_threads(sort, shares, len(codes), most=2)
    return order


def adjacent_attempts(starts: np.ndarray, skill: np.ndarray) -> np.ndarray:
    """[n] the rows from one of `starts` to the next are one attempt, until one of its skills comes again."""
    run, starts = np.cumsum(starts), starts.copy()
    order = stable_order(run, skill)
    again = (np.diff(run[order]) == 0) & (np.diff(skill[order]) == 0)
    start = -1
    for entry, earlier in sorted(zip(order[1:][again].tolist(), order[:-1][again].tolist(), strict=True)):
        if earlier >= start:
            start, starts[entry] = entry, True
    return np.cumsum(starts)


def _argsort(key: np.ndarray) -> np.ndarray:
    rows, bits = len(key), len(key).bit_length()
    if (key[1:] >= key[:-1]).all():
        return np.arange(rows, dtype=np.int32)
    if key.dtype.kind != "i" or (int(key.max()) - int(key.min())).bit_length() + bits > 63:
        key = np.unique(key, return_inverse=True)[1]
    # Sorting keys with their index in the low bits is several times as fast as a stable argsort.
    low = np.int64(key.min())
    packed = filled(rows, np.int64, lambda at: (key[at] - low) << bits | np.arange(at.start, at.stop))
    packed.sort()
    return filled(rows, np.int32, lambda at: packed[at] & (1 << bits) - 1)
