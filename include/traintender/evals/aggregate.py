"""Turns a run's files into its aggregate, as JSON and CSV, and finds what is wrong in it."""

from collections.abc import Sequence
from dataclasses import dataclass

from traintender.core.findings import FindingDraft
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.core.names import counted
from traintender.core.tables import encode_csv
from traintender.domain.finding_kinds import EvalFinding
from traintender.domain.reports.evals import EvalReport, WatchedTask
from traintender.evals.merge import merge
from traintender.evals.metrics import watched_metrics
from traintender.evals.settings import EvalSettings
from traintender.evals.steps import read_at_steps


@dataclass(frozen=True)
class AggregatedRun:
    """A run's report, with the findings that are open in it."""

    report: EvalReport
    findings: list[FindingDraft]
    last_model: str | None  # as the latest results record it
    written_at: dict[int, float]  # of each step's latest file

    @property
    def headline(self) -> str:
        """One line on how much was evaluated."""
        steps, tasks = self.report.checkpoints, len(self.report.results) - len(self.report.groups)
        return f"{counted(len(steps), 'checkpoint')} up to step {steps[-1]:,}, {counted(tasks, 'task')}"

    def files(self, title: str) -> dict[str, bytes]:
        """The JSON and the CSV file, by their names for a run of this title."""
        return {EvalReport.file_name(title): self.report.encode(), EvalReport.csv_name(title): _csv(self.report)}


def aggregate(files: Sequence[InputFile], settings: EvalSettings, tracker: InputTracker) -> AggregatedRun:
    """Read a run's files, merge them into curves and check those."""
    from traintender.evals.regressions import find_anomalies

    measured = read_at_steps(files, settings.step, tracker)
    if not measured:
        raise tracker.nothing_usable("eval results", files[0].store)
    curves, findings = merge(measured, settings, tracker)
    watched = watched_metrics(curves, settings.higher_is_better)
    anomalies, noise = find_anomalies(curves, watched, settings.thresholds)
    report = EvalReport(
        tokens=curves.tokens,
        checkpoints=curves.steps,
        results=curves.results,
        model=curves.model,
        shots=curves.shots,
        groups=sorted(curves.groups),
        watched={
            task: WatchedTask(metric=one.metric, higher_is_better=one.higher_is_better, noise=noise.get(task))
            for task, one in watched.items()
        },
        findings=anomalies,
    )
    findings += [
        FindingDraft(EvalFinding[anomaly.kind.upper()], anomaly.message, str(anomaly.step), anomaly.step)
        for anomaly in anomalies
        if anomaly.recovered_at is None
    ]
    if not watched:
        message = "no metric's direction is known, so nothing is checked for regressions; set `higher_is_better`"
        findings.append(FindingDraft(EvalFinding.EVALS_UNWATCHED, message))
    by_time = sorted((one.file.entry.modified, one.step) for one in measured if one.checkpoint.scores)
    return AggregatedRun(report, findings, curves.last_model, {step: at for at, step in by_time})


def _csv(report: EvalReport) -> bytes:
    columns = {
        f"{task}/{metric}": values for task, metrics in report.results.items() for metric, values in metrics.items()
    }
    rows = zip(report.checkpoints, report.tokens, *columns.values(), strict=True)
    return encode_csv([["step", "tokens", *columns], *rows])
