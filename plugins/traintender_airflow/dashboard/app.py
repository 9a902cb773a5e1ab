"""The routes. Airflow leaves a plugin's routes open to anyone, so the whole app depends on a login."""

from datetime import UTC, datetime
from typing import Annotated, Literal

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import GetUserDep, get_user
from airflow.models import DagModel
from fastapi import Depends, FastAPI, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse, HTMLResponse
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException as AnyRefusal  # FastAPI's, and that of a path without a route

from traintender.fleet import PIPELINES
from traintender.overview.runs import Place
from traintender_airflow.dashboard.changes import ChangeRequestDependency, guarded
from traintender_airflow.dashboard.data import output_file
from traintender_airflow.dashboard.files_page import files_page
from traintender_airflow.dashboard.fleet_page import fleet_page
from traintender_airflow.dashboard.history_page import history_page
from traintender_airflow.dashboard.metrics import metrics_text
from traintender_airflow.dashboard.models_page import decide, models_page
from traintender_airflow.dashboard.page_context import PageContext, Rights, page_context
from traintender_airflow.dashboard.pipeline_page import pipeline_page
from traintender_airflow.dashboard.refusals import answer_refusal
from traintender_airflow.dashboard.rendering import STATIC
from traintender_airflow.dashboard.run_page import finding_page, launch_again, place_addressed, run_page
from traintender_airflow.dashboard.runs_page import runs_page
from traintender_airflow.dashboard.silences import end_stored_silence, silence_finding, silence_run, silences_page
from traintender_airflow.declarations import DAGS

_HEADERS = {
    # A second line of defence for names that hold markup. Plotly sets styles inline, and exports pictures as blobs.
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'self'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

app = FastAPI(openapi_url=None, dependencies=[Depends(get_user)], exception_handlers={AnyRefusal: answer_refusal})


def _context(user: GetUserDep) -> PageContext:
    allows = get_auth_manager().is_authorized_dag
    dags = {name: DagDetails(id=one.dag_id, team_name=DagModel.get_team_name(one.dag_id)) for name, one in DAGS.items()}
    read = {name for name, dag in dags.items() if allows(method="GET", details=dag, user=user)}
    if not read:
        raise HTTPException(403, "Your role may read none of traintender's DAGs.")
    run = DagAccessEntity.RUN
    trigger = {name for name in read if allows(method="POST", access_entity=run, details=dags[name], user=user)}
    return page_context(Rights(read, trigger), datetime.now(UTC))


ContextDependency = Annotated[PageContext, Depends(_context)]


def _html(text: str) -> Response:
    return HTMLResponse(text.encode(errors="backslashreplace"), headers=_HEADERS)  # a file's name need not be UTF-8


def _require(context: PageContext, pipeline: str) -> None:
    if pipeline not in PIPELINES:
        raise HTTPException(404, "There is no such page.")
    if pipeline not in context.rights.read:
        raise HTTPException(403, f"Your role may not read the DAG {DAGS[pipeline].dag_id}.")


@app.get("/")
def fleet(context: ContextDependency, request: Request) -> Response:
    """Serve the first page."""
    return _html(fleet_page(context, request.query_params))


@app.get("/files")
def files(context: ContextDependency, request: Request) -> Response:
    """Serve the page that says what became of each file."""
    return _html(files_page(context, request.query_params))


@app.get("/runs")
def runs(context: ContextDependency, request: Request, job: Annotated[list[str] | None, Query()] = None) -> Response:
    """Serve the table of runs."""
    return _html(runs_page(context, job or [], request.query_params))


def _place(context: ContextDependency, source: str = "", run: str = "", pipeline: str = "trainings") -> Place:
    return place_addressed(context.fleet_status, Place(pipeline, source, run or None))


PlaceDependency = Annotated[Place, Depends(_place)]


@app.get("/run")
def one_run(context: ContextDependency, request: Request, place: PlaceDependency) -> Response:
    """Serve a run's page."""
    return _html(run_page(context, place, request.query_params))


@app.get("/finding")
def finding(context: ContextDependency, request: Request) -> Response:
    """Serve a finding's page."""
    return _html(finding_page(context, request.query_params.get("id", ""), request.query_params))


@app.get("/history")
def history(context: ContextDependency, request: Request) -> Response:
    """Serve the page of what happened."""
    return _html(history_page(context, request.query_params))


@app.get("/silences")
def silences(context: ContextDependency) -> Response:
    """Serve the page of the silences in force."""
    return _html(silences_page(context))


@app.post("/silences/finding", status_code=204)
def set_silence_of_finding(request: ChangeRequestDependency, context: ContextDependency) -> None:
    """Silence one finding."""
    silence_finding(context, request)


@app.post("/silences/run", status_code=204)
def set_silence_of_run(request: ChangeRequestDependency, context: ContextDependency, place: PlaceDependency) -> None:
    """Silence a whole run."""
    silence_run(context, request, place)


@app.post("/silences/end", status_code=204)
def end_silence(request: ChangeRequestDependency, context: ContextDependency) -> None:
    """End a silence."""
    end_stored_silence(context, request)


@app.post("/launches/again", status_code=204)
def ask_for_launch(
    request: ChangeRequestDependency, context: ContextDependency, place: PlaceDependency, number: int
) -> None:
    """Ask for a launch again."""
    launch_again(context, request, place, number)


@app.get("/metrics")
def metrics(context: ContextDependency) -> Response:
    """Serve the metrics for Prometheus."""
    return Response(metrics_text(context), media_type=CONTENT_TYPE_LATEST, headers=_HEADERS)


@app.get("/static/{name}")
def static(name: str) -> Response:
    """Serve a script, style sheet or icon."""
    if name not in STATIC:
        raise HTTPException(404, "There is no such file.")
    return FileResponse(STATIC[name], headers=_HEADERS | {"Cache-Control": "private, max-age=604800"})


@app.get("/data/{pipeline}")
def data(context: ContextDependency, pipeline: str, path: str) -> Response:
    """Serve one file of a pipeline's output folder."""
    _require(context, pipeline)
    if context.fleet is None:
        raise HTTPException(503, "The output location cannot be read; the first page says why.")
    try:
        content, media_type = output_file(context.fleet.output.at(pipeline), path)
    except FileNotFoundError:
        raise HTTPException(404, "There is no such output.") from None
    except OSError as error:
        raise HTTPException(503, f"The output cannot be read: {error}") from None
    return Response(content, media_type=media_type, headers=_HEADERS)


@app.post("/models/{action}", status_code=204)
def decide_on_a_model(
    context: ContextDependency, request: ChangeRequestDependency, action: Literal["promote", "rollback", "withdraw"]
) -> None:
    """Move an alias, or withdraw a version."""
    _require(context, "publish")
    with guarded(request, context, "promotions") as change:
        decide(action, change)


@app.get("/{pipeline}")
def results(
    context: ContextDependency, request: Request, pipeline: str, job: Annotated[list[str] | None, Query()] = None
) -> Response:
    """Serve a pipeline's page."""
    _require(context, pipeline)
    if pipeline == "publish":
        return _html(models_page(context, job or [], request.query_params))
    return _html(pipeline_page(context, pipeline, job or [], request.query_params))
