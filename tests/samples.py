"""Small inputs in the formats that real tools write."""

import io
import json


def results(acc, task="piqa"):
    return {"results": {task: {"acc": acc, "acc_stderr": 0.01}}, "config": {"model": "hf-causal"}}


def dlio_run(au=(90, 96, 99), speeds=(10, 20, 30), seconds=(8, 5, 3), accelerators=2, batch_size=7, data="data/a"):
    mean_speed = sum(speeds) / len(speeds)
    return {
        "configs/config.yaml": (
            f"workload:\n  model: unet3d\n  dataset:\n    data_folder: {data}\n"
            f"  reader:\n    batch_size: {batch_size}\n  metric:\n    au: 0.9\n"
        ),
        "per_epoch_stats.json": {str(epoch): {"duration": f"{s:.2f}"} for epoch, s in enumerate(seconds, 1)},
        "summary.json": {
            "start": "2024-08-18T03:00:00",
            "end": "2024-08-18T03:00:20.500000",
            "num_accelerators": accelerators,
            "metric": {
                "train_au_percentage": list(au),
                "train_au_mean_percentage": sum(au) / len(au),
                "train_throughput_samples_per_second": list(speeds),
                "train_throughput_mean_samples_per_second": mean_speed,
                "train_io_mean_MB_per_second": mean_speed * 140,
            },
        },
    }


def word_tokenizer():
    """One token for each word. Like many published tokenizers, it also pads, truncates and adds a special token."""
    cls = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}
    text = {"Sequence": {"id": "A", "type_id": 0}}
    padding = {"strategy": {"Fixed": 4}, "direction": "Right", "pad_id": 0, "pad_type_id": 0, "pad_token": "[UNK]"}
    return json.dumps(
        {
            "version": "1.0",
            "truncation": {"direction": "Right", "max_length": 4, "strategy": "LongestFirst", "stride": 0},
            "padding": padding | {"pad_to_multiple_of": None},
            "added_tokens": [],
            "normalizer": None,
            "pre_tokenizer": {"type": "WhitespaceSplit"},
            "post_processor": {
                "type": "TemplateProcessing",
                "single": [cls, text],
                "pair": [cls, text, {"Sequence": {"id": "B", "type_id": 1}}],
                "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
            },
            "decoder": None,
            "model": {"type": "WordLevel", "vocab": {"[UNK]": 0, "[CLS]": 1}, "unk_token": "[UNK]"},
        }
    )


def words(count):
    return " ".join(["word"] * count)


def lines(*rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def header(iters=200, validate_every=100):
    config = (
        "model = dict(backbone=<class 'ResNet'>)\n"
        f"runner = dict(type='IterBasedRunner', max_iters={iters})\n"
        "log_config = dict(\n    interval=50, hooks=[dict(type='TextLoggerHook')])\n"
        f"evaluation = dict(\n    interval={validate_every},\n    metric='mIoU')\n"
    )
    return {"seed": 1, "config": config}


def train(iteration, loss=0.5, epoch=1):
    return {"mode": "train", "epoch": epoch, "iter": iteration, "memory": 900, "loss": loss, "time": 0.3}


def val(iou):
    return {"mode": "val", "epoch": 1, "iter": 50, "lr": 0.1, "mIoU": iou, "mAcc": 0.8, "aAcc": 0.9, "IoU.sky": 0.95}


def finished_log(iou=0.7):
    return lines(header(), train(50), train(100), val(0.4), train(150), train(200), val(iou))


def trained(seed=0):
    """A checkpoint's content after a real step of Adam."""
    import torch

    torch.manual_seed(seed)
    network = torch.nn.Sequential(torch.nn.Linear(64, 64), torch.nn.BatchNorm1d(64))
    optimizer = torch.optim.Adam(network.parameters())
    network(torch.randn(4, 64)).square().sum().backward()
    optimizer.step()
    meta = {"iter": 200, "CLASSES": ("road", "sky")}
    return {"meta": meta, "state_dict": network.state_dict(), "optimizer": optimizer.state_dict()}


def saved(content, **options):
    import torch

    stream = io.BytesIO()
    torch.save(content, stream, **options)
    return stream.getvalue()
