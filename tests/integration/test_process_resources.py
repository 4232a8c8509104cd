"""What `sinknode process` and the gateway's commands load and allocate, in processes of their own."""

import gzip
import os
import resource
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc and RLIMIT_DATA")


def test_numpy_starts_no_threads():
    script = "import os, sinknode.cli, numpy; print(len(os.listdir('/proc/self/task')))"
    environment = {name: value for name, value in os.environ.items() if not name.endswith("NUM_THREADS")}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment) == b"1\n"


def test_commands_and_stream_cleaner_import_no_frame_library():
    script = (
        "import sys, sinknode.cli.run, sinknode.cli.process; from sinknode import StreamCleaner;"
        "StreamCleaner();"
        "print(sorted({'narwhals', 'pandas', 'polars', 'pyarrow', 'openpyxl'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]) == b"[]\n"


@pytest.mark.parametrize("header", [b"", b"time,node,v\n"])
def test_gzip_of_comma_filled_lines_is_rejected_within_resource_limits(tmp_path, header):
    def limit_resources():
        resource.setrlimit(resource.RLIMIT_DATA, (300 << 20, 300 << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))

    path = tmp_path / "commas.csv.gz"
    path.write_bytes(gzip.compress(header) + gzip.compress((b"1" + b"," * 999_000 + b"\n") * 10) * 20)
    command = [sys.executable, "-m", "sinknode", "process", path]
    result = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_resources, check=False)
    assert (result.returncode, "which is the limit" in result.stderr) == (1, True), result.stderr
