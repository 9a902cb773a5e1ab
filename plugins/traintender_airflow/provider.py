"""What this package declares to Airflow as a provider: its options, operators, sensors, triggers and links."""

from typing import Any

_NAME = "traintender"
DEFAULT_KEEP_HISTORY = "30d"


def get_provider_info() -> dict[str, Any]:
    """Describe this package to Airflow, which finds the function by an entry point."""
    return {
        "package-name": _NAME,
        "name": _NAME,
        "description": "Tends a fleet of ML trainings.",
        "integrations": [{"integration-name": _NAME, "tags": ["software"]}],
        "operators": _modules("alerting", "approvals", "operators", "promoting"),
        "sensors": _modules("sensor"),
        "triggers": _modules("alerting", "promoting", "trigger"),
        "extra-links": ["traintender_airflow.links.ResultLink"],
        "config": {_NAME: {"description": "Options of traintender's DAGs and deployments.", "options": _options()}},
    }


def _modules(*names: str) -> list[dict[str, Any]]:
    return [{"integration-name": _NAME, "python-modules": [f"traintender_airflow.{name}" for name in names]}]


def _options() -> dict[str, Any]:
    return {
        "keep_history": _option(
            "How long `traintender up` and the Compose stack keep Airflow's history and logs: at least 1h, or\n"
            "`forever`. Nothing reads this in any other Airflow.",
            example="12w",
            default=DEFAULT_KEEP_HISTORY,
        ),
        "launch_queue": _option(
            "The queue of the DAG `launch_jobs`, for workers that have the programs of your commands.\n"
            "If it is empty, `[operators] default_queue` is used.",
            example="slurm",
        ),
        "publish_queue": _option(
            "The queue of the DAG `publish_checkpoints`, so that an upload takes no slot from an alert.\n"
            "If it is empty, `[operators] default_queue` is used.",
            example="publish",
        ),
    }


def _option(description: str, *, example: str, default: str = "") -> dict[str, str | None]:
    return {"description": description, "version_added": None, "type": "string", "example": example, "default": default}
