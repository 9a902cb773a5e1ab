"""How far a training has come, from all the logs in its work directory."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from traintender.trainings.mmcv_log import Log, Metrics, Plan, Row, Unit

# Mixed precision overflows now and then, and recovers.
_ROWS_TO_DIVERGE = 3


@dataclass(frozen=True)
class Progress:
    unit: Unit
    reached: int
    planned: int | None
    complete: bool  # it reached the planned length, and logged the final validation if one was due
    diverged: bool
    metrics: Metrics
    validated_at: int | None
    last: Row | None
    log: str | None  # the log that holds the last row

    def describe(self) -> str:
        planned = f"{self.planned:,}" if self.planned else "an unknown number"
        return f"{'iteration' if self.unit == 'iter' else 'epoch'} {self.reached:,} of {planned}"


def assess(logs: Sequence[Log], run_name: str) -> Progress:
    """`logs` come oldest first."""
    # A start that logged no row has changed no checkpoint, so it does not count while another has rows.
    started = [log for log in logs if log.rows]
    plan = next((log.plan for log in reversed(started or logs) if log.plan), None)
    by_epoch = plan.unit == "epoch" if plan else any(_restarts_each_epoch(log.rows) for log in logs)
    if plan is None and not by_epoch:
        plan = _plan_in_name(run_name)
    unit: Unit = "epoch" if by_epoch else "iter"
    planned = plan.length if plan else None
    if not started:
        return Progress(unit, 0, planned, False, False, {}, None, None, None)

    rows = _history(started, by_epoch=by_epoch)
    last = rows[-1]
    reached = last.iter
    if by_epoch:
        reached = last.epoch if _epoch_is_over(rows) else last.epoch - 1
    elif plan and plan.log_interval and 0 < plan.length - reached < plan.log_interval:
        reached = plan.length  # the iterations after the last multiple of the interval are never logged
    validated = next((row for row in reversed(rows) if row.metrics is not None), None)
    validated_at = None
    if validated:
        validated_at = validated.epoch if by_epoch else reached if validated is last else validated.iter
    complete = (
        plan is not None
        and reached >= plan.length
        and (validated is last or not _final_validation_is_due(plan, started[-1], has_validated=validated is not None))
    )
    enough = 1 if complete else _ROWS_TO_DIVERGE
    diverged = sum(row.loss is None for row in rows[-enough:]) == enough
    metrics = (validated.metrics if validated else None) or {}
    return Progress(unit, reached, planned, complete, diverged, metrics, validated_at, last, started[-1].name)


def _history(logs: Sequence[Log], *, by_epoch: bool) -> list[Row]:
    """The rows that led to the present weights. A resume or restart replaces all from the point where it begins."""

    def position(row: Row) -> tuple[int, int]:
        return row.epoch if by_epoch else 0, row.iter

    rows: list[Row] = []
    for row in (row for log in logs for row in log.rows):
        while rows and position(rows[-1]) >= position(row):
            rows.pop()
        rows.append(row)
    return rows


def _restarts_each_epoch(rows: Sequence[Row]) -> bool:
    return any(after.epoch > before.epoch and after.iter <= before.iter for before, after in pairwise(rows))


def _epoch_is_over(rows: Sequence[Row]) -> bool:
    last = rows[-1]
    earlier = [row.iter for row in rows if row.epoch == last.epoch - 1]
    return last.metrics is not None or (bool(earlier) and last.iter >= earlier[-1])


def _final_validation_is_due(plan: Plan, log: Log, *, has_validated: bool) -> bool:
    interval = plan.validation_interval
    if interval is None:
        return has_validated
    # mmcv validates at multiples of the interval only. A start that went on past one without it had it turned off.
    first, last = (row.epoch if plan.unit == "epoch" else row.iter for row in (log.rows[0], log.rows[-1]))
    turned_off = (last - 1) // interval * interval >= first and all(row.metrics is None for row in log.rows)
    return plan.length % interval == 0 and not turned_off


def _plan_in_name(name: str) -> Plan | None:
    """mmsegmentation's names give the schedule as in `fcn_512x1024_80k_cityscapes`."""
    parts = [part for part in name.rpartition("/")[2].split("_") if re.fullmatch(r"[1-9][0-9]*k", part)]
    return Plan("iter", int(parts[0][:-1]) * 1000) if parts else None
