"""Copying a result folder between this computer and the head. Neither direction loses a finished run."""

import re
from contextlib import suppress
from pathlib import Path

from ktray.distributed.cluster.head import Head
from ktray.errors import UserError
from ktray.results.claim import LOCK, claim
from ktray.results.folder import CHECKPOINT, PREDICTIONS, REPORT, SKILLS, STUDY, ResultFolder, run_path
from ktray.results.tables import EPOCHS, RUNS, SUMMARY
from ktray.storage import PARTIAL_SUFFIX
from ktray.study.best import BEST
from ktray.study.recorder import EARLIER

UNFINISHED = [LOCK, f".*{PARTIAL_SUFFIX}"]


def send_runs(head: Head, out: str, remote: str) -> None:
    """Give the head what ktray wrote in `out`, so that it goes on as a local sweep would."""
    if not Path(out).exists():
        return
    with claim(out) as folder:
        if folder.storage.read(STUDY) is None:
            return
        # The tables go too, so that the head can set them aside if they describe another sweep.
        head.copy(out, f":{remote}", "--update", *_only(STUDY, SUMMARY, RUNS, EPOCHS, SKILLS, BEST, REPORT))
        head.copy(out, f":{remote}", "--ignore-existing", *_only("runs", EARLIER), skip=UNFINISHED)
        # Only a finished run takes the place of the head's.
        head.copy(out, f":{remote}", *_only("runs"), skip=UNFINISHED + _runs(folder, finished=False))


def fetch_folder(head: Head, remote: str, out: str) -> None:
    with claim(out) as folder:
        # The mark goes first, so that a folder whose copy was cut short is still known as ktray's.
        head.copy(f":{remote}", folder.storage.root, *_only(STUDY))
        # Only what the sweep itself has since removed is deleted here.
        removable = ("tensorboard/**", f"runs/*/{CHECKPOINT}", BEST, REPORT)
        stale = [*(f"--filter=R /{pattern}" for pattern in removable), "--filter=P *"]
        kept = UNFINISHED + _runs(folder, finished=True)
        head.copy(f":{remote}", folder.storage.root, "--delete", *stale, skip=kept)


def _only(*names: str) -> list[str]:
    return [*(f"--include=/{name}" for name in names), "--exclude=/*"]


def _runs(folder: ResultFolder, *, finished: bool) -> list[str]:
    """As rsync's patterns."""
    names = filter(re.compile(r"\w+").fullmatch, folder.storage.names("runs"))
    return [f"/runs/{run_id}" for run_id in names if _is_finished(folder, run_id) == finished]


def _is_finished(folder: ResultFolder, run_id: str) -> bool:
    with suppress(UserError):  # A damaged run is fetched again.
        if (record := folder.run(run_id)) is not None and record.status == "done":
            for name in (SKILLS, PREDICTIONS):
                folder.table(run_path(run_id, name), columns=[])
            return True
    return False
