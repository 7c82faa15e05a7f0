"""A table with a row for each answer becomes `Rows`."""

import re
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs import doubts
from ktray.data.logs.cells import NO_VALUE, Cells, Column, in_one_piece, shown, to_numpy, whole_id
from ktray.data.logs.extras import Extra, gives_away
from ktray.data.logs.formats import TABLE, converted_name, name_key
from ktray.data.logs.gathering import Coded, Typed, Whole, gathered
from ktray.data.logs.headers import Match, best_places, place_of
from ktray.data.logs.outcomes import scores_in, to_number
from ktray.data.logs.roles import Casting
from ktray.data.logs.rows import NO_OUTCOME, Choices, Counts, Rows
from ktray.data.logs.skills import Skills, Split, are_lists, find_separator, splitter
from ktray.data.logs.spelling import SKILL_JOINER, unescape_formula
from ktray.data.logs.suspicions import check_numbering
from ktray.data.logs.table import Table
from ktray.data.logs.times.candidates import find_candidates
from ktray.data.logs.times.ordering import Ordering
from ktray.data.logs.typed import column_of, is_list, list_lengths, trimmed
from ktray.data.source import DataSource
from ktray.errors import UserError

_NAMES = ("student", "skill", "correct", "answer", "key", "item", "fold", "label", "try", "mask", "times")


