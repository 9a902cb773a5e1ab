"""Deletes old logs, from folders and from a bucket. A task's log stays for as long as its DAG run does."""

import os
import re
from collections.abc import Container
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from traintender.core.storage.bucket import default_client

_RUN = re.compile(r"(?:^|/)dag_id=([^/]+)/run_id=(.+?)(?:/task_id=|$)")

Runs = Container[tuple[str, str]]


def trim_path(path: Path, before: datetime, kept: Runs) -> int:
    """Delete the files at or below a path that were last written before a time, and return how many there were.

    Old folders below it go once they are empty. No link below it is followed.
    """
    if path.is_dir():
        return sum(_trim_entry(path / name, before.timestamp(), kept) for name in os.listdir(path))
    return _trim_entry(path, before.timestamp(), kept)


def trim_bucket(bucket: str, before: datetime, kept: Runs) -> int:
    """Delete a bucket's objects that were written before a time, and return how many there were."""
    client, deleted = default_client(), 0
    for page in client.get_paginator("list_objects_v2").paginate(Bucket=bucket):
        old = [one["Key"] for one in page.get("Contents", ()) if one["LastModified"] < before]
        if keys := [key for key in old if not _is_kept(key, kept)]:
            answer = client.delete_objects(Bucket=bucket, Delete={"Objects": [{"Key": key} for key in keys]})
            if errors := answer.get("Errors"):
                raise OSError(f"s3://{bucket}/{errors[0]['Key']} could not be deleted: {errors[0]['Message']}")
            deleted += len(keys)
    return deleted


def _trim_entry(path: Path, before: float, kept: Runs) -> int:
    if _is_kept(str(path), kept) or path.is_symlink():
        return 0
    try:
        is_old = path.stat().st_mtime < before  # asked first, since deleting from a folder makes it new
        if not path.is_dir():
            if is_old:
                path.unlink()
            return int(is_old)
        deleted = sum(_trim_entry(path / name, before, kept) for name in os.listdir(path))
    except FileNotFoundError:  # a worker deletes a log when it has uploaded it
        return 0
    if is_old:
        with suppress(OSError):  # it is not empty
            path.rmdir()
    return deleted


def _is_kept(path: str, kept: Runs) -> bool:
    found = _RUN.search(path)
    return found is not None and (found[1], found[2]) in kept
