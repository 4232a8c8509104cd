import gc
import tracemalloc

import numpy as np
import pytest

from sinknode.engine.settings import Settings
from sinknode.records import LateReading, Reading
from sinknode.status.monitor import Monitor
from support.outputs import (
    MISSING,
    START,
    make_filled,
    make_good,
    make_message,
    make_node_state,
    make_replaced,
    make_slot,
    make_suspect,
    make_unchecked,
)


def test_overview_is_empty_before_the_first_slot(create_site):
    overview = create_site(LateReading(Reading(START, "a", {"t": 1.0}))).api.build_overview()
    assert (overview.nodes, overview.incidents, overview.end, overview.history) == ([], [], None, None)


@pytest.mark.parametrize("seed", range(5))
def test_loss_includes_slots_after_missing_however_slots_are_batched(create_site, seed):
    site, rng = create_site(), np.random.default_rng(seed)
    cells = [make_good(1), make_filled(1), MISSING, None, None, make_suspect(1), MISSING, None, None, None]
    for index, cell in enumerate(cells):
        site.commit(make_slot(index, {"steady": make_good(1)} | ({"flaky": cell} if cell else {})))
        if rng.random() < seed / 4:
            site.monitor.build_overview()
    rows = {
        name: (row.slots, row.lost, row.suspect, row.health) for name, row in site.get_node_rows().items()
    }
    assert rows == {"flaky": (10, 8, 1, "silent"), "steady": (10, 0, 0, "ok")}


def test_gap_of_decades_after_missing_is_not_loss(create_site):
    site = create_site(make_slot(-36_000_000, {"a": MISSING}), make_slot(0, {"a": make_good(1)}))
    assert (site.get_node_rows()["a"].slots, site.get_node_rows()["a"].lost) == (2, 1)


@pytest.mark.parametrize("step", [5000, -5000])
def test_clock_step_is_not_loss_and_moves_the_end(create_site, step):
    site = create_site(make_slot(0, {"a": make_good(1)}), make_slot(step, {"a": make_good(2)}))
    assert (site.get_node_rows()["a"].slots, site.get_node_rows()["a"].lost) == (2, 0)
    assert site.monitor.build_overview().end == START + 30 * (step + 1)


def test_node_has_health_by_precedence_and_highest_open_severity(create_site):
    cells = dict.fromkeys(["a", "b", "d", "muted"], make_good(1))
    site = create_site(
        make_slot(0, cells | {"c": make_unchecked(1), ("d", "count"): make_unchecked(5)}),
        make_message("fault", "open", ["a"], id="f"),
        make_message("event", "open", ["a", "b"], id="e", severity="info"),
        make_message("limit", "open", ["a"], id="l", severity="critical"),
        make_message("silent", "open", ["without slots"], id="s"),
    )
    states = [make_node_state("muted", muted_until=START + 60), make_node_state("new", is_pending=True)]
    site.monitor.set_node_states([*map(make_node_state, "abcd"), *states])
    assert {name: (row.health, row.severity) for name, row in site.get_node_rows().items()} == {
        "a": ("fault", "critical"),
        "b": ("event", "info"),
        "c": ("unchecked", None),
        "d": ("ok", None),
        "muted": ("muted", None),
        "new": ("waiting", None),
        "without slots": ("silent", "warning"),
    }
    site.commit(
        make_message("fault", "update", ["a"], id="f"), make_message("fault", "closed", ["a"], id="f")
    )
    assert (site.get_node_rows()["a"].health, site.get_node_rows()["a"].faults) == ("limit", 1)


def test_rising_severity_is_counted_once_per_level(create_site):
    steps = [("open", "info"), ("update", "warning"), ("update", "warning"), ("closed", "warning")]
    site = create_site(*(make_message("event", state, ["a"], severity=severity) for state, severity in steps))
    overview = site.monitor.build_overview()
    assert (overview.opened["event"], overview.opened_by_severity) == (
        1,
        {"info": 1, "warning": 1, "critical": 0},
    )


def test_node_counts_survive_restart_and_site_totals_start_at_zero(create_site):
    site = create_site(make_slot(0, {"a": make_replaced(1, 85)}), make_slot(1, {"a": make_filled(1)}))
    site.commit(make_message("fault", "open", ["a"]), make_message("fault", "closed", ["a"]), flush=True)
    before, after = site.api.build_overview(), create_site().api.build_overview()
    assert (after.nodes, after.incidents, after.history) == (before.nodes, before.incidents, before.history)
    assert (after.nodes[0].faulty, after.nodes[0].faults, sum(after.values.values())) == (1, 1, 0)


def test_unreadable_history_does_not_prevent_a_start(create_site, caplog):
    create_site().store.db.execute("DROP TABLE value_chunks")
    assert create_site().get_node_rows() == {}
    assert "cannot read the stored history" in caplog.text


def test_row_of_forgotten_node_is_reused_without_its_counts(create_site):
    site = create_site(make_slot(0, {"a": make_replaced(1, 2), "b": make_good(1)}))
    site.monitor.set_node_states([make_node_state("b")])
    site.commit(make_slot(1, {"b": make_good(1), "c": make_good(1)}))
    rows = {name: (row.slots, row.faulty) for name, row in site.get_node_rows().items()}
    assert rows == {"b": (2, 0), "c": (1, 0)}


def test_memory_is_flat_while_node_ids_rotate():
    monitor = Monitor("barn", Settings())

    def measure_memory_after(indices):
        for index in indices:
            monitor.observe_output(
                make_slot(index, {"constant": make_good(1), f"rotating {index}": make_good(1)})
            )
            for state in ("open", "closed"):
                monitor.observe_output(make_message("fault", state, [f"rotating {index}"], id=str(index)))
            if index % 50 == 49:
                monitor.set_node_states([make_node_state("constant")])
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        early, late = measure_memory_after(range(300)), measure_memory_after(range(300, 1500))
    finally:
        tracemalloc.stop()
    assert late < early + 20_000
    assert [(node.name, node.slots) for node in monitor.build_overview().nodes] == [("constant", 1500)]
