"""The `log.pattern` setting, and the manual's recipes for it."""

import math

import pytest

from tests.console_logs import launches_of, recipe, told_by, traceback
from traintender.domain.log_entries import CountsFromZero
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs.console import ConsoleLog

SIMPLE = r"it (?P<step>\d+) loss (?P<loss>\S+)"


def test_groups_become_series_under_their_known_names():
    told = told_by(
        "\x1b[1mupdate 1,000 of 5000: nll=2.5 lr=1e-3 acc=0.25\x1b[0m\nholdout 0.5\n",
        pattern=[
            r"update (?P<update>[\d,]+) of (?P<planned>\d+): nll=(?P<nll>\S+) lr=(?P<lr>\S+) acc=(?P<accuracy>\S+)",
            r"holdout (?P<val_accuracy>\S+)",
        ],
        step="update",
        loss="nll",
    )
    assert told.series == {"loss": {1000: 2.5}, "learning_rate": {1000: 0.001}, "accuracy": {1000: 0.25}}
    assert (told.sources["loss"], told.plan.length) == ("nll", 5000)
    assert told.validations == {1000: {"val_accuracy": 0.5}}


def test_a_pattern_may_start_at_the_lines_start_or_after_its_prefix():
    assert told_by("3: [rank0]: it 1 loss 2\n", pattern=f"^{SIMPLE}").losses == {1: 2}
    assert told_by("3: 2.5\n", pattern=r"^(?P<step>\d+): (?P<loss>\S+)").losses == {3: 2.5}


def test_a_value_that_is_no_number_is_left_out_and_a_step_that_is_none_drops_its_line():
    told = told_by("it 1 loss n/a\nit 2.5 loss 3\nit 1e99 loss 3\n", pattern=r"it (?P<step>\S+) loss (?P<loss>\S+)")
    assert (told.steps, told.losses) == ([1], {})


@pytest.mark.parametrize("pattern", [SIMPLE, r"it (?P<step>\d+)( loss (?P<loss>\d+\.\d+))?"])
@pytest.mark.parametrize("glued", ["", "slurmstepd: error: *** JOB 1 ON n1 CANCELLED AT 2026-03-01T11:00:00 ***\n"])
def test_a_torn_line_gives_no_cut_number(pattern, glued):
    line = "it 120 loss 31.25 ms 7"
    for end in range(len(line)):
        told = told_by(line[:end] + glued, pattern=pattern)
        assert (told.steps, told.losses) in (([], {}), ([120], {}), ([120], {120: 31.25}))


def test_a_step_that_goes_back_begins_a_launch():
    log = "it 5 loss 2\nit 6 loss 1\n" + traceback("ValueError: x") + "it 5 loss 3\n"
    first, second = launches_of(log, pattern=SIMPLE)
    assert (first.losses, first.cause.kind, second.losses, second.failed) == ({5: 2, 6: 1}, "exception", {5: 3}, None)


def test_a_file_is_a_run_if_the_pattern_finds_a_step_or_the_setting_names_it():
    recognise = ConsoleLog().recognise
    assert recognise("a/x.log", b"it 1 loss 2\n", LogSettings(pattern=SIMPLE)) == "a"
    assert recognise("a/x.log", b"starting\n", LogSettings(pattern=SIMPLE)) is None
    assert recognise("a/x.log", b"starting\n", LogSettings(pattern=SIMPLE, file="x.log")) == "a"


def test_the_recipe_for_nanogpt():
    told = told_by(
        "max_iters = 5000\nstep 0: train loss 4.2000, val loss 4.3000\n"
        "iter 0: loss 4.2500, time 900.00ms, mfu -100.00%\niter 10: loss nan, time 20.00ms, mfu 3.00%\n",
        **recipe("nanogpt"),
    )
    assert (told.steps, told.losses[0], told.validations) == ([0, 10], 4.25, {0: {"val_loss": 4.3}})
    assert math.isnan(told.losses[10])
    assert told.plan.length == 5000
    assert CountsFromZero in told.marks


def test_the_recipe_for_modded_nanogpt():
    told = told_by(
        "step:0/20 val_loss:10.8000 train_time:1ms step_avg:nanms\n"
        "step:1/20 train_loss:10.5000 train_time:9ms step_avg:nanms\nstep:2/20 train_time:19ms step_avg:9.50ms\n",
        **recipe("nanogpt"),
    )
    assert (told.steps, told.losses, told.validations) == ([1, 2], {1: 10.5}, {0: {"val_loss": 10.8}})
    assert told.plan.length == 20
    assert CountsFromZero not in told.marks


def test_the_recipes_for_llmc():
    told = told_by(
        "step    1/900 | loss 9.500000 (+nanz)| norm 2.5000 (+nanz)| lr 1.00e-06 | 40.00 ms | 30.0% bf16 MFU |"
        " 120000 tok/s\nval loss 9.250000\n",
        **recipe("llmc"),
    )
    at_one = {name: series[1] for name, series in told.series.items()}
    assert at_one == {"loss": 9.5, "grad_norm": 2.5, "learning_rate": 1e-6, "throughput": 120000}
    assert (told.validations, told.plan.length) == ({1: {"val_loss": 9.25}}, 900)
    told = told_by("s:0 tel:9.7500\ns:0 trl:9.5000 lr:0.000100 norm:2.50\ns:1 tel:9.0000\n", **recipe("llmc-main-log"))
    assert (told.losses, told.validations) == ({0: 9.5}, {0: {"val_loss": 9.75}, 1: {"val_loss": 9.0}})


@pytest.mark.parametrize("value", ["{}", "np.float64({})"])
def test_the_recipe_for_verl(value):
    logged = {"actor/pg_loss": -0.02, "actor/grad_norm": 1.5, "val-core/openai/gsm8k/acc/mean@1": 0.5}
    fields = " - ".join(f"{name}:{value.format(one)}" for name, one in (logged | {"critic/score/mean": 0.4}).items())
    ray = "\x1b[36m(TaskRunner pid=12)\x1b[0m "
    told = told_by(f"{ray}Total training steps: 30\n{ray}step:3 - {fields}\n", **recipe("verl"))
    assert told.series == {"score": {3: 0.4}, "policy_objective": {3: -0.02}, "grad_norm": {3: 1.5}}
    assert (told.validations, told.plan.length) == ({3: {"val_score": 0.5}}, 30)
