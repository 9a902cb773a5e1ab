"""Publishing beside the script that it replaces and beside boto3's `upload_file`, and consolidating DCP.

`python -m benchmarks.publish [safetensors] [dcp] [script]` runs only those parts.
"""

import json
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch.distributed import checkpoint as dcp

from tests import servers

SCRIPT = Path(__file__).parents[2] / "shared/reference/gather_models.py"
PROGRAM = Path(sys.executable).with_name("traintender")
RUN, REPEATS = "net_1k_synthetic", 3
LAYER = 4 << 20  # values in a tensor
# The script needs mmcv 1.x for three helper functions, which mmengine has under the same names.
BASELINE = """
import glob, runpy, sys, time, boto3, mmengine
sys.modules["mmcv"] = mmengine
script, *sys.argv[1:] = sys.argv[1:]
runpy.run_path(script, run_name="__main__")
while not (files := glob.glob("gathered/*/*.pth")):
    time.sleep(0.01)
boto3.client("s3").upload_file(files[0], "fleet", "script/model.pth")
"""
UPLOAD_ALONE = "import sys, boto3; boto3.client('s3').upload_file(sys.argv[1], 'fleet', 'alone')"


def write_run(root: Path, gigabytes: float, *, adam: bool = True) -> Path:
    count = round(gigabytes * 1e9 / (4 * LAYER * (3 if adam else 1)))
    weights = {f"layer{n}.weight": torch.rand(LAYER) for n in range(count)}
    state = {n: {"exp_avg": torch.rand(LAYER), "exp_avg_sq": torch.rand(LAYER)} for n in range(count if adam else 0)}
    folder = root / "work_dirs" / RUN
    folder.mkdir(parents=True, exist_ok=True)
    torch.save({"meta": {"iter": 1000}, "state_dict": weights, "optimizer": {"state": state}}, folder / "iter_1000.pth")
    row = {"mode": "train", "epoch": 1, "iter": 1000, "memory": 1, "loss": 0.1, "mIoU": 0.5}
    (folder / "20300101_000000.log.json").write_text(json.dumps(row) + "\n")
    (root / "configs").mkdir(exist_ok=True)
    (root / "configs" / f"{RUN}.py").touch()
    os.sync()
    return folder / "iter_1000.pth"


