"""Builds the Makefile's environments with uv, from the pins in requirements.txt and with the user's pip settings.

Usage: install.py product|everything|light FOLDER

It needs only the standard library, since it runs before anything is installed.
"""

import ast
import os
import re
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

PINS = Path("requirements.txt")
PRODUCT = ".[airflow,parquet,torch,transformers]"

# uv reads none of pip's settings. These are the variables that it takes them from.
_UV_VARIABLES = {
    "index-url": "UV_INDEX_URL",
    "extra-index-url": "UV_EXTRA_INDEX_URL",
    "find-links": "UV_FIND_LINKS",
    "trusted-host": "UV_INSECURE_HOST",
    "cert": "SSL_CERT_FILE",
    "client-cert": "SSL_CLIENT_CERT",
    "proxy": "ALL_PROXY",
}
# Half of all the installed source, of which a process imports little or nothing.
_SELDOM_IMPORTED = (
    r"/(tests?|testing|moto|mypy|sympy|networkx|fontTools|transformers/models|plotly/graph_objs"
    r"|torch/(_dynamo|_inductor|onnx))/"
)


def pip_settings(listing: str) -> dict[str, str]:
    """The settings that `pip install` would go by, from what `pip config list` prints."""
    sections: dict[str, dict[str, str]] = {"global": {}, "install": {}, ":env:": {}}  # each overrules those before
    for section, key, value in re.findall(r"^(\S+?)\.([\w-]+)=(.*)$", listing, re.M):
        sections.get(section, {})[key] = ast.literal_eval(value)
    return {key: value for settings in sections.values() for key, value in settings.items()}


def uv_environment(settings: dict[str, str], environment: dict[str, str]) -> dict[str, str]:
    """The environment for uv. What the user has set for uv itself stays as it is."""
    translated = {"UV_SYSTEM_CERTS": "1"}
    for key in _UV_VARIABLES.keys() & settings.keys():
        several = ("," if key == "find-links" else " ").join(settings[key].split())
        is_a_list = key in ("extra-index-url", "find-links", "trusted-host")
        translated[_UV_VARIABLES[key]] = several if is_a_list else settings[key]
    if "extra-index-url" in settings:  # as pip does, look for a pinned version in every index
        translated["UV_INDEX_STRATEGY"] = "unsafe-first-match"
    if timeout := settings.get("timeout") or settings.get("default-timeout"):
        translated["UV_HTTP_TIMEOUT"] = str(round(float(timeout)))
    own_cert = {"SSL_CERT_FILE": settings["cert"]} if "cert" in settings else {}  # for pip it beats that variable
    return translated | environment | own_cert


def main(kind: str, folder: Path) -> None:
    """Install the product, the product with every tool for development, or the product without extras."""
    python, pins = str(folder / "bin/python"), PINS.read_text().splitlines()
    uv_pin, torch_pin = (next(pin for pin in pins if pin.startswith(f"{name}==")) for name in ("uv", "torch"))
    _say(f"Making {folder}, and installing {uv_pin} into it")
    if not Path(python).exists():
        venv.create(folder, with_pip=True, symlinks=True)
    subprocess.run([python, "-m", "pip", "install", "--quiet", uv_pin], check=True)
    settings = pip_settings(subprocess.check_output([python, "-m", "pip", "config", "list"], text=True))
    environment = uv_environment(settings, dict(os.environ))
    no_index = ["--no-index"] if settings.get("no-index", "").lower() in ("1", "true", "yes", "on") else []

    def install(*arguments: str, is_a_try: bool = False) -> bool:
        command = [str(folder / "bin/uv"), "pip", "install", "--python", python, *no_index, *arguments]
        return not subprocess.run(command, env=environment, check=not is_a_try, capture_output=is_a_try).returncode

    if kind != "light":
        _say("Installing a CPU build of torch")
        # torch's default Linux wheel needs 3 GB of CUDA libraries. Take a CPU build that the user's settings lead
        # to, or else the one from PyTorch's own index.
        if sys.platform != "linux":
            install("--no-deps", torch_pin)
        elif not install("--no-deps", f"{torch_pin}+cpu", is_a_try=True):
            install("--no-deps", "--torch-backend", "cpu", torch_pin)
    _say("Installing traintender and what it needs")
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as chosen:
        # Without the extras, tokenizers 1.0 may come in: transformers needs an older one.
        left_out = ("torch==", "tokenizers==") if kind == "light" else ("torch==",)
        print(*(pin for pin in pins if not pin.startswith(left_out)), sep="\n", file=chosen, flush=True)
        if kind == "everything":
            install("--no-deps", "--requirements", chosen.name)
            install("--no-deps", "--no-build-isolation", "--editable", ".")
        else:
            wanted = [".", "tokenizers==1.0.0", "pytest", "hypothesis"] if kind == "light" else [PRODUCT]
            install("--constraints", chosen.name, "--build-constraints", chosen.name, "--editable", *wanted)
    if sys.dont_write_bytecode:
        _say("Compiling, since PYTHONDONTWRITEBYTECODE would have every process do so anew")
        compiling = [python, "-W", "ignore", "-m", "compileall", "-qq", "-j0", "-x", _SELDOM_IMPORTED]
        # Some packages hold templates and sources for other versions of Python, which fail and do not matter.
        subprocess.run([*compiling, "."], cwd=folder / "lib", check=False)


def _say(step: str) -> None:
    print(f"==> {step}", flush=True)


if __name__ == "__main__":
    try:
        main(sys.argv[1], Path(sys.argv[2]).absolute())
    except subprocess.CalledProcessError as error:
        sys.exit(f"The install failed with status {error.returncode}; the messages above say why.")
