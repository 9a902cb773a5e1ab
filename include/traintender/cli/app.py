"""The commands that need no Airflow. Each imports its work when it is called, so that none pays for the others."""

import gc
import importlib
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from traintender.cli.options import FleetOption, JsonOption, OutputOption
from traintender.cli.terminal import console, plain
from traintender.core.errors import BadInputError, UsageError
from traintender.core.jobs import Request

# Commands that are functions of other modules in this package.
_MODULES = {
    "init": "init.command",
    "plan": "plan",
    "status": "status",
    "prunable": "prunable",
    "history": "history",
    "silence": "silence",
    "test-routes": "alerts",
    "show": "show",
    "publish": "publish",
    "verify": "publish",
    "mixtures": "mixtures",
    "launches": "launches",
    "relaunch": "launches",
    "models": "models",
}

# The sections of `--help`, in their order. `up` is added by the Airflow package.
_GROUPS = {
    "Set up and run": ("init", "plan", "run", "up"),
    "See how the fleet is doing": ("status", "show", "history", "prunable"),
    "Alerts": ("silence", "test-routes"),
    "Published models": ("models", "verify"),
    "Launches": ("launches", "relaunch"),
    "One job, with no fleet file": ("evals", "io", "responses", "publish", "mixtures"),
}
_GROUP_OF = {name: group for group, names in _GROUPS.items() for name in names}


class _Commands(TyperGroup):
    """The group of commands, which imports a command's module only when that command is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        names = {**self.commands, **_MODULES}
        return [name for name in {**_GROUP_OF, **names} if name in names]

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in self.commands:
            # A misspelt name loads them all, for typer to suggest the nearest.
            for name in [cmd_name] if cmd_name in _MODULES else _MODULES:
                module = importlib.import_module(f"traintender.cli.{_MODULES[name]}")
                alone = found = getattr(module, name.replace("-", "_"))
                if not isinstance(found, typer.Typer):  # a function, and no group of commands
                    alone = typer.Typer(add_completion=False)
                    alone.command()(found)
                self.add_command(typer.main.get_command(alone))
        command: Any = super().get_command(ctx, cmd_name)
        if command:
            command.rich_help_panel = _GROUP_OF.get(cmd_name)
        return command


app = typer.Typer(
    cls=_Commands,
    help="Tends a fleet of ML trainings.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"traintender {version('traintender')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Declare the options that come before a command."""


@app.command()
def run(
    fleet: FleetOption,
    pipelines: Annotated[list[str] | None, typer.Argument(help="Such as evals or trainings. Default: all.")] = None,
    output: OutputOption = None,
    source: Annotated[list[str] | None, typer.Option(help="Only this source; may be repeated.")] = None,
    run: Annotated[list[str] | None, typer.Option(help="Only this run; may be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Redo jobs that are up to date.")] = False,
    alerts: Annotated[bool, typer.Option("--alerts", help="Then send the alerts that are due.")] = False,
) -> None:
    """Do the pending work once, without Airflow."""
    from traintender.cli.alerts import announcing_outages, send_alerts, send_nothing
    from traintender.cli.run import run_pending
    from traintender.fleet import PIPELINES, load_fleet

    request = Request(sources=frozenset(source or ()), runs=frozenset(run or ()), force=force)
    loaded, names = load_fleet(fleet, output), pipelines or list(PIPELINES)
    if alerts:
        with announcing_outages(loaded, fleet):
            is_done = run_pending(loaded, names, request)
            is_done &= send_alerts(loaded, fleet)
    else:
        is_done = run_pending(loaded, names, request)
        send_nothing(loaded)
    if not is_done:
        raise typer.Exit(1)


@app.command()
def evals(
    experiment: Annotated[str, typer.Option(help="What the result files' names say before the step.")],
    result_dir: Annotated[str, typer.Option(help="The folder of results. The aggregate is written there.")],
    batch_size: Annotated[int, typer.Option(help="The training's global batch size.")] = 512,
    sequence_length: Annotated[
        int, typer.Option("--sequence_length", "--sequence-length", help="Tokens in a sample.")
    ] = 2048,
    rampup_batch_size: Annotated[str, typer.Option(help="START,INCREMENT,SAMPLES, or `none`.")] = "32,32,2000000",
) -> None:
    """Aggregate one experiment's evals, with no fleet file."""
    from traintender.cli.evals import aggregate_experiment

    if not aggregate_experiment(experiment, result_dir, batch_size, sequence_length, rampup_batch_size):
        raise typer.Exit(1)


@app.command()
def io(
    folder: Annotated[str, typer.Argument(help="Where DLIO's results are, at any depth.")] = "./tmp",
    host_folders: Annotated[bool | None, typer.Option(help="Whether sibling folders are the hosts of one run.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the figures of DLIO benchmarks, with no fleet file."""
    from traintender.cli.io import print_benchmarks

    if not print_benchmarks(folder, host_folders=host_folders, as_json=as_json):
        raise typer.Exit(1)


@app.command()
def responses(
    input_file: Annotated[str, typer.Option("--input_file", help="A file, a folder or a quoted glob.")],
    tokenizer: Annotated[str, typer.Option("--tokenizer", "-t", help="A file, a folder or a name on Hugging Face.")],
    key_field: Annotated[str, typer.Option("--key_field", help="The dotted path of the text.")] = "response",
    id_field: Annotated[str | None, typer.Option("--id_field", help="Default: `id`, where rows have one.")] = None,
    topic_field: Annotated[str | None, typer.Option("--topic_field", help="Each topic gets a histogram.")] = None,
    ks: Annotated[str, typer.Option(help="Numbers of samples for each prompt.")] = "1,4,8,16",
    max_tokens: Annotated[int | None, typer.Option("--max_tokens", help="The length cap of the sampling.")] = None,
    num_workers: Annotated[int, typer.Option("--num_workers", min=1, help="The most threads to tokenise with.")] = 16,
) -> None:
    """Print the token lengths of sampled responses, with no fleet file."""
    # numpy's BLAS would start a thread for each core, which spins for a while although nothing here uses it.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from traintender.cli.responses import print_lengths

    fields = {"text_field": key_field, "id_field": id_field, "topic_field": topic_field}
    if not print_lengths(
        input_file, num_workers, tokenizer=tokenizer, ks=ks.split(","), max_tokens=max_tokens, **fields
    ):
        raise typer.Exit(1)


def main() -> None:
    """Run the command line, and turn an expected error into a message and an exit status."""
    # Parsing makes millions of small dicts and no cycles. At its default pace, the collector adds a quarter to a pass.
    gc.set_threshold(100_000)
    try:
        app()
    except (UsageError, BadInputError, OSError) as error:
        console(stderr=True).print(plain(f"Error: {error}"))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # spares the interpreter a last search for cycles, which takes a tenth of a second
