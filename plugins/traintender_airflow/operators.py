"""One operator for each pipeline, and one for the review."""

from dataclasses import replace
from typing import Any, ClassVar

from airflow.sdk import BaseOperator, Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from traintender.core.errors import UnavailableError
from traintender.core.findings import EngineFinding
from traintender.core.names import counted, joined, safe_name
from traintender.core.review import review
from traintender.core.runner import Fault, run_job
from traintender.core.scan import Scan, scan_section
from traintender.launches.announcements import Announcements, announcements
from traintender_airflow.assets import CHECKPOINTS, EACH_CHECKPOINT, output_asset
from traintender_airflow.failures import report_crash, report_run
from traintender_airflow.fleet import current_fleet
from traintender_airflow.form import request_of
from traintender_airflow.links import ResultLink


class JobsOperator(BaseOperator):
    """The base of each pipeline's operator. It does every job of a batch, and only then fails for any that did."""

    pipeline: ClassVar[str]
    operator_extra_links = (ResultLink(),)

    def __init__(self, *, jobs: list[str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.jobs = jobs  # not a template field: a run's name is text, whatever braces it holds

    @property
    def batch_label(self) -> str:
        """The name under which Airflow's UI lists this mapped task."""
        more = f" and {len(self.jobs) - 1} more" if len(self.jobs) > 1 else ""
        return self.jobs[0][:200] + more

    def execute(self, context: Context) -> None:
        section, names = current_fleet().section(self.pipeline), set(self.jobs)
        prefixes = {name.partition("/")[0] for name in names}
        sources = frozenset(source for source in section.sources if safe_name(source) in prefixes)
        request = replace(request_of(context), sources=sources)
        scan = scan_section(section, request, only=names)
        faults = [one.message for one in scan.findings if one.kind == EngineFinding.SOURCE_UNREACHABLE.key]
        # A retry finds the jobs that failed on bad input up to date, and must not turn green for it.
        failures = [
            f"{one.job.name}: {one.receipt.headline if one.state == 'current' and one.receipt else one.reason}"
            for one in scan.statuses
            if one.job.name in names
            and (
                one.state == "set_aside" or (one.state == "current" and one.receipt and one.receipt.outcome == "failed")
            )
        ]
        for status in scan.to_do(heed_back_off=False):
            if (name := status.job.name) not in names:
                continue
            ended = run_job(status, request)
            if isinstance(ended, Fault):
                faults.append(f"{name}: {ended.message}")
                continue
            self.log.info("%s: %s", name, ended.headline)
            for item in ended.left_out:
                self.log.warning("%s: left out %s: %s", name, item.path, item.reason)
            if ended.outcome == "failed":
                failures.append(f"{name}: {ended.headline}")
        if faults:
            raise UnavailableError("\n".join(faults))
        if failures:
            raise AirflowFailException("\n".join(failures))


class AggregateEvalsOperator(JobsOperator):
    """Gathers the evals of a batch of runs into curves."""

    pipeline = "evals"


class SummarizeIoBenchmarksOperator(JobsOperator):
    """Summarises the DLIO benchmarks of a batch of storage systems."""

    pipeline = "io_benchmarks"


class MeasureResponsesOperator(JobsOperator):
    """Measures the lengths of the responses of a batch of runs."""

    pipeline = "responses"


class MonitorTrainingsOperator(JobsOperator):
    """Updates the state and curves of a batch of trainings."""

    pipeline = "trainings"


class PublishCheckpointsOperator(JobsOperator):
    """Publishes the final checkpoints of a batch of trainings."""

    pipeline = "publish"


class GenerateMixturesOperator(JobsOperator):
    """Fits a batch of mixture studies, and draws the rounds that are due."""

    pipeline = "mixtures"


class LaunchJobsOperator(JobsOperator):
    """Launches the user's command for what is new in a batch of trainings and studies."""

    pipeline = "launches"


class ReviewOperator(BaseOperator):
    """Writes the pipeline's summary, and updates its output asset if this DAG run delivered anything.

    The review of `trainings` also sends an asset event for each new checkpoint.
    """

    operator_extra_links = (ResultLink(),)

    def __init__(self, *, pipeline: str, **kwargs: Any) -> None:
        super().__init__(
            outlets=[output_asset(pipeline), *([EACH_CHECKPOINT] if pipeline == "trainings" else [])],
            on_failure_callback=report_crash,
            on_success_callback=_note_announcements,
            **kwargs,
        )
        self.pipeline = pipeline
        self.announced: Announcements | None = None

    def execute(self, context: Context) -> None:
        section = current_fleet().section(self.pipeline)
        scan = scan_section(section) if self.pipeline == "trainings" else None
        summary = review(section, reusing=scan)
        report_run(context, section.output, summary)
        for finding in summary.findings:
            where = joined(finding.source, finding.run)
            self.log.warning("%s: %s: %s", finding.severity, where, finding.message)
        delivered = [
            line.folder for line in summary.jobs if (line.pass_id, line.outcome) == (context["run_id"], "done")
        ]
        has_announced = scan is not None and self._announce(scan, context)
        if not delivered and not has_announced:
            # Airflow updates the outlets of every task that succeeds, which would wake users' DAGs for nothing.
            raise AirflowSkipException(f"No new output; {counted(len(summary.findings), 'open finding')}.")
        extra: dict[str, Any] = {"folder": section.folder.address, "jobs": delivered}
        context["outlet_events"][output_asset(self.pipeline)].extra = extra

    def _announce(self, scan: Scan, context: Context) -> bool:
        """Add an event for each new checkpoint, and say whether there was any."""
        news = announcements(scan)
        for checkpoint in news.checkpoints:
            context["outlet_events"][EACH_CHECKPOINT].add(CHECKPOINTS, extra=checkpoint)
        if news.checkpoints:
            self.announced = news
        else:
            news.mark_as_made()
        return bool(news.checkpoints)


def _note_announcements(context: Context) -> None:
    """Airflow sends a task's events when it succeeds. To note them any earlier would lose them if it then died."""
    task = context["task"]
    if isinstance(task, ReviewOperator) and task.announced:
        task.announced.mark_as_made()
