"""Looks after what a source has published, at each review. It goes by the destination, so a training may be gone."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from traintender.core.errors import ArchivedError
from traintender.core.findings import FindingDraft
from traintender.core.jobs import Source
from traintender.core.names import counted, safe_name, safe_path
from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import load_derived
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.reports.publish import FileCheck, NotedFinding, PublishedModels, read_published
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import files_for_publishing, find_training_jobs
from traintender.publish.aliases import alias_path, write_aliases
from traintender.publish.catalogue import INDEX, MANIFEST_SUFFIX, measure_stored, rebuild_index
from traintender.publish.gate import doubts_about_gates
from traintender.publish.ledger import Decision, decision_path
from traintender.publish.promotion import awaiting_approval, destination_of, owner_of, sharing_destination
from traintender.publish.registry import Registry, StoredVersion, read_registry
from traintender.publish.release_events import record_decision, record_publication

TIDY_KINDS = (
    PublishFinding.ALIAS_BROKEN,
    PublishFinding.APPROVAL_WAITING,
    PublishFinding.GATE_REVERSED,
    PublishFinding.INDEX_OUTDATED,
    PublishFinding.MANIFEST_UNREADABLE,
    PublishFinding.PUBLISHED_DAMAGED,
    PublishFinding.PUBLISHED_MISSING,
)
_KINDS = {kind.key: kind for kind in PublishFinding}
_DAMAGED = PublishFinding.PUBLISHED_DAMAGED.key
_LOSS_TOLD_FOR = timedelta(days=7)


def tidy(source: Source[TrainingSettings]) -> list[FindingDraft]:
    """Bring a destination's index and aliases up to date, note what it holds, and say what is wrong with it."""
    destination, findings = destination_of(source), list(doubts_about_gates(source.settings))
    troubles: list[OSError] = []
    with _collecting(troubles):
        if destination.stat(INDEX) or any(path.endswith(MANIFEST_SUFFIX) for path in destination.index()):
            for path, why in rebuild_index(destination).items():
                findings.append(FindingDraft(PublishFinding.MANIFEST_UNREADABLE, why, path))
    with _collecting(troubles):
        write_aliases(destination)
    stock = PublishedModels(destination=destination.address)
    with _collecting(troubles):
        stored = read_published(source.output, [source.name]).get(source.name)
        stock = stored if stored and stored.destination == stock.destination else stock
        stock = _take_stock(source, read_registry(destination), stock)
        if stock != stored:
            stock.write(source.output, source.name)
    findings += [FindingDraft(PublishFinding.INDEX_OUTDATED, str(error)) for error in troubles[:1]]
    return findings + [
        FindingDraft(_KINDS[one.kind], one.message, one.subject, milder=one.milder) for one in stock.findings
    ]


