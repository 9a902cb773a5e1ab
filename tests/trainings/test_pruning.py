import json
import os
import subprocess
import time

import pytest
from typer.testing import CliRunner

from tests.samples import finished_log, header, lines, results
from tests.samples import train as row
from tests.trainings.jobs import megatron, save, write
from tests.workshop import later
from traintender.cli.app import app
from traintender.domain.reports.disks import read_disks
from traintender.trainings.pruning import find_prunable

LOSSES = {100: 1.04, 200: 1.0, 300: 1.01, 400: 1.02, 500: 1.03}


def configure(shop, keep=None, sections=None, **settings):
    shop.configure(trainings={"all": {"path": "in", "keep": keep or {"last": 1}, **settings}}, **(sections or {}))


def train(shop, run="in/run", steps=(100, 200, 300, 400, 500), **options):
    for step in steps:
        save(shop, run, step, **options)


def command(shop, *flags):
    return CliRunner().invoke(app, ["prunable", "--fleet", str(shop.fleet_file), *flags])


def judged(shop, now=None):
    found = find_prunable(shop.fleet.section("trainings"), (), now or later(seconds=1))
    assert found.problems == []
    return found.checkpoints


def going(shop, now=None):
    return [int(one.name.rpartition("-")[2]) for one in judged(shop, now) if one.paths]


def files(shop):
    return {path: path.read_bytes() for path in shop.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("keep", "settings", "best", "expected"),
    [
        ({"last": 2, "best": 0}, {}, None, [100, 200, 300]),
        ({"last": 1, "best": 0, "every": 200}, {}, None, [100, 300]),
        ({"last": 1, "best": 0}, {}, 200, [100, 300, 400]),
        ({"best": 2}, {}, 200, [100, 400]),
        ({"best": 1}, {}, None, [100, 300, 400]),
        ({"best": 2}, {"best_by": {"eval_loss": "min"}}, None, [100, 400]),
        ({"best": 1}, {"best_by": {"eval_loss": "max"}}, 200, [300, 400]),
        ({"best": 1}, {"best_by": {"eval_los": "min"}}, None, []),
    ],
)
def test_what_keep_lets_go(shop, keep, settings, best, expected):
    train(shop, losses=LOSSES, best=best)
    configure(shop, keep, **settings)
    assert going(shop) == expected


def test_the_checkpoint_that_a_finding_advises_to_go_back_to_stays(shop):
    train(shop, losses={100: 3.0, 200: 1.0, 300: 2.0, 400: 2.1, 500: 2.2})
    configure(shop, {"best": 0})
    assert going(shop) == [100, 300, 400]


def test_the_last_checkpoint_of_a_finished_training_stays_for_publishing_while_the_run_goes_on(shop):
    shop.put("in/run/20240101_000000.log.json", finished_log())
    shop.put("in/run/20240102_000000.log.json", lines(header(400), *map(row, (250, 300))))
    for step in (100, 200, 300):
        shop.put(f"in/run/iter_{step}.pth", b"PK\x03\x04" + b"PK\x05\x06" + bytes(18))
    for settings, expected in (({}, ["iter_100.pth", "iter_200.pth"]), ({"publish_to": "models"}, ["iter_100.pth"])):
        configure(shop, {"best": 0}, **settings)
        assert [one.name for one in judged(shop) if one.paths] == expected


def test_the_command_goes_by_the_files_of_now_and_changes_none(shop):
    train(shop, steps=(100, 200, 300))
    configure(shop)
    shop.run("trainings")
    (shop.root / "in/run/checkpoint-300/trainer_state.json").unlink()
    before, folder = files(shop), shop.root / "in/run/checkpoint-100"
    listed = json.loads(command(shop, "--json").stdout)
    assert [one["paths"] for one in listed["checkpoints"]] == [[str(folder)]]
    assert listed["size"] == sum(path.stat().st_size for path in folder.iterdir())
    assert [one["reason"][:15] for one in listed["kept"]] == ["it is among the", "it is not whole"]
    assert command(shop, "--paths").stdout == f"{folder}\n"
    assert "1 checkpoint may go" in command(shop).stdout
    assert files(shop) == before


