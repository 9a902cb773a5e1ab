"""The console output of the Hugging Face Trainer, OpenMMLab and Lightning."""

import pytest

from tests.console_logs import entries_of, launches_of, told_by, traceback
from traintender.domain.log_entries import CountsEpochs, Runtime
from traintender.domain.runs import Plan
from traintender.formats.logs.console import ConsoleLog

WIPE = f"\r{' ' * 50}\r"
CLOSING = "{'train_runtime': 12.5, 'train_samples_per_second': 2.0, 'train_loss': 9.9, 'epoch': 1.0}\n"


def bars(steps, total=10):
    return "".join(f"\r{step * 100 // total:3}%|██   | {step}/{total} [00:01<00:02,  1.50s/it]" for step in steps)


def logged(loss):
    return f"{{'loss': {loss}, 'grad_norm': 0.5, 'learning_rate': 5e-05, 'epoch': 0.3}}\n"


def test_the_trainers_dicts_take_the_step_of_the_bar_that_is_drawn_after_them():
    evaluation = "\n" + "".join(f"{bars([step], 4)}\x1b[A\n" for step in range(5))
    told = told_by(
        bars([0, 1, 2])
        + (WIPE + logged(3.0) + bars([3, 4, 6]))
        + (WIPE + logged("'2.5'") + bars([6]) + evaluation)
        + (WIPE + "{'eval_loss': 2.75, 'eval_runtime': 0.1, 'epoch': 0.6}\n" + bars([6, 10]))
        + (WIPE + CLOSING + bars([10]) + "\n" + bars(range(5), 4))
    )
    assert (told.steps, told.losses, told.plan.length) == ([3, 6, 10], {3: 3.0, 6: 2.5}, 10)
    assert (told.series["learning_rate"][3], told.series["grad_norm"][3]) == (5e-05, 0.5)
    assert told.validations == {6: {"eval_loss": 2.75}}
    assert told.has_ended
    assert told.marks[Runtime].seconds == 12.5


def test_buffered_dicts_take_the_steps_at_which_the_bar_was_wiped():
    log = bars(range(4)) + WIPE + bars(range(3, 7)) + WIPE + bars(range(6, 9)) + logged(3.0) + logged(2.0) + bars([9])
    told = told_by(log)
    assert (told.steps, told.losses) == ([3, 6, 9], {3: 3.0, 6: 2.0})


def test_an_evaluation_flushes_the_buffer_and_wipes_a_bar_of_its_own():
    nested = "\n" + bars([0], 4) + "\x1b[A"
    told = told_by(
        (bars([0]) + WIPE + bars([2]) + logged(3.0) + nested)
        + (WIPE + "\n" + WIPE + "\x1b[A" + bars([3]) + nested + "\n" + WIPE[:-1] + "\x1b[A")
        + (bars([4]) + WIPE + bars([6]) + "{'eval_loss': 2.75, 'epoch': 0.3}\n" + logged(2.0))
    )
    assert (told.losses, told.validations) == ({2: 3.0, 6: 2.0}, {3: {"eval_loss": 2.75}})


def test_dicts_without_wipes_are_spread_up_to_the_bar():
    assert told_by(bars(range(9)) + logged(3.0) + logged(2.0)).losses == {4: 3.0, 8: 2.0}


def test_a_bar_that_may_be_anybodys_gives_no_steps():
    assert entries_of(bars(range(11)) + "\n") == []


def test_a_trainer_that_dies_before_its_first_dict_is_known_by_its_frames():
    crash = traceback("torch.OutOfMemoryError: CUDA out of memory.").replace(
        '/code/loop.py", line 12, in step', '/env/transformers/trainer.py", line 2200, in train'
    )
    log = bars(range(3)) + crash + bars([4]) + "\n"  # the bar is drawn once more as the process ends
    told = told_by(log)
    assert ConsoleLog().recognise("run/job.err", log.encode(), None) == "run"
    assert (told.steps, told.plan.length, told.cause.kind) == ([4], 10, "out_of_memory")


def test_a_bar_that_goes_on_takes_an_error_back_and_another_programs_bar_does_not():
    crashed = bars(range(3)) + traceback("ValueError: bad")
    assert told_by(crashed + bars(range(3, 7))).failed is None
    assert told_by(crashed + bars(range(50), 50)).cause.message == "ValueError: bad"


