"""Inspect's log of one task on one checkpoint, as JSON or as its `.eval` archive."""

import io
import math
import sys
import zlib
from contextlib import suppress
from datetime import datetime
from typing import Any

from traintender.core.documents import number, parse_json, section
from traintender.core.errors import BadInputError, OtherKindError
from traintender.core.limits import LARGEST_FILE, require_at_most
from traintender.core.locations import InputFile
from traintender.domain.metrics import direction_by_name, is_stderr
from traintender.evals.naming import last_step
from traintender.evals.readers.recorded import model_name, revision_with_step
from traintender.evals.results import CheckpointResults, Metrics

_HEADER = "header.json"  # the log without its samples, which is added when the task ends


def is_inspect_log(document: dict[str, Any]) -> bool:
    """Whether a parsed document is a log of Inspect."""
    return "status" in document and "task" in section(document, "eval")


def read_inspect_log(document: dict[str, Any]) -> CheckpointResults:
    """Read a parsed log. One of a task that did not succeed is passed over, since it scores only some samples."""
    if document["status"] != "success":
        raise OtherKindError(f"its status is `{document['status']}`, not `success`")
    run, scores = document["eval"], section(document, "results").get("scores")
    if not isinstance(scores, list) or not scores:
        raise OtherKindError("it was not scored")
    task, model, metrics = _task(run), _model(run), _metrics(scores)
    main = [value for name, value in metrics.items() if not is_stderr(name)]
    # The mean of a scorer's values goes the way that the scorer does.
    directions = {direction_by_name(str(score.get("name"))) for score in scores if "mean" in section(score, "metrics")}
    direction = directions.pop() if len(directions) == 1 else None
    return CheckpointResults(
        {task: metrics},
        step=last_step(model),
        model=model or None,
        written=_time(run.get("created")),
        limit=_limit(section(run, "config")),
        versions={task: str(run["task_version"])} if "task_version" in run else {},
        not_finite=frozenset([task] if set(main) == {None} else []),
        higher_is_better={} if direction is None else {task: {"mean": direction}},
    )


def _task(run: dict[str, Any]) -> str:
    """The task's name without its package, and with the arguments that it was given, which make it another task."""
    given = section(run, "task_args_passed" if "task_args_passed" in run else "task_args")
    arguments = " ".join(f"{key}={value}" for key, value in sorted(given.items()))
    return str(run["task"]).rpartition("/")[2] + (f"({arguments})" if arguments else "")


def _model(run: dict[str, Any]) -> str:
    """The model's name or path, without the provider that served it."""
    arguments, name = section(run, "model_args"), str(run.get("model") or "")
    path = str(arguments.get("model_path") or name.partition("/")[2] or name)
    return model_name(path, revision_with_step(arguments.get("revision")))


def _metrics(scores: list[Any]) -> Metrics:
    """The metrics of all scorers. Where there are several, each is named as the harness names a filter."""
    metrics: Metrics = {}
    for score in scores:
        if not isinstance(score, dict):
            raise BadInputError("`results.scores` must list each scorer with its metrics")
        label = "".join(f",{score[key]}" for key in ("name", "reducer") if score.get(key)) if scores[1:] else ""
        given = section(score, "metrics")
        main = next((name for name in ("accuracy", "mean") if name in given), "value")
        for name in given:
            if name not in ("std", "var"):  # these tell of the samples' spread, and are no scores
                own = f"{main}_stderr" if name in ("stderr", "bootstrap_stderr") else name
                metrics.setdefault(own + label, number(section(given, name).get("value")))
    return metrics


def _limit(config: dict[str, Any]) -> float:
    """How many samples the task was limited to, by a count, a range or their ids."""
    limit, ids = config.get("limit"), config.get("sample_id")
    if ids is not None:
        return len(ids) if isinstance(ids, list) else 1
    if isinstance(limit, list) and len(limit) == 2:
        return (number(limit[1]) or 0) - (number(limit[0]) or 0)
    return number(limit) or math.inf


def _time(text: object) -> float | None:
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(str(text)).timestamp()
    return None


def read_archive_header(file: InputFile) -> Any:
    """Parse the header of an `.eval` archive, and fetch none of its samples, which may take gigabytes."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:  # Inspect packs with Zstandard
        from backports.zstd import ZstdError, zipfile

    try:
        with zipfile.ZipFile(io.BufferedReader(_SeekableFile(file), 1 << 16)) as archive:
            if _HEADER not in archive.namelist():
                raise OtherKindError("its task has not ended")
            require_at_most(archive.getinfo(_HEADER).file_size, LARGEST_FILE)
            with archive.open(_HEADER) as header:
                return parse_json(header.read(LARGEST_FILE))
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError, ValueError) as error:
        if isinstance(error.__context__, OSError):  # zipfile takes a failure of the storage for damage
            raise error.__context__ from None
        if not file.store.read_range(file.path, 0, 2).startswith(b"PK") and file.entry.size:
            raise OtherKindError("it is no archive of Inspect") from error
        raise BadInputError(f"not a whole archive of Inspect: {error}") from error


class _SeekableFile(io.RawIOBase):
    """A stored file of which only the parts that are read are fetched."""

    def __init__(self, file: InputFile) -> None:
        self._file, self._position = file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        start = {io.SEEK_SET: 0, io.SEEK_CUR: self._position, io.SEEK_END: self._file.entry.size}[whence]
        self._position = max(start + offset, 0)
        return self._position

    def readinto(self, buffer: Any) -> int:
        end = min(self._position + len(buffer), self._file.entry.size)
        data = self._file.store.read_range(self._file.path, self._position, end) if end > self._position else b""
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)
