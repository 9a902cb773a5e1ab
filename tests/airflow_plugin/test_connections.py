"""Where the client of an Airflow connection leads. No request is sent."""

import json

import pytest

from traintender_airflow.fleet import current_fleet


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "extra", "endpoint"),
    [
        ("amazon", {}, "https://s3.eu-west-1.amazonaws.com"),
        ("tuned", {"config_kwargs": {"read_timeout": 5}}, "https://s3.eu-west-1.amazonaws.com"),
        ("own", {"endpoint_url": "http://127.0.0.1:2"}, "http://127.0.0.1:2"),
    ],
)
def test_a_connection_overrides_the_endpoint_of_the_environment(shop, monkeypatch, name, extra, endpoint):
    connection = {"conn_type": "aws", "login": "a", "password": "b", "extra": {"region_name": "eu-west-1", **extra}}
    monkeypatch.setenv(f"AIRFLOW_CONN_{name.upper()}", json.dumps(connection))
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:1")
    monkeypatch.setenv("TRAINTENDER_FLEET", str(shop.fleet_file))
    shop.configure(aws_conn_id=name)
    assert current_fleet().locations.connect().meta.endpoint_url == endpoint
