"""What scheduled jobs leave in a work directory, with times that a test chooses."""

import os
import time
from datetime import UTC, datetime

from tests.samples import header, lines, train

TIME_LIMIT = "slurmstepd: error: *** JOB 7 ON node1 CANCELLED AT 2024-01-01T10:00:00 DUE TO TIME LIMIT ***\n"
OUT_OF_MEMORY = (
    "Traceback (most recent call last):\n"
    '  File "train.py", line 9, in <module>\n'
    "    main()\n"
    "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB\n"
)
START = 1_700_000_000


def megatron(steps, planned=1000, at=None, world_size=2):
    """`at` gives each step's time in seconds from the first launch."""
    text = f"using world size: {world_size}, data-parallel size: {world_size}\n"
    text += "------------------------ arguments ------------------------\n"
    text += f"  train_iters ..................................... {planned}\n"
    text += "-------------------- end of arguments ---------------------\n"
    for step in steps:
        stamp = f"[{datetime.fromtimestamp(START + at(step), UTC):%Y-%m-%d %H:%M:%S}] " if at else ""
        text += f" {stamp}iteration {step:8d}/{planned:8d} | elapsed time per iteration (ms): 1000.0 |"
        text += f" learning rate: 1.0E-04 | lm loss: {9 / step**0.2:.6E} |\n"
    return text


def mmcv(*steps):
    return lines(header(), *map(train, steps))


def write(shop, path, content, minutes_ago=0):
    shop.put(path, content)
    os.utime(shop.root / path, (time.time() - 60 * minutes_ago,) * 2)


def monitor(shop, now=None, run="run", **settings):
    shop.configure(trainings={"all": {"path": "in", **settings}})
    shop.run("trainings", now)
    return shop.report(f"trainings/all/{run}/report.json")


def messages(shop):
    return [finding.message for finding in shop.summary.findings]


def save(shop, run, step, size=100, planned=1000, losses=None, best=None):
    """A checkpoint of the Hugging Face Trainer. `losses` are its validations so far, by step."""
    history = [{"step": at, "loss": 5 / at**0.2} for at in range(50, step + 1, 50)]
    history += [{"step": at, "eval_loss": loss} for at, loss in (losses or {}).items() if at <= step]
    state = {"global_step": step, "max_steps": planned, "log_history": sorted(history, key=lambda row: row["step"])}
    if best and best <= step:
        state |= {"best_model_checkpoint": f"out/checkpoint-{best}", "best_metric": losses[best]}
    shop.put(f"{run}/checkpoint-{step}/model.safetensors", b"w" * size)
    shop.put(f"{run}/checkpoint-{step}/trainer_state.json", state)
