"""Parquet files and data frames."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from ktray.data.logs.cells import Cells, arrow_buffer, clean
from ktray.data.logs.files.long_file import changed
from ktray.data.logs.limits import check_limit
from ktray.data.logs.table import Table, numbered_rows
from ktray.data.logs.typed import brief, flattened, from_values
from ktray.errors import UserError

PIECE_ROWS = 2**19


def from_parquet(name: str, content: bytes | Path) -> Table:
    """A long file is given by its path."""
    import pyarrow.parquet

    def damaged(error: Exception) -> UserError:
        return UserError(f"{name} is a damaged Parquet file: {brief(error)}")

    def opened() -> Any:
        """Anew for each pass, since a folder may have more files than can be open."""
        reader = pa.OSFile(str(source)) if is_long else pa.BufferReader(source)
        return pyarrow.parquet.ParquetFile(reader, pre_buffer=False, buffer_size=2**20 * is_long)

    source = content if isinstance(content, Path) else arrow_buffer(content)
    is_long = isinstance(source, Path)
    try:
        file = opened()
        empty = file.schema_arrow.empty_table()
        # For each column here: the file's column that holds it, and its place among that one's fields.
        fields = [
            (inner, outer, place)
            for outer, cells in zip(empty.column_names, empty.columns, strict=True)
            for place, (inner, _) in enumerate(flattened([(outer, cells)]))
        ]
    except (pa.ArrowException, OSError, ValueError) as error:
        raise damaged(error) from error
    metadata = file.metadata
    check_limit(name, metadata.num_rows, "rows")

    def parts(places: Sequence[int], rows: int | None) -> Iterator[list[Cells]]:
        outers = list(dict.fromkeys(fields[place][1] for place in places))
        try:
            file, is_whole = opened(), rows is None or not metadata.num_rows
            if is_long and not file.metadata.equals(metadata):
                raise changed(name)
            for table in [file.read(outers)] if is_whole else file.iter_batches(rows, columns=outers):
                table.validate(full=True)
                own = {one: flattened([(one, table.column(table.column_names.index(one)))]) for one in outers}
                yield [own[fields[place][1]][fields[place][2]][1] for place in places]
        except (pa.ArrowException, OSError, ValueError) as error:
            raise damaged(error) from error

    def read(places: Sequence[int], most: int | None) -> list[Cells]:
        if (cells := next(parts(places, most), None)) is None:
            raise damaged(ValueError("it lacks the rows that it counts"))
        return cells

    header, pieces = [clean(field[0]) for field in fields], partial(parts, rows=PIECE_ROWS)
    return Table(name, header, read, numbered_rows(name), pieces=pieces if is_long else None)


def from_frame(name: str, frame: Any) -> Table:
    import pandas as pd

    if not isinstance(frame, pd.DataFrame):
        raise UserError(
            f"data must be a catalog name, a file or a pandas data frame, not {type(frame).__name__}"
        )
    check_limit(name, len(frame), "rows")
    frame = frame.reset_index([level for level in frame.index.names if level and level not in frame])

    def cells(series: pd.Series) -> Cells:
        if series.dtype != object and not isinstance(series.dtype, pd.SparseDtype):
            with suppress(pa.ArrowException, TypeError):
                return pa.array(series, from_pandas=True)
        return from_values(series.astype(object).where(series.notna(), None).tolist())

    columns = flattened((str(column), cells(series)) for column, series in frame.items())
    return Table.of(name, [column for column, _ in columns], [own for _, own in columns])
