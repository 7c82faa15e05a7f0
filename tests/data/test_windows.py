import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from ktray.data.batches import Block
from ktray.data.windows import Windowing, group_by_length
from tests.runs import coin_flips

seeds = st.integers(0, 10**6)


@st.composite
def windowings(draw):
    length = draw(st.integers(1, 40))
    return Windowing(length, draw(st.integers(1, length)))


@given(seeds, windowings())
def test_every_attempt_is_scored_once_from_its_own_students_past(seed, windowing):
    attempts = coin_flips(students=8, longest=70, seed=seed)
    block = Block.of(windowing.cut(attempts))
    scored = block.attempt[block.scored]
    assert sorted(scored) == list(range(len(attempts)))
    assert (attempts.student[block.attempt] == attempts.student[block.attempt[:, :1]]).all()
    seen, position = np.nonzero(block.scored)[1], attempts.position[scored]
    assert (seen == position - windowing.first_seen(position)).all()
    assert (seen <= windowing.length).all()
    assert (seen >= np.minimum(position, windowing.overlap)).all()


@given(seeds, windowings())
def test_a_batch_asks_each_attempt_after_the_ones_before_it(seed, windowing):
    attempts = coin_flips(students=5, seed=seed)
    block = Block.of(windowing.cut(attempts))
    batch = block.batch(attempts, torch.device("cpu"))
    for row, step in np.argwhere(block.scored):
        attempt = block.attempt[row, step]
        skills = attempts.skill_sets[attempts.skill_set[attempt]]
        assert set(batch.asked_skills[row, step].tolist()) - {0} == set(skills) - {0}
        assert batch.correct[row, :step].tolist() == attempts.correct[attempt - step : attempt].tolist()


@given(seeds, st.lists(st.integers(1, 200), max_size=80), st.integers(0, 600))
def test_groups_hold_every_row_once_within_the_budget(seed, sizes, tokens):
    size = np.array(sizes, int)
    groups = group_by_length(size, tokens, np.random.default_rng(seed))
    assert sorted(row for group in groups for row in group) == list(range(len(size)))
    assert all(len(group) == 1 or len(group) * size[group].max() <= tokens for group in groups)
