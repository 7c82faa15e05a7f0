"""Predictions as a table, under the user's own ids."""

import numpy as np
import pyarrow as pa

from ktray.data.attempts import Attempts


def predictions_table(attempts: Attempts, probability: np.ndarray) -> pa.Table:
    """A row for each attempt."""
    skill_sets = [[attempts.skills[code - 1] for code in row if code] for row in attempts.skill_sets.tolist()]
    return pa.table(
        {
            "student": pa.array(attempts.students, pa.string()).take(attempts.student),
            "position": attempts.position.astype(np.int32),
            "skills": pa.array(skill_sets, pa.list_(pa.string())).take(attempts.skill_set),
            "correct": attempts.correct,
            "probability": probability,
        }
    )
