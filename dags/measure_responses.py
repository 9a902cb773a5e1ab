"""### Measure the token lengths of sampled responses

Wakes when files under the fleet's `responses` sources have settled.
Writes `report.json` and histograms to `<output>/responses/<source>/[<run>/]`.

| What you see | What to do |
|---|---|
| `measure` failed | No file could be read. For a wrong field name, the log gives the fields that are there. |
| The tokenizer does not load | Check its name. A gated one needs `HF_TOKEN`; an offline worker needs a local copy. |
| Fewer responses than expected | See `skipped` in `report.json`, and `left_out` in `receipt.json`. |
| `find_pending_jobs` failed | Its log names the wrong key in the fleet file or form, or why `output` is out of reach. |
| The batch is up for retry | The surroundings failed (network, disk, credentials). Mend that; the job is retried. |

The `review` task's log lists the open findings, as does `traintender status`.
"""

from datetime import timedelta

from airflow.sdk import DAG

from traintender_airflow.form import form
from traintender_airflow.operators import MeasureResponsesOperator
from traintender_airflow.wiring import TASK_DEFAULTS, sense_work_review, when_work_appears

with DAG(
    "measure_responses",
    description="Measure the token lengths of sampled responses",
    doc_md=__doc__,
    schedule=when_work_appears("responses", sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1,
    params=form(),
    default_args=TASK_DEFAULTS,
    tags={"traintender"},
) as dag:
    sense_work_review(MeasureResponsesOperator, "measure", timeout=timedelta(hours=2))
