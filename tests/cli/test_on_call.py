"""The commands that serve on call without Airflow: `run --alerts`, `history`, `silence` and their kin."""

import json
import os
import subprocess
import sys
import time

import pytest
from typer.testing import CliRunner

from tests import samples
from tests.alerts.trainings import LOG, finish, hang
from tests.alerts.webhook import TOKEN, listening
from tests.workshop import later
from traintender.cli.app import app
from traintender.core.errors import UsageError

pytestmark = pytest.mark.slow


@pytest.fixture
def hook(shop, monkeypatch):
    """The route of a fleet whose one training, `fcn`, has been silent for an hour."""
    monkeypatch.chdir(shop.root)
    hang(shop, "seg/fcn")
    os.utime(shop.root / "seg/fcn" / LOG, (time.time() - 3600,) * 2)
    with listening() as server:
        routes = {"team": {"url": server.url()}, "spare": {"url": server.url("spare"), "pipelines": ["alerts"]}}
        shop.configure(trainings={"seg": {"path": "seg"}}, alerts={"routes": routes, "base_url": "http://airflow/"})
        yield server


def call(*arguments):
    return CliRunner().invoke(app, [*arguments, "--fleet", "fleet.yaml"], catch_exceptions=False)


def listed(*arguments):
    (entries,) = json.loads(call(*arguments, "--json").stdout).values()
    return entries


def test_run_says_that_it_sent_nothing_and_with_alerts_sends_at_once_and_once(shop, hook):
    assert "No alerts were sent; `--alerts` sends them." in call("run").stdout
    assert (hook.received, call("status").exit_code) == ([], 0)
    assert [call("status", "--fail-on", least).exit_code for least in ("critical", "info")] == [1, 1]
    assert "Alerts were sent to team." in call("run", "--alerts").stdout
    assert "No alerts were due" in call("run", "--alerts").stdout
    finish(shop, "seg/fcn")
    assert (call("run", "--alerts").exit_code, call("status", "--fail-on", "warning").exit_code) == (0, 0)
    assert hook.titles() == ["[critical] Stalled: trainings/seg/fcn", "[resolved] Stalled: trainings/seg/fcn"]
    opened, resolved = (event for event in listed("history") if event["type"].startswith("finding"))
    assert (opened["type"], resolved["type"], resolved["run"]) == ("finding_opened", "finding_resolved", "fcn")
    assert hook.received[0]["message"].endswith(f"airflow/plugin/traintender/traintender/finding?id={opened['id']}")
    assert listed("history", "--run", "fcn") == listed("history", "--run", "seg/fcn") == listed("history")
    assert listed("history", "--since", "2999-01-01") == listed("history", "--since", "0s", "--run", "fcn") == []
    assert "trainings/seg/fcn: [critical] Stalled resolved after " in call("history").stdout


def test_passes_that_overlap_send_and_record_once(hook):
    command = [sys.executable, "-c", "from traintender.cli.app import main; main()", "run", "--alerts"]
    passes = [subprocess.Popen([*command, "--fleet", "fleet.yaml"], stdout=subprocess.DEVNULL) for _ in range(2)]
    assert ([one.wait() for one in passes], hook.titles()) == ([0, 0], ["[critical] Stalled: trainings/seg/fcn"])
    assert sorted(event["type"] for event in listed("history")) == ["finding_opened", "run_state_changed"]


def test_a_failing_route_fails_the_pass_is_told_to_the_others_and_loses_nothing(hook):
    hook.broken.add(TOKEN)
    tested = call("test-routes")
    assert (tested.exit_code, tested.stdout.split()[:2], tested.stdout.split()[-2:]) == (
        1,
        ["failed", "team:"],
        ["sent", "spare"],
    )
    assert (call("run", "--alerts").exit_code, hook.titles("spare")[1:]) == (
        1,
        ["[critical] Route failing: alerts/team"],
    )
    hook.broken.clear()
    assert (call("run", "--alerts").exit_code, call("test-routes", "team").exit_code) == (0, 0)
    assert hook.titles() == ["[critical] Stalled: trainings/seg/fcn", "[test] traintender"]
    assert [event["type"] for event in listed("history") if event.get("kind") == "route_failing"] == [
        "finding_opened",
        "finding_resolved",
    ]


