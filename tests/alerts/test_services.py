"""What each service receives. Every request of Apprise is turned to the webhook server on loopback."""

import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import urlsplit

import pytest
from requests.adapters import HTTPAdapter

from traintender.alerts.delivery import deliver, deliver_test
from traintender.alerts.links import Links
from traintender.alerts.settings import Route
from traintender.alerts.state import RouteState
from traintender.core.errors import UnavailableError
from traintender.core.findings import FindingDraft
from traintender.domain.finding_kinds import TrainingFinding

START = datetime(2030, 1, 1, tzinfo=UTC)
LINKS = Links("https://airflow.example.org")
UUID = "0f0f0f0f-0f0f-4f0f-8f0f-0f0f0f0f0f0f"
DISCORD = f"discord://{'1' * 18}/{'t' * 64}"

# Each service's URL, the field with an incident's key, and the field and value that close it.
INCIDENT_SERVICES = [
    ("pagerduty://integration@key", "dedup_key", "event_action", "resolve"),
    ("splunk://routing@key", "entity_id", "message_type", "RECOVERY"),
    ("victorops://routing@key/fleet?action=critical", "entity_id", "message_type", "RECOVERY"),
    ("opsgenie://key/%23ml/%23infra", "alias", "closed_by", "alias"),
    ("jira://key", "alias", "closed_by", "alias"),
    ("pagertree://int_0123456789", "id", "event_type", "resolve"),
    ("signl4://secret?status=new", "X-S4-ExternalID", "X-S4-Status", "resolved"),
    (f"goalert://localhost/{UUID}", "dedup", "action", "close"),
    (f"firehydrant://{'t' * 32}", "idempotency_key", "status", "CLOSED"),
    (f"ilert://{'k' * 32}", "alertKey", "eventType", "RESOLVE"),
    (f"incidentio://{'S' * 26}/{'t' * 32}", "deduplication_key", "status", "resolved"),
    ("opsimate://key@localhost", "id", "status", "resolved"),
    (f"squadcast://{'0' * 40}", "event_id", "status", "resolve"),
]


@pytest.fixture(autouse=True)
def _on_loopback(hook, monkeypatch):
    send = HTTPAdapter.send

    def turned(adapter, request, **options):
        address = urlsplit(request.url)
        request.url = hook.url(f"{address.path.strip('/')}?{address.query}", "http")
        return send(adapter, request, **options | {"proxies": {}})

    monkeypatch.setattr(HTTPAdapter, "send", turned)
    monkeypatch.setattr("apprise.url.URLBase.throttle", lambda *_, **__: None)


def stall(run, severity="critical"):
    message = "no progress since 2030-01-01 00:00 UTC, at iteration 12,000 of 80,000; if it has finished, say so"
    return FindingDraft(TrainingFinding.STALLED, message, milder=severity).about("trainings", "seg", run, START)


def tell(url, state, *findings):
    now, open_ids = (state.delivered_at or START) + timedelta(minutes=1), {one.id for one in findings}
    state = state.advanced(findings, lambda told: None if told.id in open_ids else told, timedelta(), now)
    list(deliver("pager", Route(url=url), state.outbox, LINKS))
    return state.delivered(now)


@pytest.mark.parametrize(("url", "key", "field", "closing"), INCIDENT_SERVICES)
def test_an_incident_closes_with_its_own_findings_and_no_others(hook, url, key, field, closing):
    def open_runs():
        incidents = {}
        for request in hook.received:
            if closed := re.search(r"alerts/(\w+)/close\?identifierType=(\w+)", request["path"]):
                request.update({key: closed[1], "closed_by": closed[2]})
            if request.get(field) == closing:
                del incidents[request[key]]
            else:
                incidents[request[key]] = re.search(r"seg/(\w+)", json.dumps(request))[1]
        return sorted(incidents.values())

    state = tell(url, RouteState(), stall("a"))
    state = tell(url, state, stall("a"), stall("b", "warning"))
    assert open_runs() == ["a", "b"]
    state = tell(url, state, stall("b", "warning"))
    assert open_runs() == ["b"]
    state = tell(url, state, stall("b"))
    assert open_runs() == ["b"]
    assert "Worsened from warning" in json.dumps(hook.received[-2])
    tell(url, state)
    assert (open_runs(), len(hook.received)) == ([], 6)
    deliver_test("pager", Route(url=url), LINKS)
    assert "Nothing is wrong" in json.dumps(hook.received[6])


