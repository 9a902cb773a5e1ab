"""TensorBoard's event files, from SummaryWriter, Lightning, Hugging Face, Keras, Megatron and torchtitan."""

import math
import re
from collections.abc import Iterator
from datetime import UTC, datetime

from pydantic import Field

from traintender.core.errors import BadInputError
from traintender.core.locations import InputFile
from traintender.domain.log_entries import (
    LARGEST_POSITION,
    LATEST_TIME,
    Accelerators,
    CountsEpochs,
    CountsFromZero,
    Dialect,
    Ended,
    LogEntry,
    Planned,
    Runtime,
    SeriesSource,
    Stated,
)
from traintender.domain.runs import Hyperparameters, Plan, WorkDir
from traintender.domain.training_settings import LogSettings
from traintender.formats.checkpoints.lightning_stops import has_stopped_early
from traintender.formats.configs.yaml_config import hyperparameters_in_yaml
from traintender.formats.configs.yaml_plans import plan_in_yaml
from traintender.formats.logs.base import LogOutline, LogParser, Parsed, RecognisedLogFormat
from traintender.formats.logs.tensorboard.events import logged_in
from traintender.formats.logs.tensorboard.folders import HPARAMS_FOLDER, LIGHTNING_VERSION, origin_of, work_dir_of
from traintender.formats.logs.tensorboard.plans import Schedule, stated_in
from traintender.formats.logs.tensorboard.records import RecordReader
from traintender.formats.logs.tensorboard.steps import Row, Steps
from traintender.formats.logs.tensorboard.tags import (
    HUGGING_FACE,
    KERAS,
    LIGHTNING,
    MEGATRON,
    PLAIN,
    Meaning,
    Origin,
    Role,
    meaning_of,
)
from traintender.formats.secrets import hyperparameters_of

_CONFIGS = ("hparams.yaml", "config.yaml")  # Lightning's, and that of its command line
_SMALLEST_EPOCH = 1e-9


class _Parser(LogParser):
    """Reads an event file's records, and sorts their scalars into steps, validations and marks."""

    origin: Origin = Origin()
    records: RecordReader = Field(default_factory=RecordReader)
    steps: Steps = Field(default_factory=Steps)
    schedule: Schedule = Field(default_factory=Schedule)
    is_training: bool = False  # a Trainer wrote its arguments, so the file is not that of an evaluation alone
    ended_at: int | None = None  # the step at which a Trainer returned
    runtime: float | None = None
    has_tested: bool = False

    def parse(self, data: bytes) -> Parsed:
        payloads, used = self.records.read(data)
        done: list[Row | LogEntry] = []
        steps, training = self.steps, Role.TRAINING
        has_scalars = not HPARAMS_FOLDER.fullmatch(self.origin.folder)  # those of `add_hparams` are at no step
        meanings: dict[bytes, Meaning] = {}
        for time, step, tag, value in logged_in(payloads):
            if not isinstance(value, float):
                self._read_statement(tag, value, done)
                meanings.clear()
            elif has_scalars and 0 <= step < LARGEST_POSITION and 0 <= time < LATEST_TIME:
                meaning = meanings.get(tag) or self._learn(tag, meanings)
                if meaning.role is training:
                    steps.add_training(step, time, meaning.name, meaning.series, value, done)
                else:
                    self._read_other_scalar(step, time, meaning, value, done)
        return Parsed(list(steps.entries(done)), used)

    def finish(self, rest: bytes) -> list[LogEntry]:
        """Give what was held back. A record that is not whole is still being written, or was when the trainer died."""
        if self.records.damage and not self.records.sound:
            raise BadInputError("not a TensorBoard event file: none of its records has the right checksum")
        done: list[Row | LogEntry] = []
        self.steps.end(done)
        return [*self.steps.entries(done), *self._how_it_counts(), *self._how_it_stands()]

    def _learn(self, tag: bytes, meanings: dict[bytes, Meaning]) -> Meaning:
        meaning = meaning_of(tag, self.steps.writer, self.origin)
        # Keras's steps are epochs, so it is too late to find that out once a step has been read.
        if meaning.writer and not (meaning.writer is KERAS and (self.steps.step is not None or self.steps.validation)):
            self.steps.writer_name = meaning.writer.name
            meanings.clear()
        meanings[tag] = meaning
        return meaning

    def _read_other_scalar(
        self, step: int, time: float, meaning: Meaning, value: float, done: list[Row | LogEntry]
    ) -> None:
        steps = self.steps
        if meaning.role is Role.VALIDATION:
            steps.add_validation(step, meaning.name, value, done)
            if steps.writer is LIGHTNING and meaning.name.startswith("test") and step > 0 and steps.step is None:
                self.has_tested = True
        elif meaning.role is not Role.IGNORED and self.is_training:
            if steps.step is None or step > steps.step:  # a Trainer evaluates and returns at steps that have no loss
                steps.begin(step, time, done)
            if meaning.role is Role.CLOSING:
                self.ended_at = step
            elif meaning.role is Role.RUNTIME and 0 < value < math.inf:
                self.runtime = value
            elif meaning.role is Role.EPOCH and step and _SMALLEST_EPOCH < value < math.inf:
                self.schedule.epoch_at = (step, value)

    def _read_statement(self, tag: bytes, value: str | dict[str, object], done: list[Row | LogEntry]) -> None:
        """Take in stated settings. Texts after the first step are samples of what a model wrote, and no settings."""
        if isinstance(value, str):
            value = stated_in(tag.decode(errors="replace"), value) if self.steps.first_step is None else {}
        if tag == b"args/text_summary" and {"per_device_train_batch_size", "output_dir"} <= value.keys():
            self.steps.writer_name, self.is_training = HUGGING_FACE.name, True
        elif tag == b"tensor_model_parallel_size/text_summary" and self.steps.writer is PLAIN:
            self.steps.writer_name = MEGATRON.name
        if stated := hyperparameters_of(value):
            self.schedule.add(stated)
            done.append(Stated(stated))

    def _how_it_counts(self) -> Iterator[LogEntry]:
        writer = self.steps.writer
        if writer is not PLAIN:
            yield Dialect(writer.name)
        yield from (SeriesSource(series, tag) for series, tag in self.steps.sources.items())
        if writer is KERAS:
            yield CountsEpochs(logs_whole_epochs=True)
        elif writer is LIGHTNING or (writer is PLAIN and self.steps.first_step == 0):
            yield CountsFromZero()

    def _how_it_stands(self) -> Iterator[LogEntry]:
        step = self.steps.step
        has_ended = step is not None and step == self.ended_at
        if self.steps.writer is not KERAS and (plan := self.schedule.plan(step or 0, has_ended=has_ended)):
            yield Planned(plan)
        if count := self.schedule.count("world_size"):
            yield Accelerators(count)
        if has_ended and self.runtime:
            yield Runtime(self.runtime)
        if has_ended or (self.has_tested and step is None):  # Lightning tests once `fit` has returned
            yield Ended()
        if damage := self.records.damage:
            yield damage


