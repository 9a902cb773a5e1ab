"""The files that are published beside a model: its log and, if asked for, its text log and config."""

import shutil
from contextlib import ExitStack
from functools import partial
from typing import IO

from traintender.core.locations import InputFile
from traintender.domain.reports.trainings import LaunchReport
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.checkpoints.packing import HashedFile
from traintender.formats.logs import log_format_named

CONFIG_ENDING = ".py"


def attachments(
    work_dir: WorkDir, launch: LaunchReport, settings: TrainingSettings, scratch: ExitStack
) -> dict[str, HashedFile]:
    """The files to publish beside a launch's model, by the endings of their names."""
    log_format, log = log_format_named(launch.format), work_dir.files[launch.log]

    def write_log(target: IO[bytes]) -> None:
        with log.store.open(log.path) as stream:
            log_format.copy_for_publishing(stream, target, settings.publish_drop_meta)

    files = {log_format.published_ending(): HashedFile.written_by(write_log, scratch)}
    if settings.publish_all_files:
        if text_log := log_format.text_log(work_dir, launch.name):
            files[".log"] = HashedFile.written_by(partial(_copy, text_log), scratch)
        if (config := log_format.published_config(work_dir, launch.log)) is not None:
            files[CONFIG_ENDING] = HashedFile.holding(config)
    return files


def _copy(file: InputFile, target: IO[bytes]) -> None:
    with file.store.open(file.path) as stream:
        shutil.copyfileobj(stream, target)
