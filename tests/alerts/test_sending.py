"""From real trainings' logs, through Apprise, to a webhook server."""

import logging
import re

import pytest
from apprise.plugins import pagerduty
from apprise.plugins.slack import NotifySlack

from tests.alerts.trainings import LOG, configure, finish, hang, tell
from tests.alerts.webhook import TOKEN
from tests.workshop import later
from traintender.alerts.health import output_unreachable
from traintender.alerts.sender import send, send_outage, work_due
from traintender.core.errors import UsageError
from traintender.core.events import read_events


def test_a_stall_is_announced_once_and_resolved_once(shop, hook):
    hang(shop, "seg/fcn")
    configure(shop, {"team": {"url": hook.url()}})
    assert (tell(shop, 1), hook.received, work_due(shop.fleet.status(later()))) == ({}, [], None)
    shop.run("trainings", later(minutes=60))
    assert work_due(shop.fleet.status(later(minutes=60))) == work_due(shop.fleet.status(later(minutes=61)))
    assert work_due(shop.fleet.status(later(minutes=60)))
    tell(shop, 62)
    tell(shop, 63)
    assert work_due(shop.fleet.status(later(minutes=64))) is None
    finish(shop, "seg/fcn")
    tell(shop, 65)
    tell(shop, 66)
    assert [(message["title"], message["type"]) for message in hook.received] == [
        ("[critical] Stalled: trainings/seg/fcn", "failure"),
        ("[resolved] Stalled: trainings/seg/fcn", "success"),
    ]
    assert re.fullmatch(
        r".*no progress .*\nOpened .*, id (\w{20})\nhttp://127.0.0.1/plugin/traintender/traintender/finding\?id=\1",
        hook.received[0]["message"],
    )


def test_a_first_scan_of_old_history_is_one_digest(shop, hook):
    hang(shop, *(f"seg/run{number}" for number in range(30)))
    configure(shop, {"team": {"url": hook.url()}})
    tell(shop)
    assert hook.titles() == ["[critical] 30 new findings (30 critical)"]
    assert hook.received[0]["message"].splitlines()[20] == "... and 10 more new: 10 stalled"


def test_a_failed_delivery_is_kept_retried_and_told_to_other_routes(shop, hook, caplog):
    caplog.set_level(logging.DEBUG, "apprise")
    caplog.set_level(logging.DEBUG, "urllib3")
    hang(shop, "seg/fcn")
    configure(shop, {"team": {"url": hook.url()}, "spare": {"url": hook.url("spare"), "pipelines": ["alerts"]}})
    hook.broken.add(TOKEN)
    assert tell(shop, 60) == {"team": "JSON could not be reached, or refused the message"}
    hook.broken.clear()
    finish(shop, "seg/fcn")
    assert list(tell(shop, 60.1)) == ["team"]
    assert (hook.titles(), work_due(shop.fleet.status(later(minutes=60.1)))) == ([], None)
    assert work_due(shop.fleet.status(later(minutes=61)))
    assert (tell(shop, 61), tell(shop, 62)) == ({}, {})
    assert hook.titles() == ["[critical] 1 new finding (1 critical), 1 resolved"]
    assert hook.titles("spare") == ["[critical] Route failing: alerts/team", "[resolved] Route failing: alerts/team"]
    stored = b"".join(map(shop.fleet.output.read, shop.fleet.output.index())).decode()
    assert TOKEN not in stored + caplog.text + repr(shop.fleet)


@pytest.mark.parametrize(
    ("value", "cause"), [(None, "variable HOOK is not set"), (f"nosuch://{TOKEN}", "Apprise does not accept this URL")]
)
def test_a_bad_url_is_a_finding_before_it_is_needed_and_stops_nothing(shop, hook, monkeypatch, caplog, value, cause):
    hang(shop, "seg/fcn")
    configure(shop, {"team": {"url": "${HOOK}"}})
    if value:
        monkeypatch.setenv("HOOK", value)
    tell(shop, 1)
    (finding,) = shop.fleet.status(later()).findings
    assert finding.kind == "route_failing"
    assert cause in finding.message
    assert TOKEN not in finding.message + caplog.text
    monkeypatch.setenv("HOOK", hook.url())
    tell(shop, 2)
    assert (shop.fleet.status(later()).findings, hook.received) == ([], [])


