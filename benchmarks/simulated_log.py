"""A seeded log of any size with something to learn: abilities, difficulties, practice and forgetting.

python benchmarks/simulated_log.py log.parquet 100000000
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq

from ktray.data.attempts import count_within
from ktray.data.simulators import FIRST_DAY, WEEK

SKILLS, ITEMS_PER_SKILL = 200, 50
STUDENTS_AT_ONCE = 10_000


def some_students(first: int, difficulty: np.ndarray, rng: np.random.Generator) -> pa.Table:
    """Each works through a stretch of the course, in streaks on one skill."""
    lengths = 2 + rng.lognormal(4.5, 1.1, STUDENTS_AT_ONCE).astype(int)
    student, position = np.repeat(np.arange(len(lengths)), lengths), count_within(lengths)
    size, starts = len(student), (position == 0) | (rng.random(len(student)) < 0.2)
    streak = np.cumsum(starts) - 1
    place = rng.integers(SKILLS, size=len(lengths))[student] + position // 25 + rng.integers(6, size=size)
    skill = place[starts][streak] % SKILLS
    item = skill * ITEMS_PER_SKILL + rng.integers(ITEMS_PER_SKILL, size=size)
    gaps = np.where(rng.random(size) < 0.04, np.exp(rng.uniform(8, 14, size)), rng.uniform(5, 90, size))
    clock = gaps.round().cumsum()
    time = FIRST_DAY + clock - clock[position == 0][student] + rng.integers(2**24, size=len(lengths))[student]

    by_skill = np.argsort(student * SKILLS + skill, kind="stable")
    practice, pause = np.empty(size), np.empty(size)
    practice[by_skill] = count_within(np.unique(student * SKILLS + skill, return_counts=True)[1])
    pause[by_skill] = np.diff(time[by_skill], prepend=0).clip(min=0)
    learnt = rng.exponential(0.4, len(lengths))[student] * np.log1p(practice) * 0.5 ** (pause / WEEK)
    ability = rng.normal(0, 0.8, (len(lengths), 1)) + rng.normal(0, 0.7, (len(lengths), SKILLS // 4))
    chance = 0.1 + 0.85 / (1 + np.exp(difficulty[item] - ability[student, skill // 4] - learnt))
    correct = (rng.random(size) < chance).astype(np.int8)
    columns = {"student": first + student, "skill": skill, "item": item, "correct": correct}
    return pa.table(columns | {"timestamp": time.astype(np.int64)})


def write_log(path: Path, attempts: int, seed: int = 0) -> None:
    """As Parquet or CSV, by the name's ending."""
    rng = np.random.default_rng(seed)
    difficulty = (rng.normal(0, 0.7, (SKILLS, 1)) + rng.normal(0, 0.7, (SKILLS, ITEMS_PER_SKILL))).ravel()
    table, students = some_students(0, difficulty, rng), 0
    with (pq.ParquetWriter if path.suffix == ".parquet" else pa.csv.CSVWriter)(path, table.schema) as writer:
        writer.write_table(table[:attempts])
        while (attempts := attempts - len(table)) > 0:
            table = some_students(students := students + STUDENTS_AT_ONCE, difficulty, rng)
            writer.write_table(table[:attempts])


if __name__ == "__main__":
    write_log(Path(sys.argv[1]), int(sys.argv[2]))
