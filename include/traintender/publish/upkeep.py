"""Looks after what a source has published, at each review. It goes by the destination, so a training may be gone."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from traintender.core.errors import ArchivedError
from traintender.core.findings import FindingDraft
from traintender.core.jobs import Source
from traintender.core.names import safe_name, safe_path
from traintender.core.receipts import RECEIPT, Receipt
from traintender.core.records import load_derived
from traintender.domain.finding_kinds import PublishFinding
from traintender.domain.reports.publish import FileCheck, PublishedModels, read_published
from traintender.domain.training_settings import TrainingSettings
from traintender.formats.work_dirs import files_for_publishing, find_training_jobs
from traintender.publish.aliases import alias_path, write_aliases
from traintender.publish.catalogue import INDEX, measure_stored, rebuild_index
from traintender.publish.gate import doubts_about_gates
from traintender.publish.promotion import (
    MOST_APPROVALS,
    awaiting_approval,
    destination_of,
    owner_of,
    sharing_destination,
)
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
_DAMAGED = PublishFinding.PUBLISHED_DAMAGED.key


def tidy(source: Source[TrainingSettings]) -> list[FindingDraft]:
    """Bring a destination's index and aliases up to date, note what it holds, and say what is wrong with it."""
    destination, findings = destination_of(source), list(doubts_about_gates(source.settings))
    try:
        unreadable = rebuild_index(destination) if destination.stat(INDEX) else {}
        findings += [FindingDraft(PublishFinding.MANIFEST_UNREADABLE, why, path) for path, why in unreadable.items()]
        write_aliases(destination)
    except OSError as error:
        findings.append(FindingDraft(PublishFinding.INDEX_OUTDATED, str(error)))
    try:
        return findings + _take_stock(source, read_registry(destination))
    except OSError as error:
        if any(one.kind is PublishFinding.INDEX_OUTDATED for one in findings):
            return findings
        return [*findings, FindingDraft(PublishFinding.INDEX_OUTDATED, str(error))]


def _take_stock(source: Source[TrainingSettings], registry: Registry) -> list[FindingDraft]:
    """Each version and decision is looked after by one source: its own, or else the first of its destination."""
    sharing = sharing_destination(source)
    first = next(iter(sharing))
    owners = {one.path: owner_of(one.manifest, source, sharing) or first for one in registry.versions}
    own = [one for one in registry.offered if owners[one.path] == source.name]
    stored = read_published(source.output, [source.name]).get(source.name)
    blank = PublishedModels(destination=registry.destination.address)
    earlier = stored if stored and stored.destination == blank.destination else blank

    checks = {path: check for one in own for path, check in _check_files(registry, one, earlier.checks)}
    faults = {one.path: fault for one in own if (fault := _fault(registry, one, checks))}
    noted = {*(one.sha256 for one in earlier.models), *earlier.unlisted}
    for one in registry.versions:
        if owners[one.path] == source.name and one.sha256 not in noted:
            record_publication(source, one)
    for decision in registry.ledger.decisions[earlier.decisions :]:
        if owners.get(decision.manifest, first) == source.name:
            record_decision(source, decision)
    models = [one.entry for one in own if one.path not in faults]
    unlisted = {one.sha256 for one in registry.versions if owners[one.path] == source.name}
    unlisted = {*unlisted, *registry.ledger.withdrawals} - {one.sha256 for one in models}
    stock = blank.model_copy(
        update={
            "models": models,
            "unlisted": sorted(unlisted),
            "decisions": len(registry.ledger.decisions),
            "checks": checks,
        }
    )
    if stock != stored:
        stock.write(source.output, source.name)

    findings = [faults[one.path] for one in own if one.path in faults and not _is_told_by_its_job(source, one)]
    for alias, move in registry.ledger.aliases.items():
        if owners.get(move.manifest, first) == source.name and (move.manifest in faults or move.manifest not in owners):
            cause = faults[move.manifest].message if move.manifest in faults else "its manifest is gone or unreadable"
            message = f"{registry.destination.address_of(alias_path(alias))} points at {move.version.label}: {cause}"
            findings.append(FindingDraft(PublishFinding.ALIAS_BROKEN, message, alias))
    return findings + list(_waiting(source, registry))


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
    for one in awaiting_approval(source, registry)[:MOST_APPROVALS]:
        message = f"{one.version.label} waits for approval as {one.alias} of {one.destination}: {one.grounds}"
        yield FindingDraft(PublishFinding.APPROVAL_WAITING, message, f"{one.alias}/{one.version.sha256}")
