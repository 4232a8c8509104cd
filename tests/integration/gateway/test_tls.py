"""TLS, client certificates and passwords."""

import json
import shutil
import subprocess
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from support.polling import find_free_port

NEW_KEY = "-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256"


def run_openssl(arguments, directory):
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")
    subprocess.run(["openssl", *arguments.split()], cwd=directory, check=True)


@pytest.fixture
def tls_broker(start_mosquitto, tmp_path):
    """A broker that requires TLS, a client certificate and a password."""
    for name in ("broker", "client"):
        subject = f"-subj /CN={name} -addext subjectAltName=IP:127.0.0.1"
        run_openssl(f"req -x509 {NEW_KEY} {subject} -keyout {name}.key -out {name}.crt", tmp_path)
    subprocess.run(["mosquitto_passwd", "-b", "-c", tmp_path / "users", "agent", "hunter2"], check=True)
    (tmp_path / "password").write_text("hunter2\n")
    port = find_free_port()
    start_mosquitto(
        f"listener {port} 127.0.0.1",
        "allow_anonymous false",
        f"password_file {tmp_path}/users",
        f"certfile {tmp_path}/broker.crt",
        f"keyfile {tmp_path}/broker.key",
        f"cafile {tmp_path}/client.crt",
        "require_certificate true",
    )

    def build_config(**changes):
        files = {"ca_file": "broker.crt", "cert_file": "client.crt", "key_file": "client.key"} | changes
        lines = [f"{key} = {json.dumps(str(tmp_path / name))}" for key, name in files.items() if name]
        return "\n".join(["[broker]", f'url = "mqtts://127.0.0.1:{port}"', 'username = "agent"', *lines])

    return SimpleNamespace(url=f"mqtts://127.0.0.1:{port}", build_config=build_config)


@pytest.mark.parametrize("origin", ["file", "environment", "credential"])
def test_agent_logs_in_over_tls(tls_broker, start_agent, tmp_path, origin):
    config = tls_broker.build_config(password_file="password" if origin == "file" else None)
    env = {
        "environment": {"SINKNODE_PASSWORD": "hunter2"},
        "credential": {"CREDENTIALS_DIRECTORY": str(tmp_path)},
    }
    agent = start_agent(tls_broker, config=config, env=env.get(origin))
    assert agent.stop() == 0
    assert "subscribed to sensors/" in agent.read_log()
    assert not any(b"hunter2" in file.read_bytes() for file in agent.state_dir.iterdir())
    assert "hunter2" not in agent.read_log()


@pytest.mark.parametrize(
    ("changes", "host", "password", "exit_code", "expected_output"),
    [
        ({}, "127.0.0.1", "hunter2", 0, "accepts the login and sensors/"),
        ({}, "127.0.0.1", "hunter3", 1, "refused the login"),
        ({}, "localhost", "hunter2", 1, "Hostname mismatch"),
        ({"ca_file": None}, "127.0.0.1", "hunter2", 1, "certificate verify failed"),
        ({"cert_file": None, "key_file": None}, "127.0.0.1", "hunter2", 1, "certificate"),
        ({"key_file": "absent"}, "127.0.0.1", "hunter2", 1, "cannot load broker.cert_file"),
    ],
)
def test_check_reports_the_login_or_tls_result(
    tls_broker, tmp_path, changes, host, password, exit_code, expected_output
):
    config = tmp_path / "config.toml"
    config.write_text(tls_broker.build_config(**changes).replace("127.0.0.1", host))
    result = CliRunner(env={"SINKNODE_PASSWORD": password}).invoke(main, ["check", "--config", str(config)])
    assert result.exit_code == exit_code
    assert expected_output in result.output
    assert "hunter" not in result.output


@pytest.mark.parametrize(
    ("ca_name", "host", "expected_output"),
    [
        ("ca", "localhost", "accepts messages"),
        ("ca", "127.0.0.1", "IP address mismatch"),
        ("other", "localhost", "certificate verify failed"),
    ],
)
def test_ca_without_key_usage_is_accepted_and_still_verified(
    start_mosquitto, tmp_path, ca_name, host, expected_output
):
    """The certificates are made as the manual page mosquitto-tls says: no key usage, no alternative name."""
    for name in ("ca", "other"):
        run_openssl(
            f"req -new -x509 -extensions v3_ca {NEW_KEY} -subj /CN={name} -keyout {name}.key -out {name}.crt",
            tmp_path,
        )
    run_openssl(f"req -new {NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr", tmp_path)
    run_openssl("x509 -req -in server.csr -CA ca.crt -CAkey ca.key -CAcreateserial -out server.crt", tmp_path)
    port = find_free_port()
    start_mosquitto(
        f"listener {port} 127.0.0.1", f"certfile {tmp_path}/server.crt", f"keyfile {tmp_path}/server.key"
    )
    config = tmp_path / "config.toml"
    config.write_text(f'[broker]\nurl = "mqtts://{host}:{port}"\nca_file = "{ca_name}.crt"')
    assert expected_output in CliRunner().invoke(main, ["check", "--config", str(config)]).output
