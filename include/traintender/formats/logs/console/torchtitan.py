"""The console log of torchtitan."""

import math
import re
from dataclasses import dataclass

from traintender.domain.log_entries import GRAD_NORM, LEARNING_RATE, LOSS, THROUGHPUT, Accelerators, Stated
from traintender.domain.runs import Position
from traintender.formats.logs.console.dialect import ConsoleDialect, numbers_in, series_in
from traintender.formats.logs.console.launch import Recorder
from traintender.formats.logs.console.lines import Line

_STEP = re.compile(r"(validate )?step: +(\d{1,15})  +loss: ")
_FIELD = re.compile(r" (\w{1,30}): +([^\s:]{1,40})(?=\s)")
_BANNER = re.compile(r"- INFO - (?:Starting job: |torchtitan version: )")
_MESH = re.compile(r"Building (?:device mesh with parallelism: (.*)|\d-D device mesh with \[[^]]*\], \[([\d, ]*)\])")
_DEGREE = re.compile(r"(\w{1,30})=(\d{1,6})\b")
_SETTING = re.compile(
    r"((?:local|global) batch size|gradient accumulation steps|sequence length|total steps|warmup) (\d{1,15})[, )]"
)
_SOURCES = {LOSS: "loss", GRAD_NORM: "grad_norm", LEARNING_RATE: "lr", THROUGHPUT: "tps"}
# Experts are spread over the ranks of the other dimensions.
_DIMENSIONS = ("pp", "dp_replicate", "dp_shard", "cp", "tp")


@dataclass
class Torchtitan(ConsoleDialect):
    """Reads lines such as `step: 10  loss: 9.1  grad_norm: 1.2  memory: 20GiB(25%)  tps: 5,816`."""

    name = "torchtitan"
    cues = (b"GiB(", b"Starting job: ", b"torchtitan version", b"device mesh with", b"total steps", b"ning completed")
    signatures = (
        rb"\[titan\] \d{4}-\d\d-\d\d [\d:,]+ - \S+ - INFO - ",
        rb"step: +\d+  +\S{0,20}loss: +\S+  [^\n]{0,80}memory: +[\d.]+GiB",
        rb'torchtitan/train(?:er)?\.py", line \d+',
    )

    def read(self, line: Line, recorder: Recorder) -> None:
        text = line.text
        if found := _STEP.search(text):
            self._read_step(line, found, recorder)
        elif _BANNER.search(text) and "[titan]" in text:
            recorder.begin(line.time)
            recorder.claim(self.name)
        elif found := _MESH.search(text):
            if recorder.launch.last is None and recorder.claim(self.name) and not line.is_torn:
                self._read_mesh(found, recorder)
        elif "local batch size" in text and (settings := dict(_SETTING.findall(text))):
            recorder.begin()
            recorder.claim(self.name)
            recorder.say(Stated({name.replace(" ", "_"): int(value) for name, value in settings.items()}))
            recorder.plan_steps(int(settings.get("total steps", 0)))
        elif text.rstrip(". ").endswith(" - Training completed") and recorder.launch.dialect == self.name:
            recorder.end()

    def _read_step(self, line: Line, found: re.Match[str], recorder: Recorder) -> None:
        fields = _FIELD.findall(line.text if line.is_torn else f"{line.text} ", found.start(2))
        logged = numbers_in((name, value.replace(",", "")) for name, value in fields)
        # The ranks of a pipeline that do not compute the loss log a negative number in its place.
        if -math.inf < logged.get("loss", 0) < 0:
            del logged["loss"]
        position = Position(0, int(found[2]))
        if found[1]:
            recorder.validation(self.name, position, series_in(logged, {"val_loss": "loss"}))
        else:
            chosen = recorder.loss_name
            sources = _SOURCES | {LOSS: chosen} if chosen and chosen in logged else _SOURCES
            sources = sources | {THROUGHPUT: "wps"} if "wps" in logged else sources
            recorder.step(self.name, position, series_in(logged, sources), sources, line)

    def _read_mesh(self, found: re.Match[str], recorder: Recorder) -> None:
        if found[1] is None:
            degrees = [int(degree) for degree in re.findall(r"\d{1,6}", found[2])[:8]]
        else:
            stated = {name: int(degree) for name, degree in _DEGREE.findall(found[1])}
            recorder.say(Stated({f"parallelism.{name}": degree for name, degree in stated.items()}))
            degrees = [stated.get(name, 1) for name in _DIMENSIONS]
        recorder.say(Accelerators(math.prod(degrees)))
