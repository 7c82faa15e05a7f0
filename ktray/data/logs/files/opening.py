"""The content decides what kind of file it is. Several files become one table."""

import codecs
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from ktray.data.logs.cells import Cells, end_to_end, from_texts, in_one_piece, listed
from ktray.data.logs.files.columnar import from_parquet
from ktray.data.logs.files.delimited import from_delimited
from ktray.data.logs.files.long_file import PARQUET_MARK
from ktray.data.logs.files.paths import File, read_files
from ktray.data.logs.files.records import JSON_START, from_json
from ktray.data.logs.files.titles import CERTAIN, Wanted
from ktray.data.logs.files.workbook import WORKBOOK_MARKS, from_workbook
from ktray.data.logs.formats import name_key
from ktray.data.logs.limits import check_limit
from ktray.data.logs.table import FILE, Table
from ktray.data.logs.typed import as_text, is_list
from ktray.data.source import how_to_set
from ktray.data.text import decode
from ktray.errors import UserError

_BATCH = 2000  # files that are parsed as one
_ENDINGS = re.compile(
    r"(\.(csv|tsv|txt|tab|dat|log|jsonl?|ndjson|parquet|pq|snappy|xls[xmb]?|ods|gz|zip))+$", re.I
)


def open_table(name: str, wanted: Wanted, others: Sequence[str] = ()) -> Table:
    """`others` may lie in the same folder, but are no part of it."""
    files = [_decoded(file, wanted.encoding) for file in read_files(name, others)]
    filled = [file for file in files if file.long or (file.content and not file.content.isspace())]
    if not filled:
        raise UserError(f"{name} is an empty file")
    return _opened(filled[0], wanted) if filled[0].label is None else _stacked(name, filled, wanted)


def stem_of(label: str) -> str:
    return _ENDINGS.sub("", label.rpartition("/")[2])


def _decoded(file: File, encoding: str | None) -> File:
    if file.content.startswith((PARQUET_MARK, *WORKBOOK_MARKS)) or (not encoding and file.content.isascii()):
        return file
    if file.long and encoding and codecs.lookup(encoding).name not in ("utf-8", "utf-8-sig"):
        file = File(file.name, file.label, file.read())
    try:
        return file._replace(content=decode(file.content, encoding).encode())
    except UnicodeError as error:
        raise UserError(f"{file.name} isn't in {encoding}, as data.encoding says: {error}") from None


def _opened(file: File, wanted: Wanted) -> Table:
    name, _, content, long = file
    if content.startswith(PARQUET_MARK):
        return from_parquet(name, long.path if long else content)
    if content.startswith(WORKBOOK_MARKS):
        return from_workbook(name, content, wanted)
    if JSON_START.match(content):
        return from_json(name, file.read())
    table = from_delimited(file, wanted)
    if (nuls := content.count(0, 0, 1000)) and (
        nuls > len(content[:1000]) / 4 or wanted.score(table.header) < CERTAIN
    ):
        raise UserError(
            f"{name} is not text, Parquet, a workbook or a zip. "
            f"If it is text with no byte-order mark, {how_to_set('encoding', 'utf-16-le')}"
        )
    return table


def _stacked(name: str, files: list[File], wanted: Wanted) -> Table:
    """The files' rows end to end, with a column for each file's name and for each `key=value` in its path."""
    table, lengths = _one_after_another(name, files, wanted) or _in_memory(name, files, wanted)
    header = table.header
    file = np.repeat(np.arange(len(files), dtype=np.int32), lengths)
    added = _from_paths([own.label or "" for own in files])
    added = {key: cells for key, cells in added.items() if name_key(key) not in map(name_key, header)}
    starts = np.cumsum([0, *lengths])

    def where(row: int) -> str:
        return _opened(files[file[row]], wanted).where(row - starts[file[row]])

    # Numbers in names that are otherwise alike give the files an order.
    is_series = len({re.sub(r"\d+", "", own.label or "") for own in files}) == 1
    return replace(table, name=name, header_line=None).with_columns(
        {key: (cells, file) for key, cells in added.items()}, where=where, stretch=None if is_series else file
    )


def _in_memory(name: str, files: list[File], wanted: Wanted) -> tuple[Table, list[int]]:
    """With each file's number of rows."""
    parts, lengths = [], []
    for table, columns, own in _batches(files, wanted):
        parts.append((replace(table, text=None), columns))
        lengths += own
        check_limit(name, len(columns[0]), "rows")
    header, columns = _end_to_end([part for part in parts if len(part[1][0])] or parts, wanted)
    return parts[0][0].rebuilt(header, [(cells, None) for cells in columns]), lengths


