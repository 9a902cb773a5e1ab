"""The pipeline `io_benchmarks`, which has one job for each storage system."""

from traintender.core.jobs import FoundJob, Pipeline, Result, Source, Work, by_run, without_strays
from traintender.core.tables import encode_csv
from traintender.domain.finding_kinds import BenchmarkFinding
from traintender.domain.reports.io_benchmarks import BenchmarkReport
from traintender.io_benchmarks.folders import is_dlio_file
from traintender.io_benchmarks.report import summarize
from traintender.io_benchmarks.settings import BenchmarkSettings


def find(source: Source[BenchmarkSettings]) -> list[FoundJob]:
    """Find one job for each storage system that has DLIO's files."""
    return by_run(without_strays(filter(is_dlio_file, source.locations.files(source.settings.path))))


def do(work: Work[BenchmarkSettings]) -> Result:
    """Write a system's report and tables, or keep the last ones while it has no finished run."""
    results = summarize(work.files, work.settings, work, work.now)
    report, report_name = results.report(), BenchmarkReport.file_name(work.job.title)
    if not (report.setups or report.checkpoint_setups) and work.job.folder.stat(report_name):
        return Result(results.headline, results.findings, "waiting", results.due_at)
    work.write(report_name, report.encode())
    for name, setups in (("report.csv", report.setups), ("checkpoints.csv", report.checkpoint_setups)):
        if rows := [setup.csv_row() for setup in setups]:
            work.write(name, encode_csv([list(rows[0]), *(list(row.values()) for row in rows)]))
        else:
            work.job.folder.delete(name)
    return Result(results.headline, results.findings, due_at=results.due_at)


IO_BENCHMARKS = Pipeline("io_benchmarks", 1, "DLIO results", find, do, BenchmarkFinding, light=True, revision=1)
