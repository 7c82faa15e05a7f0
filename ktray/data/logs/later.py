"""A later log, to predict or to test on, is read as the training log was, as far as that applies to it.

What is known of the training log may come from a stranger's saved model, so no path in it is ever opened.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, Field, ValidationError

from ktray.data.logs.cells import from_texts, listed, shown, whole_id
from ktray.data.logs.files.opening import stem_of
from ktray.data.logs.files.sandbox import QueryMismatch
from ktray.data.logs.formats import REQUIRED, TABLE
from ktray.data.logs.headers import named, suited
from ktray.data.logs.outcomes import scores_in
from ktray.data.logs.questions import ask
from ktray.data.logs.reader import assembled, match_of, opened, prepared, rows_of
from ktray.data.logs.rows import Log, Rows
from ktray.data.logs.table import FILE, Table
from ktray.data.logs.times.units import SECONDS, YEARS
from ktray.data.source import SPLIT_KEYS, Columns, DataSource, how_to_set
from ktray.errors import UserError

_NOT_CARRIED = {"path", "test", "join", "groups", *SPLIT_KEYS}
_FEW = 20  # scores that may all be 0 or 1 by chance, on any scale


class Found(BaseModel):
    """What the training log's content showed, beyond the keys of `data:`."""

    columns: dict[str, list[str]] = Field(default={})  # by role
    joined: list[str] = Field(default=[])
    by_file: bool = False  # each file was a student
    top_score: float | None = None
    has_times: bool = False
    since_1970: bool = False  # its times are dates, not counted from some start of their own


def reading_of(log: Log, source: DataSource) -> dict[str, Any]:
    """For the saved model: plain JSON, with no path in it."""
    choices, time = log.choices, log.attempts.time
    reading = {key: value for key, value in choices.options.items() if value is not None}
    reading |= source.model_dump(exclude_defaults=True, exclude=_NOT_CARRIED)
    reading.get("columns", {}).pop("fold", None)
    if log.attempts.features:  # A later log must not have a category read as a number.
        reading["features"] = {name: feature.declaration for name, feature in log.attempts.features.items()}
    found = Found(
        columns={role: names for role, names in choices.columns.items() if names},
        joined=choices.joined,
        by_file=choices.columns.get("student") == [FILE],
        top_score=choices.top_score,
        has_times=time is not None,
        since_1970=time is not None and bool(np.nanmin(time.values) >= YEARS[0]),
    )
    return reading | {"found": found.model_dump(exclude_defaults=True)}


@dataclass(frozen=True)
class Earlier:
    source: DataSource
    found: Found
    item_skills: Mapping[str, Sequence[str]]
    skills: Sequence[str]

    @classmethod
    def of(
        cls, reading: Mapping[str, Any], item_skills: Mapping[str, Sequence[str]], skills: Sequence[str]
    ) -> Self:
        known = {key: reading[key] for key in reading.keys() & DataSource.model_fields.keys() - _NOT_CARRIED}
        try:
            source, found = DataSource.of(known | {"path": ""}), reading.get("found", {})
            return cls(source, Found.model_validate(found), item_skills, skills)
        except (UserError, ValidationError) as error:
            problem = " ".join(str(error).split())
            raise UserError(f"the model's record of how its log was read is damaged: {problem}") from None


def read_later_log(told: DataSource, frame: Any, earlier: Earlier) -> Log:
    """Whatever is set in `told` holds."""
    try:
        return _Later(told, frame, earlier).read()
    except UserError as error:
        if earlier.found.joined and not told.join:
            raise UserError(
                f"{error}. The training log had {listed(earlier.found.joined, 8)} from a joined table; "
                f"to join one again, {how_to_set('join', 'FILE')}"
            ) from None
        raise


