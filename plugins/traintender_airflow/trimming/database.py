"""Deletes old rows from Airflow's database.

`airflow db clean` goes by age alone. It would delete a run that still waits for an approval, and the triggers of
living watchers; asked for DAG versions, it also deletes runs. So it gets only the tables where age is enough.
"""

import time
from datetime import datetime
from typing import Any

import pendulum
from airflow.models.asset import AssetDagRunQueue, AssetEvent, association_table
from airflow.models.dag_version import DagVersion
from airflow.models.dagrun import DagRun
from airflow.models.taskinstance import TaskInstance
from airflow.utils import db_cleanup
from airflow.utils.session import create_session
from airflow.utils.state import State
from sqlalchemy import ColumnElement, delete, exists, func, select
from sqlalchemy.orm import aliased

_BY_AGE_ALONE = {
    "callback",
    "celery_taskmeta",
    "celery_tasksetmeta",
    "connection_test_request",
    "job",
    "log",
    "partitioned_asset_key_log",
    "revoked_token",
    "session",
}
# SQLite has one writer at a time, and Airflow's components die if they wait five seconds for their turn.
_ROWS_AT_ONCE = 200
_PLAIN_ROWS_AT_ONCE = 5000  # of tables from which nothing cascades
_PAUSE_SECONDS = 0.15  # a writer that waits for SQLite tries again every 0.1 s


def trim_database(before: datetime) -> int:
    """Delete the history from before a time that nothing needs any more, and return how many DAG runs went."""
    runs = _delete(DagRun, *_old_runs(before))
    _delete(AssetEvent, *_old_events(before))
    _delete(DagVersion, *_old_versions(before))
    tables = sorted(_BY_AGE_ALONE & db_cleanup.config_dict.keys())  # `session` is there only with the FAB auth manager
    # Even without an archive, each batch passes through a table, which a killed process leaves behind.
    db_cleanup.drop_archived_tables(tables, needs_confirm=False)
    db_cleanup.run_cleanup(
        clean_before_timestamp=pendulum.instance(before),
        table_names=tables,
        confirm=False,
        skip_archive=True,
        batch_size=_PLAIN_ROWS_AT_ONCE,
        error_on_cleanup_failure=True,
    )
    return runs


def stored_runs() -> set[tuple[str, str]]:
    """The DAG id and run id of each run in the database."""
    with create_session() as session:
        return {(dag_id, run_id) for dag_id, run_id in session.execute(select(DagRun.dag_id, DagRun.run_id))}


def _old_runs(before: datetime) -> list[ColumnElement[bool]]:
    """The conditions for a run to go. Its task instances, XComs, approvals and notes go with it, by foreign keys."""
    # From the last run of each type, the scheduler learns which times and asset events a DAG has already had.
    other = aliased(DagRun)
    last_runs = select(func.max(other.id)).group_by(other.dag_id, other.run_type)
    with create_session() as session:
        last_ids = session.scalars(last_runs).all()
    return [
        DagRun.state.in_(State.finished_dr_states),
        func.coalesce(DagRun.end_date, DagRun.run_after) < before,
        DagRun.id.not_in(last_ids),
    ]


def _old_events(before: datetime) -> list[ColumnElement[bool]]:
    """The conditions for an asset event to go: it started no run that is left, and no DAG has its asset queued."""
    return [
        AssetEvent.timestamp < before,
        ~exists().where(association_table.c.event_id == AssetEvent.id),
        ~exists().where(AssetDagRunQueue.asset_id == AssetEvent.asset_id),
    ]


def _old_versions(before: datetime) -> list[ColumnElement[bool]]:
    """The conditions for a version of a DAG to go: there is a newer one, and nothing that is left ran with it."""
    newer = aliased(DagVersion)
    return [
        DagVersion.created_at < before,
        exists().where(newer.dag_id == DagVersion.dag_id, newer.version_number > DagVersion.version_number),
        ~exists().where(TaskInstance.dag_version_id == DagVersion.id),
        ~exists().where(DagRun.created_dag_version_id == DagVersion.id),
    ]


def _delete(model: Any, *conditions: ColumnElement[bool]) -> int:
    """Delete the rows that meet the conditions, in short transactions, and return how many there were."""
    with create_session() as session:
        ids = session.scalars(select(model.id).where(*conditions)).all()
    deleted = 0
    for start in range(0, len(ids), _ROWS_AT_ONCE):
        if start:
            time.sleep(_PAUSE_SECONDS)
        # With the conditions again, since someone may have cleared a run meanwhile, which opens it.
        batch = delete(model).where(model.id.in_(ids[start : start + _ROWS_AT_ONCE]), *conditions)
        with create_session() as session:
            deleted += session.connection().execute(batch).rowcount
    return deleted
