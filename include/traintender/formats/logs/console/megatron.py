"""The console log of Megatron-LM and of its forks, such as Megatron-DeepSpeed and GPT-NeoX."""

import math
import re
from dataclasses import dataclass
from functools import lru_cache

from traintender.domain.log_entries import (
    GRAD_NORM,
    LEARNING_RATE,
    LOSS,
    STEP_SECONDS,
    THROUGHPUT,
    TOKENS,
    Accelerators,
    Stated,
)
from traintender.domain.runs import Plan, Position
from traintender.formats.logs.columns import choose_loss, words_of
from traintender.formats.logs.console.dialect import ConsoleDialect, numbers_in, series_in
from traintender.formats.logs.console.errors import Sign
from traintender.formats.logs.console.launch import Recorder
from traintender.formats.logs.console.lines import Line, number_in
from traintender.formats.secrets import hyperparameters_of

_ITERATION = re.compile(r"iteration +(\d{1,15})/ *(\d{1,15}) \|")
_VALIDATION = re.compile(r"(validation|test) (?:loss|results) at (?:iteration (\d{1,15})|the end of training)([^|]*)\|")
_WORLD_SIZE = re.compile(r"using world size: (\d{1,7})\b")
_ARGUMENT = re.compile(r" *(\w{1,100}) \.{2,100} (.*)")
_EXIT = re.compile(r"exiting (?:the )?program (?:at iteration (\d{1,15})|after (?:([\d.]+) minutes|receiving))")
_MOST_ARGUMENT_LINES = 20_000  # with what other ranks print meanwhile
_MILLISECONDS = "elapsed time per iteration (ms)"
# Where a line has several of a series' names, the first counts.
_NAMES = {
    LOSS: ("lm loss", "lm_loss"),
    LEARNING_RATE: ("learning rate",),
    GRAD_NORM: ("grad norm",),
    TOKENS: ("consumed tokens",),
    THROUGHPUT: (
        "tokens per gpu per second (tgs)",
        "tokens/sec/gpu",
        "samples per second",
        "samples/sec",
        "throughput per GPU (TFLOP/s/GPU)",
        "TFLOPs",
    ),
}


@dataclass
class Megatron(ConsoleDialect):
    """Reads lines such as `iteration 20/1000 | lm loss: 1.2E+01 |`, after a list of arguments."""

    name = "megatron"
    cues = (b"iteration ", b"using world size", b"arguments ---", b"] datetime: ", b"the end of training")
    signatures = (
        rb"iteration +\d+/ *\d+ \|[^\n]{0,200}elapsed time per iteration",
        rb"using world size: \d+(?:, data-parallel| and model-parallel)",
        rb'megatron/(?:training/)?training\.py", line \d+, in pretrain',
    )

    argument_lines_left: int = 0
    log_interval: int | None = None
    validation_interval: int | None = None

    def wants_every_line(self) -> bool:
        return self.argument_lines_left > 0

    def read(self, line: Line, recorder: Recorder) -> None:
        text = line.text
        self.argument_lines_left = max(self.argument_lines_left - 1, 0)
        if found := _ITERATION.search(text):
            self._read_iteration(line, found, recorder)
        elif found := _VALIDATION.search(text):
            self._read_validation(text, found, recorder)
        elif found := _WORLD_SIZE.search(text):
            recorder.begin()
            recorder.claim(self.name)
            recorder.say(Accelerators(int(found[1])))
        elif "- arguments ---" in text or "- end of arguments ---" in text:
            is_start = "end of" not in text and recorder.launch.dialect == self.name
            self.argument_lines_left = _MOST_ARGUMENT_LINES if is_start else 0
        elif self.argument_lines_left and not line.is_torn and (found := _ARGUMENT.match(text)):
            self._read_argument(found[1], found[2], recorder)
        elif found := _EXIT.search(text):
            self._read_exit(line, found, recorder)
        elif "[after training is done]" in text:
            recorder.end()
        elif "[after megatron is initialized]" in text and recorder.launch.last is None:
            recorder.begin(line.time)

    def _read_iteration(self, line: Line, found: re.Match[str], recorder: Recorder) -> None:
        self.argument_lines_left = 0
        logged = _fields(line.text)
        sources = _sources(tuple(logged), recorder.loss_name)
        values = series_in(logged, sources)
        if _MILLISECONDS in logged:
            values[STEP_SECONDS] = logged[_MILLISECONDS] / 1000
        elif not values:
            return
        # Megatron prints no loss that is NaN. It counts it if the iteration was skipped, and is otherwise silent.
        is_silent = logged.get("number of skipped iterations") == 0 and math.isnan(values.get(GRAD_NORM, 0))
        if LOSS not in values and (is_silent or logged.get("number of nan iterations")):
            values[LOSS] = math.nan
        if recorder.step(self.name, Position(0, int(found[1])), values, sources, line):
            self._plan(int(found[2]), recorder)

    def _read_validation(self, text: str, found: re.Match[str], recorder: Recorder) -> None:
        split = "test" if found[1] == "test" or "test" in found[3] else "val"
        logged = _fields(text[found.end() :])
        metrics = {"_".join([split, *words_of(name.removesuffix(" value"))]): logged[name] for name in logged}
        recorder.validation(self.name, Position(0, int(found[2])) if found[2] else None, metrics)
        if not found[2]:
            recorder.end()  # GPT-NeoX has no other closing line

    def _read_argument(self, name: str, text: str, recorder: Recorder) -> None:
        text = text.strip()
        if text.endswith((".default", ".updated")):  # as GPT-NeoX marks them
            text = text[: -len("default")].rstrip(".")
        value = _value(text)
        if stated := hyperparameters_of({name: value}):
            recorder.say(Stated(stated))
        count = value if type(value) is int and value > 0 else None
        if name == "log_interval":
            self.log_interval = count
        elif name == "eval_interval":
            self.validation_interval = count
        elif name == "train_iters" and count:
            self._plan(count, recorder)

    def _read_exit(self, line: Line, found: re.Match[str], recorder: Recorder) -> None:
        launch = recorder.launch
        reached = int(found[1]) if found[1] else launch.last.step if launch.last else 0
        if launch.plan and reached >= launch.plan.length:
            recorder.end()
        else:
            launch.ending.add(line, Sign("stopped", "time_limit" if found[2] else "cancelled"))

    def _plan(self, length: int, recorder: Recorder) -> None:
        if recorder.launch.plan is None or recorder.launch.plan.length != length:
            intervals = {"log_interval": self.log_interval, "validation_interval": self.validation_interval}
            recorder.plan(Plan.model_validate({"unit": "iter", "length": length, **intervals}))


def _fields(text: str) -> dict[str, float]:
    """The numbers in `name: number |`. What follows the last bar may be torn."""
    parts = (part.rpartition(":") for part in text.split("|")[:-1])
    return numbers_in((name.strip(), value) for name, _, value in parts if 0 < len(name) < 80)


@lru_cache(maxsize=64)
def _sources(names: tuple[str, ...], loss_name: str | None) -> dict[str, str]:
    sources = {series: name for series, known in _NAMES.items() for name in reversed(known) if name in names}
    loss = loss_name if loss_name in names else sources.get(LOSS) or choose_loss(names)
    return sources | ({LOSS: loss} if loss else {})


def _value(text: str) -> object:
    if re.fullmatch(r"-?\d{1,18}", text):
        return int(text)
    number = number_in(text) if "." in text or "e-" in text else None
    return {"True": True, "False": False, "None": None}.get(text, text if number is None else number)
