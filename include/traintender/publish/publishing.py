"""Publishes one work directory, if it is ready."""

import posixpath
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache

from traintender.core.errors import BadInputError
from traintender.core.findings import FindingDraft
from traintender.core.input_tracker import InputTracker
from traintender.core.names import safe_path
from traintender.core.storage.store import Store
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.reports.trainings import LaunchReport, TrainingReport
from traintender.domain.runs import WorkDir, describe_position
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.logs import log_format_named
from traintender.formats.work_dirs import own_logs
from traintender.publish.attachments import CONFIG_ENDING, attachments
from traintender.publish.candidate import Candidate, find_candidate, wants_best
from traintender.publish.catalogue import Manifest
from traintender.publish.eval_waits import AwaitedLaunches, Wait, names_an_eval, wait_for_gates, wait_to_rank
from traintender.publish.gate import admit, first_changed, require_unchanged
from traintender.publish.ledger import WithdrawnError, read_ledger
from traintender.publish.standing_version import standing_version
from traintender.publish.version import DamagedError, Publication, publish


@dataclass(frozen=True)
class PublishOutcome:
    """What came of trying to publish a run."""

    headline: str
    findings: list[FindingDraft] = field(default_factory=list)
    manifest: Manifest | None = None
    paths: list[str] = field(default_factory=list)  # in the destination; a change to one calls for another pass
    has_failed: bool = False
    due_at: datetime | None = None


def publish_run(
    work_dir: WorkDir,
    get_report: Callable[[], TrainingReport],
    settings: TrainingSettings,
    destination: Store,
    tracker: InputTracker,
    now: datetime,
    source: str | None = None,
    awaited: AwaitedLaunches = lambda checkpoints: (),
) -> PublishOutcome:
    """Publish a run's latest finished training. `get_report` says how the run stands, by the files of `work_dir`.

    `source` and `awaited` are for a run of a fleet.
    """
    if settings.publish_only and not any(word in work_dir.name_by_place for word in settings.publish_only):
        return PublishOutcome("not selected by `publish_only`")
    report = get_report()
    own = {work_dir.files[path].path for path in own_logs(work_dir)}
    tracker.left_out[:] = [item for item in tracker.left_out if item.path in own]  # `trainings` reports the others
    final_logs = (work_dir.files[launch.log] for launch in report.launches if launch.finished)
    if first_changed(final_logs):  # the listing is out of date
        return PublishOutcome("its log is still being written")
    if any(item.unreadable for item in tracker.left_out):
        raise BadInputError(f"cannot tell whether {work_dir.run} has finished while one of its logs is unreadable")
    if report.state == "diverged":
        return PublishOutcome(_why_not_yet(report))
    ranking = settings.ranking if wants_best(report, settings) else None
    if ranking and names_an_eval(ranking.metric, report) and _finishing_launch(report):
        if wait := wait_to_rank(ranking.metric, work_dir, report, settings, awaited, now):
            return _waiting_for(wait)
        report = get_report()  # the last of the evals may have come since
    return _publish_latest(work_dir, report, settings, destination, source, now)


def _finishing_launch(report: TrainingReport) -> LaunchReport | None:
    """The last launch that logged a step, if it finished its training."""
    latest = next((launch for launch in reversed(report.launches) if launch.last is not None), None)
    return latest if latest and latest.finished else None


def _publish_latest(
    work_dir: WorkDir,
    report: TrainingReport,
    settings: TrainingSettings,
    destination: Store,
    source: str | None,
    now: datetime,
) -> PublishOutcome:
    search = find_candidate(work_dir, report, settings)
    candidate, lack = search.candidate, search.why_latest_has_none
    waiting = PublishOutcome(_why_not_yet(report))
    if latest := _finishing_launch(report):
        own_candidate = None if lack else candidate
        if standing := standing_version(destination, own_candidate, latest, work_dir, report, settings):
            if withdrawal := read_ledger(destination).withdrawals.get(standing[1].sha256):
                return PublishOutcome(f"not published, since {withdrawal.summary}")
            address = destination.address_of(standing[1].file)
            return PublishOutcome(f"published {address}; its checkpoint is gone since", [], standing[1], [standing[0]])
        waiting = _without_a_model(lack, report, latest, settings) if lack else waiting
    if candidate is None:
        return waiting
    if wait := wait_for_gates(candidate, report, settings, now):
        outcome = _waiting_for(wait)
    else:
        outcome = _publish(work_dir, candidate, settings, destination, source, now)
    return replace(outcome, findings=waiting.findings + outcome.findings)


