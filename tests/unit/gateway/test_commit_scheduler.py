from sinknode.gateway.commit_scheduler import (
    IDLE_TIMEOUT_SECONDS,
    LATE_COMMIT_INTERVAL_SECONDS,
    MAX_COMMIT_DELAY_SECONDS,
    CommitScheduler,
)
from sinknode.mqtt.connection import MAX_BATCH_BYTES
from sinknode.records import LateReading, Reading

LATE = [LateReading(Reading(0.0, "a", {"t": 1.0}))]


def count_commits(arrivals, outputs):
    scheduler, commit_count = CommitScheduler(), 0
    for now in arrivals:
        if (deadline := scheduler.get_deadline(is_v5=True, is_catching_up=False)) <= now:
            scheduler.record_commit(max(deadline, now - 1))
            commit_count += 1
        scheduler.record_messages(1, 50, now)
        scheduler.record_outputs(outputs)
    return commit_count


def test_low_rate_messages_are_committed_in_groups():
    arrivals = [0.9 * index for index in range(1000)]
    assert (
        900 / MAX_COMMIT_DELAY_SECONDS * 0.8 < count_commits(arrivals, []) <= 900 / MAX_COMMIT_DELAY_SECONDS
    )
    assert count_commits(arrivals, LATE) <= 900 / LATE_COMMIT_INTERVAL_SECONDS + 1


def test_commit_is_due_early_when_broker_may_be_throttled():
    scheduler = CommitScheduler()
    scheduler.record_messages(20, 1000, 100.0)
    assert scheduler.get_deadline(is_v5=False, is_catching_up=False) <= 100
    assert scheduler.get_deadline(is_v5=True, is_catching_up=False) == 100 + IDLE_TIMEOUT_SECONDS
    scheduler.record_commit(101.0)
    scheduler.record_messages(1, 50, 101.001)
    assert scheduler.get_deadline(is_v5=True, is_catching_up=False) == 101.001 + IDLE_TIMEOUT_SECONDS


def test_commit_is_due_once_a_batch_of_bytes_is_pending_even_at_qos_0():
    scheduler = CommitScheduler()
    scheduler.record_messages(0, MAX_BATCH_BYTES - 1, 100.0)
    assert scheduler.get_deadline(is_v5=True, is_catching_up=False) > 100
    scheduler.record_messages(0, 1, 100.0)
    assert scheduler.get_deadline(is_v5=True, is_catching_up=False) <= 100
