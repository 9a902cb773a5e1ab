"""mmcv 1.x's `<time>.log.json`, which opens with a line that holds the config."""

import re
import shutil
from collections.abc import Iterator, Sequence
from typing import IO

from traintender.core.limits import LONGEST_LOG_LINE
from traintender.core.locations import InputFile
from traintender.domain.log_entries import LogEntry, Planned, Stated
from traintender.domain.runs import Position
from traintender.formats.checkpoints.openmmlab import OpenMMLabCheckpoints
from traintender.formats.configs.openmmlab import plan_of, read_config, stated_in
from traintender.formats.logs.json_lines import JsonLinesParser, JsonObject
from traintender.formats.logs.openmmlab import OpenMMLabLog, training_entries, validation_of
from traintender.formats.logs.values import positions_in
from traintender.formats.metadata import json_without

# Early versions put the validation's metrics into the training row of the same iteration.
_VALIDATION_METRIC = re.compile(
    r"aAcc|m(IoU|Acc|Dice|Fscore|Precision|Recall|AP)|(IoU|Acc|Dice|Fscore)\..+|accuracy_top-\d+|(bbox|segm)_mAP\w*"
)


class _Parser(JsonLinesParser):
    """Reads the header's config, the training rows, and the validations that follow them."""

    description = "an mmcv log"
    step_key = "iter"

    last: Position | None = None

    def is_training_row(self, row: JsonObject) -> bool:
        return "loss" in row and row.get("mode") == "train"

    def read_training_rows(self, rows: Sequence[JsonObject], steps: Sequence[int]) -> Iterator[LogEntry]:
        epochs = [epoch or 0 for epoch in positions_in(rows, "epoch")]
        self.last = Position(epochs[-1], steps[-1])
        metric_names = set(filter(_VALIDATION_METRIC.fullmatch, set().union(*rows)))
        if not metric_names:
            yield from training_entries(rows, epochs, steps)
            return
        for row, epoch, step in zip(rows, epochs, steps, strict=True):
            yield from training_entries([row], [epoch], [step])
            validation = validation_of(Position(epoch, step), {name: row[name] for name in row if name in metric_names})
            if validation.all_metrics:
                yield validation

    def read_other_row(self, row: JsonObject) -> Iterator[LogEntry]:
        if "mode" not in row:
            if isinstance(row.get("config"), str):
                config = read_config(row["config"])
                yield Planned(plan_of(config))
                yield Stated(stated_in(config))
        elif self.last:
            # A validation row's own `iter` is the length of the validation loader. It measures the row before it.
            yield validation_of(self.last, row)


class MmcvLog(OpenMMLabLog):
    """The log of mmcv 1.x's `TextLoggerHook`."""

    name = "mmcv"
    file_name = "*.log.json"
    path_pattern = r"[^/]*\.log\.json"
    parser = _Parser
    checkpoint_format = OpenMMLabCheckpoints(step_slack=1)  # mmcv's versions differ by one in how they count

    def launch_name(self, path: str, file: InputFile) -> str:
        return super().launch_name(path, file) if self.began_at(path) else path.removesuffix(".log.json")

    def copy_for_publishing(self, log: IO[bytes], target: IO[bytes], drop_meta: Sequence[str]) -> None:
        """Copy the log without the keys of `drop_meta` in its first line, which repeats the checkpoint's `meta`."""
        header, newline, rows = log.read(LONGEST_LOG_LINE + 2).partition(b"\n")
        target.write(json_without(header, drop_meta) + newline + rows)
        shutil.copyfileobj(log, target)
