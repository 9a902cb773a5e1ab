"""Years-old rows for a real Airflow database, on SQLite or PostgreSQL, and what must be left of them."""

import uuid
import warnings
from datetime import UTC, datetime

import sqlalchemy as sa

DAG = "retired"
LONG_AGO = datetime(2020, 1, 1, tzinfo=UTC)
# In the order of their making: each run's type, state and DAG version, and whether it ended long ago.
RUNS = {
    "done": ("scheduled", "success", 1, True),
    "failed": ("scheduled", "failed", 1, True),
    "waiting": ("scheduled", "running", 2, False),
    "cleared": ("scheduled", "queued", 2, True),
    "just_approved": ("scheduled", "success", 2, False),
    "last_scheduled": ("scheduled", "success", 2, True),
    "woken": ("asset_triggered", "success", 1, True),
    "last_woken": ("asset_triggered", "success", 2, True),
}
KEPT_RUNS = {"waiting", "cleared", "just_approved", "last_scheduled", "last_woken"}


class OldHistory:
    def __init__(self, url):
        self.engine = sa.create_engine(url, poolclass=sa.NullPool)
        self._tables = sa.MetaData()

    def fill(self):
        """Add a DAG that is no longer parsed, and which a living scheduler therefore leaves alone."""
        self.add("dag_bundle", name=DAG)
        self.add("dag", dag_id=DAG, bundle_name=DAG, is_stale=True)
        versions = {n: self.add("dag_version", dag_id=DAG, version_number=n) for n in (1, 2, 3)}
        asset = self.add("asset", name=DAG, uri=DAG)
        self.add("asset_event", asset_id=asset, source_dag_id=DAG, source_run_id="started_nothing")
        for name, (run_type, state, version, is_old) in RUNS.items():
            ids, ended = {"dag_id": DAG, "run_id": name}, LONG_AGO if is_old else datetime.now(UTC)
            run = self.add(
                "dag_run", **ids, run_type=run_type, state=state, start_date=LONG_AGO, end_date=ended,
                created_dag_version_id=versions[version],
            )  # fmt: skip
            task = self.add(
                "task_instance", **ids, task_id="approve", map_index=-1, start_date=LONG_AGO,
                state="awaiting_input" if name == "waiting" else "success", dag_version_id=versions[version],
            )  # fmt: skip
            self.add("hitl_detail", ti_id=task, subject=name)
            self.add("xcom", **ids, dag_run_id=run, task_id="approve", map_index=-1, key="return_value")
            event = self.add("asset_event", asset_id=asset, source_dag_id=DAG, source_run_id=name)
            self.add("dagrun_asset_event", dag_run_id=run, event_id=event)
        for age, time in {"old": LONG_AGO, "new": datetime.now(UTC)}.items():
            self.add("log", dag_id=DAG, event=age, dttm=time)
            self.add("job", dag_id=DAG, hostname=age, state="success", latest_heartbeat=time)
        with self.engine.begin() as connection:
            connection.execute(sa.text("CREATE TABLE _airflow_deleted__log__20200101000000__b1 (id INTEGER)"))

    def assert_trimmed(self):
        for table in ("dag_run", "task_instance", "xcom"):
            assert self.values(table, "run_id", dag_id=DAG) == KEPT_RUNS, table
        assert self.values("hitl_detail", "subject") == KEPT_RUNS
        assert self.values("asset_event", "source_run_id", source_dag_id=DAG) == KEPT_RUNS
        assert self.values("dag_version", "version_number", dag_id=DAG) == {2, 3}
        assert self.values("log", "event", dag_id=DAG) == {"new"}
        assert self.values("job", "hostname", dag_id=DAG) == {"new"}
        assert [name for name in sa.inspect(self.engine).get_table_names() if "deleted" in name] == []

    def add(self, table, /, **given):
        """Insert a row, with blanks and old times in the other columns that need a value, and return its key."""
        table = self._table(table)
        needed = [
            one for one in table.c if not (one.nullable or one.server_default or one is table.autoincrement_column)
        ]
        row = {one.name: _blank(one) for one in needed if one.name not in given} | given
        with self.engine.begin() as connection:
            return connection.execute(table.insert().values(row)).inserted_primary_key[0]

    def values(self, table, column, **where):
        with self.engine.connect() as connection:
            return set(connection.scalars(sa.select(self._table(table).c[column]).filter_by(**where)))

    def _table(self, name):
        with warnings.catch_warnings(action="ignore", category=sa.exc.SAWarning):  # of indexes that it cannot read
            return sa.Table(name, self._tables, autoload_with=self.engine, resolve_fks=False)


def _blank(column):
    if isinstance(column.type, sa.JSON):
        return {}
    if column.name == "id":
        return uuid.uuid4().hex
    return {datetime: LONG_AGO, bool: False, int: 0, str: ""}[column.type.python_type]
