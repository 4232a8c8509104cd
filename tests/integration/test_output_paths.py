import subprocess
import sys
from contextlib import chdir, closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.storage.database import Store, lock_directory
from sinknode.storage.recovery_log import RecoveryLog


@pytest.fixture(autouse=True)
def input_files(tmp_path):
    """Work in a directory with each kind of input, and with the state directory of a running agent."""
    with chdir(tmp_path):
        Path("trace.csv").write_text("time,node,t\n2026-03-14T00:00:00Z,a,1\n2026-03-14T00:01:00Z,a,2\n")
        Path("locations.csv").write_text("node,x,y\na,0,0\n")
        Path("password").write_text("secret")
        Path("config.toml").write_text(
            'locations = "locations.csv"\n[broker]\nusername = "agent"\npassword_file = "password"'
        )
        Path("models").mkdir()
        for name in ("manifest.json", "classifier.onnx"):
            Path("models", name).write_text("model")
        state = Path("state")
        with lock_directory(state), closing(Store(state)) as store, closing(RecoveryLog(state)):
            store.migrate()
            yield


def assert_output_refused(command, path):
    content = Path(path).read_bytes()
    result = CliRunner().invoke(main, [*command.split(), str(path)])
    assert (result.exit_code, f"would overwrite {path}," in result.stderr) == (1, True), result.output
    assert Path(path).read_bytes() == content


@pytest.mark.parametrize(
    "command",
    [
        "dump --state-dir state --out",
        "incidents --state-dir state --out",
        "process trace.csv --clean",
        "process trace.csv --events",
        "process trace.csv --report",
        "classify predict trace.csv --out",
    ],
)
def test_output_refuses_each_state_file(command):
    state_paths = sorted(Path("state").iterdir())
    assert len(state_paths) == 5
    Path("link").symlink_to("state/lock")
    for path in (*state_paths, "link"):
        assert_output_refused(command, path)


@pytest.mark.parametrize(
    ("command", "path"),
    [
        ("dump --state-dir state --config config.toml --out", "locations.csv"),
        ("incidents --state-dir state --config config.toml --out", "password"),
        ("process trace.csv --config config.toml --clean", "password"),
        ("replay trace.csv --columns invalid --config config.toml --truth", "password"),
        ("evaluate trace.csv --locations locations.csv --plot", "locations.csv"),
        ("evaluate trace.csv --models models --plot", "models/manifest.json"),
        ("classify predict trace.csv --models models --out", "models/classifier.onnx"),
    ],
)
def test_output_refuses_indirect_input(command, path):
    assert_output_refused(command, path)


def test_output_refuses_file_on_standard_input():
    arguments = [sys.executable, "-m", "sinknode", "process", "-", "--clean", "trace.csv"]
    with Path("trace.csv").open("rb") as stdin:
        result = subprocess.run(arguments, stdin=stdin, capture_output=True, text=True, check=False)
    assert (result.returncode, "would overwrite trace.csv" in result.stderr) == (1, True)


@pytest.mark.parametrize("path", ["state/readings.csv", "recovery.log"])
def test_output_replaces_unrelated_file(path):
    Path(path).write_text("previous")
    result = CliRunner().invoke(main, ["dump", "--state-dir", "state", "--out", path])
    assert (result.exit_code, Path(path).read_text()) == (0, "time,node,quantity,value,source\n")


def run_with_appended_stdout(command, path):
    with Path(path).open("ab") as stdout:
        arguments = [sys.executable, "-m", "sinknode", *command.split()]
        return subprocess.run(arguments, stdout=stdout, stderr=subprocess.PIPE, text=True, check=False)


def test_dev_stdout_appends_to_redirected_file_without_the_summary():
    Path("all.csv").write_text("previous\n")
    result = run_with_appended_stdout("process trace.csv --clean /dev/stdout", "all.csv")
    first_cells = [line.split(",")[0] for line in Path("all.csv").read_text().splitlines()]
    assert first_cells == ["previous", "time", "2026-03-14T00:00:00Z", "2026-03-14T00:01:00Z"]
    assert "values:" in result.stderr


def test_output_refuses_dev_stdout_that_is_redirected_to_an_input():
    result = run_with_appended_stdout("process trace.csv --clean /dev/stdout", "trace.csv")
    assert (result.returncode, "which is also an input" in result.stderr) == (1, True)
