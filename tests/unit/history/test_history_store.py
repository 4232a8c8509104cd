import math
import sqlite3

import pytest

from sinknode.history import incident_table, store, value_table
from sinknode.history.incident_table import IncidentFilter, iter_incidents, reconcile_open_incidents
from support.outputs import START, make_good, make_message, make_slot
from support.status_site import StatusSite

DAY_SECONDS = 86400


@pytest.fixture
def open_site(tmp_path, cleanup):
    def open_site(**limits):
        site = StatusSite(tmp_path, **limits)
        cleanup.callback(site.close)
        return site

    return open_site


def read_values(site, node, start=-math.inf, end=math.inf):
    tables = site.history.iter_node_points(node, start, end)
    return [value for table in tables for value in table.points["value"].tolist()]


def read_incident_ids(site, **conditions):
    return [incident.id for incident in iter_incidents(site.store.db, IncidentFilter(**conditions))]


def test_values_are_read_from_chunks_and_buffer_by_node_and_range(open_site, monkeypatch):
    monkeypatch.setattr(value_table, "TARGET_CHUNK_POINT_COUNT", 25)
    site, nodes = open_site(), ["", "10", "9", "Z", "a", "a b", "é", "\U0001f321", "\uffee"]
    for index in range(35):
        cells = {node: make_good(index + number / 10) for number, node in enumerate(nodes)}
        site.commit(make_slot(index, cells), flush=index % 10 == 9)
    assert site.store.query_value("SELECT count(*) FROM value_chunks") == 9
    for number, node in enumerate(nodes):
        values = read_values(site, node, START + 8 * 30, START + 32 * 30)
        assert values == [index + number / 10 for index in range(8, 33)]
    assert read_values(site, "b") == []


def test_full_buffer_is_flushed_and_journal_replay_restores_the_rest(open_site, monkeypatch):
    monkeypatch.setattr(store, "MAX_BUFFERED_POINT_COUNT", 310)
    site, slots = open_site(), [make_slot(index, {"a": make_good(index)}) for index in range(50)]
    for slot in slots:
        site.commit(slot)
    restarted = open_site()
    assert read_values(restarted, "a") == list(range(44))
    for slot in slots:
        restarted.history.restore_slots([slot])
    assert read_values(restarted, "a") == [*range(44), *range(40, 50)]
    assert restarted.get_json("/api/node?name=a&from=0")["curves"][0]["value"] == list(range(50))


def test_failed_commit_loses_and_repeats_nothing(open_site):
    site, outputs = open_site(), [make_slot(1, {"a": make_good(1)}), make_message("fault", "open", ["a"])]
    site.commit(make_slot(0, {"a": make_good(0)}))
    site.store.db.execute("BEGIN")
    site.history.save_outputs(site.store.db, outputs, 0, flush=True)
    site.store.db.rollback()
    site.commit(*outputs, flush=True)
    assert (read_values(open_site(), "a"), read_incident_ids(site)) == ([0, 1], ["one"])


def test_values_expire_by_uptime_not_by_timestamp(open_site):
    site = open_site(retention_seconds=2 * DAY_SECONDS)
    for day, index in enumerate([0, 2880, 40_000_000, -30_000_000]):
        site.commit(make_slot(index, {"a": make_good(day)}), flush=True, uptime=day * DAY_SECONDS)
    assert read_values(site, "a") == [1, 2, 3]


def test_oldest_values_are_deleted_beyond_max_bytes(open_site):
    site = open_site(max_bytes=1000)
    for index in range(20):
        site.commit(make_slot(index, {"a": make_good(index)}), flush=True)
    values = read_values(site, "a")
    assert 2 < len(values) < 10
    assert values == list(range(20 - len(values), 20))
    assert 800 < site.history.value_bytes <= 1000


def test_corrupt_chunk_is_skipped_and_logged(open_site, caplog):
    site = open_site()
    for index in range(3):
        site.commit(make_slot(index, {"a": make_good(index)}), flush=True)
    site.store.db.execute("UPDATE value_chunks SET data = x'00' WHERE id = 2")
    assert read_values(open_site(), "a") == [0, 2]
    assert caplog.text.count("value chunk 2 is corrupt") == 1