def test_nothing_goes_without_keep_or_before_it_has_settled(shop):
    train(shop)
    shop.configure(trainings={"all": {"path": "in"}})
    result = command(shop, "--paths")
    assert result.exit_code == 0
    assert result.stdout == ""
    assert "has `keep`" in result.stderr
    configure(shop, sections={"settle": "30s"})
    assert (going(shop), going(shop, later(minutes=1))) == ([], [100, 200, 300, 400])


@pytest.mark.parametrize("name", ["my run", "it's", 'a"b', "a\nb", "a\\b", "a*", "$HOME", "no\u00a0break"])
def test_a_path_that_a_shell_could_misread_is_printed_only_with_null(shop, name):
    for run in (name, "-rf"):
        train(shop, f"in/{run}", (100, 200))
    configure(shop)
    printed = command(shop, "--paths")
    assert (printed.exit_code, printed.stdout) == (1, f"{shop.root}/in/-rf/checkpoint-100\n")
    assert "--null" in printed.stderr
    read = subprocess.check_output(
        ["xargs", "-0", "printf", "[%s]"], input=command(shop, "--paths", "--null").stdout_bytes
    )
    assert read.decode() == "".join(f"[{shop.root}/in/{run}/checkpoint-100]" for run in sorted((name, "-rf")))


def test_what_a_link_or_a_pointer_leads_to_stays(shop):
    train(shop, steps=(100, 200, 300, 400, 500, 600))
    train(shop, "in/other", (100,))
    configure(shop)
    (shop.root / "in/run/good").symlink_to("checkpoint-100")
    (shop.root / "in/other/start.safetensors").symlink_to("../run/checkpoint-200/model.safetensors")
    shop.put("in/run/best_checkpoint.txt", "/cluster/run/checkpoint-300\n")
    (shop.root / "in/run/checkpoint-400").rename(shop.root / "archive")
    (shop.root / "in/run/checkpoint-400").symlink_to(shop.root / "archive")
    assert going(shop) == [500]


def test_of_two_sources_on_one_folder_the_stricter_decides(shop):
    train(shop)
    lax, strict = ({"path": "in", "keep": {"last": count}} for count in (1, 3))
    shop.configure(trainings={"lax": lax, "strict": strict})
    assert going(shop) == [100, 200]
    shop.configure(trainings={"lax": lax, "strict": {"path": "in"}})
    assert going(shop) == []


def test_a_folder_that_holds_other_files_goes_file_by_file(shop):
    train(shop, steps=(100, 200, 300))
    shop.put("in/run/checkpoint-100/.notes", "mine")
    shop.put("in/run/checkpoint-200/results_200.json", results(0.5))
    configure(shop, sections={"evals": {"lm": {"path": "in/{run}/checkpoint-{step}/results_*.json", "of": "none"}}})
    assert "traintender run" in str(command(shop).exception)
    shop.run("evals")
    expected = [
        f"checkpoint-{step}/{name}" for step in (100, 200) for name in ("model.safetensors", "trainer_state.json")
    ]
    assert command(shop, "--paths").stdout.splitlines() == [f"{shop.root}/in/run/{path}" for path in expected]


def test_checkpoints_wait_for_their_evals_and_the_best_by_them_stays(shop):
    train(shop, steps=(100, 200, 300, 400, 500, 600))
    for step, score in {100: 0.5, 200: 0.7, 400: 0.6}.items():
        shop.put(f"evals/run/step_{step}.json", results(score))
    configure(shop, best_by={"piqa/acc": "max"}, sections={"evals": {"lm": {"path": "evals/{run}/step_{step}.json"}}})
    shop.run("evals")
    assert (going(shop), going(shop, later(days=2))) == ([100, 400], [100, 300, 400])


