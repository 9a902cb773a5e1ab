"""Fills in the user's command and runs it: with no shell, a bare environment and a timeout."""

import os
import re
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path
from typing import IO

from traintender.core.errors import BadInputError
from traintender.core.names import is_shell_safe
from traintender.core.storage.scratch import scratch_file
from traintender.domain.launch_settings import LaunchSettings, filled_in, is_airflows, placeholders_in
from traintender.formats.secrets import MASK, masked

# What a program needs to be found and to find its cluster. None of them holds a secret.
_USUAL_VARIABLES = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "LANG", "LC_*", "TZ", "TMPDIR"),
    *("LD_LIBRARY_PATH", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "OMP_NUM_THREADS", "CUDA_VISIBLE_DEVICES"),
    *("SLURM_CONF", "KUBECONFIG", "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT", "RAY_ADDRESS"),
)
_SHORTEST_SECRET = 6
_READ_BYTES, _KEPT_CHARACTERS, _LONGEST_LINE = 32_768, 2000, 500
_GRACE_SECONDS = 5


@dataclass(frozen=True)
class Ending:
    """How a command ended."""

    exit_status: int | None  # None: it could not be started, or was stopped for its timeout
    problem: str | None  # None: it succeeded
    output: str = ""


def arguments_of(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """Fill in a command's placeholders. Raises BadInputError where a value could change its meaning."""
    arguments = []
    for template in command:
        for name in placeholders_in(template):
            if name not in values:
                raise BadInputError(f"the command has {{{name}}}, which the checkpoint's name does not give")
            if len(template.split()) > 1 and not is_shell_safe(values[name]):
                raise BadInputError(
                    f"`{values[name]}` is not safe inside an argument of several words, which may be a script; "
                    f"give {{{name}}} an argument of its own"
                )
        argument = filled_in(template, values)
        # To many programs, `@file` stands for the options in that file.
        if argument.startswith(("-", "@")) and template.startswith("{"):
            raise BadInputError(f"`{argument}` would be read as an option; rename it, or write `--name={template}`")
        arguments.append(argument)
    return arguments


def shown(command: Sequence[str], values: Mapping[str, str]) -> list[str]:
    """The arguments as people see them. Secrets come from the fleet file, so paths and names are never masked."""
    return [filled_in(template, values) for template in _masked_templates(command)]


def run_command(arguments: Sequence[str], settings: LaunchSettings, folder: Path) -> Ending:
    """Run a command in a folder to its end. Ctrl-C stops the command too, but it outlives a process that is killed."""
    environment = _environment(settings.pass_env)
    # A pipe would make this wait for a job that the command leaves running, and kill that job when it next prints.
    with scratch_file() as output:
        try:
            process = subprocess.Popen(
                arguments,
                cwd=folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=subprocess.STDOUT,
                start_new_session=True,
            )
        except OSError as error:
            return Ending(None, f"`{arguments[0]}` could not be started: {error.strerror}")
        status: int | None = None
        try:
            with suppress(subprocess.TimeoutExpired):
                status = process.wait(settings.timeout.total_seconds())
        finally:
            if process.returncode is None:
                _stop(process)
        return Ending(status, _problem(status, settings), _end_of(output, _secrets(settings, environment)))


def _environment(passed: Sequence[str]) -> dict[str, str]:
    return {
        name: value
        for name, value in os.environ.items()
        if not is_airflows(name) and any(fnmatchcase(name, glob) for glob in (*_USUAL_VARIABLES, *passed))
    }


def _stop(process: subprocess.Popen[bytes]) -> None:
    """End a command with all that it started."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, number)
        with suppress(subprocess.TimeoutExpired):
            process.wait(_GRACE_SECONDS)


def _problem(status: int | None, settings: LaunchSettings) -> str | None:
    if status is None:
        seconds = settings.timeout.total_seconds()
        return f"the command was stopped after its `timeout` of {seconds:g} s, and may have submitted its job"
    if status < 0:
        return f"the command was ended by signal {-status}"
    return f"the command exited with status {status}" if status else None


def _masked_templates(command: Sequence[str]) -> list[str]:
    templates = [command[0]]
    for before, template in pairwise(command):
        is_secret_option = before.startswith("--") and _masked(f"{before} x") == f"{before} {MASK}"
        templates.append(MASK if is_secret_option else _masked(template))
    return templates


def _masked(text: str) -> str:
    return masked(text, len(text) + _LONGEST_LINE)


def _secrets(settings: LaunchSettings, environment: Mapping[str, str]) -> list[str]:
    """Values that the command was given, and that would not look like secrets where it prints them alone."""
    secrets = [value for name, value in environment.items() if not any(fnmatchcase(name, x) for x in _USUAL_VARIABLES)]
    for template, as_shown in zip(settings.command, _masked_templates(settings.command), strict=True):
        if template != as_shown:
            secrets.append(
                template.removeprefix(as_shown.partition(MASK)[0]).removesuffix(as_shown.rpartition(MASK)[2])
            )
    return sorted((one for one in secrets if len(one) >= _SHORTEST_SECRET), key=len, reverse=True)


def _end_of(output: IO[bytes], secrets: Sequence[str]) -> str:
    """The last lines of a command's output, masked before they are cut so that no secret is cut in two."""
    start = max(os.fstat(output.fileno()).st_size - _READ_BYTES, 0)
    text = os.pread(output.fileno(), _READ_BYTES, start).decode(errors="replace")
    if start:
        text = re.sub(r"\A\S*", "", text)
    for secret in secrets:
        text = text.replace(secret, MASK)
    return _masked(text).replace("\r\n", "\n").replace("\r", "\n").strip()[-_KEPT_CHARACTERS:]
