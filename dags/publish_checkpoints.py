"""### Publish the pruned final checkpoints of finished trainings

Wakes when a work directory of a `trainings` source with `publish_to` has settled.
Writes the weights, their log and `models.json` to `publish_to`. Forcing replaces no published version.

| What you see | What to do |
|---|---|
| `publish` failed | A checkpoint was refused, and the log says why. Replace the file, and it is tried again. |
| A model is not published | See `headline` in `<output>/publish/<source>/<run>/receipt.json`. |
| The worker dies or times out | Check its memory, and that `TMPDIR` has room for the checkpoint and a pruned copy. |
| Tasks stay queued | No worker serves the queue that `[traintender] publish_queue` names. Start one. |
| `find_pending_jobs` failed | Its log names the wrong key in the fleet file or form, or why `output` is out of reach. |
| The batch is up for retry | The surroundings failed (network, disk, credentials). Mend that; the job is retried. |

The `review` task's log lists the open findings, as does `traintender status`.
"""

from datetime import timedelta

from airflow.sdk import DAG, conf

from traintender_airflow.form import form
from traintender_airflow.operators import PublishCheckpointsOperator
from traintender_airflow.wiring import TASK_DEFAULTS, sense_work_review, when_work_appears

# With workers that serve only this queue, a large upload keeps no other DAG waiting.
QUEUE = conf.get("traintender", "publish_queue", fallback="") or conf.get("operators", "default_queue")

with DAG(
    "publish_checkpoints",
    description="Publish the pruned final checkpoints of finished trainings",
    doc_md=__doc__,
    schedule=when_work_appears("publish", sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1,
    max_active_tasks=2,  # uploads are long, and must leave workers for the other DAGs
    params=form(),
    default_args={**TASK_DEFAULTS, "queue": QUEUE},
    tags={"traintender"},
) as dag:
    sense_work_review(PublishCheckpointsOperator, "publish", timeout=timedelta(hours=6))
