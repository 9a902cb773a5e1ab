"""What the pipeline `launches` says of a run or a study: the launches of the user's command.

They are not the `launches` of a training's report, which are the starts of its trainer.
"""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from pydantic import Field

from traintender.core.documents import Record
from traintender.core.processes import Process
from traintender.domain.reports.base import Report
from traintender.domain.runs import Unit

LaunchState = Literal[
    "skipped",  # it is not to be launched, and `note` says why
    "due",  # it waits for its turn
    "running",  # it is claimed, and its command may have started
    "waiting",  # the command succeeded, and no result has come yet
    "done",
    "failed",
    "unknown",  # it was claimed, and nothing recorded the command's end
    "overdue",  # no result came in time
    "missed",  # its checkpoint was gone before its turn came
    "superseded",  # while it was due or waiting, its checkpoint was written again, or a person asked again
]
TROUBLED: tuple[LaunchState, ...] = ("failed", "unknown", "overdue")


class LaunchSubject(Record):
    """What a command is launched for: one writing of a checkpoint, or a mixture config."""

    name: str  # a checkpoint's, as in its run's inventory, or a config's, such as `n17`
    unit: Unit | None = None
    step: int | None = None  # in `unit`; None for a config, and where a checkpoint's name does not say
    round: int | None = None  # of a config
    saved_at: datetime | None = None
    # The versions of a checkpoint's largest files, by their paths in the work directory. They tell a later writing.
    versions: dict[str, str] = Field(default_factory=dict)


class CommandLaunch(LaunchSubject):
    """One launch of `on_checkpoint` or `on_config`, from the sight of its subject to its result."""

    number: int  # from 1, among the launches of its run or study
    state: LaunchState
    note: str = ""  # why it is in that state, in words
    noticed_at: datetime
    asked_by: str | None = None  # the person who asked for it again
    command: list[str] = Field(default_factory=list)  # as it was started, but with secrets masked
    started_at: datetime | None = None
    process: Process | None = None  # that claimed it
    ends_by: datetime | None = None  # when the command's timeout has surely passed
    ended_at: datetime | None = None
    exit_status: int | None = None  # negative for a signal
    output: str = ""  # the end of what the command printed, masked
    results_by: datetime | None = None
    earlier_result: float | None = None  # the time of the result that its step had when it was claimed
    gone_at: datetime | None = None  # when its checkpoint was found to be rotated away

    @property
    def may_ask_again(self) -> bool:
        """Whether `ask_again` takes it, provided that it is the latest launch of its name."""
        return self.state not in ("due", "running", "missed", "superseded") and self.gone_at is None

    def is_under_way(self, now: datetime) -> bool:
        """Whether it was started and may still bring a result in time. One of unknown outcome may."""
        in_time = self.results_by is not None and now < self.results_by
        return self.state in ("running", "waiting", "unknown") and in_time


class CommandLaunchesReport(Report):
    """The `report.json` of a run's or a study's launches. docs/launches.md explains each key."""

    pipeline = "launches"

    commands: list[CommandLaunch]  # oldest first
    # How many entries of the journal it sums up, and a digest of their versions.
    journal_entries: int
    journal_digest: str


def latest_by_name(launches: Iterable[CommandLaunch]) -> dict[str, CommandLaunch]:
    """The launch that counts for each checkpoint or config. The others are history."""
    return {launch.name: launch for launch in launches}
