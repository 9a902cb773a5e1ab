"""One checkpoint's file from lm-evaluation-harness 0.3 or 0.4, BigScience's fork of it, or lighteval."""

import math
from itertools import chain
from typing import Any

from traintender.core.documents import number, section
from traintender.core.errors import BadInputError
from traintender.evals.naming import named_step
from traintender.evals.records import Checkpoint, Scores

_NOT_METRICS = frozenset({"alias", "name", " ", "samples", "sample_len", "sample_count"})
_PROMPT_KEYS = ("task_name", "prompt_", "dataset_", "subset", "comment", "fixed_answer")


def read_harness(document: dict[str, Any]) -> Checkpoint:
    results = document["results"]
    if isinstance(results, list):
        results = _by_task_and_prompt(results)
    if not isinstance(results, dict) or set(map(type, results.values())) - {dict}:
        raise BadInputError("`results` must map each task to its metrics")
    scores = _scores(results)
    if "config_general" in document:
        return _lighteval(document, scores)

    config = section(document, "config")
    arguments = _model_arguments(config.get("model_args"))
    model = " + ".join(str(arguments[key]) for key in ("pretrained", "model", "load", "peft") if arguments.get(key))
    shots = {
        task: int(count) for task, given in section(document, "n-shot").items() if (count := number(given)) is not None
    }
    if not shots and (count := number(config.get("num_fewshot"))) is not None:
        shots = dict.fromkeys(scores, int(count))
    subtasks = section(document, "group_subtasks")
    directions = section(document, "higher_is_better")
    return Checkpoint(
        scores,
        step=_step(config, arguments, model),
        model=model or None,
        written=number(document.get("date")),
        shots=shots,
        groups=frozenset(section(document, "groups")) | {group for group, members in subtasks.items() if members},
        higher_is_better={task: section(directions, task) for task in directions},
    )


def _scores(results: dict[str, dict[str, Any]]) -> Scores:
    # A fleet has millions of rows, and those of version 0.3 need no cleaning. Finding that out takes no Python loop.
    values = list(chain.from_iterable(map(dict.values, results.values())))
    names = set(chain.from_iterable(results.values()))
    is_clean = set(map(type, values)) == {float} and math.isfinite(sum(values)) and "," not in "".join(names)
    if is_clean and all(results.values()):
        return results
    # Version 0.4 appends a filter to each metric, `none` by default, and writes "N/A" for a missing standard error.
    cleaned = {name: name.removesuffix(",none") for name in names - _NOT_METRICS}
    return {
        task: metrics
        for task, given in results.items()
        if (metrics := {cleaned[name]: number(value) for name, value in given.items() if name in cleaned})
    }


def _by_task_and_prompt(rows: list[Any]) -> dict[str, dict[str, Any]]:
    """BigScience's fork writes one row for each task, prompt and metric, and calls the pair `task+prompt`."""
    results: dict[str, dict[str, Any]] = {}
    for position, row in enumerate(rows):
        if not isinstance(row, dict) or not isinstance(row.get("task_name"), str):
            raise BadInputError(f"`results[{position}]` has no `task_name`")
        task = f"{row['task_name']}+{row['prompt_name']}" if row.get("prompt_name") else row["task_name"]
        results.setdefault(task, {}).update({k: v for k, v in row.items() if not k.startswith(_PROMPT_KEYS)})
    return results


def _lighteval(document: dict[str, Any], scores: Scores) -> Checkpoint:
    """Its task names end in the number of shots. The row `all` averages whichever tasks share the file."""
    scores.pop("all", None)
    general = section(document, "config_general")
    model = str(general.get("model_name") or "")
    return Checkpoint(
        scores,
        step=_step(general, section(general, "model_config"), model),
        model=model or None,
        groups=frozenset(task for task in scores if ":_average" in task),
    )


def _model_arguments(given: object) -> dict[str, Any]:
    if isinstance(given, str):
        return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given.split(","))}
    return given if isinstance(given, dict) else {}


def _step(config: dict[str, Any], arguments: dict[str, Any], model: str) -> int | None:
    for name in (arguments.get("revision"), config.get("model_revision"), *reversed(model.split("/"))):
        if isinstance(name, str) and (marked := named_step(name)):
            return marked.step
    iteration = number(arguments.get("iteration"))  # GPT-NeoX
    return None if iteration is None else int(iteration)
