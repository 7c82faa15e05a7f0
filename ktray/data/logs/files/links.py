"""Which columns link a joined table to the log. Names propose, and the content decides or the user does."""

import re
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ktray.data.logs.arrays import ranks
from ktray.data.logs.cells import Cells, Column, listed, shown, whole_id
from ktray.data.logs.files.opening import stem_of
from ktray.data.logs.formats import TABLE, name_key, name_words
from ktray.data.logs.gathering import Coded, gathered
from ktray.data.logs.headers import named, places_for, suited
from ktray.data.logs.questions import ask
from ktray.data.logs.table import FILE, Table
from ktray.data.logs.times.dates import format_of
from ktray.data.logs.typed import column_of
from ktray.data.source import DataSource, how_to_set
from ktray.errors import UserError

Pair = tuple[int, int]  # a column's place in the log, and in the joined table
_FILLER = re.compile(r"\b(meta|data|metadata|info|list|table|details|all|export|v?\d+)\b|\d+|s\b")
_TIME = re.compile(r"time|date|\b(created|updated|modified|at|on)$")


def _same_names(log: list[str], side: list[str]) -> list[Pair]:
    """Any table may have an `id` or points of its own."""
    keys, outcomes = list(map(name_key, log)), places_for(side, "correct", "answer")
    return [
        (keys.index(key), place)
        for place, key in enumerate(map(name_key, side))
        if key in keys and place not in outcomes and not re.fullmatch(rf"|id|unnamed\d+|{FILE}", key)
    ]


def _in_role(log: list[str], side: list[str], role: str) -> list[Pair]:
    ours, theirs = places_for(log, role), places_for(side, role)
    shared = [pair for place in ours for pair in _same_names(log, side) if pair[0] == place]
    return shared or list(zip(ours[:1], theirs[:1], strict=False))


def _by_file_name(log: list[str], side: list[str], side_name: str) -> list[Pair]:
    """The `id` of questions.csv is the log's `question_id`. That of question_skills.csv is its own."""
    noun = name_key(_FILLER.sub("", name_words(stem_of(side_name))))
    noun = re.sub(r"^(class)?roster$", "student", noun.removesuffix("bank") or "item" * bool(noun))
    keys, own = list(map(name_key, log)), list(map(name_key, side))
    places = [keys.index(key) for key in (f"{noun}id", noun) if noun and key in keys]
    for role in ("item", "student"):
        places += places_for(log, role) if suited([noun], TABLE, role) else []
    return [(place, own.index("id")) for place in places[:1] if "id" in own and f"{noun}id" not in own]


def has_named_link(log: list[str], side: list[str], side_name: str, source: DataSource) -> bool:
    by_role = _in_role(log, side, "item") + _in_role(log, side, "student")
    by_name = _same_names(log, side) + _by_file_name(log, side, side_name)
    return bool(by_role or by_name or told_links(log, side, side_name, source))


def told_links(log: list[str], side: list[str], side_name: str, source: DataSource) -> dict[str, Pair]:
    """The entries of `data.join_on` that fit this table. Among several, they must have its name."""
    links, prefix = dict[str, Pair](), f"{stem_of(side_name)}."
    for entry in source.join_on:
        ours, theirs = named(log, entry.split("=")[0]), entry.split("=", 1)[-1].strip()
        places = named(side, theirs) or named(side, theirs.removeprefix(prefix))
        if ours and places and (theirs.startswith(prefix) or len(source.join) == 1):
            links[entry] = ours[0], places[0]
    return links


