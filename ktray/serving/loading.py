"""Finding a saved model in a result folder, and opening it without running anything it was sent with."""

from pathlib import Path

import safetensors
import safetensors.torch

from ktray.errors import UserError
from ktray.models.table import build_model
from ktray.models.trust import is_trusted
from ktray.models.user_code import Code, is_reference
from ktray.results.folder import RUN, STUDY, ResultFolder, parse_record
from ktray.results.model_card import CARD, CODE, WEIGHTS, ModelCard
from ktray.results.tables import read_records, summary_table
from ktray.serving.predictor import Predictor
from ktray.storage import Storage
from ktray.training.spec import SettingError, parse_settings


def open_model(location: str | Path, trust_code: bool = False) -> Predictor:
    """`location` is a result folder, whose best model is taken, or the folder of one run."""
    storage = Storage(location)
    prefix = f"runs/{best_run(ResultFolder(storage))}/" if storage.read(STUDY) is not None else ""
    where = f"{storage.location}/{prefix}".rstrip("/")

    def read(name: str) -> bytes:
        if (content := storage.read(prefix + name)) is not None:
            return content
        if name == CARD and storage.read(prefix + RUN) is None:
            raise UserError(f"{where} is neither a result folder nor a run: it has no {STUDY} and no {CARD}")
        raise UserError(f"{where} has no {name}; only a run that is done has a model")

    card = parse_record(read(CARD), ModelCard, f"{where}/{CARD}")
    code, name = None, str(card.settings.get("model.type"))
    if is_reference(name):
        file, _, attribute = name.rpartition(":")
        code = Code(file, attribute, read(CODE).decode(errors="replace"))
        if not (trust_code or is_trusted(code)):
            raise UserError(
                f"this model's code is not ktray's, and you haven't trained with it on this machine. Read "
                f"{where}/{CODE}; to run it, pass --trust-code (trust_code=True from Python)"
            )
    try:
        settings = parse_settings(card.settings, code)
        network = build_model(settings.model, len(card.skills), len(card.items), code)
        network.load_state_dict(safetensors.torch.load(read(WEIGHTS)))
    except (SettingError, safetensors.SafetensorError, RuntimeError) as error:
        raise UserError(f"the model in {where} is damaged: {' '.join(str(error).split())[:200]}") from error
    return Predictor(network, card, settings, where)


def best_run(folder: ResultFolder) -> str:
    """Of the configuration that ranks first, the run that did best on validation."""
    study = folder.study()
    records = read_records(folder, study)
    done = [record for record in records.values() if record.status == "done"]
    if not done:
        raise UserError(f"{folder.storage.location} has no finished run yet")
    rows = summary_table(study, records).select(["config_id", "rank"]).to_pylist()
    winners = {row["config_id"] for row in rows if row["rank"] == 1} or {run.config_id for run in done}
    runs = [run for run in done if run.config_id in winners]
    if len(winners) > 1:
        raise UserError(
            f"{folder.storage.location} has no one best model, since its runs can't be ranked against each "
            f"other. Name a run from runs.parquet, such as {folder.storage.location}/runs/{runs[0].run_id}"
        )
    return max(runs, key=lambda run: run.scores.valid_auc or 0.0).run_id
