"""Pre-training sequences from the user's own log or function. No torch here."""

from pathlib import Path

import numpy as np

from ktray.data.attempts import Attempts
from ktray.errors import UserError
from ktray.models.user_code import Code, is_reference


def read_prior(reference: str) -> tuple[str, Code | Attempts]:
    """The name that the tables show, and the content."""
    if is_reference(reference):
        code = Code.read(reference)
        if not callable(code.load()):
            raise UserError(f"{code.reference} must be a function")
        return code.reference, code
    raise NotImplementedError


def sequences_from(code: Code, skills: list[str], rng: np.random.Generator) -> Attempts:
    """Call `function(skills, rng)`, which gives histories of `(skill, correct)` pairs."""
    from dataclasses import replace

    try:
        histories = [pairs for history in code.load()(list(skills), rng) if (pairs := list(history))]
        names, answers = zip(*((str(skill), answer) for h in histories for skill, answer in h), strict=True)
    except Exception as error:
        raise code.explain(error) from error
    if not set(answers) <= {0, 1}:
        raise UserError(f"{code.reference} must give (skill, correct) pairs in which correct is 0 or 1")
    used, skill = np.unique(names, return_inverse=True)
    lengths = np.array([len(history) for history in histories])
    return replace(
        Attempts.from_codes(lengths, skill + 1, np.array(answers), len(used)), skills=used.tolist()
    )
