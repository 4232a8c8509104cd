from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sinknode.records import Reading
from sinknode_sim.replay.channel import RETRY_SECONDS, ChannelConfig, LossyChannel, Outage, plan_outages

PROBABILITIES = st.floats(0, 1)


def make_readings(slot_count):
    return [Reading(30.0 * slot, node, {"t": slot}) for slot in range(slot_count) for node in "abcd"]


def get_key(reading):
    return reading.time, reading.node


def test_default_channel_delivers_every_reading_without_delay():
    packets = list(LossyChannel(ChannelConfig(), 1).transmit_readings(make_readings(9)))
    assert packets == [(reading.time, reading) for reading in make_readings(9)]


def test_impairments_match_probabilities_and_depend_on_seed():
    config = ChannelConfig(loss_probability=0.2, delay_probability=0.1, duplicate_probability=0.05)
    channels = [LossyChannel(config, seed) for seed in (1, 1, 2)]
    first, repeated, other = (list(channel.transmit_readings(make_readings(5000))) for channel in channels)
    assert first == repeated != other
    expected = {"lost": 4000, "late": 1600, "duplicate": 800}
    assert channels[0].impairment_counts == pytest.approx(expected, rel=0.1)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(PROBABILITIES, PROBABILITIES, PROBABILITIES, st.integers(0, 99))
def test_packets_are_ordered_and_every_impairment_is_reported(loss, late, duplicates, seed):
    reported = {"lost": set(), "late": set(), "duplicate": set()}
    config = ChannelConfig(loss, late, 100.0, duplicates, [Outage("b", 300, 600)])
    channel = LossyChannel(
        config, seed, lambda impairment, reading: reported[impairment].add(get_key(reading))
    )
    packets = list(channel.transmit_readings(make_readings(30)))
    arrival_times = [packet.arrival_time for packet in packets]
    assert arrival_times == sorted(arrival_times)
    copy_counts = Counter(get_key(packet.reading) for packet in packets)
    assert reported["lost"] >= {(30.0 * slot, "b") for slot in range(10, 20)}
    for key in map(get_key, make_readings(30)):
        assert copy_counts[key] == (key not in reported["lost"]) + (key in reported["duplicate"])
    for arrival_time, reading in packets:
        assert (
            0 <= arrival_time - reading.time <= 100 * (get_key(reading) in reported["late"]) + RETRY_SECONDS
        )


def test_outage_drops_only_packets_of_its_node_and_interval():
    outages = plan_outages("abcd", 0, 3000, count=3, duration_seconds=300, seed=4)
    packets = LossyChannel(ChannelConfig(outages=outages), 4).transmit_readings(make_readings(101))
    expected_losses = {
        (30.0 * slot, node) for node, start, end in outages for slot in range(101) if start <= 30 * slot < end
    }
    assert 10 <= len(expected_losses) <= 30
    delivered = {get_key(packet.reading) for packet in packets}
    assert set(map(get_key, make_readings(101))) - delivered == expected_losses
