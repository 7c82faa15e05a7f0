from dataclasses import replace
from itertools import product

import pytest
import torch

from ktray.config.checking import parse_settings
from ktray.data.batches import Batch
from ktray.errors import UserError
from ktray.models.attention import attend as attention
from ktray.models.attention.attend import QUERIES_AT_ONCE, attend
from ktray.models.contract import ITEMS, SKILLS, find_problem, shaken
from ktray.models.dropout import Dropout
from ktray.models.table import build_model

MODELS = ["sakt", "saint", "akt", "simplekt"]
STEPS = 2 * QUERIES_AT_ONCE + 5


def untrained(name, **own):
    torch.manual_seed(0)
    own = {"type": name, "hidden_size": 8, "heads": 2, "blocks": 2} | own
    settings = parse_settings({f"model.{key}": value for key, value in own.items()})
    return shaken(build_model(settings.model, SKILLS, ITEMS))


def stepwise(steps=STEPS):
    skills, items = torch.randint(1, SKILLS + 1, (2, steps + 1, 1)), torch.randint(ITEMS + 1, (2, steps + 1))
    correct, seen = torch.randint(2, (2, steps)).float(), torch.arange(steps + 1).expand(2, -1)
    return Batch(skills[:, :-1], items[:, :-1], correct, skills, items, seen, stepwise=True)


def by_the_equations(queries, keys, values, sees_itself, decay):
    """One query at a time."""
    reads = []
    for t in range(queries.shape[2]):
        seen = t + sees_itself
        scores = queries[:, :, t, None] @ keys[:, :, :seen].mT
        if decay is not None:
            j = torch.arange(seen)
            later = scores.detach().softmax(-1) @ (j[:, None] > j).double()
            scores = scores * torch.exp(-decay * ((t - j) * later).sqrt())
        reads.append(scores.softmax(-1) @ values[:, :, :seen])
    return torch.cat(reads, 2)


@pytest.mark.parametrize(("sees_itself", "fading"), list(product([False, True], repeat=2)))
def test_attention_and_its_gradients_follow_the_equations(sees_itself, fading):
    torch.manual_seed(0)
    parts = [torch.randn(2, 3, STEPS, 4, dtype=torch.double, requires_grad=True) for _ in range(3)]
    decay = torch.rand(3, 1, 1, dtype=torch.double, requires_grad=True) if fading else None
    found = attend(*parts, torch.zeros(2, 0).long(), sees_itself=sees_itself, decay=decay)
    expected = by_the_equations(*parts, sees_itself, decay)
    torch.testing.assert_close(found, expected)
    inputs, upstream = [*parts, *[decay] * fading], torch.randn_like(found)
    torch.testing.assert_close(*(torch.autograd.grad(read, inputs, upstream) for read in (found, expected)))


@pytest.mark.parametrize("in_a_lane", [False, True])
def test_long_histories_keep_few_scores_and_get_the_same_gradients(monkeypatch, in_a_lane):
    def gradients_and_kept():
        torch.manual_seed(0)
        dropout = Dropout(0.5)
        dropout.generator = torch.Generator().manual_seed(1) if in_a_lane else None
        tokens, kept = torch.randn(1, 2, 600, 2, requires_grad=True), []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t.numel()) or t, lambda t: t):
            read = attend(*[tokens] * 3, torch.zeros(1, 0).long(), sees_itself=True, dropout=dropout)
        gradients = torch.autograd.grad(read.square().sum(), tokens)
        return (gradients, dropout(torch.ones(64))), sum(kept)  # The next draw is the same too.

    expected, all_kept = gradients_and_kept()
    monkeypatch.setattr(attention, "MOST_SCORES_KEPT", 1000)
    found, kept = gradients_and_kept()
    torch.testing.assert_close(found, expected)
    assert kept < all_kept / 3


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_questions_in_any_order_get_the_stepwise_answers(name):
    model, batch = untrained(name), stepwise()
    seen = torch.stack([torch.randperm(STEPS + 1) for _ in range(2)])
    skills, items = batch.asked_skills.gather(1, seen[..., None]), batch.asked_items.gather(1, seen)
    torch.testing.assert_close(model(batch.asking(skills, items, seen)), model(batch).gather(1, seen))
    assert find_problem(model) is None


@pytest.mark.parametrize("name", MODELS)
@torch.no_grad()
def test_no_answer_leaks_through_rounding_in_bfloat16(name):
    model, batch = untrained(name), stepwise()
    with torch.autocast("cpu", torch.bfloat16):
        before = model(batch)
        for seen in (0, 1, STEPS // 3, STEPS - 1):
            other = torch.where(torch.arange(STEPS) >= seen, 1 - batch.correct, batch.correct)
            after = model(replace(batch, correct=other))
            assert torch.equal(after[:, : seen + 1], before[:, : seen + 1])
    torch.testing.assert_close(before.float(), model(batch), atol=0.1, rtol=0)


@pytest.mark.parametrize("name", ["sakt", "saint"])
def test_places_past_the_table_share_its_last_position(name):
    short, long, batch = untrained(name, positions=5), untrained(name, positions=30), stepwise(20)
    weights = short.state_dict()
    weights["positions.weight"] = weights["positions.weight"][torch.arange(30).clamp(max=4)]
    long.load_state_dict(weights)
    torch.testing.assert_close(short(batch), long(batch))


def test_akt_is_penalised_for_each_asked_items_difficulty():
    model, batch = untrained("akt", item_penalty=0.5), stepwise(3)
    model.difficulties.weight.data = torch.arange(1.0, ITEMS + 1)[:, None, None]
    batch = batch.asking(batch.skills[:, :2], torch.tensor([[1, 2], [4, 2]]), batch.seen[:, :2])
    logits = model(batch)
    assert model.extra_loss(batch, logits, logits).tolist() == [[0.5, 2], [8, 2]]


def test_heads_that_do_not_divide_the_width_are_refused():
    with pytest.raises(UserError, match=r"hidden_size \(50\) must be a multiple of heads \(8\)"):
        parse_settings({"model.type": "sakt", "model.hidden_size": 50, "model.heads": 8})
