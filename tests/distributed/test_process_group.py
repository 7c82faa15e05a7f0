"""Two real processes, joined by gloo, against one."""

import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta

import numpy as np
import pytest
import torch
import torch.distributed as dist

from ktray.config.spec import RunConfig, RunSpec
from ktray.data.dataset import Dataset, assign_roles
from ktray.data.simulators import simulate_course
from ktray.process_group import ProcessGroup
from ktray.results.folder import ResultFolder
from ktray.training.run import execute
from ktray.training.trainer import Trainer

CPU = torch.device("cpu")
SMALL = {"model.hidden_size": 16, "model.dropout": 0.3, "train.precision": "float32", "sequence_length": 20}
EXTRA_LOSSES = {"loss.monotonic": 0.5, "loss.reconstruction": 0.1, "loss.waviness_l2": 1.0}


def course():
    attempts = simulate_course(150, 4500, 6)
    return Dataset.by_student("course", attempts, assign_roles(attempts.students, 0.2, 5, 0))


def spec_of(settings):
    return RunSpec(RunConfig.of(SMALL | settings), "course", "checksum", fold=1, seed=0)


def join(rank, file):
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{file}", timedelta(minutes=3), world_size=2, rank=rank)


def current_group():
    return ProcessGroup.joined(CPU) if dist.is_initialized() else ProcessGroup(CPU)


def gradients(settings, windows):
    trainer = Trainer(spec_of(settings), course(), current_group())
    data = trainer.data.whole()
    rows = np.argsort(data.windows.size)[np.linspace(0, len(data.windows) - 1, windows).astype(int)]
    return [part.numpy() for part in trainer.updater.gradients(data, rows, np.random.default_rng(0))]


def run(settings, out, until_epoch=None):
    return execute(
        spec_of(settings), course(), ResultFolder.at(out), until_epoch=until_epoch, group=current_group()
    )


@pytest.fixture(scope="module")
def on_both(tmp_path_factory):
    """Calls a function of this file in both members, and gives their results."""
    file, fork = tmp_path_factory.mktemp("group") / "store", multiprocessing.get_context("spawn")
    members = [ProcessPoolExecutor(1, fork, join, (rank, file)) for rank in range(2)]

    def call(function, *arguments):
        return [job.result(timeout=300) for job in [m.submit(function, *arguments) for m in members]]

    yield call
    for member in members:
        member.shutdown()


@pytest.mark.parametrize("model", ["dkt", "antm"])
@pytest.mark.parametrize("losses", [{}, EXTRA_LOSSES], ids=["plain", "extra-losses"])
@pytest.mark.parametrize("windows", [8, 5, 1], ids=["even", "uneven", "one-share-empty"])
def test_two_members_give_one_members_gradients(on_both, model, losses, windows):
    settings = {"model.type": model} | losses
    alone = gradients(settings, windows)
    assert all(np.abs(part).max() > 0 for part in alone[-2:])
    for member in on_both(gradients, settings, windows):
        for together, expected in zip(member, alone, strict=True):
            np.testing.assert_allclose(together, expected, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("model", ["dkt", "antm"])
def test_two_members_pretrain_pause_resume_and_stop_as_one_does(on_both, model, tmp_path):
    settings = {"model.type": model, "pretrain.epochs": 2, "train.patience": 1, "train.min_gain": 0.01}
    alone = run(settings, tmp_path / "alone")
    paused, _ = on_both(run, settings, tmp_path / "group", 1)
    leader, other = on_both(run, settings, tmp_path / "group")

    assert (paused.status, len(paused.curve), leader.status) == ("pruned", 1, "done")
    assert leader.curve[0] == paused.curve[0]  # its seconds too, so it was not trained again
    assert 1 < len(leader.curve) == len(alone.curve) < leader.settings["train.max_epochs"]
    assert leader.scores == other.scores
    assert leader.scores.n_test == alone.scores.n_test
    assert leader.scores.test_auc == pytest.approx(alone.scores.test_auc, abs=0.003)
    assert ResultFolder.at(tmp_path / "group").run(leader.run_id) == leader


def test_members_diverge_together(on_both, tmp_path):
    settings = {"model.type": "dkt", "train.learning_rate": 1.0, "train.weight_decay": 1e30}
    records = on_both(run, settings, tmp_path)
    assert [(record.status, record.reason[:8]) for record in records] == [("failed", "diverged")] * 2