@dataclass
class Interpreter:
    table: Table
    match: Match
    source: DataSource
    choices: Choices = field(default_factory=Choices)

    def rows(self) -> Rows:
        table, source, format, choices = self.table, self.source, self.match.format, self.choices
        choices.joined = list(table.joined)
        roles = self.roles = Casting(table, source, self.match, choices).settle()
        used = {place for places in roles.values() for place in places}
        is_open = not format.has_clock and source.columns.order != ""
        likely, others = find_candidates(table, used) if is_open else ([], [])
        events = [] if format.documented else doubts.event_columns(table, used, source)
        features = {name: self._place(name, "data.features") for name in source.features}
        for name, when in source.features.items():
            if when.startswith("before") and [features[name]] in map(roles.get, ("correct", "answer")):
                raise UserError(gives_away(name, "is the outcome"))
        groups = {name: self._place(name, "data.groups") for name in source.groups}
        order, time, ids = roles.get("order", []), roles.get("time", []), roles.get("attempt", [])[:1]
        coded, whole = self._coded({*used, *features.values(), *groups.values()})
        clocks = list(dict.fromkeys([*order, *time, *likely]))
        whole = list(dict.fromkeys([*whole, *features.values(), *groups.values()]))
        wanted = [*coded.values(), *(Coded([p]) for p in events), *(Typed([p]) for p in clocks)]
        wanted += [*(Whole([p]) for p in whole), *(Typed([p], _plain_numbers) for p in ids)]
        results = iter(gathered(table, wanted))
        columns: dict[str, Column] = {role: next(results) for role in coded}
        kinds, timed, cells = ({place: next(results) for place in own} for own in (events, clocks, whole))

        inputs = {n: Extra(n, cells[p], source.features[n], table.where) for n, p in features.items()}
        slices = {n: Extra(n, cells[p], "after category", table.where) for n, p in groups.items()}
        attempt = _attempt_numbers(next(results), format.lists) if ids else None
        self.cells = {place: cells[place] for place in roles["skill"]["skill" in columns :]}
        self._rename(columns)
        if format is TABLE and source.columns.student is None:
            check_numbering(table, roles["student"][0], columns["student"], source)

        rows = Rows(
            *(format.name, table.where, columns["student"], self._skills(columns), np.zeros(0)),
            item=columns.get("item"),
            attempt=attempt,
            fold=columns.get("fold"),
            has_ids=table.has_ids,
            repeats=source.repeats or ("keep" if format.documented else None),
            row=table.row,
            features=inputs,
            groups=slices,
            labels=_labels(columns.get("skill"), columns.get("label")),
            counts=Counts(**table.counts),
            choices=choices,
        )
        rows.ignored = self._not_attempts(rows, columns)
        rows.outcome = self._outcomes(rows, columns)
        if "times" in columns and time == best_places(table.header, format, "time"):
            self._note_times(columns["times"], rows)
        for name, kind in {table.header[place]: kind for place, kind in kinds.items()}.items():
            doubts.check_events(table.name, name, kind, rows.outcome)
        fixed, clock = None if is_open and not order else order, next(iter(time), None)
        if attempt is not None:  # Merging then changes these codes in place, where the ordering sees it.
            rows.skill.widen()
        question = rows.skill.codes if rows.item is None else rows.item.codes
        rows.sort = Ordering(
            table, source, format, choices, timed, rows.outcome, question, fixed, clock, likely, others
        )
        return rows

    def _place(self, name: str, key: str) -> int:
        is_renamed = self.match.format.name == "ktray" and converted_name(name) in self.table.header
        return place_of(self.table, converted_name(name) if is_renamed else name, key)

    def _note_times(self, column: Column, rows: Rows) -> None:
        """As a converted log tells them, of its own clock. Rows that are no attempts have no say."""
        if len(used := column.used()) > 1:
            is_attempt = (rows.outcome != NO_OUTCOME) & ~np.asarray(rows.ignored)
            used = Column(column.values, column.codes[is_attempt]).used()
        marks = set(map(name_key, used))
        if "answer" in marks and self.source.times == "start":
            raise UserError(
                f"{self.table.name} has the times of the answers, so `times: start` would show a model how "
                "long each took. Convert the log again with --set data.times=start"
            )
        if marks in ({"answer"}, {"start"}):
            self.choices.options["times"] = marks.pop()

    def _coded(self, needed: set[int]) -> tuple[dict[str, Coded], list[int]]:
        """By role, and the places of the skills that can't be: lists, and any further columns."""
        table, roles, header, format = self.table, self.roles, self.table.header, self.match.format
        places = sorted(needed)
        lists = {place for place, own in zip(places, table.read(places, 1), strict=True) if is_list(own)}
        for place in lists - {*roles["skill"], *roles.get("label", ())}:
            raise UserError(f"{table.name}: {shown(header[place])} has several values for one attempt")
        own = {
            role: Coded(roles[role][:1]) for role in _NAMES if roles.get(role) and roles[role][0] not in lists
        }
        has_steps = "step" in roles and "item" in roles
        if has_steps and name_key(header[roles["item"][0]]) == name_key(format.roles["item"]):
            own["item"] = Coded([roles["item"][0], roles["step"][0]], _with_step)
            self.choices.columns["item"].append(header[roles["step"][0]])
        return own, roles["skill"]["skill" in own :]

    def _rename(self, columns: dict[str, Column]) -> None:
        format, count = self.match.format, len((columns.get("correct") or columns["answer"]).codes)
        columns.setdefault("student", Column(["1"], np.zeros(count, np.int8)))
        for role in columns.keys() & {"student", "skill", "item"} if self.table.is_text else ():
            columns[role] = columns[role].renamed(unescape_formula)
        missing = {*format.missing, *(self.source.missing or ())}
        for role in columns.keys() & {"item", "label"}:
            columns[role] = columns[role].renamed(lambda name: "" if name in missing else name)

    def _skills(self, columns: dict[str, Column]) -> Skills:
        """Of a column of text or of lists, or of several columns with one name."""
        table, count = self.table, len(columns["student"].codes)
        if not self.cells:
            return Skills.of(table.name, columns["skill"], self._splitter(columns["skill"]))
        parts = [(columns["skill"], np.arange(count))] if "skill" in columns else []
        for cells in self.cells.values():
            lengths = list_lengths(cells) if is_list(cells) else 1
            entries = pc.list_flatten(cells) if is_list(cells) else cells
            parts.append((column_of(entries), np.repeat(np.arange(count), lengths)))
        column = Column.chained([own for own, _ in parts])
        # A join makes lists of cells, which may each hold several skills. A file's own lists hold names.
        has_names = "skill" not in columns and table.header[self.roles["skill"][0]] not in table.joined
        skills = Skills.of(table.name, column, self._splitter(column, has_names))
        return skills.gathered(np.concatenate([rows for _, rows in parts]), count, table.where)

    def _splitter(self, column: Column, has_names: bool = False) -> Split:
        source, format, name = self.source, self.match.format, self.table.header[self.roles["skill"][0]]
        told, missing = source.skill_separator, {*format.missing, *(source.missing or ())}
        if format.name == "ktray":
            return splitter(None if has_names else SKILL_JOINER, not has_names, missing)
        missing |= set() if source.missing == [] else set(doubts.NO_SKILL)
        values = [value for value in dict.fromkeys(column.values) if value not in ("", name, *missing)]
        lists = told != "" and not (has_names or format.line_records) and are_lists(values)
        if told is None and format.separator and not has_names:
            return splitter(format.separator, lists, missing)
        is_plain = has_names or lists or (format.layout and name == "question")
        if told is None and not is_plain:
            told = self.choices.options["skill_separator"] = find_separator(values, name, self.table.name)
        return splitter(re.escape(told or ""), lists, missing)

    def _not_attempts(self, rows: Rows, columns: dict[str, Column]) -> np.ndarray:
        """Empty rows, the header again (as when files are put end to end), padding, and later tries."""
        student, outcome = rows.student, columns.get("correct") or columns["answer"]
        ignored = np.zeros(len(student.codes), bool)
        if "" in student.values:
            ignored |= ~student.each(bool) & (rows.skill.codes == 0) & outcome.each(NO_VALUE.__contains__)
        names = {role: self.table.header[places[0]] for role, places in self.roles.items() if places}
        if (name := names.get("correct", names.get("answer", ""))) in outcome.values and "student" in names:
            is_header = student.each(lambda text: text.lstrip("\N{BYTE ORDER MARK}") == names["student"])
            ignored |= is_header & outcome.each(name.__eq__)
        for role in columns.keys() & {"correct", "mask"} if self.match.format.lists else ():
            ignored |= columns[role].each(lambda text: to_number(text) == -1)
        if "try" in columns:
            later = ~ignored & columns["try"].each(lambda text: to_number(text) != 1)
            rows.counts.not_first_try_rows = int(later.sum())
            ignored |= later
        return ignored

    def _outcomes(self, rows: Rows, columns: dict[str, Column]) -> np.ndarray:
        table, source, format = self.table, self.source, self.match.format
        scores = scores_in(columns["correct"], source.missing) if "correct" in columns else []
        if format.name != "ktray":
            has_own = bool(format.outcomes.special) or format.lists
            skills = frozenset().union(*rows.skill.sets)
            doubts.check_placeholders(table.name, source, [] if has_own else scores, skills)
        if "correct" not in columns:
            answer, key = (columns[own].renamed(str.casefold).renamed(whole_id) for own in ("answer", "key"))
            names = [name for name in key.used() if name not in ("", *(source.missing or ()))]
            given, right = answer.coded_by(names, start=1), key.coded_by(names, start=1)
            is_blank = answer.each(lambda text: text in ("", "na", "nan", "null", *(source.missing or ())))
            return np.where(is_blank | (right == 0), NO_OUTCOME, given == right).astype(np.int8)
        place = self.roles["correct"][0]
        self.choices.top_score = max(scores, default=None)
        if not format.outcomes.partial_is_wrong:
            doubts.check_scale(table, place, scores, source)
        name = "" if format.layout else table.header[place]
        return format.outcomes.read(columns["correct"], table.where, source, rows.ignored, name)