@pytest.mark.parametrize("url", ["opsgenie://key", "opsgenie://key?region=eu", "jira://key"])
def test_opsgenie_is_asked_to_close_where_and_as_whom_it_was_asked_to_open(hook, monkeypatch, url):
    sent, send = [], HTTPAdapter.send

    def noted(adapter, request, **options):
        sent.append((request.url, request.headers["Authorization"]))
        return send(adapter, request, **options)

    monkeypatch.setattr(HTTPAdapter, "send", noted)
    state = tell(url, RouteState(), stall("a"))
    hook.limit = 1
    with pytest.raises(UnavailableError, match="refused the message"):
        tell(url, state)
    (opened_at, opened_as), closing = sent
    assert closing == (f"{opened_at}/{hook.received[0]['alias']}/close?identifierType=alias", opened_as)


@pytest.mark.parametrize(
    "url",
    [f"spike://{'0' * 32}", "betterstack://token", f"xmatters://key@example/{UUID}?apikey=key", f"lfg://{'0' * 32}"],
)
def test_a_service_that_cannot_close_is_not_paged_by_a_resolution(hook, url):
    state = tell(url, RouteState(), stall("a"))
    assert len(hook.received) == 1
    assert tell(url, state).announced == {}
    assert len(hook.received) == 1


def test_the_one_incident_that_the_first_release_opened_in_splunk_closes_with_the_last_of_its_findings(hook):
    announced = {one.id: {"finding": one, "incident": one.run, "named": True} for one in (stall("a"), stall("b"))}
    state = tell("splunk://routing@key", RouteState(announced=announced), stall("b"), stall("c"))
    assert "Apprise/routing" not in [request["entity_id"] for request in hook.received]
    tell("splunk://routing@key", state, stall("c"))
    assert (hook.received[-1]["entity_id"], hook.received[-1]["message_type"]) == ("Apprise/routing", "RECOVERY")


def test_pagerduty_gets_every_finding_of_a_digest_with_its_link(hook):
    findings = [stall(f"run{number}") for number in range(20)]
    tell("pagerduty://integration@key", RouteState(), *findings)
    (request,) = hook.received
    summary, link = request["payload"]["summary"], request["links"][0]["href"]
    assert len(summary) <= 1024
    assert summary.count("Stalled") == 20
    assert summary.endswith(f"\n{link}")
    assert all(LINKS.finding(one.id) in request["payload"]["custom_details"]["message"] for one in findings)


@pytest.mark.parametrize("count", [1, 2, 20, 300])
@pytest.mark.parametrize(
    ("url", "field", "limit"),
    [
        ("splunk://routing@key", "state_message", 400),
        (DISCORD, "content", 2000),
        (f"goalert://localhost/{UUID}", "details", 6144),
    ],
)
def test_a_message_fits_its_service_accounts_for_every_finding_and_ends_in_its_link(hook, url, field, limit, count):
    findings = [stall(f"llama_7b_{'long_' * 12}{number}") for number in range(count)]
    tell(url, RouteState(), *findings)
    (request,) = hook.received
    text = request[field].replace("\\", "")
    counted = sum(map(int, re.findall(r"and (\d+) more", text)))
    assert len(request[field]) <= limit
    assert len(set(re.findall(r"long_(\d+)", request.get("summary", "") + text))) + counted == count
    assert text.split()[-1] in [LINKS.page("history"), *(LINKS.finding(one.id) for one in findings)]


@pytest.mark.parametrize(("limit", "has_link"), [(160, True), (100, False)])
def test_a_very_short_message_keeps_its_link_whole_or_not_at_all(hook, monkeypatch, limit, has_link):
    monkeypatch.setattr("apprise.plugins.discord.NotifyDiscord.body_maxlen", limit)
    tell(DISCORD, RouteState(), stall("a"))
    text = hook.received[0]["content"]
    assert len(text) <= limit
    assert text.startswith("[critical] Stalled: trainings/seg/a")
    assert text.endswith(LINKS.finding(stall("a").id)) == has_link
    assert ("http" in text) == has_link


@pytest.mark.parametrize("url", [DISCORD, f"{DISCORD}?format=markdown", f"mmost://localhost/{'t' * 26}"])
def test_a_name_calls_nobody_in_a_chat(hook, url):
    tell(url, RouteState(), stall("@everyone <@&123> @here"))
    text = json.dumps(hook.received, ensure_ascii=False)
    assert "everyone" in text
    assert re.search(r"@[\w&\\]|mentions", text) is None


def test_a_webhook_gets_names_as_they_are(hook):
    tell(hook.url(), RouteState(), stall("pass@1"))
    assert hook.received[0]["title"] == "[critical] Stalled: trainings/seg/pass@1"
