"""The services of docker-compose.yaml as plain processes, with its commands, settings, order and health checks.

What a container would give is stood in for: each service name and port becomes a free port on loopback, each mount a
folder, and each replica has a home and a temporary folder of its own.
"""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from functools import partial
from graphlib import TopologicalSorter
from pathlib import Path
from urllib.request import Request, urlopen

import boto3

from tests.production import compose
from tests.relay import relaying
from tests.servers import free_ports, require, until
from traintender_airflow.launcher.process import Process

PROGRAMS = ("docker-compose", "postgres", "redis-server", "weed")
_PORTS = ("5432", "6379", "8080", "8974", "8333", "18333", "9333", "19333", "9340", "19340", "8888", "18888")
_NOBODY = "65534"


class Stack:
    def __init__(self, folder, ports, settings):
        self.folder = folder
        self.fleet_folder = folder / "fleet"
        self.ports = ports
        self.processes = {}  # by replica, such as `worker-2`
        self._token = None
        compose.copy_project(folder)
        self.secrets = compose.make_env(folder)
        with (folder / ".env").open("a") as file:
            file.writelines(f"{name}={value}\n" for name, value in settings.items())

    def up(self, **fleet_env):
        (self.folder / "fleet.env").write_text("".join(f"{name}='{value}'\n" for name, value in fleet_env.items()))
        self.services = compose.services(self.folder)
        self.start(*self.services)

    def start(self, *names):
        """Start what is not running of these services, each after those that it depends on."""
        needs = {name: self.services[name].get("depends_on", {}) for name in names}
        order = TopologicalSorter(needs)
        order.prepare()
        while wave := order.get_ready():
            for name in wave:
                stopped = [replica for replica in self.replicas(name) if replica not in self.processes]
                for needed, how in needs.get(name, {}).items() if stopped else ():
                    if how["condition"] == "service_healthy":
                        self.wait_until_healthy(needed)
                    else:
                        self._wait_for_success(needed)
                for replica in stopped:
                    self._spawn(name, replica)
            order.done(*wave)

    def kill(self, *names):
        """End services or single replicas without warning."""
        for replica in [one for one in self.processes if one in names or one.rpartition("-")[0] in names]:
            self.processes.pop(replica).kill()

    def replicas(self, name):
        return [f"{name}-{n + 1}" for n in range(self.services[name].get("deploy", {}).get("replicas", 1))]

    def is_healthy(self, replica):
        name = replica.rpartition("-")[0]
        _, check = self.services[name]["healthcheck"]["test"]
        environment = self._environment(name, replica)
        done = subprocess.run(self._local(name, check), shell=True, env=environment, capture_output=True, check=False)
        return done.returncode == 0

    def wait_until_healthy(self, name):
        for replica in self.replicas(name):
            self.wait(lambda replica=replica: self.is_healthy(replica), f"{replica} to be healthy")

    def wait(self, condition, what):
        def check():
            for replica, process in self.processes.items():
                status = process.poll()
                assert status is None or (replica, status) == ("init-1", 0), f"{replica} has ended"
            return condition()

        try:
            return until(check, 300, what)
        except AssertionError as error:
            for replica, process in self.processes.items():
                error.add_note(f"--- the end of {replica}'s log\n{process.last_lines()}")
            raise

    def execute(self, name, *command):
        """Run a command with a service's settings, as `docker compose exec` does."""
        command = [self._local(name, word) for word in command]
        subprocess.run(command, env=self._environment(name, f"{name}-1"), cwd=self.folder, check=True)

    def setting(self, name, variable):
        return self._environment(name, f"{name}-1")[variable]

    def s3_client(self):
        session = boto3.Session(self.secrets["S3_ACCESS_KEY"], self.secrets["S3_SECRET_KEY"], region_name="us-east-1")
        return session.client("s3", endpoint_url=f"http://127.0.0.1:{self.ports['8333']}")

    def log_in(self):
        self._token = None
        login = {"username": "admin", "password": self.secrets["ADMIN_PASSWORD"]}
        self._token = self.call("/auth/token", login)["access_token"]

    def call(self, path, body=None):
        return json.loads(self.fetch(path, body))

    def fetch(self, path, body=None):
        headers = {"Content-Type": "application/json", "Accept": "application/json"}
        headers |= {"Authorization": f"Bearer {self._token}"} if self._token else {}
        request = Request(self.address + path, json.dumps(body).encode() if body else None, headers)
        with urlopen(request, timeout=120) as response:
            return response.read().decode()

    @property
    def address(self):
        return f"http://127.0.0.1:{self.ports['8080']}"

    def volume(self, name):
        return self.folder / "volumes" / name

    def _wait_for_success(self, name):
        self.wait(lambda: self.processes[f"{name}-1"].poll() == 0, f"{name} to end")

    def _spawn(self, name, replica):
        command = [self._local(name, word) for word in self.services[name]["command"]]
        environment = self._environment(name, replica)
        if name == "postgres":
            command = self._as_postgres_image(command, environment)
        elif name == "s3":
            command.insert(0, "weed")  # the image's entry point
        elif command[:3] == ["airflow", "celery", "worker"]:
            # A log server cannot be told to listen on loopback alone.
            command += ["--celery-hostname", replica, "--skip-serve-logs"]
        self.volume("outputs").mkdir(parents=True, exist_ok=True)
        in_work_dir = ["env", "-C", str(self.volume("outputs") if "build" in self.services[name] else self.folder)]
        self.processes[replica] = Process(in_work_dir + command, environment, self.folder / f"{replica}.log")

    def _as_postgres_image(self, command, environment):
        """Do what the image's entry point does: create the database if the volume is empty, and give up root."""
        data, user = self.volume("postgres"), environment["POSTGRES_USER"]
        unprivileged = []
        if os.geteuid() == 0:
            unprivileged = ["setpriv", "--reuid", _NOBODY, "--regid", _NOBODY, "--clear-groups"]
            os.chown(data, int(_NOBODY), -1)
        if not (data / "PG_VERSION").exists():
            (password := self.folder / "postgres-password").write_text(environment["POSTGRES_PASSWORD"])
            run = partial(subprocess.run, env=environment, cwd=data, check=True, capture_output=True, text=True)
            login = ["--username", user, "--auth", "scram-sha-256", "--pwfile", password]
            run([*unprivileged, "initdb", data, "--no-sync", "--encoding", "UTF8", *login])
            create = f"CREATE DATABASE {environment['POSTGRES_DB']}\n"
            run([*unprivileged, "postgres", "--single", "-D", data, "postgres"], input=create)
        return [*unprivileged, *command, "-D", str(data), "-c", "unix_socket_directories="]

    def _environment(self, name, replica):
        home = self.folder / "homes" / replica
        (home / "tmp").mkdir(parents=True, exist_ok=True)
        return {
            "PATH": os.pathsep.join((str(Path(sys.executable).parent), os.environ["PATH"])),
            "HOME": str(home),
            "TMPDIR": str(home / "tmp"),
            "HOSTNAME": replica,
            "AWS_EC2_METADATA_DISABLED": "true",
            **{key: self._local(name, value) for key, value in self.services[name]["environment"].items()},
        }

    def _local(self, name, text):
        """A command or setting, with this machine's addresses and folders in place of the container's."""
        text = re.sub(rf"\b({'|'.join(self.services)}):(?=\d)", "127.0.0.1:", text).replace("0.0.0.0", "127.0.0.1")
        text = re.sub(rf"(?<![\w-])({'|'.join(_PORTS)})(?![\w-])", lambda found: str(self.ports[found[1]]), text)
        folders = {"/opt/traintender": compose.CHECKOUT}
        for mount in self.services[name].get("volumes", ()):
            folders[mount["target"]] = (
                Path(mount["source"]) if mount["type"] == "bind" else self.volume(mount["source"])
            )
            folders[mount["target"]].mkdir(parents=True, exist_ok=True)
        return re.sub(rf"(?<![\w/])({'|'.join(folders)})\b", lambda found: str(folders[found[1]]), text)


@contextmanager
def prepared(**settings):
    """A stack that is ready for `up`, with `settings` added to its `.env`, and a relay in front of its S3."""
    for program in PROGRAMS:
        require(program)
    with ExitStack() as undo:
        # Not under pytest's folder, which PostgreSQL's user may not enter.
        folder = Path(tempfile.mkdtemp(prefix="stack-"))
        undo.callback(shutil.rmtree, folder)
        folder.chmod(0o711)
        stack = Stack(folder, dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True)), settings)
        stack.relay = undo.enter_context(relaying(f"http://127.0.0.1:{stack.ports['8333']}"))
        undo.callback(lambda: stack.kill(*stack.processes))
        yield stack
