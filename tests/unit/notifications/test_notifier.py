import sys
from concurrent.futures import wait
from contextlib import closing

import msgspec
import pytest
from click.testing import CliRunner

from sinknode.cli import main
from sinknode.notifications.config import NotifyConfig
from sinknode.notifications.destination import BURST_SIZE, MAX_RETRY_SECONDS
from sinknode.notifications.notifier import Notifier
from sinknode.notifications.queue import MAX_QUEUE_LENGTH
from sinknode.notifications.transport import SEND_TIMEOUT_SECONDS
from sinknode.storage.database import Store
from sinknode.telemetry import Telemetry
from support.notify_servers import SECRET, NtfyServer, SmtpServer
from support.outputs import make_message
from support.polling import find_free_port, wait_until


def make_alert(node, state="open", severity="warning", extra_nodes=()):
    message = make_message("event", state, [node, *extra_nodes], id=node, text=f"{node} is 4 °C")
    return msgspec.structs.replace(message, severity=severity)


class NotifierHarness:
    """A notifier on a real store, with a simulated clock."""

    def __init__(self, store, *urls, **options):
        self.store, self.telemetry, self.now = store, Telemetry(), 1000.0
        self._notifier = Notifier(
            tuple(NotifyConfig(url=url, **options) for url in urls), "barn", "Europe/Oslo", self.telemetry
        )
        self._notifier.prune_queue(store.db)

    def commit(self, *messages):
        with self.store.begin_transaction():
            self._notifier.write_outputs(self.store.db, list(messages))

    def poll(self, seconds=0):
        self.now += seconds
        self._notifier.poll(self.store.db, self.now)

    def deliver_pending(self, seconds=0):
        """Advance the clock, then poll until no attempt is in progress."""
        self.poll(seconds)
        while attempts := [item._attempt for item in self._notifier._destinations if item._attempt]:
            assert not wait([attempt.future for attempt in attempts], 60).not_done
            self.poll()


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.migrate()
        yield store


@pytest.fixture
def ntfy(cleanup):
    return cleanup.enter_context(closing(NtfyServer()))


@pytest.fixture(params=[NtfyServer, SmtpServer])
def server(request, cleanup):
    return cleanup.enter_context(closing(request.param()))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, ["warning, a", "warning, 2 nodes", "critical, a", "closed, a"]),
        ({"min_severity": "critical"}, ["critical, a", "closed, a"]),
        ({"send_closed": False}, ["warning, a", "warning, 2 nodes", "critical, a"]),
    ],
)
def test_only_start_growth_escalation_and_end_of_an_alert_are_sent(store, ntfy, options, expected):
    for message in [
        make_alert("a", "open", "info"),
        make_alert("a", "update"),
        make_alert("a", "update"),
        make_alert("a", "update", extra_nodes=["b"]),
        make_alert("a", "update", "critical"),
        make_alert("a", "closed", "critical"),
        make_alert("c", "closed", "info"),
    ]:
        restarted = NotifierHarness(store, ntfy.url, **options)
        restarted.commit(message)
        restarted.deliver_pending()
    assert [title.removeprefix("sinknode barn: ") for title, _ in ntfy.received] == expected


def test_refused_alert_is_retried_with_backoff_and_survives_a_restart(store, server, caplog):
    harness, server.mode = NotifierHarness(store, server.url), "refuse"
    harness.commit(make_alert("a"))
    request_counts = []
    for _ in range(4):
        harness.deliver_pending(1.5)
        request_counts.append(server.request_count)
    assert request_counts == [1, 1, 2, 2]
    server.mode = "accept"
    for _ in range(2):
        NotifierHarness(store, server.url).deliver_pending()
    [(title, body)] = server.received
    assert (title, *body.splitlines()) == ("sinknode barn: warning, a", "a is 4 °C", "2004-03-23 01:00 CET")
    assert "will retry" in caplog.text


def test_hung_server_delays_no_other_destination_and_is_retried(store, server, cleanup):
    other = cleanup.enter_context(closing(NtfyServer()))
    harness, server.mode = NotifierHarness(store, server.url, other.url), "hang"
    harness.commit(make_alert("a"))
    harness.poll()
    wait_until(lambda: server.request_count and other.received)
    server.mode = "accept"
    harness.poll(SEND_TIMEOUT_SECONDS)
    harness.deliver_pending(MAX_RETRY_SECONDS)
    assert len(server.received) == 1


