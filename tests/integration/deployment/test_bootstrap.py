"""bootstrap/create-venv.sh, with stubs of the programs that it calls."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

BOOTSTRAP = Path(__file__).parents[3] / "bootstrap"

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the pinned interpreters are for Linux")


@pytest.mark.parametrize(
    ("stubs", "variables", "expected_error"),
    [
        ({"curl": 'while [ "$1" != --output ]; do shift; done; echo corrupt >"$2"'}, {}, "SHA-256"),
        ({}, {}, "cannot download"),
        ({"getconf": "echo 32"}, {}, "needs a 64-bit operating system"),
        ({"uname": "echo Darwin"}, {}, "install Python 3.14"),
        ({}, {"PYTHON": "python3.14"}, "PYTHON=python3.14 is not"),
    ],
    ids=["wrong checksum", "no network", "32-bit system", "other platform", "invalid PYTHON"],
)
def test_failed_bootstrap_names_cause_and_leaves_no_files(tmp_path, stubs, variables, expected_error):
    stub_directory, target = tmp_path / "bin", tmp_path / "venv"
    stub_directory.mkdir()
    for name, body in (
        {"python3.14": "exit 127", "micromamba": "exit 127", "curl": "exit 6", "bzip2": "exit 1"} | stubs
    ).items():
        (stub_directory / name).write_text(f"#!/bin/sh\n{body}\n")
        (stub_directory / name).chmod(0o755)
    environment = {"PATH": f"{stub_directory}:{os.environ['PATH']}"} | variables
    result = subprocess.run(
        [BOOTSTRAP / "create-venv.sh", target], env=environment, capture_output=True, text=True
    )
    assert result.returncode == 1
    assert expected_error in result.stderr
    assert list(target.iterdir()) == []


@pytest.mark.parametrize("architecture", ["x86_64", "aarch64"])
def test_lock_file_has_required_python_and_checksum_of_every_package(architecture):
    _, *specs = (BOOTSTRAP / f"python-{architecture}.lock").read_text().splitlines()
    version = (BOOTSTRAP.parent / ".python-version").read_text().strip()
    assert any(spec.startswith(f"python=={version}.") for spec in specs)
    assert [spec for spec in specs if not re.fullmatch(r"\S+==\S+=\S+\[sha256=[0-9a-f]{64}\]", spec)] == []
