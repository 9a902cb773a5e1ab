"""One checkpoint's file from lm-evaluation-harness 0.3 or 0.4, BigScience's fork of it, or lighteval."""

import hashlib
import math
from itertools import chain
from typing import Any

from traintender.core.documents import number, section, whole_number
from traintender.core.errors import BadInputError
from traintender.domain.metrics import direction_by_name, is_stderr
from traintender.evals.naming import last_step
from traintender.evals.readers.recorded import model_name, revision_with_step, sample_limit
from traintender.evals.results import CheckpointResults, Prompt, Scores

_NOT_METRICS = frozenset({"alias", "name", " ", "samples", "sample_len", "sample_count"})
_PROMPT_KEYS = ("task_name", "prompt_", "dataset_", "subset", "comment", "fixed_answer")


def read_harness(document: dict[str, Any]) -> CheckpointResults:
    """Read the parsed file of one evaluation, with what it records of the model and the settings."""
    results = document["results"]
    if isinstance(results, list):
        results = _by_task_and_prompt(results)
    if not isinstance(results, dict) or set(map(type, results.values())) - {dict}:
        raise BadInputError("`results` must map each task to its metrics")
    scores = _scores(results)
    not_finite = frozenset() if scores is results else frozenset(filter(lambda task: _diverged(results[task]), scores))
    if "config_general" in document:
        return _lighteval(document, scores, not_finite)

    config = section(document, "config")
    arguments = _model_arguments(config.get("model_args"))
    revision = revision_with_step(arguments.get("revision"), config.get("model_revision"))
    model = model_name(*map(arguments.get, ("pretrained", "model", "load")), revision, arguments.get("peft"))
    iteration = whole_number(arguments.get("iteration"))  # GPT-NeoX
    shots = {
        task: int(count) for task, given in section(document, "n-shot").items() if (count := number(given)) is not None
    }
    if not shots and (count := number(config.get("num_fewshot"))) is not None:
        shots = dict.fromkeys(scores, int(count))
    subtasks = section(document, "group_subtasks")
    directions = section(document, "higher_is_better")
    return CheckpointResults(
        scores,
        step=last_step(model) if iteration is None else iteration,
        limit=sample_limit(config, "limit"),
        prompt=_prompt(document),
        not_finite=not_finite,
        model=model or None,
        written=number(document.get("date")),
        shots=shots,
        groups=frozenset(section(document, "groups")) | {group for group, members in subtasks.items() if members},
        higher_is_better={task: section(directions, task) for task in directions},
    )


def _prompt(document: dict[str, Any]) -> Prompt:
    """The prompt's settings. A version of the harness that does not record them had none."""

    def digest(key: str) -> str | None:
        if text := document.get(key):
            return hashlib.sha256(str(text).encode(errors="replace")).hexdigest()[:8]
        return str(document.get(f"{key}_sha") or "")[:8] or None

    return Prompt(digest("chat_template"), digest("system_instruction"), bool(document.get("fewshot_as_multiturn")))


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
    """Gather the rows of BigScience's fork, one for each task, prompt and metric, under the names `task+prompt`."""
    results: dict[str, dict[str, Any]] = {}
    for position, row in enumerate(rows):
        if not isinstance(row, dict) or not isinstance(row.get("task_name"), str):
            raise BadInputError(f"`results[{position}]` has no `task_name`")
        task = f"{row['task_name']}+{row['prompt_name']}" if row.get("prompt_name") else row["task_name"]
        results.setdefault(task, {}).update({k: v for k, v in row.items() if not k.startswith(_PROMPT_KEYS)})
    return results


def _lighteval(document: dict[str, Any], scores: Scores, not_finite: frozenset[str]) -> CheckpointResults:
    """Read a file of lighteval.

    Its task names end in the number of shots. The row `all` averages whichever tasks share the file.
    """
    scores.pop("all", None)
    general = section(document, "config_general")
    model = str(general.get("model_name") or "")
    return CheckpointResults(
        scores,
        step=last_step(f"{model} {section(general, 'model_config').get('revision')}"),
        limit=sample_limit(general, "max_samples"),
        not_finite=not_finite - {"all"},
        model=model or None,
        groups=frozenset(task for task in scores if ":_average" in task),
    )


def _model_arguments(given: object) -> dict[str, Any]:
    if isinstance(given, str):
        return {key.strip(): value for key, _, value in (pair.partition("=") for pair in given.split(","))}
    return given if isinstance(given, dict) else {}


def _diverged(metrics: dict[str, Any]) -> bool:
    """Whether a task's values that are not finite tell of a diverged model.

    One NaN among sound scores is usual, as for the correlation of a model that always gives one answer.
    """
    broken = {
        name: not math.isfinite(value)
        for name, value in metrics.items()
        if type(value) is float and not is_stderr(name)
    }
    return any(broken.values()) and (
        all(broken.values()) or any(bad and direction_by_name(name) is False for name, bad in broken.items())
    )
