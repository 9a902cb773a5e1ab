"""Which checkpoints are launched, and what becomes of each launch."""

import io
import shutil
import zipfile

import pytest

from tests.launches.runs import NOTE
from tests.trainings.jobs import write
from tests.workshop import later
from traintender.core.events import read_events
from traintender.core.runner import Fault
from traintender.domain.launch_results import awaited_checkpoints
from traintender.domain.reports.trainings import TrainingReport

pytestmark = pytest.mark.slow


def torch_like():
    with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive:
        archive.writestr("data.pkl", "weights")
    return stream.getvalue()


def test_first_the_newest_whole_checkpoint_is_launched_and_then_each_new_one_once(runs, shop):
    runs.save(100, 200)
    runs.save(300, whole=False)
    runs.tend()
    assert runs.states() == [(100, "skipped"), (200, "waiting")]
    assert shop.states("launches") == {"llm/a": "current"}
    runs.save(300, 400)
    runs.tend()
    runs.tend(force=True)
    runs.configure(command=[*NOTE, "another command"])
    for derived in ("receipt.json", "report.json"):
        (shop.root / "out/launches/llm/a" / derived).unlink()
    runs.tend()
    assert runs.started == ["a 200", "a 300", "a 400"]
    assert [one.type for one in read_events(shop.fleet.output) if one.pipeline == "launches"] == [
        "launch_started",
        "launch_ended",
    ] * 3


@pytest.mark.parametrize(
    ("saves", "launched"),
    [((500, 1000, 1500, 2000), [1000, 2000]), ((900, 1200, 1800, 2100, 3000), [1200, 2100, 3000])],
)
def test_every_takes_the_first_checkpoint_at_or_past_each_multiple(runs, shop, saves, launched):
    runs.configure(every=1000)
    runs.begin()
    for step in saves:
        runs.save(step)
        runs.tend()
        shutil.rmtree(shop.root / f"runs/a/checkpoint-{step}")
    assert runs.started == [f"a {step}" for step in launched]


def test_a_result_makes_room_for_the_next_launch(runs):
    runs.configure(max_waiting=2)
    runs.begin()
    runs.save(100, 200, 300, 400)
    runs.tend()
    assert runs.started == ["a 100", "a 200"]
    runs.score(200)
    runs.tend()
    assert runs.states() == [(100, "waiting"), (200, "done"), (300, "waiting"), (400, "due")]


def test_a_result_that_is_late_is_a_finding_until_it_comes(runs, shop):
    runs.configure(results_within="2h", max_waiting=1)
    runs.begin()
    runs.save(100, 200)
    runs.tend()
    assert runs.tend(later(hours=1)) == {}
    runs.tend(later(hours=3))
    assert (runs.states(), shop.kinds) == ([(100, "overdue"), (200, "waiting")], ["launch_overdue"])
    runs.score(100)
    runs.tend(later(hours=4))
    assert (runs.states(), shop.kinds) == ([(100, "done"), (200, "waiting")], [])


def test_a_command_that_expects_no_result_is_done_when_it_succeeds(runs, shop):
    runs.configure(results_within=0, max_waiting=1)
    runs.begin()
    runs.save(100, 200)
    runs.tend()
    assert runs.states() == [(100, "done"), (200, "done")]
    assert runs.tend(later(days=30)) == {}


def test_what_a_resume_wrote_again_is_new_and_the_old_result_is_not_its_own(runs):
    runs.save(100)
    runs.tend()
    runs.score(100)
    runs.tend()
    runs.save(100)
    runs.tend()
    runs.score(50)
    runs.tend()
    assert runs.states() == [(100, "done"), (100, "waiting")]
    runs.score(100)
    runs.tend()
    assert (runs.states(), runs.started) == ([(100, "done"), (100, "done")], ["a 100", "a 100"])


def test_what_a_job_adds_to_a_checkpoint_or_a_person_prunes_does_not_make_it_new(runs, shop):
    runs.save(100)
    shop.put("runs/a/checkpoint-100/optimizer.pt", "a large state")
    for launched in (1, 2):
        runs.tend()
        shop.put_all("runs/a/checkpoint-100", {"eval.json": {}, "config.json": {}, "converted.bin": "large" * 99})
        (shop.root / "runs/a/checkpoint-100/optimizer.pt").unlink(missing_ok=True)
        runs.tend()
        assert runs.started == ["a 100"] * launched
        runs.save(100)


def test_a_checkpoint_is_launched_once_it_has_settled_with_no_further_change(runs):
    runs.configure(fleet={"settle": "30s"})
    runs.save(100, 200)
    runs.tend()
    assert runs.started == []
    runs.tend(later(seconds=31))
    assert runs.started == ["a 200"]