def test_an_output_out_of_reach_is_announced_once_and_is_in_the_history(shop, hook):
    shop.put("out", "")
    for _ in range(2):
        with pytest.raises(NotADirectoryError):
            call("run", "--alerts")
    (shop.root / "out").unlink()
    call("run", "--alerts")
    assert [title.split()[0] for title in hook.titles() if "Output" in title] == ["[critical]", "[resolved]"]
    assert [event.get("kind") for event in listed("history")].count("output_unreachable") == 2


@pytest.mark.parametrize("by", ["id", "--run=fcn", "--run=seg/fcn", "--run=f*", "--kind=stalled"])
def test_a_silence_holds_alerts_until_it_is_ended(hook, monkeypatch, by):
    monkeypatch.setenv("LOGNAME", "owner")
    call("run")
    (finding,) = json.loads(call("status", "--json").stdout)["findings"]
    by = finding["id"][:8] if by == "id" else by
    assert (
        "node swap (1 open finding; set by owner" in call("silence", by, "--for", "2h", "--reason", "node swap").stdout
    )
    call("run", "--alerts")
    assert (hook.received, [one["by"] for one in listed("silence")]) == ([], ["owner"])
    assert json.loads(call("status", "--json").stdout)["silenced"][finding["id"]]["reason"] == "node swap"
    assert call("status", "--fail-on", "info").exit_code == 0
    call("silence", by, "--end")
    assert call("status", "--fail-on", "critical").exit_code == 1
    call("run", "--alerts")
    assert (len(hook.received), listed("silence")) == (1, [])
    assert [event["type"] for event in listed("history")][-2:] == ["silence_set", "silence_ended"]


@pytest.mark.parametrize("name", ["fcn", "seg/fcn"])
def test_a_runs_silence_and_history_take_in_its_evals_of_another_name(shop, monkeypatch, name):
    monkeypatch.chdir(shop.root)
    shop.configure(trainings={"seg": {"path": "seg"}}, evals={"lm": {"path": "evals/{run}"}})
    hang(shop, "seg/fcn")
    checkpoint = {"config": {"model_args": f"pretrained={shop.root}/seg/fcn/checkpoint-1"}}
    for run, recorded in (("scores", checkpoint), ("other", {})):
        shop.put_all(f"evals/{run}", {"r_1.json": samples.results(0.5) | recorded, "r_2.json": "{"})
    for pipeline in ("evals", "trainings"):
        shop.run(pipeline)
    assert "(1 open finding;" in call("silence", "--run", name, "--for", "2h", "--reason", "known").stdout
    assert [one.run for one in shop.fleet.status(later()).unsilenced_findings] == ["other"]
    assert {event["run"] for event in listed("history", "--run", name)} == {"fcn", "scores"}


def test_a_wrong_call_is_refused_with_its_cause_and_stores_nothing(hook):
    call("run")
    why = "--for 2h --reason r"
    for line, message in {
        f"silence 0123x {why}": "no open or recent finding has the id `0123x`",
        f"silence --run fnc {why}": "did you mean `fcn`?",
        f"silence --kind stall {why}": "did you mean `stalled`?",
        f"silence --kind watcher_dead --run fcn {why}": "belongs to a run",
        f"silence {why}": "say which findings",
        "silence --run fcn --for 2h": "needs `--for` and `--reason`",
        "silence --run fcn --for 2 --reason r": "a number with a unit",
        "silence --run fcn --end": "no such silence is stored",
        "history --since yesterday": "expected a length such as 24h",
        "history --run fnc": "did you mean `fcn`?",
        "test-routes teem": "did you mean `team`?",
    }.items():
        with pytest.raises(UsageError, match=message):
            call(*line.split())
    assert (listed("silence"), hook.received) == ([], [])
