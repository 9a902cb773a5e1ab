"""What the Airflow plugin knows of each pipeline. Every task loads this module, so it imports nothing of weight."""

from dataclasses import dataclass


@dataclass(frozen=True)
class DagDeclaration:
    """A pipeline's DAG, and how the dashboard presents it. Its panels are in `dashboard/views/<pipeline>.py`."""

    dag_id: str  # also the name of its file under dags/
    title: str
    jobs_are: str = "runs"  # what its page calls them
    jobs_at_first: int = 1  # how many its page shows until the user chooses
    overlays: bool = False  # the chosen jobs share charts, each in a colour of its own
    compares_sources: bool = False  # its page starts with jobs of any source; mostly, sources measure different things


# By pipeline, in the dashboard's order. `promotions` and `alerts` have DAGs, but no jobs and no page.
DAGS = {
    "trainings": DagDeclaration("monitor_trainings", "Trainings", jobs_at_first=5, overlays=True),
    "evals": DagDeclaration("aggregate_evals", "Evals", jobs_at_first=5, overlays=True),
    "io_benchmarks": DagDeclaration(
        "summarize_io_benchmarks", "IO benchmarks", jobs_are="systems", jobs_at_first=8, compares_sources=True
    ),
    "responses": DagDeclaration("measure_responses", "Responses"),
    "publish": DagDeclaration("publish_checkpoints", "Models", jobs_at_first=5),
    "mixtures": DagDeclaration("generate_mixtures", "Mixtures", jobs_are="studies"),
    "launches": DagDeclaration("launch_jobs", "Launches", jobs_at_first=5),
    "promotions": DagDeclaration("promote_models", "Promotions"),
    "alerts": DagDeclaration("send_alerts", "Alerts"),
}


def dag_to_silence(pipeline: str) -> str:
    """The key in `DAGS` of the DAG that a user must be allowed to trigger, to silence a finding of a pipeline.

    What belongs to no pipeline, such as the fleet file or a silence of a whole run, goes by the alerts' DAG.
    """
    return pipeline if pipeline in DAGS else "alerts"
