"""The real dashboard on loopback, inside as little of Airflow as it needs: a login, a frame and the start of a DAG."""

import html
import socket
import threading
from contextlib import contextmanager
from typing import NamedTuple

import pytest
import uvicorn
from airflow.api_fastapi import app as airflow_app
from airflow.models import DagModel
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, RedirectResponse, Response
from jwt import InvalidTokenError

from traintender.core.jobs import Request as Pass
from traintender.core.review import review
from traintender.core.runner import run_job
from traintender.core.scan import scan_section
from traintender_airflow.dashboard.app import app as dashboard_app
from traintender_airflow.declarations import DAGS
from traintender_airflow.fleet import current_fleet

COOKIE = "_token"  # here it holds a user's name
LOGIN = "/api/v2/auth/login"
_SANDBOX = "allow-scripts allow-same-origin allow-forms allow-downloads"  # as Airflow's


class User(NamedTuple):
    name: str
    reads: tuple[str, ...]  # pipelines
    triggers: tuple[str, ...]

    def get_name(self):
        return self.name

    get_id = get_name


USERS = {
    user.name: user
    for user in (
        User("admin", tuple(DAGS), tuple(DAGS)),
        User("viewer", tuple(DAGS), ()),
        User("evaluator", ("evals",), ("evals",)),
        User("stranger", (), ()),
    )
}


class _AuthManager:
    async def get_user_from_token(self, token):
        if token not in USERS:
            raise InvalidTokenError
        return USERS[token]

    def is_authorized_dag(self, *, method, details, user, access_entity=None):
        return details.id in {DAGS[name].dag_id for name in (user.reads if method == "GET" else user.triggers)}


def _host():
    host = FastAPI()
    host.mount("/traintender", dashboard_app)
    host.get(LOGIN)(lambda: HTMLResponse("<h1>Sign in</h1>"))
    host.get("/favicon.ico")(lambda: Response(status_code=204))

    @host.get("/plugin/traintender/{path:path}")
    def frame(path: str, request: Request):
        if request.cookies.get(COOKIE) not in USERS:
            return RedirectResponse(request.url.replace(path=LOGIN, query="").include_query_params(next=request.url))
        source = html.escape(f"/{path}?{request.url.query}".removesuffix("?"))
        style = "position: fixed; inset: 0; width: 100%; height: 100%; border: 0"
        return HTMLResponse(f'<iframe src="{source}" sandbox="{_SANDBOX}" style="{style}"></iframe>')

    @host.post("/api/v2/dags/{dag_id}/dagRuns")
    def run_dag(dag_id: str, body: dict):
        section = current_fleet().section(next(name for name, dag in DAGS.items() if dag.dag_id == dag_id))
        conf = body["conf"]
        asked = Pass(sources=frozenset(conf["sources"]), runs=frozenset(conf.get("runs", ())), force=conf["force"])
        for status in scan_section(section, asked).to_do(heed_back_off=False):
            run_job(status, asked, None)
        review(section, None)
        return {"dag_run_id": asked.id, "state": "success"}

    return host


@contextmanager
def serving():
    """Yields the address. The fleet is the one that TRAINTENDER_FLEET names at each request."""
    server = uvicorn.Server(uvicorn.Config(_host(), log_config=None, lifespan="off", timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join()


def stand_in_for_airflow(monkeypatch: pytest.MonkeyPatch):
    """Give Airflow's own checks of a request these users, and no database to ask."""
    monkeypatch.setattr(airflow_app._AuthManagerState, "instance", _AuthManager())
    monkeypatch.setattr(DagModel, "get_team_name", lambda dag_id: None)
