"""A state directory written by any release opens with nothing lost."""

import json
from contextlib import closing

import pytest

from sinknode.storage.database import Store
from sinknode.storage.journal import BacklogDrained, Journal, ReadingsReceived
from sinknode.times import format_iso_time
from support import stored_site as site
from support.stored_state import (
    STORE_DIRECTORY,
    drain_outbox,
    extract_store,
    hash_messages,
    open_durable_engine,
)


@pytest.fixture(scope="module", params=sorted(path.stem for path in STORE_DIRECTORY.glob("*.json")))
def fixture_name(request):
    return request.param


@pytest.fixture
def expected(fixture_name):
    return json.loads((STORE_DIRECTORY / f"{fixture_name}.json").read_text())


@pytest.fixture(scope="module")
def upgraded_directory(tmp_path_factory, fixture_name):
    """The stored state, after this release has opened and saved it once."""
    directory = tmp_path_factory.mktemp(fixture_name)
    extract_store(fixture_name, directory)
    with (
        closing(Store(directory)) as store,
        closing(open_durable_engine(store, site.CONFIG)) as durable_engine,
    ):
        durable_engine.commit(0, with_snapshot=True)
    return directory


@pytest.fixture
def store(tmp_path, upgraded_directory):
    directory = upgraded_directory.copy(tmp_path / "state")
    with closing(Store(directory)) as store:
        yield store
    assert not list(directory.glob("damaged-*"))


@pytest.fixture
def durable_engine(store):
    with closing(open_durable_engine(store, site.CONFIG)) as durable_engine:
        yield durable_engine


def run_slots(durable_engine, slot_count, first_slot=site.STORED_SLOT_COUNT):
    """Apply the readings of `slot_count` slots, and return the new payloads by topic."""
    drain_outbox(durable_engine.outbox)
    for slot in range(first_slot, first_slot + slot_count):
        durable_engine.apply_entry(ReadingsReceived(site.generate_slot_readings(slot)))
    durable_engine.commit(0)
    payloads = {}
    for topic, payload in drain_outbox(durable_engine.outbox):
        payloads.setdefault(topic.removeprefix("sinknode/default/"), []).append(json.loads(payload))
    return payloads


def get_slot_time(slot):
    return format_iso_time(site.START + slot * site.PERIOD)


def test_queued_outputs_are_unchanged(durable_engine, expected):
    messages = drain_outbox(durable_engine.outbox)
    assert len(messages) == expected["queued_output_count"]
    assert hash_messages(messages) == expected["queued_output_sha256"]


@pytest.mark.usefixtures("durable_engine")
def test_raw_history_and_subscriptions_are_unchanged(store):
    stored = [
        reading for slot in range(site.STORED_SLOT_COUNT) for reading in site.generate_slot_readings(slot)
    ]
    history = [
        reading for entry in Journal(store).iter_entries() for reading in getattr(entry, "readings", ())
    ]
    assert history == [*stored, site.UNDATED_READING, site.EARLY_READING]
    assert store.read_subscriptions() == {"sensors/#", "obsolete/#"}


def test_open_incidents_keep_their_ids_until_they_close(durable_engine, expected):
    incidents = [
        {"id": message.id, "kind": message.kind, "nodes": message.nodes}
        for message in durable_engine.state.engine.get_open_incidents()
    ]
    assert {incident["kind"] for incident in incidents} == {"event", "fault", "silent"}
    assert len(incidents) == len(expected["open_incidents"])
    assert all(incident in incidents for incident in expected["open_incidents"])
    open_ids = {incident["id"] for incident in incidents}
    for first_slot in range(site.STORED_SLOT_COUNT, site.STORED_SLOT_COUNT + 300, 20):
        messages = run_slots(durable_engine, 20, first_slot).get("events", [])
        open_ids -= {message["id"] for message in messages if message["state"] == "closed"}
        if not open_ids:
            break
    assert not open_ids


def test_pending_results_become_final(durable_engine):
    [payload] = [
        payload
        for payload in run_slots(durable_engine, 2)[f"clean/{site.SPIKE_NODE}"]
        if payload["time"] == get_slot_time(site.SPIKE_SLOT)
    ]
    assert (payload["quality"], payload["raw"]) == ({"temperature": "replaced"}, {"temperature": 999.0})


def test_pending_node_is_admitted_with_its_stored_reading(durable_engine):
    first = run_slots(durable_engine, 10)[f"clean/{site.PENDING_NODE}"][0]
    last_stored_slot = site.STORED_SLOT_COUNT - 1
    assert (first["time"], first["raw"]) == (get_slot_time(last_stored_slot), {"level": last_stored_slot})


def test_mute_stays_and_other_nodes_need_no_second_warm_up(durable_engine):
    payloads = run_slots(durable_engine, 20)
    for node, quality in ((site.MUTED_NODE, "unchecked"), ("n6", "good"), ("n7", "good")):
        assert {payload["quality"]["temperature"] for payload in payloads[f"clean/{node}"]} == {quality}


def test_queued_command_is_executed(durable_engine):
    durable_engine.execute_pending_commands()
    assert run_slots(durable_engine, 20)["clean/n6"][-1]["quality"] == {"temperature": "unchecked"}


def test_redeliveries_are_still_recognized(durable_engine):
    assert site.UNDATED_DELIVERY_ID in durable_engine.state.delivery_ids
    durable_engine.apply_entry(ReadingsReceived(site.generate_slot_readings(site.STORED_SLOT_COUNT - 1)[:1]))
    run_slots(durable_engine, 2)
    assert durable_engine.state.engine.drops["duplicate"] == 1


def test_held_readings_are_output(durable_engine):
    durable_engine.apply_entry(BacklogDrained(site.UNDATED_READING.time))
    payloads = run_slots(durable_engine, 10)
    assert 87.0 in [payload["raw"].get("battery") for payload in payloads["clean/n4"]]
    assert [payload["raw"] for payload in payloads["late/n5"]] == [site.EARLY_READING.values]
