"""The systemd units and install.sh."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

SYSTEMD = Path(__file__).parents[3] / "systemd"
UNITS = [SYSTEMD / "sinknode.service", SYSTEMD / "sinknode@.service"]


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
@pytest.mark.parametrize("unit", UNITS, ids=lambda path: path.name)
def test_unit_is_valid_with_exposure_at_most_2(unit):
    verified = subprocess.run(["systemd-analyze", "verify", unit], capture_output=True, text=True, check=True)
    assert "sinknode" not in verified.stderr
    subprocess.run(["systemd-analyze", "security", "--offline=true", "--threshold=20", unit], check=True)


def test_units_differ_only_by_site():
    plain, template = (unit.read_text().splitlines() for unit in UNITS)
    differing = [line.partition("=")[0] for line, other in zip(plain, template, strict=True) if line != other]
    assert differing == ["Description", "ExecStart", "StateDirectory"]


def write_stub_wheel(directory, version):
    """Write a stub of sinknode without dependencies, so that the test needs no package index."""
    path, info = directory / f"sinknode-{version}-py3-none-any.whl", f"sinknode-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr("stub.py", f"def main(): print({version})")
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: sinknode\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/entry_points.txt", "[console_scripts]\nsinknode = stub:main\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path


def test_install_upgrade_and_remove_keep_config(tmp_path):
    root = tmp_path / "root"
    root.mkdir()
    config = root / "etc/sinknode/sinknode.toml"

    def run_installer(*arguments):
        env = os.environ | {"PYTHON": sys.executable, "PIP_NO_INDEX": "1"}
        return subprocess.run([SYSTEMD / "install.sh", "--root", root, *arguments], env=env).returncode

    def get_installed_version():
        assert len(list(root.glob("opt/sinknode/*"))) == 1
        return int(subprocess.check_output(root / "usr/local/bin/sinknode"))

    assert run_installer("--package", write_stub_wheel(tmp_path, 1)) == 0
    assert (root / "etc/systemd/system/sinknode.service").read_text() == UNITS[0].read_text()
    config.write_text("# edited")
    assert run_installer("--package", tmp_path / "absent.whl") != 0
    assert get_installed_version() == 1
    assert run_installer("--package", write_stub_wheel(tmp_path, 2)) == 0
    assert get_installed_version() == 2
    assert run_installer("remove") == run_installer("remove") == 0
    assert [path for path in root.rglob("*") if not path.is_dir()] == [config]
    assert config.read_text() == "# edited"
