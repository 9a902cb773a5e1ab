"""A time of day in a zone, as a route's `daily_summary` gives it."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError, available_timezones

from traintender.core.errors import suggest

PATTERN = r"^([01]?\d|2[0-3]):([0-5]\d)(?: +(\S+))?$"


@dataclass(frozen=True)
class TimeOfDay:
    """A time by a local clock, which follows daylight saving time."""

    clock: time
    zone: ZoneInfo | None  # None: the machine's own

    @classmethod
    def parse(cls, given: object) -> "TimeOfDay":
        """Read `08:00` or `08:00 Europe/Berlin`. Raises ValueError for anything else."""
        found = re.match(PATTERN, str(given).strip())
        if found is None:
            raise ValueError("expected a time of day and its zone, such as `08:00 Europe/Berlin`")
        try:
            return cls(time(int(found[1]), int(found[2])), ZoneInfo(found[3]) if found[3] else None)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f"no time zone is named `{found[3]}`; {suggest(found[3], available_timezones())}"
            ) from None

    def local(self, moment: datetime) -> datetime:
        return moment.astimezone(self.zone)

    def last_before(self, now: datetime) -> datetime:
        """The latest moment at which it was this time, up to `now`. Each day has one, also when the clocks change."""
        today = self.local(now).date()
        days = (today - timedelta(days=back) for back in range(3))
        moments = (datetime.combine(day, self.clock, self.zone).astimezone(UTC) for day in days)
        return next(moment for moment in moments if moment <= now)
