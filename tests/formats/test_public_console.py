"""Real console logs give the values and endings that their sources' notes state, by parser and through a pass."""

import math
import random
import shutil

import pytest

from tests.console_logs import launches_of, recipe, told_by
from tests.workshop import later

pytestmark = pytest.mark.slow

# By folder: the format, the number of losses, the first and the last, the length, and the number of validations.
SERIES = {
    "megatron/neox-diverged": ("megatron", 565, (30100, 5.093112), (86500, 5.997968), 350000, 565),
    "megatron/neox-spikes": ("megatron", 1349, (85100, 4.778182), (219900, 7.139203), 350000, 1349),
    "megatron/neox-healthy": ("megatron", 940, (150100, 4.264565), (244000, 3.908217), 350000, 940),
    "megatron/old-2021-cancelled": ("megatron", 19, (20, 12.10588), (200, 7.534106), 1000, 2),
    "slurm/megatron-2021-time-limit": ("megatron", 5, (20, 14.12743), (60, 16.9694), 1000, 0),
    "slurm/megatron-nccl-timeout": ("megatron", 177, (14001, 2.387695), (15549, 2.369124), 15550, 0),
    "slurm/megatron-time-limit": ("megatron", 344, (1, 12.18301), (344, 4.659249), 500, 0),
    "slurm/megatron-finished": ("megatron", 15, (1, 10.4819), (15, 8.368311), 15, 0),
    "tensorboard/megatron-deepspeed-restarts": ("megatron", 549, (1, 10.83249), (549, 6.147087), 1000, 1),
    "tensorboard/torchtitan-finished": ("torchtitan", 251, (1, 12.23106), (2500, 4.82641), 2500, 0),
    "torchtitan/resumed-validated": ("torchtitan", 450, (8010, 3.22816), (12500, 3.09182), 12500, 4),
    "torchtitan/flat-loss": ("torchtitan", 51, (1, 11.76178), (500, 11.76178), 500, 0),
    "torchtitan/torchrun-crash": ("torchtitan", 882, (1, 12.17531), (8810, 4.08492), 20000, 0),
    "hf-stdout/lora": ("hf_trainer", 30, (50, 19.4406), (1500, 0.995), 1524, 0),
    "slurm/nohup-disk-full": ("openmmlab", 165, (38360, 0.0404), (40000, 0.031), 40000, 1),
    "slurm/llmc-healthy-time-limit": ("pattern", 750, (1, 11.010252), (750, 4.763922), 19560, 3),
    "nanogpt/nanogpt-gpt2": ("pattern", 4411, (0, 3.1487), (44100, 2.8666), 600000, 45),
    "nanogpt/modded-nanogpt": ("pattern", 5100, (1, 16.0026), (5100, 3.2686), 5100, 42),
    "nanogpt/llmc-main-log": ("pattern", 19560, (0, 11.0091), (19559, 3.2217), None, 80),
}
RECIPES = {
    "slurm/llmc-healthy-time-limit": recipe("llmc"),
    "slurm/llmc-nan-time-limit": recipe("llmc"),
    "nanogpt/nanogpt-gpt2": recipe("nanogpt"),
    "nanogpt/modded-nanogpt": recipe("nanogpt") | {"file": "*.txt"},
    "nanogpt/llmc-main-log": recipe("llmc-main-log"),
    "verl/gemma-ppo": recipe("verl"),
}
# By folder: the state unless an alarm decides it, the step reached, and the cause's kind, words, rank and node.
ENDINGS = {
    "megatron/neox-diverged": (None, 86500, None),
    "megatron/neox-healthy": ("running", 244000, None),
    "megatron/old-2021-cancelled": ("interrupted", 200, ("cancelled", "CANCELLED AT", None, None)),
    "slurm/megatron-2021-time-limit": ("interrupted", 60, ("time_limit", "DUE TO TIME LIMIT", None, None)),
    "slurm/megatron-nccl-timeout": ("crashed", 15549, ("exception", "StopIteration", 36, "nid006258")),
    "slurm/megatron-time-limit": ("interrupted", 344, ("time_limit", "DUE TO TIME LIMIT", None, None)),
    "slurm/megatron-cuda-oom": ("crashed", 0, ("out_of_memory", "CUDA out of memory", 2, "nid007386")),
    "slurm/megatron-finished": ("finished", 15, None),
    "slurm/llmc-healthy-time-limit": ("interrupted", 750, ("time_limit", "DUE TO TIME LIMIT", None, None)),
    "slurm/llmc-nan-time-limit": ("diverged", 902, ("time_limit", "DUE TO TIME LIMIT", None, None)),
    "slurm/nohup-disk-full": ("crashed", 40000, ("disk_full", "No space left on device", None, None)),
    "tensorboard/torchtitan-finished": ("finished", 2500, None),
    "torchtitan/resumed-validated": ("finished", 12500, None),
    "torchtitan/pipeline-placeholder": ("finished", 1000, None),
    "torchtitan/flat-loss": (None, 500, None),
    "torchtitan/torchrun-crash": ("crashed", 8810, ("exception", "client has been closed", 0, "77fc024df09a")),
    "hf-stdout/lora": ("finished", 1524, None),
    "nanogpt/nanogpt-gpt2": ("running", 44100, None),
    "nanogpt/modded-nanogpt": ("finished", 5100, None),
    "nanogpt/llmc-main-log": ("running", 19560, None),
    "verl/gemma-ppo": ("running", 105, None),
}