def test_a_checkpoint_stays_while_it_has_only_some_of_its_evals(shop):
    train(shop, steps=(100, 200, 300, 400))
    for step in (100, 200, 300, 400):
        shop.put(f"evals/run/piqa_{step}.json", results(0.5))
    for step in (100, 300, 400):
        shop.put(f"evals/run/mmlu_{step}.json", {"results": {"mmlu": {"acc": step / 1000}}})
    configure(shop, best_by={"mmlu/acc": "max"}, sections={"evals": {"lm": {"path": "evals/{run}"}}})
    shop.run("evals")
    assert (going(shop), going(shop, later(days=2))) == ([100, 300], [100, 200, 300])


def test_a_checkpoint_that_a_resume_wrote_again_waits_for_new_evals(shop):
    train(shop, steps=(100, 200, 300))
    for step in (100, 200, 300):
        shop.put(f"evals/run/step_{step}.json", results(0.5))
    configure(shop, {"best": 0}, {"evals": {"lm": {"path": "evals/{run}"}}})
    shop.run("evals")
    assert going(shop) == [100, 200]
    train(shop, steps=(200, 300))
    assert going(shop) == [100]


@pytest.mark.slow
def test_a_checkpoint_stays_until_its_launch_has_a_result(shop):
    train(shop, steps=(100, 200))
    evals = {"evals": {"lm": {"path": "evals/{run}/step_{step}.json"}}}
    configure(shop, {"best": 0}, evals, on_checkpoint={"command": ["true"]})

    def after_a_pass():
        for pipeline in ("evals", "trainings", "launches"):
            shop.run(pipeline)
        return going(shop)

    assert going(shop) == []
    assert after_a_pass() == [100]  # at first sight, only the newest is launched
    train(shop, steps=(300,))
    assert after_a_pass() == [100]
    shop.put("evals/run/step_200.json", results(0.5))
    assert after_a_pass() == [100, 200]


def test_the_newest_of_a_reused_folder_stays_beside_the_highest(shop):
    train(shop, steps=(400, 500))
    for path in (shop.root / "in").rglob("*"):
        os.utime(path, (time.time() - 3600,) * 2)
    train(shop, steps=(100, 200))
    configure(shop)
    assert going(shop) == [100, 400]


def test_megatron_keeps_what_its_marker_names_and_all_of_a_diverged_run(shop):
    write(shop, "in/run/train.log", megatron(range(10, 401, 10)))
    for step in (100, 200, 300, 400):
        shop.put(f"in/run/ckpt/iter_{step:07d}/mp_rank_00/model_optim_rng.pt", b"w")
    shop.put("in/run/ckpt/latest_checkpointed_iteration.txt", "300")
    configure(shop)
    assert [one.name for one in judged(shop) if one.paths] == ["ckpt/iter_0000100", "ckpt/iter_0000200"]
    lost = "".join(f" iteration {step:8d}/    1000 | lm loss: nan |\n" for step in range(410, 600, 10))
    write(shop, "in/run/train.log", megatron(range(10, 401, 10)) + lost)
    assert {one.reason[:20] for one in judged(shop)} == {"its run has diverged"}


def test_a_source_that_cannot_be_listed_is_told_and_stops_no_other(shop):
    train(shop, steps=(100, 200))
    shop.configure(trainings={name: {"path": name, "keep": {"last": 1}} for name in ("gone", "in")})
    result = command(shop, "--paths")
    assert (result.exit_code, result.stdout) == (1, f"{shop.root}/in/run/checkpoint-100\n")
    assert "Left out gone: " in result.stderr


@pytest.mark.slow
def test_on_s3_each_object_is_listed_and_no_disk_is_measured(shop, s3):
    train(shop, f"{s3}/run", (100, 1000))
    configure(shop, path=s3)
    shop.run("trainings")
    assert read_disks(shop.fleet.output) == []
    expected = [f"{s3}/run/checkpoint-100/{name}" for name in ("model.safetensors", "trainer_state.json")]
    assert [path for one in judged(shop) for path in one.paths] == expected
