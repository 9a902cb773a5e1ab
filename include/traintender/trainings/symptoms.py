"""The findings about a run's loss and pace."""

from collections.abc import Iterator, Sequence

from traintender.core.findings import FindingDraft
from traintender.domain.checkpoints import Checkpoint
from traintender.domain.finding_kinds import TrainingFinding
from traintender.domain.runs import Unit
from traintender.trainings.report import Examination
from traintender.trainings.troubles import Trouble, spike, standstill


def symptom_findings(examined: Examination) -> Iterator[FindingDraft]:
    """What is wrong with a run's loss or pace."""
    state, progress, clock = examined.report.state, examined.progress, examined.clock
    where, step = progress.describe(), progress.reached
    if progress.divergence:
        yield _finding_about(TrainingFinding.DIVERGED, progress.divergence, progress.unit, progress.saves)
        return
    if state == "stalled":
        message = f"no progress since {clock.advanced_at:%Y-%m-%d %H:%M} UTC, at {where}"
        if doubt := _other_explanation(examined):
            yield FindingDraft(TrainingFinding.STALLED, f"{message}; {doubt}", step=step, milder="warning")
        else:
            yield FindingDraft(TrainingFinding.STALLED, message, step=step)
    if rise := spike(progress.vitals):
        yield _finding_about(TrainingFinding.LOSS_SPIKE, rise, progress.unit, progress.saves)
    if flat := standstill(progress.vitals):
        yield FindingDraft(TrainingFinding.NOT_LEARNING, f"{flat.description} at {where}", step=step)
    if state in ("running", "stalled") and (slower := clock.slowdown):
        message = f"an iteration takes {slower.present:.3g} s, against {slower.usual:.3g} s earlier, at {where}"
        yield FindingDraft(TrainingFinding.SLOWDOWN, message, step=step)


def _other_explanation(examined: Examination) -> str | None:
    """What a run's silence may mean besides a stall."""
    progress = examined.progress
    if examined.clock.is_guess:
        return "it logs only when it saves, and may just save less often than `stall_after`"
    if progress.latest is None:
        return None
    could_be_its_end = progress.validated_at == progress.reached or not progress.latest.format.ends_on_validation
    if progress.plan is None:
        return "if it has finished, give its length as `planned`" if could_be_its_end else None
    is_validated = progress.validated_at == progress.reached
    return "it may have stopped early, as its config allows" if progress.plan.may_stop_early and is_validated else None


def _finding_about(kind: TrainingFinding, trouble: Trouble, unit: Unit, saves: Sequence[Checkpoint]) -> FindingDraft:
    """The finding that says where a trouble began, and which checkpoint is from before it."""
    epoch, step = trouble.began
    if unit == "iter":
        where = f"iteration {step:,}"
    else:
        where = f"epoch {epoch:,}" if step == epoch else f"epoch {epoch:,}, iteration {step:,}"
    message = f"{trouble.description}; this began at {where}"
    last_sound = {"iter": trouble.sound_until, "epoch": epoch - 1}
    # In a run by epochs, the steps of a log need not be those that name a checkpoint.
    comparable = [one for one in saves if one.unit == unit and one.position is not None]
    if sound := [one for one in comparable if (one.position or 0) <= last_sound[unit]]:
        message += f", and the last checkpoint before it is {sound[-1].name}"
    elif comparable:
        message += ", and no checkpoint from before it is left"
    return FindingDraft(kind, message, step=trouble.began.in_unit(unit))
