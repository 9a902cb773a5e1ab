"""mmengine's `<time>/vis_data/scalars.json`, whose rows are told apart by their keys."""

import re
from collections.abc import Iterator, Sequence

from traintender.domain.log_entries import CountsEpochs, LogEntry, position_of
from traintender.domain.runs import Position, WorkDir
from traintender.formats.checkpoints.openmmlab import OpenMMLabCheckpoints
from traintender.formats.logs.base import LogOutline
from traintender.formats.logs.json_lines import JsonLinesParser, JsonObject
from traintender.formats.logs.openmmlab import OpenMMLabLog, training_entries, validation_of
from traintender.formats.logs.values import positions_in
from traintender.formats.time_stamps import STAMP

_STOPPED_EARLY = re.compile(rb"the monitored metric did not improve in the last|Stopping threshold reached")
_TAIL = 1 << 14  # bytes


class _Parser(JsonLinesParser):
    """Reads the training rows, and works out where each validation took place, which its row may not say."""

    description = "an mmengine log"
    step_key = "step"

    last: Position | None = None
    metrics_at_last: frozenset[str] = frozenset()  # the names of those that were logged at that position
    validated_epoch: int = 0

    def is_training_row(self, row: JsonObject) -> bool:
        return "iter" in row or "lr" in row or any(key.endswith((".lr", "_lr")) for key in row)

    def read_training_rows(self, rows: Sequence[JsonObject], steps: Sequence[int]) -> Iterator[LogEntry]:
        following_epoch = self.validated_epoch + 1  # for rows that name none
        epochs = [epoch or following_epoch for epoch in positions_in(rows, "epoch")]
        self.last, self.metrics_at_last = Position(epochs[-1], steps[-1]), frozenset()
        yield from training_entries(rows, epochs, steps)
        if max(epochs) > 1:
            yield CountsEpochs()

    def read_other_row(self, row: JsonObject) -> Iterator[LogEntry]:
        step = position_of(row.get("step"))
        if step is None or self.last is None:
            return
        validation = validation_of(self.last, row)
        names = frozenset(validation.all_metrics)
        if not names and "time" not in row:  # with only its times, it is that of a detector which found nothing
            return
        # `step` is the iteration or, with `log_metric_by_epoch`, the epoch, which stays 0 in a training by iteration.
        if step > self.last.step:
            self.last, self.metrics_at_last = self.last._replace(step=step), frozenset()
        elif step == 0 and names & self.metrics_at_last:  # a later validation, with no logged row between
            self.last, self.metrics_at_last = self.last._replace(step=self.last.step + 1), frozenset()
        elif 0 < step < self.last.step:
            self.last, self.validated_epoch = self.last._replace(epoch=step), step
            yield CountsEpochs()
        self.metrics_at_last |= names
        yield validation.model_copy(update={"position": self.last})


class MmengineLog(OpenMMLabLog):
    """The log of mmengine's `LocalVisBackend`."""

    name = "mmengine"
    file_name = "scalars.json"
    path_pattern = rf"(?:{STAMP}/)?vis_data/scalars\.json"
    parser = _Parser
    checkpoint_format = OpenMMLabCheckpoints()
    ending_files = (rf"{STAMP}/{STAMP}\.log",)

    def has_ended_by_files(self, work_dir: WorkDir, path: str, log: LogOutline) -> bool:
        """Whether `EarlyStoppingHook` has stopped the run, which it says in the text log alone."""
        text_log = self.text_log(work_dir, self.launch_name(path, work_dir.files[path]))
        if text_log is None or not log.is_validated or not (log.plan is None or log.plan.may_stop_early):
            return False
        size = text_log.entry.size
        return bool(_STOPPED_EARLY.search(text_log.store.read_range(text_log.path, max(size - _TAIL, 0), size)))
