"""What a command is given, and what is kept of it."""

import json
import re
import subprocess

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.launches.runs import NOTE
from tests.servers import until
from traintender.cli.app import app
from traintender.core.errors import BadInputError, UsageError
from traintender.domain.launch_settings import OnCheckpoint
from traintender.launches.command import arguments_of, run_command, shown


def ending(folder, script, *arguments, **settings):
    launch = OnCheckpoint(command=["sh", "-c", script, "sh", *arguments], **settings)
    return run_command(launch.command, launch, folder)


@given(st.text(min_size=1) | st.sampled_from(["--help", "@options", "{step}", "a b; c", "$(true)"]))
def test_a_name_is_one_argument_and_never_an_option(name):
    values = {"run": name, "step": "7"}
    assert arguments_of(["eval", "--run={run}", "{{run}}", "{}"], values) == ["eval", f"--run={name}", "{run}", "{}"]
    if name[0] in "-@":
        with pytest.raises(BadInputError, match="would be read as an option"):
            arguments_of(["eval", "{run}"], values)
    else:
        assert arguments_of(["eval", "{run}", "{step}"], values) == ["eval", name, "7"]


def test_only_a_plain_name_may_stand_inside_a_script():
    assert arguments_of(["sbatch", "--wrap", "eval {run}"], {"run": "team/a-1"})[2] == "eval team/a-1"
    with pytest.raises(BadInputError, match="an argument of its own"):
        arguments_of(["sbatch", "--wrap", "eval {run}"], {"run": "a; b"})


def test_a_command_gets_only_the_usual_variables_and_those_that_are_passed(tmp_path, monkeypatch):
    for name in ("AIRFLOW__CORE__FERNET_KEY", "_AIRFLOW_WWW_USER_PASSWORD", "SLACK_URL", "TEAM_QUEUE"):
        monkeypatch.setenv(name, "dummy")

    def names(**settings):
        ending(tmp_path, "env > env.txt", **settings)
        return set(re.findall(r"^(\w+)=", (tmp_path / "env.txt").read_text(), re.M))

    assert {"PATH", "TEAM_QUEUE", "SLACK_URL", "AWS_SECRET_ACCESS_KEY"} & names(pass_env=["TEAM_*"]) == {
        "PATH",
        "TEAM_QUEUE",
    }
    assert [name for name in names(pass_env=["*"]) if "AIRFLOW" in name] == []


def test_the_end_of_the_output_is_kept_and_masked(tmp_path, monkeypatch):
    monkeypatch.setenv("CLUSTER_LOGIN", "open sesame")
    script = 'seq 50000; printf "\\377\\n"; echo "$CLUSTER_LOGIN $2 password=dummy" >&2; exit 3'
    ended = ending(tmp_path, script, "--api-key", "swordfish", pass_env=["CLUSTER_LOGIN"])
    assert (ended.exit_status, ended.problem, len(ended.output)) == (3, "the command exited with status 3", 2000)
    assert ended.output.endswith("50000\n\N{REPLACEMENT CHARACTER}\n*** *** password=***")
    path = "/runs/" + "a1b2" * 10
    command = ["eval", "--api-key", "swordfish", "--token=swordfish", "{checkpoint}"]
    assert shown(command, {"checkpoint": path}) == ["eval", "--api-key", "***", "--token=***", path]


@pytest.mark.slow
def test_a_timeout_ends_the_command_with_its_children(tmp_path):
    ended = ending(tmp_path, "sleep 60 & echo $!; wait", timeout="1s")
    assert ended.exit_status is None
    assert "`timeout` of 1 s" in ended.problem
    child = int(ended.output)
    until(lambda: not psutil.pid_exists(child) or psutil.Process(child).status() == "zombie", 10, "the child's end")


def test_a_job_that_the_command_leaves_running_is_not_waited_for(tmp_path):
    ended = ending(tmp_path, "sleep 60 & echo $!")
    job = psutil.Process(int(ended.output))
    assert ended.exit_status == 0
    assert job.is_running()
    job.kill()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"command": "sbatch eval.sh"}, "command: expected a list"),
        ({"command": []}, "command: .* at least 1 item"),
        ({"command": ["{run}"]}, "names the program"),
        ({"command": ["eval", "{chekpoint}"]}, "did you mean `checkpoint`"),
        ({"command": ["eval", "{config}"]}, "unknown placeholder"),
        ({"command": ["eval", {"checkpoint": None}]}, "put .* in quotes"),
        ({"timeout": "1d"}, "at most 6h"),
        ({"pass_env": ["AIRFLOW_CONN_S3"]}, "Airflow's own"),
    ],
)
def test_a_mistake_in_the_settings_is_named(runs, shop, settings, message):
    runs.configure(**settings)
    with pytest.raises(UsageError, match=f"trainings.llm.on_checkpoint.*{message}"):
        _ = shop.fleet


@pytest.fixture
def call(shop):
    def call(*arguments):
        return CliRunner().invoke(app, [*arguments, "--fleet", str(shop.fleet_file)], catch_exceptions=False).output

    return call


@pytest.mark.slow
def test_plan_shows_the_exact_commands_and_writes_nothing(runs, shop, call):
    runs.configure(command=[*NOTE, "{checkpoint}", "{run}", "{step}"])
    for run in ("two words", "--help"):
        runs.save(100, 200, run=run)
    refused, planned = json.loads(call("plan", "--json"))["commands"]
    assert planned["command"] == [*NOTE, str(shop.root / "runs/two words/checkpoint-200"), "two words", "200"]
    assert "would be read as an option" in refused["held"]
    (line,) = re.findall(r"launches checkpoint-200: (.*)", call("plan"))
    assert runs.started == []
    assert not (shop.root / "out").exists()
    runs.tend()
    subprocess.run(["sh", "-c", line], cwd=shop.root, check=True)
    assert runs.started == [" ".join(planned["command"][len(NOTE) :])] * 2
    assert shop.kinds == ["launch_failed"]


@pytest.mark.slow
def test_a_failed_launch_is_repeated_only_when_a_person_asks(runs, shop, call):
    runs.configure(command=["./missing.sh"])
    runs.save(100, 200)
    runs.tend()
    assert "`./missing.sh` could not be started: No such file" in shop.summary.findings[0].message
    runs.configure(command=["sh", "-c", "echo no such partition; exit 1"])
    call("relaunch", "a")
    runs.tend()
    assert shop.summary.findings[0].message.endswith("status 1; the command's last line was: no such partition")
    assert "no such partition" in call("launches", "a")
    runs.configure()
    runs.tend(force=True)
    assert runs.started == []
    call("relaunch", "a", "100", "checkpoint-200")
    with pytest.raises(UsageError, match="is due already"):
        call("relaunch", "a", "200")
    runs.tend()
    assert (runs.started, shop.kinds) == (["a 100", "a 200"], [])
    listed = json.loads(call("launches", "--json"))["launches"]
    assert [one["exit_status"] for one in listed] == [None, None, 1, 0, 0]
    for arguments, message in ((["b"], "no run or study"), (["a", "7"], "no launch is named"), (["a"], "name the one")):
        with pytest.raises(UsageError, match=message):
            call("relaunch", *arguments)
