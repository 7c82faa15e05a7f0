import pytest
import torch

from ktray.config.settings import Train
from ktray.training.optimizer import Optimizer


@pytest.mark.parametrize("beta1", [0.0, 0.7, 0.9])
def test_its_steps_are_those_of_torchs_adamw(beta1):
    torch.manual_seed(0)
    own, peers = torch.ones(5), torch.ones(5, requires_grad=True)
    optimizer = Optimizer({"weight": own}, Train(beta1=beta1, weight_decay=0.1))
    peer = torch.optim.AdamW([peers], 0.05, (beta1, 0.999), weight_decay=0.1)
    for gradient in torch.randn(6, 5):
        optimizer.step([gradient], 0.05)
        peers.grad = gradient
        peer.step()
    torch.testing.assert_close(own, peers.detach())