def _waiting_for(wait: Wait) -> PublishOutcome:
    return PublishOutcome(f"finished, and waits for {wait.what}", due_at=wait.until)


def _without_a_model(
    lack: Exception, report: TrainingReport, launch: LaunchReport, settings: TrainingSettings
) -> PublishOutcome:
    if isinstance(lack, BadInputError):
        return replace(_with_finding(PublishFinding.CHECKPOINT_REFUSED, str(lack)), has_failed=True)
    if settings.publish_from and not report.checkpoints:
        message = f"finished, but none of its checkpoints fits `publish_from: {settings.publish_from}`"
        return _with_finding(PublishFinding.CHECKPOINT_MISSING, message)
    # A run that saves nothing here, by a trainer that is not known to, cannot be said to lack a checkpoint.
    if report.checkpoints or log_format_named(launch.format).checkpoint_format:
        return _with_finding(PublishFinding.CHECKPOINT_MISSING, f"finished, but {lack}")
    return PublishOutcome(f"finished, but {lack}")


def _why_not_yet(report: TrainingReport) -> str:
    state = {"diverged": "diverged", "finished": "finished with no model to publish"}.get(report.state, "unfinished")
    hint = "; no file gives its length, so set `planned`" if state == "unfinished" and not report.planned else ""
    return f"{state} at {describe_position(report.unit, report.reached, report.planned)}{hint}"


def _publish(
    work_dir: WorkDir,
    candidate: Candidate,
    settings: TrainingSettings,
    destination: Store,
    source: str | None,
    now: datetime,
) -> PublishOutcome:
    config = None
    if settings.configs and log_format_named(candidate.launch.format).uses_configs:
        if len(work_dir.configs) != 1:
            return _without_one_config(work_dir, settings.configs)
        (config,) = work_dir.configs
    with ExitStack() as scratch:
        beside = cache(lambda: attachments(work_dir, candidate.launch, settings, scratch))
        publication = Publication(work_dir.run, candidate, config, beside, destination, source)
        try:
            path, manifest = publish(publication, admit(candidate, settings, scratch), now)
        except BadInputError as error:
            require_unchanged(candidate.model.files.values())
            return replace(_with_finding(PublishFinding.CHECKPOINT_REFUSED, str(error)), has_failed=True)
        except WithdrawnError as error:
            return PublishOutcome(f"not published, since {error}")
        except DamagedError as error:
            folder = publication.folder
            paths = [error.path, *(f"{folder}/{name}" for name in destination.at(folder).index())]
            return replace(_with_finding(PublishFinding.PUBLISHED_DAMAGED, str(error)), paths=paths, has_failed=True)
    paths = [path, *(stored.path for stored in (*manifest.files, *manifest.attachments))]
    address, findings = destination.address_of(manifest.file), []
    names = {stored.path.removeprefix(f"{manifest.file}/") for stored in manifest.files}
    if late := [name for name in candidate.model.needed_to_load if safe_path(name) not in names]:
        message = f"{address} was published without {late[0]}, which it needs; delete {path} to publish it afresh"
        findings.append(FindingDraft(PublishFinding.PUBLISHED_INCOMPLETE, message))
    return PublishOutcome(f"published {address}", findings, manifest, paths)


def _without_one_config(work_dir: WorkDir, configs: str) -> PublishOutcome:
    many = f"several files ({', '.join(file.path for file in work_dir.configs)})" if work_dir.configs else "no file"
    name = posixpath.basename(work_dir.run) + CONFIG_ENDING
    return _with_finding(PublishFinding.CONFIG_MISSING, f"finished, but {configs} has {many} named {name}")


def _with_finding(kind: PublishFinding, message: str) -> PublishOutcome:
    return PublishOutcome(message, [FindingDraft(kind, message)])
