"""Sweeps as Ray jobs. A job is named after its result folder, and has a folder of its own on the head."""

import hashlib
import math
import os
import pickle
import re
import shlex
import time
import uuid
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from unittest.mock import patch

import pyarrow as pa
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

import ktray
from ktray.distributed.cluster.head import Head, Unreachable, quietly
from ktray.distributed.cluster.results import fetch_folder, has_results, send_runs
from ktray.errors import KtrayError, UserError, suggest
from ktray.space.plan import Plan

JOBS = ".ktray/jobs"  # in the head's home
PLAN, OUT, RESULTS = "plan.pickle.zst", "out.txt", "results"
ENTRY_MODULE = "ktray.cli.on_head"
NAME = re.compile(r"\w[\w-]*", re.ASCII)  # so a name is safe in a shell command as it is

POLL_SECONDS = 2.0
RECONNECT_SECONDS = 120.0
STOP_SECONDS = 60  # that a stopped sweep gets to write its tables
PREAMBLE = re.compile(r"\A.*?^Running entrypoint for job [^\n]*\n", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Job:
    """A sweep on a cluster. It goes on whatever happens to this computer."""

    head: Head
    name: str
    out: str  # where its results belong: a folder on the computer that submitted it, or a bucket

    @property
    def folder(self) -> str:
        """Its result folder on the head."""
        return f"{JOBS}/{self.name}/{RESULTS}"

    def status(self) -> str:
        """`pending`, `running`, `succeeded`, `failed` or `stopped`; `unknown` once Ray has been restarted."""
        with _client(self.head) as client:
            return _status(_latest(client).get(self.name))

    def output(self) -> str:
        """What it has printed so far."""
        with closing(self._poll()) as polls:
            return next(polls)[0]

    def follow(self, show: Callable[[str], None] = lambda text: None) -> int:
        """Pass the output to `show` until the job ends, and give its exit code. Rides out a short outage."""
        shown, heard = 0, -math.inf
        while True:
            try:
                for output, details in self._poll():
                    show(output[shown:])
                    shown, heard = max(shown, len(output)), time.monotonic()
                    if details.status.is_terminal():
                        return self._exit_code(details)
            except Unreachable as error:
                if time.monotonic() - heard > RECONNECT_SECONDS:
                    raise Unreachable(f"{error}\nThe job needs no connection. {self.hint()}") from error
                time.sleep(POLL_SECONDS)

    def stop(self) -> None:
        """Returns once the job has ended. Finished runs are kept, and submitting again goes on from them."""
        with _client(self.head) as client:
            if (details := _latest(client).get(self.name)) and details.submission_id:
                client.stop_job(details.submission_id)
                while not client.get_job_status(details.submission_id).is_terminal():
                    time.sleep(POLL_SECONDS / 4)

    def has_results(self) -> bool:
        """On the head."""
        return has_results(self.head, self.folder)

    def fetch(self, out: str | Path | None = None) -> str:
        """Copy the results so far, and say where they are. A job that writes to a bucket has none to copy."""
        if is_bucket(self.out) and out is None:
            return self.out
        if is_bucket(self.out) or is_bucket(out or ""):
            raise UserError(
                f"{self.name} writes to {self.out}; fetch copies only from the head to a local folder"
            )
        if not self.has_results():
            raise KtrayError(f"{self.name} has written no results")
        fetch_folder(self.head, self.folder, str(out or self.out))
        return str(out or self.out)

    def hint(self) -> str:
        return f"Use `ktray job status|logs|stop|fetch {self.name} --cluster {shlex.quote(self.head.file)}`"

    def _poll(self) -> Generator[tuple[str, JobDetails], None, None]:
        with _client(self.head) as client:
            if not (latest := _latest(client).get(self.name)) or not latest.submission_id:
                raise KtrayError(
                    f"Ray was restarted after {self.name} ran; fetch its results, or submit it again"
                )
            while True:
                details = client.get_job_info(
                    latest.submission_id
                )  # first, so an ended job's output is whole
                yield self._for_this_computer(client.get_job_logs(latest.submission_id)), details
                time.sleep(POLL_SECONDS)

    def _for_this_computer(self, log: str) -> str:
        """Whole lines, without Ray's own, and naming the folder that the results are fetched to."""
        start = PREAMBLE.match(log)
        lines = log[start.end() : log.rfind("\n") + 1] if start else ""
        return re.sub(rf"(?<!\S)/\S*/{re.escape(self.folder)}", lambda _: shlex.quote(self.out), lines)

    def _exit_code(self, details: JobDetails) -> int:
        if _status(details) == "failed" and details.driver_exit_code is None:
            raise KtrayError(f"Ray could not run {self.name}: {details.message}")
        return 0 if _status(details) == "succeeded" else 2 if details.driver_exit_code == 2 else 1


def submit_plan(head: Head, plan: Plan, out: str) -> Job:
    """Start the sweep, or find it if this very sweep is already running."""
    job, content = Job(head, job_name(out), absolute(out)), _fingerprint(plan)
    folder = f"{JOBS}/{job.name}"
    with _client(head) as client:
        if (earlier := _latest(client).get(job.name)) and not earlier.status.is_terminal():
            if (earlier.metadata or {}).get("ktray.content") == content:
                return job
            raise UserError(
                f"another sweep is running for {out}; stop it, or give another --out. {job.hint()}"
            )
        head.run(f"mkdir -p -m 700 {JOBS} && mkdir -p {folder} && cat > {folder}/{OUT}", job.out.encode())
        if not is_bucket(out):
            send_runs(head, job.out, job.folder)
        # Over SSH, since the Jobs API keeps an upload in memory and limits its size.
        head.run(f"cat > {folder}/{PLAN}", _packed(plan))
        client.submit_job(
            entrypoint=f"exec python -P -m {ENTRY_MODULE} {job.name}",
            submission_id=f"{job.name}-{uuid.uuid4().hex[:8]}",
            metadata={"ktray.name": job.name, "ktray.content": content},
            runtime_env={
                "py_modules": [ktray],  # The code that made the plan runs it, whatever `ray up` installed.
                "excludes": ["__pycache__"],
                "env_vars": {"RAY_JOB_STOP_WAIT_TIME_S": str(STOP_SECONDS)},
            },
        )
    return job


def list_jobs(head: Head) -> list[tuple[Job, str]]:
    """With each one's status."""
    with _client(head) as client:
        latest = _latest(client)
    return [(job, _status(latest.get(job.name))) for job in _stored(head).values()]


def find_job(head: Head, name: str | Path | None) -> Job:
    """By its name or its result folder. Neither is needed on a cluster with one job."""
    jobs = _stored(head)
    if not jobs:
        raise UserError(f"the cluster of {head.file} has no jobs; start one with `ktray submit`")
    if name is None:
        if len(jobs) > 1:
            raise UserError(f"the cluster has several jobs; name one of {', '.join(jobs)}")
        return next(iter(jobs.values()))
    if job := jobs.get(str(name)) or jobs.get(job_name(str(name))):
        return job
    raise UserError(f"the cluster has no job {str(name)!r}; {suggest(str(name), jobs)}")


def take_plan(name: str) -> tuple[Plan, str]:
    """On the head: the plan that `submit_plan` left, and where to write its results."""
    folder = Path.home() / JOBS / name
    with pa.input_stream(folder / PLAN, "zstd") as file:
        plan, out = pickle.load(file), (folder / OUT).read_text("utf-8")
    (folder / PLAN).unlink()
    return plan, out if is_bucket(out) else str(folder / RESULTS)


def job_name(out: str) -> str:
    """The hash keeps apart folders of one name, and the people who share a cluster."""
    place = absolute(out)
    words = re.findall(r"\w+", PurePosixPath(place.partition("?")[0]).name, re.ASCII)
    return f"{'-'.join(words)[:40] or 'sweep'}-{hashlib.sha256(place.encode()).hexdigest()[:6]}"


def absolute(out: str) -> str:
    return out.rstrip("/") if is_bucket(out) else str(Path(out).expanduser().resolve())


def is_bucket(out: str | Path) -> bool:
    return "://" in str(out)


def _packed(plan: Plan) -> memoryview:
    """Protocol 5 copies no array, and ssh's own compression would be slower than most networks."""
    with pa.CompressedOutputStream(sink := pa.BufferOutputStream(), "zstd") as file:
        pickle.dump(plan, file, protocol=5)
    return memoryview(sink.getvalue())


def _fingerprint(plan: Plan) -> str:
    study = plan.study([*plan.grid, *(arm.example for arm in plan.arms)])
    return hashlib.sha256(study.model_dump_json().encode()).hexdigest()


def _stored(head: Head) -> dict[str, Job]:
    """From the head's disk, which outlasts Ray."""
    listing = (
        f"""for file in {JOBS}/*/{OUT}; do printf '%s\\0%s\\0' "$file" "$(cat "$file" 2> /dev/null)"; done"""
    )
    fields = head.run("sh", listing.encode()).split("\0")
    found = zip((PurePosixPath(file).parent.name for file in fields[::2]), fields[1::2], strict=False)
    return {name: Job(head, name, out) for name, out in found if NAME.fullmatch(name)}


def _latest(client: JobSubmissionClient) -> dict[str, JobDetails]:
    """Each job's last submission."""
    submissions = sorted(client.list_jobs(), key=lambda details: details.start_time or 0)
    return {
        name: one
        for one in submissions
        if one.submission_id and (name := (one.metadata or {}).get("ktray.name"))
    }


def _status(details: JobDetails | None) -> str:
    return details.status.value.lower() if details else "unknown"


@contextmanager
def _client(head: Head) -> Iterator[JobSubmissionClient]:
    # Ray prefers these variables to its arguments, and a proxy must not get the token.
    with (
        head.dashboard() as url,
        patch.dict(os.environ, RAY_API_SERVER_ADDRESS=url, no_proxy="127.0.0.1"),
        quietly(),
    ):
        try:
            yield JobSubmissionClient(url)
        except AuthenticationError as error:
            raise UserError(
                f"the cluster of {head.file} needs the token of the computer that ran `ray up`; "
                "copy its ~/.ray/auth_token to this one"
            ) from error
        except OSError as error:
            raise Unreachable(f"Ray doesn't answer on {head.login}; is `ray up {head.file}` done?") from error
        except RuntimeError as error:
            raise Unreachable(f"Ray on {head.login} answered: {str(error).splitlines()[0]}") from error
