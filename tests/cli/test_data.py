import json
import os
import subprocess
import sys

import pandas as pd

LOG = "who,topic,mark\nZoë,[bold]x,80\nZoë,y,40\nOdo,y,\nPim,y,70\n"
OPTIONS = ["--column", "student=who", "--set", "data.pass_mark=60"]


def test_inspect_asks_for_what_it_needs_and_then_reads(ktray_cli, tmp_path):
    (log := tmp_path / "log.csv").write_text(LOG, "utf-8")
    refused = ktray_cli("data", "inspect", log)
    assert (refused.returncode, refused.stderr.count("\n")) == (2, 1)
    assert "--column student=NAME" in refused.stderr
    summary = json.loads(ktray_cli("data", "inspect", log, "--json", *OPTIONS).stdout)
    assert [summary[key] for key in ("students", "attempts", "skills", "correct", "dropped")] == [
        2,
        3,
        2,
        2,
        1,
    ]
    shown = ktray_cli("data", "inspect", log, *OPTIONS, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert "1 attempts with no outcome" in shown.stdout


def test_convert(ktray_cli, tmp_path):
    (log := tmp_path / "log.csv").write_text(LOG, "utf-8")
    assert ktray_cli("data", "convert", log, "--out", tmp_path / "clean.parquet", *OPTIONS).returncode == 0
    assert pd.read_parquet(tmp_path / "clean.parquet").correct.tolist() == [1, 1, 0]


TERMINATED_WHILE_WRITING = """import os, signal
from ktray.cli.main import main

os.fsync = lambda _: signal.raise_signal(signal.SIGTERM)
main()
"""


def test_a_terminated_convert_leaves_no_file(tmp_path):
    (log := tmp_path / "log.csv").write_text(LOG, "utf-8")
    arguments = ["data", "convert", log, "--out", tmp_path / "clean.csv", *OPTIONS]
    ended = subprocess.run([sys.executable, "-c", TERMINATED_WHILE_WRITING, *arguments])
    assert (ended.returncode, list(tmp_path.iterdir())) == (130, [log])


def test_list_and_a_misspelt_option(ktray_cli):
    assert "assist2015" in ktray_cli("data", "list").stdout
    assert "did you mean 'pass_mark'" in ktray_cli("data", "inspect", "x", "--set", "data.passmark=1").stderr


def test_inspect_shows_the_first_attempts_and_its_reasons(ktray_cli, tmp_path):
    (log := tmp_path / "log.csv").write_text(
        "student,item,correct,day,n\na,q1,1,1,2\na,q2,0,1,1\na,q2,,1,3\n"
    )
    (side := tmp_path / "key.csv").write_text("item,skill\nq1,add\nq2,sub\n")
    options = [
        "--column",
        "order=[day, n]",
        "--set",
        f"data.join={side}",
        "--set",
        "data.query=FROM log WHERE n < 3",
    ]
    lines = [
        " ".join(line.split()) for line in ktray_cli("data", "inspect", log, *options).stdout.splitlines()
    ]
    assert "column skill: 'skill' (the only column with a name for it)" in lines
    assert next(line for line in lines if line.startswith("attempt ")).endswith(
        "['sub'], item 'q2', correct 0, row 1"
    )
    assert "left out 1 rows by the query" in lines
