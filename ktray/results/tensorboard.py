"""TensorBoard's event files: `tensorboard/CONFIGURATION/fold1-seed0/`, and `mean/` beside it.

They are built in memory and stored whole, so they work on any storage. Only TensorBoard's protos are used:
importing its writers would slow every `ktray train`.
"""

import struct
import time
import zlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import google_crc32c
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary, SummaryMetadata
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.hparams import api_pb2
from tensorboard.plugins.hparams.plugin_data_pb2 import HParamsPluginData, SessionEndInfo, SessionStartInfo

from ktray.errors import StorageError
from ktray.results.folder import ResultFolder
from ktray.results.names import configuration_folder, level_text, run_folder, variant_name
from ktray.results.schema import Configuration, RunRecord, Study, Value
from ktray.storage import Storage

ROOT = "tensorboard"
SUFFIX = ".ktray"  # Only files that end in this are ever removed.
CURVES = {
    "valid_auc": "epoch/valid_auc",
    "valid_acc": "epoch/valid_acc",
    "valid_log_loss": "epoch/valid_log_loss",
    "train_loss": "epoch/train_loss",
    "r1": "probe/r1",
    "r2": "probe/r2",
}
SCORES = {"test_auc": "test AUC", "test_acc": "test ACC", "r1": "r1", "r2": "r2", "valid_auc": "valid AUC"}


@dataclass(frozen=True)
class Overview:
    """What is shown of a configuration as a whole."""

    configuration: Configuration
    runs: Sequence[RunRecord]
    curves: Mapping[str, Sequence[float]]  # the mean at each epoch, by the names in CURVES
    probe_png: bytes | None


def write_run(folder: ResultFolder, study: Study, configuration: Configuration, record: RunRecord) -> None:
    """Add a run that has just ended, in place of what an earlier stage of it left."""
    path = _run_file(study, configuration, record)
    folder.storage.write(path, _encode(_run_events(study, configuration, record)))
    _remove_others(folder.storage, path.rpartition("/")[0], {path}, depth=0)
    if folder.storage.read(early := _file(ROOT, "early")) is None:  # for those who look while the sweep runs
        folder.storage.write(early, _encode(_experiment_file(study)[1]))


def write_study(
    folder: ResultFolder, study: Study, records: Mapping[str, RunRecord], overviews: Iterable[Overview]
) -> None:
    """Make `tensorboard/` hold this study's runs, its overviews and nothing else of ktray's."""
    runs = {
        _run_file(study, configuration, records[run_id]): (configuration, records[run_id])
        for configuration in study.configurations
        for run_id in (*configuration.run_ids, *configuration.confirm_run_ids)
        if run_id in records
    }
    extras = dict([_experiment_file(study), *(_overview_file(study, overview) for overview in overviews)])
    present = _remove_others(folder.storage, ROOT, {*runs, *extras}, depth=2)
    for path in runs.keys() - present:
        folder.storage.write(path, _encode(_run_events(study, *runs[path])))
    for path in extras.keys() - present:
        folder.storage.write(path, _encode(extras[path]))


def _file(place: str, version: str) -> str:
    """A running TensorBoard never reads a file twice, so other content needs another name."""
    return f"{place}/events.out.tfevents.{version}{SUFFIX}"


def _run_file(study: Study, configuration: Configuration, record: RunRecord) -> str:
    place = f"{ROOT}/{configuration_folder(study, configuration)}/{run_folder(record)}"
    return _file(place, f"{len(record.curve):06d}-{record.status}-{record.run_id}")


def _run_events(study: Study, configuration: Configuration, record: RunRecord) -> Iterator[Event]:
    # Runs of one group are one row of the HParams table, which shows their mean.
    start = SessionStartInfo(group_name=configuration_folder(study, configuration))
    for name, value in _hparams(study, configuration).items():
        if _is_number(value):
            start.hparams[name].number_value = value
        else:
            start.hparams[name].string_value = level_text(name, value)
    yield _hparams_event(session_start_info=start)
    elapsed = 0.0
    for epoch in record.curve:
        elapsed += epoch.seconds
        yield _scalars({tag: getattr(epoch, name) for name, tag in CURVES.items()}, epoch.epoch, elapsed)
    if record.status == "done":
        scores = {f"result/{name}": getattr(record.scores, name) for name in SCORES}
        yield _scalars(scores, record.best_epoch or 0, elapsed)
    end = SessionEndInfo(
        status=api_pb2.STATUS_FAILURE if record.status == "failed" else api_pb2.STATUS_SUCCESS
    )
    yield _hparams_event(session_end_info=end)


