"""The HTTP server, and `sinknode status` as its client."""

import http.client
import json
import socket
import threading

import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.errors import InputError
from sinknode.status import monitor, server
from sinknode.status.address import DEFAULT_LISTEN_ADDRESS, format_page_url, parse_listen_address
from support.outputs import (
    START,
    make_good,
    make_message,
    make_node_state,
    make_replaced,
    make_service_status,
    make_slot,
)
from support.polling import wait_until

OUTPUTS = [
    make_slot(0, {"a": make_replaced(20, 85), "b": make_good(21), "c": make_good(22)}),
    make_message("fault", "open", ["a"], id="fault", text="a: temperature is stuck"),
    make_message("limit", "open", ["a"], id="limit", text="a: above 30", severity="critical"),
]


def send_request(site, path, method="GET", **headers):
    connection = http.client.HTTPConnection(site.listen, timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def test_invalid_requests_get_error_statuses(serve_site):
    site = serve_site(*OUTPUTS)
    expected_statuses = {
        "/api/node?name=a": 200,
        "/api/node?name=z": 404,
        "/api/node": 404,
        "/static/page.css": 404,
        "/api/node?name=a&from=yesterday": 400,
        "/api/node?name=a&to=nan": 400,
        "/api/overview?limit=-1": 400,
    }
    assert {path: send_request(site, path)[0] for path in expected_statuses} == expected_statuses
    assert {send_request(site, "/api/overview", method)[0] for method in ("POST", "PUT", "DELETE")} == {501}


def test_unreadable_store_gives_503_and_metrics_still_work(serve_site):
    site = serve_site(*OUTPUTS)
    site.store.db.execute("DROP TABLE incidents")
    status, body = send_request(site, "/api/overview")
    assert (status, b"no such table" in body, send_request(site, "/metrics")[0]) == (503, True, 200)


def test_only_ip_addresses_and_configured_host_names_are_served(serve_site):
    site = serve_site(*OUTPUTS, hosts=["Gateway.example"])
    for host in ("localhost:9883", "127.0.0.1", "[::1]:80", "192.0.2.7:9883", "gateway.EXAMPLE:9883"):
        assert send_request(site, "/api/overview", Host=host)[0] == 200, host
    for host in ("other.example", "127.0.0.1.other.example", "localhost.other.example:9883", "", "[::1"):
        for path in ("/", "/api/overview", "/metrics"):
            status, body = send_request(site, path, Host=host)
            assert (status, b"barn" in body, b"hosts" in body) == (403, False, True), host


def test_default_address_is_loopback_and_invalid_or_used_address_is_named(serve_site):
    assert parse_listen_address(DEFAULT_LISTEN_ADDRESS)[0] == "127.0.0.1"
    assert format_page_url(*parse_listen_address("[::]:80")) == "http://[::1]:80/"
    for listen in ("9883", ":9883", "localhost", "localhost:http", "localhost:99999", "http://localhost:1"):
        with pytest.raises(InputError, match="expected HOST:PORT"):
            parse_listen_address(listen)
    site = serve_site()
    with pytest.raises(InputError, match=site.listen), server.serve_status_page(site.api, site.listen):
        pass


def test_commit_does_not_wait_for_a_response_in_progress(serve_site, monkeypatch):
    site, statuses = serve_site(*OUTPUTS), []
    has_started, has_committed = threading.Event(), threading.Event()

    def block_until_commit(*_):
        has_started.set()
        assert has_committed.wait(30)
        return {}

    monkeypatch.setattr(monitor, "_sum_by_node", block_until_commit)
    client = threading.Thread(target=lambda: statuses.append(send_request(site, "/api/overview")[0]))
    client.start()
    assert has_started.wait(60)
    site.commit(make_slot(1, {"b": make_good(22)}), flush=True)
    has_committed.set()
    client.join()
    assert statuses == [200]


def test_idle_connections_block_no_request_and_are_limited(serve_site, cleanup):
    site = serve_site(*OUTPUTS)

    def open_connection():
        return cleanup.enter_context(socket.create_connection(parse_listen_address(site.listen), timeout=60))

    def is_served():
        try:
            return send_request(site, "/")[0] == 200
        except ConnectionError:
            return False

    connections = [open_connection() for _ in range(server.MAX_CONNECTION_COUNT - 1)]
    assert is_served()
    wait_until(lambda: connections.append(open_connection()) or not is_served(), timeout=5)
    for connection in connections:
        connection.close()
    wait_until(is_served)


def test_status_command_prints_alerts_first_in_local_time(serve_site, monkeypatch, set_local_zone):
    set_local_zone("Asia/Tokyo")
    site = serve_site(*OUTPUTS)
    states = [make_node_state("c", muted_until=START + 60), make_node_state("d", is_pending=True)]
    site.monitor.set_node_states([*map(make_node_state, "ab"), *states])
    proxy = serve_site()
    proxy.service_status = make_service_status(connected=False)
    monkeypatch.setenv("http_proxy", proxy.url)
    result = CliRunner().invoke(main, ["status", "--listen", site.listen])
    assert result.exit_code == 0
    assert result.output.splitlines()[2:] == [
        "broker:    mqtt://hub:1883, connected",
        "messages:  7 in, 5 out, 2 waiting",
        "dropped:   3 (bad_json)",
        "last slot: ended 2004-03-23 09:00:30 JST",
        "nodes:     1 ok, 1 waiting, 1 muted, 1 fault",
        "muted:     c",
        "waiting:   d",
        "values:    2 good, 1 replaced",
        "open:      1 critical, 1 warning",
        "  critical limit  since 2004-03-23 09:00:00 JST  a: above 30",
        "  warning  fault  since 2004-03-23 09:00:00 JST  a: temperature is stuck",
    ]


def test_status_command_reads_config_and_fails_without_broker(serve_site, tmp_path):
    site = serve_site(*OUTPUTS)
    site.service_status = make_service_status(connected=False)
    (tmp_path / "config.toml").write_text(f'[page]\nlisten = "{site.listen}"')
    result = CliRunner().invoke(main, ["status", "--json", "--config", str(tmp_path / "config.toml")])
    assert result.exit_code == 1
    assert [node["health"] for node in json.loads(result.output)["nodes"]] == ["fault", "ok", "ok"]


def test_status_command_names_the_address_if_no_agent_answers():
    with socket.socket() as unused_socket:
        unused_socket.bind(("127.0.0.1", 0))
        listen = f"127.0.0.1:{unused_socket.getsockname()[1]}"
        result = CliRunner().invoke(main, ["status", "--listen", listen])
    assert result.exit_code == 1
    assert f"no agent answers at http://{listen}" in result.output
