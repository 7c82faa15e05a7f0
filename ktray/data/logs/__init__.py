"""Users' files become `Attempts`."""

from ktray.data.logs.reader import read_log
from ktray.data.logs.rows import Log

__all__ = ["Log", "read_log"]
