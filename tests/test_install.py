"""The user's pip settings reach uv."""

import os
import subprocess
import sys

import pytest

from deploy.install import pip_settings, uv_environment


@pytest.mark.slow
def test_uv_gets_what_pip_would_go_by(tmp_path):
    (tmp_path / "pip.conf").write_text(
        "[global]\nindex-url = http://127.0.0.1:1/general\ncert = /certs/our own.pem\n"
        "extra-index-url =\n    http://127.0.0.1:1/a\n    http://127.0.0.1:1/b\nfind-links = /unused\n"
        "[install]\nindex-url = http://127.0.0.1:1/simple\n[download]\nindex-url = http://127.0.0.1:1/other\n"
    )
    theirs = {name: value for name, value in os.environ.items() if not name.startswith("PIP_")}
    theirs |= {"PIP_CONFIG_FILE": str(tmp_path / "pip.conf"), "PIP_FIND_LINKS": "/wheels /more", "PIP_TIMEOUT": "90"}
    listing = subprocess.check_output([sys.executable, "-m", "pip", "config", "list"], env=theirs, text=True)
    assert (
        uv_environment(pip_settings(listing), {"SSL_CERT_FILE": "/system.pem"}).items()
        >= {
            "UV_INDEX_URL": "http://127.0.0.1:1/simple",
            "UV_EXTRA_INDEX_URL": "http://127.0.0.1:1/a http://127.0.0.1:1/b",
            "UV_FIND_LINKS": "/wheels,/more",
            "SSL_CERT_FILE": "/certs/our own.pem",
            "UV_HTTP_TIMEOUT": "90",
        }.items()
    )


def test_uvs_own_settings_win():
    environment = uv_environment({"index-url": "http://127.0.0.1:1/pip"}, {"UV_INDEX_URL": "http://127.0.0.1:1/uv"})
    assert environment["UV_INDEX_URL"] == "http://127.0.0.1:1/uv"
