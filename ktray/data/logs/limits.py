"""The largest input that ktray reads."""

from ktray.errors import UserError

LIMITS = {
    "bytes": 6 * 2**30,  # after unpacking
    "rows": 120_000_000,
    "skills": 200_000,
    "skills in one attempt": 64,
}


def check_limit(where: str, count: int, unit: str) -> None:
    if count > LIMITS[unit]:
        fix = "Check that the skill column is the right one" if "skills" in unit else "Use fewer students"
        raise UserError(f"{where} is past ktray's limit of {LIMITS[unit]:,} {unit}. {fix}")
