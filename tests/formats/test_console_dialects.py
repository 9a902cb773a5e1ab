"""The steps that each known trainer prints."""

import math

import pytest

from tests.console_logs import (
    MEGATRON_START,
    TITAN_START,
    entries_of,
    launches_of,
    megatron_step,
    titan_line,
    titan_step,
    told_by,
    traceback,
)
from traintender.domain.log_entries import Accelerators, Dialect, LaunchBegan
from traintender.domain.runs import Plan
from traintender.formats.logs.console import ConsoleLog

TEN_O_CLOCK = 1772359200  # on 1 March 2026


def test_megatron_gives_its_series_its_plan_and_its_arguments():
    told = told_by(
        MEGATRON_START
        + megatron_step(1, loss=None)
        + megatron_step(2)
        + " validation loss at iteration 2 | lm loss value: 2.600000E+00 | lm loss PPL: 1.346374E+01 | \n"
    )
    assert (told.steps, told.times) == ([1, 2], [TEN_O_CLOCK + 1.5, TEN_O_CLOCK + 2.5])
    assert told.losses == {2: 2.5}
    at_two = {name: series[2] for name, series in told.series.items()}
    assert at_two == {"loss": 2.5, "learning_rate": 3e-4, "grad_norm": 0.75, "throughput": 310.5, "step_seconds": 0.25}
    assert told.sources["loss"] == "lm loss"
    assert told.validations == {2: {"val_lm_loss": 2.6, "val_lm_loss_ppl": 13.46374}}
    assert told.plan == Plan(unit="iter", length=100, log_interval=1, validation_interval=50)
    assert told.stated == {
        "bf16": True,
        "eval_interval": 50,
        "log_interval": 1,
        "lr": 0.0003,
        "tokenizer_type": "GPT2BPETokenizer",
        "train_iters": 100,
    }
    assert told.marks[Accelerators].count == 16
    assert told.marks[Dialect].name == "megatron"
    assert told.marks[LaunchBegan].time == TEN_O_CLOCK - 60
    assert not told.has_ended


@pytest.mark.parametrize(
    "prefix", ["", "12: ", " 3: [default2]:", "[rank7]:", "gpu-node4: ", "10.0.0.7: ", "[1,5]<stdout>:"]
)
def test_a_launchers_prefix_changes_nothing(prefix):
    log = MEGATRON_START + megatron_step(1) + megatron_step(2)
    assert told_by("".join(f"{prefix}{line}\r\n" for line in log.splitlines())) == told_by(log)


def test_gpt_neox_marks_its_arguments_and_ends_with_a_validation():
    told = told_by(
        "NeoXArgs.configure_distributed_args() using world size: 4 and model-parallel size: 1 \n"
        "-------------------- arguments --------------------\n"
        "  train_iters ..................... 200.........................updated\n"
        "  hidden_dropout .................. 0.1.........................default\n"
        "---------------- end of arguments ----------------\n"
        " samples/sec: 40.000 | iteration      200/     200 | elapsed time per iteration (ms): 100.0 |"
        " learning rate: 1.000E-04 | approx flops per GPU: 20.0TFLOPS | lm_loss: 5.000000E+00 | loss scale: 8.0 |\n"
        " validation results at the end of training for val data | lm_loss value: 5.100000E+00 | \n"
        " test results at the end of training for test data | lm_loss value: 5.200000E+00 | \n"
    )
    assert (told.losses, told.series["throughput"], told.times) == ({200: 5.0}, {200: 40.0}, [])
    assert told.stated == {"train_iters": 200, "hidden_dropout": 0.1}
    assert told.validations == {200: {"val_lm_loss": 5.1, "test_lm_loss": 5.2}}
    assert told.has_ended


def test_megatron_deepspeed_counts_tokens():
    told = told_by(
        " iteration 5/ 10 | consumed samples: 40 | consumed tokens: 10240 | elapsed time per iteration (ms): 9.0 |"
        " lm loss: 7.0E+00 | moe loss: 1.0E-02 | samples per second: 8.5 | tokens per gpu per second (tgs): 1088.0 |\n"
    )
    assert (told.losses, told.series["tokens"], told.series["throughput"]) == ({5: 7.0}, {5: 10240}, {5: 1088})


def test_the_log_setting_chooses_among_a_lines_losses():
    line = " iteration 5/ 10 | elapsed time per iteration (ms): 9.0 | lm loss: 7.0E+00 | sop loss: 6.0E-01 |\n"
    assert told_by(line, loss="sop loss").losses == {5: 0.6}


def test_megatrons_nan_is_a_loss_also_where_it_is_not_printed():
    counted = megatron_step(2, loss=None).replace("nan iterations:   0", "nan iterations:   1")
    silent = megatron_step(3, loss=None).replace("grad norm: 0.750", "grad norm: nan")
    overflow = silent.replace("  3/", "  4/").replace("skipped iterations:   0", "skipped iterations:   1")
    losses = told_by(megatron_step(1, loss="NAN") + counted + silent + overflow).losses
    assert {step: math.isnan(loss) for step, loss in losses.items()} == {1: True, 2: True, 3: True}


