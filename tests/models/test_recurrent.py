"""The fast recurrences give what their papers' equations give, taken one plain step at a time."""

from dataclasses import replace

import pytest
import torch

from ktray.config.checking import parse_settings
from ktray.data.batches import Batch
from ktray.data.summary import DataSummary, FeatureSummary
from ktray.models.contract import shaken
from ktray.models.dkt.forget import GAP_BINS, forgetting_signs
from ktray.models.dkvmn import memory
from ktray.models.log_bins import log_bin
from ktray.models.lpkt.network import INTERVAL_BINS, RESPONSE_BINS
from ktray.models.lpkt.slots import Slots
from ktray.models.table import build_model

SKILLS, ITEMS = 40, 9
TIMED = DataSummary(typical_gap=60, features={"seconds": FeatureSummary(before=False, mean=30, spread=5)})


def model_of(name, **settings):
    torch.manual_seed(0)
    settings = {f"model.{key}": value for key, value in {"type": name, **settings}.items()}
    return shaken(build_model(parse_settings(settings).model, SKILLS, ITEMS, data=TIMED))


def random_batch(steps, rows=3):
    first = torch.randint(1, SKILLS + 1, (rows, steps + 1, 1))
    skills = torch.cat([first, (first % SKILLS + 1) * torch.randint(2, first.shape)], 2)
    items = torch.randint(ITEMS + 2, (rows, steps + 1))
    return Batch(
        skills[:, :-1],
        items[:, :-1],
        torch.randint(2, (rows, steps)).float(),
        skills,
        items,
        torch.arange(steps + 1).expand(rows, -1),
        stepwise=True,
        features={"seconds": torch.randn(rows, steps)},
        moments=(14 * torch.rand(rows, steps + 1).double()).exp().cumsum(1),
    )


def other_questions(batch):
    asked = random_batch(20)
    seen = torch.randint(batch.items.shape[1] + 1, asked.seen.shape)
    return batch.asking(asked.asked_skills, asked.asked_items, seen)


def plain_dkvmn(model, batch):
    values = model.values(batch.skills, batch.correct)
    states = [model.start.expand(len(values), -1, -1)]
    for key, value in zip(model.keys(batch.skills).unbind(1), values.unbind(1), strict=True):
        address = (key @ model.slot_keys.T).softmax(-1)[..., None]
        erase, add = model.erase(value).sigmoid()[:, None], model.add(value).tanh()[:, None]
        states.append(states[-1] * (1 - address * erase) + address * add)
    key = model.keys(batch.asked_skills)
    state = torch.stack(states, 1)[torch.arange(len(key))[:, None], batch.seen]
    read = ((key @ model.slot_keys.T).softmax(-1)[..., None] * state).sum(2)
    return model.output(model.summary(torch.cat([read, key], -1)).tanh())[..., 0]


def plain_lpkt(model, batch):
    """With a state for every skill of the course."""

    def weights(skills):
        return torch.where((skills[..., None] == torch.arange(1, SKILLS + 1)).any(-2), 1.0, 0.03)[..., None]

    def read(skills, state):
        return (weights(skills) * state).sum(-2) / weights(skills).sum(-2)

    rows, steps = batch.items.shape
    states, last = [model.start.expand(rows, SKILLS, -1)], torch.zeros(rows, len(model.start))
    for step in range(steps):
        state, skills = states[-1], batch.skills[:, step]
        interval = model.intervals(log_bin(batch.gaps[:, step] / 60, INTERVAL_BINS))
        response = model.responses(log_bin(30 + 5 * batch.features["seconds"][:, step], RESPONSE_BINS))
        learning = model.learning(torch.cat([model.items(batch.items[:, step]), response], -1))
        learning = learning + (batch.correct[:, step, None] - 0.5) * model.answer
        gate, size = model.gain(torch.cat([read(skills, state), last, interval, learning], -1)).chunk(2, -1)
        gain = gate.sigmoid() * (1 + (size / 2).tanh()) / 2
        shared = torch.cat([gain, interval], -1)[:, None].expand(-1, SKILLS, -1)
        keep = model.keep(torch.cat([state, shared], -1)).sigmoid()
        states.append(weights(skills) * gain[:, None] + keep * state)
        last = learning
    state = torch.stack(states, 1)[torch.arange(rows)[:, None], batch.seen]
    joined = torch.cat([model.items(batch.asked_items), read(batch.asked_skills, state)], -1)
    return model.output(joined).sigmoid().mean(-1).logit()


