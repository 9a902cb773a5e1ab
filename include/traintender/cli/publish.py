"""`traintender publish` and `traintender verify`, which need no fleet file."""

from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from pydantic import ValidationError

from traintender.cli.one_off import finish, here
from traintender.cli.terminal import console, plain
from traintender.core.errors import BadInputError, UsageError, suggest
from traintender.core.input_tracker import InputTracker
from traintender.core.names import counted, safe_name
from traintender.core.storage.store import Store
from traintender.domain.runs import WorkDir
from traintender.domain.training_settings import TrainingSettings
from traintender.fleet import load_fleet
from traintender.formats.work_dirs import LOOKS_FOR, find_work_dirs
from traintender.publish import verify as checking
from traintender.publish.catalogue import INDEX, rebuild_index
from traintender.publish.publishing import publish_run
from traintender.trainings.pipeline import fresh_report


def publish(
    root: Annotated[str, typer.Argument(help="The folder of work directories.")],
    config: Annotated[str, typer.Argument(help="The folder of configs, or `-` for none. --all executes them.")],
    out_dir: Annotated[str, typer.Argument(help="A folder or s3:// address to publish to.")],
    out_file: Annotated[str, typer.Argument(help="The name of the index in OUT_DIR.")],
    more_filters: Annotated[list[str] | None, typer.Argument(hidden=True, metavar="")] = None,
    filters: Annotated[
        list[str] | None, typer.Option("--filter", help="Only runs whose names contain one of these words.")
    ] = None,
    everything: Annotated[bool, typer.Option("--all", help="Also the text log and the resolved config.")] = False,
    drop_meta: Annotated[list[str] | None, typer.Option(help="A metadata key to leave out; may be repeated.")] = None,
) -> None:
    """Publish the best or final checkpoints of finished trainings, with no fleet file."""
    if more_filters and not filters:
        raise UsageError(f"unexpected argument `{more_filters[0]}`")
    if safe_name(out_file) != out_file:
        raise UsageError(f"OUT_FILE must be a plain file name, such as {INDEX}")
    if config != "-" and not Path(config).is_dir():
        raise UsageError(f"{config} is not a local folder of configs; give `-` to publish without one")
    try:
        settings = TrainingSettings(
            path=root,
            configs=None if config == "-" else config,
            publish_to=out_dir,
            publish_all_files=everything,
            publish_drop_meta=drop_meta or (),
        )
    except ValidationError as error:
        raise UsageError(f"{error.errors()[0]['input']!r}: {error.errors()[0]['msg']}") from None
    work_dirs, destination = _select(settings, [*(filters or ()), *(more_filters or ())]), here().store(out_dir)
    succeeded = [_publish_one(work_dir, settings, destination, out_file) for work_dir in work_dirs]
    unreadable = rebuild_index(destination, out_file)
    for cause in unreadable.values():
        console(stderr=True).print(plain(cause))
    console().print(plain(f"Index: {destination.address_of(out_file)}"))
    if unreadable or not all(succeeded):
        raise typer.Exit(1)


def _select(settings: TrainingSettings, words: list[str]) -> list[WorkDir]:
    locations = here()
    locations.written = (str(settings.publish_to),)
    try:
        work_dirs = find_work_dirs(settings, locations)
    except FileNotFoundError as error:
        raise UsageError(f"{error.filename} does not exist") from None
    if not work_dirs:
        raise UsageError(f"found no {LOOKS_FOR} in {settings.path}")
    chosen = [one for one in work_dirs if not words or any(word in one.run for word in words)]
    if not chosen:
        raise UsageError(f"no run's name contains `{words[0]}`; {suggest(words[0], (one.run for one in work_dirs))}")
    return chosen


def _publish_one(work_dir: WorkDir, settings: TrainingSettings, destination: Store, index: str) -> bool:
    tracker, now = InputTracker(), datetime.now(UTC)
    report = partial(fresh_report, work_dir, settings, tracker, now)
    try:
        outcome = publish_run(work_dir, report, settings, destination, tracker, now)
    except (BadInputError, OSError) as error:
        console().print(plain(f"{work_dir.run}: failed: {error}"))
        finish(tracker, [])
        return False
    if outcome.manifest:
        rebuild_index(destination, index)
    console().print(plain(f"{work_dir.run}: {'refused: ' if outcome.has_failed else ''}{outcome.headline}"))
    return (
        finish(tracker, [one for one in outcome.findings if one.message != outcome.headline]) and not outcome.has_failed
    )


def verify(
    destination: Annotated[str | None, typer.Argument(help="A folder or s3:// address that was published to.")] = None,
    fleet: Annotated[Path | None, typer.Option(help="Check every `publish_to` of this fleet file.")] = None,
    index: Annotated[str, typer.Option(help="The name of the index.")] = INDEX,
) -> None:
    """Check published files against their manifests. Reads every byte, and changes nothing."""
    if destination and not fleet:
        stores = [here().store(destination)]
    elif fleet and not destination:
        loaded = load_fleet(fleet)
        stores = list(
            dict.fromkeys(loaded.locations.store(str(one.publish_to)) for one in loaded.file.publish.values())
        )
    else:
        raise UsageError("give either a destination or --fleet")
    sound = broken = 0
    for checked in (checked for store in stores for checked in checking.verify(store, index)):
        console().print(plain(f"{'BROKEN' if checked.faults else 'ok':<8}{checked.address}"))
        for fault in checked.faults:
            console().print(plain(f"{'':<10}{fault}"))
        sound, broken = sound + (not checked.faults), broken + bool(checked.faults)
    if not sound + broken:
        raise BadInputError(f"found no manifest in {', '.join(store.address for store in stores) or 'the fleet'}")
    console().print(f"{counted(sound, 'version')} sound, {broken} broken.")
    if broken:
        raise typer.Exit(1)
