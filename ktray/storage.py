"""Whole files under one root, on a local disk, S3 or GCS."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from pyarrow import ArrowException, fs

from ktray.errors import StorageError, UserError

PARTIAL_SUFFIX = ".partial"


class Storage:
    """Paths are relative to the root and use `/`. A reader never sees half a file."""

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

    def read(self, path: str) -> bytes | None:
        """The file's content, or None if there is no such file."""
        with (
            self._explained("read", path),
            suppress(FileNotFoundError, NotADirectoryError),
            self._files.open_input_file(self._full(path)) as file,
        ):
            return file.read()
        return None

    def write(self, path: str, content: bytes) -> None:
        with self._explained("write", path):
            if self.is_local:
                _replace(Path(self._full(path)), content)
            else:  # An object appears only once its upload is complete.
                with self._files.open_output_stream(self._full(path), compression=None) as file:
                    file.write(content)

    def delete(self, path: str) -> None:
        """Remove a file or a whole folder, if it is there."""
        with self._explained("delete", path):
            kind = self._files.get_file_info(self._full(path)).type
            if kind == fs.FileType.Directory:
                self._files.delete_dir(self._full(path))
            elif kind != fs.FileType.NotFound:
                self._files.delete_file(self._full(path))

    def names(self, path: str = "") -> list[str]:
        """What a folder holds; nothing if there is no such folder."""
        with self._explained("list", path):
            entries = self._files.get_file_info(fs.FileSelector(self._full(path), allow_not_found=True))
        return sorted(entry.base_name for entry in entries)

    def _full(self, path: str) -> str:
        return f"{self.root}/{path}".rstrip("/")

    @contextmanager
    def _explained(self, action: str, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StorageError(f"can't {action} {self.location}/{path}: {error.strerror or error}") from error


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_SUFFIX}")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
