"""The CPU time of recording changes, and of reading a day and a run, as the history grows."""

import tempfile
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from traintender.core.changes import RunState, record_changes
from traintender.core.events import Event, read_events, record_event
from traintender.core.storage.folder import Folder

START = datetime(2020, 1, 1, tzinfo=UTC)
DAY = timedelta(days=1)
RUNS = 1000
PASSES_A_DAY = 5  # with a change, on the days that are not read


def cpu_ms(call: Callable[[], object]) -> str:
    started = time.process_time()
    call()
    return f"{1000 * (time.process_time() - started):,.0f} ms"


def record_day(output: Folder, day: int, events: int) -> None:
    for number in range(events):
        at = START + day * DAY + timedelta(minutes=number)
        event = Event(at=at, type="thing_happened", source="lm", run=f"run{day}", message="it happened")
        record_event(output, event, f"{day}/{number}")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        output, recorded = Folder(Path(folder)), 0
        for days in (7, 1095):
            for day in range(recorded, days):
                record_day(output, day, PASSES_A_DAY)
            record_day(output, days, 200)
            recorded, since = days + 1, START + days * DAY
            day_time = cpu_ms(partial(read_events, output, since, since + DAY))
            run_time = cpu_ms(partial(read_events, output, run=f"run{days}"))
            print(f"After {days:,} days, 200 events: {day_time} by day, {run_time} by run")
        states = [RunState("lm", f"model{run}", "running", "running") for run in range(RUNS)]
        for case in ("seen for the first time", "without a change"):
            took = cpu_ms(partial(record_changes, output, "trainings", datetime.now(UTC), [], states))
            print(f"A review of {RUNS:,} runs {case}: {took}")


if __name__ == "__main__":
    main()
