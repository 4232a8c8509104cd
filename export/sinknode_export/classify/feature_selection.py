"""The paper's feature selection: MultiSURF ranks the features, then a genetic search picks among the best."""

from functools import cache

import numpy as np
from scipy import stats
from scipy.spatial.distance import pdist, squareform
from sklearn.tree import DecisionTreeClassifier

from sinknode.types import Float64Array, IndexArray
from sinknode_export.classify.dataset import LabelledDataset

# MultiSURF is quadratic in rows, and the search grows a tree for every subset that it tries.
MAX_RANKING_ROWS = 800
MAX_SEARCH_ROWS = 1500
CANDIDATE_FRACTION = 0.75
POPULATION_SIZE = 12
GENERATION_COUNT = 8


def select_features(old: LabelledDataset, new: LabelledDataset, rng: np.random.Generator) -> IndexArray:
    """Return the sorted indices of the selected features."""
    old, new = old.sample(MAX_SEARCH_ROWS, rng), new.sample(MAX_SEARCH_ROWS, rng)
    combined = old + new
    scores = compute_multisurf_scores(combined.sample(MAX_RANKING_ROWS, rng))
    candidates = np.argsort(-scores)[: int(np.ceil(CANDIDATE_FRACTION * len(scores)))]
    return np.sort(candidates[run_genetic_search(combined.select_columns(candidates), rng)])


def compute_multisurf_scores(examples: LabelledDataset) -> Float64Array:
    """Return each feature's mean difference to neighbors with another label, less that with the same."""
    # Ranks keep a few outliers from dominating the distances.
    features = stats.rankdata(examples.features, axis=0) / len(examples)
    distances = squareform(pdist(features, "cityblock"))
    scores = np.zeros(features.shape[1])
    for row, distance in enumerate(distances):
        is_other = np.arange(len(distance)) != row
        is_near = is_other & (distance < distance[is_other].mean() - distance[is_other].std() / 2)
        has_same_label = examples.labels == examples.labels[row]
        for sign, rows in ((1, is_near & ~has_same_label), (-1, is_near & has_same_label)):
            if rows.any():
                scores += sign * np.abs(features[rows] - features[row]).mean(axis=0)
    return scores / len(examples)


def run_genetic_search(examples: LabelledDataset, rng: np.random.Generator) -> IndexArray:
    """Return the columns that maximize the accuracy of a CART tree trained on half of the rows."""
    is_training = examples.assign_folds(2, rng) == 0
    feature_count = examples.features.shape[1]

    @cache
    def compute_fitness(genes: tuple[bool, ...]) -> tuple[float, int]:
        if not any(genes):
            return -1, 0
        subset = examples.select_columns(np.flatnonzero(genes))
        tree = DecisionTreeClassifier(random_state=0).fit(
            subset.features[is_training], subset.labels[is_training]
        )
        return tree.score(subset.features[~is_training], subset.labels[~is_training]), -sum(genes)

    population = np.vstack(
        [np.ones(feature_count, bool), rng.random((POPULATION_SIZE - 1, feature_count)) < 0.5]
    )
    for _ in range(GENERATION_COUNT):
        first_parents, second_parents = (
            rng.choice(population, POPULATION_SIZE),
            rng.choice(population, POPULATION_SIZE),
        )
        children = np.where(rng.random(first_parents.shape) < 0.5, first_parents, second_parents)
        children ^= rng.random(children.shape) < 1 / feature_count
        individuals = [tuple(genes) for genes in [*population.tolist(), *children.tolist()]]
        population = np.array(sorted(individuals, key=compute_fitness, reverse=True)[:POPULATION_SIZE])
    return np.flatnonzero(population[0])
