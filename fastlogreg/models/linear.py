"""The linear model: margin = intercept + sum of weight * input, over a row's features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fastlogreg.features.batches.batch import Batch
from fastlogreg.jit import Lanes
from fastlogreg.models.kind import Contributions, ModelKind
from fastlogreg.models.outputs import as_column
from fastlogreg.models.parameters import BlockSum, Parameters, ParameterTable


@dataclass(frozen=True)
class LinearModel(ModelKind):
    """One weight for each slot and each linear term."""

    name = "linear"

    def forward(self, parameters: Parameters) -> Lanes:
        return parameters.with_intercept(_dot(parameters.sparse), _dot(parameters.dense))

    def backward(self, parameters: Parameters, grad: Lanes) -> None:
        for table in parameters.dense, parameters.sparse:
            for block in table.blocks():
                table.apply_gradient(block, table.inputs(block) * grad)

    def contributions(
        self, batch: Batch, slot_weights: Callable[[np.ndarray], np.ndarray], linear: np.ndarray
    ) -> Contributions:
        weights = slot_weights(batch.slots)
        sparse = weights if batch.values is None else weights * as_column(batch.values, weights)
        return Contributions(sparse, np.einsum("rt,t...->rt...", batch.dense, linear))

    def contribution_moments(
        self, weights: np.ndarray, means: np.ndarray, stds: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return weights * as_column(means, weights), abs(weights) * as_column(stds, weights)


def _dot(table: ParameterTable) -> BlockSum:
    total = table.new_sum()
    for block in table.blocks():
        weights, inputs = table.load(block)
        total.add(block, weights * inputs)
    return total


LINEAR = LinearModel()
