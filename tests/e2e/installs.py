"""New environments outside the checkout, with traintender installed as a user would."""

import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import distribution, distributions
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
UV = Path(sys.executable).with_name("uv")
CUDA = re.compile(r"nvidia-|cuda-|triton$")


def build_wheel(folder):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder], cwd=ROOT, check=True)
    return next(folder.glob("*.whl"))


def install(folder, requirement, *, with_torch=False):
    """Make an environment that holds the requirement, and return its `traintender` command.

    The index's torch needs several GB of CUDA libraries. So uv resolves without torch and installs only a list that
    has been checked, and `with_torch` copies the build that runs the tests.
    """
    _uv("venv", "--python", sys.executable, folder)
    python = ["--python", folder / "bin/python"]
    resolve(folder, [requirement, *(_torch_dependencies() if with_torch else [])], "-c", ROOT / "requirements.txt")
    _uv("pip", "install", *python, "--no-deps", "-r", folder / "pins.txt")
    if with_torch:
        _copy_torch(_site_packages(folder))
    else:
        _uv("pip", "check", *python)  # leaving torch out must not hide that something needs it
    return folder / "bin/traintender"


def resolve(folder, requirements, *options):
    """Write `pins.txt` for the requirements, without torch, and return its lines by the names of their packages.

    Pins that the file already has stay if they can, as installed packages do under pip.
    """
    wanted, excluded, pins = folder / "wanted.txt", folder / "excluded.txt", folder / "pins.txt"
    wanted.write_text("\n".join(requirements))
    excluded.write_text("torch")
    _uv("pip", "compile", "--python", sys.executable, wanted, *options, "--excludes", excluded, "-o", pins)
    lines = {found[1]: found[0] for found in re.finditer(r"^([\w.-]+).*", pins.read_text(), re.MULTILINE)}
    assert [name for name in lines if name == "torch" or CUDA.match(name)] == []
    return lines


def packages(folder):
    return {canonicalize_name(one.name) for one in distributions(path=[str(_site_packages(folder))])}


def _uv(*words):
    subprocess.run([UV, "--quiet", "--system-certs", *words], cwd=ROOT, check=True)


def _site_packages(folder):
    (site,) = folder.glob("lib/*/site-packages")
    return site


def _torch_dependencies():
    needs = map(Requirement, distribution("torch").requires)
    applying = [need for need in needs if need.marker is None or need.marker.evaluate({"extra": ""})]
    return [str(need) for need in applying if not CUDA.match(canonicalize_name(need.name))]


def _copy_torch(site):
    """Copies, since whatever wrote to a link, symbolic or hard, would change the environment that runs the tests."""
    torch = distribution("torch")
    for name in {file.parts[0] for file in torch.files} - {os.pardir}:
        shutil.copytree(torch.locate_file(name), site / name)
