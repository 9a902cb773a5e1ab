"""The declarations of pipelines and of their kinds of finding agree with one another."""

import subprocess
import sys

from traintender.core.findings import FindingKind
from traintender.domain.finding_kinds import GROUPS, KINDS
from traintender.fleet import PIPELINES, FleetFile
from traintender_airflow.declarations import DAGS


def test_every_kind_that_a_pipeline_declares_is_known():
    for pipeline in PIPELINES.values():
        for kind in (*pipeline.kinds, *pipeline.compare_kinds, *pipeline.tidy_kinds):
            assert KINDS.get(kind.key) is kind


def test_every_group_is_listed_and_no_two_kinds_share_a_key():
    assert {group.kinds for group in GROUPS} == set(FindingKind.__subclasses__())
    # `__members__` also has a name that Enum made an alias, because its details equal another's.
    assert sorted(name.lower() for group in GROUPS for name in group.kinds.__members__) == sorted(KINDS)


def test_every_kind_can_pass_the_check_of_filters():
    assert {kind for origin in FleetFile().origins.values() for kind in origin.kinds} == set(KINDS.values())


def test_both_floors_declare_the_same_pipelines():
    assert set(DAGS) == {*PIPELINES, "promotions", "alerts"}


def test_the_airflow_plugins_declarations_import_neither_airflow_nor_the_pipelines():
    script = "import sys, traintender_airflow.declarations; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert {"airflow", "traintender", "pydantic"} & set(loaded) == set()
