"""Tiny trainings with real trainers. `python -m tests.tiny_trainings <name> <folder>` runs one that goes wrong."""

import os
import subprocess
import sys
import threading
from contextlib import contextmanager
from pathlib import Path

import torch

EXAMPLES = [{"x": torch.tensor([n / 8]), "labels": torch.tensor([n / 4 + 1])} for n in range(8)]
# The nearer a model comes to the examples, the worse it does on these, so its first validation is its best.
CONTRARY = [{"x": one["x"], "labels": -one["labels"]} for one in EXAMPLES]


class Line(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.slope, self.offset = torch.nn.Parameter(torch.zeros(1)), torch.nn.Parameter(torch.zeros(1))

    def forward(self, x, labels):
        return {"loss": (self.slope * x + self.offset - labels).square().mean()}


def trainer(folder, after_step=lambda step: None, callbacks=(), **arguments):
    """A Hugging Face Trainer with four steps to an epoch. `after_step` is called before that step is logged."""
    from transformers import Trainer, TrainerCallback, TrainingArguments

    class Hook(TrainerCallback):
        def on_step_end(self, args, state, control, **others):
            after_step(state.global_step)

    usual = {"per_device_train_batch_size": 2, "learning_rate": 0.05, "logging_steps": 1, "num_train_epochs": 5}
    quiet = {"report_to": ["tensorboard"], "use_cpu": True, "disable_tqdm": True}
    settings = TrainingArguments(str(folder), **usual | quiet | arguments)
    return Trainer(Line(), settings, train_dataset=EXAMPLES, eval_dataset=CONTRARY, callbacks=[Hook(), *callbacks])


def fit_with_lightning(folder, before_step=lambda step: None, **arguments):
    """Four steps to an epoch, and a validation after each epoch. Returns Lightning's Trainer."""
    import lightning
    from lightning.pytorch.loggers import TensorBoardLogger

    class Module(lightning.LightningModule):
        def __init__(self, rate):
            super().__init__()
            self.save_hyperparameters()
            self.line = Line()

        def training_step(self, batch):
            self.logger.experiment.flush()
            before_step(self.global_step)
            self.log("train_loss", loss := self.line(**batch)["loss"])
            return loss

        def validation_step(self, batch):
            self.log("val_loss", self.line(**batch)["loss"])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), self.hparams.rate)

    usual = {"max_epochs": 50, "log_every_n_steps": 1, "enable_progress_bar": False, "enable_model_summary": False}
    fitter = lightning.Trainer(accelerator="cpu", **usual | {"logger": TensorBoardLogger(folder)} | arguments)
    fitter.fit(Module(rate=0.05), *(torch.utils.data.DataLoader(one, batch_size=2) for one in (EXAMPLES, CONTRARY)))
    return fitter


def train_by_hand(folder, rate, steps):
    """A plain loop. Returns its SummaryWriter, which is still open, and its losses."""
    from torch.utils.tensorboard import SummaryWriter

    writer, model, losses = SummaryWriter(folder), Line(), []
    optimizer = torch.optim.SGD(model.parameters(), rate)
    for step in range(1, steps + 1):
        optimizer.zero_grad()
        loss = model(**torch.utils.data.default_collate(EXAMPLES))["loss"]
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
        writer.add_scalar("Loss/train", losses[-1], step)
    return writer, losses


def crash(folder):
    """A Trainer runs out of memory in its seventh step, long before its first save."""
    trainer(folder, lambda step: step == 7 and torch.empty(1 << 60, dtype=torch.uint8)).train()


def hang(folder):
    """Lightning waits for good in its eleventh step."""
    fit_with_lightning(folder, lambda step: step == 10 and threading.Event().wait())


def go_nan(folder):
    """A plain loop has far too high a learning rate."""
    train_by_hand(folder, rate=1e6, steps=30)[0].close()


@contextmanager
def started(training, folder):
    """One of those three in a process of its own, with its console output in its folder."""
    folder.mkdir(parents=True)
    command = [sys.executable, "-m", __name__, training.__name__, str(folder)]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    with (folder / "train.log").open("wb") as console:
        process = subprocess.Popen(
            command, cwd=Path(__file__).parents[1], env=environment, stdout=console, stderr=console
        )
    try:
        yield process
    finally:
        process.kill()
        process.wait()


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
