"""The commands that need no Airflow."""

import gc
import os
import sys
from pathlib import Path
from typing import Annotated

import typer

from traintender.cli.evals import aggregate_experiment
from traintender.cli.io import print_benchmarks
from traintender.cli.run import run_pending
from traintender.cli.terminal import console, label, plain, print_findings
from traintender.core.documents import encode_json
from traintender.core.errors import BadInputError, UsageError
from traintender.core.findings import worst_first
from traintender.core.jobs import Request
from traintender.core.review import read_summary
from traintender.fleet import FLEET_VARIABLE, PIPELINES, load_fleet

app = typer.Typer(
    help="Tends a fleet of ML trainings.", no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

FleetOption = Annotated[Path, typer.Option("--fleet", envvar=FLEET_VARIABLE, help="The fleet file.")]
OutputOption = Annotated[str | None, typer.Option(help="A folder or s3:// address, in place of the fleet's `output`.")]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]


@app.command()
def run(
    fleet: FleetOption,
    pipelines: Annotated[list[str] | None, typer.Argument(help=f"Any of {', '.join(PIPELINES)}. Default: all.")] = None,
    output: OutputOption = None,
    source: Annotated[list[str] | None, typer.Option(help="Only this source; may be repeated.")] = None,
    run: Annotated[list[str] | None, typer.Option(help="Only this run; may be repeated.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Redo jobs that are up to date.")] = False,
) -> None:
    """Do the pending work once, without Airflow."""
    request = Request(sources=frozenset(source or ()), runs=frozenset(run or ()), force=force)
    if not run_pending(load_fleet(fleet, output), pipelines or list(PIPELINES), request):
        raise typer.Exit(1)


@app.command()
def plan(fleet: FleetOption, output: OutputOption = None, as_json: JsonOption = False) -> None:
    """Say which jobs would run, and why the others would not. Writes nothing."""
    looks = load_fleet(fleet, output).look(PIPELINES, Request())
    findings = [finding for seen in looks for finding in seen.findings]
    standings = [(seen.section.pipeline.name, standing) for seen in looks for standing in seen.standings]
    if as_json:
        jobs = [
            {
                "pipeline": pipeline,
                "source": standing.job.source,
                "run": standing.job.run,
                "state": standing.state,
                "reason": standing.reason,
                "left_out": [item.model_dump() for item in standing.left_out],
            }
            for pipeline, standing in standings
        ]
        typer.echo(encode_json({"jobs": jobs, "findings": [one.model_dump(mode="json") for one in findings]}), nl=False)
        return
    for pipeline, standing in standings:
        name = label(pipeline, standing.job.source, standing.job.run)
        console().print(f"{standing.state.replace('_', ' '):<12}{name}: {plain(standing.reason)}")
        for item in standing.left_out:
            console().print(plain(f"{'':<14}left out {item.path}: {item.reason}"))
    print_findings(findings)


@app.command()
def status(fleet: FleetOption, output: OutputOption = None, as_json: JsonOption = False) -> None:
    """List the open findings of the latest reviews, worst first."""
    loaded = load_fleet(fleet, output)
    summaries = [summary for name in PIPELINES if (summary := read_summary(loaded.section(name)))]
    findings = worst_first(finding for summary in summaries for finding in summary.findings)
    if as_json:
        typer.echo(encode_json({"findings": [finding.model_dump(mode="json") for finding in findings]}), nl=False)
    elif findings:
        print_findings(findings)
    else:
        console().print("No open findings." if summaries else f"Nothing has run yet in {plain(loaded.output.address)}.")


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
    if not aggregate_experiment(experiment, result_dir, batch_size, sequence_length, rampup_batch_size):
        raise typer.Exit(1)


@app.command()
def io(
    folder: Annotated[str, typer.Argument(help="Where DLIO's results are, at any depth.")] = "./tmp",
    host_folders: Annotated[bool | None, typer.Option(help="Whether sibling folders are the hosts of one run.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the figures of DLIO benchmarks, with no fleet file."""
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
    # Parsing makes millions of small dicts and no cycles. At its default pace, the collector adds a quarter to a pass.
    gc.set_threshold(100_000)
    try:
        app()
    except (UsageError, BadInputError, OSError) as error:
        console(stderr=True).print(plain(f"Error: {error}"))
        sys.exit(2 if isinstance(error, UsageError) else 1)
