import numpy as np
import pytest

from sinknode_sim.injection.injector import inject_anomalies
from support.synthetic_lab import generate_lab_site


@pytest.mark.parametrize("seed", range(8))
def test_only_cells_of_listed_injections_change(seed):
    rng = np.random.default_rng(seed)
    site = generate_lab_site(rng, 900, int(rng.integers(1, 20)))
    result = inject_anomalies(site, rng, fault_count=5, event_count=3, warmup_slots=100)
    assert result.injections
    for quantity, before in site.grids.items():
        after, is_listed = result.site.grids[quantity], np.zeros(before.shape, bool)
        for injection in result.injections:
            if quantity in injection.quantities:
                stop = injection.last_slot + 1 + (100 if injection.kind == "event" else 0)  # events decay
                is_listed[injection.first_slot : stop, np.isin(site.nodes, injection.nodes)] = True
        assert not is_listed[:100].any()
        np.testing.assert_array_equal(np.isnan(after), np.isnan(before))
        np.testing.assert_array_equal(after[~is_listed], before[~is_listed])
        assert not result.faulty[quantity][~is_listed].any()
