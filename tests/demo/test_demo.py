import json
from datetime import UTC, datetime

import pytest

from traintender.cli.run import run_pending
from traintender.core.jobs import Request
from traintender.demo.cluster import finished_jobs
from traintender.demo.fleet import DemoFleet
from traintender.fleet import PIPELINES, load_fleet


@pytest.mark.slow
def test_the_demo_gives_every_pipeline_work_and_goes_on_after_a_restart(tmp_path):
    file = DemoFleet(tmp_path).create()
    assert "SYNTHETIC" in file.read_text()
    file.write_text(file.read_text().replace("settle: 3s", "settle: 0s"))

    def busy():
        return {
            scan.section.pipeline.name
            for scan in load_fleet(file).scan(PIPELINES, Request())
            if scan.to_do(heed_back_off=True)
        }

    def findings():
        return {(one.kind, one.run) for one in load_fleet(file).status(datetime.now(UTC)).findings}

    troubles = {("eval_drop", "synthetic-unstable"), ("stalled", "synthetic-pspnet_8k"), ("au_below_threshold", None)}
    troubles |= {("crashed", "synthetic-gpt-7b")}
    assert busy() == set(PIPELINES)
    assert run_pending(load_fleet(file), list(PIPELINES), Request())
    assert findings() == troubles
    resumed = json.loads((tmp_path / "output/trainings/synthetic-pretraining/synthetic-gpt-1b/report.json").read_text())
    assert [launch["cause"] and launch["cause"]["kind"] for launch in resumed["launches"]] == ["time_limit", None]
    assert resumed["goodput"]["redone_seconds"] == pytest.approx(250 * 4)
    restarted = DemoFleet(tmp_path)
    restarted.create()
    assert busy() == set()
    for _ in range(5):
        restarted.grow()
    assert busy() == set(PIPELINES)
    assert run_pending(load_fleet(file), list(PIPELINES), Request())
    assert findings() == troubles
    assert {path.name for path in tmp_path.glob("output/mixtures/*/*")} >= {"best.yaml", "round-0002"}
    assert len(list(tmp_path.glob("published/*/*.pth"))) == 2
    for _ in range(3):
        for _ in range(5):
            restarted.grow()
        assert run_pending(load_fleet(file), ["evals", "trainings", "publish", "launches"], Request())
    promoted = json.loads((tmp_path / "finetuned/aliases/production.json").read_text())
    assert (promoted["config"], promoted["step"]) == ("synthetic-finetune_seed1", 3000)
    scored = [job[:2] for job in finished_jobs(tmp_path, "score")]
    assert sorted(scored) == [["synthetic-finetune_seed1", str(step)] for step in (2000, 3000, 4000)] + [
        ["synthetic-finetune_seed2", "1000"]
    ]
    assert sorted(name for name, _ in finished_jobs(tmp_path, "proxy")) == sorted(f"n{n}" for n in range(1, 33))
    assert findings() == troubles