@pytest.mark.parametrize(
    ("why", "kind"),
    [("after 230.5 minutes", "time_limit"), ("at iteration 2", "cancelled"), ("after receiving SIGTERM.", "cancelled")],
)
def test_megatron_that_exits_on_purpose_is_interrupted(why, kind):
    told = told_by(MEGATRON_START + megatron_step(2) + f"[exiting program {why}] datetime: 2026-03-01 10:00:09\n")
    assert not told.has_ended
    assert told.cause.kind == kind
    assert told.failed.is_certain


@pytest.mark.parametrize("closing", ["after training is done", "exiting program at iteration 100"])
def test_megatron_ends_at_its_length(closing):
    told = told_by(MEGATRON_START + megatron_step(100) + f"[{closing}] datetime: 2026-03-01 10:02:00\n")
    assert told.has_ended
    assert told.failed is None


def test_torchtitan_gives_its_series_and_its_end():
    validation = titan_line("\x1b[33mvalidate step: 10  \x1b[32mloss:  4.7500  memory: 9.00GiB(11.25%)  tps: 40,000")
    told = told_by(TITAN_START + titan_step(10) + validation + titan_line("Training completed"))
    assert told.series == {"loss": {10: 4.5}, "grad_norm": {10: 0.6}, "throughput": {10: 12345}}
    assert (told.times, told.validations) == ([TEN_O_CLOCK + 10.25], {10: {"val_loss": 4.75}})
    assert (told.plan.length, told.marks[Accelerators].count, told.stated["global_batch_size"]) == (30, 8, 8)
    assert told.has_ended


def test_ranks_that_log_one_step_give_it_once_with_the_real_loss_even_if_one_lags():
    ahead = titan_step(1, "-1.00000") + titan_step(2, "-2.00000") + titan_step(3, "-4.00000")
    told = told_by(TITAN_START + ahead + titan_step(1, "9.00000", rank=7) + titan_step(2, "8.00000", rank=7))
    assert (told.steps, told.losses) == ([1, 2, 3], {1: 9.0, 2: 8.0})


@pytest.mark.parametrize("line", [megatron_step(7, loss="2.512345E+00"), titan_step(7, loss="2.512345")])
@pytest.mark.parametrize("glued", ["", "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-01T11:00:00 ***\n"])
def test_a_torn_line_gives_no_cut_number(line, glued):
    for end in range(len(line)):
        assert told_by(TITAN_START + line[:end] + glued).losses in ({}, {7: 2.512345})


def test_each_launch_in_a_file_has_its_own_steps_and_ending():
    first, second, third = launches_of(
        MEGATRON_START
        + megatron_step(1)
        + megatron_step(2)
        + traceback("ValueError: bad batch")
        + MEGATRON_START
        + traceback("OSError: [Errno 28] No space left on device")
        + MEGATRON_START
        + megatron_step(3)
    )
    assert (first.steps, first.cause.kind, first.cause.line) == ([1, 2], "exception", 20)
    assert (second.steps, second.cause.kind) == ([], "disk_full")
    assert (third.steps, third.failed, third.plan.length) == ([3], None, 100)


def test_a_step_that_goes_back_begins_a_launch_without_a_banner():
    def step(number):
        return f" iteration {number}/ 9 | elapsed time per iteration (ms): 9.0 | lm loss: 7.0E+00 |\n"

    first, second = launches_of(step(4) + step(5) + traceback("KeyError: 'text'") + step(3))
    assert (first.steps, first.cause.message, second.steps, second.failed) == ([4, 5], "KeyError: 'text'", [3], None)


STRAYS = [
    "",
    "Collecting numpy\nSuccessfully installed numpy-2.0\n",
    "step: 1 of 3, unpacking\niteration 3/10 of the solver\nloss: see notes ... later\n",
    "Map: 100%|██████████| 500/500 [00:01<00:00, 400.00 examples/s]\n100%|██████████| 20/20 [00:02<00:00,  9.00it/s]\n",
    "\x00\xff\x1b[31m\r\r\n",
]


@pytest.mark.parametrize("text", STRAYS)
def test_a_stray_file_is_no_run_and_says_nothing(text):
    assert ConsoleLog().recognise("run/job.out", text.encode(), None) is None
    assert entries_of(text) == []


@pytest.mark.parametrize(
    ("path", "work_dir"), [("a/b/job.out", "a/b"), ("a/logs/job.out", "a"), ("logs/job.out", ""), ("job.out", "")]
)
@pytest.mark.parametrize("head", [MEGATRON_START, TITAN_START, megatron_step(1), titan_step(1)])
def test_a_trainers_log_makes_a_run_of_its_folder(path, work_dir, head):
    assert ConsoleLog().recognise(path, head.encode(), None) == work_dir
