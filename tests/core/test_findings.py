"""The order in which findings are shown and sent."""

from datetime import UTC, datetime, timedelta

import pytest

from traintender.core.findings import EngineFinding, FindingDraft, worst_first

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("folder", ["/runs", "/mnt/runs", "s3://runs"])
def test_findings_go_by_severity_age_place_and_kind_wherever_the_files_lie(folder):
    rows = [
        (EngineFinding.JOB_KILLS_WORKER, "z", NOW),
        (EngineFinding.UNREADABLE_FILE, "z", NOW - timedelta(hours=1)),
        (EngineFinding.JOB_FAILED, "a", NOW),
        (EngineFinding.UNREADABLE_FILE, "a", NOW),
        (EngineFinding.JOB_FAILED, "b", NOW),
        (EngineFinding.UNREADABLE_FILE, "b", NOW),
    ]
    ordered = [FindingDraft(kind, "", folder).about("evals", "lm", run, since) for kind, run, since in rows]
    assert worst_first(reversed(ordered)) == ordered
