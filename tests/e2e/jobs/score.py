"""A launched eval: `score.py CHECKPOINT RUN STEP` scores a saved line on held-out points."""

import json
import os
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

checkpoint, run, step = sys.argv[1:]
with open("scored.jsonl", "a") as starts:
    print(json.dumps({"step": int(step), "variables": list(os.environ)}), file=starts)
weights, x = load_file(f"{checkpoint}/model.safetensors"), np.linspace(0, 1, 9)
# The training passes this line on its way to 2x + 1, so its last checkpoint is not its best.
error = float(np.square(weights["line.slope"] * x + weights["line.offset"] - (0.8 * x + 0.8)).mean())
(folder := Path("scores", run)).mkdir(parents=True, exist_ok=True)
(folder / f"{run}_{step}.json").write_text(json.dumps({"results": {"held_out": {"mse": error}}}))
