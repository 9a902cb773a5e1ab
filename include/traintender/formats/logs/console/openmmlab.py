"""The text that mmengine and mmcv print, for runs whose logs in JSON are not at hand."""

import re
from dataclasses import dataclass

from traintender.domain.log_entries import GRAD_NORM, LEARNING_RATE, LOSS, STEP_SECONDS, CountsEpochs
from traintender.domain.runs import Plan, Position
from traintender.formats.logs.console.dialect import ConsoleDialect, numbers_in, series_in
from traintender.formats.logs.console.launch import Recorder
from traintender.formats.logs.console.lines import Line
from traintender.formats.logs.openmmlab import PER_CLASS

_STEP = re.compile(r"INFO - (?:Iter|Epoch)(\(train\))? +(?:\[(\d{1,7})\])?\[ *(\d{1,8})/(\d{1,8})\]")
_VALIDATION = re.compile(r"INFO - (?:Iter|Epoch)\(val\) ")
_FIELD = re.compile(r"(?<=\s)([\w/.@-]{1,80}): ([^\s,]{1,40})(?:,|  )")
_BANNER = re.compile(r"INFO - Start running, host: |mmengine - INFO - Checkpoints will be saved to ")
_EPOCHS = re.compile(r"\bmax_epochs=(\d{1,7})[,)]|, max: (\d{1,7}) epochs")
_SOURCES = {LOSS: "loss", LEARNING_RATE: "lr", GRAD_NORM: "grad_norm", STEP_SECONDS: "time"}
_NO_METRIC = re.compile(rf"time|data_time|memory|{PER_CLASS.pattern}.*")


@dataclass
class OpenMMLab(ConsoleDialect):
    """Reads lines such as `Iter(train) [50/40000]  loss: 0.9` and `Epoch [1][50/7330]  lr: 2e-03, loss: 1.2`."""

    name = "openmmlab"
    cues = (
        b"Iter(",
        b"Iter [",
        b"Epoch(",
        b"Epoch [",
        b"Start running",
        b"will be saved to",
        b"max_epochs=",
        b", max: ",
    )
    signatures = (
        rb" - mm\w+ - \S*INFO\S* - (?:(?:Iter|Epoch)(?:\(train\))? +\[|Start running, |Checkpoints will be saved to)",
        rb'/runner/(?:runner\.py", line \d+, in train\b|(?:iter|epoch)_based_runner\.py", line )',
    )

    epochs: int | None = None

    def read(self, line: Line, recorder: Recorder) -> None:
        text = line.text
        if found := _STEP.search(text):
            self._read_step(line, found, recorder)
        elif _VALIDATION.search(text) and " eta: " not in text:
            metrics = {name: value for name, value in _fields(line).items() if not _NO_METRIC.fullmatch(name)}
            recorder.validation(self.name, None, metrics)
        elif _BANNER.search(text):
            recorder.begin(line.time)
        elif found := _EPOCHS.search(text):
            self.epochs = int(found[1] or found[2])

    def _read_step(self, line: Line, found: re.Match[str], recorder: Recorder) -> None:
        if " - mm" not in line.text:
            return
        epoch, step, length = int(found[2] or 0), int(found[3]), int(found[4])
        if epoch and found[1]:
            step += (epoch - 1) * length  # as in mmengine's own JSON; mmcv's counts anew in each epoch
        sources = _SOURCES | {LOSS: recorder.loss_name or LOSS}
        if not recorder.step(self.name, Position(epoch, step), series_in(_fields(line), sources), sources, line):
            return
        if not epoch:
            recorder.plan_steps(length)
            return
        recorder.say_once(CountsEpochs())
        if self.epochs:
            recorder.plan(Plan(unit="epoch", length=self.epochs))


def _fields(line: Line) -> dict[str, float]:
    return numbers_in(_FIELD.findall(line.text if line.is_torn else f"{line.text}  "))
