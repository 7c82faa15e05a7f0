"""Cells of any type, from Python's values and as the text that a CSV file would hold."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from datetime import date, datetime
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.attempts import offsets_of
from ktray.data.logs.cells import BLANKS, Cells, Column, chunks_of, from_texts, in_one_piece, to_numpy
from ktray.data.logs.spelling import are_unjoinable, join_skills

_ALIKE = ({str}, {bool}, {int, float}, {datetime}, {date}, {list, tuple, set, np.ndarray}, {dict})


def is_list(cells: Cells) -> bool:
    return pa.types.is_nested(cells.type) and hasattr(cells.type, "value_type")


def is_number(cells: Cells) -> bool:
    return pa.types.is_floating(cells.type) or pa.types.is_integer(cells.type)


def from_values(values: Sequence[Any]) -> Cells:
    """Typed if they are all of a kind. Arrow alone would cut the times off a mix of dates and times."""
    kinds = set(map(type, values)) - {type(None)}
    if any(kinds <= alike for alike in _ALIKE):
        with suppress(pa.ArrowException, OverflowError, UnicodeError):
            return pa.array(values)
    if kinds & {list, tuple, set, np.ndarray}:
        lists = (value if isinstance(value, list | tuple | set | np.ndarray) else [value] for value in values)
        return pa.array([list(map(cell_text, own)) for own in lists], pa.list_(pa.string()))
    return from_texts(list(map(cell_text, values)))


def flattened(columns: Iterable[tuple[str, Cells]]) -> list[tuple[str, Cells]]:
    """A nested field is the column `outer.inner`, and a list of records is a list for each field."""
    flat = []
    for name, cells in columns:
        if pa.types.is_dictionary(cells.type):
            cells = pa.chunked_array(
                [own.dictionary_decode() for own in chunks_of(cells)], cells.type.value_type
            )
        if pa.types.is_struct(cells.type):
            flat += flattened(zip((f"{name}.{own.name}" for own in cells.type), cells.flatten(), strict=True))
        elif is_list(cells) and pa.types.is_struct(cells.type.value_type):
            offsets = offsets_of(list_lengths(cells))
            for inner, entries in flattened([(name, pc.list_flatten(cells))]):
                flat.append((inner, pa.LargeListArray.from_arrays(offsets, in_one_piece(entries))))
        else:
            flat.append((name, cells))
    return flat


def list_lengths(cells: Cells) -> np.ndarray:
    return to_numpy(pc.list_value_length(cells).fill_null(0))


def trimmed(cells: Cells) -> Cells:
    """Chunks that have nothing to trim aren't copied."""
    if not isinstance(text := as_text(cells), pa.ChunkedArray):
        return pc.utf8_trim(text, BLANKS)
    pairs = ((chunk, pc.utf8_trim(chunk, BLANKS)) for chunk in text.chunks)
    return pa.chunked_array([old if old.equals(new) else new for old, new in pairs], text.type)


def column_of(cells: Cells) -> Column:
    return Column.of(as_text(cells))


def as_text(cells: Cells) -> Cells:
    """No value is the empty text."""
    if pa.types.is_floating(cells.type):  # One blank turns a column of whole ids into floats.
        cells = cells.cast(pa.float64()) if cells.type == pa.float16() else cells
        values = pc.unique(cells)
        return from_texts(list(map(cell_text, values.to_pylist()))).take(pc.index_in(cells, values))
    try:
        text = join_skills(cells, are_unjoinable(cells)) if is_list(cells) else cells
        text = text if text.type == pa.large_string() else text.cast(pa.string())
    except pa.ArrowException:  # such as bytes that aren't UTF-8, or lists of lists
        return from_texts(list(map(cell_text, cells.to_pylist())))
    return text.fill_null("") if text.null_count else text


def cell_text(value: object) -> str:
    if value is None or (isinstance(value, float) and value != value):
        return ""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def brief(error: Exception) -> str:
    return ascii(str(error).partition("\n")[0])[1:-1]
