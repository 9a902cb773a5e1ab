"""Both loops of launches in one real Airflow, with real trainings and no manual step."""

import argparse
import json
import sys
from contextlib import ExitStack
from pathlib import Path
from pydoc_data.topics import topics
from statistics import fmean
from types import SimpleNamespace

import pytest

from tests.e2e.local_airflow import running
from tests.tiny_trainings import EXAMPLES, Line
from tests.workshop import Workshop
from traintender.domain.launch_journal import read_command_launches

pytestmark = pytest.mark.e2e

JOBS = Path(__file__).with_name("jobs")
SAVES, COUNT = [4, 8, 12, 16, 20], 12


def make_fleet(shop):
    """The study's target is prose, of which its prior has little."""
    prose = "\n".join(topics.values())
    texts = {
        "prose": prose[:60_000],
        "held_out": prose[-20_000:],
        "code": Path(argparse.__file__).read_text()[:60_000],
        "numbers": json.dumps([[n, n**0.5] for n in range(2000)]),
    }
    shop.put_all("text", {f"{domain}.txt": text for domain, text in texts.items()})
    shop.put("prior.yaml", "prose: 1\ncode: 3\nnumbers: 3\n")
    shop.put("proxy.json", '{"prose": <% weight prose %>, "code": <% weight code %>, "numbers": <% weight numbers %>}')
    shop.configure(
        settle="1s",
        evals={"scores": {"path": "scores/{run}"}},
        trainings={
            "lines": {
                "path": "runs",
                "on_checkpoint": {"command": [sys.executable, f"{JOBS}/score.py", "{checkpoint}", "{run}", "{step}"]},
                "best_by": {"held_out/mse": "min"},
                "publish_to": "models",
                "promote": {"alias": "production", "approval": False},
            },
            "proxies": {"path": "proxies/{run}", "planned": 60, "log": {"file": "metrics.jsonl"}},
        },
        mixtures={
            "text": {
                "prior": "prior.yaml",
                "template": "proxy.json",
                "count": COUNT,
                "min_runs": 10,
                "enough": 1,
                "max_rounds": 2,
                "trainings": "proxies",
                "target": "val_loss",
                "on_config": {"command": [sys.executable, f"{JOBS}/proxy.py", "{config}", "{name}"]},
            }
        },
    )


def train(folder, after_step):
    """Twenty steps of a Hugging Face Trainer."""
    from transformers import PretrainedConfig, PreTrainedModel, Trainer, TrainerCallback, TrainingArguments

    class Model(PreTrainedModel):
        config_class = PretrainedConfig

        def __init__(self, config):
            super().__init__(config)
            self.line = Line()
            self.post_init()

        def forward(self, x, labels):
            return self.line(x, labels)

    class Hook(TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            after_step(state.global_step)

    usual = {"per_device_train_batch_size": 2, "learning_rate": 0.1, "lr_scheduler_type": "constant"}
    quiet = {"report_to": [], "use_cpu": True, "disable_tqdm": True}
    settings = TrainingArguments(str(folder), max_steps=20, logging_steps=1, save_steps=SAVES[0], **usual | quiet)
    Trainer(Model(PretrainedConfig()), settings, train_dataset=EXAMPLES, callbacks=[Hook()]).train()


def announced(airflow):
    events = airflow.call("/api/v2/assets/events?limit=100&source_dag_id=monitor_trainings")["asset_events"]
    return [event["extra"] for event in events if event["name"] == "traintender.checkpoints"]


def scored(shop):
    file = shop.root / "scored.jsonl"
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def is_done(shop, source, run, count):
    launches = read_command_launches(shop.fleet.output, source, run)
    assert [one for one in launches if one.state not in ("due", "running", "waiting", "done")] == []
    return [one.state for one in launches] == ["done"] * count


@pytest.fixture(scope="module")
def loops(tmp_path_factory):
    loops = SimpleNamespace(shop=Workshop(tmp_path_factory.mktemp("loops")))
    shop = loops.shop
    make_fleet(shop)
    with ExitStack() as stack:

        def start_airflow_after_the_first_save(step):
            """A real training is slow enough to be seen before its second save. This one has to wait for that."""
            if step == SAVES[0] + 1:
                airflow = loops.airflow = stack.enter_context(running(shop.root, "--fleet", "fleet.yaml"))
                airflow.wait(lambda: scored(shop) and announced(airflow), "the first checkpoint to be seen")

        train(shop.root / "runs/line", start_airflow_after_the_first_save)
        yield loops


def test_each_checkpoint_is_scored_once_and_the_best_is_published_and_promoted(loops):
    shop, alias = loops.shop, loops.shop.root / "models/aliases/production.json"
    loops.airflow.wait(lambda: is_done(shop, "lines", "line", len(SAVES)) and alias.exists(), "the promotion")
    assert [one["step"] for one in scored(shop)] == SAVES
    errors = {
        step: json.loads((shop.root / f"scores/line/line_{step}.json").read_text())["results"]["held_out"]["mse"]
        for step in SAVES
    }
    best = min(errors, key=errors.get)
    assert best not in (SAVES[0], SAVES[-1])
    (model,) = json.loads((shop.root / "models/models.json").read_text())["models"]
    assert (model["step"], model["results"]["held_out/mse"]) == (best, errors[best])
    assert json.loads(alias.read_text())["sha256"] == model["sha256"]


def test_a_command_has_none_of_airflows_variables(loops):
    assert [name for one in scored(loops.shop) for name in one["variables"] if "AIRFLOW" in name] == []


def test_a_study_trains_a_round_and_draws_a_better_one(loops):
    shop = loops.shop
    loops.airflow.wait(lambda: is_done(shop, "text", None, 2 * COUNT), "two rounds of proxy runs")
    logs = (shop.root / f"proxies/n{number}/metrics.jsonl" for number in range(1, 2 * COUNT + 1))
    losses = [json.loads(log.read_text().splitlines()[-1])["val_loss"] for log in logs]
    first, second = losses[:COUNT], losses[COUNT:]
    assert fmean(second) < fmean(first)
    assert min(second) < min(first)
    assert [(one["cause"], one["guided"]) for one in shop.report("mixtures/text/report.json")["rounds"]] == [
        ("start", 0),
        ("results", 9),
    ]


def test_each_checkpoint_is_one_asset_event_and_nobody_started_a_dag(loops):
    airflow = loops.airflow
    airflow.wait(lambda: len(announced(airflow)) >= len(SAVES), "the events")
    assert sorted((one["step"], one["checkpoint"]) for one in announced(airflow)) == [
        (step, f"{loops.shop.root}/runs/line/checkpoint-{step}") for step in SAVES
    ]
    assert airflow.runs(run_type="manual") == airflow.runs(state="failed") == []
