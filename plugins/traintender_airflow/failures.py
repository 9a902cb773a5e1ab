"""Makes a finding of a DAG run that failed, unless a finding about its jobs says why already."""

from datetime import UTC, datetime

from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException

from traintender.alerts.health import failed_dags, record_dag_run
from traintender.core.errors import UsageError
from traintender.core.findings import EngineFinding, FindingDraft
from traintender.core.names import job_name
from traintender.core.storage.store import Store
from traintender.core.summaries import PipelineSummary
from traintender.domain.finding_kinds import DagFinding
from traintender_airflow.fleet import current_fleet
from traintender_airflow.form import request_of

_FAULTS = {EngineFinding.JOB_FAULT.key, EngineFinding.JOB_KILLS_WORKER.key, EngineFinding.SOURCE_UNREACHABLE.key}
SENSOR = "find_pending_jobs"


def report_run(context: Context, output: Store, summary: PipelineSummary) -> None:
    """Open or close the finding about a DAG's failed tasks.

    This goes by Airflow's record of the run's tasks, which also knows of those that were killed.
    """
    task, run_id = context["ti"], context["run_id"]
    states = task.get_task_states(dag_id=task.dag_id, run_ids=[run_id]).get(run_id, {})
    failed = sorted(name for name, state in states.items() if state == "failed")
    if SENSOR in failed and (mistake := _mistake_in_form(context, summary.pipeline)):
        # It says nothing of the DAG's health, so it must not take the place of a failure that is open.
        if not any(one.pipeline == summary.pipeline and one.severity != "info" for one in failed_dags(output)):
            message = f"the run {run_id} of {task.dag_id} did nothing, since its form has a mistake: {mistake}"
            draft = FindingDraft(DagFinding.DAG_FAILED, message, milder="info")
            record_dag_run(output, summary.pipeline, draft, datetime.now(UTC))
        return
    if failed and SENSOR not in failed:
        batches = enumerate(task.xcom_pull(task_ids=SENSOR) or ())
        # Airflow names a mapped task `<task id>_<map index>`.
        explained = tuple(f"_{index}" for index, jobs in batches if _is_explained(jobs, summary, run_id))
        failed = [name for name in failed if not name.endswith(explained)]
    record_dag_run(output, summary.pipeline, _failure(context, failed[0]) if failed else None, datetime.now(UTC))


def _mistake_in_form(context: Context, pipeline: str) -> str | None:
    """Why the sensor refused the names that the run was started with, if it did."""
    request, fleet = request_of(context), current_fleet()
    try:
        if request.sources or request.runs:
            fleet.scan([pipeline], request)
    except UsageError as error:
        return str(error)
    return None


def _is_explained(jobs: list[str], summary: PipelineSummary, run_id: str) -> bool:
    """Whether a finding about a batch's own jobs or sources says why it failed. Another's may be old or silenced."""
    explained = {job.folder for job in summary.jobs if (job.pass_id, job.outcome) == (run_id, "failed")}
    explained |= {job_name(finding.source, finding.run) for finding in summary.findings if finding.kind in _FAULTS}
    return any(name in explained or name.partition("/")[0] in explained for name in jobs)


def report_crash(context: Context) -> None:
    """Make a finding of a DAG's last task that failed. This is its callback, as no later task can speak for it."""
    if not isinstance(context.get("exception"), AirflowFailException):  # raised on purpose, with a finding of its own
        task = context["task"]
        pipeline: str = task.pipeline  # type: ignore[union-attr]
        record_dag_run(current_fleet().output, pipeline, _failure(context, task.task_id), datetime.now(UTC))


def _failure(context: Context, task_id: str) -> FindingDraft:
    message = f"the task {task_id} of {context['ti'].dag_id} failed in the run {context['run_id']}; its log says why"
    # Whoever starts a run by hand is watching it.
    is_manual = context["dag_run"].run_type == "manual"
    return FindingDraft(DagFinding.DAG_FAILED, message, milder="warning" if is_manual else None)
