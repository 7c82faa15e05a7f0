"""The training loop as a Tune trainable that stands alone: Tune, not a result folder, keeps its state."""

from pathlib import Path
from typing import Any

from ray import tune

from ktray.results.folder import CHECKPOINT
from ktray.space.changes import ChangeableRun
from ktray.space.plan import Plan


def trainable_of(plan: Plan) -> type[tune.Trainable]:
    return tune.with_parameters(KtrayTrainable, run=ChangeableRun(plan))


class KtrayTrainable(tune.Trainable):
    """Its imports bring in torch, which the driver does without."""

    def setup(self, config: dict[str, Any], run: ChangeableRun) -> None:  # type: ignore[override]
        self._run = run
        self.reset_config(config)

    def reset_config(self, new_config: dict[str, Any]) -> bool:
        import torch

        from ktray.process_group import ProcessGroup
        from ktray.training.leaks import check_untrained
        from ktray.training.run import share_cores, torch_set_up
        from ktray.training.trainer import Trainer

        resources = self.trial_resources.required_resources if self.trial_resources else {}
        group = ProcessGroup.alone() if resources.get("GPU") else ProcessGroup(torch.device("cpu"))
        spec = self._run.changed(new_config)
        cpus = max(1, int(resources.get("CPU", 1)))
        self._threads, group = share_cores(cpus, group, spec, self._run.dataset)
        with torch_set_up(self._threads):
            self._trainer = Trainer(spec, self._run.dataset, group)
            check_untrained(self._trainer)
        return True

    def step(self) -> dict[str, Any]:
        """An epoch on the real data, with the pre-training that comes before it or, at the end, after it."""
        from ktray.training.leaks import check_trained
        from ktray.training.outcome import validation_scores
        from ktray.training.run import torch_set_up

        trainer, before = self._trainer, self._trainer.epochs
        with torch_set_up(self._threads):
            while trainer.next_phase and (trainer.epochs == before or trainer.next_phase == "pretrain"):
                trainer.step()
            if not trainer.next_phase:
                check_trained(trainer)
            best = {name: score for name, score in validation_scores(trainer).items() if score is not None}
        latest = trainer.progress.curve[-1].model_dump(exclude_none=True) if trainer.epochs else best
        return (
            latest
            | {f"best_{name}": score for name, score in best.items()}
            | {"done": not trainer.next_phase}
        )

    def save_checkpoint(self, checkpoint_dir: str) -> None:
        from ktray.training.checkpoint import dump_checkpoint

        Path(checkpoint_dir, CHECKPOINT).write_bytes(dump_checkpoint(self._trainer))

    def load_checkpoint(self, checkpoint: Any) -> None:
        """Weights of another shape are passed over, so that trial starts afresh."""
        from ktray.training.checkpoint import restore_checkpoint

        restore_checkpoint(self._trainer, Path(checkpoint, CHECKPOINT).read_bytes())
