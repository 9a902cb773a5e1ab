"""A folder with a fleet file, and short ways to run it and read the results."""

import json
import os
import tempfile
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import yaml

from traintender.core.jobs import Request
from traintender.core.review import review
from traintender.core.runner import run_job
from traintender.core.scan import scan_section
from traintender.fleet import load_fleet


def later(**span):
    return datetime.now(UTC) + timedelta(**span)


@contextmanager
def unprivileged(folder):
    """File modes do not bind root, so act as another user who owns the folder."""
    if os.geteuid():
        yield
        return
    for path in (folder, *folder.rglob("*")):
        os.chown(path, 65534, -1)
    os.seteuid(65534)
    try:
        yield
    finally:
        os.seteuid(0)


def strict_json(data):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(data, parse_constant=refuse)


class Workshop:
    def __init__(self, root):
        self.root = root
        self.fleet_file = root / "fleet.yaml"
        self.configure()

    def configure(self, **keys):
        self.fleet_file.write_text(yaml.safe_dump({"output": "out", "settle": "0s", **keys}, sort_keys=False))

    @property
    def fleet(self):
        return load_fleet(self.fleet_file)

    def store(self, address="."):
        return self.fleet.locations.store(address)

    def put(self, path, content):
        data = content.encode() if isinstance(content, str) else content
        folder, _, name = path.rpartition("/")
        self.store(folder).write(name, data if isinstance(data, bytes) else json.dumps(data).encode())

    def put_all(self, folder, files):
        for path, content in files.items():
            self.put(f"{folder}/{path}", content)

    def wait_for_clock_tick(self):
        """Wait until the file system dates a change at least a millisecond after all earlier ones.

        A change time cannot be set, and the kernel's clock for it moves in ticks.
        """
        with tempfile.TemporaryFile(dir=self.root) as probe:
            began = os.stat(probe.fileno()).st_ctime
            while os.stat(probe.fileno()).st_ctime < began + 0.001:
                os.utime(probe.fileno())

    def states(self, pipeline, now=None):
        return {one.job.name: one.state for one in scan_section(self.fleet.section(pipeline), now=now).statuses}

    def run(self, pipeline, now=None, **asked):
        """One pass. Returns how each job that ran ended, and keeps the review in `summary`."""
        section, request = self.fleet.section(pipeline), Request(**asked)
        pending = scan_section(section, request, now).to_do(heed_back_off=False)
        ended = {one.job.name: run_job(one, request, now) for one in pending}
        self.summary = review(section, now)
        return ended

    @property
    def kinds(self):
        return sorted(finding.kind for finding in self.summary.findings)

    def report(self, path):
        return strict_json(self.fleet.output.read(path))
