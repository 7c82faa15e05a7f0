"""A file that is read in pieces gives just what it gives when it is read whole."""

import gzip
import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktray.data.load import open_log
from ktray.data.logs import arrays
from ktray.data.logs.files import columnar, long_file
from ktray.data.logs.files.opening import open_table
from ktray.data.logs.files.titles import CERTAIN, Wanted
from ktray.data.logs.formats import TABLE
from ktray.errors import UserError
from tests.data.helpers import true_log

LOG = true_log(students=30, length=20).sample(frac=1, random_state=0).reset_index(drop=True)
EPOCH = LOG.timestamp.astype("datetime64[s]").astype(np.int64)
ANY_HEADER = Wanted(lambda header: CERTAIN * (header == ["a", "b", "c"]), lambda header: TABLE)


def both_ways(read, block=3000):
    def outcome():
        try:
            return read()
        except UserError as error:
            return str(error)

    whole = outcome()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(long_file, "LONG", 0)
        patch.setattr(long_file, "BLOCK", block)
        patch.setattr(columnar, "PIECE_ROWS", 70)
        patch.setattr(arrays, "PIECE", 16)
        assert outcome() == whole
    return whole


def described(path, **options):
    log = open_log(path, **options)
    attempts, groups = log.attempts, [own.values.tolist() for own in log.attempts.groups.values()]
    arrays = [None if own is None else own.tobytes() for own in (attempts.row, attempts.order, log.tied)]
    return attempts.checksum, attempts.inputs_checksum, arrays, groups, asdict(log.choices), log.counts


def late(column, value, log=LOG):
    """With one cell changed, many blocks into the file."""
    return log.assign(**{column: log[column].astype(object).mask(log.index == 500, value)})


def text(log, **options):
    return log.to_csv(index=False, **options).encode()


IN_ORDER = LOG.sort_values("timestamp").reset_index(drop=True)
READABLE = {
    "ISO times": text(LOG),
    "epoch times": text(LOG.assign(timestamp=EPOCH)),
    "fractions": text(LOG.assign(timestamp=EPOCH + 0.25)),
    "attempt ids": text(LOG.assign(attempt_id=np.arange(600))),
    "attempt ids that turn into text": text(late("attempt_id", "07", LOG.assign(attempt_id=np.arange(600)))),
    "spelt dates": text(LOG, date_format="%d/%m/%Y %H:%M:%S"),
    "a finer time later": text(late("timestamp", "2023-11-20 10:00:00.5")),
    "another format later": text(late("timestamp", "20 Nov 2023 10:00")),
    "a blank time": text(late("timestamp", "", IN_ORDER)),
    "a time of NULL": text(late("timestamp", "NULL", IN_ORDER)),
    "a dropped row": text(late("correct", "")),
    "one day": text(IN_ORDER.assign(timestamp=IN_ORDER.timestamp.dt.date, position=np.arange(600))),
    "a byte-order mark": b"\xef\xbb\xbf" + text(late("student", "Zoë"), lineterminator="\r\n"),
    "Windows text later": text(late("student", "Zoë")).decode().encode("cp1252"),
    "UTF-16": text(LOG).decode().encode("utf-16"),
    "line breaks in cells": text(LOG.assign(note='one, "two"\nthree,,,,,\n')),
    "spaces before quotes": text(LOG, quoting=1).replace(b',"', b', "'),
    "titles and comments": b"Export\n\n" + text(LOG) + b"\n# the end",
    "gzip": gzip.compress(text(LOG)),
    "JSON": json.dumps(LOG.astype(str).to_dict("records"), indent=1).encode(),
    "Parquet": LOG.to_parquet(row_group_size=200),
    "Parquet of numbers": LOG.assign(student=LOG.student.str[1:].astype(int), timestamp=EPOCH).to_parquet(),
    "Parquet with nulls": IN_ORDER.assign(
        item=pd.array([*range(599), None]), timestamp=lambda log: log.timestamp.mask(log.index == 500)
    ).to_parquet(),
}
REFUSED = {
    "line 502: the outcome 'maybe'": text(late("correct", "maybe")),
    "line 502: the attempt has no student": text(late("student", "")),
    "line 502: 'soon' in 'timestamp'": text(late("timestamp", "soon")),
    "line 602: the row has 2 cells": text(LOG) + b"s1,k1\n",
    "line 502: a quote": text(late("item", "@")).replace(b"@", b'"q'),
    "damaged gzip": gzip.compress(text(LOG))[:-20],
    "damaged Parquet": LOG.to_parquet()[:-20],
    "has no attempts": LOG[:0].to_parquet(),
}


