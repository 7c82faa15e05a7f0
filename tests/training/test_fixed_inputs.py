"""What a model works out without its weights is kept between epochs, and that changes no number."""

import numpy as np
import pytest
import torch

from ktray.evaluation import inference
from ktray.models.ratchet.record import Record
from tests.runs import coin_flips, dataset_of, trainer_of, with_inputs

LOG = dataset_of(with_inputs(coin_flips(students=30, longest=260)))


def trained(settings):
    trainer = trainer_of(LOG, {"train.fewest_batches": 4} | settings)
    for _ in range(2):
        trainer.step()
    return trainer


@pytest.mark.parametrize(
    "settings",
    [{}, {"sequence_length": 20, "evaluate.ahead": 3}, {"loss.monotonic": 1, "loss.reconstruction": 0.5}],
)
def test_keeping_them_gives_the_same_weights_and_predictions(settings, monkeypatch):
    kept = trained(settings)
    monkeypatch.setattr(inference, "MOST_KEPT", 0)
    afresh = trained(settings)
    assert kept.data.part(kept.best, 0, 0).fixed.any() and afresh.data.part(afresh.best, 0, 0).fixed is None
    torch.testing.assert_close(kept.tensors, afresh.tensors)
    np.testing.assert_allclose(*(own.data.validated(own.best).probability for own in (kept, afresh)), 1e-5)


def test_a_later_epoch_works_out_only_those_of_its_probes(monkeypatch):
    trainer, of_real_students, record = trained({}), [], Record.__call__
    monkeypatch.setattr(
        Record, "__call__", lambda self, batch: of_real_students.append(batch.stepwise) or record(self, batch)
    )
    trainer.step()
    assert of_real_students and not any(of_real_students)
