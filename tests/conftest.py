import os
import tempfile
import uuid
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests import servers
from tests.relay import relaying
from tests.workshop import Workshop

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
pytest.register_assert_rewrite("tests.faults.fleet", "tests.old_history")

_AIRFLOW_HOME = tempfile.TemporaryDirectory(prefix="airflow-home-")
_CACHES = tempfile.TemporaryDirectory(prefix="traintender-caches-")

# Where tools would write outside a test's folder. HOME and XDG_CONFIG_HOME stay as they are: they lead to the
# developer's package index, certificates and git settings.
_CACHE_VARIABLES = (
    "XDG_CACHE_HOME",
    "UV_CACHE_DIR",
    "HF_HOME",
    "HF_HUB_CACHE",
    "HF_XET_CACHE",
    "HF_MODULES_CACHE",
    "MPLCONFIGDIR",
    "TORCH_HOME",
    "TORCHINDUCTOR_CACHE_DIR",
    "CHROME_CONFIG_HOME",
)


def pytest_configure(config):
    """No test may reach the developer's own AWS account, Airflow or caches."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "AIRFLOW", "TRAINTENDER_FLEET"))]:
        del os.environ[name]
    os.environ.update(servers.client_environment(), AIRFLOW_HOME=_AIRFLOW_HOME.name)
    if not hasattr(config, "workerinput"):  # xdist's workers inherit these, and so fill each cache only once
        os.environ.update({name: os.path.join(_CACHES.name, name.lower()) for name in _CACHE_VARIABLES})


def pytest_collection_modifyitems(items):
    """The files that start an Airflow come first, so that no worker is left with one when the other is done."""
    long_files = {item.path for item in items if item.get_closest_marker("e2e")}
    items.sort(key=lambda item: item.path not in long_files)


def pytest_unconfigure():
    _AIRFLOW_HOME.cleanup()
    _CACHES.cleanup()


@pytest.fixture(scope="session")
def s3_endpoint(tmp_path_factory):
    with servers.s3_server(tmp_path_factory.mktemp("s3")) as endpoint:
        yield endpoint


@pytest.fixture
def s3(s3_endpoint, monkeypatch):
    """The address of an empty prefix, on the server that boto3's usual chain now leads to."""
    monkeypatch.setenv("AWS_ENDPOINT_URL", s3_endpoint)
    return f"s3://fleet/{uuid.uuid4().hex}"


@pytest.fixture
def relay(s3, s3_endpoint, monkeypatch):
    with relaying(s3_endpoint) as relay:
        monkeypatch.setenv("AWS_ENDPOINT_URL", relay.endpoint)
        yield relay


@pytest.fixture
def shop(tmp_path):
    return Workshop(tmp_path)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data in ../shared")
    return folder


@pytest.fixture(scope="session")
def gpt2():
    from huggingface_hub import hf_hub_download

    try:
        return hf_hub_download("openai-community/gpt2", "tokenizer.json")
    except OSError:
        pytest.skip("needs the GPT-2 tokenizer from Hugging Face")
