"""One job for each training of a source that has `publish_to`."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator

from traintender.core.errors import BadInputError, UnavailableError, missing_extra
from traintender.core.findings import Concern
from traintender.core.jobs import Found, Pipeline, Result, Work
from traintender.core.names import safe_name
from traintender.core.places import Input, Places
from traintender.publish.catalogue import INDEX, rebuild_index
from traintender.publish.version import Model, file_name, publish
from traintender.trainings.pipeline import LOOKS_FOR, read_logs
from traintender.trainings.progress import assess
from traintender.trainings.settings import TrainingSettings
from traintender.trainings.work_dirs import work_dirs

_READ = re.compile(r"(iter|epoch)_\d+\.pth|.*\.log(\.json)?", re.DOTALL)


def find(settings: TrainingSettings, places: Places) -> Iterator[Found]:
    configs = defaultdict(list)
    for file in places.files(settings.configs) if settings.configs else []:
        configs[file.name].append(file)
    destination = places.store(str(settings.publish_to))
    for run, files in work_dirs(places.files(settings.path)).items():
        needs = configs.get(f"{posixpath.basename(run)}.py", [])
        yield Found(run, [file for file in files if _READ.fullmatch(file.name)], needs, destination)


def do(work: Work[TrainingSettings]) -> Result:
    run, settings, destination = str(work.job.run), work.settings, work.job.found.destination
    assert destination is not None
    if settings.publish_only and not any(part in run for part in settings.publish_only):
        return Result("not selected by `publish_only`", outcome="waiting")
    progress = assess(read_logs(work), run)
    if any(item.unreadable for item in work.left_out):
        raise BadInputError(f"cannot tell whether {run} has finished while one of its logs is unreadable")
    if progress.diverged or not progress.complete:
        return Result(
            f"{'diverged' if progress.diverged else 'unfinished'} at {progress.describe()}", outcome="waiting"
        )

    files = {file.name: file for file in work.files}
    log, final = files[str(progress.log)], f"{progress.unit}_{progress.planned}.pth"
    if final not in files:
        return _held("checkpoint_missing", f"finished, but {posixpath.dirname(log.address)} has no {final}")
    configs = work.job.found.needs
    if settings.configs and len(configs) != 1:
        many = f"several files ({', '.join(file.path for file in configs)})" if configs else "no file"
        return _held("config_missing", f"finished, but `configs` has {many} named {posixpath.basename(run)}.py")

    config = configs[0] if configs else None
    name = file_name(posixpath.basename(run))
    companions = {safe_name(f"{name}-{log.name}"): log.read()}
    resolved = None
    if settings.publish_all_files:
        if text_log := files.get(log.name.removesuffix(".json")):
            companions[safe_name(f"{name}-{text_log.name}")] = text_log.read()
        if config:
            resolved = companions[safe_name(f"{name}-{log.name.removesuffix('.log.json')}.py")] = _resolve(config)
    manifest, paths = publish(Model(run, progress, files[final], log, config, companions), destination, work.now)
    if config and resolved:
        destination.write(f"{posixpath.dirname(manifest.file)}/{safe_name(config.name)}", resolved)
    rebuild_index(destination)
    address = destination.address_of(manifest.file)
    work.write_report("report.json", {**manifest.model_dump(mode="json"), "model_path": address})
    versions = {path: entry.version if (entry := destination.stat(path)) else None for path in paths}
    return Result(f"published {address}", published={**versions, INDEX: None})


def tidy(settings: TrainingSettings, places: Places) -> None:
    destination = places.store(str(settings.publish_to))
    if destination.stat(INDEX):
        rebuild_index(destination)


def _held(kind: str, message: str) -> Result:
    return Result(message, [Concern(kind, "warning", message)], outcome="waiting")


def _resolve(config: Input) -> bytes:
    """The config with its `_base_` files merged in. This executes it."""
    try:
        from mmengine.config import Config
    except ModuleNotFoundError as error:
        raise missing_extra("torch", "resolving a config") from error
    try:
        return str(Config.fromfile(config.address).pretty_text).encode()
    except Exception as error:
        # Not bad input: the fault may lie in a `_base_` file, whose repair would not change the job's fingerprint.
        raise UnavailableError(f"{config.address}: cannot resolve it: {type(error).__name__}: {error}") from error


PUBLISH = Pipeline(
    "publish",
    1,
    LOOKS_FOR,
    find,
    do,
    tidy=tidy,
    settles="all",
    irrelevant=frozenset({"path", "stall_after", "give_up_after"}),
    batch_size=10,
)
