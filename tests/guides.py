"""What the reader of each guide is taken to have already, by the name of its page."""

from tests import samples
from tests.console_logs import megatron_step, traceback
from traintender.cli.run import run_pending
from traintender.core.jobs import Request

_LOSSES = {step: round(1 + 300 / (step + 100), 2) for step in range(10, 410, 10)}


def _slurm(shop):
    steps = "".join(megatron_step(step, planned=5000) for step in range(100, 2400, 100))
    ending = "slurmstepd: error: *** JOB 4311 ON node07 CANCELLED AT 2026-03-01T10:39:00 DUE TO TIME LIMIT ***\n"
    shop.put("runs/base/slurm-4311.out", steps + ending)
    for step in (1000, 2000):
        shop.put(f"runs/base/iter_{step:07}/mp_rank_00/model_optim_rng.pt", "weights")
    shop.put("runs/base/latest_checkpointed_iteration.txt", "2000")
    shop.put("bin/sbatch", "#!/bin/sh\n")
    (shop.root / "bin/sbatch").chmod(0o755)


def _crashed_run(shop):
    steps = "".join(megatron_step(step, planned=1000) for step in range(10, 250, 10))
    shop.put("runs/base/train.log", steps + traceback("torch.OutOfMemoryError: CUDA out of memory."))


def _cron(shop):
    _crashed_run(shop)
    shop.configure(trainings={"llm": {"path": "runs"}}, alerts={"routes": {"team": {"url": "${SLACK_URL}"}}})
    shop.put("cron.env", "export TRAINTENDER_FLEET=fleet.yaml\n")  # the shell has the rest, for the test's own webhook


def _release(shop):
    def finish(run, iou, seed):
        shop.put(f"work_dirs/{run}/20240101_120000.log.json", samples.finished_log(iou))
        shop.put(f"work_dirs/{run}/iter_200.pth", samples.saved(samples.trained(seed)))

    source = {"path": "work_dirs", "publish_to": "models", "best_by": {"mIoU": "max"}}
    shop.configure(output=".traintender/output", trainings={"seg": source | {"promote": {"alias": "production"}}})
    finish("fcn", 0.71, seed=1)
    run_pending(shop.fleet, ["trainings", "publish"], Request())
    finish("pspnet", 0.78, seed=2)


def _own_log(shop):
    lines = "".join(f"iter {step} of 1000 loss {loss}\n" for step, loss in _LOSSES.items())
    shop.put("runs/mine/train.log", lines + "validation loss 1.65\n")


def _log_format(shop):
    _own_log(shop)
    shop.put("sweep/lr-3/history.csv", "n,cost\n" + "".join(f"{step},{loss}\n" for step, loss in _LOSSES.items()))


def _first_fleet(shop):
    _crashed_run(shop)
    _own_log(shop)


def _nothing(shop):
    """The page makes all that it needs."""


STARTS = {
    "tutorial": _nothing,
    "running": _first_fleet,
    "slurm": _slurm,
    "slack": _crashed_run,
    "cron": _cron,
    "release": _release,
    "log-format": _log_format,
    "mixtures": _nothing,
}
