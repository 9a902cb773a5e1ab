"""What can be told of docker-compose.yaml without running it."""

import re
import stat

import pytest

from tests.production import compose
from traintender.fleet import load_fleet

SECRETS = ["ADMIN_PASSWORD", "POSTGRES_PASSWORD", "REDIS_PASSWORD", "S3_ACCESS_KEY", "S3_SECRET_KEY"]
SECRETS += ["JWT_SECRET", "API_SECRET", "FERNET_KEY"]


@pytest.fixture
def project(tmp_path):
    compose.copy_project(tmp_path)
    return tmp_path


def test_make_env_writes_fresh_secrets_for_its_owner_alone_and_never_replaces_them(project, tmp_path_factory):
    first = compose.make_env(project)
    assert stat.S_IMODE((project / ".env").stat().st_mode) == 0o600
    assert len(first["JWT_SECRET"]) >= 64
    assert first["RUN_AS_UID"] != "0"
    assert compose.make_env(project) == first
    compose.copy_project(other := tmp_path_factory.mktemp("other"))
    second = compose.make_env(other)
    assert len({values[name] for values in (first, second) for name in SECRETS}) == 2 * len(SECRETS)
    assert load_fleet(project / "fleet/fleet.yaml").output.address == "s3://traintender/out"


def test_no_secret_has_a_default(project):
    values = compose.make_env(project)
    for secret in SECRETS:
        (project / ".env").write_text("".join(f"{name}={value}\n" for name, value in values.items() if name != secret))
        answer = compose.config(project)
        assert answer.returncode != 0
        assert re.search(f"{secret}.*make .env", answer.stderr)


def test_ports_are_on_loopback_and_services_are_watched(project):
    compose.make_env(project)
    services = compose.services(project)
    published = {name: [port["host_ip"] for port in one["ports"]] for name, one in services.items() if "ports" in one}
    assert published == {"api-server": ["127.0.0.1"], "s3": ["127.0.0.1"]}
    assert [name for name, one in services.items() if not ("healthcheck" in one and "restart" in one)] == ["init"]
    assert all(services[name]["volumes"][0]["type"] == "volume" for name in ("postgres", "redis", "s3"))


def test_workers_can_write_to_nothing_shared_but_the_output_and_their_logs(project):
    compose.make_env(project)
    services = compose.services(project)
    for name in ("worker", "publisher"):
        mounts = {mount["target"]: mount.get("read_only", False) for mount in services[name]["volumes"]}
        assert mounts == {"/fleet": True, "/inputs": True, "/outputs": False, "/logs": False}


def test_fleet_env_points_the_fleet_at_another_s3_and_leaves_task_logs_where_they_are(project):
    compose.make_env(project)
    (project / "fleet.env").write_text("AWS_ENDPOINT_URL=\nAWS_ACCESS_KEY_ID=mine\n")
    services = compose.services(project)
    for name in ("worker", "publisher", "triggerer", "api-server"):
        settings = services[name]["environment"]
        assert (settings["AWS_ENDPOINT_URL"], settings["AWS_ACCESS_KEY_ID"]) == ("", "mine")
        assert "http://s3:8333" in settings["AIRFLOW_CONN_TASK_LOGS"]
    for name in ("init", "trimmer"):
        assert services[name]["environment"]["AWS_ENDPOINT_URL"] == "http://s3:8333"


def test_inputs_follow_the_hosts_mounts_and_may_belong_to_another_group(project):
    own = compose.make_env(project)["RUN_AS_GID"]
    worker = compose.services(project)["worker"]
    (inputs,) = (mount for mount in worker["volumes"] if mount["target"] == "/inputs")
    assert (inputs["bind"]["propagation"], worker["group_add"]) == ("rslave", [own])
    with (project / ".env").open("a") as file:
        file.write("INPUTS_GID=4242\n")
    services = compose.services(project)
    assert [services[name]["group_add"] for name in ("worker", "publisher", "triggerer")] == [["4242"]] * 3
