"""Finds DLIO's output folders by their files, and reads each."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.io_benchmarks.dlio import (
    DlioConfig,
    DlioSummary,
    RankStats,
    read_config,
    read_rank_stats,
    read_summary,
)

_RUN_FILE = re.compile(
    r"(?:(?P<folder>.*?)/)??"
    r"(?:summary\.json|(?:\d+_)?per_epoch_stats\.json|(?:configs|\.hydra|dlio_config)/config\.yaml)",
    re.DOTALL,
)


@dataclass(frozen=True)
class OutputFolder:
    """One folder that DLIO wrote."""

    folder: str
    config: DlioConfig | None
    summary: DlioSummary | None
    ranks: list[RankStats]
    modified: float
    is_mlperf_v2: bool  # or later: its configuration is in `dlio_config/`


def parent_of(folder: str) -> str:
    """The folder above one of DLIO's, which is `.` at the top of a source."""
    return posixpath.dirname(folder) or "."


def is_dlio_file(file: InputFile) -> bool:
    """Whether a file is a summary, the statistics or the configuration of a DLIO run, by its path."""
    return _RUN_FILE.fullmatch(file.path) is not None


def read_folders(files: Iterable[InputFile], tracker: InputTracker) -> list[OutputFolder]:
    """Read each of DLIO's output folders among the files, and leave out those that cannot be used."""
    folders: dict[str, list[InputFile]] = defaultdict(list)
    for file in files:
        if found := _RUN_FILE.fullmatch(file.path):
            folders[found["folder"] or "."].append(file)
    return [output for folder, members in folders.items() if (output := _read(folder, members, tracker))]


def _read(folder: str, files: Sequence[InputFile], tracker: InputTracker) -> OutputFolder | None:
    """Read one folder, which gives None unless it can be used whole.

    A run without its configuration would join the wrong setup.
    """
    config, summary, ranks, troubles = None, None, [], len(tracker.left_out)
    for file in files:
        with tracker.reading(file):
            if file.name == "config.yaml":
                config = read_config(file.read())
            elif file.name == "summary.json":
                summary = read_summary(file.read())
            else:
                ranks.append(read_rank_stats(file.read()))
    if len(tracker.left_out) == troubles:
        is_mlperf_v2 = any(file.path.endswith("dlio_config/config.yaml") for file in files)
        return OutputFolder(folder, config, summary, ranks, max(file.entry.modified for file in files), is_mlperf_v2)
    faulty = [item.path for item in tracker.left_out[troubles:]]
    for file in files:
        if file.path not in faulty:
            tracker.leave_out(file, f"its run cannot be used without {faulty[0]}")
    return None
