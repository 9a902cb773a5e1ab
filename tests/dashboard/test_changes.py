"""The guard of the routes that change things, in front of a route of the test's own."""

from types import SimpleNamespace

import pytest
from airflow.api_fastapi.core_api.security import get_user
from fastapi import FastAPI
from fastapi.testclient import TestClient

from tests.workshop import later
from traintender_airflow.addresses import finding_page, framed, run_page
from traintender_airflow.dashboard.changes import OWN_PAGE_HEADER, ChangeRequestDependency, guarded
from traintender_airflow.dashboard.page_context import Rights, page_context
from traintender_airflow.declarations import DAGS

pytestmark = pytest.mark.slow  # Airflow's API takes seconds to import

OWN = {OWN_PAGE_HEADER: "1", "Sec-Fetch-Site": "same-origin"}


@pytest.fixture
def post(shop, monkeypatch):
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    app = FastAPI()
    app.dependency_overrides[get_user] = lambda: SimpleNamespace(get_name=lambda: "owner")

    @app.post("/{dag}", status_code=204)
    def note(dag: str, request: ChangeRequestDependency):
        with guarded(request, page_context(Rights(set(DAGS), {"evals"}), later()), dag) as change:
            change.fleet.output.write("note", f"{change.user}: {change.required('reason')}".encode())

    return TestClient(app).post


def test_a_change_knows_who_asked_for_it(shop, post):
    assert post("/evals", data={"reason": "known"}, headers=OWN).status_code == 204
    assert shop.fleet.output.read("note") == b"owner: known"


@pytest.mark.parametrize(
    ("dag", "reason", "headers", "status", "answer"),
    [
        ("evals", "known", {}, 403, "only from the dashboard's own pages"),
        ("evals", "known", OWN | {"Sec-Fetch-Site": "same-site"}, 403, "only from the dashboard's own pages"),
        ("trainings", "known", OWN, 403, "may not trigger the DAG monitor_trainings"),
        ("evals", " ", OWN, 400, "`reason` is required"),
        ("evals", "long" * 501, OWN, 400, "2,000 characters at most"),
    ],
    ids=["a plain form", "another site", "no right", "no reason", "too long"],
)
def test_a_refused_change_says_why_and_stores_nothing(shop, post, dag, reason, headers, status, answer):
    response = post(f"/{dag}", data={"reason": reason}, headers=headers)
    assert response.status_code == status
    assert answer in response.json()["detail"]
    assert shop.fleet.output.stat("note") is None


def test_a_run_and_a_finding_have_addresses_inside_airflow(monkeypatch):
    monkeypatch.setenv("AIRFLOW__API__BASE_URL", "https://example.org/flow/")
    inside = "/flow/plugin/traintender/flow/traintender"
    assert framed(run_page("trainings", "seg", "a/b&c")) == f"{inside}/run?source=seg&run=a%2Fb%26c"
    assert framed(run_page("evals", "lm", None)) == f"{inside}/run?pipeline=evals&source=lm"
    assert framed(finding_page("0f")) == f"{inside}/finding?id=0f"
