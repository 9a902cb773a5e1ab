from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.alerts.trainings import configure, finish, hang, tell
from tests.alerts.webhook import TOKEN
from tests.workshop import later
from traintender.alerts.sender import send, work_due
from traintender.alerts.time_of_day import TimeOfDay
from traintender.core.changes import RunState, record_changes
from traintender.core.summaries import JobSummary, PipelineSummary, write_summary


def summaries(hook):
    return [message for message in hook.received if message["title"].startswith("[daily]")]


def in_minutes(minutes):
    return f"{later(minutes=minutes).astimezone(ZoneInfo('Asia/Kathmandu')):%H:%M} Asia/Kathmandu"


@given(
    st.sampled_from(["Europe/Berlin", "America/New_York", "Australia/Lord_Howe", "Pacific/Kiritimati"]),
    st.sampled_from(["00:00", "2:30", "01:45", "08:00", "23:59"]),
    st.sampled_from([(3, 8), (3, 29), (4, 4), (10, 3), (10, 25), (11, 1)]),
)
def test_each_local_day_has_one_summary_also_when_the_clocks_change(zone, clock, day):
    time, start = TimeOfDay.parse(f"{clock} {zone}"), datetime(2026, *day, tzinfo=UTC) - timedelta(days=2)
    moments = sorted({time.last_before(start + timedelta(hours=hours)) for hours in range(96)})
    assert {(time.local(b).date() - time.local(a).date()).days for a, b in pairwise(moments)} == {1}
    assert sum(time.local(moment).time() != time.clock for moment in moments) <= 1


@pytest.mark.slow
def test_a_summary_comes_once_at_its_time_is_retried_and_leaves_out_old_runs(shop, hook):
    hang(shop, "seg/hung", "seg/done")
    configure(shop, {"team": {"url": hook.url(), "daily_summary": in_minutes(120)}})
    tell(shop, 1)
    finish(shop, "seg/done")
    finish(shop, "seg/ended-before-the-start")
    tell(shop, 60)
    assert (summaries(hook), work_due(shop.fleet.status(later(minutes=118)))) == ([], None)
    assert work_due(shop.fleet.status(later(minutes=121)))
    hook.broken.add(TOKEN)
    assert [list(tell(shop, minutes)) for minutes in (121, 122)] == [["team"], ["team"]]
    assert shop.fleet.status(later()).routes["team"].failure.count == 2
    hook.broken.clear()
    for minutes in (125, 126, 600):
        assert tell(shop, minutes) == {}
    (first,) = summaries(hook)
    assert "Finished:\n- seg/done: finished at iteration 200 of 200 (was running)\nStill open:" in first["message"]
    assert "[critical] Stalled: trainings/seg/hung, for 1 h 5 min" in first["message"]
    assert first["title"] == "[daily] 1 finished, 1 still open"
    tell(shop, 24 * 60 + 121)
    assert summaries(hook)[1]["title"] == "[daily] 1 still open"


def test_a_summary_tells_crashes_models_and_the_hours_lost_since_the_last_in_its_routes_runs(shop, hook):
    def job(run, **facts):
        keys = {"outcome": "done", "headline": "", "pass_id": "", "done_at": later()}
        return JobSummary(source="seg", run=run, folder=f"seg/{run}", facts=facts, **keys)

    def review(minutes, state, models, **lost):
        now = later(minutes=minutes)
        trainings = [job(run, state=state, goodput={"lost_accelerator_hours": hours}) for run, hours in lost.items()]
        published = [job(run, model_path=run, published_at=later().isoformat()) for run in models]
        for pipeline, jobs in (("trainings", trainings), ("publish", published)):
            write_summary(output, PipelineSummary(pipeline=pipeline, reviewed_at=now, jobs=jobs, findings=[]))
        states = [RunState("seg", run, state, f"{state}: out of memory") for run in lost]
        record_changes(output, "trainings", now, [], states)
        send(shop.fleet.status(now), output)

    route = {"url": hook.url(), "daily_summary": in_minutes(120), "runs": ["a*"]}
    shop.configure(trainings={"seg": {"path": "seg", "publish_to": "models"}}, alerts={"routes": {"team": route}})
    output = shop.fleet.output
    review(1, "running", ["a2"], a1=100, b=7)
    review(130, "crashed", ["a1", "a2", "b"], a1=112.5, a2=4, b=70)
    (message,) = hook.received
    assert message["title"] == "[daily] 2 crashed, 1 published"
    assert message["message"].partition(". ")[2].splitlines() == [
        "Accelerator-hours lost: 16.5.",
        "Crashed:",
        "- seg/a1: crashed: out of memory (was running)",
        "- seg/a2: crashed: out of memory (first seen)",
        "Published:",
        "- seg/a1: a1",
    ]
