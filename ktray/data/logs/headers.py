"""Which format a header belongs to, and which of its columns have a name that suits each role."""

import re
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from ktray.data.logs.cells import listed, shown
from ktray.data.logs.formats import FORMATS, KC_MODEL, OPTIONAL, REQUIRED, TABLE, Format, name_key
from ktray.data.logs.table import Table
from ktray.data.source import DataSource
from ktray.errors import UserError

KC_COLUMN = re.compile(r"kc\s*\((.*)\)(?:\.\d+)?", re.I)  # pandas adds .1 to a repeated name


class Suited(NamedTuple):
    """The columns that have one of a role's usual names."""

    tier: int
    name: str
    places: list[int]


@dataclass(frozen=True)
class Match:
    format: Format
    roles: dict[str, list[int]]  # the places of each role's columns, going by their names alone

    @property
    def lacking(self) -> list[str]:
        """The required roles with no column. An answer beside its key is an outcome."""
        has = self.roles.keys() | ({"correct"} if {"answer", "key"} <= self.roles.keys() else set())
        return [role for role in REQUIRED if role not in has]

    @property
    def found(self) -> int:
        return len(REQUIRED) - len(self.lacking)


def match_header(header: list[str], source: DataSource, layout: str | None = None) -> Match:
    """The first format that fits, or else as much as can be made of the header."""
    given = source.columns.given()
    chosen = {
        role: [place for name in names for place in named(header, name)] for role, names in given.items()
    }
    taken = {place for places in chosen.values() for place in places}
    wanted = next((own for own in FORMATS if own.name == (layout or source.format)), None)
    matches, alike = {}, None
    for format in [wanted] if wanted else [own for own in FORMATS if not own.layout]:
        usual = {role: best_places(header, format, role) for role in (*format.roles, *OPTIONAL)}
        # A column that the user gave one role has no other, but an attempt's id may also be its order.
        free = (role for role in usual if role in ("attempt", "time") or taken.isdisjoint(usual[role]))
        roles = {role: usual[role] for role in free if role not in given}
        if "skill" in given and chosen["skill"] != usual["skill"]:
            roles.pop("label", None)
        roles = {role: places for role, places in (roles | chosen).items() if places}
        match = matches[format.name] = Match(
            format, roles | ({"student": []} if given.get("student") == [] else {})
        )
        if match.lacking or not (format is TABLE or _is_own(format, usual, header)):
            continue
        if wanted or _is_published(format, header):
            return match if format is TABLE or not alike else alike
        match = replace(match, format=format.with_checks())
        if _is_spelt_alike(format, usual, header):
            return match
        alike = alike or match
    return alike or matches[(wanted or TABLE).name]


def _is_published(format: Format, header: list[str]) -> bool:
    if format.is_bare:
        return [name for name in header if name] == list(format.roles.values())
    return not format.marks or any(named(header, name) for name in format.marks.split("|"))


def _is_spelt_alike(format: Format, usual: dict[str, list[int]], header: list[str]) -> bool:
    """As the publisher spells them, and with no other column that a plain table would give a role."""
    own = {place: names for role, names in format.roles.items() for place in usual[role]}
    is_exact = all(header[place].casefold() in names.casefold().split("|") for place, names in own.items())
    return is_exact and own.keys() >= set(places_for(header, *REQUIRED))


def _is_own(format: Format, usual: dict[str, list[int]], header: list[str]) -> bool:
    found = Match(format, {role: places for role, places in usual.items() if places}).found
    is_alone = not format.is_bare or (found == len(REQUIRED) and sum(map(bool, header)) == len(format.roles))
    has_signs = all(usual[role] for role in format.signs) and bool(format.signs or usual["correct"])
    return has_signs and found >= 2 and is_alone


def suited(header: list[str], format: Format, role: str) -> list[Suited]:
    """Best first."""
    tiers = format.tiers(role)
    if tiers == [[KC_MODEL]]:
        return [Suited(0, KC_MODEL, [n for n, name in enumerate(header) if KC_COLUMN.fullmatch(name)])]
    places = _places(tuple(header))
    found: dict[int, Suited] = {}
    for tier, names in enumerate(tiers):
        for name in filter(None, names):
            own = places.get(name_key(name), [])
            if format.name == "ktray":  # `fold_` is a feature, and so is `Time` beside `time`.
                own = [at for at in own if not header[at].endswith("_")]
                own = [at for at in own if header[at] == name] or own
            if own:
                found.setdefault(own[0], Suited(tier, name, own))
    return list(found.values())


def best_places(header: list[str], format: Format, role: str) -> list[int]:
    return next((own.places for own in suited(header, format, role)), [])


def places_for(header: list[str], *roles: str) -> list[int]:
    """The columns that have one of these roles' usual names, each role's best first."""
    return [places[0] for role in roles for _, _, places in suited(header, TABLE, role)]


@lru_cache(16)
def _places(header: tuple[str, ...]) -> dict[str, list[int]]:
    """By name. `result.correct` may also go by its inner name, and `skills.id` by its outer."""
    places: dict[str, list[int]] = {}
    for place, name in enumerate(header):
        places.setdefault(name_key(name), []).append(place)
    for place, name in enumerate(header):
        if len(parts := name.split(".")) > 1 and not re.search(r"\s|\.\d", name):
            inner = ["".join(parts[start:]) for start in range(1, len(parts))]
            for key in inner + [parts[-2]] * (parts[-1] in ("id", "name")):
                places.setdefault(name_key(key), [place])
    return places


def named(header: list[str], name: str) -> list[int]:
    exact = [place for place, own in enumerate(header) if own == name.strip()]
    return exact or [place for place, own in enumerate(header) if name_key(own) == name_key(name) != ""]


def place_of(table: Table, name: str, key: str) -> int:
    """The one column that a key of `data:` names."""
    places = named(table.header, name)
    if len(places) != 1:
        problem = f"{len(places)} columns are" if places else "no column is"
        raise UserError(
            f"{table.header_place}: {problem} called {shown(name)}, given for {key}. {columns_of(table)}"
        )
    return places[0]


def columns_of(table: Table) -> str:
    return f"The columns are {listed([name for name in table.header if name])}"
