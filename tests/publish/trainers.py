"""Tiny trainings by the real mmengine Runner and the real Hugging Face Trainer."""

import time
import uuid

import numpy as np
import torch


def mmengine_network():
    from mmengine.model import BaseModel

    class Network(BaseModel):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(4, 1)

        def forward(self, x, y, mode):
            error = (self.layer(x) - y).square().mean()
            return {"loss": error} if mode == "loss" else [{"error": error.item()}]

    return Network()


def run_mmengine(work_dir, train_cfg, *, seed=0, hooks=None, **options):
    from mmengine.config import Config
    from mmengine.evaluator import BaseMetric
    from mmengine.runner import Runner

    class Points(torch.utils.data.Dataset):
        metainfo = {"classes": ("a", "b"), "palette": np.array([[1, 2], [3, 4]], dtype=np.uint8).T}  # noqa: RUF012

        def __len__(self):
            return 12

        def __getitem__(self, index):
            return {"x": torch.full((4,), index / 12), "y": torch.tensor([index / 6])}

    class Fit(BaseMetric):
        default_prefix = "points"

        def process(self, data_batch, data_samples):
            self.results += data_samples

        def compute_metrics(self, results):
            return {"fit": 1 / (1 + np.mean([one["error"] for one in results]))}

    def loader():
        return torch.utils.data.DataLoader(Points(), batch_size=2)

    while (work_dir / time.strftime("%Y%m%d_%H%M%S")).exists():  # a log is named after the second of its start
        time.sleep(0.1)
    torch.manual_seed(seed)
    by_epoch = train_cfg["by_epoch"]
    settings = {
        "train_cfg": train_cfg,
        "val_cfg": {},
        "default_hooks": {
            "logger": {"type": "LoggerHook", "interval": 2, "log_metric_by_epoch": by_epoch},
            "checkpoint": {"type": "CheckpointHook", "by_epoch": by_epoch, "interval": 1 if by_epoch else 4},
        }
        | (hooks or {}),
        "custom_hooks": options.pop("custom_hooks", []),
    }
    runner = Runner(
        mmengine_network(),
        str(work_dir),
        train_dataloader=loader(),
        val_dataloader=loader(),
        val_evaluator=[Fit()],
        optim_wrapper={"optimizer": {"type": "Adam", "lr": 0.05}},
        experiment_name=uuid.uuid4().hex,  # runners of one name would share their log
        cfg=Config(settings),
        **(
            {"log_level": "ERROR"}
            | {"log_processor": {"by_epoch": by_epoch}, "param_scheduler": {"type": "ConstantLR", "by_epoch": by_epoch}}
            | settings
            | options
        ),
    )
    runner.train()
    return runner


def language_model(seed=0):
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(seed)
    return GPT2LMHeadModel(GPT2Config(vocab_size=32, n_positions=8, n_embd=8, n_layer=1, n_head=1))


def run_trainer(folder, model, *, callbacks=(), **arguments):
    from transformers import Trainer, TrainingArguments

    rows = [{"input_ids": list(range(n, n + 8)), "labels": list(range(n, n + 8))} for n in range(16)]
    defaults = {"max_steps": 6, "save_steps": 3, "logging_steps": 1, "eval_strategy": "steps", "eval_steps": 3}
    defaults["report_to"] = []
    settings = TrainingArguments(str(folder), use_cpu=True, disable_tqdm=True, **(defaults | arguments))
    trainer = Trainer(model, settings, train_dataset=rows, eval_dataset=rows[:4], callbacks=list(callbacks))
    trainer.train()
    return trainer
