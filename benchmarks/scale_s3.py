"""What a look that finds nothing new asks of S3, with 100,000 objects. Needs SeaweedFS (`weed`) on PATH."""

import multiprocessing
import os
import shutil
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from benchmarks.scale import PROGRAM, RESULTS, parts_parser, report, whole_process
from tests.relay import relaying
from tests.servers import KEY, SECRET, client_environment, s3_server, until
from traintender.core.scan import scan_section
from traintender.fleet import load_fleet

GROUPS, RUNS_IN_GROUP, OBJECTS_IN_RUN = 10, 100, 100
# One tree serves both cases. Read as 10 runs, each has thousands of objects on either side of its evals.
PATHS = {"dense": "s3://fleet/in/*/[az]-{run}", "sparse": "s3://fleet/in/{run}/m-evals"}


def fill(endpoint: str, group: int) -> None:
    """Without a boto3 client, which would take minutes. A run's objects cost the same to list whatever they hold."""
    server = HTTPConnection(urlsplit(endpoint).netloc)
    objects = {"m-evals/step1.json": RESULTS}
    for run in range(RUNS_IN_GROUP):
        folder = f"{'az'[run % 2]}-{group}-{run}"
        objects |= {f"{folder}/step1.json": RESULTS} | {f"{folder}/{n}.bin": "" for n in range(OBJECTS_IN_RUN - 1)}

    def put(path: str, body: str) -> bool:
        request = AWSRequest("PUT", f"{endpoint}/fleet/in/group{group}/{path}", data=body.encode())
        S3SigV4Auth(Credentials(KEY, SECRET), "s3", "us-east-1").add_auth(request)
        server.request("PUT", urlsplit(request.url).path, body, dict(request.headers))
        answer = server.getresponse()
        complaint = answer.read()
        assert answer.status in (200, 500), (answer.status, complaint)
        return answer.status == 200

    for path, body in objects.items():  # as S3's clients do, try again after an internal error
        until(partial(put, path, body), 30, f"the server to take {path}")


def idle_look(fleet: Path) -> tuple[int, float, float]:
    """Jobs, seconds and CPU seconds."""
    started, cpu = time.perf_counter(), time.process_time()
    states = [status.state for status in scan_section(load_fleet(fleet).section("evals")).statuses]
    assert set(states) == {"current"}
    return len(states), time.perf_counter() - started, time.process_time() - cpu


def main() -> None:
    parts = parts_parser(__doc__, list(PATHS)).parse_args().only
    if not shutil.which("weed"):
        print("Left out the S3 benchmark, which needs SeaweedFS (`weed`) on PATH.", file=sys.stderr)
        return
    with tempfile.TemporaryDirectory() as scratch, s3_server(Path(scratch)) as endpoint, relaying(endpoint) as relay:
        with ThreadPoolExecutor(GROUPS) as pool:
            list(pool.map(fill, [endpoint] * GROUPS, range(GROUPS)))
        for part in parts:
            fleet = Path(scratch, f"{part}.yaml")
            fleet.write_text(f"output: s3://fleet/{part}\nsettle: 0s\nevals: {{fleet: {{path: '{PATHS[part]}'}}}}\n")
            os.environ.update(client_environment(endpoint))
            whole_process(PROGRAM, "run", "evals", "--fleet", fleet)
            os.environ.update(client_environment(relay.endpoint))
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
                for who in ("a new process", "its next look"):
                    relay.calls.clear()
                    jobs, seconds, cpu = process.submit(idle_look, fleet).result()
                    kinds = Counter(
                        "objects fetched"
                        if call.key
                        else "of sources"
                        if call.query["prefix"][:3] == "in/"
                        else "of outputs"
                        for call in relay.calls
                    )
                    report(f"{part}, {jobs:,} runs, {who}: requests {dict(kinds)}, {seconds:.1f} s, {cpu:.1f} s of CPU")


if __name__ == "__main__":
    main()
