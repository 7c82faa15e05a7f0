import itertools
import math

import pytest
import torch
from torch.nn.functional import pad, scaled_dot_product_attention

from ktray.data.batches import Batch, Block
from ktray.data.windows import Windowing
from ktray.models.antm import addressing
from ktray.models.antm.controllers import _streaks
from ktray.models.antm.network import ANTM
from ktray.models.antm.settings import ANTMSettings
from ktray.models.attention.attend import QUERIES_AT_ONCE
from tests.runs import coin_flips


def close(actual, expected):
    torch.testing.assert_close(actual[..., 0], torch.tensor(expected), atol=1e-4, rtol=0)


def column(*values):
    """For one student, who comes last."""
    return torch.tensor(values)[..., None]


def test_content_weights_are_a_softmax_of_strength_times_cosine():
    slots = column([3.0, 0.0], [0.0, 0.5], [-1.0, 0.0])  # cosines 1, 0 and -1 with the key
    content = addressing.ContentWeights(slots, column([[2.0, 0.0]]), column([math.log(2)]))
    close(content.weights, [[4 / 7, 2 / 7, 1 / 7]])


def test_the_gate_mixes_content_with_the_previous_weights():
    mixed = addressing.Interpolation(column(1.0, 0, 0), column(0, 0.5, 0.5), column(0.2))
    close(mixed.weights, [0.2, 0.4, 0.4])


def test_the_shift_goes_around_the_circle():
    shift = column([0.1], [0.2], [0.7])  # back, stay, forward
    moved = addressing.Rotation(column(0.5, 0, 0, 0.5), shift, addressing.rotations(4))
    close(moved.weights, [0.45, 0.35, 0.05, 0.15])


def test_sharpening_raises_to_a_power_and_normalises():
    weights = column(0.25, 0.75)
    close(addressing.Sharpening(weights, column(2.0)).weights, [0.1, 0.9])
    close(addressing.Sharpening(weights, column(1.0)).weights, [0.25, 0.75])


def test_a_write_erases_and_then_adds():
    slots, weights = column([1.0, 2.0], [3.0, 4.0]), column([1.0], [0.5])
    written = addressing.Write(slots, weights, column(1.0, 0.5), column(10.0, 20.0))
    close(written.memory, [[10.0, 21.0], [6.5, 13.0]])


@pytest.mark.parametrize(("gate", "shift", "sharpen"), list(itertools.product([True, False], repeat=3)))
def test_the_memorys_own_backward_pass_matches_finite_differences(gate, shift, sharpen):
    memory = antm(
        hidden_size=4, memory_size=5, memory_width=3, gate=gate, shift=shift, sharpen=sharpen
    ).memory
    control = torch.randn(2, 4, 4, dtype=torch.double, requires_grad=True)
    inputs = control, *memory.double().parameters()  # The check moves them in place.
    assert torch.autograd.gradcheck(lambda *_: memory(control), inputs, atol=1e-7, rtol=1e-5, fast_mode=True)
    with torch.no_grad():
        unrecorded = memory(control)
    assert torch.equal(unrecorded, memory(control))


@pytest.mark.parametrize("most_skills", [1, 5])
@pytest.mark.parametrize("loose", [False, True])
def test_the_controller_is_plain_attention_under_its_fixed_scores(most_skills, loose):
    model, steps = antm(heads=8, streak=0), 2 * QUERIES_AT_ONCE + 5
    skills = torch.rand(2, steps + 1, 12).argsort(2)[..., :most_skills] + 1
    skills = skills * (torch.arange(most_skills) <= torch.randint(most_skills, (2, steps + 1, 1)))
    items, seen = skills[..., 0] * 0, torch.arange(steps + 1).expand(2, -1)
    batch = Batch(skills[:, :-1], items[:, :-1], torch.zeros(2, steps), skills, items, seen, stepwise=True)
    if loose:
        batch = batch.asking(
            skills.flip(0) + 3 * (skills.flip(0) > 0), items, torch.randint_like(items, steps + 1)
        )
    controller, inputs = model.controller, torch.randn(2, steps, model.answers.numel())

    tokens = torch.cat([controller.blank.expand(2, -1, -1), controller.keys_and_values(inputs)], 1)
    parts = controller.queries(model.questions(batch.asked_skills)), *tokens.chunk(2, 2)
    asked = batch.asked_skills[:, :, None, :, None]
    shared = ((asked == batch.skills[:, None, :, None]) & (asked > 0)).flatten(3).any(3)[:, None]
    age, head = batch.seen[:, None, :, None] - torch.arange(steps), torch.arange(8)[:, None, None]
    fixed = torch.where((age > 0) & (shared | (head % 2 == 0)), -2 / 3 * (head // 2) * age.log(), -math.inf)
    by_head = (part.unflatten(2, (8, -1)).transpose(1, 2) for part in parts)
    expected = scaled_dot_product_attention(*by_head, attn_mask=pad(fixed, (1, 0)))
    torch.testing.assert_close(
        controller(inputs, model.questions, batch)[1], expected.transpose(1, 2).flatten(2)
    )


def test_an_input_holds_the_answers_of_its_streak_and_no_others():
    skills = torch.tensor([[[1, 0], [1, 0], [1, 0], [1, 0], [1, 2], [1, 2], [1, 0], [0, 0], [0, 0]]])
    correct, blank = torch.tensor([[1.0, 0, 0, 1, 1, 0, 1, 1, 1]]), skills[..., 0] * 0
    streaks = _streaks(Batch(skills, blank, correct, skills, blank, blank), 2)
    assert streaks[0].tolist() == [[0, 0], [1, 0], [-1, 1], [-1, -1], [0, 0], [1, 0], [0, 0], [0, 0], [0, 0]]


def logits(model, first_answer=None):
    attempts = coin_flips(students=1, longest=9, seed=4)
    batch = Block.of(Windowing(20).cut(attempts)).batch(attempts, torch.device("cpu"))
    if first_answer is not None:
        batch.correct[:, 0] = first_answer
    return model.eval()(batch)[0]


def antm(**settings):
    torch.manual_seed(0)
    return ANTM(ANTMSettings(type="antm", **settings), 6, 0)


@pytest.mark.parametrize("has_memory", [True, False])
def test_a_feed_forward_controller_remembers_only_through_the_memory(has_memory):
    model = antm(controller="feedforward", memory=has_memory)
    assert (not torch.equal(logits(model, 0.0)[4], logits(model, 1.0)[4])) == has_memory


def test_the_starting_memory_and_the_fed_back_read_reach_the_output():
    model = antm()
    assert len(model.memory.start.unique(dim=0)) == 16
    logits(model)[-1].backward()
    assert all(weight.grad.abs().sum() > 0 for weight in model.memory.parameters())


@pytest.mark.parametrize("change", [{"gate": False}, {"shift": False}, {"sharpen": True}])
def test_each_addressing_step_matters(change):
    assert not torch.equal(logits(antm(**change)), logits(antm()))
