"""The parser of event files, fed bytes directly."""

import json
import math
import random
import struct

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.event_files import NAME, START, event_file, hparams, logged, record, scalars, tensor, text, trainer_arguments
from traintender.core.errors import BadInputError
from traintender.core.limits import LARGEST_EVENT
from traintender.domain import log_entries as entries
from traintender.domain.training_settings import LogSettings
from traintender.formats.logs.tensorboard import TensorBoardLog

FORMAT = TensorBoardLog()
DEFAULT_FOLDER = "runs/Jun29_06-31-19_host"


class Read:
    """What a file gives when it is read in pieces, with the parser stored between them."""

    def __init__(self, data, path=NAME, cuts=(), **log):
        parser, rest, given = FORMAT.new_parser(path, LogSettings(**log)), b"", []
        self.most_held = 0
        for start, end in zip([0, *cuts], [*cuts, len(data)], strict=True):
            parsed, used = parser.parse(rest := rest + data[start:end])
            given, rest = given + parsed, rest[used:]
            self.most_held = max(self.most_held, len(rest))
            parser = FORMAT.parser.model_validate(
                json.loads(json.dumps(parser.model_dump(mode="json"), allow_nan=False))
            )
        self.entries = []
        for entry in given + parser.finish(rest):
            self.entries += _rows(entry) if isinstance(entry, entries.Points) else [entry]

    def all(self, kind):
        return [one for one in self.entries if isinstance(one, kind)]

    def series(self, name="loss"):
        return [(row["step"], row[name]) for row in self.all(dict) if name in row]

    @property
    def steps(self):
        return [row["step"] for row in self.all(dict)]

    @property
    def validations(self):
        return [(one.position.step, one.metrics) for one in self.all(entries.Validation)]

    @property
    def stated(self):
        return {name: value for one in self.all(entries.Stated) for name, value in one.values.items()}

    @property
    def planned(self):
        return next((one.plan.length for one in self.all(entries.Planned)), None)


def _rows(points):
    return [
        {"step": step, "epoch": points.epochs[at], "time": points.times[at]}
        | {name: column[at] for name, column in points.values.items() if column[at] is not None}
        for at, step in enumerate(points.steps)
    ]


def losses(*steps):
    return b"".join(scalars(step, {"loss": step / 4}) for step in steps)


def test_a_step_has_its_series_and_its_time_whatever_their_order():
    read = Read(
        event_file(
            scalars(0, {"lr": 0.5, "Loss/aux": 9, "Loss/train": 0.1, "grad_norm": 3}),
            scalars(10, {"lr": 0.25, "Loss/aux": 9, "Loss/train": 0}),
        )
    )
    assert read.all(dict) == [
        {"step": 0, "epoch": 0, "time": START, "loss": 0.10000000149011612, "learning_rate": 0.5, "grad_norm": 3},
        {"step": 10, "epoch": 0, "time": START + 10, "loss": 0, "learning_rate": 0.25},
    ]
    assert entries.SeriesSource("loss", "Loss/train") in read.entries
    assert read.all(entries.CountsFromZero)


@pytest.mark.parametrize(
    "fields",
    [
        {"dtype": "DT_FLOAT", "float_val": [2]},
        {"dtype": "DT_FLOAT", "tensor_content": struct.pack("<f", 2)},
        {"dtype": "DT_DOUBLE", "double_val": [2]},
        {"dtype": "DT_INT64", "int64_val": [2]},
        {"dtype": "DT_HALF", "half_val": [0x4000]},
    ],
)
def test_a_tensor_is_a_scalar_if_it_has_no_dimensions(fields):
    vector = tensor(3, "loss", "", dtype="DT_FLOAT", float_val=[1, 2], tensor_shape={"dim": [{"size": 2}]})
    data = event_file(tensor(1, "loss", **fields), tensor(2, "loss", "", **fields), vector)
    assert Read(data).series() == [(1, 2), (2, 2)]


def test_scalars_on_other_axes_neither_move_the_step_nor_begin_a_launch():
    epochs = [losses(*range(100 * n + 10, 100 * n + 101, 10)) + scalars(n, {"val/acc": n, "acc": 1}) for n in range(2)]
    read = Read(event_file(*epochs, scalars(64_000, {"val/top5": 5, "speed": 1}), losses(210)))
    assert read.steps == list(range(10, 211, 10))
    assert read.validations == [(100, {"val/acc": 0}), (200, {"val/acc": 1, "val/top5": 5})]


