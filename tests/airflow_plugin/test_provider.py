"""What the provider declares is valid, and is all that the code has."""

import importlib
import json
import pkgutil
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path

import jsonschema
import pytest
from airflow.sdk import BaseOperator, BaseOperatorLink, BaseSensorOperator
from airflow.triggers.base import BaseTrigger

import traintender_airflow
from traintender_airflow import get_provider_info

ROOT = Path(__file__).parents[2]
INFO = get_provider_info()
OPTIONS = INFO["config"]["traintender"]["options"]


def classes(base):
    """The subclasses that the package defines. Its subpackages hold the dashboard and programs, and no tasks."""
    names = [one.name for one in pkgutil.iter_modules(traintender_airflow.__path__) if not one.ispkg]
    modules = [importlib.import_module(f"traintender_airflow.{name}") for name in names]
    return {
        one
        for module in modules
        for one in vars(module).values()
        if isinstance(one, type) and one.__module__ == module.__name__ and issubclass(one, base)
    }


def test_the_declaration_fits_airflows_schema():
    jsonschema.validate(INFO, json.loads(files("airflow").joinpath("provider_info.schema.json").read_bytes()))


@pytest.mark.slow
def test_every_operator_sensor_trigger_and_link_is_declared():
    sensors = classes(BaseSensorOperator)
    defined = {"operators": classes(BaseOperator) - sensors, "sensors": sensors, "triggers": classes(BaseTrigger)}
    for kind, found in defined.items():
        assert set(INFO[kind][0]["python-modules"]) == {one.__module__ for one in found}, kind
    assert set(INFO["extra-links"]) == {f"{one.__module__}.{one.__name__}" for one in classes(BaseOperatorLink)}


def test_every_option_that_is_read_or_set_is_declared_and_documented():
    sources = [*ROOT.glob("dags/*.py"), *ROOT.glob("plugins/**/*.py"), ROOT / "docker-compose.yaml"]
    text = "".join(source.read_text() for source in sources)
    named = re.findall(r'(?:conf\.get\w*\(\s*"traintender",\s*"|AIRFLOW__TRAINTENDER__)(\w+)', text)
    assert {name.lower() for name in named} == set(OPTIONS)
    assert set(re.findall(r"`\[traintender\] (\w+)`", (ROOT / "docs/existing-airflow.md").read_text())) == set(OPTIONS)


@pytest.mark.slow
def test_airflow_lists_the_options_and_the_triggers():
    def airflow(*words):
        return subprocess.check_output([sys.executable, "-m", "airflow", *words], text=True)

    assert re.findall(r"(\w+) =", airflow("config", "list", "--section", "traintender"), re.M) == list(OPTIONS)
    assert "traintender_airflow.trigger" in airflow("providers", "triggers", "--output", "json")
