"""An environment of its own, with nothing but what pip installs for Tenon."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest


def pytest_addoption(parser):
    parser.addoption("--install", required=True, help="a wheel's path, or a git URL")
    parser.addoption("--python", default=sys.executable, help="what to install it for")


@dataclass
class Installation:
    root: Path

    @property
    def site(self):
        return next(self.root.glob("lib/python*/site-packages"))

    def run(self, command, *arguments, input=None, status=0):
        """Runs a command of the environment there, with no variables to help it."""
        result = subprocess.run(
            [self.root / "bin" / command, *arguments],
            input=input,
            cwd=self.root,
            env={"TENON_CACHE_DIR": "off"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert result.returncode == status, result.stdout
        return result.stdout


@pytest.fixture(scope="session")
def installed(pytestconfig, tmp_path_factory):
    root = tmp_path_factory.mktemp("a clean environment")
    python = pytestconfig.getoption("--python")
    subprocess.run([python, "-m", "venv", "--without-pip", root], check=True)
    pip = [sys.executable, "-m", "pip", "--python", root / "bin/python"]
    source = pytestconfig.getoption("--install")
    subprocess.run([*pip, "install", "--quiet", "--no-compile", source], check=True)
    return Installation(root)