def test_routes_choose_by_severity_source_and_run(shop, hook):
    hang(shop, "seg/fcn", "det/yolo[1]")
    shop.put("lost/notes.txt", "")
    filters = {
        "pager": {"severity": "critical"},
        "det": {"sources": ["det"]},
        "glob": {"runs": ["f*"]},
        "literal": {"runs": ["yolo[1]"]},
        "kind": {"kinds": ["source_empty"]},
    }
    configure(shop, {name: {"url": hook.url(name), **keys} for name, keys in filters.items()})
    tell(shop)
    assert {name: hook.titles(name) for name in filters} == {
        "pager": ["[critical] 2 new findings (2 critical)"],
        "det": ["[critical] Stalled: trainings/det/yolo[1]"],
        "glob": ["[critical] Stalled: trainings/seg/fcn"],
        "literal": ["[critical] Stalled: trainings/det/yolo[1]"],
        "kind": ["[warning] Source empty: trainings/lost"],
    }


def test_a_silence_holds_news_until_it_expires_and_resolves_nothing(shop, hook):
    hang(shop, "seg/fcn")
    routes = {"team": {"url": hook.url()}}
    silence = {"runs": ["fcn"], "reason": "node swap", "until": later(minutes=90).isoformat()}
    configure(shop, routes, silences=[silence])
    tell(shop, 60)
    assert hook.received == []
    tell(shop, 91)
    configure(shop, routes, silences=[silence | {"until": "2999-01-01"}])
    tell(shop, 92)
    assert hook.titles() == ["[critical] Stalled: trainings/seg/fcn"]


def test_a_lost_summary_resolves_nothing(shop, hook):
    hang(shop, "seg/fcn")
    configure(shop, {"team": {"url": hook.url()}})
    tell(shop)
    shop.put("out/summaries/trainings.json", "{")
    send(shop.fleet.status(later(minutes=61)), shop.fleet.output)
    assert len(hook.received) == 1


def test_a_job_that_fails_resolves_nothing_that_it_found_before(shop, hook):
    hang(shop, "seg/fcn")
    configure(shop, {"pager": {"url": hook.url(), "severity": "critical"}})
    tell(shop, 60)
    shop.put(f"seg/fcn/{LOG}", "{\n{\n")
    tell(shop, 61)
    assert "job_failed" in shop.kinds
    assert "stalled" not in shop.kinds
    assert len(hook.received) == 1
    finish(shop, "seg/fcn")
    tell(shop, 62)
    assert hook.titles()[1:] == ["[resolved] Stalled: trainings/seg/fcn"]


def test_a_stall_that_is_given_up_does_not_pass_for_a_recovery(shop, hook):
    hang(shop, "seg/fcn")
    configure(shop, {"team": {"url": hook.url()}})
    tell(shop, 60)
    tell(shop, 4 * 24 * 60)
    assert "; the run is now stopped at iteration 50 of 200\n" in hook.received[1]["message"]


def test_a_warning_that_drops_to_info_is_resolved(shop, hook):
    routes = {"team": {"url": hook.url()}, "all": {"url": hook.url("all"), "severity": "info"}}
    shop.configure(evals={"lm": {"path": "in/{run}"}}, alerts={"gather": "0s", "routes": routes})
    for steps, lead in (((1, 2, 3), 0), ((4, 5, 6), 0.001)):
        for step in steps:
            for run, acc in (("a", 0.5), ("b", 0.5 + lead)):
                scores = {f"task{n}": {"acc": acc + step / 100 + n / 997} for n in range(20)}
                shop.put(f"in/{run}/r_{step}.json", {"results": scores})
        shop.run("evals")
        send(shop.fleet.status(later()), shop.fleet.output)
    assert {(one.kind, one.severity) for one in shop.summary.findings} == {("eval_identical", "info")}
    assert [title.split()[0] for title in hook.titles()] == ["[warning]", "[resolved]"]
    assert len(hook.titles("all")) == 1


