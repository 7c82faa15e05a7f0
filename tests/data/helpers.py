from pathlib import Path

import numpy as np

SAMPLES = Path(__file__).with_name("samples")


def histories(attempts):
    """Each student's attempts as (skills, item, correct)."""
    result = {}
    for index, student in enumerate(attempts.student):
        codes = attempts.skill_sets[attempts.skill_set[index]]
        skills = frozenset(attempts.skills[code - 1] for code in codes if code)
        item = attempts.items[attempts.item[index] - 1] if attempts.item[index] else None
        result.setdefault(attempts.students[student], []).append((skills, item, int(attempts.correct[index])))
    return result


def answers(attempts, student):
    return attempts.of_students(np.array([attempts.students.index(student)])).correct.tolist()
