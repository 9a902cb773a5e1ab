"""A route's state file that is damaged or of a later release, against a real webhook."""

import pytest
from apprise.plugins import pagerduty

from tests.alerts.trainings import configure, finish, hang, tell
from tests.alerts.webhook import TOKEN
from tests.workshop import later
from traintender.alerts.sender import work_due

STATE, INTERIM = "out/alerts/routes/team.json", "out/alerts/interim/team.json"
UNREADABLE = "Route state unreadable: alerts/team"


@pytest.fixture
def told(shop, hook):
    """Two routes have heard of one stall. Gives the content of the first one's state file."""
    hang(shop, "seg/a")
    configure(shop, {"team": {"url": hook.url()}, "spare": {"url": hook.url("spare")}})
    tell(shop, 60)
    hook.received.clear()
    return shop.store().read(STATE)


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        ("", "is damaged (not valid JSON", "restore it"),
        ("[]", "is damaged (it is no JSON object)", "restore it"),
        ("{}", "is damaged (it has no `format_version`)", "restore it"),
        ('{"format_version": 1, "outbox": 3}', "is damaged (`outbox`", "restore it"),
        ('{"format_version": 1, "noticed": {"a": "2030-01-01T00:00"}}', "is damaged (`noticed.a`", "restore it"),
        ('{"format_version": 2}', "is of a later release", "upgrade traintender"),
    ],
)
def test_an_unreadable_state_is_reported_once_and_kept_while_every_route_goes_on(
    shop, hook, told, content, cause, remedy
):
    shop.put(STATE, content)
    (before,) = (one for one in shop.fleet.status(later()).findings if one.pipeline == "alerts")
    assert before.message.startswith(f"{shop.root / STATE} {cause}")
    assert f"; {remedy}, or delete it" in before.message
    for minute in (61, 62, 63):
        assert tell(shop, minute) == {}
    assert work_due(shop.fleet.status(later(minutes=63))) is None
    hang(shop, "seg/b")
    tell(shop, 64)
    tell(shop, 65)
    assert hook.titles() == ["[critical] 2 new findings (2 critical)", "[critical] Stalled: trainings/seg/b"]
    assert hook.titles("spare") == [f"[critical] {UNREADABLE}", "[critical] Stalled: trainings/seg/b"]
    assert before in shop.fleet.status(later()).findings
    assert shop.store().read(STATE) == content.encode()


@pytest.mark.parametrize("mend", ["restore", "delete"])
def test_mending_the_file_resolves_the_finding_and_repeats_nothing(shop, hook, told, mend):
    shop.put(STATE, "{")
    hang(shop, "seg/b")
    tell(shop, 61)
    shop.put(STATE, told) if mend == "restore" else shop.store().delete(STATE)
    assert work_due(shop.fleet.status(later(minutes=62)))
    tell(shop, 62)
    tell(shop, 63)
    assert not (shop.root / INTERIM).exists()
    finish(shop, "seg/a")
    finish(shop, "seg/b")
    tell(shop, 64)
    assert hook.titles() == [
        "[critical] 3 new findings (3 critical)",
        f"[resolved] {UNREADABLE}",
        "[resolved] 2 findings",
    ]


def test_a_restored_state_resolves_what_closed_while_it_was_unreadable(shop, hook, told):
    shop.put(STATE, "{")
    finish(shop, "seg/a")
    tell(shop, 61)
    shop.put(STATE, told)
    tell(shop, 62)
    assert hook.titles() == [f"[critical] {UNREADABLE}", "[resolved] 2 findings"]


def test_what_could_not_be_delivered_meanwhile_is_not_lost_with_the_interim_file(shop, hook, told):
    shop.put(STATE, "{")
    hang(shop, "seg/b")
    hook.broken.add(TOKEN)
    assert list(tell(shop, 61)) == ["team"]
    hook.broken.clear()
    shop.put(STATE, told)
    assert tell(shop, 62) == {}
    (message,) = (one["message"] for one in hook.received if one["path"] == TOKEN)
    assert "[critical] Stalled: trainings/seg/b" in message


def test_an_unreadable_interim_file_costs_one_more_digest(shop, hook, told):
    shop.put(STATE, "{")
    tell(shop, 61)
    shop.put(INTERIM, "{")
    tell(shop, 62)
    tell(shop, 63)
    assert hook.titles() == ["[critical] 2 new findings (2 critical)"] * 2


def test_after_a_restore_every_incident_in_pagerduty_ends(shop, hook, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", hook.url("events", "http"))
    hang(shop, "seg/a")
    configure(shop, {"team": {"url": "pagerduty://integration@key"}})
    tell(shop, 60)
    sound = shop.store().read(STATE)
    shop.put(STATE, "{")
    tell(shop, 61)
    shop.put(STATE, sound)
    tell(shop, 62)
    finish(shop, "seg/a")
    tell(shop, 63)
    first, second = (event["dedup_key"] for event in hook.received[:2])
    assert [(event["event_action"], event["dedup_key"]) for event in hook.received] == [
        ("trigger", first),
        ("trigger", second),
        ("resolve", second),
        ("resolve", first),
    ]


def test_a_state_of_format_1_loads_unchanged_and_its_outbox_is_delivered(shop, hook):
    at = "2024-01-01T12:00:00Z"
    finding = {"id": "f1", "kind": "stalled", "severity": "critical", "since": at, "pipeline": "trainings"}
    finding |= {"source": "seg", "run": "a", "step": 50, "message": "no progress"}
    stored = {
        "format_version": 1,
        "announced": {"f1": {"finding": finding, "incident": "i1", "named": True}},
        "noticed": {"f2": at},
        "outbox": [{"incident": "i1", "opened": [finding], "resolved": [], "ends": []}],
        "delivered_at": at,
        "failure": {"cause": "refused", "count": 2, "since": at, "retry_at": at},
    }
    finish(shop, "seg/a")
    configure(shop, {"team": {"url": hook.url()}})
    shop.put(STATE, stored)
    assert shop.fleet.status(later()).routes["team"].model_dump(mode="json", exclude_unset=True) == stored
    tell(shop)
    assert hook.titles() == ["[critical] 1 new finding (1 critical), 1 resolved"]
