"""Drafts the `log` setting for a file that no format reads, and tries it on the file's start."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from traintender.core.errors import BadInputError
from traintender.domain.log_entries import LOSS, Points
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs.base import LogParser
from traintender.formats.logs.columns import choose_loss, choose_series, is_validation, words_of
from traintender.formats.logs.console import ConsoleLog
from traintender.formats.logs.tables.cells import DELIMITERS, cells_of, object_in
from traintender.formats.logs.tables.log_format import TableLog
from traintender.formats.logs.tables.presets import choose_preset

_FEWEST_STEPS = 3
_LONGEST_LINE = 4000
_GAP = r"['\"]?[ \t:=#\[]{1,20}"
_STEP = re.compile(rf"\b(global_step|step|iteration|iter|it|s|epoch)({_GAP})\d+(/\d+)?", re.I)
# llm.c calls its training loss `trl`. The word before a name may show that it is a validation's.
_LOSS = re.compile(
    rf"(?:\b([a-z]+) )?(?<![\w/])([\w/]{{0,40}}loss[\w/]{{0,40}}|trl)({_GAP})(?:[-+]?\.?\d|-?nan|-?inf)", re.I
)


class Draft(NamedTuple):
    """A setting that reads a file."""

    settings: LogSettings
    is_sure: bool  # if not, the file may as well be a table of eval results


def draft_settings(name: str, head: bytes) -> Draft | None:
    """The setting with which the file of this name and start gives a loss along rising steps, if one is found."""
    file = re.sub(r"[*?\[]", r"[\g<0>]", name)
    for step, loss, columns in _table_columns(name, head):
        settings = LogSettings(file=file, step=step, loss=loss)
        if _follows_a_loss(TableLog().new_parser(name, settings), head):
            return Draft(settings, "train" in words_of(loss) or len(choose_series(columns)) > 1)
    for pattern in _patterns(head):
        # A job's log is often named after the job, so the next one would not fit this one's name.
        settings = LogSettings(file=None if re.fullmatch(ConsoleLog.name_pattern, name) else file, pattern=(pattern,))
        if _follows_a_loss(ConsoleLog().new_parser(name, settings), head):
            return Draft(settings, is_sure=True)
    return None


def _table_columns(name: str, head: bytes) -> Iterator[tuple[str, str, list[str]]]:
    """The step's and the loss's column, and all the columns, of each line that may be a header."""
    for line in head.removeprefix(codecs.BOM_UTF8).splitlines()[:5]:
        row = object_in(line)
        for columns in [list(row)] if row else (cells_of(line, one) for one in DELIMITERS):
            if (loss := choose_loss(columns)) and (chosen := choose_preset(name, columns, None)):
                yield chosen[1], loss, columns


def _patterns(head: bytes) -> list[str]:
    """A pattern for each of the commonest kinds of line that have a step and a training loss."""
    kinds, validations = Counter[tuple[str, str, bool]](), set()
    for line in (one[:_LONGEST_LINE] for one in head.decode(errors="replace").splitlines()):
        if not re.search("loss|trl", line, re.I) or not (steps := list(_STEP.finditer(line))):
            continue
        losses = {}
        for found in _LOSS.finditer(line):
            if is_validation(found[1] or ""):
                validations.add(found[1])
            else:
                losses[found[2]] = found
        if loss := losses.get(choose_loss(losses) or "trl"):
            step = next((one for one in steps if one[1].lower() != "epoch"), steps[0])
            of_step = rf"\b{step[1]}{_any_padding(step[2])}(?P<step>\d+)" + (r"/(?P<planned>\d+)" if step[3] else "")
            kinds[of_step, rf"\b{loss[2]}{_any_padding(loss[3])}(?P<loss>[-+.\w]+)", step.start() < loss.start(2)] += 1
    not_after = "".join(f"(?<!{word} )" for word in sorted(validations))
    return [
        f"{step}.*?{not_after}{loss}" if is_step_first else f"{not_after}{loss}.*?{step}"
        for (step, loss, is_step_first), _ in kinds.most_common(3)
    ]


def _any_padding(gap: str) -> str:
    """A pattern for what stands between a name and its number, whose padding changes as the number grows."""
    marks = re.sub(r"[ \t]", "", gap).replace("[", r"\[")
    return rf"{' *' if marks and gap[0] == ' ' else ''}{marks}\s*"


def _follows_a_loss(parser: LogParser, head: bytes) -> bool:
    try:
        entries = parser.parse(head).entries + parser.finish(b"")
    except BadInputError:
        return False
    positions = [
        (epoch, step)
        for points in entries
        if isinstance(points, Points)
        for epoch, step, loss in zip(points.epochs, points.steps, points.values.get(LOSS, ()), strict=False)
        if loss is not None
    ]
    rises = sum(before < after for before, after in pairwise(positions))
    return rises >= max(_FEWEST_STEPS - 1, 0.9 * (len(positions) - 2))


def gives_steps(name: str, head: bytes) -> bool:
    """Whether the start of a console log tells of a step without any setting."""
    parser = ConsoleLog().new_parser(name, None)
    try:
        return any(isinstance(entry, Points) for entry in parser.parse(head).entries + parser.finish(b""))
    except BadInputError:
        return False