def log_in(shared, folder):
    (path,) = (one for one in (shared / "logs" / folder).iterdir() if one.suffix in {".out", ".log", ".txt"})
    return path.read_bytes()


@pytest.mark.parametrize("folder", SERIES)
def test_each_log_gives_its_series_however_it_is_split(shared, folder):
    data = log_in(shared, folder)
    (told,) = launches_of(data, random.Random(1).sample(range(len(data)), 10), **RECIPES.get(folder, {}))
    losses = list(told.losses.items())
    found = (len(losses), losses[0], losses[-1], told.plan and told.plan.length, len(told.validations))
    assert found == SERIES[folder][1:]


def test_placeholders_nan_and_a_policys_objective_are_told_from_losses(shared):
    pipeline = told_by(log_in(shared, "torchtitan/pipeline-placeholder"))
    assert (len(pipeline.steps), pipeline.losses) == (101, {})
    nan = told_by(log_in(shared, "slurm/llmc-nan-time-limit"), **recipe("llmc"))
    assert len(nan.losses) == 902
    assert [loss for loss in nan.losses.values() if not math.isnan(loss)] == []
    verl = told_by(log_in(shared, "verl/gemma-ppo"), **recipe("verl"))
    score, objective = verl.series["score"], verl.series["policy_objective"]
    assert (len(score), score[0], score[105], objective[0], objective[105]) == (106, 0.416, 0.682, -0.025, 0.005)
    assert (len(verl.validations), verl.validations[99], verl.losses) == (10, {"val_score": 0.621}, {})


@pytest.mark.parametrize("folder", ENDINGS)
def test_a_pass_reports_each_ending(shared, shop, folder):
    shutil.copytree(shared / "logs" / folder, shop.root / "runs/job", copy_function=shutil.copyfile)
    shop.configure(trainings={"t": {"path": "runs", **({"log": RECIPES[folder]} if folder in RECIPES else {})}})
    shop.run("trainings", later(seconds=30))
    report, (state, reached, cause) = shop.report("trainings/t/job/report.json"), ENDINGS[folder]
    assert report["reached"] == reached
    assert state in (None, report["state"])
    if found := report["cause"] or report["launches"][-1]["cause"]:
        assert (found["kind"], found["rank"], found["node"]) == (cause[0], *cause[2:])
        assert cause[1] in found["message"]
    assert bool(found) == bool(cause)
    if folder in SERIES:
        name, _, _, (_, loss), planned, _ = SERIES[folder]
        assert name in report["formats"]
        assert (report["loss"], report["planned"]) == (pytest.approx(loss), planned)
