"""Fills in the templates. Everything is escaped, and no template turns that off."""

import base64
import hashlib
import shlex
from importlib.metadata import distribution
from pathlib import Path
from urllib.parse import urlencode

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup

from traintender.core.findings import Finding
from traintender.core.names import counted
from traintender.domain.finding_kinds import details_of
from traintender.domain.reports.disks import describe_growth, describe_size
from traintender.fleet import PIPELINES
from traintender.overview.history import title_of, topic_of
from traintender.overview.runs import OF_A_TRAINING, RESULTS
from traintender_airflow.addresses import airflow_root, finding_page, framed, page, run_page
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.panels import data_link, figure
from traintender_airflow.declarations import DAGS, dag_to_silence

_HERE = Path(__file__).parent
STATIC = {
    **{file.name: file for file in (_HERE / "static").iterdir()},
    "plotly.js": Path(str(distribution("plotly").locate_file("plotly/package_data/plotly.min.js"))),
}
_SIGN_IN_SCRIPT = STATIC["sign-in.js"].read_text()
SIGN_IN_SCRIPT_HASH = f"sha256-{base64.b64encode(hashlib.sha256(_SIGN_IN_SCRIPT.encode()).digest()).decode()}"


def _static(name: str) -> str:
    return f"{page('static')}/{name}?v={int(STATIC[name].stat().st_mtime)}"


def _link(name: str, **query: object) -> str:
    given = {key: value for key, value in query.items() if value}
    return page(name) + (f"?{urlencode(given, errors='backslashreplace')}" if given else "")


def _dag_link(pipeline: str) -> str:
    return f"{airflow_root()}/dags/{DAGS[pipeline].dag_id}"


def _runs_api(pipeline: str) -> str:
    return f"{airflow_root()}/api/v2/dags/{DAGS[pipeline].dag_id}/dagRuns"


def _span(seconds: float) -> str:
    minutes = round(seconds / 60)
    if minutes >= 48 * 60:
        return f"{minutes / 1440:.0f} d"
    return f"{minutes // 60} h {minutes % 60} min" if minutes >= 60 else f"{max(minutes, 1)} min"


_TEMPLATES = Environment(
    loader=FileSystemLoader(_HERE / "templates"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(figure=figure, counted=counted, span=_span, size=describe_size, shell_words=shlex.join)
_TEMPLATES.globals.update(
    static=_static,
    details_of=details_of,
    describe_growth=describe_growth,
    link=_link,
    framed=framed,
    data_link=data_link,
    dag_link=_dag_link,
    runs_api=_runs_api,
    DAGS=DAGS,
    dag_to_silence=dag_to_silence,
    run_page=run_page,
    finding_page=finding_page,
    title_of=title_of,
    topic_of=topic_of,
)


def render_refusal(reason: str, *, login: str = "", wanted: str = "") -> str:
    """Fill in the page that says why a request is refused. Given the login's address, it leads there and on."""
    template = _TEMPLATES.get_template("refusal.html")
    return template.render(reason=reason, login=login, wanted=wanted, script=Markup(_SIGN_IN_SCRIPT))


def render(template: str, context: PageContext, here: str, **values: object) -> str:
    """Fill in a page's template. `here` names the tab that is current, and is empty for the first page."""
    fleet_status = context.fleet_status
    folders = {
        (name, job.source, job.run): job.folder for name in fleet_status.pipelines for job in fleet_status.jobs(name)
    }

    def destination(finding: Finding) -> str | None:
        """Where to learn more of a finding."""
        if finding.pipeline in DAGS and not (finding.source and finding.pipeline in PIPELINES):
            return _dag_link(finding.pipeline)
        if finding.run and finding.pipeline in (*OF_A_TRAINING, *RESULTS):
            return finding_page(finding.id)
        folder = folders.get((finding.pipeline, finding.source, finding.run))
        return _link(finding.pipeline, job=folder) if finding.pipeline in PIPELINES else None

    loud = [one for one in fleet_status.unsilenced_findings if one.severity != "info"]
    tabs = {
        name: [finding for finding in loud if finding.pipeline == name]
        for name in DAGS
        if name in PIPELINES and name in context.rights.read
    }
    return _TEMPLATES.get_template(template).render(
        context=context, fleet_status=fleet_status, here=here, tabs=tabs, destination=destination, **values
    )
