from collections import Counter
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ktray.data import histories
from ktray.data.ease import Ease
from ktray.data.histories import Histories
from ktray.data.summary import DataSummary
from tests.runs import coin_flips, with_inputs


def in_parts_of(attempts):
    return patch.multiple(histories, LARGE=attempts, PART=attempts)


@given(
    st.lists(st.integers(1, 30) | st.just(900), min_size=1, max_size=40), st.integers(1, 200), st.booleans()
)
def test_parts_hold_each_history_once_and_none_is_empty(lengths, size, shuffled):
    chosen = Histories(range(sum(lengths)), np.arange(len(lengths)), np.array(lengths))
    with in_parts_of(size):
        parts = chosen.parts(np.random.default_rng(0) if shuffled else None)
        assert len(parts) == chosen.part_count
    assert sorted(np.concatenate(parts)) == list(range(len(lengths)))
    assert all(0 < len(chosen[rows]) <= size + 2 * max(lengths) for rows in parts)


@pytest.mark.parametrize("cores", [1, 2])
def test_what_is_counted_in_parts_is_what_the_whole_gives(cores):
    log = with_inputs(coin_flips(students=90, longest=40))

    def counted():
        train = replace(Histories.of(log), cores=cores)
        ease, by_others = Ease.counted(train)
        return (
            DataSummary.of(train, ease=ease),
            by_others.table,
            train.used(),
            train.item_skills(),
        )

    whole, by_others, *names = counted()
    with in_parts_of(200):
        parts, by_others_in_parts, *names_in_parts = counted()
    assert names_in_parts == names
    np.testing.assert_allclose(by_others_in_parts, by_others, atol=1e-9)
    assert (parts.ease.model_dump(), parts.share_correct) == (whole.ease.model_dump(), whole.share_correct)
    assert parts.features["mode"] == whole.features["mode"]
    assert dict(parts.features["seconds"]) == pytest.approx(dict(whole.features["seconds"]))
    assert parts.typical_gap == pytest.approx(whole.typical_gap, rel=0.5)


def test_an_item_gets_its_commonest_skills_in_the_codes_of_those_that_occur():
    few = Histories.of(coin_flips(students=40, longest=9, skills=60))[np.arange(5, 8)]
    (skills, items), attempts, recoded = few.used(), few.attempts(), few.in_own_codes()
    np.testing.assert_equal(recoded.counts, replace(recoded).counts)
    assert (skills, items) == attempts.used() and len(skills) < 60
    for item, codes in zip(items, recoded.item_skills(), strict=True):
        own = attempts.skill_sets[attempts.skill_set[attempts.item == attempts.items.index(item) + 1]]
        counts = Counter(tuple(attempts.skills[code - 1] for code in row if code) for row in own)
        assert counts[tuple(skills[code - 1] for code in codes)] == max(counts.values())
