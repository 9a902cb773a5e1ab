import shutil
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.alerts.trainings import LOG, finish, hang
from tests.workshop import later
from traintender.core.changes import RunState, describe_change, record_changes
from traintender.core.events import read_events
from traintender.core.findings import EngineFinding, FindingDraft
from traintender.core.storage.folder import Folder

START = datetime(2024, 5, 17, 23, tzinfo=UTC)


def at(minutes):
    return START + timedelta(minutes=minutes)


def fault(run, minutes=0, severity="warning"):
    return FindingDraft(EngineFinding.JOB_FAULT, "no disk", milder=severity).about("toys", "lm", run, at(minutes))


class KilledError(Exception):
    pass


@dataclass(frozen=True)
class Dying(Folder):
    """A folder whose writer dies after so many writes."""

    writes_left: list = field(compare=False, default_factory=list)

    def write(self, path, data, *, if_absent=False):
        if not self.writes_left:
            raise KilledError
        self.writes_left.pop()
        return super().write(path, data, if_absent=if_absent)


def test_a_finding_opens_worsens_eases_and_resolves_with_how_long_it_was_open(tmp_path):
    output = Folder(tmp_path)
    for minutes, severity in ((1, "warning"), (2, "warning"), (30, "critical"), (90, "info"), (125, None), (126, None)):
        record_changes(output, "toys", at(minutes), [fault("a", 0, severity)] if severity else [])
    record_changes(output, "toys", at(200), [fault("a", 0)])
    assert [(event.at, describe_change(event)) for event in read_events(output)] == [
        (at(0), "opened"),
        (at(30), "worsened from warning to critical after 30 min"),
        (at(90), "eased from critical to info after 1 h 30 min"),
        (at(125), "resolved after 2 h 5 min"),
        (at(200), "opened"),
    ]


@pytest.mark.slow
@settings(max_examples=30)
@given(st.lists(st.tuples(st.sets(st.sampled_from("abc")), st.integers(0, 5), st.booleans()), max_size=5))
def test_each_change_appears_once_wherever_writers_are_killed(tmp_path_factory, passes):
    root, expected, before = tmp_path_factory.mktemp("out"), [], set()
    for number, (runs, writes, loses_memory) in enumerate(passes):
        findings = [fault(run, 60 * number) for run in runs]
        try:
            record_changes(Dying(root, [None] * writes), "toys", at(60 * number), findings)
        except KilledError:
            record_changes(Folder(root), "toys", at(60 * number + 1), findings)
        if loses_memory:
            shutil.rmtree(root / "history/known", ignore_errors=True)
        expected += [(number, run, "finding_opened" if run in runs else "finding_resolved") for run in runs ^ before]
        before = runs
    for run in (None, *"abc"):
        events = read_events(Folder(root), run=run)
        found = [((event.at - START) // timedelta(hours=1), event.run, event.type) for event in events]
        assert sorted(found) == sorted(one for one in expected if run in (None, one[1]))


def test_racing_and_late_observers_add_nothing(tmp_path):
    output, state = Folder(tmp_path), RunState("lm", "a", "running", "running at step 5")
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda n: record_changes(output, "toys", at(10 + n), [fault("a", n)], [state]), range(6)))
    record_changes(output, "toys", at(5), [])
    assert sorted(event.type for event in read_events(output)) == ["finding_opened", "run_state_changed"]


@pytest.mark.slow
def test_a_review_records_states_and_resolves_nothing_while_the_job_fails(shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    hang(shop, "seg/fcn")
    shop.run("trainings", later(minutes=1))
    shop.run("trainings", later(minutes=60))
    shop.put(f"seg/fcn/{LOG}", "{\n{\n")
    shop.run("trainings", later(minutes=61))
    finish(shop, "seg/fcn")
    shop.run("trainings", later(minutes=90))
    events = read_events(shop.fleet.output, run="fcn")
    assert [event.message for event in events if event.type == "run_state_changed"] == [
        "running at iteration 50 of 200 (first seen)",
        "stalled at iteration 50 of 200 (was running)",
        "finished at iteration 200 of 200 (was stalled)",
    ]
    assert [describe_change(event) for event in events if event.details.get("kind") == "stalled"] == [
        "opened",
        "resolved after 30 min",
    ]


def test_a_history_that_cannot_be_written_hides_no_finding_and_catches_up(shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    hang(shop, "seg/fcn")
    shop.put("out/history", "")
    shop.run("trainings", later(minutes=60))
    assert shop.kinds == ["review_fault", "stalled"]
    (shop.root / "out/history").unlink()
    shop.run("trainings", later(minutes=61))
    assert (shop.kinds, len(read_events(shop.fleet.output))) == (["stalled"], 2)
