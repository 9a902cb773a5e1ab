from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from traintender.alerts.state import RouteState, net_changes
from traintender.core.findings import FindingDraft
from traintender.domain.finding_kinds import KINDS

START = datetime(2030, 1, 1, tzinfo=UTC)


def stall(run):
    return FindingDraft(KINDS["stalled"], "no progress").about("trainings", "seg", f"run{run}", START)


def step(state, runs, seconds, gather=0):
    """The state goes through JSON each time, as it does between two passes."""
    wanted, state = [stall(run) for run in runs], RouteState.model_validate_json(state.encode())
    now = START + timedelta(seconds=seconds)
    return state.advanced(wanted, lambda told: None if told in wanted else told, timedelta(seconds=gather), now)


def sizes(state):
    return [(len(notice.opened), len(notice.resolved)) for notice in state.outbox]


@given(
    st.lists(st.tuples(st.sets(st.integers(0, 4)), st.integers(1, 100), st.booleans()), max_size=12),
    st.sampled_from([0, 90]),
)
def test_a_route_hears_open_and_resolved_in_turn_and_ends_up_knowing_the_truth(passes, gather):
    state, clock, heard = RouteState(), 0, []
    truth = passes[-1][0] if passes else set()
    for runs, seconds, is_up in [*passes, (truth, 1, True), (truth, gather, True)]:
        clock += seconds
        state = step(state, runs, clock, gather)
        if is_up:
            heard, state = heard + state.outbox, state.delivered(START)
        else:
            state = state.failed("down", START)
    believed, incidents, openings = set(), set(), 0
    for notice in heard:
        opened, resolved = ({one.run for one in group} for group in (notice.opened, notice.resolved))
        assert opened | resolved
        assert opened & believed == set()
        assert resolved - believed == set()
        assert set(notice.ends) <= incidents
        believed = (believed - resolved) | opened
        incidents = (incidents - set(notice.ends)) | ({notice.incident} if opened else set())
        openings += len(opened)
    assert believed == {f"run{run}" for run in truth}
    assert bool(incidents) == bool(truth)
    if gather == 0:
        seen = [set(), *(runs for runs, _, _ in passes)]
        assert openings == sum(len(seen[at] - seen[at - 1]) for at in range(1, len(seen)))


@given(st.sets(st.integers(0, 3)), st.lists(st.sets(st.integers(0, 3)), min_size=1, max_size=6))
def test_one_message_after_an_outage_loses_no_finding_and_leaves_the_truth(known, missed):
    state = step(RouteState(), known, 0).delivered(START)
    for seconds, runs in enumerate(missed, 1):
        state = step(state, runs, seconds)
    opened, resolved = (sorted(int(one.run[3:]) for one in group) for group in net_changes(state.outbox)[:2])
    assert opened == sorted(set().union(*missed) - known)
    assert (known | set(opened)) - set(resolved) == missed[-1]


@given(st.lists(st.sampled_from([None, "info", "warning", "critical"]), min_size=1, max_size=8))
def test_a_finding_is_announced_again_only_when_it_is_worse_than_ever_since_it_opened(severities):
    state, expected, worst, order = RouteState(), [], None, [None, "info", "warning", "critical"]
    for seconds, severity in enumerate(severities):
        wanted = [stall(1).model_copy(update={"severity": severity})] if severity else []
        now = START + timedelta(seconds=seconds)
        state = state.advanced(wanted, (lambda _: None) if wanted else (lambda told: told), timedelta(), now)
        if severity is None or order.index(severity) > order.index(worst):
            expected, worst = expected + ([(severity, worst)] if severity else []), severity
    openings = [(one.severity, notice.worsened.get(one.id)) for notice in state.outbox for one in notice.opened]
    assert openings == expected
    ended = {incident for notice in state.outbox for incident in notice.ends}
    assert len({notice.incident for notice in state.outbox if notice.opened} - ended) == bool(severities[-1])


def test_a_finding_that_comes_back_worse_during_an_outage_is_news():
    mild = stall(1).model_copy(update={"severity": "warning"})
    state = RouteState().advanced([mild], lambda _: None, timedelta(), START).delivered(START)
    state = step(step(state, [], 1), [1], 2)
    assert net_changes(state.outbox) == ([stall(1)], [], {mild.id: "warning"})


def test_a_burst_over_several_passes_is_one_notice():
    state = RouteState()
    for runs, seconds in ((5, 0), (12, 60), (15, 120), (15, 209)):
        state = step(state, range(runs), seconds, gather=90)
    assert sizes(state) == []
    assert sizes(step(state, range(15), 210, gather=90)) == [(15, 0)]


def test_a_burst_without_end_is_cut():
    state = RouteState()
    for minute in range(7):
        state = step(state, range(minute + 1), 60 * minute, gather=90)
    assert sizes(state) == [(7, 0)]


def test_a_flicker_within_the_gathering_time_is_no_news():
    state = step(step(RouteState(), [1], 0, gather=90), [1], 90, gather=90)
    for runs, seconds in (([2], 100), ([1], 110), ([1], 900)):
        state = step(state, runs, seconds, gather=90)
    assert sizes(state) == [(1, 0)]


def test_old_history_that_a_digest_only_counted_leaves_in_few_messages():
    state = step(RouteState(), range(60), 0)
    named = [run for run in range(60) if state.announced[stall(run).id].named]
    unnamed = [run for run in range(60) if run not in named]
    for hour in range(1, 41):
        state = step(state, named + unnamed[hour:], 3600 * hour)
    assert sizes(state) == [(60, 0), (0, 25)]
    assert sizes(step(state, named[1:], 3600 * 41))[2:] == [(0, 16)]


def test_retries_slow_down_to_five_minutes():
    state, pauses = RouteState(), []
    for _ in range(7):
        state = state.failed("down", START)
        pauses.append((state.failure.retry_at - START).seconds)
    assert pauses == [15, 30, 60, 120, 240, 300, 300]
