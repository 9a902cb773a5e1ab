"""Routes and silences that can never match."""

import json
import os

import pytest
from typer.testing import CliRunner

from tests.samples import finished_log, results
from tests.workshop import later
from traintender.alerts.sender import send
from traintender.cli.app import app

SILENCE = {"reason": "node swap", "until": "2999-01-01"}


def configure(shop, route=None, silences=(), **routes):
    routes["team"] = {"url": "json://127.0.0.1:1", **(route or {})}
    alerts = {"routes": routes, "silences": [SILENCE | silence for silence in silences], "gather": "0s"}
    shop.configure(trainings={"seg": {"path": "seg"}}, evals={"lm": {"path": "in"}}, alerts=alerts)


def findings(shop):
    return shop.fleet.status(later()).findings


def call(shop, *arguments):
    return CliRunner().invoke(app, [*arguments, "--fleet", str(shop.fleet_file)], catch_exceptions=False)


def test_a_misspelt_kind_is_a_warning_in_every_command_and_stops_no_work(shop):
    shop.put_all(".", {"seg/a/20240101_120000.log.json": finished_log(), "in/r_1.json": results(0.5)})
    configure(shop, {"kinds": ["stall"]})
    line = (
        "warning  alerts: alerts.routes.team.kinds: none is named `stall`, so it never matches; did you mean `stalled`?"
    )
    (planned,) = json.loads(call(shop, "plan", "--json").stdout)["findings"]
    assert not (shop.root / "out").exists()
    for command in ("plan", "run", "status"):
        ended = call(shop, command)
        assert ended.exit_code == 0
        assert line in ended.stdout.splitlines()
    assert json.loads(call(shop, "status", "--json").stdout)["findings"] == [planned]
    assert shop.states("trainings") == {"seg/a": "current"}


@pytest.mark.parametrize(
    ("route", "start", "end"),
    [
        ({"kinds": ["diverged", "Stalled"]}, "kinds: none is named `Stalled`", "did you mean `stalled`?"),
        ({"kinds": ["stall", "eval_drop"], "pipelines": ["trainings"]}, "kinds: none is named", "`stalled`?"),
        ({"kinds": ["stalled"], "pipelines": ["evals"]}, "kinds: nothing matches", "ruled out by `pipelines`"),
        ({"kinds": ["stalled"], "sources": ["lm"]}, "kinds: nothing matches", "ruled out by `sources`"),
        ({"kinds": ["job_failed"], "pipelines": ["fleet"]}, "kinds: nothing matches", "ruled out by `pipelines`"),
        ({"pipelines": ["evals"], "sources": ["seg"]}, "sources: nothing matches", "`seg` is no source of `evals`"),
        ({"kinds": ["damaged_log"]}, "severity: nothing matches", "set `severity: info`"),
        (
            {"kinds": ["slowdown", "eval_drop"], "pipelines": ["trainings"], "severity": "critical"},
            "severity: nothing matches, since `slowdown` is at worst `warning`",
            "set `severity: warning`",
        ),
    ],
)
def test_a_routes_mistake_is_named_with_its_key(shop, route, start, end):
    configure(shop, route)
    (finding,) = findings(shop)
    assert finding.message.startswith(f"alerts.routes.team.{start}")
    assert finding.message.endswith(end)


@pytest.mark.parametrize(
    ("key", "wrong", "right"),
    [("kinds", "stall", "stalled"), ("pipelines", "eval", "evals"), ("sources", "sge", "seg")],
)
def test_a_silences_unknown_name_is_a_finding_until_it_expires(shop, key, wrong, right):
    configure(shop, silences=[{"runs": ["a"]}, {key: [wrong]}])
    assert [one.message for one in findings(shop)] == [
        f"alerts.silences.1.{key}: none is named `{wrong}`, so it never matches; did you mean `{right}`?"
    ]
    configure(shop, silences=[{key: [wrong], "until": "2020-01-01"}])
    assert findings(shop) == []


@pytest.mark.parametrize(
    "selection",
    [
        {"kinds": ["stalled", "eval_drop"], "pipelines": ["trainings"]},
        {"kinds": ["stalled", "damaged_log"]},
        {"kinds": ["job_failed"], "pipelines": ["evals"], "sources": ["lm", "seg"]},
        {"kinds": ["dag_failed"], "pipelines": ["alerts"]},
        {"kinds": ["watcher_dead"], "pipelines": ["publish"]},
        {"kinds": ["fleet_invalid"], "pipelines": ["fleet"]},
        {"kinds": ["mixture_poor_fit"]},
        {"runs": ["not-yet-started"]},
    ],
)
def test_a_filter_that_can_match_is_no_finding(shop, selection):
    configure(shop, selection, [selection])
    assert findings(shop) == []


@pytest.mark.parametrize(
    ("silence", "severity", "end"),
    [
        ({"id": "3f9a"}, "warning", "copy all 20 characters from its message"),
        ({"runs": ["fcn"], "kinds": ["watcher_dead"]}, "warning", "no finding of `watcher_dead` belongs to a run"),
        ({"runs": ["seg/fcn"]}, "warning", "write `sources: [seg]` and `runs: [fcn]`"),
        ({"runs": ["f*", "fnc"]}, "info", "so it matches nothing yet; did you mean `fcn`?"),
    ],
)
def test_a_silence_that_fits_no_finding_or_run_is_reported(shop, silence, severity, end):
    shop.put("seg/fcn/20240101_120000.log.json", finished_log())
    configure(shop, silences=[silence])
    shop.run("trainings")
    (finding,) = findings(shop)
    assert (finding.severity, finding.message[-len(end) :]) == (severity, end)


def test_a_silence_may_name_a_route_as_its_source_and_has_no_severity(shop):
    configure(shop, silences=[{"sources": ["team"], "kinds": ["route_failing"]}, {"kinds": ["damaged_log"]}])
    assert findings(shop) == []


def test_the_finding_is_sent_once_outlasts_other_edits_and_closes_when_mended(shop, hook):
    def edit(*silences):
        configure(shop, {"url": hook.url()}, silences, pager={"url": hook.url("pager"), "severity": "critical"})

    def tell():
        send(shop.fleet.status(later()), shop.fleet.output)
        return [(one.id, one.since.timestamp()) for one in findings(shop)]

    edit({"runs": ["a"]}, {"kinds": ["stall"]})
    os.utime(shop.fleet_file, (1e9, 1e9))
    ((identity, since),) = tell()
    assert since == 1e9
    edit({"kinds": ["stall"]}, {"kinds": ["stall"], "runs": ["b"]})
    assert tell() == [(identity, since)]
    edit({"kinds": ["stalled"]})
    assert tell() == []
    assert hook.titles() == ["[warning] Filter never matches: alerts", "[resolved] Filter never matches: alerts"]
    assert hook.titles("pager") == []
    edit({"kinds": ["stall"]})
    assert tell()[0][1] > since


def test_without_airflow_a_run_fixes_the_time_at_which_the_finding_opened(shop):
    configure(shop, {"kinds": ["stall"]})
    os.utime(shop.fleet_file, (1e9, 1e9))
    call(shop, "run", "responses")
    configure(shop, {"kinds": ["stall", "diverged"]})
    assert [one.since.timestamp() for one in findings(shop)] == [1e9]
