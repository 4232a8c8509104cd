import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.storage.database import DATABASE_NAME, Store

pytestmark = pytest.mark.parametrize("command", [["dump"], ["incidents", "--format", "csv"]], ids=" ".join)


@pytest.fixture
def state_directory(tmp_path):
    """The directory of a store that is open, as that of a running agent is."""
    with closing(Store(tmp_path)) as store:
        store.migrate()
        yield tmp_path


@pytest.mark.parametrize("name", [DATABASE_NAME, f"{DATABASE_NAME}-wal", "config.toml"])
def test_export_does_not_overwrite_store_or_config(state_directory, command, name):
    config_path, output_path = state_directory / "config.toml", state_directory / name
    config_path.write_text('site = "barn"')
    content = output_path.read_bytes()
    options = ["--state-dir", state_directory, "--config", config_path, "--out", output_path]
    result = CliRunner().invoke(main, [*command, *options])
    assert (result.exit_code, "--out would overwrite" in result.stderr) == (1, True)
    assert output_path.read_bytes() == content


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_export_to_full_standard_output_gives_no_traceback(state_directory, command):
    arguments = [sys.executable, "-m", "sinknode", *command, "--state-dir", state_directory]
    with Path("/dev/full").open("wb") as stdout:
        result = subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)
    assert result.stderr.startswith("Error: cannot write standard output")
    assert "Traceback" not in result.stderr
    assert result.returncode != 0
