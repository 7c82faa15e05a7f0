"""Copying a result folder between this computer and the head. Neither direction loses a finished run."""

import re
from contextlib import suppress
from pathlib import Path

from ktray.distributed.cluster.head import Head
from ktray.errors import UserError
from ktray.results.claim import LOCK, claim
from ktray.results.folder import CHECKPOINT, STUDY, ResultFolder
from ktray.storage import PARTIAL_SUFFIX

UNFINISHED = [LOCK, f".*{PARTIAL_SUFFIX}"]
# The mark goes first, so that a folder whose copy was cut short is still known as ktray's.
ONLY_THE_MARK = (f"--include=/{STUDY}", "--exclude=*")


def send_runs(head: Head, out: str, remote: str) -> None:
    """Give the head the runs in `out`, so that it goes on from a local sweep or another cluster's."""
    if not Path(out).exists():
        return
    with claim(out) as folder:
        if folder.storage.read(STUDY) is not None:
            head.copy(out, f":{remote}", "--ignore-existing", *ONLY_THE_MARK)
            head.copy(out, f":{remote}", "--update", "--include=/runs/", "--exclude=/*", skip=UNFINISHED)


def fetch_folder(head: Head, remote: str, out: str) -> None:
    with claim(out) as folder:
        head.copy(f":{remote}", folder.storage.root, *ONLY_THE_MARK)
        # Only what the sweep itself has since removed is deleted here.
        stale = [f"--filter={rule}" for rule in ("R /tensorboard/**", f"R /runs/*/{CHECKPOINT}", "P *")]
        done = [f"/runs/{run_id}" for run_id in folder.storage.names("runs") if _is_done(folder, run_id)]
        head.copy(f":{remote}", folder.storage.root, "--delete", *stale, skip=UNFINISHED + done)


def _is_done(folder: ResultFolder, run_id: str) -> bool:
    with suppress(UserError):  # A damaged record is fetched again.
        record = folder.run(run_id) if re.fullmatch(r"\w+", run_id) else None
        return record is not None and record.status == "done"
    return False