def test_a_bar_that_starts_again_is_a_new_launch():
    first, second = launches_of(
        bars(range(5)) + WIPE + logged(3.0) + bars([4, 5]) + traceback("ValueError: bad") + bars([0, 5, 6])
    )
    assert (first.steps, first.cause.kind) == ([4, 5], "exception")
    assert (second.steps, second.failed, second.plan.length) == ([6], None, 10)


def test_a_crash_in_the_final_save_comes_with_the_end():
    told = told_by(bars(range(11)) + CLOSING + traceback("OSError: [Errno 122] Disk quota exceeded"))
    assert told.steps == [10]
    assert told.has_ended
    assert told.cause.kind == "disk_full"


def test_mmengine_by_iterations():
    told = told_by(
        "04/20 10:00:00 - mmengine - \x1b[4m\x1b[97mINFO\x1b[0m - Iter(train) [  50/4000]  base_lr: 1.0000e-02"
        " lr: 1.0000e-03  eta: 1:00:53  time: 0.2500  memory: 900  loss: 0.7500  decode.loss_ce: 0.5000\n"
        "04/20 10:00:01 - mmengine - INFO - Iter(val) [ 5/63]    eta: 0:00:09  time: 0.1  memory: 100  \n"
        "04/20 10:00:09 - mmengine - INFO - Iter(val) [63/63]    aAcc: 96.1500  mIoU: 78.6800  time: 0.5976\n"
    )
    assert told.series == {"loss": {50: 0.75}, "learning_rate": {50: 0.001}, "step_seconds": {50: 0.25}}
    assert (told.validations, told.plan) == ({50: {"aAcc": 96.15, "mIoU": 78.68}}, Plan(unit="iter", length=4000))


@pytest.mark.parametrize(
    ("start", "line", "steps"),
    [
        (
            "train_cfg = dict(max_epochs=12, type='EpochBasedTrainLoop')\n",
            "2026/03/01 10:00:0{0} - mmengine - INFO - Epoch(train)  [{0}][ 50/200]  lr: 2.0e-02  loss: 1.5000\n",
            [50, 250],
        ),
        (
            "2026-03-01 10:00:00,000 - mmdet - INFO - workflow: [('train', 1)], max: 12 epochs\n",
            "2026-03-01 10:00:0{0},000 - mmdet - INFO - Epoch [{0}][50/200]\tlr: 2.0e-02, loss: 1.5000, memory: 9\n",
            [50, 50],
        ),
    ],
)
def test_openmmlab_by_epochs_counts_steps_as_its_json_does(start, line, steps):
    told = told_by(start + line.format(1) + line.format(2))
    assert (told.epochs, told.steps, told.losses[50], told.times[1] - told.times[0]) == ([1, 2], steps, 1.5, 1)
    assert told.plan == Plan(unit="epoch", length=12)
    assert CountsEpochs in told.marks


def test_mmengines_own_text_log_belongs_to_the_folder_above_its_launchs():
    head = b"2026/03/01 10:00:00 - mmengine - INFO - Checkpoints will be saved to /runs/a.\n"
    assert ConsoleLog().recognise("a/20260301_100000/20260301_100000.log", head, None) == "a"


@pytest.mark.parametrize(
    ("line", "plan"),
    [
        ("`Trainer.fit` stopped: `max_epochs=10` reached.", Plan(unit="epoch", length=10)),
        ("`Trainer.fit` stopped: `max_steps=500` reached.", Plan(unit="iter", length=500)),
        ("Monitored metric val_loss did not improve in the last 3 records. Signaling Trainer to stop.", None),
    ],
)
def test_lightning_says_that_it_ended(line, plan):
    told = told_by(f"GPU available: True (cuda), used: True\n{line}\nGPU available: True (cuda), used: True\n")
    assert told.has_ended
    assert told.plan == plan
    assert told.steps == []


def test_lightning_trains_on_past_an_error_and_past_a_stop_that_comes_too_early():
    def epoch(number):
        return f"\rEpoch {number}:  50%|██  | 5/10 [00:01<00:01,  5.00it/s, v_num=0]"

    assert told_by(epoch(0) + traceback("OSError: flaky") + epoch(1) + epoch(2)).failed is None
    assert not told_by(epoch(0) + "Signaling Trainer to stop.\n" + epoch(1)).has_ended
