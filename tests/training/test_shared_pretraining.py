import pytest

from ktray.training.shared_pretraining import LatestPretraining
from ktray.training.trainer import Trainer
from tests.runs import coin_flips, dataset_of, run, with_inputs

DATASET = dataset_of(with_inputs(coin_flips(students=20, longest=8)))
FIRST = {"pretrain.epochs": 2, "pretrain.length": 3, "probe.length": 1, "train.max_epochs": 1}
FIRST |= {"train.batch_size": 64, "sequence_length": 6, "pretrain.anchor": 10.0}
LATER = {"sequence_length": 3, "overlap": 0.5, "train.learning_rate": 0.05, "train.batch_size": 16}


@pytest.fixture
def pretrained(monkeypatch):
    """Grows with every epoch of pre-training."""
    epochs, epoch = [], Trainer._pretrain_epoch
    monkeypatch.setattr(Trainer, "_pretrain_epoch", lambda trainer: epochs.append(epoch(trainer)))
    return epochs


@pytest.mark.parametrize("model", ["dkt", "antm", "ratchet", "sakt"])
def test_a_borrowed_pretraining_gives_the_same_numbers(model, pretrained, tmp_path):
    first, latest = FIRST | {"model.type": model}, LatestPretraining()
    lender = run(DATASET, first, tmp_path, pretraining=latest)
    borrower = run(DATASET, first | LATER, tmp_path, pretraining=latest)
    assert len(pretrained) == 2
    assert borrower.seconds > borrower.pretrain_seconds == lender.pretrain_seconds
    assert borrower.scores == run(DATASET, first | LATER, tmp_path / "alone").scores != lender.scores


@pytest.mark.parametrize(
    ("change", "seed"), [({}, 1), ({"train.weight_decay": 0.1}, 0), ({"pretrain.when": "after"}, 0)]
)
def test_another_pretraining_is_not_borrowed(change, seed, pretrained, tmp_path):
    first, latest = FIRST | {"model.type": "dkt"}, LatestPretraining()
    run(DATASET, first, tmp_path, pretraining=latest)
    run(DATASET, first | change, tmp_path, seed, pretraining=latest)
    assert len(pretrained) == 4
