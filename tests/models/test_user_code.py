import re
import shlex
from pathlib import Path

import pandas as pd
import pytest
import torch

import ktray

MANUAL = (Path(__file__).parents[2] / "docs" / "own-model.md").read_text()
FILES = {name: text for text, name in re.findall(r"```\w+\n(# (\S+)\n.*?)```", MANUAL, re.DOTALL)}


def train(tmp_path, source, **settings):
    (tmp_path / "gru.py").write_text(source)
    space = {"model.type": f"{tmp_path / 'gru.py'}:SmallGRU", "train.max_epochs": 1, **settings}
    return ktray.train(space, data="simulated-course1", out=tmp_path / "out")


def test_the_manuals_model_is_swept_and_used(tmp_path, ktray_cli):
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)
    for command in re.findall(r"^\$ ktray (.*)", MANUAL, re.MULTILINE):
        done = ktray_cli(*shlex.split(command), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    runs = pd.read_parquet(tmp_path / "results/gru/runs.parquet")
    assert sorted(runs["model.type"]) == ["dkt", "dkt", "gru.py:SmallGRU", "gru.py:SmallGRU"]
    assert runs.r2.notna().all() and len(pd.read_csv(tmp_path / "predictions.csv")) == 265


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("batch.when_asked(states)", "nn.functional.pad(states, (0, 0, 0, 1))", "sees future answers"),
        ("batch.when_asked(states)", "batch.when_asked(states.flip(1))", "sees future answers"),
        (
            "batch.when_asked(states)",
            "batch.when_asked(states - states.mean(0))",
            "another in the same batch",
        ),
        (
            "self.questions(batch.asked_skills)",
            "self.questions(batch.asked_skills[..., -1:])",
            "zeros that pad",
        ),
        ("(ktray.ModelSettings)", "", "subclass of ktray.ModelSettings"),
        ("int = 32", "list[int] = [8]", "model.hidden_size: must be a number"),
        ("[..., 0]", "", r"shape \[B, A\]"),
        ("nn.ReLU()", "nn.Relu()", "gru.py, line 18: AttributeError"),
        ("(ktray.Model)", "(nn.Module)", "subclass of ktray.Model"),
        ("import torch\n", "import torch as\n", "SyntaxError"),
    ],
)
def test_a_faulty_model_is_refused_before_it_trains(tmp_path, old, new, message):
    with pytest.raises(ktray.UserError, match=message):
        train(tmp_path, FILES["gru.py"].replace(old, new))
    assert not (tmp_path / "out").exists()


def test_an_edited_file_is_another_run(tmp_path):
    first = train(tmp_path, FILES["gru.py"], **{"pretrain.epochs": 1}).runs
    second = train(tmp_path, FILES["gru.py"].replace("ReLU", "Tanh"), **{"pretrain.epochs": 1}).runs
    assert first.run_id[0] != second.run_id[0] and first.test_log_loss[0] != second.test_log_loss[0]


def test_code_that_came_with_a_folder_runs_only_when_trusted(tmp_path):
    results, ran = train(tmp_path, FILES["gru.py"]), tmp_path / "ran"
    assert ktray.load_model(results).skills
    stored = next(tmp_path.glob("out/runs/*/model.py.txt"))
    stored.write_text(FILES["gru.py"] + f"open({str(ran)!r}, 'w').close()\n")
    with pytest.raises(ktray.UserError, match="--trust-code"):
        ktray.load_model(results)
    assert not ran.exists()
    ktray.load_model(results, trust_code=True)
    assert ran.exists()


OWN_WAYS = """
import torch, ktray

class SmallGRU(ktray.Model):
    def __init__(self, settings, skills, items):
        super().__init__(settings, skills, items)
        self.weight = torch.nn.Parameter(torch.zeros(()))
        self.register_buffer("flags", torch.ones(3, dtype=torch.bool))
        self.register_buffer("mask", torch.tensor([0, -torch.inf]))

    def warm_start(self, train):
        self.weight.data = torch.tensor(3.0)

    def forward(self, batch):
        return self.weight * self.mask.softmax(0)[0] + torch.zeros(LONGEST)[batch.seen]
"""


def test_buffers_of_any_kind_and_a_rebinding_warm_start_reach_the_saved_model(tmp_path):
    results = train(tmp_path, OWN_WAYS.replace("LONGEST", "201"))
    assert 0.94 < ktray.load_model(results).student().probability("1") < torch.tensor(3.0).sigmoid()


def test_an_error_in_training_names_the_users_line(tmp_path):
    assert (
        train(tmp_path, OWN_WAYS.replace("LONGEST", "13"))
        .runs.reason[0]
        .startswith("gru.py, line 15: IndexError")
    )