def _hparams(study: Study, configuration: Configuration) -> dict[str, Value]:
    variant = variant_name(configuration, study)
    named = {} if variant is None else {"variant": variant}
    return named | configuration.label or {"study": study.name}


def _is_number(value: Value) -> bool:
    return type(value) in (int, float)


def _experiment_file(study: Study) -> tuple[str, list[Event]]:
    """The columns of the HParams table. Without it, every curve would be one."""
    columns: dict[str, list[Value]] = {}
    for configuration in study.configurations:
        for name, value in _hparams(study, configuration).items():
            columns.setdefault(name, []).append(value)
    experiment = api_pb2.Experiment(
        hparam_infos=[_column(name, values) for name, values in columns.items()],
        metric_infos=[
            api_pb2.MetricInfo(name=api_pb2.MetricName(tag=f"result/{name}"), display_name=title)
            for name, title in SCORES.items()
        ],
    )
    events = [_hparams_event(experiment=experiment)]
    return _file(ROOT, _version(events)), events


def _column(name: str, values: Sequence[Value]) -> api_pb2.HParamInfo:
    if all(map(_is_number, values)):
        return api_pb2.HParamInfo(name=name, type=api_pb2.DATA_TYPE_FLOAT64)
    column = api_pb2.HParamInfo(name=name, type=api_pb2.DATA_TYPE_STRING)
    column.domain_discrete.extend(dict.fromkeys(v if _is_number(v) else level_text(name, v) for v in values))
    return column


def _overview_file(study: Study, overview: Overview) -> tuple[str, list[Event]]:
    """A lone run is its own mean, and gets only the picture."""
    alone = len(overview.runs) == 1
    events = [
        _scalars({CURVES[name]: value}, epoch)
        for name, curve in ({} if alone else overview.curves).items()
        for epoch, value in enumerate(curve, 1)
    ]
    if overview.probe_png is not None:
        image = Summary.Value(
            tag="probe_curves", image=Summary.Image(encoded_image_string=overview.probe_png)
        )
        events.append(Event(summary=Summary(value=[image])))
    name = run_folder(overview.runs[0]) if alone else "mean"
    return _file(
        f"{ROOT}/{configuration_folder(study, overview.configuration)}/{name}", _version(events)
    ), events


def _version(events: Iterable[Event]) -> str:
    return f"x{zlib.crc32(b''.join(event.SerializeToString() for event in events)):08x}"


def _scalars(values: Mapping[str, float | None], step: int, elapsed: float = 0.0) -> Event:
    scalars = [Summary.Value(tag=tag, simple_value=v) for tag, v in values.items() if v is not None]
    return Event(step=step, wall_time=elapsed, summary=Summary(value=scalars))


def _hparams_event(**content: Any) -> Event:
    """`content` is one field of the plugin's data, and that field's name is also its tag."""
    (field,) = content
    plugin = SummaryMetadata.PluginData(
        plugin_name="hparams", content=HParamsPluginData(**content).SerializeToString()
    )
    nothing = TensorProto(dtype="DT_FLOAT", float_val=[0.0])
    value = Summary.Value(
        tag=f"_hparams_/{field}", metadata=SummaryMetadata(plugin_data=plugin), tensor=nothing
    )
    return Event(summary=Summary(value=[value]))


def _encode(events: Iterable[Event]) -> bytes:
    """The events come timed from the run's start, and are moved so that the run ends now."""
    timed, parts = [Event(file_version="brain.Event:2"), *events], []
    began = time.time() - max(event.wall_time for event in timed)
    for event in timed:
        event.wall_time += began
        content = event.SerializeToString()
        parts += [_checked(struct.pack("<Q", len(content))), _checked(content)]
    return b"".join(parts)


def _checked(content: bytes) -> bytes:
    """With the masked checksum that follows each half of a TFRecord."""
    crc = google_crc32c.value(content)
    return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _remove_others(storage: Storage, place: str, wanted: set[str], depth: int) -> set[str]:
    """Delete ktray's files that aren't wanted, and the folders that this empties. Returns what remains."""
    names: list[str] = []
    with suppress(StorageError):  # `place` may be someone's file
        names = storage.names(place)
    remaining = set() if names else {place}
    for name in names:
        path = f"{place}/{name}"
        if name.endswith(SUFFIX) and "tfevents" in name:
            inside = {path} & wanted
        else:
            inside = _remove_others(storage, path, wanted, depth - 1) if depth else {path}
        if not inside:
            storage.delete(path)
        remaining |= inside
    return remaining