def test_a_loss_for_each_epoch_goes_with_the_steps_that_were_followed_until_then():
    data = [
        scalars(step, {"lr": 1}) + (b"" if step % 3 else scalars(step // 3, {"loss": step})) for step in range(1, 7)
    ]
    read = Read(event_file(*data))
    assert (read.steps, read.series()) == ([1, 2, 3, 4, 5, 6], [(3, 3), (6, 6)])


def test_a_validation_that_is_logged_before_its_step_comes_after_it():
    read = Read(event_file(losses(1), scalars(2, {"val_loss": math.nan}), losses(2, 3)))
    assert [type(one) for one in read.entries[:4]] == [dict, dict, entries.Validation, dict]
    assert read.validations == [(2, {"val_loss": None})]


def test_the_last_of_a_repeated_step_counts_and_an_earlier_step_is_given():
    read = Read(event_file(losses(1, 2), scalars(2, {"loss": 7}), losses(1)))
    assert read.series() == [(1, 0.25), (2, 7), (1, 0.25)]


def test_without_a_loss_the_steps_are_followed_and_the_setting_can_name_one():
    data = event_file(scalars(0, {"params": 5}), *(scalars(step, {"reward": step, "kl": 1}) for step in (1, 2)))
    assert (Read(data).steps, Read(data).series()) == ([0, 1, 2], [])
    assert Read(data, loss="reward").series() == [(1, 1), (2, 2)]


def test_megatron():
    def iteration(step):
        first = scalars(step * 512, {"steps-vs-samples/y=steps,x=samples": step, "lm loss vs samples": 9})
        return first + scalars(step, {"z_loss": 5, "lm loss": step, "loss-scale": 8, "learning-rate": 0.5})

    arguments = {"train_iters": "None", "train_samples": "640", "global_batch_size": "64", "world_size": "16"}
    arguments |= {"tensor_model_parallel_size": "2", "fp16": "True", "wandb_api_key": "abc"}
    validations = scalars(2, {"lm loss validation": 3}) + scalars(2, {"lm loss validation": 4})
    read = Read(event_file(*map(text, arguments, arguments.values()), iteration(1), iteration(2), validations))
    assert (read.series(), read.validations, read.planned) == ([(1, 1), (2, 2)], [(2, {"lm loss validation": 3})], 10)
    assert read.all(entries.Dialect | entries.Accelerators) == [entries.Dialect("megatron"), entries.Accelerators(16)]
    assert read.stated["fp16"] is True
    assert "wandb_api_key" not in read.stated


def test_the_placeholders_of_torchtitans_pipeline_ranks_are_no_losses():
    read = Read(event_file(*(scalars(step, {"loss_metrics/global_avg_loss": -1}) for step in (1, 10))))
    assert (read.steps, read.series()) == ([1, 10], [])


def test_keras_counts_complete_epochs_and_its_folder_says_what_is_a_validation():
    data = event_file(*(tensor(step, "epoch_loss", dtype="DT_FLOAT", float_val=[step]) for step in (0, 1)))
    assert [(row["epoch"], row["step"]) for row in Read(data, f"train/{NAME}.v2").all(dict)] == [(1, 1), (2, 2)]
    assert Read(data, f"validation/{NAME}.v2").validations == [(1, {"val_loss": 0}), (2, {"val_loss": 1})]
    assert Read(data, f"train/{NAME}").steps == [0, 1]


def test_lightnings_validation_batches_are_left_out_and_its_test_ends_the_training():
    data = event_file(losses(4), scalars(900, {"val_loss_step": 1}), scalars(7, {"val_loss_epoch": 2, "epoch": 0}))
    assert Read(data, f"version_0/{NAME}").validations == [(7, {"val_loss_epoch": 2})]
    test = Read(event_file(scalars(0, {"hp_metric": -1}), scalars(8, {"test_acc": 1, "epoch": 1})))
    assert (test.steps, test.all(entries.Ended)) == ([], [entries.Ended()])


def test_a_trainer_ends_with_an_average_that_is_no_loss():
    evaluation = scalars(12, {"eval/loss": 2, "eval/runtime": 3, "eval/steps_per_second": 4, "train/epoch": 1})
    training = [trainer_arguments(max_steps=20), scalars(10, {"train/loss": 1}), evaluation]
    read = Read(event_file(*training, scalars(15, {"train/train_runtime": 60, "train/train_loss": 5})))
    assert (read.steps, read.series(), read.planned) == ([10, 12, 15], [(10, 1)], 20)
    assert read.entries[-2:] == [entries.Runtime(60), entries.Ended()]
    assert not Read(event_file(*training)).all(entries.Ended)
    alone = Read(event_file(evaluation))
    assert (alone.steps, alone.validations, read.validations) == ([], *[[(12, {"eval_loss": 2})]] * 2)


def test_a_trainers_loss_of_zero_is_nan_if_the_gradient_is():
    rows = (scalars(step, {"train/loss": 0, "train/grad_norm": norm}) for step, norm in [(1, 0), (2, math.nan)])
    assert str(Read(event_file(trainer_arguments(), *rows)).series()) == "[(1, 0.0), (2, nan)]"


@pytest.mark.parametrize(
    ("epochs", "step", "epoch", "closing", "length"),
    [
        (100, 500, 16.13, {}, 3100),
        (2, 500, 500 / 1586, {}, 3172),
        (3, 2, 8 / 29, {}, 24),  # 29 batches, four to a step
        (0.5, 3, 3 / 7, {}, 4),
        (3, 21, 84 / 29, {"train/train_loss": 1}, 21),  # an older Trainer takes 7 steps for them
        (3, 16, 2, {"train/train_loss": 1}, 24),
        (3, 1, 0, {}, None),
    ],
)
def test_a_trainers_length_follows_from_its_epochs(epochs, step, epoch, closing, length):
    data = event_file(trainer_arguments(num_train_epochs=epochs), scalars(step, {**closing, "train/epoch": epoch}))
    assert Read(data).planned == length


def test_settings_are_read_from_hparams_and_tables_but_not_from_later_texts():
    table = text("hyperparameters", "|param|value|\n|-|-|\n|gamma|0.5|\n|env|Pong|")
    data = event_file(hparams(max_steps=3, lr=0.5, amp=False, net="vit"), table, losses(1, 2), text("sample", "Once"))
    assert Read(data).stated == {"max_steps": 3, "lr": 0.5, "amp": False, "net": "vit", "gamma": 0.5, "env": "Pong"}
    assert (Read(data).planned, Read(data + losses(4)).planned) == (3, None)


def test_of_the_folders_of_add_scalars_and_add_hparams_only_that_of_the_loss_has_steps():
    data = event_file(scalars(1, {"Loss": 2}))
    assert Read(data, f"a/Loss_train/{NAME}").series() == [(1, 2)]
    assert Read(data, f"a/Loss_val/{NAME}").validations == [(1, {"Loss/val": 2})]
    assert Read(data, f"a/1719642696.8209522/{NAME}").steps == []
    assert Read(event_file(scalars(1, {"Acc": 2})), f"a/Acc_train/{NAME}").steps == []


@pytest.mark.parametrize(
    ("folder", "content", "work_dir"),
    [
        ("a", losses(1), "a"),
        ("my_run", losses(1), "my_run"),
        ("a/tb/20260418-2113", losses(1), "a"),
        ("a/tb/20260418-2113/rank_3", losses(1), "a"),
        ("a/logs/tensorboard", losses(1), "a"),
        ("logs", losses(1), ""),
        ("a/logs/validation", losses(1), "a"),
        ("a/logs/fit/20240101-120000/train", losses(1), "a/logs/fit/20240101-120000"),
        ("runs/detect/train", losses(1), "runs/detect/train"),
        ("a/lightning_logs/version_3", losses(1), "a/lightning_logs/version_3"),
        (f"a/{DEFAULT_FOLDER}", losses(1), f"a/{DEFAULT_FOLDER}"),
        (f"a/{DEFAULT_FOLDER}", trainer_arguments() + losses(1), "a"),
        (f"a/{DEFAULT_FOLDER}", scalars(5, {"eval/loss": 1, "eval/steps_per_second": 1}), "a"),
        (f"a/{DEFAULT_FOLDER}/1719642696.82", hparams(per_device_train_batch_size=8), "a"),
        ("a/1719642696.82", hparams(lr=1), "a"),
        ("a/all_loss_val", scalars(1, {"all/loss": 1}), "a"),
        ("a/loss/val", losses(1), "a"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_work_directory_is_the_same_from_the_first_byte_to_the_last(folder, content, work_dir):
    path, data = f"{folder}/{NAME}", event_file(content)
    answers = [FORMAT.recognise(path, data[:size], None) for size in [*range(0, len(data), 7), len(data)]]
    assert (set(answers), answers[-1]) == ({None, work_dir}, work_dir)


def test_a_file_without_a_sound_record_is_no_event_file():
    pointer = b"version https://git-lfs.github.com/spec/v1\n"
    assert FORMAT.recognise(NAME, pointer, None) is None
    with pytest.raises(BadInputError, match="not a TensorBoard event file"):
        Read(pointer)


@pytest.mark.parametrize(
    "damaged",
    [losses(2)[:20], losses(2)[:5], losses(2)[:-5] + b"\x7f" + losses(2)[-4:], b"\xff" + losses(2)[1:], bytes(5000)],
    ids=["torn", "torn header", "wrong value", "wrong length", "zeros"],
)
def test_reading_goes_on_after_a_damaged_record(damaged):
    read = Read(event_file(losses(1), damaged, losses(3, 4)))
    assert (read.steps, read.all(entries.Damage)) == ([1, 3, 4], [entries.Damage(1, 3, "record")])


def test_a_last_record_that_is_not_whole_is_no_damage():
    read = Read(event_file(losses(1, 2))[:-1])
    assert (read.steps, read.all(entries.Damage)) == ([1], [])


def test_a_huge_image_is_skipped_without_being_held():
    size = 3 * LARGEST_EVENT
    header = struct.pack("<Q", size)
    data = event_file(losses(1), header, record(header)[-4:], bytes(size + 4), losses(2))
    read = Read(data, cuts=range(1 << 20, len(data), 1 << 20))
    assert (read.steps, read.all(entries.Damage), read.most_held) == ([1, 2], [], 0)


TAGS = ["loss", "train/loss", "lr", "val/acc", "eval/loss", "eval/steps_per_second", "train/epoch", "train/train_loss"]
TAGS += ["train/grad_norm", "lm loss", "hp_metric", "epoch_loss", "test/acc", "x vs y", "train/train_runtime"]


def random_file(chance):
    parts, step = [trainer_arguments(num_train_epochs=3)] if chance.random() < 0.3 else [], 0
    for _ in range(40):
        step = max(step + chance.choice([0, 0, 0, 1, 5, 100, -3]), 0)
        value = chance.choice([0, -1, 0.5, 3, math.nan, math.inf])
        part = logged(step, tag=chance.choice(TAGS), simple_value=value)
        parts.append(chance.choices([part, part[:-9], chance.randbytes(30), text("note", "x")], [30, 1, 1, 1])[0])
    return event_file(*parts)


@pytest.mark.slow
def test_the_result_does_not_depend_on_how_the_bytes_are_divided():
    for seed in range(200):
        chance = random.Random(seed)
        data, path = random_file(chance), chance.choice([NAME, f"train/{NAME}.v2", f"validation/{NAME}.v2"])
        cuts = sorted(chance.sample(range(len(data)), 30))
        assert str(Read(data, path, cuts).entries) == str(Read(data, path).entries), seed


SOUND = event_file(losses(*range(1, 21)))
EVENT = losses(7)[12:-4]


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(40, len(SOUND)), st.integers(0, 100), st.binary(max_size=100))
def test_damage_costs_only_the_records_that_it_touches(start, length, noise):
    read = Read(SOUND[:start] + noise + SOUND[start + length :])
    assert set(read.series()) <= {(step, step / 4) for step in range(1, 21)}
    assert len(read.steps) >= 20 - 2 - length // len(losses(1))


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.integers(0, len(EVENT)), st.binary(max_size=12), st.text(max_size=30))
def test_any_payload_with_a_right_checksum_is_read_or_passed_over(at, noise, words):
    data = event_file(text("args", words), record(EVENT[:at] + noise + EVENT[at + len(noise) :]), losses(2**31))
    assert FORMAT.recognise(f"a/{NAME}", data, None) == "a"
    assert Read(data).steps
