"""What a format must supply, and the inventory of checkpoints."""

import pytest

from tests.samples import finished_log, lines, saved, trained
from traintender.domain.log_entries import LOSS, Planned, Points
from traintender.domain.runs import Plan
from traintender.formats.logs import LOG_FORMATS
from traintender.formats.logs.base import GrowingLogFormat
from traintender.formats.logs.json_lines import JsonLinesParser
from traintender.formats.logs.values import values_in


class ToyParser(JsonLinesParser):
    description = "a toy log"
    step_key = "n"

    def is_training_row(self, row):
        return "cost" in row

    def read_training_rows(self, rows, steps):
        yield Points([0] * len(rows), steps, {LOSS: values_in(rows, "cost")})

    def read_other_row(self, row):
        yield Planned(Plan(unit="iter", length=row["length"]))


class ToyLog(GrowingLogFormat):
    name = "toy"
    file_name = "toy.jsonl"
    path_pattern = r"toy\.jsonl"
    parser = ToyParser


@pytest.fixture
def toy_format():
    LOG_FORMATS.append(ToyLog())
    yield
    LOG_FORMATS.pop()


def test_a_new_log_format_is_monitored_and_published_and_taken_for_no_other(shop, toy_format):
    shop.configure(trainings={"all": {"path": "in", "publish_to": "models", "configs": "configs"}})
    shop.put("in/net_7k/toy.jsonl", lines({"n": 100, "cost": 2.0}))
    shop.put("in/net_7k/net.py", "runner = dict(max_iters=100)")
    shop.run("trainings")
    report = shop.report("trainings/all/net_7k/report.json")
    assert (report["state"], report["planned"], report["formats"]) == ("running", None, ["toy"])

    shop.put("in/net_7k/toy.jsonl", lines({"n": 100, "cost": 2.0}, {"length": 200}, {"n": 200, "cost": 1.0}))
    assert shop.run("publish")["all/net_7k"].headline.endswith("net_7k holds no checkpoint of a known format")
    shop.put("in/net_7k/iter_200.pth", saved(trained()))
    assert shop.run("publish")["all/net_7k"].outcome == "done"
    assert len(list(shop.root.glob("models/net_7k/*.toy.jsonl"))) == 1


def inventory(shop, files):
    shop.configure(trainings={"all": {"path": "in"}})
    shop.put_all("in/run", files)
    shop.run("trainings")
    checkpoints = shop.report("trainings/all/run/report.json")["checkpoints"]
    return {one["name"]: (one["position"], one["files"], one["size"], one["whole"]) for one in checkpoints}


def test_the_inventory_of_torch_files(shop):
    whole, legacy = saved(trained()), saved(trained(), _use_new_zipfile_serialization=False)
    files = {"iter_50.pth": legacy, "iter_100.pth": whole, "iter_150.pth": whole[:9000], "iter_200.pth": b""}
    files |= {"best_mIoU_iter_100.pth": whole, "latest.pth": whole, "1.log.json": finished_log()}
    assert inventory(shop, files) == {
        "iter_50.pth": (50, 1, len(legacy), None),
        "iter_100.pth": (100, 1, len(whole), True),
        "best_mIoU_iter_100.pth": (100, 1, len(whole), True),
        "iter_150.pth": (150, 1, 9000, False),
        "iter_200.pth": (200, 1, 0, False),
    }
    assert inventory(shop, {"iter_150.pth": whole})["iter_150.pth"] == (150, 1, len(whole), True)


def test_the_inventory_of_a_trainers_folders(shop):
    state = '{"global_step": 20, "log_history": []}'
    files = {
        "checkpoint-10/trainer_state.json": state,
        "checkpoint-10/model-00001-of-00002.safetensors": "123",
        "checkpoint-20/trainer_state.json": state,
        "checkpoint-20/model.safetensors": "123",
        "checkpoint-20/global_step20/optimizer_states.pt": "12345",
        "checkpoint-30/model.safetensors": "123",
        "tmp-checkpoint-40/trainer_state.json": state,
    }
    assert inventory(shop, files) == {
        "checkpoint-10": (10, 2, len(state) + 3, False),
        "checkpoint-20": (20, 3, len(state) + 8, True),
        "checkpoint-30": (30, 1, 3, False),
    }
    assert [job.run for job in shop.summary.jobs] == ["run"]
