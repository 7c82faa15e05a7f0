"""A window with the sums of what came before it must say what the whole history says."""

from dataclasses import replace

import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from ktray.data.batches import Block
from ktray.data.ease import ITEM_EASE, Ease
from ktray.data.histories import Histories
from ktray.data.summary import DataSummary
from ktray.data.windows import Windowing
from ktray.models.ratchet.record import Record
from ktray.models.ratchet.settings import RatchetSettings
from tests.runs import coin_flips, with_inputs


def records(log, data, windowing):
    block, record = Block.of(windowing.cut(log)), Record(RatchetSettings(type="ratchet"), data, True)
    values = record(block.batch(log, torch.device("cpu"), windowing.hidden)).numpy()
    return values[block.scored][..., :-1]  # The last is the gap before an attempt that may be outside.


@given(st.integers(0, 10**6), st.integers(1, 12), st.floats(0, 0.99), st.integers(0, 2), st.booleans())
def test_the_record_is_the_same_however_a_history_is_cut(seed, length, overlap, hidden, start):
    log = with_inputs(coin_flips(students=4, longest=80, skills=3, seed=seed), start, seed)
    data = DataSummary.of(Histories.of(log), ease=Ease.counted(Histories.of(log))[0])
    log, short = data.encoded(log), Windowing(length, max(1, int(overlap * length)), hidden, sums_up=True)
    whole = records(log, data, Windowing(100, hidden=hidden))
    np.testing.assert_allclose(records(log, data, short), whole, atol=1e-4)


def test_a_training_attempt_gets_its_items_ease_from_the_other_students():
    log = coin_flips(students=32, longest=100)
    flipped = replace(log, correct=log.correct ^ (log.student == 0))
    (own, others), (own_after, others_after) = (
        [
            Ease.counted(one)[1].of(one.log, one.students)[part]
            for part in (log.student == 0, log.student != 0)
        ]
        for one in map(Histories.of, (log, flipped))
    )
    # Only through the skills' shares, which many more attempts settle.
    assert np.abs(own - own_after).mean() < 0.2 * np.abs(others - others_after).mean()


def test_a_few_students_give_their_items_no_ease():
    log = coin_flips(students=3, longest=200)
    assert not Ease.counted(Histories.of(log))[0].features(log)[ITEM_EASE].values.any()
