import pytest

from tests.workshop import later
from traintender.core.scan import scan_section
from traintender.launches.announcements import announcements


@pytest.mark.slow
def test_each_new_checkpoint_is_announced_until_that_is_noted_also_without_a_command(runs, shop):
    def steps(*, noted=True, after=31):
        news = announcements(scan_section(shop.fleet.section("trainings"), now=later(seconds=after)))
        if noted:
            news.mark_as_made()
        assert all(one["checkpoint"] == f"{shop.root}/runs/a/checkpoint-{one['step']}" for one in news.checkpoints)
        return [one["step"] for one in news.checkpoints]

    shop.configure(trainings={"llm": {"path": "runs"}}, settle="30s")
    runs.save(100, 200)
    assert [steps(after=0), steps(noted=False), steps(), steps()] == [[], [200], [200], []]
    runs.save(100, 300)
    runs.save(400, whole=False)
    shop.put("runs/a/checkpoint-200/results.json", {})
    assert [steps(), steps()] == [[100, 300], []]
