"""The `traintender` program: the commands that need no Airflow, and `up`."""

from pathlib import Path
from typing import Annotated

import typer

from traintender.cli.app import app, main
from traintender.core.errors import UsageError
from traintender.core.settings import FLEET_VARIABLE

__all__ = ["main"]


@app.command()
def up(
    context: typer.Context,
    fleet: Annotated[Path | None, typer.Option(envvar=FLEET_VARIABLE, help="The fleet file.")] = None,
    demo: Annotated[bool, typer.Option("--demo", help="Use a synthetic fleet that keeps growing.")] = False,
    port: Annotated[int, typer.Option(min=1, max=65535, help="The port of Airflow's UI.")] = 8080,
) -> None:
    """Run Airflow on this machine, until Ctrl-C."""
    from traintender_airflow.launcher.up import serve

    origin = context.get_parameter_source("fleet")
    if (demo and origin and origin.name == "COMMANDLINE") or not (demo or fleet):
        raise UsageError("give either --fleet FILE or --demo")
    serve(None if demo else fleet, port)
