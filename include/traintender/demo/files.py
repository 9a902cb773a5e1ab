"""Made-up files in the formats that real tools write. The same arguments give the same content."""

import json
import math
import random
from collections.abc import Mapping
from datetime import datetime, timedelta
from statistics import fmean
from string import ascii_lowercase

import yaml

from traintender.core.tables import encode_csv

_TASKS = {"synthetic_cloze": (0.0, 0.55), "synthetic_quiz": (0.25, 0.48), "synthetic_pairs": (0.5, 0.74)}
_TOPICS = {"algebra": 60, "geometry": 110, "number theory": 85}  # typical words in a response
# Each domain's share of the data, and its worth for the target.
_DOMAINS = {"web": (0.55, 0.25), "code": (0.2, 0.15), "books": (0.12, 0.1), "papers": (0.08, 0.3), "wiki": (0.05, 0.2)}
PRETRAINING_STEP_SECONDS = 4
_EARLIER_PROXIES = 32
_PROOF = "so we see that each term of the sum is even and hence the whole must divide by two which proves it"


def eval_results(run: str, step: int, skill: float) -> bytes:
    """One checkpoint's file from lm-evaluation-harness 0.3."""
    noise = random.Random(f"{run} {step}")
    learned = skill * (1 - math.exp(-step / 4000))
    results = {
        task: {"acc": round(chance + (best - chance) * learned + noise.gauss(0, 0.004), 4), "acc_stderr": 0.007}
        for task, (chance, best) in _TASKS.items()
    }
    return json.dumps({"results": results, "config": {"model": run, "num_fewshot": 0}}, indent=2).encode()


def one_score(run: str, accuracy: float) -> bytes:
    """The same kind of file with one task, whose score differs a little from run to run."""
    result = {"acc": round(accuracy + random.Random(run).gauss(0, 0.01), 4), "acc_stderr": 0.007}
    return json.dumps({"results": {"synthetic_quiz": result}, "config": {"model": run}}, indent=2).encode()


def dlio_run(accelerators: int, repeat: int, start: datetime) -> dict[str, bytes]:
    """The files of a three-epoch DLIO run, by path, with the summary last. The storage cannot feed 8 accelerators."""
    noise = random.Random(f"{accelerators} {repeat}")
    au = [98 - 1.6 * accelerators + noise.gauss(0, 0.4) - (3 if epoch == 0 else 0) for epoch in range(3)]
    speeds = [accelerators * 21 * value / 100 for value in au]
    seconds = [3500 * accelerators / speed for speed in speeds]
    workload = {"model": "synthetic-unet3d", "reader": {"batch_size": 7, "read_threads": 4}, "metric": {"au": 0.9}}
    epochs = {str(epoch): {"duration": f"{value:.2f}"} for epoch, value in enumerate(seconds, 1)}
    summary = {
        "start": start.isoformat(),
        "end": (start + timedelta(seconds=sum(seconds))).isoformat(),
        "num_accelerators": accelerators,
        "epochs": 3,
        "metric": {
            "train_au_percentage": au,
            "train_au_mean_percentage": fmean(au),
            "train_throughput_samples_per_second": speeds,
            "train_throughput_mean_samples_per_second": fmean(speeds),
            "train_io_mean_MB_per_second": fmean(speeds) * 140,
        },
    }
    return {
        "configs/config.yaml": yaml.safe_dump({"workload": workload}).encode(),
        "per_epoch_stats.json": json.dumps(epochs).encode(),
        "summary.json": json.dumps(summary).encode(),
    }


def responses(seed: int) -> bytes:
    """One sample for each of 60 prompts, as JSON Lines."""
    noise = random.Random(seed)
    lines = []
    for prompt in range(60):
        topic = list(_TOPICS)[prompt % len(_TOPICS)]
        words = noise.choices(_PROOF.split(), k=1 + int(noise.lognormvariate(math.log(_TOPICS[topic]), 0.45)))
        lines.append(json.dumps({"id": prompt, "subject": topic, "response": " ".join(words)}) + "\n")
    return "".join(lines).encode()


