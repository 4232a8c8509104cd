"""MultiTrAdaBoost: TrAdaBoost's transfer from old rows to new ones, with SAMME's rule for many classes."""

import numpy as np
from sklearn.ensemble import VotingClassifier
from sklearn.preprocessing import LabelEncoder
from sklearn.tree import DecisionTreeClassifier

from sinknode_export.classify.dataset import LabelledDataset

ROUND_COUNT = 40


def fit_multi_tradaboost(
    old: LabelledDataset, new: LabelledDataset, max_leaf_count: int, seed: int
) -> VotingClassifier:
    """Return boosted trees. Each round upweights misclassified new rows and downweights such old rows."""
    combined = old + new
    encoder = LabelEncoder().fit(combined.labels)
    labels, other_class_count = encoder.transform(combined.labels), max(len(encoder.classes_) - 1, 1)
    is_new = np.arange(len(combined)) >= len(old)
    old_weight_decay = 1 / (1 + np.sqrt(2 * np.log(len(old)) / ROUND_COUNT))
    weights = np.where(is_new, 1 / len(new), 1 / len(old))
    trees, tree_weights = [], []
    for index in range(ROUND_COUNT):
        tree = DecisionTreeClassifier(
            max_leaf_nodes=max_leaf_count, max_features=0.5, random_state=seed + index
        )
        is_misclassified = tree.fit(combined.features, labels, weights).predict(combined.features) != labels
        error = np.average(is_misclassified[is_new], weights=weights[is_new])
        # Without the bounds, a perfect tree gets an infinite weight and one worse than chance a negative one.
        error = np.clip(error, 0.5 / (len(new) + 1), other_class_count / (other_class_count + 1) - 1e-3)
        gain = other_class_count * (1 - error) / error
        trees.append(tree)
        tree_weights.append(np.log(gain))
        weights = weights * np.where(is_misclassified, np.where(is_new, gain, old_weight_decay), 1)
        weights /= weights.sum()
    # As in TrAdaBoost, only the later half votes: by then misleading old rows have little weight.
    trees, tree_weights = trees[ROUND_COUNT // 2 :], tree_weights[ROUND_COUNT // 2 :]
    named_trees = [(str(index), tree) for index, tree in enumerate(trees)]
    ensemble = VotingClassifier(
        named_trees, voting="soft", weights=np.array(tree_weights), flatten_transform=False
    )
    ensemble.estimators_, ensemble.le_, ensemble.classes_ = trees, encoder, encoder.classes_
    return ensemble
