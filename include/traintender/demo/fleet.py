"""The demo fleet: its fleet file, and the order in which its files arrive."""

import os
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import yaml

from traintender.core.storage.folder import Folder
from traintender.demo import cluster, files
from traintender.demo.checkpoint import checkpoint

_FLEET = b"""\
# SYNTHETIC: traintender made up every file and number of this fleet. Delete this folder to start afresh.
output: output
settle: 3s
evals:
  synthetic-pretraining:
    path: inputs/evals/{run}
    batch_size: 512
    sequence_length: 2048
    rampup: [32, 32, 200000]
  synthetic-finetuning:
    path: inputs/scores/{run}
io_benchmarks:
  synthetic-storage:
    path: inputs/io
responses:
  synthetic-math:
    path: inputs/responses
    tokenizer: inputs/tokenizer.json
    topic_field: subject
    ks: [1, 2, 4]
trainings:
  synthetic-segmentation:
    path: inputs/work_dirs
    publish_to: published
    give_up_after: 52w
  synthetic-pretraining:
    path: inputs/pretraining
    give_up_after: 52w
  synthetic-finetuning:
    path: inputs/finetuning
    give_up_after: 52w
    on_checkpoint:
      command: [sh, submit.sh, score, "{run}", "{step}", "{checkpoint}"]
      results_within: 52w
    best_by: {synthetic_quiz/acc: max}
    publish_to: finetuned
    promote: {alias: production}
mixtures:
  synthetic-study:
    prior: inputs/prior.yaml
    count: 16
    max_rounds: 5
    weights: inputs/proxies.csv
    losses: inputs/proxies.csv
    target: val_loss
    on_config:
      command: [sh, submit.sh, proxy, "{name}", "{config}"]
      results_within: 52w
"""
_EVAL_RUNS = {"synthetic-small": 0.8, "synthetic-large": 1.0, "synthetic-unstable": 0.92}
_EVALS_BEFORE = 12  # checkpoints that were evaluated before the first arrival
_REGRESSION = ("synthetic-unstable", 12_000)  # the run, and the step from which on it has forgotten much
_ACCELERATORS = (1, 8, 2)
_STALLED_SECONDS = 2 * 3600
_PLANNED = 2000
_LONG_RUN, _LONG_PLANNED = "synthetic-upernet_16k", 16_000
_RESTARTED_RUN, _CRASHED_RUN, _PRETRAINING_PLANNED = "synthetic-gpt-1b", "synthetic-gpt-7b", 8000
_CYCLES_AT_START = 3  # one finished training, and one halfway
_FINETUNING_SCORES = {1000: 0.52, 2000: 0.6, 3000: 0.66, 4000: 0.655}  # by step; the last is not the best
_EPOCH = datetime(2025, 1, 1, tzinfo=UTC)


