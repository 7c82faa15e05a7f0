"""A finished run's scores and files. This is the only place that reads the test students' answers."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.torch

from ktray import metrics
from ktray.config.settings import RunSettings
from ktray.data.attempts import Attempts
from ktray.data.dataset import TEST, Dataset
from ktray.evaluation.inference import probabilities
from ktray.evaluation.probes import inversion_rate, inversion_sample, probe_curves, skill_sample
from ktray.evaluation.targets import score, targets, threshold
from ktray.metrics import defined
from ktray.results.folder import PREDICTIONS, SKILLS, parquet_bytes
from ktray.results.model_card import CARD, CODE, WEIGHTS, ModelCard, module_file
from ktray.results.predictions import scored_tables
from ktray.results.schema import Scores
from ktray.results.tables import SKILLS_SCHEMA
from ktray.training.trainer import Diverged, Trainer

PIECE = 2**16  # attempts whose skills are padded at once


@dataclass(frozen=True)
class Outcome:
    scores: Scores
    files: dict[str, bytes]
    reason: str | None  # why a score is null


def validation_scores(trainer: Trainer) -> dict[str, float | None]:
    """Of the best weights."""
    if trainer.epochs and not (trainer.settings.pretrain.when == "after" and trainer.progress.pretrained):
        best = trainer.progress.curve[trainer.progress.best_epoch - 1]
        return {name: value for name, value in best if name.startswith("valid_")}
    return trainer.validate(trainer.best)


def score_run(trainer: Trainer, dataset: Dataset) -> Outcome:
    model, data, settings, device = trainer.best, trainer.data, trainer.settings, trainer.group.device
    probability, test = data.tested(model), data.test.attempts()
    target, encoded = targets(test, settings), data.test_sample
    if not np.isfinite(probability).all():
        raise Diverged("diverged: some predictions are not numbers; try a lower learning rate")
    scored, label = test.scored, target >= threshold(settings)
    more = {"knowledge_state": target, "mastered": label} if settings.target == "knowledge_state" else {}
    skills = _by_skill(trainer, dataset, test, label, probability)
    rises, ndcg = (skills[name].drop_null().to_numpy() for name in ("rises", "ndcg"))
    on_test = score(target[scored], probability[scored], settings)
    windows = settings.next_step_windows
    most = settings.probe.inversions_in(dataset.attempts, windows.length)
    sample = len(inversion_sample(encoded, windows, most))
    inversions = inversion_rate(model, encoded, windows, sample, device)
    scores = Scores.model_validate(
        validation_scores(trainer)
        | {f"test_{name}": defined(value) for name, value in on_test.items()}
        | {"n_test": scored.sum(), "inversion_rate": defined(inversions), "n_inversions": sample}
        | {"r1": rises.mean(), "r1_count": rises.sum(), "r2": ndcg.mean(), "n_skills": len(rises)}
    )
    files = _model_files(trainer, dataset) | {
        PREDICTIONS: parquet_bytes(scored_tables(test, probability, more)),
        SKILLS: parquet_bytes(skills),
    }
    return Outcome(scores, files, _why_null(scores, settings, dataset))


def _by_skill(
    trainer: Trainer, dataset: Dataset, test: Attempts, label: np.ndarray, probability: np.ndarray
) -> pa.Table:
    """`skills.parquet`, with every skill of the log, met in training or not, and probed or not."""
    settings, log = trainer.settings, dataset.attempts
    codes, sample = (
        np.arange(1, len(test.skills) + 1),
        skill_sample(log.skills, settings.probe.skills_in(log)),
    )
    if settings.cold_start.skill is not None:
        only = str(settings.cold_start.skill)
        codes, sample = codes[[test.skills.index(only)]], {only}
    names = [test.skills[code - 1] for code in codes]
    is_probed = np.array([name in sample for name in names])
    # Alone in a history, one skill that training never saw is like any other.
    probed, row = np.unique(codes[is_probed].clip(max=len(trainer.skills) + 1), return_inverse=True)
    logits = probe_curves(trainer.best, probed, settings.probe.length, trainer.group.device).cpu()
    curve = np.full(len(names), -1)
    curve[is_probed] = row
    own = pa.array(curve, mask=~is_probed)
    answers, auc = _scores_by_skill(test, label, probability)
    columns = {
        "run_id": [trainer.spec.run_id] * len(names),
        "config_id": [trainer.spec.config_id] * len(names),
        "skill": names,
        "label": [test.skill_labels.get(name, name) for name in names],
        "n_test": answers[codes],
        "test_auc": list(map(defined, auc[codes].tolist())),
        "rises": pa.array(metrics.rises(logits.numpy())).take(own),
        "ndcg": pa.array(metrics.ndcg(logits.numpy())).take(own),
        "probe": pa.array(probabilities(logits).tolist(), SKILLS_SCHEMA.field("probe").type).take(own),
    }
    return pa.table(columns, SKILLS_SCHEMA)


def _scores_by_skill(
    test: Attempts, label: np.ndarray, probability: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """By code, how many attempts were scored, and their AUC. An index for each would double the memory."""
    scored, groups = test.scored, len(test.skills) + 1
    skill_set = test.skill_set[scored]
    padded = (test.skill_sets[some] for some in np.array_split(skill_set, 1 + len(skill_set) // PIECE))
    skill, counts = np.concatenate([own[own > 0] for own in padded]), test.skill_counts[skill_set]
    label, probability = (np.repeat(own[scored], counts) for own in (label, probability))
    del counts, skill_set
    return np.bincount(skill, minlength=groups), metrics.auc_by_group(label, probability, skill, groups)


def _model_files(trainer: Trainer, dataset: Dataset) -> dict[str, bytes]:
    config, labels = trainer.spec.config, dataset.attempts.skill_labels
    code = config.model_code
    card = ModelCard(
        settings=config.flat,
        skills=trainer.skills,
        items=trainer.items,
        data=trainer.summary,
        item_skills=trainer.data.train.item_skills(),
        skill_labels={skill: labels[skill] for skill in trainer.skills if skill in labels},
        reading=dataset.reading,
        modules=[name for name, _ in code.modules] if code else [],
        warnings=list(dataset.warnings),
    )
    weights = {name: tensor.cpu().contiguous().clone() for name, tensor in trainer.best.state_dict().items()}
    files = {WEIGHTS: safetensors.torch.save(weights), CARD: card.model_dump_json().encode()}
    sources = {CODE: code.source} | {module_file(name): text for name, text in code.modules} if code else {}
    return files | {name: text.encode() for name, text in sources.items()}


def _why_null(scores: Scores, settings: RunSettings, dataset: Dataset) -> str | None:
    reasons = []
    by_design = {
        "valid": settings.train.final_epochs is not None
        and "train.final_epochs trains on the validation set",
        "test": TEST not in dataset.role and "data.test_share is 0",
    }
    for side, auc, loss in (
        ("valid", scores.valid_auc, scores.valid_log_loss),
        ("test", scores.test_auc, scores.test_log_loss),
    ):
        if loss is None:
            why = by_design[side] or f"there are no {side} students with a second attempt"
            reasons.append(f"no {side} scores: {why}")
        elif auc is None:
            reasons.append(f"no {side}_auc: the {side} students have one outcome class")
    if scores.inversion_rate is None and not by_design["test"]:
        reasons.append("no inversion_rate: no test attempt that follows a miss on its skill was sampled")
    return "; ".join(reasons) or None
