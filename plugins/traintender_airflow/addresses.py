"""Where the dashboard and the DAGs are in Airflow's UI."""

from collections.abc import Iterable
from urllib.parse import urlencode, urlsplit

from airflow.sdk.configuration import conf

NAME = "traintender"
MOST_JOBS = 8  # on one page: more curves cannot be told apart


def base_url() -> str:
    """The address of Airflow's UI, which is empty or only a path unless `[api] base_url` names the host."""
    return str(conf.get("api", "base_url", fallback="") or "").rstrip("/")


def airflow_root() -> str:
    """The path under which Airflow is served, which is empty at the root of its host."""
    return urlsplit(base_url()).path


def page(name: str = "", jobs: Iterable[str] = ()) -> str:
    """The path of a page of the dashboard, with the given jobs chosen."""
    query = urlencode([("job", job) for job in jobs])
    return f"{airflow_root()}/{NAME}/{name}{'?' if query else ''}{query}"


def run_page(pipeline: str, source: str, run: str | None) -> str:
    """The path of the page of the run that a job of any pipeline belongs to."""
    job = {"pipeline": pipeline if pipeline != "trainings" else None, "source": source, "run": run}
    query = urlencode({key: name for key, name in job.items() if name}, errors="backslashreplace")
    return f"{page('run')}?{query}"


def finding_page(finding_id: str) -> str:
    """The path of a finding, which shows it on top of its run's page, also once it has resolved."""
    return f"{page('finding')}?{urlencode({'id': finding_id})}"


def framed(path: str) -> str:
    """The path that shows a page of the dashboard inside Airflow's navigation."""
    return f"{airflow_root()}/plugin/{NAME}{path}"
