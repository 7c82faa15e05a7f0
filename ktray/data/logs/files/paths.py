"""The files that a path stands for, unpacked: one file, a folder, a pattern, or a zip or something in one."""

# Path objects would take seconds for a folder of 100,000 files.
# ruff: noqa: PTH100, PTH110, PTH111, PTH112, PTH113, PTH118, PTH119, PTH120, PTH123, PTH202, PTH207

import glob
import gzip
import io
import os
import re
import stat
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import NamedTuple

from ktray.data.logs.files.long_file import GZIP_MARK, ZIP_MARK, LongFile
from ktray.data.logs.limits import check_limit
from ktray.errors import UserError

_STEP = 2**28
# What lies beside the data: hidden files, Spark's markers, Excel's locks, and notes.
_NO_DATA = re.compile(
    r"(^|/)(\.|_|~\$)[^=]*$|(^|/)(readme|licen[cs]e|copying|about|thumbs|desktop)(\.\w+)?$"
    r"|\.(md|pdf|docx?|html?|png|jpe?g|crc|ya?ml|py|ipynb|r)$",
    re.I,
)


class File(NamedTuple):
    name: str
    label: str | None  # its path within the folder, pattern or zip
    content: bytes  # of a long file, only its start
    long: LongFile | None = None

    def read(self, least: int | None = None) -> bytes:
        """All of it, or else at least so many bytes."""
        blocks = [self.content]
        for block in self.long.rest() if self.long else ():
            if least is not None and sum(map(len, blocks)) >= least:
                break
            blocks.append(block)
        return b"".join(blocks)


def is_pattern(name: str) -> bool:
    return bool(re.search(r"[*?[]", name)) and not os.path.lexists(os.path.expanduser(name))


def paths_of(name: str) -> list[tuple[str, str | None]]:
    """The paths and labels of a folder's or a pattern's files, in natural order; else the path itself."""
    path = os.path.expanduser(name)
    if archive := _archive_above(path):
        return [(str(archive), None)]
    if os.path.isdir(path):
        root, found = path, [path]
    elif is_pattern(path):
        root, found = os.path.dirname(re.split(r"[*?[]", path)[0]), glob.glob(path, recursive=True)
    else:
        return [(path, None)]
    files = {file for one in found for file in _files_under(one)}
    labels = {file[len(root) :].lstrip(os.sep).replace(os.sep, "/"): file for file in files}
    return [(labels[label], label) for label in _data_among(name, list(labels))]


def paths_apart_from(name: str, others: Sequence[str]) -> list[tuple[str, str | None]]:
    """`others` may lie in the same folder, but are no part of it."""
    paths = paths_of(name)
    if paths[0][1] is None or not others:
        return paths
    apart = {os.path.realpath(path) for other in others for path, _ in paths_of(other)}
    names = set(map(os.path.basename, apart))
    return [p for p in paths if os.path.basename(p[0]) not in names or os.path.realpath(p[0]) not in apart]


def read_files(name: str, others: Sequence[str] = ()) -> Iterator[File]:
    paths, size = paths_apart_from(name, others), 0
    archive, of_all = _archive_above(os.path.expanduser(name)), cache(lambda: _size_of(paths))
    within = Path(name).expanduser().relative_to(archive).as_posix() if archive else None
    for path, label in _with_progress(paths):
        whole = _file(path if label or archive else name, label, of_all)
        for file in _members(whole, within, others) if _is_archive(whole.content) else [whole]:
            size += file.long.size if file.long else len(file.content)
            check_limit(name, size, "bytes")
            yield file


def _files_under(path: str) -> list[str]:
    if not os.path.isdir(path):
        return [path]

    def refuse(error: OSError) -> None:
        raise UserError(f"can't read {error.filename}: {error.strerror}")

    return [
        os.path.join(folder, file) for folder, _, files in os.walk(path, onerror=refuse) for file in files
    ]


def _data_among(name: str, labels: list[str]) -> list[str]:
    def natural(label: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(20), label)

    if not (labels := [label for label in labels if not _NO_DATA.search(label)]):
        raise UserError(f"can't read {name}: there is no data file there")
    check_limit(name, len(labels), "files")
    return sorted(sorted(labels), key=natural)


def _with_progress(files: list) -> Iterator:
    if len(files) < 1000:
        return iter(files)
    from tqdm import tqdm

    every = 0.2 if sys.stderr.isatty() else 5
    return iter(tqdm(files, "Reading", unit=" files", mininterval=every, leave=False))


def _archive_above(path: str) -> Path | None:
    if os.path.lexists(path):
        return None
    return next((up for up in Path(path).parents if os.path.isfile(up) and zipfile.is_zipfile(up)), None)


def _is_archive(content: bytes) -> bool:
    """A workbook is a zip too."""
    if not content.startswith(ZIP_MARK):
        return False
    try:
        names = zipfile.ZipFile(io.BytesIO(content)).namelist()
    except (zipfile.BadZipFile, OSError, ValueError, NotImplementedError):
        return False
    return {"[Content_Types].xml", "mimetype"}.isdisjoint(names)


def _members(archive: File, within: str | None, others: Sequence[str]) -> Iterator[File]:
    apart = {os.path.abspath(os.path.expanduser(other)) for other in others}
    try:
        packed = zipfile.ZipFile(io.BytesIO(archive.content))
        members = {
            member.filename: member
            for member in packed.infolist()
            if not member.is_dir()
            and (not within or within == member.filename or fnmatchcase(member.filename, within)
                 or member.filename.startswith(f"{within}/"))
            and os.path.abspath(f"{os.path.expanduser(archive.name)}/{member.filename}") not in apart
        }  # fmt: skip
        labels = _data_among("/".join(filter(None, [archive.name, within])), list(members))
        check_limit(archive.name, sum(members[label].file_size for label in labels), "bytes")
        for label in _with_progress(labels):
            name = f"{archive.name}/{label}"
            yield File(name, label if len(labels) > 1 else archive.label, _unpacked(name, packed.read(label)))
    except (zipfile.BadZipFile, zlib.error, OSError, EOFError, RuntimeError, ValueError) as error:
        raise UserError(f"{archive.name} is a damaged or locked zip file: {error}") from error


def _size_of(paths: list[tuple[str, str | None]]) -> int:
    return sum(os.path.getsize(path) for path, _ in paths if os.path.exists(path))


def _file(name: str, label: str | None, of_all: Callable[[], int]) -> File:
    try:
        with open(os.path.expanduser(name), "rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            check_limit(name, status.st_size, "bytes")
            if stat.S_ISCHR(status.st_mode):
                raise UserError(f"{name} is a device, not a log")
            if stat.S_ISREG(status.st_mode) and (long := LongFile.of(name, file, status.st_size, of_all)):
                return File(name, label, long.head, long)
            return File(name, label, _unpacked(name, file.readall()))
    except (OSError, ValueError) as error:
        raise UserError(f"can't read {name}: {getattr(error, 'strerror', error)}") from error


def _unpacked(name: str, packed: bytes) -> bytes:
    if not packed.startswith(GZIP_MARK):
        return packed
    try:
        with gzip.open(io.BytesIO(packed)) as file:
            content = file.read(min(_STEP, 2000 * len(packed)))
            check_limit(name, file.tell(), "bytes")
            while file.read(_STEP // 64):  # A large file is measured before it is given any memory.
                check_limit(name, file.tell(), "bytes")
            size = file.tell()
            file.seek(0)
            return content if size == len(content) else file.read(size)
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"{name} is a damaged gzip file: {error}") from error
