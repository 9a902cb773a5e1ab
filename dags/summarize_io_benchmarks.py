"""### Summarise DLIO storage benchmarks by setup

Wakes when DLIO results under the fleet's `io_benchmarks` sources have settled.
Writes `<output>/io_benchmarks/<source>/[<run>/]report.json`.

| What you see | What to do |
|---|---|
| `summarize` failed | No run could be read. Mend the file that the log names, and the job is redone. |
| A run is missing from its setup | See `other_folders` in `report.json`, and `left_out` in `receipt.json`. |
| Repeats appear as two setups | Their `config.yaml` or accelerator counts differ. See each setup's `history`. |
| `find_pending_jobs` failed | Its log names the wrong key in the fleet file or form, or why `output` is out of reach. |
| The batch is up for retry | The surroundings failed (network, disk, credentials). Mend that; the job is retried. |

The `review` task's log lists the open findings, as does `traintender status`.
"""

from datetime import timedelta

from airflow.sdk import DAG

from traintender_airflow.form import form
from traintender_airflow.operators import SummarizeIoBenchmarksOperator
from traintender_airflow.wiring import TASK_DEFAULTS, sense_work_review, when_work_appears

with DAG(
    "summarize_io_benchmarks",
    description="Summarise DLIO storage benchmarks by setup",
    doc_md=__doc__,
    schedule=when_work_appears("io_benchmarks", sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1,
    params=form(),
    default_args=TASK_DEFAULTS,
    tags={"traintender"},
) as dag:
    sense_work_review(SummarizeIoBenchmarksOperator, "summarize", timeout=timedelta(minutes=30))
