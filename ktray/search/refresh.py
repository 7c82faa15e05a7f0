"""A run still holds when its log is saved another way, but what it says of the file doesn't."""

import numpy as np

from ktray.config.spec import RunSpec
from ktray.data.dataset import Dataset
from ktray.evaluation.cold_start import histories_for
from ktray.results.folder import PREDICTIONS, ResultFolder, parquet_bytes, parse_record, run_path
from ktray.results.model_card import CARD, ModelCard
from ktray.results.predictions import predictions_table
from ktray.results.schema import RunRecord


def refresh_run(folder: ResultFolder, spec: RunSpec, dataset: Dataset, record: RunRecord) -> None:
    if record.status != "done" or record.data_layout == spec.data_layout:
        return
    test = histories_for(dataset, spec.fold, spec.seed, spec.config.settings().cold_start)[2].attempts()
    described = predictions_table(test, np.zeros(len(test), np.float32)).filter(test.scored)
    predictions = folder.table(run_path(spec.run_id, PREDICTIONS))
    for name in ("item", "time", "row"):
        predictions = predictions.drop_columns({name} & {*predictions.column_names}).append_column(
            name, described[name]
        )
    path = run_path(spec.run_id, CARD)
    card = parse_record(folder.storage.read(path) or b"", ModelCard, path).model_copy(
        update={"reading": dataset.reading}
    )
    files = {PREDICTIONS: parquet_bytes(predictions), CARD: card.model_dump_json().encode()}
    folder.amend_run(record.model_copy(update={"data_layout": spec.data_layout}), files)
