"""Reading and writing the files of a result folder."""

import io
import json
import warnings
import zlib
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Self, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import ValidationError

from ktray.errors import FEW, DamageWarning, UserError
from ktray.results.damage import Damaged, altered_files, damaged_files
from ktray.results.model_card import CARD, WEIGHTS
from ktray.results.rebuild import rebuilt_study
from ktray.results.schema import FORMAT_VERSION, Record, RunRecord, Study
from ktray.storage import Storage

STUDY = "ktray.json"
STUDY_COPY = "ktray.copy.json"
RUNS, SUMMARY, EPOCHS = "runs.parquet", "summary.parquet", "epochs.parquet"
RUN = "run.json"
CHECKPOINT = "checkpoint.safetensors"
PREDICTIONS = "predictions.parquet"
SKILLS = "skills.parquet"
TRACEBACK = "traceback.txt"  # of a failed run
REPORT = "report.html"
TABLES = (RUNS, SUMMARY, EPOCHS, SKILLS)
UNMARKED = {
    "runs",
    "data",
    "earlier",
    "tensorboard",
    "figures",
    "best",
    "best.yaml",
    REPORT,
}  # anyone's names

REQUESTS = 16  # to a bucket at once

R = TypeVar("R", bound=Record)


class _Contents(Record):
    """What `run.json` holds beside the record: the size and CRC-32 of each file that was written with it."""

    files: Mapping[str, int | None] = dict.fromkeys([WEIGHTS, CARD, PREDICTIONS, SKILLS])  # if it doesn't say
    checksums: Mapping[str, int] = {}


@dataclass(frozen=True)
class StoredRun:
    record: RunRecord | None = None  # None if it hasn't ended, or `run.json` is damaged
    damage: dict[str, str] = field(default_factory=dict)  # what is wrong, by the file's name

    @property
    def whole(self) -> RunRecord | None:
        return None if self.damage else self.record

    @property
    def scored(self) -> RunRecord | None:
        """Analysis can do without the model."""
        return None if self.damage.keys() & {PREDICTIONS, SKILLS} else self.record


class ResultFolder:
    def __init__(self, storage: Storage) -> None:
        self.storage = storage
        self.damage: dict[str, str] = {}  # a sentence for each part that was damaged when it was last read

    @classmethod
    def at(cls, location: str | Path) -> Self:
        return cls(Storage(location))

    def note_damage(self, part: str, faults: Sequence[str], outcome: str = "") -> None:
        """Keep and warn of what is wrong with a part of the folder. No `faults` means that it is whole."""
        before = self.damage.pop(part, None)
        if faults:
            more = f", and {len(faults) - FEW:,} more" * (len(faults) > FEW)
            self.damage[part] = f"{', '.join(faults[:FEW])}{more}; {outcome}"
            if self.damage[part] != before:
                warnings.warn(f"in {self.storage.location}, {self.damage[part]}", DamageWarning, stacklevel=2)

    def study(self) -> Study:
        """From `ktray.json`, or else from its copy, or else from the runs."""
        try:
            if study := self._record(STUDY, Study):
                self.note_damage(STUDY, [])
                return study
            fault = "missing"
            error = Damaged(f"{self.storage.location} is not a ktray result folder: it has no {STUDY}")
        except Damaged as damaged:
            fault, error = "damaged", damaged
        with suppress(Damaged):
            if study := self._record(STUDY_COPY, Study):
                self.note_damage(STUDY, [f"{STUDY} is {fault}"], "its copy is used")
                return study
        runs = self.stored_runs((listed := self.listed_runs()) or self._unlisted_runs())
        if not (records := [run.record for run in runs.values() if run.record]):
            raise error
        unreadable = run_faults({run_id: run for run_id, run in runs.items() if not run.record})
        outcome = "the runs are grouped by their settings until the sweep is run again"
        self.note_damage(STUDY, [f"{STUDY} is {fault}", *unreadable], outcome)
        return rebuilt_study(Path(self.storage.root).name, records, listed)

    def is_ktrays(self) -> bool:
        """Whether it has a study, or what one can be made from."""
        with suppress(Damaged):
            return bool(self.study())
        return False

    def write_study(self, study: Study) -> None:
        content = study.model_dump_json(indent=1).encode()
        for name in (STUDY, STUDY_COPY):
            self.storage.write(name, content)

    def listed_runs(self) -> dict[str, str | None]:
        """The stage of each run in `runs.parquet`; none if that is damaged."""
        with suppress(Damaged, KeyError):
            columns = self.table(RUNS, ["run_id", "stage"]).to_pydict()
            return dict(zip(columns["run_id"], columns["stage"], strict=True))
        return {}

    def run(self, run_id: str) -> RunRecord | None:
        return self._record(run_path(run_id, RUN), RunRecord)

    def whole_run(self, run_id: str) -> RunRecord | None:
        """A run whose files were damaged or removed counts as not run."""
        return self.stored_run(run_id).whole

    def stored_run(
        self, run_id: str, sizes: Mapping[str, int] | None = None, thorough: bool = False
    ) -> StoredRun:
        """`sizes` are those of its files, if they have been listed already.

        If `thorough`, files on a disk are read through. A bucket checks its own content.
        """
        path = run_path(run_id, RUN)
        if (content := self.storage.read(path)) is None:
            return StoredRun()
        try:
            record, contents = (
                parse_record(content, RunRecord, self.storage.address(path)),
                parse_record(content, _Contents, path),
            )
        except Damaged:
            return StoredRun(None, {RUN: "damaged"})
        if record.run_id != run_id:
            return StoredRun(None, {RUN: "another run's"})
        if record.status != "done":
            return StoredRun(record)
        place = f"runs/{run_id}"
        damage = {}
        if not sizes or damaged_files(self.storage, place, contents.files, sizes):
            # A listing that is older than the record may lack files that a running sweep has since written.
            damage = damaged_files(self.storage, place, contents.files, self.storage.sizes(place))
        if thorough and self.storage.is_local and not damage:
            damage = altered_files(self.storage, place, contents.files, contents.checksums)
        return StoredRun(record, damage)

    def stored_runs(self, run_ids: Iterable[str], thorough: bool = False) -> dict[str, StoredRun]:
        """Those of these that have ended. It takes one listing, and in a bucket one read for each."""
        sizes: dict[str, dict[str, int]] = {}
        for path, size in self.storage.sizes("runs").items():
            run_id, _, name = path.partition("/")
            sizes.setdefault(run_id, {})[name] = size
        ended = [run_id for run_id in run_ids if RUN in sizes.get(run_id, ())]
        with ThreadPoolExecutor(REQUESTS) as pool:
            each = map if self.storage.is_local else pool.map
            return dict(
                zip(ended, each(lambda run: self.stored_run(run, sizes[run], thorough), ended), strict=True)
            )

    def write_run(self, record: RunRecord, files: Mapping[str, bytes], kept: _Contents | None = None) -> None:
        """The record goes last, as the mark that the other files are whole. `kept` describes older ones."""
        for name, content in files.items():
            self.storage.write(run_path(record.run_id, name), content)
        if record.status != "failed":
            self.storage.delete(run_path(record.run_id, TRACEBACK))
        kept = kept or _Contents(files={})
        fields = json.loads(record.model_dump_json()) | {
            "files": {**kept.files, **{name: len(content) for name, content in files.items()}},
            "checksums": {**kept.checksums, **{name: zlib.crc32(content) for name, content in files.items()}},
        }
        self.storage.write(run_path(record.run_id, RUN), json.dumps(fields, indent=1).encode())
        if record.status == "done":  # A later sweep takes a pruned or failed run up again.
            self.storage.delete(run_path(record.run_id, CHECKPOINT))

    def amend_run(self, record: RunRecord, files: Mapping[str, bytes]) -> None:
        """Replace some files of a run that is done."""
        path = run_path(record.run_id, RUN)
        self.write_run(record, files, parse_record(self.storage.read(path) or b"", _Contents, path))

    def table(self, path: str, columns: list[str] | None = None, coded: bool = False) -> pa.Table:
        """If `coded`, text comes as dictionaries, which take four bytes a row."""
        content = self.storage.read(path)
        if content is None:
            raise Damaged(f"{self.storage.address(path)} is missing")
        try:
            return _decoded(content, columns, coded)
        except (pa.ArrowException, OSError) as error:
            raise Damaged(
                f"{self.storage.address(path)} is damaged: {error}. Delete it, and run the sweep again"
            ) from error

    def write_table(self, path: str, table: pa.Table) -> None:
        self.storage.write(path, parquet_bytes(table))

    def _unlisted_runs(self) -> list[str]:
        """A run that was copied among someone's own files doesn't make their folder ktray's."""
        names = {name for name in self.storage.names() if not name.startswith(".")}
        is_ours = names & {STUDY, STUDY_COPY, *TABLES} or names <= UNMARKED
        return self.storage.names("runs") if is_ours else []

    def _record(self, path: str, kind: type[R]) -> R | None:
        content = self.storage.read(path)
        return None if content is None else parse_record(content, kind, self.storage.address(path))