@contextmanager
def _collecting(troubles: list[OSError]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        troubles.append(error)


def _take_stock(source: Source[TrainingSettings], registry: Registry, earlier: PublishedModels) -> PublishedModels:
    """Each version and decision is looked after by one source: its own, or else the first of its destination."""
    sharing = sharing_destination(source)
    first = next(iter(sharing))
    owners = {one.path: owner_of(one.manifest, source, sharing) or first for one in registry.versions}
    own = [one for one in registry.versions if owners[one.path] == source.name]
    offered = [one for one in own if one.sha256 not in registry.ledger.withdrawals]

    def is_own(decision: Decision) -> bool:
        return owners.get(decision.manifest, first) == source.name

    noted = {*(one.sha256 for one in earlier.models), *earlier.unlisted}
    for version in (one for one in own if one.sha256 not in noted):
        record_publication(source, version)
    for decision in filter(is_own, registry.ledger.decisions[earlier.decisions :]):
        record_decision(source, decision)

    checks = {path: check for one in offered for path, check in _check_files(registry, one, earlier.checks)}
    faults = {one.path: fault for one in offered if (fault := _fault(registry, one, checks))}
    models = [one.entry for one in offered if one.path not in faults]
    unlisted = {*(one.sha256 for one in own), *registry.ledger.withdrawals} - {one.sha256 for one in models}
    lost = _lost(registry, earlier, with_ledger=source.name == first)
    findings = [
        *(faults[one.path] for one in offered if one.path in faults and not _is_told_by_its_job(source, one)),
        *_broken_aliases(registry, filter(is_own, registry.ledger.aliases.values()), faults),
        *_about_lost(registry, lost),
        *_waiting(source, registry),
    ]
    return PublishedModels(
        destination=earlier.destination,
        models=models,
        unlisted=sorted(unlisted),
        decisions=len(registry.ledger.decisions),
        checks=checks,
        lost=lost,
        findings=[
            NotedFinding(kind=one.kind.key, message=one.message, subject=one.subject, milder=one.milder)
            for one in findings
        ],
    )


def _broken_aliases(
    registry: Registry, moves: Iterable[Decision], faults: Mapping[str, FindingDraft]
) -> Iterator[FindingDraft]:
    readable = {one.path for one in registry.versions}
    for move in moves:
        if move.alias and (move.manifest in faults or move.manifest not in readable):
            cause = faults[move.manifest].message if move.manifest in faults else "its manifest is gone or unreadable"
            address = registry.destination.address_of(alias_path(move.alias))
            message = f"{address} points at {move.version.label}: {cause}"
            yield FindingDraft(PublishFinding.ALIAS_BROKEN, message, move.alias)


def _lost(registry: Registry, earlier: PublishedModels, *, with_ledger: bool) -> dict[str, datetime]:
    """The files that only earlier reviews know of: weights that went with their manifest, and the last decisions."""
    now = datetime.now(UTC)
    numbers = range(len(registry.ledger.decisions) + 1, earlier.decisions + 1) if with_ledger else ()
    decisions = [decision_path(registry.destination, number) for number in numbers]
    known = dict.fromkeys([*decisions, *earlier.checks], now) | earlier.lost
    stored = [one.manifest.file for one in registry.versions]
    withdrawn = [one.file for one in registry.ledger.withdrawals.values()]
    accounted_for = tuple(f"{model}/" for model in stored + withdrawn)
    return {
        path: since
        for path, since in known.items()
        if path not in registry.listing and not f"{path}/".startswith(accounted_for) and now - since < _LOSS_TOLD_FOR
    }


def _about_lost(registry: Registry, lost: Collection[str]) -> Iterator[FindingDraft]:
    """One warning for all, which ends by itself: someone may have cleared up, and no manifest is left to withdraw."""
    if lost:
        others = f", with {counted(len(lost) - 1, 'other file')}" if len(lost) > 1 else ""
        message = (
            f"{registry.destination.address_of(next(iter(lost)))} is gone{others}; "
            f"if that was meant, this finding closes by itself after {_LOSS_TOLD_FOR.days} days"
        )
        yield FindingDraft(PublishFinding.PUBLISHED_MISSING, message, "lost", milder="warning")


def _check_files(
    registry: Registry, version: StoredVersion, earlier: Mapping[str, FileCheck]
) -> Iterator[tuple[str, FileCheck]]:
    """Judge each file of a version. Only one that changed after its manifest, or since the last look, is read."""
    for wanted in version.manifest.files if version.looks_whole else ():
        entry, known = registry.listing[wanted.path], earlier.get(wanted.path)
        if known and (known.version, known.sha256) == (entry.version, wanted.sha256):
            yield wanted.path, known
            continue
        is_sound = True
        if known or entry.changed > registry.listing[version.path].changed:
            with suppress(ArchivedError):  # it is there, and cannot be read
                is_sound = measure_stored(registry.destination, wanted.path) == wanted
        yield wanted.path, FileCheck(version=entry.version, sha256=wanted.sha256, is_sound=is_sound)


def _fault(registry: Registry, version: StoredVersion, checks: Mapping[str, FileCheck]) -> FindingDraft | None:
    address_of = registry.destination.address_of
    if version.missing:
        message = f"{address_of(version.missing[0])} is gone, so {version.entry.label} is no longer in {INDEX}"
        return FindingDraft(PublishFinding.PUBLISHED_MISSING, message, version.path)
    if damaged := version.resized or [one.path for one in version.manifest.files if not checks[one.path].is_sound]:
        message = (
            f"{address_of(damaged[0])} differs from its manifest; put it back from a copy, "
            f"or withdraw the version {version.sha256[:8]}"
        )
        return FindingDraft(PublishFinding.PUBLISHED_DAMAGED, message, version.path)
    return None


def _is_told_by_its_job(source: Source[TrainingSettings], version: StoredVersion) -> bool:
    """Whether the run's own job has a finding about these weights, as it has while it could publish them again."""
    run = version.manifest.config
    folder = source.output.at(f"publish/{safe_name(source.name)}/{safe_path(run)}")
    receipt = load_derived(Receipt, folder, folder.stat(RECEIPT))
    messages = [one.message for one in receipt.findings if one.kind == _DAMAGED] if receipt else []
    if not any(version.entry.model_path in message for message in messages):
        return False
    try:
        return any(job.run == run for job in find_training_jobs(source, files_for_publishing))
    except OSError:  # the findings of a source that cannot be listed stay open
        return True


def _waiting(source: Source[TrainingSettings], registry: Registry) -> Iterator[FindingDraft]:
    for one in awaiting_approval(source, registry):
        message = f"{one.version.label} waits for approval as {one.alias} of {one.destination}: {one.grounds}"
        yield FindingDraft(PublishFinding.APPROVAL_WAITING, message, f"{one.alias}/{one.version.sha256}")
