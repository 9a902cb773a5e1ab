"""### Launch your own command for each new checkpoint and each new mixture config

Wakes when a source with `on_checkpoint` has a new whole checkpoint, or a study with `on_config` a new round.
Each launch is claimed before it starts, so retries, forcing and clearing tasks start nothing again.

| What you see | What to do |
|---|---|
| A launch is `failed` | `traintender launches RUN` shows its output. Mend the cause, then `traintender relaunch RUN`. |
| A launch is `unknown` | Its worker died. Look for the job on your cluster, and ask again only if it is not there. |
| A launch is `overdue` | Check the job's own log, and that its results land where a source of the fleet finds them. |
| Launches stay `due` | `max_waiting` earlier ones still wait for results. `traintender plan` shows each command. |
| Tasks stay queued | No worker serves the queue that `[traintender] launch_queue` names. Start one. |
| `find_pending_jobs` failed | Its log names the wrong key in the fleet file or form, or why `output` is out of reach. |
| The batch is up for retry | The surroundings failed (network, disk, credentials). Mend that; the job is retried. |

The `review` task's log lists the open findings, as does `traintender status`.
"""

from datetime import timedelta

from airflow.sdk import DAG, conf

from traintender_airflow.form import form
from traintender_airflow.operators import LaunchJobsOperator
from traintender_airflow.wiring import TASK_DEFAULTS, sense_work_review, when_work_appears

# Its workers need the command's program, so they may have to run on a cluster's login node.
QUEUE = conf.get("traintender", "launch_queue", fallback="") or conf.get("operators", "default_queue")

with DAG(
    "launch_jobs",
    description="Launch your own command for each new checkpoint and each new mixture config",
    doc_md=__doc__,
    schedule=when_work_appears("launches", sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1,
    max_active_tasks=2,  # commands may be long, and must leave workers for the other DAGs
    params=form(),
    default_args={**TASK_DEFAULTS, "queue": QUEUE},
    tags={"traintender"},
) as dag:
    # Each command has its own `timeout`. This one allows for the longest, in each of a batch's five jobs.
    sense_work_review(LaunchJobsOperator, "launch", timeout=timedelta(hours=32))
