"""Reads one result file of lm-evaluation-harness."""

import re

from traintender.core.documents import number, parse_json
from traintender.core.errors import BadInputError
from traintender.core.places import Input

Scores = dict[str, dict[str, float | None]]  # by task, then by metric

_NAMED_STEP = re.compile(r"(?:step|iter|checkpoint|ckpt)[-_=]?([0-9]+)(?![0-9]|[kKmMbB](?![a-zA-Z]))", re.I)
_TRAILING_STEP = re.compile(r"(?:^|_)([0-9]+)\.json$", re.I)


class NotResultsError(Exception):
    """Sound JSON of another kind, such as a checkpoint's `config.json`."""


def read_scores(data: bytes) -> Scores:
    document = parse_json(data)
    if not isinstance(document, dict) or "results" not in document:
        raise NotResultsError("it has no `results`")
    if "checkpoints" in document:
        raise NotResultsError("it is an aggregate, not one checkpoint's results")
    results = document["results"]
    if not isinstance(results, dict) or not all(isinstance(metrics, dict) for metrics in results.values()):
        raise BadInputError("`results` must map each task to its metrics")
    # Version 0.4 appends a filter to each metric, `none` by default, and adds a display name.
    scores = {
        task: {metric.removesuffix(",none"): number(value) for metric, value in metrics.items() if metric != "alias"}
        for task, metrics in results.items()
    }
    if not any(value is not None for metrics in scores.values() for value in metrics.values()):
        raise BadInputError("`results` holds no number")
    return scores


def step_of(file: Input) -> int:
    """The step by `{step}`, else by the file's name, else by the nearest folder that names one."""
    if file.match.step is not None:
        return file.match.step
    found = _NAMED_STEP.search(file.name) or _TRAILING_STEP.search(file.name)
    for folder in reversed(file.path.split("/")[:-1]):
        found = found or _NAMED_STEP.search(folder)
    if found is None:
        raise BadInputError("its step cannot be told; mark it with {step} in `path`, as in evals/*-{step}.json")
    return int(found[1])


def series_of(file: Input, step: int) -> str:
    """What the file's name says before the step. Files of one training agree in it."""
    found = re.search(rf"(?<![0-9])0*{step}(?![0-9a-zA-Z])(?=.*\.json$)", file.name, re.I)
    named = _NAMED_STEP.search(file.name) or _TRAILING_STEP.search(file.name)
    if named and int(named[1]) == step:
        found = named
    return file.name[: found.start()].rstrip("-_") if found else ""