def _decoded(content: bytes, columns: list[str] | None, coded: bool) -> pa.Table:
    # Arrow's threads would outlive this call holding `content`, and abort a Python that is exiting.
    file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False)
    if not coded or not file.num_row_groups:
        return file.read(columns, use_threads=False)
    texts = [leaf.path for leaf in file.schema if leaf.physical_type == "BYTE_ARRAY"]
    file = pq.ParquetFile(pa.BufferReader(content), pre_buffer=False, read_dictionary=texts)
    # Arrow can't read lists of codes from several row groups at once.
    groups = (file.read_row_group(n, columns, use_threads=False) for n in range(file.num_row_groups))
    return pa.concat_tables(groups)


def run_faults(runs: Mapping[str, StoredRun]) -> list[str]:
    return [
        f"{run_path(run_id, name)} is {fault}"
        for run_id, run in runs.items()
        for name, fault in run.damage.items()
    ]


def run_path(run_id: str, name: str) -> str:
    return f"runs/{run_id}/{name}"


def parquet_bytes(table: pa.Table | Iterable[pa.Table], footer: Mapping[str, str] | None = None) -> bytes:
    """Of a table, or of its pieces. The `footer` is stored as it is, apart from the schema."""
    sink, pieces = io.BytesIO(), iter([table] if isinstance(table, pa.Table) else table)
    first = next(pieces)
    schema = first.schema.with_metadata({"ktray.format_version": str(FORMAT_VERSION)})
    with pq.ParquetWriter(sink, schema) as writer:
        for piece in chain([first], pieces):
            writer.write_table(piece)
        if footer:
            writer.add_key_value_metadata(footer)
    return sink.getvalue()


def parse_record(content: bytes, kind: type[R], name: str) -> R:
    """A later format is not `Damaged`, so nothing goes on past it or writes over it."""
    try:
        fields = json.loads(content)
        if fields["format_version"] > FORMAT_VERSION:
            raise UserError(f"{name} has format version {fields['format_version']}; upgrade ktray to read it")
        return kind.model_validate(fields)
    except ValidationError as error:
        first = error.errors()[0]
        raise Damaged(f"{name} is damaged: {'.'.join(map(str, first['loc']))}: {first['msg']}") from error
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise Damaged(f"{name} is damaged: {str(error).splitlines()[0]}") from error
