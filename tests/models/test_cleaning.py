"""Faults that the bundled model removes or flags."""

import numpy as np
import pytest

from sinknode.error_codes import LOGGER_ERROR_CODES
from support.pipeline import make_lone_site, make_room_site, run_pipeline, select_messages

ALONE_AND_AMONG_PEERS = pytest.mark.parametrize("nodes", [1, 8])


@ALONE_AND_AMONG_PEERS
def test_healthy_site_is_unaltered_and_raises_no_alert(nodes):
    output = run_pipeline(make_room_site(1500, nodes)[0])
    assert not output.altered.any()
    assert [message.text for message in output.messages if message.severity != "info"] == []


@ALONE_AND_AMONG_PEERS
@pytest.mark.parametrize("sentinel", [85.0, -127.0, 999.0])
def test_repeated_bus_error_is_replaced_and_sensor_is_trusted_again(nodes, sentinel):
    site, grid = make_room_site(nodes=nodes)
    truth = grid[:, 0].copy()
    grid[400:406, 0] = sentinel
    output = run_pipeline(site)
    assert np.flatnonzero(output.altered[:, 0]).tolist() == list(range(400, 406))
    assert np.abs(output.value[:, 0] - truth).max() < 0.2


@pytest.mark.parametrize("code", LOGGER_ERROR_CODES)
def test_error_code_in_the_first_readings_is_never_published(code):
    site, grid = make_room_site(60, nodes=1)
    grid[:5, 0] = code
    output = run_pipeline(site)
    assert np.flatnonzero(output.altered[:, 0]).tolist() == list(range(5))


@ALONE_AND_AMONG_PEERS
def test_isolated_spike_and_flipped_sign_are_removed_without_incident(nodes):
    site, grid = make_room_site(nodes=nodes)
    grid[300, 0] *= -1
    grid[500, 0] += 4
    output = run_pipeline(site)
    assert np.flatnonzero(output.altered[:, 0]).tolist() == [300, 500]
    assert output.messages == []


@ALONE_AND_AMONG_PEERS
def test_lasting_impossible_value_never_becomes_baseline(nodes):
    site, grid = make_room_site(3000, nodes)
    grid[300:, 0] = -3274.5
    output = run_pipeline(site)
    assert output.altered[300:, 0].all()
    assert not np.isnan(output.value[300:305, 0]).any()
    assert np.isnan(output.value[545:, 0]).all()
    assert len(select_messages(output, site, "fault")) == 1
    assert select_messages(output, site, "fault", "closed") == []


@ALONE_AND_AMONG_PEERS
@pytest.mark.parametrize(("bad_count", "recovery_slot"), [(1, 0), (3, 0), (7, 40), (30, 120)])
def test_bad_first_readings_are_recovered_from(nodes, bad_count, recovery_slot):
    site, grid = make_room_site(nodes=nodes)
    grid[:bad_count, 0] = 4000
    grid[600, 0] += 10
    assert np.flatnonzero(run_pipeline(site).altered[recovery_slot:, 0]).tolist() == [600 - recovery_slot]


def test_frozen_sensor_is_replaced_while_peers_move():
    site, grid = make_room_site(1200)
    grid[700:, 0] = grid[700, 0]
    output = run_pipeline(site)
    assert output.altered[800:, 0].all()
    assert [message.nodes for _, message in select_messages(output, site, "fault")] == [["1"]]


@pytest.mark.parametrize("error", ["offset", "noise"])
def test_repaired_sensor_is_trusted_again(error):
    site, grid = make_room_site(1700)
    grid[500:700, 0] += 12 if error == "offset" else np.random.default_rng(1).normal(0, 1, 200)
    output = run_pipeline(site)
    assert output.altered[500:700, 0].mean() > 0.95
    assert not output.altered[710:].any()
    [(_, opened)], [(_, closed)] = (
        select_messages(output, site, "fault", state) for state in ("open", "closed")
    )
    assert opened.id == closed.id


def test_drift_away_from_every_peer_is_removed_before_it_is_implausible():
    site, grid = make_room_site(5000, nodes=6)
    grid[3500:, 0] += (100 * np.linspace(0, 1, 1500) ** 2).round(2)
    assert np.nanmax(run_pipeline(site).value[:, 0]) < 50


def make_daily_cycle(slot_count, mean, amplitude, seed=0):
    noise = np.random.default_rng(seed).normal(0, 0.02 * abs(amplitude), slot_count)
    return (mean + amplitude * np.cos(2 * np.pi * np.arange(slot_count) / 144) + noise).round(1)


@pytest.mark.parametrize("lag", [0, 1, 2])
def test_wraparound_of_lone_sensor_is_removed_and_true_values_are_kept(lag):
    truth = make_daily_cycle(700, 2.5, 3.5)
    output = run_pipeline(make_lone_site(600, temperature=truth % 6553.6), lag)
    assert output.altered[truth < 0].all()
    assert not output.altered[truth >= 0].any()


def test_lone_humidity_stuck_at_top_of_range_is_flagged_while_temperature_moves():
    humidity = make_daily_cycle(750, 80, -12)
    humidity[330:] = 99.9
    site = make_lone_site(600, humidity=humidity, temperature=make_daily_cycle(750, 10, 5, seed=1))
    output = run_pipeline(site, lag=1)
    assert output.flagged[600:].all()
    assert len(select_messages(output, site, "fault")) == 1


def test_zeros_at_reboot_are_removed():
    temperature, humidity = make_daily_cycle(900, 21, 1), make_daily_cycle(900, 50, 4, seed=1)
    reboots = [300, 301, 302, 303, 700, 701]
    for values in (temperature, humidity):
        values[[0, 1, 2, *reboots]] = 0
    output = run_pipeline(make_lone_site(120, temperature=temperature, humidity=humidity))
    assert np.flatnonzero(output.altered).tolist() == reboots


def test_lasting_jump_that_a_redundant_channel_lacks_is_removed():
    rng = np.random.default_rng(0)
    level = 20 * np.exp(0.03 * rng.normal(size=1500).cumsum())
    first, second = (level * rng.lognormal(0, 0.04, (2, 1500))).round(1)
    first[800:] = 3300 + rng.normal(0, 20, 700).round(1)
    assert run_pipeline(make_lone_site(120, pm25_a=first, pm25_b=second)).altered[800:].all()