class _Later:
    def __init__(self, told: DataSource, frame: Any, earlier: Earlier) -> None:
        self.told, self.frame, self.earlier, self.found = told, frame, earlier, earlier.found
        left_out = {"path", "columns", *told.model_fields_set}
        self.carried = earlier.source.model_dump(exclude_defaults=True, exclude=left_out)
        self.columns = earlier.source.columns.model_dump(exclude_none=True)
        self.named_anew = {name for names in told.columns.given().values() for name in names}

    @property
    def source(self) -> DataSource:
        columns = Columns(**self.columns | self.told.columns.model_dump(exclude_none=True))
        return self.told.model_copy(update=self.carried | {"columns": columns})

    def read(self) -> Log:
        # The size of a moment tells its unit again, and this log's may be another.
        unit = self.carried.pop("time_unit", None) if self.found.since_1970 else None
        table = self._opened()
        table = self._fitted(table) if isinstance(table, Table) else prepared(table, self.source)
        try:
            log = self._log(table)
        except UserError:  # Its dates or numbers may be spelt another way.
            if not [self.carried.pop(key) for key in ("dates", "decimal") if key in self.carried]:
                raise
            log = self._log(table)
        if self.found.has_times and log.choices.no_times:
            raise UserError(f"{log.name}: the training log had times, but {log.choices.no_times}")
        order = log.attempts.order
        if unit and order is not None and np.nanmin(order) * SECONDS[unit] >= YEARS[0]:
            self.carried["time_unit"] = unit
            return self._log(table)
        return log

    def _log(self, table: Table | Rows, unanswered: bool = False) -> Log:
        rows = rows_of(table, self.source)
        rows = replace(rows, skill=replace(rows.skill)) if rows is table else rows  # It may be needed again.
        if unanswered:  # Blanks must have no say in how the answers are read, so this is a reading apart.
            rows.keeps_unanswered, rows.repeats = True, "keep"
        skills, items = (_matcher(names) for names in (self.earlier.skills, self.earlier.item_skills))
        rows.skill.sets = [frozenset(map(skills, own)) for own in rows.skill.sets]
        rows.item = rows.item and rows.item.renamed(items)
        log = assembled(rows, self.source, needs_times="times" in self.told.model_fields_set)
        if log.counts.no_outcome and isinstance(table, Table):
            return replace(log, with_unanswered=lambda: self._log(table, unanswered=True).attempts)
        return log

    def _opened(self) -> Table | Rows:
        """In the first way that gives every role a column, or else the way that gives the most."""
        carried, columns = self.carried, self.columns
        bare = {key: value for key, value in carried.items() if key not in ("format", "sheet")}
        # Names such as column1 would fit any file, so the training log's come last.
        ways: list[tuple[dict, dict]] = [(carried, {}), (bare, {}), (carried, columns)]
        if "encoding" in carried:  # What is valid UTF-8 is hardly ever anything else.
            ways = [(own | {"encoding": "utf-8"}, names) for own, names in ways] + ways
        results: list[tuple[int, dict[str, Any], Table | Rows]] = []
        errors = []
        for own, names in [way for n, way in enumerate(ways) if way not in ways[:n]]:
            self.carried, self.columns = own, names
            try:
                table = opened(self.source, self.frame)
            except UserError as error:
                errors.append(error)
                continue
            self.columns = self._present(table, columns) if isinstance(table, Table) else {}
            found = match_of(table, self.source).found if isinstance(table, Table) else len(REQUIRED)
            results.append((found, own, table))
            if found == len(REQUIRED):
                break
        if not results:
            raise errors[-1]
        _, self.carried, table = max(results, key=lambda result: result[0])
        self.columns = columns
        return table

    def _fitted(self, table: Table) -> Table:
        if match_of(table, DataSource(path="")).format.name == "ktray":  # `convert` has applied all the rest.
            self.carried = {key: self.carried[key] for key in ("features", "times") if key in self.carried}
            self.columns, self.found = {}, Found(has_times=self.found.has_times)
        has_student = FILE in table.header or suited(table.header, TABLE, "student")
        if self.found.by_file and not has_student:  # one file of such a folder
            rows = np.zeros(len(table.read([0], None)[0]), np.int32)
            table = table.with_columns({FILE: (from_texts([stem_of(table.name)]), rows)})
            self.columns["student"] = FILE
        wanted, self.columns = self.columns, self._present(table, self.columns)
        table = self._prepared(table)
        self.columns = self._present(table, wanted)
        # A short log can't show by its content which of two columns is meant, nor that `correct` is no key.
        roles = ["correct", *(own for own in (*REQUIRED, "item") if suited(table.header, TABLE, own)[1:])]
        rivals = {role: names[0] for role, names in self.found.columns.items() if role in roles}
        self.columns = self._present(table, rivals) | self.columns
        for name in self.source.features:
            if not named(table.header, name):
                raise UserError(
                    f"{table.name} has no column {shown(name)}, which the model takes as a feature"
                )
        table = self._with_skills(table)
        places = match_of(table, self.source).roles.get("correct")
        if places and "pass_mark" in self.carried and not self._keeps_pass_mark(table, places[0]):
            del self.carried["pass_mark"]
        return table

    def _present(self, table: Table, columns: dict[str, Any]) -> dict[str, Any]:
        """Those that this table has, and that the user hasn't now given another role."""
        given = Columns(**columns).given()
        return {
            role: names
            for role, names in columns.items()
            if all(named(table.header, name) and name not in self.named_anew for name in given[role])
            and (given[role] or role != "student" or not suited(table.header, TABLE, role))
        }

    def _prepared(self, table: Table) -> Table:
        try:
            result = prepared(table, self.source)
        except QueryMismatch as error:
            if "query" not in self.carried:
                raise
            problem = f"the training log's query, {shown(self.carried['query'])}, doesn't fit. {error}"
            answers = {"If this log needs none": "SELECT * FROM log", "If it needs another": "SELECT ..."}
            raise ask(table.name, problem, {case: ("query", own) for case, own in answers.items()}) from None
        assert isinstance(result, Table)
        return result

    def _with_skills(self, table: Table) -> Table:
        """The model's own, for a log that has only the items, or only something looser such as topics."""
        roles, known = match_of(table, self.source).roles, self.earlier.item_skills
        own = self.found.columns.get("skill", [""])[0]
        tier = next((own.tier for own in suited(table.header, TABLE, "skill")), None)
        is_lost = own in self.found.joined and not named(table.header, own) and tier != 0
        has_skills = "skill" in roles and (not is_lost or self.told.columns.skill)
        if has_skills or "item" not in roles or not any(known.values()):
            return table
        item = table.column(roles["item"][0]).renamed(_matcher(known))
        if not any(name in known for name in item.values):
            items = listed(item.used(), 3)
            raise UserError(f"{table.name} has no skills, and the model knows none of its items ({items})")
        lists = pa.array([list(known.get(name, ())) for name in item.values], pa.list_(pa.string()))
        self.columns["skill"] = name = "the model's skills"
        self.carried.pop("skill_separator", None)
        return table.with_columns({name: (lists, item.codes)})

    def _keeps_pass_mark(self, table: Table, place: int) -> bool:
        """It holds under any column name, unless the scores are plainly on another scale."""
        mark, top, name = self.carried["pass_mark"], self.found.top_score, table.header[place]
        column = table.column(place)
        scores = scores_in(column, self.source.missing)
        if not scores or any(value.endswith("%") for value in column.values):
            return True
        is_binary, is_same = set(scores) <= {0, 1}, [name] == self.found.columns.get("correct")
        if is_binary and ((mark > 1 and 1 in scores) or (mark <= 0 and 0 in scores)):
            is_verdict = not is_same and [own.tier for own in suited([name], TABLE, "correct")] == [0]
            if is_verdict or (len(column.codes) >= _FEW and len(scores) == 2):
                return False
            if is_same and (top or 100) <= 10:  # On so short a scale, a few low scores are nothing odd.
                return True
        elif not (mark > 1 >= scores[-1] > 0 or (scores[-1] > 1 and (mark < 1 if top is None else top <= 1))):
            return True
        raise ask(
            table.name,
            f"the training log's pass mark was {mark:g}, "
            f"but the scores in {shown(name)} run from {scores[0]:g} to {scores[-1]:g}",
            {
                "If they are on another scale": ("pass_mark", "1" if is_binary else "SCORE"),
                "If it still holds": ("pass_mark", f"{mark:g}"),
            },
        )


def _matcher(known: Sequence[str] | Mapping[str, Any]) -> Callable[[str], str]:
    """`12.0` and `12` are one id, spelt as the model spells it."""
    spelling, exact = {whole_id(name): name for name in known}, set(known)
    return lambda name: (
        name if name in exact else spelling.get(whole_id(name), name if exact else whole_id(name))
    )