class DemoFleet:
    """A synthetic fleet in one folder, which gains files on request.

    Files arrive in a fixed order, so a count of arrivals is all the state that a restart needs.
    """

    def __init__(self, root: Path) -> None:
        self._root = root
        self._inputs = Folder(root / "inputs")
        self._kinds = (self._evaluate, self._benchmark, self._sample, self._train, self._try_mixtures)

    def create(self) -> Path:
        """Write what is not there yet, and return the fleet file."""
        if not (self._root / "fleet.yaml").exists():
            self._inputs.write("tokenizer.json", files.tokenizer())
            self._inputs.write("prior.yaml", files.prior())
            Folder(self._root).write("submit.sh", cluster.SUBMIT)
            self._write_history()
            while self._arrivals() < _CYCLES_AT_START * len(self._kinds):
                self.grow()
            Folder(self._root).write("fleet.yaml", _FLEET)
        return self._root / "fleet.yaml"

    def grow(self) -> str:
        """Let the next files arrive, and say which."""
        arrivals = self._arrivals()
        cycle, kind = divmod(arrivals, len(self._kinds))
        news = self._kinds[kind](cycle)
        for run, step, _ in cluster.take_jobs(self._root, "score"):
            self._score(run, int(step))
            news += f"; a launched job scored step {int(step):,} of {run}"
        self._inputs.write("arrivals", str(arrivals + 1).encode())
        return news

    def _arrivals(self) -> int:
        return int(self._inputs.read("arrivals")) if self._inputs.stat("arrivals") else 0

    def _write_history(self) -> None:
        """What happened before the demo began: evals, benchmarks, pretrainings, and a training that has hung."""
        for cycle in range(-_EVALS_BEFORE, 0):
            self._evaluate(cycle)
        for cycle in range(-2 * len(_ACCELERATORS), 0):
            self._benchmark(cycle)
        self._write_pretrainings()
        self._score(self._finetune(0), 1000)
        run = "synthetic-pspnet_8k"
        log = f"work_dirs/{run}/{_EPOCH:%Y%m%d_%H%M%S}.log.json"
        self._inputs.write(log, files.training_log(run, 4650, 8000))
        os.utime(self._inputs.address_of(log), (time.time() - _STALLED_SECONDS,) * 2)

    def _write_pretrainings(self) -> None:
        """One run has met its time limit, and one has crashed. Both last saved at iteration 1,000."""
        ended = _EPOCH + timedelta(seconds=1250 * files.PRETRAINING_STEP_SECONDS)
        for run, ending in ((_RESTARTED_RUN, files.time_limit(ended)), (_CRASHED_RUN, files.out_of_memory())):
            folder = self._inputs.at(f"pretraining/{run}")
            folder.write("checkpoints/iter_0001000/mp_rank_00/model_optim_rng.pt", checkpoint(run, 1000))
            folder.write("checkpoints/latest_checkpointed_iteration.txt", b"1000")
            folder.write("slurm-4101.out", files.pretraining_log(_EPOCH, 10, 1250, _PRETRAINING_PLANNED))
            folder.write("slurm-4101.err", ending)

    def _evaluate(self, cycle: int) -> str:
        step = 1000 * (_EVALS_BEFORE + cycle + 1)
        for run, skill in _EVAL_RUNS.items():
            kept = 0.6 if run == _REGRESSION[0] and step >= _REGRESSION[1] else 1
            self._inputs.write(f"evals/{run}/{run}_{step}.json", files.eval_results(run, step, kept * skill))
        return f"evals arrived for step {step:,}"

    def _benchmark(self, cycle: int) -> str:
        repeat, setup = divmod(cycle + 2 * len(_ACCELERATORS), len(_ACCELERATORS))
        folder = f"io/{_ACCELERATORS[setup]}-accelerators/run{repeat + 1}"
        for path, data in files.dlio_run(_ACCELERATORS[setup], repeat, _EPOCH + timedelta(hours=cycle)).items():
            self._inputs.write(f"{folder}/{path}", data)
        return f"the benchmark {folder} finished"

    def _sample(self, cycle: int) -> str:
        self._inputs.write(f"responses/seed-{cycle:05d}.jsonl", files.responses(cycle))
        return f"responses arrived for seed {cycle}"

    def _try_mixtures(self, cycle: int) -> str:
        """Play the trainer of the proxy runs that `on_config` has submitted."""
        jobs = sorted([*cluster.finished_jobs(self._root, "proxy"), *cluster.take_jobs(self._root, "proxy")])
        configs = {name: yaml.safe_load(Path(path).read_bytes())["train"] for name, path in jobs}
        self._inputs.write("proxies.csv", files.proxy_results(configs))
        return f"proxy runs have finished {len(configs)} mixture configs"

    def _finetune(self, saves_before: int) -> str:
        """Take the finetuning to its next checkpoint, for which `on_checkpoint` submits a job. Returns the run."""
        number, saves = divmod(saves_before, len(_FINETUNING_SCORES))
        run, reached = f"synthetic-finetune_seed{number + 1}", 1000 * (saves + 1)
        log = f"{_EPOCH + timedelta(hours=number):%Y%m%d_%H%M%S}.log.json"
        self._inputs.write(f"finetuning/{run}/iter_{reached}.pth", checkpoint(run, reached))
        self._inputs.write(f"finetuning/{run}/{log}", files.training_log(run, reached, max(_FINETUNING_SCORES)))
        return run

    def _score(self, run: str, step: int) -> None:
        self._inputs.write(f"scores/{run}/{run}_{step}.json", files.one_score(run, _FINETUNING_SCORES[step]))

    def _train(self, cycle: int) -> str:
        if cycle >= _CYCLES_AT_START - 1:
            self._finetune(cycle - _CYCLES_AT_START + 2)
        if (resumed := 2000 + 100 * cycle) <= _PRETRAINING_PLANNED:
            second_job = files.pretraining_log(_EPOCH + timedelta(minutes=100), 1010, resumed, _PRETRAINING_PLANNED)
            self._inputs.write(f"pretraining/{_RESTARTED_RUN}/slurm-4188.out", second_job)
        if (far := 4000 + 250 * cycle) <= _LONG_PLANNED:
            if far % 4000 == 0:
                self._inputs.write(f"work_dirs/{_LONG_RUN}/iter_{far}.pth", checkpoint(_LONG_RUN, far))
            long_log = f"work_dirs/{_LONG_RUN}/{_EPOCH:%Y%m%d_%H%M%S}.log.json"
            self._inputs.write(long_log, files.training_log(_LONG_RUN, far, _LONG_PLANNED))
        number, thousands = divmod(cycle, _PLANNED // 1000)
        run, reached = f"synthetic-fcn_2k_seed{number + 1}", 1000 * (thousands + 1)
        log = f"{_EPOCH + timedelta(hours=number):%Y%m%d_%H%M%S}.log.json"
        self._inputs.write(f"work_dirs/{run}/iter_{reached}.pth", checkpoint(run, reached))
        self._inputs.write(f"work_dirs/{run}/{log}", files.training_log(run, reached, _PLANNED))
        return f"{run} reached iteration {reached:,} of {_PLANNED:,}"
