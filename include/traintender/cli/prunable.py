"""`traintender prunable`: the checkpoints that `keep` lets go. It deletes nothing."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Annotated

import typer

from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console
from traintender.core.documents import encode_json
from traintender.core.errors import UsageError
from traintender.core.names import counted, is_shell_safe, joined, printable
from traintender.core.summaries import read_summary
from traintender.domain.reports.disks import describe_size
from traintender.fleet import Fleet, load_fleet
from traintender.trainings.pruning import JudgedCheckpoint, find_prunable


def prunable(
    fleet: FleetOption,
    output: OutputOption = None,
    paths: Annotated[bool, typer.Option("--paths", help="Print only the paths, one in each line.")] = False,
    null: Annotated[
        bool, typer.Option("--null", help="Print only the paths, each ended by NUL, for xargs -0.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the checkpoints that `keep` lets go, with their sizes. Deletes nothing."""
    if as_json and (paths or null):
        raise UsageError("choose either --json or --paths")
    loaded = load_fleet(fleet, output)
    if not any(source.keep for source in loaded.file.trainings.values()):
        console(stderr=True).print("No trainings source has `keep`, as in `keep: {last: 2}`, so all checkpoints stay.")
    elif loaded.file.evals and read_summary(loaded.output, "evals") is None:
        raise UsageError("it is not known yet which checkpoints have been evaluated; do `traintender run` first")
    pruning = find_prunable(loaded.section("trainings"), list(_results(loaded)), datetime.now(UTC))
    going = [one for one in pruning.checkpoints if one.paths]
    staying = [one for one in pruning.checkpoints if not one.paths]
    if as_json:
        document = {
            "checkpoints": [one.model_dump(exclude={"reason"}) for one in going],
            "size": sum(one.size for one in going),
            "kept": [one.model_dump(exclude={"paths"}) for one in staying],
            "problems": pruning.problems,
        }
        typer.echo(encode_json(document), nl=False)
    elif paths or null:
        pruning.problems += _print_paths(going, null=null)
    else:
        _print_for_people(going, staying)
    for problem in pruning.problems:
        console(stderr=True).print(printable(f"Left out {problem}"))
    if pruning.problems:
        raise typer.Exit(1)


def _results(fleet: Fleet) -> Iterator[str]:
    """The addresses of evals and responses, which people also keep inside a checkpoint's folder."""
    for section in map(fleet.section, ("evals", "responses")):
        for name, source in section.sources.items():
            with suppress(FileNotFoundError):
                yield from (file.address for file in section.source(name).locations.files(source.path))


def _print_paths(going: Sequence[JudgedCheckpoint], *, null: bool) -> list[str]:
    """Print the paths, and say which were held back because a reader of lines would take them for others."""
    printed, held_back = [], []
    for one in going:
        if null or all(map(is_shell_safe, one.paths)):
            printed += one.paths
        else:
            held_back.append(f"{one.address}: a shell could misread that path; use `--paths --null | xargs -0`")
    typer.echo(b"".join(os.fsencode(path) + (b"\0" if null else b"\n") for path in printed), nl=False)
    return held_back


def _print_for_people(going: Sequence[JudgedCheckpoint], staying: Sequence[JudgedCheckpoint]) -> None:
    out = console()
    for one in going:
        part = "" if one.paths == [one.address] else f" ({counted(len(one.paths), 'file')} of it)"
        out.print(printable(f"{describe_size(one.size):>8}  {joined(one.source, one.run)}  {one.address}{part}"))
    size = describe_size(sum(one.size for one in going))
    out.print(f"{counted(len(going), 'checkpoint')} may go, with {size}. Nothing was deleted.")
    if staying:
        out.print(
            f"\nKept: {counted(len(staying), 'checkpoint')}, with {describe_size(sum(one.size for one in staying))}"
        )
        for reason, count in Counter(one.reason for one in staying).most_common():
            out.print(printable(f"{count:>8,}  {reason}"))
