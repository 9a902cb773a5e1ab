"""Follows a page of the manual in a real shell, as its reader would.

A block that is introduced with "as `NAME`:" is saved under that name. In a `console` block, each line after `$ ` is
typed, and the lines below it are what it should print. A command must succeed, unless the next one is `echo $?`.
"""

import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import traintender
from tests import servers

# What the pages show in place of the test's own folder, port and installation.
FOLDER, PORT = "/home/you/fleet", "8765"
PACKAGE = "/home/you/venv/lib/python3.11/site-packages/traintender"

_BLOCK = re.compile(r"(?:\bas\s`(?P<file>[^`]+)`:\n\n)?^```(?P<language>\w+)\n(?P<text>.*?)^```", re.M | re.S)
_COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.M)
_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d(:[\d.]+Z?)?|\d{8}_\d{6}")
_VERSION = re.compile(r"(?<![\w.])([0-9a-f]{8})(?:[0-9a-f]{4}|[0-9a-f]{56})?\b")
_FRACTION = re.compile(r"(?<![\w.])\d\.\d{3,}\b")
_MASKS = {
    r"(?m)^\S+: .* free of .* \(at ": "<disk> (at ",
    r" *\b[\d.]+ kB": " <size>",  # a Trainer's state holds the times that it measured
    r"\(train\.log, line \d+\)|at train\.log:\d+": "<line>",  # progress bars are redrawn by the clock
}


def comparable(page):
    """A page without what varies between machines. Versions are numbered, so that two cannot be mixed up."""
    page = _TIME.sub("<time>", page)
    for pattern, mask in _MASKS.items():
        page = re.sub(pattern, mask, page)
    page = _FRACTION.sub("<fraction>", page)
    versions = _versions_in(page)
    return _VERSION.sub(lambda found: f"<version {versions.index(found[1])}>", page)


def fractions(page):
    """The losses and other long fractions that `comparable` leaves out, since each CPU rounds them in its own way."""
    return [float(number) for number in _FRACTION.findall(page)]


def followed(page, folder):
    """Do what a page says in a folder. Returns the page with what the commands really printed."""
    with _shell(folder) as shell:
        return _Reader(page, folder, shell).follow()


class _Reader:
    def __init__(self, page, folder, shell):
        self.page, self.folder, self.shell = page, folder, shell
        self.port = str(*servers.free_ports(1))
        self.versions = {}  # the real version for each one that the page has shown so far

    def follow(self):
        return _BLOCK.sub(self._follow_block, self.page)

    def _follow_block(self, block):
        if block["file"]:
            (self.folder / block["file"]).write_text(self._as_typed(block["text"]))
        if block["language"] != "console":
            return block[0]
        return f"```console\n{_COMMAND.sub(self._follow_command, block['text'])}```"

    def _follow_command(self, shown):
        command = _VERSION.sub(lambda found: self.versions.get(found[1], found[0]), shown[1])
        printed, status = self._run(self._as_typed(command))
        assert status == 0 or shown.string.startswith("$ echo $?\n", shown.end()), f"$ {command}\n{printed}"
        if command.endswith("&"):
            servers.until(self._is_listening, 60, command)
        printed = printed.replace(str(self.folder), FOLDER).replace(f":{self.port}", f":{PORT}")
        printed = printed.replace(str(Path(traintender.__file__).parent), PACKAGE)
        self.versions.update(zip(_versions_in(shown[2]), _versions_in(printed), strict=False))
        return f"$ {command}\n" + "".join(f"{line.rstrip()}\n" for line in printed.splitlines())

    def _as_typed(self, text):
        return text.replace(PORT, self.port).replace(FOLDER, str(self.folder))

    def _run(self, command):
        """What a command printed on both streams, and its exit status, which the next command sees too."""
        ending = r"""status=$?; printf '\0%s\n' $status; (exit $status)"""
        print(f"{{ {command}\n}} < /dev/null; {ending}", file=self.shell.stdin, flush=True)
        printed = ""
        for line in self.shell.stdout:
            text, is_last, status = line.partition("\0")
            printed += text
            if is_last:
                return printed, int(status)
        raise AssertionError(f"the shell ended at: {command}\n{printed}")

    def _is_listening(self):
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", int(self.port))) == 0


def _versions_in(text):
    return list(dict.fromkeys(_VERSION.findall(text)))


@contextmanager
def _shell(folder):
    """A shell in which `python` and `traintender` are those of the tests, and programs in `bin/` come first."""
    path = os.pathsep.join([str(folder / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {name: value for name, value in os.environ.items() if name not in ("FORCE_COLOR", "TTY_COMPATIBLE")}
    environment |= {"PATH": path, "LOGNAME": "you", "COLUMNS": "120", "PYTHONUTF8": "1", "no_proxy": "127.0.0.1"}
    environment |= {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1"}
    streams = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    with subprocess.Popen(["bash"], cwd=folder, env=environment, start_new_session=True, **streams) as shell:
        try:
            yield shell
        finally:
            with suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
