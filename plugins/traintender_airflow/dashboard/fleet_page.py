"""The first page: the whole fleet, worst first. It reads summaries and heartbeats, and no job's files."""

from collections import Counter
from collections.abc import Mapping

from traintender.alerts.fleet_status import STATES
from traintender.core.findings import RANK, Finding
from traintender.core.names import joined
from traintender.domain.finding_kinds import details_of
from traintender_airflow.dashboard.page_context import PageContext
from traintender_airflow.dashboard.rendering import render
from traintender_airflow.declarations import DAGS

_MOST = {"findings": 10, "trainings": 200, "others": 12}  # until the user asks for all
_MOST_MODELS = 5
_FILTER_KEYS = ("q", "pipeline", "severity", "state", "kind", "source", "run")
# The states that each value of the filter `state` stands for.
_STATE_CHOICES = {"troubled": ("crashed", "stalled", "diverged")} | {state: (state,) for state in STATES}

_JobKey = tuple[str, str, str | None]  # pipeline, source and run


def fleet_page(context: PageContext, query: Mapping[str, str]) -> str:
    """Render the first page. Each tile and chip counts by the rule of the filter that it links to."""
    fleet_status, words = context.fleet_status, query.get("q", "").casefold().split()
    chosen = {key: query[key] for key in _FILTER_KEYS if query.get(key)}
    trainings = fleet_status.trainings
    states = {("trainings", one.job.source, one.job.run): one.state for one in trainings}
    worst = {_job_key(one): one.severity for one in reversed(fleet_status.unsilenced_findings)}

    def severity_of(finding: Finding) -> str:
        return "silenced" if finding.id in fleet_status.silences else finding.severity

    candidates = [
        one
        for one in fleet_status.findings
        if chosen.get("severity") in (None, severity_of(one)) and chosen.get("kind") in (None, one.kind)
    ]
    concerned = {_job_key(one) for one in candidates}

    def fits(key: _JobKey, *texts: str) -> bool:
        text = " ".join((joined(*key), *texts)).casefold()
        return (
            all(chosen.get(name, part) == part for name, part in zip(("pipeline", "source", "run"), key, strict=True))
            and ("state" not in chosen or states.get(key) in _STATE_CHOICES.get(chosen["state"], ()))
            and (key in concerned or not chosen.keys() & {"severity", "kind"})
            and all(word in text for word in words)
        )

    findings = [
        one for one in candidates if fits(_job_key(one), one.kind, details_of(one.kind).title, one.message, one.id)
    ]
    findings.sort(key=lambda one: (one.id in fleet_status.silences, RANK[one.severity], -one.since.timestamp()))
    others = [
        (name, job, worst.get((name, job.source, job.run)))
        for name in DAGS
        if name not in ("trainings", "publish")
        for job in fleet_status.jobs(name)
        if fits((name, job.source, job.run), job.headline)
    ]
    return render(
        "fleet.html",
        context,
        "",
        query=query,
        chosen=chosen,
        most=dict.fromkeys(_MOST) if query.get("all") else _MOST,
        severities=Counter(map(severity_of, fleet_status.findings)),
        states=Counter(states.values()),
        troubled=sum(state in _STATE_CHOICES["troubled"] for state in states.values()),
        sources=len({one.job.source for one in trainings}),
        findings=findings,
        trainings=[one for one in trainings if fits(("trainings", one.job.source, one.job.run), one.state)],
        others=sorted(others, key=lambda row: RANK[row[2]] if row[2] else len(RANK)),
        models=[one for one in fleet_status.models if fits(("publish", one.job.source, one.job.run))][:_MOST_MODELS],
        watchers=sorted(fleet_status.watchers, key=lambda one: list(DAGS).index(one.pipeline)),
        choices={"severity": [*RANK, "silenced"], "state": list(_STATE_CHOICES)},
    )


def _job_key(finding: Finding) -> _JobKey:
    return finding.pipeline, finding.source, finding.run
