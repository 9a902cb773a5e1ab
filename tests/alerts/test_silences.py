"""Silences that are stored in the output location."""

from datetime import timedelta

import pytest

from tests.alerts.trainings import configure, hang, tell
from tests.workshop import later
from traintender.alerts.silences import end_silence, set_silence
from traintender.core.errors import UsageError
from traintender.core.events import read_events


def silence(shop, minutes=90, **keys):
    keys = {"length": timedelta(minutes=minutes), "reason": "node swap", "by": "owner", "now": later(), **keys}
    return set_silence(shop.fleet.output, **keys)


def told(shop, run=None):
    return [event.message for event in read_events(shop.fleet.output, run=run) if event.type.startswith("silence")]


@pytest.mark.slow
def test_a_silence_holds_news_until_it_is_ended_or_expires(shop, hook):
    hang(shop, "seg/a", "seg/b")
    configure(shop, {"team": {"url": hook.url()}})
    shop.run("trainings", later(minutes=60))
    (stall,) = (one for one in shop.summary.findings if one.run == "a")
    of_a, _ = silence(shop, finding=stall), silence(shop, runs=["b"], kinds=["stalled"])
    tell(shop, 61)
    assert (hook.received, shop.fleet.status(later()).silences[stall.id].by) == ([], "owner")
    for by in ("admin", "operator"):
        end_silence(shop.fleet.output, of_a, by=by, now=later(minutes=62))
    tell(shop, 63)
    tell(shop, 91)
    assert hook.titles() == [f"[critical] Stalled: trainings/seg/{run}" for run in "ab"]
    assert told(shop, "a") == [
        f"owner silenced finding {stall.id} for 1 h 30 min: node swap",
        f"admin ended the silence of finding {stall.id}",
    ]
    assert told(shop, "b")[1:] == ["the silence of kind stalled, run b expired"]
    assert list((shop.root / "out/alerts/silences").iterdir()) == []


def test_an_unreadable_silence_is_a_finding_and_is_kept(shop):
    kept = silence(shop, kinds=["stalled"])
    shop.put("out/alerts/silences/0f.json", "{")
    configure(shop, {})
    tell(shop, 1)
    status = shop.fleet.status(later())
    assert status.stored_silences == [kept]
    assert "0f.json is damaged" in next(one.message for one in status.findings if one.kind == "silence_unreadable")
    assert "silence_unreadable" in [event.details.get("kind") for event in read_events(shop.fleet.output)]


@pytest.mark.parametrize(
    "keys", [{}, {"runs": [""]}, {"runs": ["a"], "reason": " "}, {"runs": ["a"], "length": timedelta()}]
)
def test_a_silence_needs_a_subject_a_reason_and_a_length(shop, keys):
    with pytest.raises(UsageError):
        silence(shop, **keys)
    assert not (shop.root / "out").exists()
