"""A file's content, unpacked; and a workbook's sheets as CSV."""

import csv
import gzip
import io
import zipfile
import zlib
from pathlib import Path

from ktray.data.logs.cells import listed, shown
from ktray.data.logs.limits import check_limit
from ktray.data.logs.typed import cell_text
from ktray.errors import UserError

WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_STEP = 2**28


def read_content(name: str) -> bytes:
    path = Path(name).expanduser()
    try:
        check_limit(name, path.stat().st_size, "bytes")
        if path.is_char_device():
            raise UserError(f"{name} is a device, not a log")
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise UserError(f"can't read {name}: {getattr(error, 'strerror', error)}") from error
    return _unzipped(name, content) if content.startswith(b"\x1f\x8b") else content


def _unzipped(name: str, packed: bytes) -> bytes:
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            content = file.read(_STEP)
            check_limit(name, file.tell(), "bytes")
            while file.read(_STEP // 64):  # A large file is measured before it is given any memory.
                check_limit(name, file.tell(), "bytes")
            size = file.tell()
            file.seek(0)
            return content if size == len(content) else file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{name} is a damaged gzip file: {error}") from error


def read_sheets(name: str, content: bytes, wanted: str | None) -> dict[str, bytes]:
    """The sheets that hold something. A line of the CSV is a row of the sheet."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith(b"PK"):
            size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
            check_limit(name, size, "bytes")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        if wanted is not None and wanted not in book.sheet_names:
            raise UserError(f"{name} has no sheet called {shown(wanted)}; it has {listed(book.sheet_names)}")
        sheets = {
            sheet: _as_csv(
                book.get_sheet_by_name(sheet, load_merged_cells=False).to_python(skip_empty_area=False)
            )
            for sheet in ([wanted] if wanted else book.sheet_names)
        }
    except (CalamineError, zipfile.BadZipFile, OSError, ValueError, NotImplementedError) as error:
        raise UserError(f"{name} is a damaged workbook, or an archive to unzip first: {error}") from error
    return {sheet: text for sheet, text in sheets.items() if text.strip(b',"\r\n')}


def _as_csv(rows: list[list]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(map(cell_text, row) for row in rows)
    return text.getvalue().encode()