def test_rotation_is_a_finding_for_a_launch_that_was_due_or_never_got_its_result(runs, shop):
    runs.configure(max_waiting=1)
    runs.begin()
    runs.save(100, 200, 300)
    runs.tend()
    for step in (100, 200):
        shutil.rmtree(shop.root / f"runs/a/checkpoint-{step}")

    def findings(now=None):
        runs.tend(now)
        return sorted((one.step, one.severity) for one in shop.summary.findings if one.kind == "checkpoint_rotated")

    assert findings() == [(100, "info"), (200, "warning")]
    assert findings(later(days=2)) == [(100, "warning"), (200, "warning")]
    assert runs.started == ["a 100", "a 300"]
    assert findings(later(days=9)) == []


def test_a_copy_of_the_best_weights_is_not_launched_beside_its_save(runs, shop):
    runs.begin()
    for name in ("iter_100.pth", "best_mIoU_iter_100.pth", "iter_100.pth"):
        shop.put(f"runs/a/{name}", torch_like())
        runs.tend()
    assert [(one.name, one.state) for one in runs.launches()] == [
        ("iter_100.pth", "superseded"),
        ("best_mIoU_iter_100.pth", "skipped"),
        ("iter_100.pth", "waiting"),
    ]


def test_the_model_is_launched_and_not_the_optimizer_that_was_saved_before_it(runs, shop):
    runs.configure(command=[*NOTE, "{checkpoint}"])
    runs.begin()
    for name in ("optimizer_step100.pt", "model_step100.pt"):
        shop.put(f"runs/a/{name}", torch_like())
        runs.tend()
    assert runs.started == [f"{shop.root}/runs/a/model_step100.pt"]


@pytest.mark.parametrize(
    ("saved", "afterwards", "launches"),
    [
        ("iter_100.pth", "iter_100_fp16.pth", 1),
        ("ckpt/step=100.ckpt", "converted/step=100.ckpt", 1),
        ("ckpt/step=100-loss=0.31.ckpt", "ckpt/step=100-loss=0.3.ckpt", 2),
        ("ckpt/step=100.ckpt", "ckpt/step=100-v1.ckpt", 2),
        ("version_0/step=100.ckpt", "version_1/step=100.ckpt", 2),
    ],
)
def test_a_later_file_of_the_same_step_is_launched_if_a_resume_wrote_it_but_not_an_export(
    runs, shop, saved, afterwards, launches
):
    runs.begin()
    for name, minutes_ago in ((saved, 30), (afterwards, 0)):
        write(shop, f"runs/a/{name}", torch_like(), minutes_ago)
        runs.tend()
    assert (len(runs.launches()), runs.started) == (2, ["a 100"] * launches)


def test_a_file_without_a_step_is_launched_at_each_writing_but_gives_no_step(runs, shop):
    runs.configure(command=[*NOTE, "{checkpoint}"])
    runs.begin()
    for _ in range(2):
        shop.put_all("runs/a/checkpoints", {"last.ckpt": torch_like(), "best.ckpt": torch_like()})
        runs.tend()
    assert runs.started == [str(shop.root / "runs/a/checkpoints/last.ckpt")] * 2
    runs.configure()
    shop.put("runs/a/checkpoints/last.ckpt", torch_like())
    runs.tend()
    assert "the command has {step}" in shop.summary.findings[0].message


def test_a_damaged_journal_stops_its_own_run_alone(runs, shop):
    for run in "ab":
        runs.save(100, run=run)
    runs.tend()
    shop.put("out/launches/llm/a/.journal/000002.json", "{")
    runs.save(200, run="b")
    assert isinstance(runs.tend()["llm/a"], Fault)
    assert (runs.started, shop.kinds) == (["a 100", "b 100", "b 200"], ["job_fault"])


def test_the_checkpoints_that_still_wait_are_known_before_any_pass_of_launches(runs, shop):
    def awaited(now=None, **options):
        shop.run("trainings")
        report, fleet = TrainingReport(**shop.report("trainings/llm/a/report.json")), shop.fleet
        settings = fleet.file.trainings["llm"]
        names = awaited_checkpoints(fleet.output, "llm", "a", settings, report.checkpoints, now or later(), **options)
        return [int(name.removeprefix("checkpoint-")) for name in names]

    runs.configure(max_waiting=1)
    runs.save(100, 200)
    runs.save(900, whole=False)
    assert awaited() == [100, 200]
    runs.tend()
    runs.save(300)
    runs.tend()
    assert awaited() == [200, 300]
    assert (awaited(later(days=2)), awaited(later(days=2), also_troubled=True)) == ([300], [200, 300])
    runs.score(200)
    shop.run("evals")
    assert awaited() == [300]
    runs.save(200)
    assert awaited() == [200, 300]


def test_runs_and_records_may_lie_in_a_bucket(runs, shop, s3):
    runs.configure(command=[*NOTE, "{checkpoint}"], fleet={"output": f"{s3}/out"}, training={"path": f"{s3}/runs"})
    runs.save(100)
    for file in (shop.root / "runs/a/checkpoint-100").iterdir():
        shop.put(f"{s3}/runs/a/checkpoint-100/{file.name}", file.read_bytes())
    runs.tend()
    runs.tend(force=True)
    assert runs.started == [f"{s3}/runs/a/checkpoint-100"]
