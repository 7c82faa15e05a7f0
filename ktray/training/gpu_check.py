"""A user's model is tried on the pretend GPU, so that a fault is told before any real one is paid for."""

from dataclasses import replace

import numpy as np
import torch

from ktray.config.settings import RunSettings
from ktray.data.histories import Histories
from ktray.data.windows import Windowing
from ktray.errors import UserError
from ktray.evaluation.inference import predict
from ktray.evaluation.probes import probe_curves
from ktray.models.table import build_model
from ktray.models.user_code import Code
from ktray.process_group import ProcessGroup
from ktray.training.losses import TrainingData
from ktray.training.pretend_gpu import DeviceFault, pretend_gpu
from ktray.training.updater import Updater

STUDENTS, STEPS = 4, 12


def check_on_pretend_gpu(settings: RunSettings, code: Code, train: Histories) -> None:
    again = replace(code, source=f"{code.source}\n# GPU\n")  # It may choose its device as it is imported.
    try:
        with torch.random.fork_rng(devices=[]), torch.enable_grad(), pretend_gpu() as gpu:
            _train_and_score(settings, again, train, ProcessGroup(gpu))
    except Exception as error:
        # Any other error may come of the pretence. If it is the model's, its runs will tell.
        if isinstance(fault := error.__cause__ or error, DeviceFault):
            raise UserError(
                f"{code.reference} would fail on a GPU. {code.explain(fault)}. Make tensors with "
                "`device=batch.seen.device` and keep constants with `register_buffer`, "
                "or set `resources.gpus: 0`"
            ) from error


def _train_and_score(settings: RunSettings, code: Code, train: Histories, group: ProcessGroup) -> None:
    skills, items = train.used()
    summary, _ = settings.summary_of(train)
    longest = train[np.argsort(-train.lengths)[:STUDENTS]]
    few = summary.encoded(replace(longest, lengths=longest.lengths.clip(max=2 * STEPS)).attempts())
    model = build_model(settings.model, len(skills), len(items), code, summary).to(group.device)
    if len(few):
        with torch.no_grad():
            model.warm_start(few)
        data = TrainingData(few, Windowing(min(STEPS, settings.training_windows.length)), settings)
        updater = Updater(model, settings, len(skills), group)
        updater.gradients(data, np.arange(len(data.windows)), np.random.default_rng(0))
        predict(model.eval(), few, data.windowing, group)
    probe_curves(model.eval(), np.array([1]), 2, group.device)