class TensorBoardLog(RecognisedLogFormat):
    """An event file. Each process that logs writes one of its own."""

    name = "tensorboard"
    file_name = "events.out.tfevents.*"
    name_pattern = r".*tfevents.*"
    parser = _Parser
    config_files = tuple(map(re.escape, _CONFIGS))
    has_utc_times = True

    def recognise(self, path: str, head: bytes, settings: LogSettings | None) -> str | None:
        records = RecordReader()
        payloads, used = records.read(head)
        if not payloads or (records.damaged and path.endswith((".gz", ".tar", ".zip"))):
            return None
        tags = {tag.decode(errors="replace") for _, _, tag, value in logged_in(payloads) if isinstance(value, float)}
        is_blank = records.sound < 2 and len(head) < self.head_size
        return work_dir_of(path, head[:used], tags, is_blank=is_blank)

    def new_parser(self, path: str, settings: LogSettings | None) -> LogParser:
        origin = origin_of(path, settings.loss if settings else None)
        writer = LIGHTNING if LIGHTNING_VERSION.fullmatch(origin.folder) else PLAIN
        return _Parser(origin=origin, steps=Steps(writer_name=writer.name))

    def began_at(self, path: str) -> datetime | None:
        found = re.search(r"tfevents\.(\d{10})\b[^/]*\Z", path)
        return datetime.fromtimestamp(int(found[1]), UTC) if found else None

    def dumped_configs(self, work_dir: WorkDir, path: str) -> list[InputFile]:
        return [work_dir.files[name] for name in _CONFIGS if name in work_dir.files]

    def plan_in_config(self, config: InputFile) -> Plan | None:
        return plan_in_yaml(config)

    def hyperparameters_in(self, config: InputFile) -> Hyperparameters:
        return hyperparameters_in_yaml(config)

    def has_ended_by_files(self, work_dir: WorkDir, path: str, log: LogOutline) -> bool:
        return log.is_validated and has_stopped_early(work_dir, log.validated_steps)
