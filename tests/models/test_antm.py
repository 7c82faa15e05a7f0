import math

import pytest
import torch

from ktray.data.batches import Block
from ktray.data.windows import Windowing
from ktray.models.antm import memory
from ktray.models.antm.network import ANTM
from ktray.models.antm.settings import ANTMSettings
from tests.runs import coin_flips


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), atol=1e-4, rtol=0)


def test_content_weights_are_a_softmax_of_strength_times_cosine():
    slots = torch.tensor([[[3.0, 0.0], [0.0, 0.5], [-1.0, 0.0]]])  # cosines 1, 0 and -1 with the key
    weights = memory.content_weights(slots, torch.tensor([[[2.0, 0.0]]]), torch.tensor([[[math.log(2)]]]))
    close(weights, [[[4 / 7, 2 / 7, 1 / 7]]])


def test_the_gate_mixes_content_with_the_previous_weights():
    mixed = memory.interpolate(
        torch.tensor([[1.0, 0, 0]]), torch.tensor([[0, 0.5, 0.5]]), torch.tensor([[0.2]])
    )
    close(mixed, [[0.2, 0.4, 0.4]])


def test_the_shift_goes_around_the_circle():
    shift = torch.tensor([[[0.1], [0.2], [0.7]]])  # back, stay, forward
    close(
        memory.rotate(torch.tensor([[0.5, 0, 0, 0.5]]), shift, memory.rotations(4)),
        [[0.45, 0.35, 0.05, 0.15]],
    )


def test_sharpening_raises_to_a_power_and_normalises():
    weights = torch.tensor([[0.25, 0.75]])
    close(memory.sharpen(weights, torch.tensor([[2.0]])), [[0.1, 0.9]])
    close(memory.sharpen(weights, torch.tensor([[1.0]])), [[0.25, 0.75]])


def test_a_write_erases_and_then_adds():
    slots, weights = torch.tensor([[[1.0, 2.0], [3.0, 4.0]]]), torch.tensor([[1.0, 0.5]])
    written = memory.write(slots, weights, torch.tensor([[[1.0, 0.5]]]), torch.tensor([[[10.0, 20.0]]]))
    close(written, [[[10.0, 21.0], [6.5, 13.0]]])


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