@pytest.mark.parametrize("record", ["'{'", "'{}'", "CAST(x'7b22ff223a317d' AS TEXT)"])
def test_corrupt_incident_is_skipped_and_can_be_overwritten(open_site, record, caplog):
    site = open_site()
    site.commit(*(make_message("fault", "open", ["a"], id=name) for name in (record, "intact")))
    site.store.db.execute(f"UPDATE incidents SET record = {record} WHERE id != 'intact'")
    assert read_incident_ids(site) == read_incident_ids(site, node="a") == ["intact"]
    assert caplog.text.count("is corrupt and is left out") == 1
    site.commit(make_message("fault", "closed", ["a"], id=record))
    assert set(read_incident_ids(site)) == {record, "intact"}


def test_closed_incident_has_closing_text_and_all_its_nodes(open_site):
    site = open_site()
    site.commit(make_message("silent", "open", ["a", "b", "c"], text="no readings from a, b, c"))
    site.commit(make_message("silent", "update", ["c"], at=5, text="still no readings from c"))
    site.commit(make_message("silent", "closed", ["c"], at=9, text="a, b, c report again"))
    [incident] = iter_incidents(open_site().store.db, IncidentFilter(node="a"))
    assert (incident.text, incident.nodes) == ("a, b, c report again", ["a", "b", "c"])
    assert (incident.start, incident.end) == (START, START + 270)


def test_incident_filter_matches_overlap_kind_severity_and_exact_node(open_site):
    site = open_site()
    site.commit(
        make_message("event", "closed", ["a"], id="early", start=0, at=10, severity="info"),
        make_message("fault", "closed", ['x"a'], id="late", start=20, at=30),
        make_message("limit", "open", ["aa", "b"], id="open", start=5, at=6, severity="critical"),
    )
    assert read_incident_ids(site) == ["early", "open", "late"]
    assert read_incident_ids(site, start=START + 11 * 30, end=START + 19 * 30) == ["open"]
    assert read_incident_ids(site, severities=["warning", "critical"]) == ["open", "late"]
    assert read_incident_ids(site, kind="fault") == read_incident_ids(site, node='x"a') == ["late"]
    assert read_incident_ids(site, node="a") == ["early"]


def test_limit_applies_per_severity_and_keeps_open_incidents(open_site):
    site = open_site()
    site.commit(make_message("event", "closed", ["a"], id="alert"))
    site.commit(make_message("event", "open", ["a"], id="open", severity="info"))
    site.commit(
        *(
            make_message("event", "closed", ["b"], id=str(n), start=n, at=n, severity="info")
            for n in range(1, 50)
        )
    )
    incidents = site.history.read_incidents(IncidentFilter(), 3)
    assert [incident.id for incident in incidents] == ["open", "49", "48", "alert"]


def test_closed_incidents_expire_after_a_year_and_info_is_deleted_first_when_full(open_site, monkeypatch):
    monkeypatch.setattr(incident_table, "MAX_CLOSED_INCIDENT_COUNT", 2)
    site = open_site()
    site.commit(
        make_message("silent", "open", ["a"], id="open"), make_message("event", "closed", ["a"], id="old")
    )
    site.commit(make_message("event", "closed", ["a"], id="alert", start=1, at=2), uptime=300 * DAY_SECONDS)
    infos = [
        make_message("event", "closed", ["a"], id=f"i{n}", start=n, at=n, severity="info") for n in (3, 4)
    ]
    site.commit(flush=True, uptime=365 * DAY_SECONDS)
    assert set(read_incident_ids(site)) == {"open", "old", "alert"}
    site.commit(flush=True, uptime=367 * DAY_SECONDS)
    site.commit(*infos, flush=True, uptime=367 * DAY_SECONDS)
    assert read_incident_ids(site) == ["open", "alert", "i4"]


def test_reconcile_closes_incidents_that_the_engine_lacks_and_adds_its_own(open_site):
    site = open_site()
    site.commit(make_message("fault", "open", ["a"], id="orphan", at=7))
    reconcile_open_incidents(site.store.db, [make_message("silent", "update", ["b"], id="migrated")], 0)
    ends = {incident.id: incident.end for incident in iter_incidents(site.store.db, IncidentFilter())}
    assert ends == {"orphan": START + 210, "migrated": None}


def test_reader_cannot_create_a_database(tmp_path):
    with pytest.raises(sqlite3.OperationalError):
        store.History(tmp_path / "a?b#c.db", DAY_SECONDS, 1e6).read_start_time()
    assert list(tmp_path.iterdir()) == []
