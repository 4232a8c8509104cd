import numpy as np
import pytest

from sinknode.incidents.cause import CauseEstimator
from sinknode.incidents.cause_features import CAUSES, FEATURE_NAMES, compute_cause_features
from sinknode.models import BUNDLED_MODEL_DIRECTORY, Models
from sinknode_export.classify.synthetic_faults import inject_fault_examples
from support.synthetic_lab import generate_lab_site


@pytest.fixture(scope="module")
def models():
    return Models.load()


@pytest.mark.parametrize("seed", range(5))
def test_features_ignore_unit_sign_and_gaps(seed):
    rng = np.random.default_rng(seed)
    before, during = rng.normal(size=20).cumsum(), rng.normal(9, 5, 60)
    features = compute_cause_features(before, during)
    np.testing.assert_allclose(
        compute_cause_features(32 - 1000 * before, 32 - 1000 * during), features, atol=1e-9
    )
    np.testing.assert_allclose(
        compute_cause_features(np.r_[before, np.nan], np.insert(during, 5, np.nan)), features
    )


def test_features_are_finite_on_any_readings():
    rng = np.random.default_rng(0)
    values = [0.0, 0.0, 1.0, 1e-30, 1e30, -1e30, np.nan]
    for _ in range(500):
        before, during = (rng.choice(values, rng.integers(5)) for _ in range(2))
        features = compute_cause_features(before, np.r_[during, rng.choice(values[:-1])])
        assert features.shape == (len(FEATURE_NAMES),)
        assert (np.abs(features) < 1e30).all()


def test_bundled_classifier_is_small_and_accurate_on_unseen_site_generator(models):
    rng = np.random.default_rng(0)
    faults = [
        fault for _ in range(4) for fault in inject_fault_examples(generate_lab_site(rng, 1600, 48), rng)
    ]
    features, causes = map(np.array, zip(*faults, strict=True))
    predicted, _ = models.causes.run(None, {"features": features.astype(np.float32)})
    assert min(np.mean(predicted[causes == cause] == cause) for cause in CAUSES) > 0.8
    assert (BUNDLED_MODEL_DIRECTORY / "causes.onnx").stat().st_size < 600_000


def test_cause_is_revised_until_the_slot_limit(models):
    rng = np.random.default_rng(0)
    estimator = CauseEstimator(rng.normal(20, 0.05, 48).tolist(), [30.0] * 4, faulty_slots=4, cause="stuck")
    for reading in rng.normal(30, 0.05, 1000).tolist():
        estimator.update(reading, True, models.causes)
    assert (estimator.cause, len(estimator.during)) == ("offset", 192)
