"""Step 1 of docs/existing-airflow.md, resolved on top of the oldest Airflow that it promises. Nothing is installed."""

import re
import shlex

import pytest

from tests.e2e.installs import ROOT, resolve

pytestmark = pytest.mark.e2e

# Airflow 3.3.0, with the Amazon provider and the Apprise that were the newest at its release.
EXISTING = ["apache-airflow==3.3.0", "apache-airflow-providers-amazon==9.31.0", "apprise==1.12.0"]


def test_the_documented_command_moves_neither_airflow_nor_its_providers(tmp_path):
    (command,) = re.findall(r"pip install (.*airflow version.*)", (ROOT / "docs/existing-airflow.md").read_text())
    before = resolve(tmp_path, EXISTING)
    after = resolve(tmp_path, [*shlex.split(command.replace("$(airflow version | tail -1)", "3.3.0")), *before])

    assert {"plotly", "mmengine-lite"} <= after.keys() - before.keys()
    moved = {name for name in before if after[name] != before[name]}
    assert "apprise" in moved
    assert [name for name in moved if name.startswith("apache-airflow")] == []
