"""Files with three or four lines a student."""

from pathlib import Path

import numpy as np

from ktray.data.attempts import Attempts, offsets_of


def read_blocks(path: Path) -> Attempts:
    lines = [line.strip(", ") for line in path.read_text().splitlines()]
    size = 4 if "_pid_" in path.name else 3

    def column(n: int) -> np.ndarray:
        return np.fromstring(",".join(lines[n::size]), np.int32, sep=",")

    skill, correct = column(size - 2), column(size - 1)
    lengths = np.array([line.count(",") + 1 for line in lines[size - 1 :: size]])
    if size == 3:
        return Attempts.from_codes(lengths, skill, correct, skill.max())
    item, student = column(1), np.repeat(np.arange(len(lengths)), lengths)
    keys, sets = [], []
    for key, code in zip(zip(student.tolist(), item.tolist(), correct.tolist()), skill.tolist()):
        if keys and keys[-1] == key and code not in sets[-1]:
            sets[-1].append(code)
        else:
            keys.append(key)
            sets.append([code])
    width = max(map(len, sets))
    table, row = np.unique([sorted(s) + [0] * (width - len(s)) for s in sets], axis=0, return_inverse=True)
    student, item, correct = np.array(keys, np.int32).T
    return Attempts(
        [line.split(",")[-1] for line in lines[::size]],
        [str(n + 1) for n in range(skill.max())],
        [str(n + 1) for n in range(item.max())],
        offsets_of(np.bincount(student)),
        table.astype(np.int32),
        row.astype(np.int32),
        item,
        correct.astype(np.int8),
    )
