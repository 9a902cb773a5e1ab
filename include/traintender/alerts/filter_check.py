"""Finds what can never match in the filters of routes and silences. The fleet file loads all the same."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from traintender.alerts.health import ALERTS, FLEET
from traintender.alerts.settings import AlertSettings, Route, Selection, Silence, is_named
from traintender.core.documents import Record
from traintender.core.errors import suggest
from traintender.core.findings import RANK, EngineFinding, Finding, FindingDraft, FindingKind, keep_since
from traintender.core.jobs import Pipeline
from traintender.core.records import load_derived
from traintender.core.storage.store import Store
from traintender.core.summaries import JobSummary
from traintender.domain.finding_kinds import KINDS, AlertFinding, DagFinding, FleetFinding

_OPEN_FINDINGS = f"{ALERTS}/filters.json"
_ID = re.compile(r"[0-9a-f]{20}")
_WITHOUT_RUNS = (
    *AlertFinding,
    *DagFinding,
    *FleetFinding,
    EngineFinding.REVIEW_FAULT,
    EngineFinding.SOURCE_EMPTY,
    EngineFinding.SOURCE_MISSING,
    EngineFinding.SOURCE_UNREACHABLE,
)


@dataclass(frozen=True)
class Origin:
    """One value of a finding's `pipeline`, with the kinds and sources that such a finding can have."""

    kinds: Collection[FindingKind]
    sources: Collection[str]


class _OpenFindings(Record):
    """The findings about filters at the last pass, which are stored only so that each keeps its `since`."""

    format_version: int = 1
    findings: list[Finding]


def finding_origins(
    pipelines: Iterable[tuple[Pipeline[Any], Collection[str]]], routes: Collection[str]
) -> dict[str, Origin]:
    """Everywhere that a finding can come from, given each pipeline with its sources."""
    return {
        **{one.name: Origin((*one.kinds, *EngineFinding, *DagFinding), sources) for one, sources in pipelines},
        ALERTS: Origin((*AlertFinding, *DagFinding), routes),  # a finding about a route has the route as its source
        FLEET: Origin(tuple(FleetFinding), ()),
    }


def check_filters(
    settings: AlertSettings, origins: Mapping[str, Origin], jobs: Mapping[str, Sequence[JobSummary]], now: datetime
) -> list[FindingDraft]:
    """One finding for each name that nothing has, and for each filter whose keys rule one another out.

    `jobs` are each pipeline's, as far as they are known.
    """
    # A silence's number changes when an earlier one is deleted, so it is no part of a finding's identity.
    selections: list[tuple[str, str, Selection]] = [
        *((f"routes.{name}", f"routes.{name}", route) for name, route in settings.routes.items()),
        *(("silences", f"silences.{at}", one) for at, one in enumerate(settings.silences) if now < one.until),
    ]
    paths: dict[tuple[str, str], list[str]] = defaultdict(list)
    mistakes: dict[tuple[str, str], _Mistake] = {}
    for owner, path, selection in selections:
        for mistake in _mistakes(selection, origins) or _unknown_runs(selection, jobs):
            paths[owner, mistake.identity].append(f"alerts.{path}.{mistake.key}")
            mistakes[owner, mistake.identity] = mistake
    return [
        FindingDraft(
            AlertFinding.FILTER_NEVER_MATCHES,
            f"{', '.join(paths[one])}: {mistake.problem}",
            " ".join(one),
            milder="info" if mistake.may_match_later else None,
        )
        for one, mistake in mistakes.items()
    ]


def silence_mistakes(silence: Silence, origins: Mapping[str, Origin]) -> list[str]:
    """Why a silence could never match, if it could not."""
    return [f"{mistake.key}: {mistake.problem}" for mistake in _mistakes(silence, origins)]


@dataclass(frozen=True)
class _Mistake:
    """Something in one route or silence that can never match."""

    key: str
    names: Sequence[str]  # those at fault
    problem: str
    may_match_later: bool = False

    @property
    def identity(self) -> str:
        return " ".join((self.key, *sorted(self.names)))


def _mistakes(selection: Selection, origins: Mapping[str, Origin]) -> list[_Mistake]:
    return list(_unknown_names(selection, origins)) or _contradictions(selection, origins) or _never_a_run(selection)


def _never_a_run(selection: Selection) -> list[_Mistake]:
    """Why `runs` lets no finding through, if all that the other keys allow belong to no run."""
    for key, without in (("kinds", {kind.key for kind in _WITHOUT_RUNS}), ("pipelines", {ALERTS, FLEET})):
        if selection.runs and (names := getattr(selection, key)) and without.issuperset(names):
            return [_Mistake("runs", names, f"nothing matches, since no finding of {_quoted(names)} belongs to a run")]
    return []


