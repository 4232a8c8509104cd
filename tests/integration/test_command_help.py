"""The command line of an installation without extras."""

import subprocess
import sys

EXTRA_MODULES = (
    "amqtt apprise matplotlib onnx onnxscript pandas polars pooch psutil scipy skl2onnx sklearn tensorly "
    "torch tzlocal"
)
# A None in sys.modules makes the import raise ModuleNotFoundError.
PRELUDE = f"""
import sys
sys.modules.update(dict.fromkeys({EXTRA_MODULES!r}.split()))
import click
from click.testing import CliRunner
from sinknode.cli import main
"""
PRINT_EVERY_HELP = """
def print_help(command, arguments):
    result = CliRunner().invoke(main, [*arguments, "--help"])
    print(*arguments, "OK" if result.output.startswith("Usage:") and not result.exit_code else result)
    if isinstance(command, click.Group):
        for name in command.list_commands(None):
            print_help(command.get_command(None, name), [*arguments, name])

print_help(main, [])
"""


def run_without_extras(code):
    return subprocess.run([sys.executable, "-c", PRELUDE + code], capture_output=True, text=True)


def test_help_of_every_command_works_without_extras():
    result = run_without_extras(PRINT_EVERY_HELP)
    assert result.returncode == 0, result.stderr
    lines = result.stdout.splitlines()
    assert {"demo OK", "train OK", "node mute OK"} <= set(lines)
    assert [line for line in lines if not line.endswith("OK")] == []


def test_command_without_its_extra_names_the_extra():
    result = run_without_extras("main(['demo'])")
    assert result.returncode == 1
    assert 'pip install ".[demo]"' in result.stderr
    assert "Traceback" not in result.stderr
