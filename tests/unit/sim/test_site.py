import numpy as np

from sinknode.records import Reading
from sinknode_sim.site import SiteDataset
from support.synthetic_lab import generate_lab_site


def test_site_round_trips_through_readings():
    site = generate_lab_site(np.random.default_rng(0), 50, 9)
    np.testing.assert_equal(
        vars(SiteDataset.from_readings(site.iter_readings(), 30, site.locations)), vars(site)
    )


def test_site_takes_median_of_slot_and_exact_slot_boundaries():
    readings = [Reading(0.3 + index / 100, "a", {"t": value}) for index, value in enumerate([1.0, 2.0, 9.0])]
    site = SiteDataset.from_readings([Reading(0.0, "a", {"t": 5.0}), *readings], 0.1)
    np.testing.assert_equal(site.grids["t"][:, 0], [5, np.nan, np.nan, 2])
    assert (site.find_cell(0.3, "a"), site.find_cell(0.4, "a"), site.find_cell(0.3, "b")) == (
        (3, 0),
        None,
        None,
    )
