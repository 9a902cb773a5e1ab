"""A launched proxy training: `proxy.py CONFIG NAME` fits a character bigram model to a mixture of text domains."""

import json
import sys
from pathlib import Path

import numpy as np

STEPS, BATCH, RATE, LETTERS = 60, 2048, 25.0, 128


def pairs(domain):
    letters = np.frombuffer(Path(f"text/{domain}.txt").read_bytes(), np.uint8).astype(int) % LETTERS
    return letters[:-1] * LETTERS + letters[1:]


def loss_and_gradient(logits, batch):
    shares = np.bincount(batch, minlength=LETTERS**2).reshape(LETTERS, LETTERS) / len(batch)
    log_p = logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
    return float(-(shares * log_p).sum()), np.exp(log_p) * shares.sum(axis=1, keepdims=True) - shares


config, name = sys.argv[1:]
(folder := Path("proxies", name)).mkdir(parents=True)  # fails for a second launch
weights = json.loads(Path(config).read_text())
texts, random = {domain: pairs(domain) for domain in weights}, np.random.default_rng(0)
logits, rows = np.zeros((LETTERS, LETTERS)), []
for step in range(1, STEPS + 1):
    batch = np.concatenate([random.choice(texts[domain], round(BATCH * weight)) for domain, weight in weights.items()])
    loss, gradient = loss_and_gradient(logits, batch)
    logits -= RATE * gradient
    rows.append({"step": step, "train_loss": loss})
rows.append({"step": STEPS, "val_loss": loss_and_gradient(logits, pairs("held_out"))[0]})
(folder / "metrics.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
