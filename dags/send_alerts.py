"""### Tell people of findings, once when they open and once when they resolve

Wakes when a review leaves something to send, and every two minutes, which is how a dead watcher is noticed.
Records what each route has been told under `<output>/alerts/`. Trigger it with **Test** to try every route.

| What you see | What to do |
|---|---|
| `send` failed, and its log names a route | Check the route's URL and its service. Its alerts are kept and retried. |
| `send` failed, and its log names `output` | Mend the storage. The routes have been told that it is out of reach. |
| `send` failed on the fleet file | Mend the file. No valid version of it was known, so nobody has been told. |
| A finding was not sent | See the route's `severity` and filters, the silences, and the wait of `gather`. |
| A route's state is unreadable | Restore or delete the file that the finding names. The route is served meanwhile. |
| A finding is known, and a nuisance | Silence it on the dashboard, or with `traintender silence`. |

The dashboard and `traintender status` list the open findings, and `traintender history` what happened.
"""

from airflow.sdk import DAG, Param

from traintender_airflow.alerting import SendAlertsOperator, when_findings_change
from traintender_airflow.wiring import TASK_DEFAULTS

with DAG(
    "send_alerts",
    description="Tell people of findings, once when they open and once when they resolve",
    doc_md=__doc__,
    schedule=when_findings_change(),
    catchup=False,
    max_active_runs=1,  # two at once would each send the same news
    params={"test": Param(False, type="boolean", title="Test", description="Send a test message to every route.")},
    default_args=TASK_DEFAULTS,
    tags={"traintender"},
) as dag:
    SendAlertsOperator(task_id="send", priority_weight=1000)  # ahead of any queue of batches
