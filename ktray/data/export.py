"""The one writer of the tables that users ask for by file name."""

import gzip
import os
from collections.abc import Callable, Iterable
from contextlib import nullcontext
from itertools import chain
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from ktray.data.logs.files.paths import paths_of
from ktray.data.logs.spelling import are_unjoinable, escape_formulas, join_skills
from ktray.data.logs.typed import is_list
from ktray.errors import UserError
from ktray.storage import Storage

PIECE = 2**18  # rows
Pieces = Callable[[], Iterable[pa.Table]]  # one or more, the same on every call

_TEXT = (pa.string(), pa.large_string())
_DELIMITERS = {".csv": ",", ".tsv": "\t", ".txt": "\t"}
_ENDINGS = (".parquet", ".pq", *_DELIMITERS, *(f"{ending}.gz" for ending in _DELIMITERS))


def check_output(path: str | Path, inputs: Iterable[str | Path] = ()) -> Path:
    """Refuse, before any work is done, a file that `write_table` can't or mustn't write."""
    target = Path(path).expanduser()
    if not target.name.lower().endswith(_ENDINGS):
        raise UserError(f"can't tell how to write {path}: end its name in .parquet, .csv or .tsv")
    if target.is_dir():
        raise UserError(f"{path} is a folder; give the name of a file")
    for log in (path for own in inputs if target.exists() for path, _ in paths_of(os.fspath(own))):
        if Path(log).exists() and target.samefile(log):
            raise UserError(f"{path} is the log being read, and would be lost. Write to another file")
    return target


def write_table(table: pa.Table, path: str | Path) -> None:
    write_pieces(lambda: (table[start : start + PIECE] for start in range(0, len(table) or 1, PIECE)), path)


def write_pieces(pieces: Pieces, path: str | Path) -> None:
    """Parquet, CSV or TSV by the file's ending, whole or not at all."""
    target = check_output(path)
    name = target.name.lower()
    with Storage(target.parent).writing(target.name) as file:
        if delimiter := _DELIMITERS.get("." + name.removesuffix(".gz").rpartition(".")[2]):
            with gzip.GzipFile("", "wb", 6, file) if name.endswith(".gz") else nullcontext(file) as text:
                _write_text(pieces, text, delimiter)
        else:
            first = next(tables := iter(pieces()))
            with pyarrow.parquet.ParquetWriter(file, first.schema) as writer:
                for piece in chain([first], tables):
                    writer.write_table(piece)


def _write_text(pieces: Pieces, file: IO[bytes] | gzip.GzipFile, delimiter: str) -> None:
    """A first pass settles what must hold for the whole file."""
    is_ascii, as_json = True, False
    for piece in pieces():
        is_ascii &= "".join(piece.column_names).isascii() and all(map(_is_ascii, piece.columns))
        as_json |= any(map(are_unjoinable, filter(is_list, piece.columns)))
    if not is_ascii:  # Excel reads UTF-8 only after a byte-order mark.
        file.write("\N{BYTE ORDER MARK}".encode())
    for number, piece in enumerate(pieces()):
        options = pyarrow.csv.WriteOptions(include_header=not number, delimiter=delimiter)
        pyarrow.csv.write_csv(_for_spreadsheets(piece, as_json), file, options)


def _is_ascii(cells: pa.ChunkedArray) -> bool:
    cells = _decoded(pc.list_flatten(cells) if is_list(cells) else cells)
    return cells.type not in _TEXT or pc.all(pc.string_is_ascii(cells), min_count=0).as_py()


def _decoded(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return cells.cast(cells.type.value_type) if pa.types.is_dictionary(cells.type) else cells


def _for_spreadsheets(table: pa.Table, as_json: bool) -> pa.Table:
    def text(cells: pa.ChunkedArray) -> pa.ChunkedArray:
        cells = join_skills(cells, as_json) if is_list(cells) else _decoded(cells)
        return escape_formulas(cells) if cells.type in _TEXT else cells

    names = escape_formulas(pa.array(table.column_names, pa.string())).to_pylist()
    return pa.table([text(column) for column in table.columns], names)