def test_names_stay_text_in_slack(shop, hook, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", hook.url("slack", "http"))
    hang(shop, "seg/<!channel>\n[critical] x", "seg/b")
    configure(shop, {"team": {"url": "slack://T00000000/B00000000/XXXXXXXXXXXXXXXXXXXXXXXX"}})
    assert tell(shop) == {}
    (message,) = hook.received
    text = message["attachments"][0]["text"]
    assert "&lt;!channel&gt; [critical] x" in text
    assert len(text.splitlines()) == 3
    assert message["mrkdwn"] is False


def test_pagerduty_gets_one_incident_for_a_burst_which_resolves_with_its_last_finding(shop, hook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", hook.url("events", "http"))
    runs = [f"seg/run{number}" for number in range(15)]
    hang(shop, *runs)
    configure(shop, {"pager": {"url": "pagerduty://integration@key"}})
    tell(shop, 60)
    finish(shop, runs[0])
    tell(shop, 61)
    assert len(hook.received) == 1
    for run in runs:
        finish(shop, run)
    tell(shop, 62)
    opened, resolved = hook.received
    assert (opened["event_action"], opened["payload"]["severity"]) == ("trigger", "critical")
    assert len(opened["payload"]["summary"]) <= 1024
    assert (resolved["event_action"], resolved["dedup_key"]) == ("resolve", opened["dedup_key"])


def test_a_retry_does_not_open_an_incident_in_pagerduty_again(shop, hook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", hook.url("events", "http"))
    hang(shop, "seg/a")
    configure(shop, {"pager": {"url": "pagerduty://integration@key"}})
    hook.limit = 0
    tell(shop, 60)
    hang(shop, "seg/b")
    hook.limit = 1
    assert list(tell(shop, 61)) == ["pager"]
    hook.limit = None
    assert tell(shop, 62) == {}
    assert len({event["dedup_key"] for event in hook.received}) == len(hook.received) == 2


def test_an_output_location_out_of_reach_is_announced_once(shop, hook):
    configure(shop, {"team": {"url": hook.url()}})
    outage, states = output_unreachable(OSError("s3://out: timed out"), later()), {}
    for finding in (None, outage, outage, None, None):
        states = send_outage(finding, shop.fleet.file.alerts, states, shop.fleet.output, None, later())
    assert hook.titles() == ["[critical] Output unreachable: fleet", "[resolved] Output unreachable: fleet"]
    assert states == {}
    assert [event.type for event in read_events(shop.fleet.output)] == ["finding_opened", "finding_resolved"]


@pytest.mark.parametrize(
    ("alerts", "message"),
    [
        ({"routes": {"a": {"url": TOKEN}}}, "alerts.routes.a.url: expected an Apprise URL"),
        ({"routes": {f"json://{TOKEN}": None}}, "alerts.routes.(a URL).url: required"),
        ({"routes": {"a": {"url": "x://", "sources": ["sge"]}}}, "a.sources: none is named `sge`; did you mean `seg`?"),
        ({"routes": {"a": {"url": "x://", "pipelines": ["eval"]}}}, "did you mean `evals`?"),
        ({"routes": {"a": {"url": "x://", "severity": "high"}}}, "'critical', 'warning' or 'info'"),
        ({"silences": [{"runs": ["a"], "until": "2031-01-01"}]}, "alerts.silences.0.reason: required"),
        ({"silences": [{"runs": ["a"], "reason": "r"}]}, "alerts.silences.0.until: required"),
        ({"silences": [{"runs": ["a"], "reason": "r", "until": "2031"}]}, "expected a date or a time"),
        ({"silences": [{"reason": "r", "until": "2031-01-01"}]}, "say what to silence"),
        ({"silences": [{"runs": ["a"], "reason": "r", "until": "2h"}]}, "or use `traintender silence --for 2h`"),
        ({"routes": {"a": {"url": "x://", "daily_summary": "8am"}}}, "a.daily_summary: expected a time of day"),
        ({"routes": {"a": {"url": "x://", "daily_summary": "8:00 Europe/Berln"}}}, "did you mean `Europe/Berlin`?"),
        ({"base_url": f"https://me:{TOKEN}@example.org"}, "alerts.base_url: expected the address of Airflow's UI"),
        ({"dead_after": "1m"}, "at least 4m"),
    ],
)
def test_a_mistake_in_the_section_is_named_without_its_secret(shop, alerts, message):
    shop.configure(trainings={"seg": {"path": "seg"}}, alerts=alerts)
    with pytest.raises(UsageError, match=re.escape(message)) as caught:
        _ = shop.fleet
    assert TOKEN not in str(caught.value)
