"""The option `[traintender] keep_history`."""

from contextlib import suppress
from datetime import timedelta

from traintender.core.errors import UsageError
from traintender.core.settings import parse_duration

KEEP_HISTORY_VARIABLE = "AIRFLOW__TRAINTENDER__KEEP_HISTORY"
# With less, the row of a living component could go between two of its heartbeats.
_SHORTEST = timedelta(hours=1)


def parse_retention(given: str) -> timedelta | None:
    """How long history is kept, or None for `forever`. Raises UsageError for a value that is neither."""
    if given == "forever":
        return None
    with suppress(ValueError):
        if (span := parse_duration(given)) >= _SHORTEST:
            return span
    raise UsageError(
        f"`[traintender] keep_history` ({KEEP_HISTORY_VARIABLE}) is `{given}`; "
        "expected 1h or more, such as 30d or 12w, or `forever`"
    )