def _with_step(problem: Cells, step: Cells) -> Cells:
    return pc.binary_join_element_wise(*(trimmed(cells).cast(pa.string()) for cells in (problem, step)), ": ")


def _plain_numbers(cells: Cells) -> Cells | None:
    """If the ids are whole numbers that are spelt in one way. That is much faster than hashing millions."""
    text = trimmed(cells)
    with suppress(pa.ArrowInvalid):
        text[:100].cast(pa.int64())
        numbers = text.cast(pa.int64())
        if pc.binary_length(numbers.cast(text.type)).equals(pc.binary_length(text)):
            return numbers
    return None


def _attempt_numbers(cells: Cells, marks_copies: bool) -> np.ndarray:
    if marks_copies:  # pyKT writes an answer once for each skill, and marks the copies.
        return np.cumsum(Column.of(trimmed(cells)).each(lambda mark: to_number(mark) != 1))
    if cells.type == pa.int64() and not cells.null_count:
        return to_numpy(cells)
    text = trimmed(cells)
    length, numbers = pc.binary_length(text), in_one_piece(text).dictionary_encode().indices
    # With no id, a row is its own attempt.
    return np.where(to_numpy(length) > 0, to_numpy(numbers), -1 - np.arange(len(text)))


def _labels(skill: Column | None, label: Column | None) -> dict[str, str]:
    if skill is None or label is None:
        return {}
    named = label.each(bool)
    code = np.full(len(skill.values), -1)
    code[skill.codes[named]] = label.codes[named]
    pairs = ((name, label.values[n]) for name, n in zip(skill.values, code.tolist(), strict=True) if n >= 0)
    return {name: text for name, text in pairs if text != name}