def _one_after_another(name: str, files: list[File], wanted: Wanted) -> tuple[Table, list[int]] | None:
    """The same for long files, which stay where they are, if they all have the same columns."""
    if sum(file.long is not None for file in files) <= len(files) / 2:
        return None
    tables = [_opened(file, wanted) for file in files]
    columns = {
        (*own.header, *(cells.type for cells in own.read(range(len(own.header)), 1))) for own in tables
    }
    if len(columns) > 1 or not all(own.has_ids and own.header for own in tables):
        return None
    lengths = [sum(len(cells) for [cells] in own.each_piece([0])) for own in tables]
    check_limit(name, sum(lengths), "rows")

    def pieces(places: Sequence[int]) -> Iterator[list[Cells]]:
        return (piece for own in tables for piece in own.each_piece(places))

    def first_pieces(places: Sequence[int], most: int) -> Iterator[list[Cells]]:
        for own, length in zip(tables, lengths, strict=True):
            yield (piece := own.read(places, most))
            if len(piece[0]) < length or not (most := most - length):
                return

    def read(places: Sequence[int], most: int | None) -> list[Cells]:
        found = pieces(places) if most is None else first_pieces(places, most)
        return list(map(end_to_end, zip(*found, strict=True)))

    return replace(tables[0], read=read, pieces=pieces, preamble=None), lengths


def _batches(files: list[File], wanted: Wanted) -> Iterator[tuple[Table, list[Cells], list[int]]]:
    """Tables, their columns, and each file's rows. Small files with one header are parsed at once."""
    start = singly = 0
    while start < len(files):
        table, batch, size = _opened(files[start], wanted), [], 0
        preamble = table.preamble or b""
        for file in files[start : start + _BATCH] if preamble and start >= singly else ():
            if (
                file.long
                or not file.content.startswith(preamble)
                or (size := size + len(file.content)) > 2**26
            ):
                break
            batch.append(list(filter(None, file.content[len(preamble) :].splitlines())))
        if len(batch) > 1:
            content = preamble + b"\n".join(b"\n".join(lines) for lines in batch if lines)
            with suppress(UserError):  # It comes again, with the file's own name and line.
                columns = from_delimited(File(table.name, None, content), wanted).whole()
                if len(columns[0]) == sum(map(len, batch)):
                    yield table, columns, list(map(len, batch))
                    start += len(batch)
                    continue
            singly = start + len(batch)
        columns = table.whole()
        if not table.has_ids and len(files) > 1:
            raise UserError(
                f"{table.name} numbers its students, so it can't be one of several files. Name it alone"
            )
        yield table, columns, [len(columns[0])]
        start += 1


def _end_to_end(parts: list[tuple[Table, list[Cells]]], wanted: Wanted) -> tuple[list[str], list[Cells]]:
    """Columns are matched by name. A file may lack some, if it is a log all the same."""

    def keys(header: list[str]) -> list[tuple[str, int]]:
        own = list(map(name_key, header))
        return [(key, own[:place].count(key)) for place, key in enumerate(own)]

    names = {key: name for t, _ in parts[::-1] for key, name in zip(keys(t.header), t.header, strict=True)}
    own = [dict(zip(keys(table.header), columns, strict=True)) for table, columns in parts]
    widest = max(own, key=len)
    for (table, _), columns in zip(parts, own, strict=True):
        is_part = columns.keys() <= widest.keys() and wanted.score(table.header) == CERTAIN
        if len(columns) < len(names) and not is_part:
            other = next(one for one, _ in parts if set(keys(one.header)) != columns.keys())
            raise UserError(
                f"{table.name} has the columns {listed(table.header, 8)}, but {other.name} has "
                f"{listed(other.header, 8)}. Name one file, or a pattern such as FOLDER/answers*.csv; "
                "a table of questions goes in data.join"
            )
    lengths = [len(columns[0]) for _, columns in parts]
    chained = [_chained([one.get(key) for one in own], lengths) for key in widest]
    return [names[key] for key in widest], chained


def _chained(pieces: list[Cells | None], lengths: list[int]) -> Cells:
    kinds = {piece.type for piece in pieces if piece is not None} - {pa.null()}
    if len(kinds) > 1:
        lists = all(is_list(piece) for piece in pieces if piece is not None and piece.type in kinds)
        kinds = {pa.list_(pa.string()) if lists else pa.large_string()}
        pieces = [piece if lists or piece is None else as_text(piece) for piece in pieces]
    kind = kinds.pop() if kinds else pa.null()
    own = (
        pa.nulls(n, kind) if piece is None else piece.cast(kind)
        for piece, n in zip(pieces, lengths, strict=True)
    )
    return pa.chunked_array(list(map(in_one_piece, own)), kind)


def _from_paths(labels: list[str]) -> dict[str, Cells]:
    """[files] for each column. A file is known by its own name or, where those repeat, by its folder's."""
    stems, folders = list(map(stem_of, labels)), [label.rpartition("/")[0] for label in labels]
    if len(set(stems)) < len(stems):
        stems = folders if len(set(folders)) == len(folders) else [_ENDINGS.sub("", own) for own in labels]
    pairs = [dict(re.findall(r"([^/=]+)=([^/]*)", folder)) if "=" in folder else {} for folder in folders]
    keys = dict.fromkeys(key for own in pairs for key in own)
    values = {
        key: [unquote(own.get(key, "")).replace("__HIVE_DEFAULT_PARTITION__", "") for own in pairs]
        for key in keys
    }
    return {key: from_texts(own) for key, own in (values | {FILE: stems}).items()}
