import numpy as np
import pytest

from sinknode_sim.demo.scenario import build_simulated_scenario


@pytest.mark.parametrize("seed", range(5))
def test_simulated_scenario_has_every_failure_after_healthy_warmup(seed):
    scenario = build_simulated_scenario(seed)
    healthy, result = scenario.trace.healthy, scenario.trace.injected
    injections = {injection.cause: injection for injection in result.injections}
    assert injections.keys() == {"door left open", "dead compressor", "spikes", "stuck", "offset"}
    for quantity, grid in healthy.grids.items():
        np.testing.assert_equal(
            result.site.grids[quantity][: scenario.warmup_slots], grid[: scenario.warmup_slots]
        )
    failed_column = healthy.nodes.index(*injections["dead compressor"].nodes)
    assert result.site.grids["temperature"][-1, failed_column] > -8
    [outage] = scenario.build_channel_config().outages
    assert all(outage.node not in injection.nodes for injection in result.injections)
