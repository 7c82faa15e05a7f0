from datetime import datetime

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ktray import UserError
from ktray.data.attempts import in_natural_order, offsets_of
from ktray.data.logs import arrays
from ktray.data.logs.times.sorting import Sorted
from tests.data.helpers import histories


@pytest.fixture
def order_of(read):
    """The rows' numbers, in the order that these times give."""

    def order_of(times, **options):
        text = "student,skill,correct,timestamp\n" + "".join(
            f's,{n},1,"{time}"\n' for n, time in enumerate(times)
        )
        return [int(*skills) for skills, _, _ in histories(read(text, **options).attempts)["s"]]

    return order_of


@pytest.mark.parametrize(
    "spelling",
    [
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%d/%m/%Y %H:%M:%S",
        "%m/%d/%y %I:%M %p",
        "%d.%m.%Y, %H:%M",
        "%H:%M %d-%m-%Y",
        "%d-%b-%y %H:%M",
        "%A, %B %d, %Y at %I:%M%p",
        "%a %b %d %H:%M:%S UTC %Y",
        "%Y%m%dT%H%M%S",
        "%Y/%m/%d %I:%M:%S %p GMT+1",
        "%Y-%m-%d %H.%M.%S",
        "%d/%b/%Y:%H:%M:%S +0100",
        "%Y-%m-%d %H:%M Europe/Paris",
    ],
)
@settings(max_examples=5)
@given(st.lists(st.datetimes(datetime(1990, 1, 1), datetime(2040, 1, 1)), max_size=6))
def test_spellings_of_a_time(order_of, spelling, drawn):
    fixed = [datetime(2024, 3, 25, hour, 30) for hour in (13, 0, 12, 9)]
    times = [time.replace(second=0, microsecond=0) for time in fixed + drawn]
    assert order_of(f"{time:{spelling}}" for time in times) == np.argsort(times, kind="stable").tolist()


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["10", "9", "10", " 8"], [3, 1, 0, 2]),
        (["1,234.5", "999", "1e2"], [2, 1, 0]),
        (["3.000.000", "9.000", "500"], [2, 1, 0]),
    ],
)
def test_spellings_of_a_number(order_of, times, order):
    with pytest.raises(UserError, match="how long it took"):
        order_of(times)
    assert order_of(times, columns={"order": "timestamp"}) == order


@pytest.mark.parametrize(
    ("times", "order"),
    [
        (["2024-03-04 10:00+02:00", "2024-03-04 09:00Z", "2024-03-04 3:30 EST"], [0, 2, 1]),
        (["02/02/2024", "01/01/2024"], [1, 0]),  # ambiguous, but the order isn't
        (["1", "", "3"], [0, 1, 2]),
        (["", "NA"], [0, 1]),
    ],
)
def test_orders(order_of, times, order):
    assert order_of(times) == order


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["1.234", "500"], "ambiguous decimal mark"),
        (["13/01/2024", "01/13/2024"], "line 3: '01/13/2024'"),
        (["2024-01-01", "2024-01-02", "soon"], "line 4: 'soon'"),
        (["3", "", "1"], "line 3: 'timestamp' is blank"),
    ],
)
def test_refusals(order_of, times, message):
    with pytest.raises(UserError, match=message):
        order_of(times)
    assert order_of(times, columns={"order": ""}) == list(range(len(times)))


def test_a_date_and_a_time_of_day_in_two_columns(read):
    log = read(
        "student,skill,correct,Date,Time\ns,a,1,2024-01-02,9:00\ns,a,0,2024-01-02,8:00\ns,b,0,2024-01-01,23:00\n"
    )
    assert (log.attempts.skill_set.tolist(), log.attempts.correct.tolist()) == ([1, 0, 0], [0, 0, 1])


@pytest.mark.parametrize("span", [5, 2**62])
def test_sorting_in_pieces_equals_numpys_stable_sort(monkeypatch, span):
    monkeypatch.setattr(arrays, "PIECE", 16)
    rng = np.random.default_rng(0)
    student, time = rng.integers(40, size=1000), rng.integers(-span, span, size=1000)
    offsets = offsets_of(arrays.count_codes(student, 40))
    file = Sorted(arrays.grouped_order(student, offsets), offsets)
    order = file.by(time).order
    assert file.by(time // 2).by(time).order.tolist() == order.tolist()
    assert np.array_equal(file.by(time).tied, ~arrays.changes(student[order], time[order]))
    assert np.array_equal(
        file.falls(time)[1:], file.follows[1:] & (time[file.order][1:] < time[file.order][:-1])
    )
    assert (
        order.tolist() == np.lexsort((time, student)).tolist() == arrays.stable_order(student, time).tolist()
    )


@given(st.sets(st.text("019a", max_size=3)))
def test_natural_order(names):
    def natural(name):
        return (False, len(name), name) if name.isdecimal() else (True, 0, name)

    assert in_natural_order(names) == sorted(names, key=natural)
