"""Turns one storage system's benchmark files into its report."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime

from traintender.core.findings import FindingDraft
from traintender.core.input_tracker import InputTracker
from traintender.core.locations import InputFile
from traintender.core.names import counted
from traintender.domain.finding_kinds import BenchmarkFinding
from traintender.domain.reports.io_benchmarks import BenchmarkReport, FolderKind
from traintender.io_benchmarks.checks import check_setup
from traintender.io_benchmarks.folders import OutputFolder, parent_of, read_folders
from traintender.io_benchmarks.runs import assemble_runs, classify_folders
from traintender.io_benchmarks.settings import BenchmarkSettings
from traintender.io_benchmarks.setups import (
    Setup,
    checkpoint_setups,
    describe_checkpointing,
    describe_training,
    training_setups,
    warm_up_folders,
)


@dataclass(frozen=True)
class SystemResults:
    """One storage system's setups, with what is wrong with them."""

    training: list[Setup]
    checkpointing: list[Setup]
    other_folders: dict[str, FolderKind]
    findings: list[FindingDraft]
    due_at: datetime | None  # when an unfinished run becomes overdue

    @property
    def headline(self) -> str:
        """One line on how many runs and setups there are."""
        setups = [*self.training, *self.checkpointing]
        runs = {run.folder for setup in setups for run in setup.runs}
        if not setups:
            return "no finished run yet"
        warm_ups = list(self.other_folders.values()).count("warm_up")
        unscored = f"; {counted(warm_ups, 'warm-up run')} not scored" if warm_ups else ""
        return f"{counted(len(runs), 'run')} in {counted(len(setups), 'setup')}{unscored}"

    def report(self) -> BenchmarkReport:
        """The results as they are stored."""
        return BenchmarkReport(
            setups=[describe_training(setup) for setup in self.training],
            checkpoint_setups=[describe_checkpointing(setup) for setup in self.checkpointing],
            other_folders=self.other_folders,
        )


def summarize(
    files: Sequence[InputFile], settings: BenchmarkSettings, tracker: InputTracker, now: datetime
) -> SystemResults:
    """Read a system's files, group its runs into setups and check those."""
    outputs = read_folders(files, tracker)
    if not outputs:
        raise tracker.nothing_usable("DLIO results", files[0].store)
    runs, ambiguous = assemble_runs(filter(_has_results, outputs), host_folders=settings.host_folders)
    others = [output for output in outputs if not _has_results(output)]
    kinds, deadlines = classify_folders(others, runs), []
    # The sum of some of a run's hosts would pass for a smaller setup.
    incomplete = {parent_of(folder) for folder, kind in kinds.items() if kind == "unfinished"}
    runs = [run for run in runs if len(run.summaries) == 1 or run.folder not in incomplete]
    warm_ups = warm_up_folders(runs, warm_up=settings.warm_up)
    kinds |= dict.fromkeys(sorted(warm_ups), "warm_up")
    runs = [run for run in runs if run.folder not in warm_ups]
    training, checkpointing = training_setups(runs), checkpoint_setups(runs)
    findings = [draft for setup in (*training, *checkpointing) for draft in check_setup(setup, settings)]
    if ambiguous:
        message = (
            f"the folders in {ambiguous[0]} are counted as separate runs, but may be the hosts of one; "
            "set `host_folders` to true to add them up, or to false"
        )
        findings.append(FindingDraft(BenchmarkFinding.HOSTS_AMBIGUOUS, message))

    for output in others:
        if kinds[output.folder] == "unfinished":
            modified = datetime.fromtimestamp(output.modified, UTC)
            overdue = now >= modified + settings.finish_within
            deadlines += [] if overdue else [modified + settings.finish_within]
            verdict = "never finished" if overdue else "has not finished"
            message = f"{output.folder} {verdict}: no results, and no change since {modified:%Y-%m-%d %H:%M} UTC"
            findings.append(
                FindingDraft(
                    BenchmarkFinding.RUN_UNFINISHED, message, output.folder, milder=None if overdue else "info"
                )
            )
    return SystemResults(training, checkpointing, kinds, findings, min(deadlines, default=None))


def _has_results(output: OutputFolder) -> bool:
    return output.summary is not None and bool(
        output.summary.training or output.summary.transfers or any(rank.transfers for rank in output.ranks)
    )