def test_burst_of_alerts_is_rate_limited_and_then_sent_as_a_digest(store, ntfy):
    harness = NotifierHarness(store, ntfy.url)
    for index in range(50):
        harness.commit(make_alert(f"n{index}", severity="critical" if index == 40 else "warning"))
        harness.deliver_pending(1)
    harness.commit(make_alert("n7", "closed"))
    assert len(ntfy.received) == BURST_SIZE
    harness.deliver_pending(300)
    [(title, body)] = ntfy.received[BURST_SIZE:]
    assert title == "sinknode barn: 45 alerts, 44 open"
    assert body.startswith("critical, ")
    assert "n40 is 4 °C" in body.splitlines()[0]
    assert "and 33 more" in body


def test_queue_is_bounded_and_drops_are_counted(store, ntfy):
    harness = NotifierHarness(store, ntfy.url)
    harness.commit(*(make_alert(f"n{index}") for index in range(MAX_QUEUE_LENGTH + 3)))
    assert harness.telemetry.drops == {"notify queue full": 3}
    assert NotifierHarness(store).telemetry.drops == {"notify destination removed": MAX_QUEUE_LENGTH}


def test_names_stay_text_in_mail(store, cleanup):
    smtp, name = cleanup.enter_context(closing(SmtpServer())), "<b>Küche</b>&amp;"
    harness = NotifierHarness(store, smtp.url)
    harness.commit(make_alert(name))
    harness.deliver_pending()
    [(subject, body)] = smtp.received
    assert subject.endswith(name)
    assert body.startswith(name)


def run_notify(tmp_path, config):
    (tmp_path / "sinknode.toml").write_text(config)
    return CliRunner().invoke(main, ["notify", "--config", tmp_path / "sinknode.toml"])


def test_command_reports_each_destination(tmp_path, ntfy):
    (tmp_path / "phone.url").write_text(f"{ntfy.url}\r\n", encoding="utf-8-sig")
    config = '[[notify]]\nname = "phone"\nurl_file = "phone.url"\n'
    assert run_notify(tmp_path, config).output == "notify phone (ntfy): sent\n"
    assert [title for title, _ in ntfy.received] == ["sinknode: test"]
    ntfy.mode = "refuse"
    result = run_notify(tmp_path, f'{config}[[notify]]\nurl = "json://127.0.0.1:{find_free_port()}/{SECRET}"')
    assert result.exit_code == 1
    assert "notify phone (ntfy): failed: HTTP status 503\nnotify 2 (JSON): failed: " in result.output
    assert SECRET not in result.output


def test_json_webhook_receives_title_and_message(tmp_path, ntfy):
    run_notify(tmp_path, f'site = "barn"\n[[notify]]\nurl = "json://127.0.0.1:{ntfy.port}/hook"')
    assert ntfy.received == [("sinknode: test", "Alerts of the site barn will arrive here.")]


def test_systemd_credential_replaces_url_file(tmp_path, ntfy, monkeypatch):
    (tmp_path / "phone.url").write_text(ntfy.url)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert run_notify(tmp_path, '[[notify]]\nurl_file = "absent/phone.url"').exit_code == 0


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("", "no [[notify]] table"),
        ("[[notify]]", "exactly one of `url` and `url_file`"),
        (f'[[notify]]\nurl = "nosuch://{SECRET}"', "notify 1: expected one Apprise URL"),
        (f'[[notify]]\nurl_file = "json://127.0.0.1/{SECRET}"', "cannot read url_file"),
        (f'[[notify]]\nurls = "{SECRET}"', "urls"),
        (f'[notify]\nurl = "{SECRET}"', "notify"),
        (f'[[notify]]\nname = "2"\nurl = "{SECRET}"\n[[notify]]\nurl = "b"', "'2' occurs twice"),
    ],
)
def test_config_error_names_the_cause_but_not_the_url(tmp_path, config, message):
    result = run_notify(tmp_path, config)
    assert result.exit_code == 1
    assert message in result.output
    assert SECRET not in result.output


def test_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "apprise", None)
    assert "'notify' extra" in run_notify(tmp_path, '[[notify]]\nurl = "json://127.0.0.1"').output
