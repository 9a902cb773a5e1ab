"""`make install` with cold caches, beside the first release's, and the smaller install that `make demo` begins with."""

import os
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.scale import report
from tests.upgrade.versions import RELEASES, unpack


def seconds_to_make(commit: str, target: str) -> float:
    """The wall time of a target in a new checkout, with no cache for pip or uv and with Python's defaults."""
    with tempfile.TemporaryDirectory() as tree, tempfile.TemporaryDirectory() as cache:
        unpack(commit, Path(tree))
        environment = os.environ | {"PIP_CACHE_DIR": f"{cache}/pip", "UV_CACHE_DIR": f"{cache}/uv"}
        environment.pop("PYTHONDONTWRITEBYTECODE", None)
        started = time.perf_counter()
        subprocess.run(["make", target], cwd=tree, env=environment, check=True, capture_output=True)
        return time.perf_counter() - started


def main() -> None:
    release, today = seconds_to_make(RELEASES[0], "install"), seconds_to_make("HEAD", "install")
    report(f"make install: {today:.0f} s against the release's {release:.0f} s, {release / today:.1f} times faster")
    report(f"The install for make demo: {seconds_to_make('HEAD', '.venv/.product'):.0f} s")


if __name__ == "__main__":
    main()
