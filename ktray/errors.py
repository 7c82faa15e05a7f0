"""The errors ktray explains instead of showing a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class KtrayError(Exception):
    """Its message names the cause and, where there is one, the fix."""

    exit_code = 1


class UserError(KtrayError):
    """A mistake in a file, an option or a set-up."""

    exit_code = 2


class StorageError(KtrayError):
    """The result folder can't be read or written. No run is to blame, so none is marked failed."""


def suggest(word: str, choices: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest known one, or all of them."""
    known = list(choices)
    nearest = get_close_matches(word.lower(), known, n=1, cutoff=0.7)
    return f"did you mean {nearest[0]!r}?" if nearest else f"choose from {', '.join(known)}"