@pytest.mark.parametrize("case", READABLE)
def test_the_same_attempts(save, case):
    path = save(READABLE[case])
    assert isinstance(both_ways(lambda: described(path, groups=["skill"])), tuple)


def test_a_long_file_with_no_header(save):
    path = save("Title\n" + "4\n1,2,2,3\n0,1,1,0\n3\n3,1,2\n1,1,0\n" * 200)
    assert both_ways(lambda: len(open_log(path).attempts)) == 1400


@pytest.mark.parametrize("message", REFUSED)
def test_the_same_message(save, message):
    path = save(REFUSED[message])
    assert message in both_ways(lambda: described(path))


@pytest.mark.parametrize("path", ["log", "whole.csv"])
def test_long_files_with_a_join(save, tmp_path, path):
    save(text(LOG.drop(columns="skill")), "whole.csv")
    (tmp_path / "log").mkdir()
    for number, part in enumerate((LOG[:300], LOG[300:])):
        save(text(part.drop(columns="skill")), f"log/{number}.csv")
    skills = save(text(LOG[["item", "skill"]].drop_duplicates()), "skills.csv")
    found = both_ways(lambda: described(tmp_path / path, join=[skills]))
    assert found[:2] == described(save(text(LOG)))[:2]


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize("outcome", ["1", "maybe"])
def test_a_folder_of_long_files(save, tmp_path, kind, outcome):
    log = late("correct", outcome).astype({"correct": str})
    for number, part in enumerate((log[:0], log[:5], log[5:300], log[300:])):
        save(text(part) if kind == "csv" else part.to_parquet(), f"part-{number}.{kind}")
    found = both_ways(lambda: described(tmp_path, groups=["file"]))
    assert isinstance(found, tuple) if outcome == "1" else f"part-3.{kind}, " in found


CELLS = st.sampled_from(["", "x", "é", '5" nail', '"p,q"', '"p\nq"', '"\nx,x,x\n"', '"""x"""', '"\n,,"'])


@given(st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=12), st.integers(7, 30), st.booleans())
def test_a_block_may_end_anywhere(save, rows, block, ends_in_break):
    path = save("a,b,c\n1,2,3\n" + "\n".join(map(",".join, rows)) + "\n" * ends_in_break)

    def cells_and_last_line():
        table = open_table(path, ANY_HEADER)
        return [cells.to_pylist() for cells in table.whole()], table.where(len(rows))

    assert len(both_ways(cells_and_last_line, block)[0][0]) == len(rows) + 1


def test_a_long_file_may_grow_but_not_change_between_passes(save, monkeypatch):
    monkeypatch.setattr(long_file, "LONG", 0)
    monkeypatch.setattr(long_file, "BLOCK", 20)
    table = open_table(path := save("a,b,c\n" + "1,2,3\n" * 20), ANY_HEADER)
    Path(path).write_text("a,b,c\n" + "1,2,3\n" * 21)
    assert table.pieces and len(table.whole()[0]) == 20
    Path(path).write_text("a,b,c\n" + "1,2,3\n" * 19 + "1,2,4\n")
    with pytest.raises(UserError, match="changed while it was being read"):
        table.whole()
