"""Labelled feature vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from sinknode.types import BoolArray, Float64Array, IndexArray

Labels = NDArray[np.str_]


@dataclass(frozen=True)
class LabelledDataset:
    """`features[row, feature]` and `labels[row]`."""

    features: Float64Array
    labels: Labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: IndexArray | BoolArray) -> LabelledDataset:
        return LabelledDataset(self.features[rows], self.labels[rows])

    def __add__(self, other: LabelledDataset) -> LabelledDataset:
        return LabelledDataset(
            np.vstack([self.features, other.features]), np.concatenate([self.labels, other.labels])
        )

    def select_columns(self, columns: IndexArray) -> LabelledDataset:
        return LabelledDataset(self.features[:, columns], self.labels)

    def sample(self, max_row_count: int, rng: np.random.Generator) -> LabelledDataset:
        return self[rng.permutation(len(self))[:max_row_count]]

    def drop_duplicates(self) -> LabelledDataset:
        """Return each distinct row once. A row on both sides of a split would bias every score upward."""
        codes = np.unique(self.labels, return_inverse=True)[1]
        return self[np.sort(np.unique(np.column_stack([self.features, codes]), axis=0, return_index=True)[1])]

    def assign_folds(self, fold_count: int, rng: np.random.Generator) -> IndexArray:
        """Return a fold index for each row, stratified by label, even if a label has few rows."""
        order = np.lexsort((rng.random(len(self)), self.labels))
        return order.argsort() % fold_count
