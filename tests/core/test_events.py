import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta, timezone

import pytest

from traintender.core.events import Event, read_events, record_event, record_events
from traintender.core.storage.bucket import Bucket, default_client
from traintender.core.storage.folder import Folder

NOON = datetime(2024, 5, 17, 12, tzinfo=UTC)
DAY = timedelta(days=1)


def event(at=NOON, run="base", message="it happened"):
    return Event(at=at, type="thing_happened", pipeline="toys", source="lm", run=run, message=message)


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def output(request, tmp_path):
    if request.param == "folder":
        return Folder(tmp_path)
    bucket, _, prefix = request.getfixturevalue("s3").removeprefix("s3://").partition("/")
    client = default_client()
    return Bucket(bucket, f"{prefix}/", lambda: client)


def test_writers_that_race_or_repeat_on_other_days_leave_one_event(output):
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda days: record_event(output, event(NOON + days * DAY), "once"), range(6)))
    record_event(output, event(NOON - DAY), "once")
    (kept,) = read_events(output)
    assert kept.at >= NOON
    assert read_events(output, run="base") == [kept]


def test_a_repeat_completes_what_a_killed_writer_began(tmp_path):
    output = Folder(tmp_path)
    record_event(output, event(), "once")
    for copy in (*tmp_path.glob("history/days/*/*"), *tmp_path.glob("history/runs/*/*")):
        copy.rename(copy.with_name(".draft.tmp"))
    assert read_events(output) == []
    record_event(output, event(NOON + DAY, message="told otherwise"), "once")
    assert read_events(output) == read_events(output, run="base") == [event()]


def test_events_are_read_by_time_and_by_run(output):
    evening = datetime(2024, 5, 17, 23, tzinfo=timezone(timedelta(hours=-8)))  # on the 18th in UTC
    events = [event(NOON - 100 * DAY), event(NOON, "a/../b"), event(evening, None), event(NOON + 2 * DAY)]
    record_events(output, events[::-1], "all", NOON)
    assert read_events(output) == read_events(output, NOON - 100 * DAY) == events
    assert read_events(output, NOON, NOON + 2 * DAY) == events[1:3]
    assert read_events(output, NOON + DAY / 2, NOON + DAY) == [events[2]]
    assert read_events(output, NOON - 99 * DAY, NOON + DAY) == events[1:3]
    assert read_events(output, run="base") == [events[0], events[3]]
    assert read_events(output, NOON, run="base") == [events[3]]
    assert read_events(output, run="a/../b") == [events[1]]
    assert read_events(output, run="lm") == [events[2]]


@pytest.mark.slow
def test_a_day_costs_the_same_however_long_the_history(s3):
    bucket, _, prefix = s3.removeprefix("s3://").partition("/")
    client = default_client()
    output = Bucket(bucket, f"{prefix}/", lambda: client)
    record_events(output, [event(NOON - days * DAY) for days in range(60)], "years", NOON)
    asked = []
    client.meta.events.register("before-parameter-build.s3", lambda params, **_: asked.append(dict(params)))
    assert read_events(output, NOON - DAY / 2, NOON + DAY / 4) == [event()]
    assert len(asked) == 2
    assert all("/days/2024-05-17/" in params.get("Prefix", params.get("Key")) for params in asked)


@pytest.mark.parametrize(("content", "remedy"), [("{", "restore"), (json.dumps({"format_version": 9}), "upgrade")])
def test_an_unreadable_file_is_reported_beside_the_other_events(tmp_path, content, remedy):
    output = Folder(tmp_path)
    record_event(output, event(), "first")
    (damaged,) = tmp_path.glob("history/days/*/*")
    damaged.write_text(content)
    record_event(output, event(), "first")
    record_event(output, event(message="intact"), "second")
    intact, report = read_events(output, NOON, NOON + DAY)
    assert (intact.message, report.type) == ("intact", "record_unreadable")
    assert str(damaged) in report.message
    assert remedy in report.message
    assert damaged.read_text() == content
