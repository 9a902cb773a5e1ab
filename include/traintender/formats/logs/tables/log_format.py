"""The format of logs that are tables, and the configs that lie beside them."""

import posixpath
import re

from traintender.core.locations import InputFile
from traintender.domain.runs import Hyperparameters, Plan, WorkDir
from traintender.domain.training_settings import LogSettings
from traintender.formats.checkpoints.lightning_stops import has_stopped_early
from traintender.formats.configs.yaml_config import hyperparameters_in_yaml
from traintender.formats.configs.yaml_plans import plan_in_yaml
from traintender.formats.logs.base import LogOutline, RecognisedLogFormat
from traintender.formats.logs.tables.parser import TableParser
from traintender.formats.logs.tables.presets import PRESETS
from traintender.formats.logs.tables.rows import MOST_TITLE_LINES

_CONFIGS = ("args.yaml", "opt.yaml", "hparams.yaml", "config.yaml")
_CLOSING_CHART = "results.png"
_COPY_SECONDS = 60


class TableLog(RecognisedLogFormat):
    """CSV or JSON lines with a row for each logged step or epoch."""

    name = "table"
    file_name = "metrics.csv"
    name_pattern = "|".join(preset.file_name for preset in PRESETS)
    parser = TableParser
    config_files = (r"[^/]*args[^/]*\.yaml", *map(re.escape, _CONFIGS))
    ending_files = (re.escape(_CLOSING_CHART),)

    def recognise(self, path: str, head: bytes, settings: LogSettings | None) -> str | None:
        if settings and settings.file:
            if settings.pattern or "tfevents" in posixpath.basename(path):
                return None
            return "/".join(path.split("/")[: -1 - settings.file.count("/")])
        parser = self.new_parser(path, None)
        for line in head.splitlines()[:MOST_TITLE_LINES]:
            parser.read_lines([line])
            if parser.preset_name:
                return posixpath.dirname(path)
        return None

    def new_parser(self, path: str, settings: LogSettings | None) -> TableParser:
        if settings is None or settings.pattern:
            return TableParser(path=path)
        return TableParser(
            path=path, is_named=bool(settings.file), step_setting=settings.step, loss_setting=settings.loss
        )

    def dumped_configs(self, work_dir: WorkDir, path: str) -> list[InputFile]:
        """The YAML files beside a table. A renamed `summary_a.csv` goes with `args_a.yaml`."""
        renamed = re.sub(r"(summary|results)(.*)\.csv$", r"args\2.yaml", posixpath.basename(path))
        names = dict.fromkeys([renamed, *_CONFIGS])
        return [work_dir.files[name] for name in names if name.endswith(".yaml") and name in work_dir.files]

    def has_ended_by_files(self, work_dir: WorkDir, path: str, log: LogOutline) -> bool:
        """Whether the trainer has left a sign of its end beside the table.

        Lightning's checkpoint shows an early stop. Ultralytics, which alone names a best step, ends with a chart.
        """
        if log.is_validated and has_stopped_early(work_dir, log.validated_steps):
            return True
        chart = work_dir.files.get(_CLOSING_CHART) if log.best_step is not None else None
        return chart is not None and chart.entry.modified > work_dir.files[path].entry.modified - _COPY_SECONDS

    def plan_in_config(self, config: InputFile) -> Plan | None:
        return plan_in_yaml(config)

    def hyperparameters_in(self, config: InputFile) -> Hyperparameters:
        return hyperparameters_in_yaml(config)
