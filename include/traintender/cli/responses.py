"""`traintender responses`: prints the lengths of responses, and draws histograms into the working directory."""

import os

from pydantic import ValidationError

from traintender.cli.one_off import finish, here
from traintender.cli.terminal import console, plain
from traintender.core.errors import UsageError
from traintender.core.input_tracker import InputTracker
from traintender.responses import tokenizer
from traintender.responses.lengths import LengthGroup
from traintender.responses.measure import measure
from traintender.responses.pipeline import response_files
from traintender.responses.run_lengths import collect_lengths
from traintender.responses.settings import ResponseSettings


def print_lengths(path: str, threads: int, **options: object) -> bool:
    """Print the lengths of the responses at a path, and draw each topic's histogram.

    `options` are those of a `responses` source. Returns whether every file could be read.
    """
    try:
        settings = ResponseSettings.model_validate({"path": ".", **options})
    except ValidationError as error:
        first = error.errors()[0]
        raise UsageError(f"--{str(first['loc'][0]).replace('text_', 'key_')}: {first['msg']}") from None
    locations = here()
    try:
        files = response_files(path, locations)
    except FileNotFoundError:
        files = []
    if not files:
        raise UsageError(f"--input_file: {path} matches no file of responses")
    os.environ["RAYON_NUM_THREADS"] = str(min(threads, os.cpu_count() or 1))
    count = tokenizer.load(settings.tokenizer, tokenizer.local_files(settings.tokenizer, locations))
    tracker = InputTracker()
    lengths = collect_lengths(files, settings, lambda file: measure(file, settings, count), tracker)
    for k, group in lengths.groups.by_k.items():
        _print(f"k={k}", group)
    for topic, group in lengths.groups.by_topic.items():
        _print(f"topic={topic}", group)
    for step, group in lengths.groups.by_step.items():
        _print(f"step={step}", group)
    _print("overall", lengths.groups.overall)
    for _, name, picture in lengths.histograms():
        locations.store(".").write(name, picture)
    for reason, rows in lengths.skipped.items():
        tracker.note(f"skipped {rows:,}: {reason}")
    return finish(tracker, lengths.findings)


def _print(name: str, group: LengthGroup) -> None:
    figures = group.statistics().model_dump()
    more = ", ".join(
        f"{key}={figures[key]:g}" for key in ("median", "p90", "p99", "max", "cap_share") if figures[key] is not None
    )
    more += "".join(f", {part}={figures[part]['mean']:g}" for part in ("reasoning", "answer") if figures[part])
    console().print(plain(f"{name}, len={figures['count']}, average={figures['mean']}, {more}"))