def _unknown_runs(selection: Selection, jobs: Mapping[str, Sequence[JobSummary]]) -> list[_Mistake]:
    """The entries of a silence's `runs` that fit no run. A route's are meant for runs that are yet to come."""
    every = [(pipeline, job) for pipeline, its_jobs in jobs.items() for job in its_jobs]
    if not isinstance(selection, Silence) or not selection.runs or not every:
        return []
    mistakes, other_keys = [], selection.model_copy(update={"runs": ()})
    runs = {job.run for pipeline, job in every if job.run and other_keys.covers(pipeline, job.source, None)}
    for wrong in selection.runs:
        if any(is_named(run, wrong) for run in runs):
            continue
        if meant := next((job for _, job in every if wrong == job.label), None):
            keys = f"`sources: [{meant.source}]`" + (f" and `runs: [{meant.run}]`" if meant.run else "")
            mistakes.append(_Mistake("runs", [wrong], f"`{wrong}` names a source, so it never matches; write {keys}"))
        else:
            problem = f"no run is named `{wrong}`, so it matches nothing yet; {suggest(wrong, runs)}"
            mistakes.append(_Mistake("runs", [wrong], problem, may_match_later=True))
    return mistakes


def _unknown_names(selection: Selection, origins: Mapping[str, Origin]) -> Iterator[_Mistake]:
    known: dict[str, Collection[str]] = {
        "pipelines": origins,
        "sources": {source for origin in origins.values() for source in origin.sources},
        "kinds": KINDS,
    }
    for key, names in known.items():
        for wrong in sorted(set(getattr(selection, key)).difference(names)):
            yield _Mistake(key, [wrong], f"none is named `{wrong}`, so it never matches; {suggest(wrong, names)}")
    if isinstance(selection, Silence) and selection.id and not _ID.fullmatch(selection.id):
        problem = f"`{selection.id}` is no finding's id, so it never matches; copy all 20 characters from its message"
        yield _Mistake("id", [selection.id], problem)


def _contradictions(selection: Selection, origins: Mapping[str, Origin]) -> list[_Mistake]:
    """Why a filter whose names all exist lets no finding through, if it lets none."""
    allowed = [
        name
        for name in selection.pipelines or origins
        if not selection.sources or not set(selection.sources).isdisjoint(origins[name].sources)
    ]
    if not allowed:
        problem = f"nothing matches, since {_quoted(selection.sources)} is no source of {_quoted(selection.pipelines)}"
        return [_Mistake("sources", [*selection.sources, *selection.pipelines], problem)]
    if not selection.kinds:
        return []
    wanted = [KINDS[key] for key in selection.kinds]
    possible = [kind for kind in wanted if any(kind in origins[name].kinds for name in allowed)]
    if not possible:
        homes = [name for name, origin in origins.items() if any(kind in origin.kinds for kind in wanted)]
        keys = [key for key in ("pipelines", "sources") if getattr(selection, key)]
        problem = (
            f"nothing matches, since {_quoted(selection.kinds)} comes only from {_quoted(homes)}, "
            f"and that is ruled out by {_quoted(keys, 'and')}"
        )
        return [_Mistake("kinds", selection.kinds, problem)]
    worst = min((kind.value.severity for kind in possible), key=RANK.__getitem__)
    if isinstance(selection, Route) and RANK[worst] > RANK[selection.severity]:
        problem = (
            f"nothing matches, since {_quoted(kind.key for kind in possible)} is at worst `{worst}`, "
            f"and the route takes `{selection.severity}` or worse; set `severity: {worst}`"
        )
        return [_Mistake("severity", [], problem)]
    return []


def _quoted(names: Iterable[str], conjunction: str = "or") -> str:
    return f" {conjunction} ".join(f"`{name}`" for name in names)


def date_filter_findings(output: Store, drafts: Sequence[FindingDraft], edited_at: datetime) -> list[Finding]:
    """Give each finding the time that a pass recorded for it, or else that of the fleet file's last edit."""
    if not drafts:
        return []
    return keep_since((draft.about(ALERTS, "", None, edited_at) for draft in drafts), _recorded(output))


def record_filter_findings(output: Store, open_findings: Iterable[Finding]) -> None:
    """Store which of the open findings are about filters, so that a later edit of the fleet file moves no `since`."""
    findings = [one for one in open_findings if one.kind == AlertFinding.FILTER_NEVER_MATCHES.key]
    if {one.id for one in findings} != {one.id for one in _recorded(output)}:
        output.write(_OPEN_FINDINGS, _OpenFindings(findings=findings).encode())


def _recorded(output: Store) -> list[Finding]:
    stored = load_derived(_OpenFindings, output, output.stat(_OPEN_FINDINGS))
    return stored.findings if stored else []
