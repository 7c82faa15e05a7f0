"""Whole files under one root, on a local disk, S3 or GCS."""

import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from pyarrow import ArrowException, fs

from ktray.errors import StorageError, UserError

PARTIAL_SUFFIX = ".partial"


class Storage:
    """Paths are relative to the root and use `/`. A reader never sees half a file."""

    # Called before each change. Whoever leases the root sets it, to raise once the lease is lost.
    guard: Callable[[], None] | None = None

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        self.is_local = "://" not in self.location
        if self.is_local:
            self._files, self.root = fs.LocalFileSystem(), Path(location).expanduser().resolve().as_posix()
            return
        try:
            self._files, self.root = fs.FileSystem.from_uri(self.location)
        except (ArrowException, OSError) as error:
            raise UserError(f"can't open {self.location}: {error}") from error

    def address(self, path: str) -> str:
        """A path as the user would write it. A bucket's options stay at the end."""
        place, mark, options = (self.location, "", "") if self.is_local else self.location.partition("?")
        return f"{place.rstrip('/')}/{path}{mark}{options}"

    def read(self, path: str, start: int = 0, count: int | None = None) -> bytes | None:
        """The file's content, or `count` bytes of it; None if there is no such file."""
        with (
            self._explained("read", path),
            suppress(FileNotFoundError, NotADirectoryError),
            self._files.open_input_file(self._full(path)) as file,
        ):
            return file.read() if count is None else file.read_at(count, start)
        return None

    def write(self, path: str, content: bytes) -> None:
        if self.is_local:
            with self.writing(path) as file:
                file.write(content)
            return
        self.check_guard()
        # An object appears only once its upload is complete.
        with self._explained("write", path), self._files.open_output_stream(self._full(path), None) as file:
            file.write(content)

    @contextmanager
    def writing(self, path: str) -> Iterator[BinaryIO]:
        """A local file, which takes the place of `path` if the block ends well."""
        assert self.is_local
        self.check_guard()
        target = Path(self._full(path))
        partial = target.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
        with self._explained("write", path):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with partial.open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                partial.replace(target)
            finally:
                partial.unlink(missing_ok=True)

    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        self.check_guard()
        # On GCS, Arrow empties a folder and then misses its marker object, which only Arrow would make.
        with self._explained("delete", path), suppress(FileNotFoundError):
            kind = self._files.get_file_info(self._full(path)).type
            if kind == fs.FileType.Directory:
                self._files.delete_dir(self._full(path))
            elif kind != fs.FileType.NotFound:
                self._files.delete_file(self._full(path))

    def names(self, path: str = "") -> list[str]:
        """What a folder holds; nothing if there is no such folder."""
        # On GCS, only a recursive listing shows the folders that have no marker object.
        entries = self._entries(path, recursive=self._files.type_name == "gcs")
        return sorted({name.partition("/")[0] for name in entries})

    def sizes(self, path: str) -> dict[str, int]:
        """In bytes, of every file below a folder. A bucket gives a thousand for each request."""
        entries = self._entries(path, recursive=True)
        return {name: entry.size for name, entry in entries.items() if entry.is_file}

    def check_guard(self) -> None:
        if self.guard is not None:
            self.guard()

    def _entries(self, path: str, recursive: bool) -> dict[str, fs.FileInfo]:
        folder = self._full(path)
        with self._explained("list", path):
            found = self._files.get_file_info(
                fs.FileSelector(folder, allow_not_found=True, recursive=recursive)
            )
        return {name: entry for entry in found if (name := entry.path[len(folder) :].strip("/"))}

    def _full(self, path: str) -> str:
        return f"{self.root.rstrip('/')}/{path}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"can't {action} {self.address(path)}: {error.strerror or error}") from error
