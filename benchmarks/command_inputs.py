"""Seeded inputs for `commands.py`. They are written into the current folder."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

SKILLS, ITEMS, HISTORY, CLASS = 100, 2000, 100, 30
SEEDS = [0, 1, 2]


def made_up_log(rng: np.random.Generator, attempts: int, students: int) -> pd.DataFrame:
    """In order of time, as a platform exports it. A tenth of the items have two skills."""
    activity = rng.lognormal(0, 0.7, students)
    student = rng.choice(students, attempts, p=activity / activity.sum())
    item = (rng.integers(ITEMS, size=students)[student] + rng.integers(200, size=attempts)) % ITEMS
    skill = np.arange(ITEMS) * SKILLS // ITEMS
    skills = [f"skill {own}" + f"~~skill {(own + 1) % SKILLS}" * (rng.random() < 0.1) for own in skill]
    logit = 0.7 + rng.normal(size=students)[student] - rng.normal(size=ITEMS)[item]

    def named(kind: str, codes: np.ndarray) -> pd.Categorical:
        return pd.Categorical.from_codes(codes, [f"{kind}-{code}" for code in range(codes.max() + 1)])

    return pd.DataFrame(
        {
            "student": named("student", student),
            "item": named("item", item),
            "skill": pd.Categorical(skills)[item],
            "correct": (rng.logistic(size=attempts) < logit).astype(np.int8),
            "time": pd.to_datetime(1_700_000_000 + np.cumsum(rng.integers(1, 6, attempts)), unit="s"),
            "hints": rng.poisson(0.5, attempts).astype(np.int8),
            "class": named("class", student // CLASS),
        }
    )


def write_inputs(attempts: int, runs: int, seed: int) -> None:
    rng = np.random.default_rng(seed)
    log = made_up_log(rng, attempts, attempts // HISTORY)
    log.to_parquet("log.parquet")
    made_up_log(rng, attempts // 100, 1).to_parquet("history.parquet")
    log[["student", "item"]].sample(frac=0.1, random_state=rng).to_parquet("candidates.parquet")
    theirs = {"row": np.arange(attempts), "correct": log.correct, "probability": rng.random(attempts)}
    pd.DataFrame(theirs).to_parquet("theirs.parquet")
    made_up_log(rng, 3000, 100).to_parquet("tiny.parquet")

    data = {"path": "log.parquet", "features": {"hints": "after"}, "groups": ["class"]}
    quick, models = {"train.max_epochs": 1}, ["skill_mean", "irt"]
    rates = {"train.learning_rate": np.geomspace(0.001, 0.1, runs // len(SEEDS) // len(models)).tolist()}
    spaces = {
        "one": quick | {"data": data},
        "few": quick | {"data": data, "search": {"model.type": models}, "seeds": SEEDS},
        "many": quick | {"data": "tiny.parquet", "search": {"model.type": models, **rates}, "seeds": SEEDS},
    }
    for name, space in spaces.items():
        Path(f"{name}.yaml").write_text(json.dumps(space))
