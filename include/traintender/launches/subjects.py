"""What launching needs to know of the things that it launches a command for."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import datetime

from traintender.domain.reports.launches import CommandLaunch, LaunchSubject

# A subject, and why it is not to be launched if it is not.
Noticed = tuple[LaunchSubject, str | None]


class Subjects(ABC):
    """A run's checkpoints or a study's configs, as one pass sees them."""

    look_again_at: datetime | None = None  # when something that `new` has held back will have settled

    @abstractmethod
    def new(self, known: Sequence[CommandLaunch], *, at_first_sight: bool) -> list[Noticed]:
        """The subjects that have no launch yet, in the order in which they are to be launched."""

    @abstractmethod
    def refreshed(self, launch: CommandLaunch) -> CommandLaunch:
        """A launch, with what has become of its subject."""

    @abstractmethod
    def is_ready(self, launch: CommandLaunch) -> bool:
        """Whether a launch's subject is there at this very moment, whole and as it was noticed."""

    @abstractmethod
    def values(self, launch: CommandLaunch) -> dict[str, str]:
        """What each placeholder stands for. One that is not known is left out."""

    @abstractmethod
    def has_result(self, launch: CommandLaunch) -> bool:
        """Whether the result that a launch waits for has come."""

    def earlier_result(self, launch: CommandLaunch) -> float | None:
        """The time of a result that is there before the launch, and must not be taken for its own."""
        return None