class Link:
    def __init__(self, log: Table, side: Table, source: DataSource) -> None:
        theirs = side.whole()
        self.log, self.side, self.source, self.theirs = log, side, source, theirs
        # Not through `self`: a cycle would keep the whole log in memory.
        ours = cache(lambda place: gathered(log, [Coded([place])])[0].renamed(whole_id))
        self._columns = cache(lambda pair: (ours(pair[0]), _ids(theirs[pair[1]])))

    def _completed(self, first: Pair) -> list[Pair]:
        """With each other shared column that tells the joined table's rows apart."""
        log, side, pairs = self.log.header, self.side.header, [first]
        for pair in dict.fromkeys(_in_role(log, side, "student") + _same_names(log, side)):
            is_needed = self._distinct([*pairs, pair]) > self._distinct(pairs)
            is_free = all(pair[0] != ours for ours, _ in pairs)
            if is_needed and is_free and (not self._is_time(pair) or self._share(pair) > 0.5):
                pairs.append(pair)
        return pairs

    def keys(self, pairs: list[Pair]) -> tuple[np.ndarray, np.ndarray]:
        """For the rows of each table, the number of the side's distinct key; -1 for none."""
        rows = len(self._columns(pairs[0])[0].codes)
        key, side_key = np.zeros(rows, np.int32), np.zeros(len(self.theirs[0]), np.int32)
        for our, their in map(self._columns, pairs):
            names = list(filter(None, their.used()))
            codes, side_codes = (column.coded_by(names, start=1) for column in (our, their))
            # Numbered anew after each column, so that the numbers stay small.
            count = np.int64(len(names) + 1)
            known = pa.array(np.unique((side_key * count + side_codes)[(side_key >= 0) & (side_codes > 0)]))
            step = max(2**20, 4 * len(known))
            for own, added in ((side_key, side_codes), (key, codes)):
                for at in (slice(start, start + step) for start in range(0, len(own), step)):
                    own[at] = pc.index_in(own[at] * count + added[at], known).fill_null(-1).to_numpy()
        return key, side_key

    def pairs(self) -> list[Pair]:
        """The item if there is one; then an `id` that can't match by chance; then what else is shared."""
        log, side = self.log.header, self.side.header
        if told := told_links(log, side, self.side.name, self.source):
            return list(told.values())
        shared = [pair for pair in _same_names(log, side) if not self._is_time(pair)]
        shared.sort(key=lambda pair: -self._distinct([pair]))
        if proposed := _in_role(log, side, "item") + _by_file_name(log, side, self.side.name):
            if proposed[0] not in shared:  # A shared name is better, if it tells as many rows apart.
                least = self._distinct(proposed[:1])
                proposed[:0] = [own for own in shared if self._distinct([own]) >= least]
            most = max(map(self._share, proposed)) if len(proposed) > 1 else 0
            first, *rivals = [own for own in proposed if self._share(own) == most] if most else proposed[:1]
            if first not in shared and any(self.theirs[first[1]] != self.theirs[own] for _, own in rivals):
                raise self._question([first, *rivals])
            return self._completed(first)
        students = _in_role(log, side, "student")
        fitting = self._fitting([place for place, name in enumerate(side) if name_key(name) == "id"])
        if len(fitting) == 1 and not self._are_row_numbers(fitting[0]):
            return self._completed(fitting[0])
        if students or shared:
            pairs = self._completed([*students, *shared][0])
            # Several rows for one key are a question's skills, which a student or a version doesn't have.
            is_coarse = len(pairs) == 1 if students else bool(fitting or places_for(log, "item"))
            has_skills = set(places_for(side, "skill")) - {theirs for _, theirs in pairs}
            if not (is_coarse and has_skills) or self._distinct(pairs) == len(self.theirs[0]):
                return pairs
        others = set(range(len(side))) - {*places_for(side, "skill"), *(theirs for _, theirs in shared)}
        if found := self._fitting(sorted(others)):
            raise self._question(found)
        raise UserError(
            f"{self.side.name} shares no column with {self.log.name} that can link them. It has "
            f"{listed(side, 12)}, and the log has {listed(log, 12)}. "
            f"To name the two columns, {how_to_set(*self.setting('NAME', 'NAME'))}"
        )

    def _fitting(self, places: list[int]) -> list[Pair]:
        """The log's columns of ids that are mostly found in these."""
        ids = places_for(self.log.header, "item", "student", "skill")
        ids += [n for n, name in enumerate(self.log.header) if name_key(name) == "id"]
        return [(ours, theirs) for ours in ids for theirs in places if self._share((ours, theirs)) > 0.5]

    def _question(self, pairs: list[Pair]) -> UserError:
        names = [(self.log.header[ours], self.side.header[theirs]) for ours, theirs in pairs[:6]]
        answers = {
            f"If its {shown(theirs)} is the log's {shown(ours)}": self.setting(ours, theirs)
            for ours, theirs in names
        }
        return ask(self.side.name, f"can't tell what links it to {self.log.name}", answers)

    def setting(self, ours: str, theirs: str) -> tuple[str, str | list[str]]:
        """That links these columns, on top of the links that the user has given."""
        table = f"{stem_of(self.side.name)}." if len(self.source.join) > 1 else ""
        entry = f"{ours} = {table}{theirs}"
        return "join_on", [*self.source.join_on, entry] if self.source.join_on else entry

    def _share(self, pair: Pair) -> float:
        """Of the log's rows, those that find a match."""
        our, their = self._columns(pair)
        return float(our.each(set(filter(None, their.values)).__contains__).sum() / max(len(our.codes), 1))

    def _distinct(self, pairs: list[Pair]) -> int:
        return int(ranks(*(_ids(self.theirs[place]).same_codes() for _, place in pairs)).max(initial=0))

    def _are_row_numbers(self, pair: Pair) -> bool:
        """They match any small numbers, so a match proves nothing."""
        their = self._columns(pair)[1]
        ids = list(filter(None, their.values))
        return all(map(str.isdecimal, ids)) and max(map(int, ids)) - min(map(int, ids)) <= 2 * len(ids)

    def _is_time(self, pair: Pair) -> bool:
        first = next(filter(None, self.side.sample[pair[1]]), "")
        is_date = not first.isdecimal() and format_of(first)
        return bool(is_date or _TIME.search(name_words(self.side.header[pair[1]])))


def _ids(cells: Cells) -> Column:
    """`12.0` matches `12`."""
    return column_of(cells).renamed(whole_id)
