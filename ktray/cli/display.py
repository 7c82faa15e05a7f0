"""Progress on stderr: a live bar on a terminal, and plain lines anywhere else."""

import time
from collections.abc import Mapping
from typing import Self

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from ktray.results.names import label_parts
from ktray.results.schema import Epoch, Value
from ktray.search.progress import Listener, SweepProgress
from ktray.space.plan import Plan

LINE_SECONDS = 2.0  # between plain lines
FRAME_SECONDS = 0.25


def plain_console(stderr: bool = False) -> Console:
    """Users' names stay text, and lines are left for the terminal to wrap."""
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def printable(text: str) -> str:
    return "".join(character if character.isprintable() else "?" for character in text)


def describe(label: Mapping[str, Value], variant: str | None = None) -> str:
    return printable(" ".join(filter(None, [variant, *label_parts(label)])))


class Display(Listener):
    def __init__(self, plan: Plan, single_run: bool) -> None:
        self._plan, self._single_run = plan, single_run
        self._console = plain_console(stderr=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._is_live = self._console.is_terminal and not self._console.is_dumb_terminal
        self._shown: SweepProgress | None = None
        self._shown_at = 0.0

    def __enter__(self) -> Self:
        if self._is_live:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def warn(self, text: str) -> None:
        if not self._single_run:  # Its table, which repeats the data's warnings, is only seconds away.
            self._console.print(Text.assemble(("Warning: ", "yellow"), printable(text)))

    def note(self, text: str) -> None:
        self._console.print(printable(text))

    def epoch(self, epoch: Epoch) -> None:
        self._show(f"epoch {epoch.epoch}: {_scores(epoch, 'valid AUC')}")

    def part(self, epoch: Epoch, done: int, parts: int) -> None:
        line = f"epoch {epoch.epoch}, part {done}/{parts}: {_scores(epoch, 'AUC on a sample')}"
        self._show(line, ProgressBar(parts, done, width=40), Text())

    def _show(self, line: str, *above: RenderableType) -> None:
        if self._is_live:
            self._live.update(Group(*above, Text(line)), refresh=True)
        else:
            self._console.print(line)

    def progress(self, progress: SweepProgress) -> None:
        if self._shown is None:
            self._introduce(progress)
            self._shown = progress
        since = time.monotonic() - self._shown_at
        if self._single_run:
            return
        if self._is_live and since >= FRAME_SECONDS:
            bar = ProgressBar(progress.total, progress.ended, width=40)
            lines = (Text(line, no_wrap=True, overflow="ellipsis") for line in self._lines(progress))
            self._live.update(Group(bar, Text(), *lines), refresh=True)
        elif (
            not self._is_live
            and progress.ended != self._shown.ended
            and (since >= LINE_SECONDS or progress.ended == progress.total)
        ):
            self._console.print("; ".join(self._lines(progress)))
        else:
            return
        self._shown, self._shown_at = progress, time.monotonic()

    def _introduce(self, progress: SweepProgress) -> None:
        data = ", ".join(dataset.name for dataset in self._plan.datasets.values())
        if self._single_run:
            run = self._plan.grid[0]
            spec = run.specs[0]
            what = describe({"model.type": spec.config.flat["model.type"]} | run.label)
            verb = "Already trained:" if progress.done else "Training"
            self.note(f"{verb} {what} on {data}, fold {spec.fold}, seed {spec.seed}")
            return
        kept = f"; {progress.reused:,} kept from before" if progress.reused else ""
        size = (
            "runs until the time is up"
            if self._is_open_ended
            else f"{progress.total:,} run{'s' * (progress.total != 1)}"
        )
        self.note(f"{self._plan.space.name}: {size} on {data}{kept}")

    @property
    def _is_open_ended(self) -> bool:
        options = self._plan.space.options
        return bool(self._plan.arms and options.time_budget and not options.samples)

    def _lines(self, progress: SweepProgress) -> list[str]:
        counts = [f"{progress.done:,} done", f"{progress.running:,} running", f"{progress.failed:,} failed"]
        counts += [f"{progress.pruned:,} pruned"] * bool(progress.pruned)
        share = f"{progress.ended:,}" if self._is_open_ended else f"{progress.ended:,}/{progress.total:,}"
        left = f", about {_duration(progress.seconds_left)} left" if progress.seconds_left else ""
        lines = [f"{share} runs: {', '.join(counts)}{left}"]
        if progress.best is not None:
            objective, name = (
                self._plan.space.options.objective[0],
                describe(progress.best.label, progress.best.variant),
            )
            lines.append(f"best {objective} {progress.best_score:.4f} {name}".rstrip())
        return lines


def _scores(epoch: Epoch, auc_name: str) -> str:
    auc = "" if epoch.valid_auc is None else f", {auc_name} {epoch.valid_auc:.4f}"
    return f"loss {epoch.train_loss or 0:.4f}{auc}, {epoch.seconds:.1f} s"


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{round(seconds / 60)} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
