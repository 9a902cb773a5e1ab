"""The demo's stand-in for a cluster: a script that submits jobs as `sbatch` would, and the queue that it fills."""

from collections.abc import Iterator
from pathlib import Path

SUBMIT = b"""\
#!/bin/sh
# SYNTHETIC: stands in for sbatch. It puts a job in a queue, which the demo works through.
set -e
mkdir -p "queue/$1"
job=$(mktemp "queue/$1/job-XXXXXX")
shift
printf '%s\\n' "$@" > "$job"
mv "$job" "$job.queued"
echo "Submitted ${job##*/}"
"""


def take_jobs(root: Path, queue: str) -> Iterator[list[str]]:
    """The arguments of each job in a queue. A job leaves the queue when the caller has dealt with it."""
    for job in sorted(root.glob(f"queue/{queue}/*.queued")):
        yield job.read_text().splitlines()
        job.rename(job.with_suffix(".done"))


def finished_jobs(root: Path, queue: str) -> list[list[str]]:
    return [job.read_text().splitlines() for job in sorted(root.glob(f"queue/{queue}/*.done"))]
