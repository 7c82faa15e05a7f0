"""The folder of prepared logs. It only saves time, so nothing that goes wrong with it is an error.

An entry is called KEY.DIGEST.arrow, after the digest of its own bytes, which is checked on every use.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from platformdirs import user_cache_path

from ktray.data.digests import digest_of_files
from ktray.data.mapped import mapped, title_of
from ktray.errors import UserError
from ktray.storage import PARTIAL_SUFFIX

LIMIT_VARIABLE, _DEFAULT_GB = "KTRAY_CACHE_GB", 10
_SUFFIX = ".arrow"
_ABANDONED = 3600  # seconds since a partial file last grew


class Entry(NamedTuple):
    path: Path
    size: int
    used: float  # seconds since 1970

    @property
    def title(self) -> str:
        if self.path.suffix == PARTIAL_SUFFIX:
            return "(unfinished)"
        with suppress(OSError, pa.ArrowException, ValueError, LookupError, TypeError):
            return title_of(self.path)
        return "(damaged)"


class Cache:
    def __init__(self) -> None:
        self.folder, self.limit = user_cache_path("ktray") / "logs", _limit()

    def find(self, key: str, shared: Callable[[], object]) -> Any:
        """None if there is no whole entry."""
        with suppress(OSError):
            for path in self.folder.glob(f"{key}.*{_SUFFIX}") if self._is_own() else ():
                if path.name == f"{key}.{digest_of_files([str(path)])}{_SUFFIX}":
                    with suppress(OSError):  # A read-only cache still serves.
                        os.utime(path)
                    return mapped(path, shared)
                path.unlink()
        return None

    def add(self, key: str, content: pa.RecordBatch, spared: Collection[str] = ()) -> Path | None:
        """None if there is no room, even after the entries not `spared` have gone."""
        with suppress(OSError):
            self.folder.mkdir(0o700, parents=True, exist_ok=True)
            if self._is_own() and self._make_room(pa.ipc.get_record_batch_size(content) + 2**12, spared):
                return self._write(key, content)
        return None

    def entries(self) -> list[Entry]:
        """The last one used comes first."""
        found = []
        for path in (path for suffix in (_SUFFIX, PARTIAL_SUFFIX) for path in self.folder.glob(f"*{suffix}")):
            with suppress(OSError):  # Another process has removed it.
                status = path.stat()
                found.append(Entry(path, status.st_size, status.st_mtime))
        return sorted(found, key=lambda entry: -entry.used)

    def clear(self) -> None:
        """A run that has an entry open keeps it until it ends."""
        for entry in self.entries():
            try:
                entry.path.unlink(missing_ok=True)
            except OSError as error:
                raise UserError(f"can't delete {entry.path}: {error.strerror}") from error

    def _is_own(self) -> bool:
        """In a place that users share, someone else may have made the folder."""
        return not hasattr(os, "getuid") or self.folder.stat().st_uid == os.getuid()

    def _make_room(self, size: int, spared: Collection[str]) -> bool:
        entries, removable = [], []
        for entry in self.entries():
            is_partial = entry.path.suffix == PARTIAL_SUFFIX
            if is_partial and time.time() - entry.used > _ABANDONED:
                entry.path.unlink(missing_ok=True)
                continue
            entries.append(entry)
            if not is_partial and entry.path.name.partition(".")[0] not in spared:
                removable.append(entry)
        # As much again stays free on the disk, for the results.
        room = min(self.limit - sum(e.size for e in entries), shutil.disk_usage(self.folder).free - size)
        if room + sum(entry.size for entry in removable) < size:
            return False
        while room < size:
            oldest = removable.pop()
            oldest.path.unlink(missing_ok=True)
            room += oldest.size
        return True

    def _write(self, key: str, content: pa.RecordBatch) -> Path:
        """It needs no fsync: what a power cut spoils fails its digest."""
        handle, partial = tempfile.mkstemp(PARTIAL_SUFFIX, dir=self.folder)  # for this user's eyes only
        try:
            with os.fdopen(handle, "wb") as file, pa.ipc.new_file(file, content.schema) as writer:
                writer.write_batch(content)
            return Path(partial).replace(self.folder / f"{key}.{digest_of_files([partial])}{_SUFFIX}")
        finally:
            Path(partial).unlink(missing_ok=True)


def _limit() -> int:
    """In bytes."""
    text = os.environ.get(LIMIT_VARIABLE) or _DEFAULT_GB
    with suppress(ValueError, OverflowError):
        if (limit := round(float(text) * 1e9)) >= 0:
            return limit
    raise UserError(f"{LIMIT_VARIABLE} should be a number of gigabytes, or 0 for no cache, not {text!r}")
