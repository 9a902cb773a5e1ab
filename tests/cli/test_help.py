import re
import tomllib
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from traintender_airflow.cli import app


def test_version_prints_the_projects_version():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    ended = CliRunner().invoke(app, ["--version"])
    assert (ended.exit_code, ended.stdout) == (0, f"traintender {project['version']}\n")


@pytest.mark.slow
def test_help_puts_every_command_in_a_group_and_begins_with_the_first_steps():
    commands = typer.main.get_command(app)
    names = commands.list_commands(None)
    assert names[:4] == ["init", "plan", "run", "up"]
    assert [name for name in names if not commands.get_command(None, name).rich_help_panel] == []

    shown = CliRunner().invoke(app, ["--help"]).stdout
    assert "Tends a fleet of ML trainings." in shown
    assert re.findall(r"─ (\w.*?) ─", shown)[:2] == ["Options", "Set up and run"]
    assert re.findall(r"^│ ([a-z][\w-]*)", shown, re.M) == names
