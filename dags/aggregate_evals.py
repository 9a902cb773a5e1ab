"""### Gather each run's checkpoint evals into curves

Wakes when result files under the fleet's `evals` sources have settled.
Writes `<output>/evals/<source>/[<run>/]<name>_agg.json`.

| What you see | What to do |
|---|---|
| `aggregate` failed | A run has no usable result file. Mend the file that the log names, and the run is redone. |
| A checkpoint is missing from a curve | Look under `left_out` in the `receipt.json` beside the aggregate. |
| `tokens` are null | Give the source `batch_size` and `sequence_length`. |
| `find_pending_jobs` failed | Its log names the wrong key in the fleet file or form, or why `output` is out of reach. |
| The batch is up for retry | The surroundings failed (network, disk, credentials). Mend that; the job is retried. |

The `review` task's log lists the open findings, as does `traintender status`.
"""

from datetime import timedelta

from airflow.sdk import DAG

from traintender_airflow.form import form
from traintender_airflow.operators import AggregateEvalsOperator
from traintender_airflow.wiring import TASK_DEFAULTS, sense_work_review, when_work_appears

with DAG(
    "aggregate_evals",
    description="Gather each run's checkpoint evals into curves",
    doc_md=__doc__,
    schedule=when_work_appears("evals", sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1,
    params=form(),
    default_args=TASK_DEFAULTS,
    tags={"traintender"},
) as dag:
    sense_work_review(AggregateEvalsOperator, "aggregate", timeout=timedelta(minutes=30))
