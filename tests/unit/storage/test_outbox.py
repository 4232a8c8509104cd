import random
from contextlib import closing

import pytest

from sinknode.storage.database import Store
from sinknode.storage.outbox import RETRY_DELAY_SECONDS, Outbox
from sinknode.telemetry import Telemetry


@pytest.fixture
def store(tmp_path):
    with closing(Store(tmp_path)) as store:
        store.migrate()
        store.db.execute("PRAGMA synchronous = OFF")
        yield store


def deliver_messages(outbox, now=0.0, accepts=lambda topic: True):
    delivered = []
    while item := outbox.pop_message(now):
        batch, (topic, payload) = item
        outbox.record_response(batch, (topic, payload), is_accepted=accepts(topic), now=now)
        delivered += [payload] * accepts(topic)
    return delivered


def test_rejected_messages_do_not_block_others(store):
    outbox = Outbox(store, 1e6, Telemetry())
    for index in (b"1", b"2"):
        outbox.save([], [("denied", b"d" + index), ("allowed", b"a" + index)])
    assert deliver_messages(outbox, accepts="allowed".__eq__) == [b"a1", b"a2"]
    assert deliver_messages(outbox, now=1) == []
    outbox.save([], [])
    assert outbox.message_count == 2
    assert deliver_messages(outbox, now=RETRY_DELAY_SECONDS) == [b"d1", b"d2"]


def test_full_outbox_evicts_oldest_values_and_keeps_incidents(store):
    telemetry, random_bytes = Telemetry(), random.Random(0).randbytes(1000)
    outbox = Outbox(store, 5500, telemetry)
    outbox.save([("events", b"event")], [])
    for index in range(20):
        outbox.save([], [("clean", bytes([index]) + random_bytes)])
    assert [payload[0] for payload in deliver_messages(outbox)] == [ord("e"), 15, 16, 17, 18, 19]
    assert telemetry.drops == {"outbox full": 15}


@pytest.mark.parametrize("seed", range(20))
def test_no_message_is_lost_to_rejections_reconnects_or_crashes(store, seed):
    rng, outbox = random.Random(seed), Outbox(store, 1e9, Telemetry())
    saved, delivered, in_flight = [], set(), []
    for now in range(1000):
        match rng.choices(["save", "pop", "respond", "reconnect", "crash"], [3, 20, 20, 1, 0.3])[0]:
            case "save":
                messages = [("t", b"%d" % (len(saved) + n)) for n in range(rng.randrange(4))]
                outbox.save([], messages)
                saved += [payload for _, payload in messages]
            case "pop":
                in_flight += filter(None, [outbox.pop_message(now)])
            case "respond" if in_flight:
                batch, message = in_flight.pop(0)
                outbox.record_response(batch, message, is_accepted=(accepted := rng.random() < 0.7), now=now)
                delivered.update([message[1]] * accepted)
            case "reconnect":
                in_flight = []
                outbox.rewind()
            case "crash":
                in_flight, outbox = [], Outbox(store, 1e9, Telemetry())
    for batch, message in in_flight:
        outbox.record_response(batch, message, is_accepted=False, now=1000)
    delivered.update(deliver_messages(outbox, now=2000), deliver_messages(outbox, now=3000))
    assert delivered == set(saved)
    outbox.save([], [])
    assert outbox.message_count == store.query_value("SELECT count(*) FROM outbox") == 0


def test_corrupt_batch_is_counted_and_the_others_are_sent(store):
    telemetry = Telemetry()
    outbox = Outbox(store, 1e6, telemetry)
    for payload in (b"1", b"2", b"3"):
        outbox.save([], [("clean", payload)])
    store.db.execute("UPDATE outbox SET parcel = zeroblob(9) WHERE id = 2")
    assert deliver_messages(outbox) == [b"1", b"3"]
    outbox.save([], [])
    assert (outbox.message_count, telemetry.drops) == (0, {"damaged store": 1})