@pytest.mark.parametrize("steps", [1, 15, 32, 70])
@pytest.mark.parametrize("stepwise", [True, False])
@pytest.mark.parametrize(
    ("name", "settings", "plain"),
    [("dkvmn", {"memory_size": 5}, plain_dkvmn), ("lpkt", {"response_time": "seconds"}, plain_lpkt)],
)
def test_logits_and_gradients_are_those_of_the_equations(name, settings, plain, stepwise, steps, monkeypatch):
    monkeypatch.setattr(memory, "CPU_STATE", 2 * 5 * 64)  # so that the rows are split unevenly
    model, batch = model_of(name, **settings), random_batch(steps)
    batch = batch if stepwise else other_questions(batch)
    fast, slow, direction = model(batch), plain(model, batch), torch.randn(batch.seen.shape)
    torch.testing.assert_close(fast, slow, atol=1e-5, rtol=1e-4)
    gradients = (torch.autograd.grad(logits, [*model.parameters()], direction) for logits in (fast, slow))
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_lpkt_has_states_only_for_the_skills_met_so_far_and_one_for_those_always_met_together():
    slots = Slots(torch.tensor([[[900, 0], [7, 900], [7, 0], [3, 5]]]))
    assert slots.of(torch.tensor([[[900, 7, 3, 5, 4, 0, 901]]])).tolist() == [[[1, 2, 3, 3, 0, 0, 0]]]
    assert slots.needed == [2, 3, 3, 4] and slots.sizes(4, 1000).tolist() == [[996, 1, 1, 2]]


@pytest.mark.parametrize(
    ("at_start", "moments", "expected"),
    [
        (True, [0, 1, 8, 15], [(None, None, 0), (None, 1, 0), (3, 3, 1), (3, 3, 2)]),
        (False, [0, 0, 1, 8], [(None, None, 0), (None, 0, 0), (1, 0, 1), (0, 0, 2)]),
    ],
)
def test_signs_of_forgetting_end_at_the_latest_moment_that_a_question_knows(at_start, moments, expected):
    """Skills 1, 2, 1 and 1, at minutes 0, 1, 8 and 15."""
    skills = torch.tensor([[[1], [2], [1], [1]]])
    batch = replace(random_batch(3, rows=1), skills=skills[:, :-1], asked_skills=skills)
    batch = replace(batch, moments=60 * torch.tensor([moments]).double(), times_at_start=at_start)
    parts = forgetting_signs(batch, batch.asked_times)[0].split(GAP_BINS + 1, -1)
    bins = torch.stack([part.argmax(-1) for part in parts], 1).tolist()
    assert bins == [[GAP_BINS if own is None else own for own in row] for row in expected]


def test_deep_irt_is_an_ability_less_the_difficulty_that_it_reports():
    model, batch = model_of("deep_irt"), random_batch(5)
    batch = replace(batch, skills=batch.skills[..., :1], asked_skills=batch.asked_skills[..., :1])
    difficulty = model.fitted_values()["skill"]["difficulty"][batch.asked_skills[..., 0] - 1]
    model.output.bias.data.fill_(100)  # the highest ability
    torch.testing.assert_close(model(batch), 3 - difficulty)


def test_qikt_adds_its_scores_and_holds_each_to_the_answer():
    model, batch = model_of("qikt", score_loss=0.5), random_batch(5)
    for score in (model.acquisition, model.mastery, model.solving):
        score.outputs.weight.data.zero_()
    model.difficulty.weight.data.zero_()
    model.skill_biases.weight.data[:] = torch.tensor([-2, 1.5])
    logits = model(batch)
    torch.testing.assert_close(logits, torch.full_like(logits, -0.5))
    expected = -0.5 * torch.tensor([0, -2, 1.5]).sigmoid().log().sum()
    torch.testing.assert_close(
        model.extra_loss(batch, logits, torch.ones_like(logits)), expected.expand_as(logits)
    )


@pytest.mark.parametrize("name", ["lpkt", "qikt"])
def test_the_prior_on_items_can_be_loosened_or_switched_off(name):
    tight, loose, free = (model_of(name, item_spread=spread).penalty() for spread in (0.05, 0.5, None))
    assert tight > loose > free == 0
