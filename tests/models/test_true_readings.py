"""Unusual but true signals, which the bundled model must keep."""

import numpy as np
import pytest

from sinknode_export.evaluation.runner import build_pipeline_method
from sinknode_sim.signals import apply_lag
from support.bundled_models import load_bundled_models
from support.pipeline import make_lone_site, make_room_site, run_pipeline

EVERY_LAG = pytest.mark.parametrize("lag", [0, 1, 2])


@EVERY_LAG
@pytest.mark.parametrize("quantity", ["power", "channel"])
def test_kettle_runs_are_kept_whatever_the_quantity_is_called(quantity, lag):
    rng = np.random.default_rng(0)
    power = np.zeros(1500)
    for start in range(200, 1500, 170):
        power[start : start + 3] = rng.normal(2000, 15, 3).round()
    assert not run_pipeline(make_lone_site(60, **{quantity: power}), lag).altered.any()


def test_washing_cycle_after_long_standby_is_kept():
    rng = np.random.default_rng(0)
    power = rng.normal(1.3, 0.1, 1500)
    power[600:700], power[700:1000] = rng.normal(2000, 30, 100), rng.uniform(20, 400, 300)
    assert not run_pipeline(make_lone_site(10, power=power.round(1))).altered.any()


@EVERY_LAG
def test_people_entering_a_room_change_several_quantities_and_all_are_kept(lag):
    rng = np.random.default_rng(0)
    is_occupied = (np.arange(1400) >= 700) & (np.arange(1400) < 1050)
    co2 = 420 + 700 * apply_lag(is_occupied.astype(float), 80) + rng.normal(0, 2, 1400)
    light = is_occupied * rng.normal(300, 3, 1400)
    sound = 0.07 + is_occupied * rng.exponential(0.5, 1400)
    site = make_lone_site(30, co2=co2.round(), light=light.round(), sound=sound.round(2))
    assert not build_pipeline_method(load_bundled_models(), lag)(site).altered.any()


@EVERY_LAG
@pytest.mark.parametrize("time_constant_slots", [10, 60, 300])
def test_warming_after_a_compressor_failure_is_kept(time_constant_slots, lag):
    slots = np.arange(2000)
    cycle = np.abs(slots % 24 - 12) / 6 - 1
    progress = 1 - np.exp(-np.maximum(slots - 1200, 0) / time_constant_slots)
    temperature = (
        -20 + cycle * (progress == 0) + 38 * progress + np.random.default_rng(0).normal(0, 0.05, 2000)
    )
    assert not run_pipeline(make_lone_site(120, temperature=temperature.round(1)), lag).altered.any()


@pytest.mark.parametrize("nodes", [1, 8])
def test_darkness_and_lamps_are_kept(nodes):
    site, grid = make_room_site(1500, nodes)
    lamp = 400 + np.random.default_rng(0).integers(-2, 3, grid.shape)
    site.grids.clear()
    site.grids["light"] = np.where((np.arange(1500)[:, None] + 17 * np.arange(nodes)) % 300 < 120, lamp, 0.0)
    assert not run_pipeline(site).altered.any()