def tokenizer() -> bytes:
    """A WordPiece tokenizer that spells out long words. With it, the demo downloads nothing."""
    pieces = ["[UNK]", *ascii_lowercase, *(f"##{letter}" for letter in ascii_lowercase)]
    pieces += sorted({word for word in _PROOF.split() if len(word) < 6})
    model = {
        "type": "WordPiece",
        "vocab": {piece: number for number, piece in enumerate(pieces)},
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    return json.dumps(
        {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    ).encode()


def training_log(run: str, reached: int, planned: int) -> bytes:
    """An mmcv 1.x log up to iteration `reached`, with a validation at every thousandth."""
    noise = random.Random(run)
    handicap = noise.random()
    config = f"runner = dict(type='IterBasedRunner', max_iters={planned})\nevaluation = dict(interval=1000)\n"
    rows: list[dict[str, object]] = [{"exp_name": f"{run}.py", "config": config}]
    for iteration in range(50, reached + 1, 50):
        learned = 1 - math.exp(-iteration / (0.3 * planned))
        loss = round((2.4 - 2 * learned) * (1 + 0.2 * handicap) + noise.gauss(0, 0.03), 5)
        rows.append({"mode": "train", "epoch": 1, "iter": iteration, "memory": 512, "loss": loss, "time": 0.2})
        if iteration % 1000 == 0:
            iou = round((0.78 - 0.08 * handicap) * learned + noise.gauss(0, 0.004), 4)
            metrics = {"mIoU": iou, "mAcc": round(iou + 0.07, 4), "aAcc": round(0.8 + iou / 5, 4)}
            rows.append({"mode": "val", "epoch": 1, "iter": 100, **metrics})
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def pretraining_log(began: datetime, first: int, last: int, planned: int) -> bytes:
    """What one job of Megatron-LM prints, with a line for every tenth iteration from `first` to `last`."""
    arguments = {"global_batch_size": 512, "lr": 0.0003, "seq_length": 2048, "train_iters": planned, "world_size": 16}
    lines = [
        "using world size: 16, data-parallel size: 16",
        "------------------------ arguments ------------------------",
    ]
    lines += [f"  {name} {'.' * (40 - len(name))} {value}" for name, value in arguments.items()]
    lines += ["-------------------- end of arguments ---------------------"]
    for iteration in range(first, last + 1, 10):
        noise = random.Random(iteration)
        loss = 2.6 + 8 * math.exp(-iteration / 150) + 1.2 * math.exp(-iteration / 1500) + noise.gauss(0, 0.02)
        at = began + timedelta(seconds=PRETRAINING_STEP_SECONDS * (iteration - first + 10))
        lines.append(
            f" [{at:%Y-%m-%d %H:%M:%S}] iteration {iteration:8d}/{planned:8d} | consumed samples: {512 * iteration:12d}"
            f" | elapsed time per iteration (ms): {1000 * PRETRAINING_STEP_SECONDS + noise.gauss(0, 20):.1f}"
            f" | learning rate: {0.0003 * min(iteration / 200, 1 - iteration / planned):.6E} | lm loss: {loss:.6E}"
            f" | grad norm: {0.4 + noise.random() / 5:.3f} | number of skipped iterations:   0 |"
        )
    return "".join(f"{line}\n" for line in lines).encode()


def time_limit(at: datetime) -> bytes:
    """What Slurm adds to a job's error output when its time is up."""
    verdict = f"JOB 4101 ON node03 CANCELLED AT {at:%Y-%m-%dT%H:%M:%S} DUE TO TIME LIMIT"
    return f"slurmstepd: error: *** {verdict} ***\n".encode()


def out_of_memory() -> bytes:
    """The error output of a job in which one rank ran out of memory."""
    return (
        b"[rank5]: Traceback (most recent call last):\n"
        b'[rank5]:   File "pretrain_gpt.py", line 245, in <module>\n'
        b"[rank5]:     pretrain(datasets, model_provider, forward_step)\n"
        b"[rank5]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 1.95 GiB. GPU 5 has 312 MiB free.\n"
        b"srun: error: node07: task 5: Exited with exit code 1\n"
    )


def prior() -> bytes:
    """A mixture study's prior: each domain's share of the tokens, as YAML."""
    return yaml.safe_dump({domain: share for domain, (share, _) in _DOMAINS.items()}).encode()


def proxy_results(configs: Mapping[str, Mapping[str, float]]) -> bytes:
    """A table of weights and losses: of proxy runs from before the study, and of these configs, by name."""
    noise, mixtures = random.Random(0), {}
    for number in range(_EARLIER_PROXIES):
        draws = {domain: noise.gammavariate(1, 1) for domain in _DOMAINS}
        mixtures[f"earlier-{number}"] = {domain: draw / sum(draws.values()) for domain, draw in draws.items()}
    rows: list[list[object]] = [["index", *_DOMAINS, "val_loss"]]
    for name, weights in {**mixtures, **configs}.items():
        gain = sum(worth * math.log(0.1 + weights.get(domain, 0)) for domain, (_, worth) in _DOMAINS.items())
        loss = round(3 - 0.4 * gain + random.Random(name).gauss(0, 0.01), 4)
        rows.append([name, *(round(weights.get(domain, 0), 4) for domain in _DOMAINS), loss])
    return encode_csv(rows)
