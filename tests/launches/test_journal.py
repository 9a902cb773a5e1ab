from datetime import UTC, datetime

import pytest

from traintender.core.errors import UnavailableError, UsageError
from traintender.core.events import read_events
from traintender.domain.launch_journal import LaunchJournal, ask_again, launches_folder, read_command_launches
from traintender.domain.reports.launches import CommandLaunch

NOW = datetime(2031, 5, 17, tzinfo=UTC)


def adding(name, state="failed"):
    return lambda known: [CommandLaunch(name=name, number=len(known) + 1, state=state, noticed_at=NOW)]


@pytest.fixture(params=["folder", pytest.param("s3", marks=pytest.mark.slow)])
def output(request, shop):
    return shop.store("out" if request.param == "folder" else request.getfixturevalue("s3"))


def test_a_writer_that_comes_second_decides_again(output):
    one, other = LaunchJournal(output, "llm", "a"), LaunchJournal(output, "llm", "a")
    one.update(adding("first"))
    other.update(adding("second"))
    assert [(x.number, x.name) for x in read_command_launches(output, "llm", "a")] == [(1, "first"), (2, "second")]
    assert read_command_launches(output, "llm", "a/b") == []


def test_a_request_that_is_sent_twice_counts_once(output):
    LaunchJournal(output, "llm", "a").update(adding("checkpoint-1"))
    new = ask_again(output, "llm", "a", 1, "owner", NOW)
    assert (new.number, new.name, new.state, new.asked_by) == (2, "checkpoint-1", "due", "owner")
    for number, message in ((1, "has a later launch"), (2, "is due already"), (0, "no launch 0"), (3, "no launch 3")):
        with pytest.raises(UsageError, match=message):
            ask_again(output, "llm", "a", number, "owner", NOW)
    assert [event.type for event in read_events(output, run="a")] == ["launch_asked"]


@pytest.mark.parametrize(
    ("number", "content", "message"),
    [
        (1, b"{", "000001.json is damaged"),
        (1, b'{"format_version": 2}', "upgrade traintender"),
        (1, b'{"format_version": 1, "commands": []}', "000002.json does not follow"),
        (1, None, "000001.json is missing"),
        (2, None, "000002.json is missing"),
    ],
)
def test_an_entry_that_cannot_be_read_is_never_passed_over(shop, number, content, message):
    output = shop.store("out")
    journal, folder = LaunchJournal(output, "llm", "a"), launches_folder(output, "llm", "a")
    journal.update(adding("first"))
    journal.update(adding("second"))
    folder.write("report.json", journal.report().encode())
    path = f".journal/00000{number}.json"
    folder.write(path, content) if content else folder.delete(path)
    with pytest.raises(UnavailableError, match=message):
        read_command_launches(output, "llm", "a")
