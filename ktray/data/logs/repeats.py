"""Rows that look copied merge where the log proves it, and otherwise where `data.repeats` says so."""

from dataclasses import replace

import numpy as np

from ktray.data.attempts import count_within
from ktray.data.logs.arrays import take
from ktray.data.logs.copies import Entries, Signs
from ktray.data.logs.questions import ask
from ktray.data.logs.rows import Histories, Rows
from ktray.errors import UserError

_SAMPLE = 100_000  # rows that a doubt is looked for in
Found = tuple[np.ndarray, np.ndarray]  # among the sorted rows: each copy, and its attempt's first row or -1


def find_repeats(name: str, rows: Rows, histories: Histories) -> Found | None:
    if rows.repeats == "keep":
        return None
    lengths, tied = np.diff(histories.offsets), histories.tied
    step = 1 if rows.repeats == "merge" else min(len(histories.order) // _SAMPLE + 1, len(lengths))
    some = np.repeat(histories.offsets[:-1:step], lengths[::step]) + count_within(lengths[::step])
    seconds = np.zeros(1) if histories.seconds is None else histories.seconds(histories.order[some])
    is_exact = bool(np.nan_to_num(seconds % 60).any())
    if tied is not None and not is_exact and len(tied) - np.count_nonzero(tied) == len(lengths):
        tied = None  # One date for a whole history says nothing.
    signs = Signs(_entries(rows, histories, some), tied is not None, is_exact)
    chance = signs.rows.chance
    if tied is not None and (signs.is_exact or signs.are_proved(chance)):
        everyone = replace(signs, rows=_entries(rows, histories, np.flatnonzero(tied | np.roll(tied, -1))))
        if everyone.are_proved(chance):
            return everyone.by_moment()
        if everyone.per_item().pairs:  # They are separate attempts, which a few later rows couldn't show.
            rows.choices.options["repeats"] = "keep"
    if rows.repeats == "merge":
        return _merged(signs, chance)
    if doubt := signs.doubt(chance):
        raise ask_about_repeats(name, doubt)
    return None


def ask_about_repeats(name: str, doubt: str, can_merge: bool = True) -> UserError:
    merge = {"If they are copies": ("repeats", "merge")}
    if not can_merge:
        case = "If they are copies, only an id that they share can merge them. Once the log has one"
        merge = {case: ("columns.attempt", "NAME")}
    return ask(name, f"{doubt}. Copies inflate AUC", merge | {"If each is an attempt": ("repeats", "keep")})


def _merged(signs: Signs, chance: float) -> Found:
    """Real second tries equal each other too, so only as much goes as the signs account for."""
    pasted, rows = signs.pasted(), signs.rows
    dropped = rows.index[:0] if pasted is None else rows.index[pasted]
    twins, agreement = signs.twins()
    per_skill = signs.per_skill()[2]
    has_skill_copies = per_skill.equal >= 0.8 * per_skill.pairs > 0
    if pasted is None and (agreement.equal >= 0.8 * agreement.pairs or not has_skill_copies):
        dropped = twins
    copies = heads = rows.index[:0]
    if has_skill_copies:
        copies, heads, _ = replace(signs, rows=rows[~np.isin(rows.index, dropped)]).per_skill()
    return np.concatenate([dropped, copies]), np.concatenate([np.full(len(dropped), -1), heads])


def _entries(rows: Rows, histories: Histories, index: np.ndarray) -> Entries:
    place = take(histories.order, index)
    row, student = (
        histories.rows(place),
        np.searchsorted(histories.offsets[1:], index, "right").astype(np.int32),
    )
    item = np.zeros(len(row), np.int8)
    if rows.item is not None:
        item = rows.item[row].coded_by(dict.fromkeys(["", *rows.item.values]))
    moment = student if histories.tied is None else np.cumsum(~histories.tied[index])
    return Entries(index, place, student, moment, item, rows.skill.same_codes(row), rows.outcome[row])
