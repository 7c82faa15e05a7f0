"""`data.join`: each row of the log gains the columns of the rows that match it in another table."""

import numpy as np
import pyarrow as pa

from ktray.data.attempts import offsets_of
from ktray.data.logs.arrays import changes, stable_order
from ktray.data.logs.cells import Cells, from_texts, in_one_piece, shown
from ktray.data.logs.files.links import Link
from ktray.data.logs.formats import MARKED_SKILLS, name_key
from ktray.data.logs.headers import places_for
from ktray.data.logs.outcomes import score_of
from ktray.data.logs.table import Table
from ktray.data.logs.typed import column_of, is_list, list_lengths
from ktray.data.source import DataSource, how_to_set
from ktray.errors import UserError


def joined(log: Table, side: Table, source: DataSource) -> tuple[Table, str]:
    """With a description of the key.

    A log's row is never multiplied: where its matches differ in a column, that column holds lists.
    """
    log = log.held()
    link, extras = Link(log, side, source), [*source.features, *source.groups]
    pairs = link.pairs()
    key, side_key = link.keys(pairs)
    names = [dict.fromkeys((log.header[ours], side.header[theirs])) for ours, theirs in pairs]
    on = " and ".join(" = ".join(map(shown, own)) for own in names)
    unmatched = int(np.count_nonzero(key < 0))
    if unmatched > len(key) / 2 or not len(side_key):
        raise UserError(
            f"{unmatched:,} of the {len(key):,} rows of {log.name} match no row of {side.name} on {on}. "
            f"If other columns link them, {how_to_set(*link.setting('NAME', 'NAME'))}"
        )
    order, matches = (
        stable_order(side_key),
        pa.array(key.astype(np.min_scalar_type(-len(side_key)), copy=False), mask=key < 0),
    )
    order = order[side_key[order] >= 0]
    starts, known = changes(side_key[order]), set(map(name_key, log.header))
    new = {
        name: cells
        for place, (name, cells) in enumerate(zip(side.header, link.theirs, strict=True))
        if name_key(name) not in known | {""} and place not in [own for _, own in pairs]
    }
    if pairs[0][0] not in places_for(log.header, "student") and name_key(MARKED_SKILLS) not in known:
        new |= _marked_skills({name: cells for name, cells in new.items() if name not in extras})
    added = {name: (_per_key(cells.take(order), starts), matches) for name, cells in new.items()}
    counts = log.counts | {"unmatched_rows": log.counts.get("unmatched_rows", 0) + unmatched}
    table = log.with_columns(added, joined=(*log.joined, *added), counts=counts)
    return table, f"{side.name} on {on}"


def _marked_skills(columns: dict[str, Cells]) -> dict[str, Cells]:
    """A Q-matrix has a column of 0 and 1 for each skill, and a 1 in nearly every row."""
    read = {name: column_of(cells) for name, cells in columns.items()}
    names = [name for name, own in read.items() if all(score_of(v) in (0, 1) for v in own.values if v)]
    if len(names) < max(2, len(columns) / 2):
        return {}
    marks = np.stack([read[name].each(lambda text: score_of(text) == 1) for name in names], axis=1)
    if marks.any(axis=1).mean() < 0.8:
        return {}
    skills = from_texts(names).take(marks.nonzero()[1])
    return {MARKED_SKILLS: pa.LargeListArray.from_arrays(offsets_of(marks.sum(axis=1)), skills)}


def _per_key(cells: Cells, starts: np.ndarray) -> Cells:
    """One value for each key, or else a list."""
    if starts.all() or not (changes(column_of(cells).same_codes()) & ~starts).any():
        return cells.take(np.flatnonzero(starts))
    cells, bounds = in_one_piece(cells), np.append(np.flatnonzero(starts), len(starts))
    if is_list(cells):
        cells, bounds = cells.flatten(), offsets_of(list_lengths(cells))[bounds]
    return pa.LargeListArray.from_arrays(bounds, cells)
