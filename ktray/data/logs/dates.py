"""Dates and times as people spell them become microseconds."""

import re
from datetime import datetime, timedelta

import numpy as np
import pyarrow.compute as pc
from dateutil import parser

from ktray.data.logs.cells import Cells, Column

_HOUR = re.compile(r"(.*?)(?:(?:^|[\sT,_]+|\s+at\s+)(\d{1,2}))", re.S)
_AFTER_HOUR = re.compile(
    r"(?P<minute>[0-5]?\d)(?::(?P<second>[0-6]?\d(?:[.,]\d+)?))?(?![\d:])\s*(?:(?P<half>[ap])\.?\s?m\b\.?)?"
    r"\s*(?:(?P<zone>z|utc|gmt|[ecmp][sd]t|ces?t|bst)\b)?"
    r"\s*(?:(?P<sign>[+-])(?P<hours>\d\d?):?(?P<minutes>\d\d)?\b)?(?:\s*\(.*\))?(?P<rest>.*)",
    re.I | re.S,
)
_ZONES = {"edt": -4, "est": -5, "cdt": -5, "cst": -6, "mdt": -6, "mst": -7, "pdt": -7, "pst": -8}
_ZONES |= {"bst": 1, "cet": 1, "cest": 2}
_WORDS = parser.parserinfo()
_YEAR_LAST = re.compile(r"(?:[^\W\d]+\W+)?(\d\d?)[./-] ?(\d\d?)(?:[./-] ?(\d\d|\d{4}))?\.?")
_YEAR_FIRST = re.compile(r"(\d{4})\D{1,2}(\d\d?)\D{1,2}(\d\d?)\D?")


def read_dates(cells: Cells) -> dict[str, np.ndarray]:
    """[rows] for the day-first and the month-first reading; NaN where a reading makes no sense.

    A cell is cut at its first colon. Each side has few distinct values, even among millions of times.
    """
    marked = pc.replace_substring(cells, ":", "\1:", max_replacements=1)
    halves = pc.split_pattern(pc.binary_replace_slice(marked, 2**30, 2**30, ":"), ":", max_splits=1)
    head, tail = (Column.of(pc.list_element(halves, side)) for side in (0, 1))
    days, hour = zip(*map(_day_and_hour, head.values), strict=True)
    rests, half, seconds = zip(*map(_after_hour, tail.values), strict=True)
    hours, halves = np.array(hour)[head.codes], np.array(half)[tail.codes]
    clock = np.where(halves < 0, hours, hours % 12 + halves) * 3600 + np.array(seconds)[tail.codes]
    day, rest = Column(list(days), head.codes).canonical(), Column(list(rests), tail.codes).canonical()
    pairs, pair = np.unique(day.codes.astype(np.int64) * len(rest.values) + rest.codes, return_inverse=True)
    texts = [
        f"{day.values[n // len(rest.values)]} {rest.values[n % len(rest.values)]}" for n in pairs.tolist()
    ]
    readings = {}
    for name in ("day-first", "month-first"):
        number = np.array([_day_number(text.strip(" ,"), name == "day-first") for text in texts])
        readings[name] = np.round((number[pair] * 86400 + clock) * 1e6)
    return readings


def _day_and_hour(head: str) -> tuple[str, float]:
    if not head.endswith("\1"):  # There was no colon.
        return head, 0
    match = _HOUR.fullmatch(head[:-1])
    return (match[1], int(match[2])) if match else ("", np.nan)


def _after_hour(tail: str) -> tuple[str, int, float]:
    """Any part of the date; 0 for a.m., 12 for p.m. or else -1; and the seconds to add to reach UTC."""
    match = _AFTER_HOUR.fullmatch(tail.removesuffix(":"))
    if match is None:
        return "", -1, np.nan if tail else 0
    offset = _ZONES.get((match["zone"] or "").lower(), 0) * 60
    if match["sign"]:
        offset = int(match["sign"] + "1") * (int(match["hours"]) * 60 + int(match["minutes"] or 0))
    seconds = (int(match["minute"]) - offset) * 60 + float((match["second"] or "0").replace(",", "."))
    return match["rest"].strip(), {"a": 0, "p": 12, "": -1}[(match["half"] or "").lower()], seconds


def _day_number(text: str, day_first: bool) -> float:
    """Days since 1970. A time of day alone is on day 0."""
    try:
        return (_date(text, day_first) - datetime(1970, 1, 1)) / timedelta(days=1) if text else 0
    except (ValueError, OverflowError):
        return np.nan


def _date(text: str, day_first: bool) -> datetime:
    # dateutil would swap day and month wherever that fits, so it gets only dates that it can't misread.
    if match := _YEAR_FIRST.fullmatch(text):
        return datetime(int(match[1]), int(match[2]), int(match[3]))
    if match := _YEAR_LAST.fullmatch(text):
        day, month = (match[1], match[2]) if day_first else (match[2], match[1])
        year = int(match[3] or 2000)
        return datetime(year if year > 99 else 1970 + (year - 70) % 100, int(month), int(day))
    if not any(map(_WORDS.month, re.findall(r"[A-Za-z]+", text))):
        return datetime.fromisoformat(text).replace(tzinfo=None)
    return parser.parse(text, default=datetime(2000, 1, 1), ignoretz=True, dayfirst=not text[:4].isdecimal())
