"""Trims once: `python -m traintender_airflow.trimming [--bucket NAME] [PATH...]`, with Airflow's own environment."""

import argparse
import sys
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from airflow.configuration import conf

from traintender.core.errors import UsageError
from traintender_airflow.provider import DEFAULT_KEEP_HISTORY
from traintender_airflow.trimming.database import stored_runs, trim_database
from traintender_airflow.trimming.logs import trim_bucket, trim_path
from traintender_airflow.trimming.retention import parse_retention


def trim(before: datetime, paths: Sequence[Path], bucket: str | None) -> None:
    """Delete the history and the logs from before a time, and say how much went."""
    runs = trim_database(before)
    kept = stored_runs()
    logs = sum(trim_path(path, before, kept) for path in paths)
    if bucket:
        logs += trim_bucket(bucket, before, kept)
    print(f"Trimmed the history before {before:%Y-%m-%d %H:%M} UTC. DAG runs: {runs}, logs: {logs}.")


def main() -> None:
    """Trim as `[traintender] keep_history` says."""
    # The logs' places are not read from Airflow's settings, which may name a place that another Airflow shares.
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="logs, and folders that hold nothing but logs")
    parser.add_argument("--bucket", help="a bucket that holds nothing but logs")
    given = parser.parse_args()
    try:
        keep = parse_retention(conf.get("traintender", "keep_history", fallback=DEFAULT_KEEP_HISTORY))
    except UsageError as error:
        sys.exit(f"Error: {error}")
    if keep:
        trim(datetime.now(UTC) - keep, given.paths, given.bucket)


if __name__ == "__main__":
    main()
