"""A large log is prepared once. What is kept of it is named by everything that went into it."""

import json
import os
import stat
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from xxhash import xxh3_128

import ktray
from ktray.data.attempts import Attempts
from ktray.data.audit import Finding
from ktray.data.cache import Cache
from ktray.data.dataset import Dataset
from ktray.data.digests import digest_of_files
from ktray.data.logs import Log
from ktray.data.logs.files.paths import paths_apart_from
from ktray.data.logs.files.query import is_repeatable
from ktray.data.logs.limits import LIMITS
from ktray.data.mapped import mapped, packed
from ktray.data.source import DataSource
from ktray.errors import UserError
from ktray.memory import give_back

LARGE = 2**25  # bytes, in all of a log's files
_DRAW_KEYS = {"test_share", "folds", "split_seed"}  # Logs that differ only in these share their attempts.
_LIBRARIES = ("beautifulsoup4", "duckdb", "numpy", "pandas", "pyarrow", "pydantic", "python-calamine")
# Taken on import, since an upgrade may replace the files under a process that runs the old code.
_CODE = xxh3_128(b"\0".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py"))))).hexdigest()

Made = TypeVar("Made")


class _Files(NamedTuple):
    content: str  # a digest
    changes: list[tuple[int, int, int]]  # These show a file that was rewritten with the same content.


class Prepared:
    """What the cache has for one source. For a small log, a pipe or a data frame it has nothing."""

    def __init__(self, source: DataSource, is_frame: bool) -> None:
        self._source, self._cache = source, Cache()
        self._files = None if is_frame or not self._cache.limit else _large_files(source)

    def log(self, read: Callable[[], tuple[Log, list[Finding]]]) -> tuple[Log, list[Finding]]:
        if self._files is None:
            return read()
        if found := self._cache.find(self._key("log"), lambda: None):
            return found
        made = read()
        _compute(made[0].attempts, "checksum", "inputs_checksum")
        made = self._kept("log", made)
        give_back()
        return made

    def dataset(self, split: Callable[[], Dataset], of_log: Callable[[], Attempts]) -> Dataset:
        """Where its attempts are the log's, they are stored only once."""
        if self._files is None:
            return split()
        if found := self._cache.find(self._key("split"), self._stored_attempts):
            return found
        made = split()
        _compute(made, "key", "layout", "folds", "stretches")
        made = self._kept("split", made, of_log())
        give_back()
        return made

    def _stored_attempts(self) -> Attempts:
        """A split is only valid with these. The files may have changed since their digest was taken."""
        if found := self._cache.find(self._key("log"), lambda: None):
            return found[0].attempts
        raise FileNotFoundError

    def _kept(self, kind: str, made: Made, shared: object = None) -> Made:
        """From its new entry, if it may have one."""
        source = self._source
        if _large_files(source) != self._files or (source.query and not is_repeatable(source.query)):
            return made
        title = f"{kind} of {os.path.abspath(os.path.expanduser(source.path))!r}"  # noqa: PTH100, PTH111
        if path := self._cache.add(self._key(kind), packed(made, title, shared), [self._key("log")]):
            with suppress(OSError):  # Another process has cleared the cache.
                return mapped(path, lambda: shared)
        return made

    def _key(self, kind: str) -> str:
        assert self._files is not None
        options = self._source.model_dump(exclude=_DRAW_KEYS if kind == "log" else None)
        named_by = [kind, self._files.content, options, _CODE, _versions(), LIMITS]
        return xxh3_128(json.dumps(named_by).encode()).hexdigest()


def _large_files(source: DataSource) -> _Files | None:
    """All that the reader would open. A query can open none. None also if the reader would refuse one."""
    others = [*source.join, *filter(None, [source.test])]
    with suppress(OSError, ValueError, UserError):
        listed = [paths_apart_from(source.path, others), *(paths_apart_from(name, []) for name in others)]
        if source.test is not None:
            listed.append(paths_apart_from(source.test, source.join))
        paths = list(dict.fromkeys(path for own in listed for path, _ in own))
        statuses = list(map(os.stat, paths))
        is_large = LARGE <= sum(own.st_size for own in statuses) <= LIMITS["bytes"] * len(listed)
        if is_large and all(stat.S_ISREG(own.st_mode) for own in statuses):
            # Where they lie decides which members of a zip are the log's.
            places = [os.path.relpath(*map(os.path.expanduser, (name, source.path))) for name in others]
            content = json.dumps([listed, places, digest_of_files(paths)])
            changes = [(own.st_ino, own.st_mtime_ns, own.st_ctime_ns) for own in statuses]
            return _Files(xxh3_128(content.encode()).hexdigest(), changes)
    return None


def _compute(owner: Any, *names: str) -> None:
    """Cached properties are stored with their owner."""
    for name in names:
        getattr(owner, name)


@cache
def _versions() -> list[str]:
    found = [ktray.__version__, sys.version, sys.byteorder]
    for name in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found.append(f"{name} {version(name)}")
    return found
