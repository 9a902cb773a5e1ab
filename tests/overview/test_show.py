"""`traintender show`, and the gathering of a run that it shares with the run's page."""

import os

import pytest
from typer.testing import CliRunner

from tests import samples
from tests.overview.fleet import HOSTILE, LOG, fill
from tests.workshop import Workshop, later, strict_json
from traintender.cli.app import app
from traintender.core.errors import UsageError
from traintender.demo.checkpoint import checkpoint
from traintender.overview.gathering import gather_run
from traintender.overview.runs import Place, run_at, run_named
from traintender.overview.timeline import timelines

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    return fill(Workshop(tmp_path_factory.mktemp("fleet")))


def show(shop, *arguments):
    return CliRunner().invoke(app, ["show", *arguments, "--fleet", str(shop.fleet_file)], catch_exceptions=False).stdout


def gathered(shop, name, pipelines=None):
    status = shop.fleet.status(later())
    return gather_run(shop.fleet, status, run_named(status, name), pipelines)


def test_a_run_is_shown_from_its_cause_to_its_history(fleet):
    text = show(fleet, "gpt")
    phrases = [
        "gpt (llm): crashed at iteration 200 of 800",
        "Cause: out of memory, at slurm-2.err:4",
        "critical trainings/llm/gpt",
        "From iteration 10 to 200",
        "Gradient norm",
        f"Eval: {HOSTILE}/acc",
        "Response length: mean",
        "Goodput 48.7%",
        "10 to 120   slurm-1.out  time limit",
        "iter_0000100  7 B",
        "Crashed, opened",
    ]
    positions = [text.index(phrase) for phrase in phrases]
    assert positions == sorted(positions)


def test_json_holds_the_reports_of_every_pipeline(fleet):
    run = strict_json(show(fleet, "llm/gpt", "--json"))
    assert (run["name"], run["state"], run["cause"]["kind"]) == ("gpt", "crashed", "out_of_memory")
    assert {(one["pipeline"], one["kind"]) for one in run["findings"]} >= {
        ("trainings", "crashed"),
        ("evals", "eval_drop"),
    }
    assert run["evals"]["lm/gpt"]["checkpoints"] == [20, 40, 60, 80, 100]
    assert run["responses"]["math/gpt"]["by_step"]["100"]["mean"] == 5
    assert [job["linked_by"] for job in run["jobs"]] == [None, "name", "name"]
    assert {event["pipeline"] for event in run["events"]} == {"trainings", "evals"}


def test_curves_and_marks_share_one_axis(fleet):
    (timeline,) = timelines(gathered(fleet, "gpt"))
    tracks = {track.title: track for track in timeline.tracks}
    assert tracks[f"Eval: {HOSTILE}/acc"].y == [0.5, 0.5, 0.5, 0.5, 0.25]
    assert (tracks["Response length: mean"].x, tracks["Response length: mean"].y) == ([50, 100], [3, 5])
    assert {(mark.kind, mark.x) for mark in timeline.marks} == {
        ("launch", 10),
        ("launch", 110),
        ("checkpoint", 100),
        ("finding", 100),
        ("finding", 200),
    }


def test_a_run_with_only_evals_is_shown_too(fleet):
    assert "lone (lm): no training is known" in show(fleet, "lone")
    assert list(gathered(fleet, "lone").evals) == ["lm/lone"]


def test_any_job_leads_to_its_run(fleet):
    status = fleet.fleet.status(later())
    for place in (Place("evals", "lm", "gpt"), Place("responses", "math", "gpt"), Place("publish", "llm", "gpt")):
        assert run_at(status, place).lead == Place("trainings", "llm", "gpt")


def test_nothing_is_gathered_of_other_pipelines_than_those_given(fleet):
    run = gathered(fleet, "gpt", {"trainings"})
    assert (run.evals, run.responses, [job.pipeline for job in run.jobs]) == ({}, {}, ["trainings"])
    assert {event.pipeline for event in run.events} == {"trainings"}


def test_namesakes_are_told_apart_by_their_source(shop):
    shop.configure(trainings={"a": {"path": "a"}, "b": {"path": "b"}})
    shop.put(f"a/base/{LOG}", samples.finished_log())
    shop.put(f"b/base/{LOG}", samples.lines(samples.header(), samples.train(50)))
    shop.run("trainings")
    with pytest.raises(UsageError, match=r"2 runs are named `base`.*`trainings/b/base`, `trainings/a/base`"):
        show(shop, "base")
    with pytest.raises(UsageError, match=r"no run is named `bass`.*base"):
        show(shop, "bass")
    run = gathered(shop, "a/base")
    assert (run.state, [event.source for event in run.events]) == ("finished", ["a"])


def test_a_run_by_epochs_keeps_its_evals_on_an_axis_of_steps(shop):
    shop.configure(trainings={"seg": {"path": "seg"}}, evals={"lm": {"path": "evals/{run}"}})
    header = {"exp_name": "a.py", "config": "runner = dict(type='EpochBasedRunner', max_epochs=3)\n"}
    shop.put(f"seg/a/{LOG}", samples.lines(header, *(samples.train(50, epoch=epoch) for epoch in (1, 2))))
    shop.put("evals/a/r_500.json", samples.results(0.5))
    shop.run("evals")
    shop.run("trainings")
    found = [(one.unit, [track.title for track in one.tracks]) for one in timelines(gathered(shop, "a"))]
    assert found == [("epoch", ["Loss"]), ("iter", ["Eval: piqa/acc"])]


def test_a_damaged_report_is_named_and_a_name_prints_no_control_code(shop):
    shop.configure(trainings={"seg": {"path": "seg"}})
    name = os.fsdecode(b"a\x1b[2J\xff")
    shop.put(f"seg/{name}/{LOG}", samples.finished_log())
    (folder,) = shop.run("trainings")
    assert strict_json(show(shop, name, "--json"))["name"] == name
    shop.fleet.output.write(f"trainings/{folder}/report.json", b"{")
    text = show(shop, name)
    assert "(seg): finished" in text
    assert "is gone or damaged" in text
    assert "\x1b" not in text


def test_versions_have_their_aliases_and_withdrawals(shop):
    shop.configure(trainings={"seg": {"path": "seg", "publish_to": "models"}})
    for name, action in (("kept", ["promote", "--alias", "production"]), ("bad", ["withdraw"])):
        shop.put_all(f"seg/{name}", {LOG: samples.finished_log(), "iter_200.pth": checkpoint(name, 200)})
        shop.run("trainings")
        shop.run("publish")
        (version,) = gathered(shop, name).versions
        assert version.aliases == []
        assert not version.withdrawn
        arguments = ["models", *action, str(shop.root / "models"), version.sha256, "--reason", "checked"]
        assert CliRunner().invoke(app, arguments).exit_code == 0
    assert ".pth  production\n" in show(shop, "kept")
    assert ".pth  withdrawn\n" in show(shop, "bad")