def measure(root: Path, *command: object, kind: str = "RssAnon") -> tuple[float, float, float]:
    """CPU seconds with all children, the peak of a kind of memory in MB, and GB read from disk."""
    before, peak = resource.getrusage(resource.RUSAGE_CHILDREN), 0
    with subprocess.Popen(list(map(str, command)), cwd=root, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text().partition(f"{kind}:")[2]
            peak = max(peak, int(status.split()[0]) if status else 0)
            time.sleep(0.02)
    assert process.returncode == 0
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return seconds, peak * 1024 / 1e6, (after.ru_inblock - before.ru_inblock) * 512 / 1e9


@contextmanager
def empty_server() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as folder, servers.s3_server(Path(folder)) as endpoint:
        os.environ.update(servers.client_environment(endpoint))
        yield


def publish(root: Path, prefix: str, configs: str = "configs") -> tuple[float, float, float]:
    return measure(root, PROGRAM, "publish", "work_dirs", configs, f"s3://fleet/{prefix}", "models.json")


def published(prefix: str) -> dict:
    client = servers.s3_client(os.environ["AWS_ENDPOINT_URL"])
    (model,) = json.load(client.get_object(Bucket="fleet", Key=f"{prefix}/models.json")["Body"])["models"]
    return model


def compare(root: Path, gigabytes: float) -> None:
    checkpoint = write_run(root, gigabytes)
    ours, theirs = [], []
    for _ in range(REPEATS):
        with empty_server():
            ours.append(publish(root, "models"))
            if SCRIPT.exists():
                arguments = ("work_dirs", "configs", "gathered", "models.json", "--filter", "net")
                theirs.append(measure(root, sys.executable, "-c", BASELINE, SCRIPT, *arguments))
                shutil.rmtree(root / "gathered")
    with empty_server(), checkpoint.open("rb") as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        read = publish(root, "models")[2]
    print(f"Publishing a checkpoint of {checkpoint.stat().st_size / 1e9:.2f} GB, a third of it weights")
    medians = [statistics.median(one[0] for one in runs) for runs in (ours, theirs) if runs]
    for name, runs, seconds in zip(("traintender", "the script"), (ours, theirs), medians, strict=False):
        print(f"  {name}: {seconds:.1f} s of CPU, {max(one[1] for one in runs):,.0f} MB")
    print(f"  ratio: {medians[0] / medians[1]:.2f}" if theirs else f"  the script is not at {SCRIPT}")
    print(f"  read from disk with the checkpoint out of the page cache: {read:.2f} GB")


def huge(root: Path) -> None:
    original = torch.load(write_run(root, 4.5, adam=False), mmap=True)["state_dict"]
    seconds, memory, _ = publish(root, "huge")
    client = servers.s3_client(os.environ["AWS_ENDPOINT_URL"])
    model = published("huge")
    client.download_file("fleet", model["model_path"].removeprefix("s3://fleet/"), str(root / "download.pth"))
    loaded = torch.load(root / "download.pth", mmap=True)["state_dict"]
    assert all(torch.equal(loaded[name], tensor) for name, tensor in original.items())
    print(f"Weights of {model['size'] / 1e9:.2f} GB: {seconds:.1f} s of CPU, {memory:.0f} MB; equal once downloaded")


def safetensors_beside_upload(root: Path) -> None:
    folder = root / "work_dirs" / RUN / "checkpoint-1000"
    folder.mkdir(parents=True)
    weights = {f"layer{n}.weight": torch.randn(2 * LAYER).bfloat16() for n in range(60)}
    save_file(weights, file := folder / "model.safetensors")
    state = {"global_step": 1000, "max_steps": 1000, "log_history": [{"step": 1000, "loss": 0.1}]}
    (folder / "trainer_state.json").write_text(json.dumps(state))
    (folder / "config.json").write_text("{}")
    ours, theirs = [], []
    for _ in range(REPEATS):
        with empty_server():
            ours.append(publish(root, "models", "-"))
            theirs.append(measure(root, sys.executable, "-c", UPLOAD_ALONE, file))
            assert published("models")["size"] > file.stat().st_size
    medians = [statistics.median(one[0] for one in runs) for runs in (ours, theirs)]
    print(f"Publishing {file.stat().st_size / 1e9:.2f} GB of safetensors")
    for name, runs, seconds in zip(("traintender", "upload_file alone"), (ours, theirs), medians, strict=True):
        print(f"  {name}: {seconds:.2f} s of CPU, {max(one[1] for one in runs):,.0f} MB")
    print(f"  ratio: {medians[0] / medians[1]:.2f}, where the target is at most 1.5")


def distributed(root: Path) -> None:
    """Most of the checkpoint is weights, and its largest tensor alone is more than the memory that is allowed."""
    weights = {"embedding.weight": torch.rand(300_000, 1024)}
    weights |= {f"layer{n}.weight": torch.rand(4096, 4096) for n in range(56)}
    optimizer = {f"state.layer{n}.weight.exp_avg": weights[f"layer{n}.weight"] for n in range(16)}
    run = root / "work_dirs" / RUN
    with warnings.catch_warnings(action="ignore"):
        dcp.save(weights | {"optimizer": optimizer}, checkpoint_id=run / "checkpoint/step-1000", no_dist=True)
    (run / "metrics.csv").write_text("step,loss\n" + "".join(f"{n}00,{1 / n}\n" for n in range(1, 11)))
    source = {"path": "work_dirs", "planned": 1000, "log": {"file": "metrics.csv"}, "publish_to": "s3://fleet/dcp"}
    (root / "fleet.yaml").write_text(json.dumps({"output": "out", "settle": "0s", "trainings": {"all": source}}))
    size = sum(file.stat().st_size for file in run.glob("checkpoint/*/*"))
    with empty_server():
        seconds, memory, _ = measure(root, PROGRAM, "run", "publish", "--fleet", "fleet.yaml", kind="VmHWM")
        model, client = published("dcp"), servers.s3_client(os.environ["AWS_ENDPOINT_URL"])
        prefix = model["model_path"].removeprefix("s3://fleet/")
        keys = [one["Key"] for one in client.list_objects_v2(Bucket="fleet", Prefix=f"{prefix}/")["Contents"]]
        for key in (key for key in keys if key.endswith(".safetensors")):
            client.download_file("fleet", key, str(root / "download"))
            assert all(torch.equal(weights.pop(name), tensor) for name, tensor in load_file(root / "download").items())
    assert not weights
    print(f"A DCP checkpoint of {size / 1e9:.2f} GB, with {model['size'] / 1e9:.2f} GB of weights")
    print(f"  {seconds:.1f} s of CPU, {memory:.0f} MB resident at most, where the target is under 1,000; equal weights")


def beside_the_script(root: Path) -> None:
    compare(root, 1.5)
    compare(root, 6)
    with empty_server():
        huge(root)


if __name__ == "__main__":
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        del os.environ[name]
    parts = {"safetensors": safetensors_beside_upload, "dcp": distributed, "script": beside_the_script}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
