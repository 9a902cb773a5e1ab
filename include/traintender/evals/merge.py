"""Merges a run's results into curves, keeping other models and few-shot settings out of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain, repeat
from typing import TypeVar

from traintender.core.findings import Concern
from traintender.core.ledger import Ledger
from traintender.core.names import counted
from traintender.core.places import Input
from traintender.evals.gather import Placed
from traintender.evals.records import Curves, Scores
from traintender.evals.settings import EvalSettings
from traintender.evals.tokens import consumed_samples

K = TypeVar("K", bound=Hashable)

_RANK = {"aggregate": 0, "table": 1, "raw": 2}


def merge(placed: Sequence[Placed], settings: EvalSettings, ledger: Ledger) -> tuple[Curves, list[Concern]]:
    placed, concerns = _one_run(placed, settings, ledger)
    # The best come last, and overwrite the others task by task.
    placed = sorted(placed, key=lambda one: (_RANK[one.checkpoint.kind], one.written, one.file.path))
    by_step: dict[int, list[Placed]] = defaultdict(list)
    for one in placed:
        if one.checkpoint.scores:
            by_step[one.step].append(one)
    steps = sorted(by_step)
    scores = [_merge_step(step, by_step[step], ledger) for step in steps]
    tokens, disagreements = _tokens([by_step[step] for step in steps], settings)
    shots: dict[str, int] = {}
    directions: dict[str, Mapping[str, bool]] = {}
    for one in placed:
        shots.update(one.checkpoint.shots)
        directions.update(one.checkpoint.higher_is_better)
    results = _lists(scores)
    curves = Curves(
        steps=steps,
        tokens=tokens,
        results=results,
        model=next((one.model for one in reversed(placed) if one.model), None),
        shots={task: shots[task] for task in results if task in shots},
        groups=frozenset().union(*(one.checkpoint.groups for one in placed)).intersection(results),
        higher_is_better=directions,
    )
    return curves, concerns + disagreements


def _one_run(placed: Sequence[Placed], settings: EvalSettings, ledger: Ledger) -> tuple[list[Placed], list[Concern]]:
    """Where results disagree on what was measured, keep the kind that covers the most steps."""
    kept, concerns = list(placed), []
    if not settings.same_model:
        reasons: dict[Input, str] = {}
        main = _commonest((one.model, one.step) for one in kept if one.model)
        reasons |= {
            one.file: f"of the model `{one.model}`, not `{main}`" for one in kept if one.model not in (None, main)
        }
        kept = [one for one in kept if one.model in (None, main)]
        # History need not be named like the raw results that continue it, so each kind is compared with itself.
        for kind in _RANK:
            named = _sift([one for one in kept if one.checkpoint.kind == kind], _series, "named `{}`", reasons)
            kept = named + [one for one in kept if one.checkpoint.kind != kind]
        advice = "tell runs apart with {run} in `path`, or set `same_model: true` if they are one"
        concerns += _report("mixed_runs", reasons, advice, ledger)
    reasons = {}
    kept = _sift(kept, lambda one: one.checkpoint.shots, "{}-shot", reasons)
    return kept, concerns + _report("mixed_shots", reasons, "give each few-shot setting a source of its own", ledger)


def _series(one: Placed) -> Mapping[str, str]:
    return dict.fromkeys(one.checkpoint.scores, one.series) if one.series else {}


def _sift(
    placed: list[Placed], labels_of: Callable[[Placed], Mapping[str, Hashable]], wording: str, reasons: dict[Input, str]
) -> list[Placed]:
    """Drop each task's results whose label is not that task's commonest. A result without a label fits any."""
    labels = [labels_of(one) for one in placed]
    if len({label for by_task in labels for label in set(by_task.values())}) < 2:
        return placed
    votes: dict[str, list[tuple[Hashable, int]]] = defaultdict(list)
    for one, by_task in zip(placed, labels, strict=True):
        for task in by_task.keys() & one.checkpoint.scores.keys():
            votes[task].append((by_task[task], one.step))
    main = {task: _commonest(cast) for task, cast in votes.items()}
    kept = []
    for one, by_task in zip(placed, labels, strict=True):
        odd = [task for task in one.checkpoint.scores if task in by_task and by_task[task] != main[task]]
        if odd:
            reasons[one.file] = (
                f"{wording.format(by_task[odd[0]])}, while the curve of {odd[0]} is {wording.format(main[odd[0]])}"
            )
        scores = {task: metrics for task, metrics in one.checkpoint.scores.items() if task not in odd}
        shots = {task: count for task, count in one.checkpoint.shots.items() if task not in odd}
        kept.append(replace(one, checkpoint=replace(one.checkpoint, scores=scores, shots=shots)))
    return kept


def _commonest(votes: Iterable[tuple[K, int]]) -> K | None:
    steps: dict[K, set[int]] = defaultdict(set)
    for label, step in votes:
        steps[label].add(step)
    return min(
        steps, key=lambda label: (-len(steps[label]), min(steps[label]), len(str(label)), str(label)), default=None
    )


def _report(kind: str, reasons: Mapping[Input, str], advice: str, ledger: Ledger) -> list[Concern]:
    for file, reason in reasons.items():
        ledger.leave_out(file, f"its results are {reason}")
    if not reasons:
        return []
    file, reason = next(iter(reasons.items()))
    message = f"left out results from {counted(len(reasons), 'file')}: those in {file.path} are {reason}; {advice}"
    return [Concern(kind, "warning", message)]


def _merge_step(step: int, members: Sequence[Placed], ledger: Ledger) -> Scores:
    if len(members) == 1:
        return members[0].checkpoint.scores
    winners = {task: one for one in members for task in one.checkpoint.scores}
    shares = []
    for one in reversed(members):
        won = sum(winners[task] is one for task in one.checkpoint.scores)
        shares.append(f"{won} of {len(one.checkpoint.scores)} from {one.file.path}")
    ledger.note(f"step {step} merges {len(members)} files by task: {', '.join(shares)}")
    return {task: one.checkpoint.scores[task] for task, one in winners.items()}


def _tokens(by_step: Sequence[Sequence[Placed]], settings: EvalSettings) -> tuple[list[int | None], list[Concern]]:
    stages, tokens, disagreements = settings.stages(), [], []
    for members in by_step:
        step, best = members[0].step, members[-1].checkpoint.kind
        computed = consumed_samples(step, stages) * (settings.sequence_length or 0) if stages else None
        # An aggregate's tokens were computed too, perhaps wrongly, so they yield to the settings when its scores do.
        trusted = [one for one in members if one.checkpoint.kind != "aggregate" or best != "raw" or computed is None]
        stated = next((one for one in reversed(trusted) if one.checkpoint.tokens is not None), None)
        tokens.append(stated.checkpoint.tokens if stated else computed)
        if stated and computed is not None and tokens[-1] != computed:
            message = (
                f"{stated.file.path} has {tokens[-1]:,} tokens at step {step:,}, and the settings give {computed:,}; "
                "the file's figure is used, so check the batch settings"
            )
            disagreements.append(Concern("tokens_disagree", "warning", message, step=step))
    return tokens, disagreements[:1]


def _lists(by_step: Sequence[Scores]) -> dict[str, dict[str, list[float | None]]]:
    results = {}
    for task in sorted(set().union(*by_step)):
        rows = [scores.get(task, {}) for scores in by_step]
        names = list(dict.fromkeys(chain(*rows)))
        results[task] = {metric: list(map(dict.get, rows, repeat(metric))) for metric in names}
    return results
