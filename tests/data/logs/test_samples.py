import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ktray import UserError, inspect_data
from ktray.data.load import open_log
from tests.data.helpers import SAMPLES, answers

EXPECTED = json.loads((SAMPLES / "expected.json").read_bytes())
READABLE = [name for name, expected in EXPECTED.items() if "refuse" not in expected]


@pytest.mark.parametrize("name", READABLE)
def test_a_sample_gives_its_counts_and_order(name):
    expected, summary = EXPECTED[name], inspect_data(SAMPLES / name)
    counts = {key: value for key, value in expected.items() if isinstance(value, int)}
    assert {key: summary[key] for key in counts} == counts
    attempts = open_log(SAMPLES / name).attempts
    if "sequence" in expected:
        assert answers(attempts, expected["sequence_student"]) == expected["sequence"]
    if "skill_names" in expected:
        assert sorted(attempts.skills) == expected["skill_names"]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("empty.csv", "empty file"),
        ("3line_length_mismatch.csv", "line 6: 4 answers, but line 5 has 5 skills"),
        ("ambiguous_dates.csv", r"line \d: ambiguous dates.*data.dates=day-first"),
    ],
)
def test_a_refusal_names_the_cause(name, message):
    with pytest.raises(UserError, match=message):
        open_log(SAMPLES / name)


@pytest.mark.parametrize("dates", ["day-first", "month-first"])
def test_the_user_settles_ambiguous_dates(dates):
    attempts = open_log(SAMPLES / "ambiguous_dates.csv", dates=dates).attempts
    assert answers(attempts, "s1") == EXPECTED["ambiguous_dates.csv"][f"if_{dates.replace('-', '_')}"]["s1"]


def test_merged_rows_duplicates_and_labels():
    log = open_log(SAMPLES / "assist2009_raw_latin1.csv")
    assert (log.counts.merged_rows, log.counts.duplicate_rows) == (2, 1)
    assert log.attempts.skill_labels == {"2": "Angles", "37": "Sums"}


@pytest.mark.parametrize("name", READABLE)
def test_the_content_decides_not_the_name(name, save):
    packed = save(gzip.compress((SAMPLES / name).read_bytes()), "log.xlsx")
    assert open_log(packed).attempts.checksum == open_log(SAMPLES / name).attempts.checksum


PIECES = [
    b"",
    b",",
    b'"',
    b"\n",
    b"\r",
    b"\0",
    b"\xff",
    b";",
    b"\t",
    b":",
    b"-1",
    b"NA",
    b" ",
    b"9" * 30,
    b"/",
]


@settings(max_examples=400)
@given(
    st.sampled_from(READABLE),
    st.lists(
        st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 3, 40, 9999]), st.sampled_from(PIECES)), max_size=3
    ),
)
def test_a_damaged_file_is_read_or_refused_in_one_line(save, name, damage):
    content = (SAMPLES / name).read_bytes()
    for place, cut, piece in damage:
        at = int(place * len(content))
        content = content[:at] + piece + content[at + cut :]
    try:
        assert inspect_data(save(content))["attempts"] > 0
    except UserError as error:
        assert "log.csv" in str(error)
        assert "\n" not in str(error)
