"""### Move aliases to better models, with a person's approval where that is asked for

Wakes when a source with `promote` has published a version, and after every decision about a destination's models.
Each move of an alias, also one made by hand, becomes an event of the asset `traintender.aliases`.
A run stays open while it waits for an approval, and later runs go on beside it.

| What you see | What to do |
|---|---|
| `approve` awaits input | Compare the two models under **Required Actions**, and approve or reject. |
| `approve` was skipped | Another decision overtook it, so it could not apply. Its log says which. |
| `approve` failed | Its log names the damaged file, or the storage that failed. Mend that; you are asked again. |
| `announce` failed | The alias has moved, but its asset event is missing. Clear the task. |
| A version is not proposed | It must be new, and beat the alias's holder on `best_by`. See `traintender models list`. |
| A wrong model was promoted | Roll back on the Models page, or with `traintender models rollback`. |
| A finding `dag_failed` names a source | Mend what it says. The other sources are served meanwhile. |
"""

from datetime import timedelta

from airflow.sdk import DAG

from traintender_airflow.approvals import APPROVE_TASK, ApproveModelOperator, FindApprovalsOperator
from traintender_airflow.promoting import (
    ALIASES,
    AnnounceMoveOperator,
    PromoteModelsOperator,
    report_failure,
    when_models_change,
)
from traintender_airflow.wiring import TASK_DEFAULTS

with DAG(
    "promote_models",
    description="Move aliases to better models, with a person's approval where that is asked for",
    doc_md=__doc__,
    schedule=when_models_change(sweep=timedelta(minutes=15)),
    catchup=False,
    max_active_runs=1000,  # one that waits for an approval takes no worker, and must hold up no other
    default_args={**TASK_DEFAULTS, "on_failure_callback": report_failure},
    tags={"traintender"},
) as dag:
    # Both `promote` and `approve` read all of a model's weights before an alias moves.
    moves = PromoteModelsOperator(task_id="promote", execution_timeout=timedelta(hours=6))
    AnnounceMoveOperator.partial(task_id="announce", outlets=[ALIASES]).expand(move=moves.output)
    proposals = FindApprovalsOperator(task_id="find_approvals")
    ApproveModelOperator.partial(
        task_id=APPROVE_TASK, execution_timeout=None, map_index_template="{{ task.version_label }}"
    ).expand(proposal=proposals.output)
