"""The objective of a refit, in just the weights that a selection has kept."""

from collections.abc import Callable

import numpy as np
from scipy import sparse

from fastlogreg.features.batches.batch import Batch
from fastlogreg.inspection.classes import has_weight
from fastlogreg.inspection.hessians import gram, softmax_hessian
from fastlogreg.inspection.refit_penalties import overall_penalty, row_hessians
from fastlogreg.models.outputs import Intercept, as_column
from fastlogreg.models.weights import Weights
from fastlogreg.optim.config import Standardization
from fastlogreg.optim.objective import GradientFunction, Objective
from fastlogreg.state.fitted import FittedModel

FULL_HESSIAN_WEIGHTS = 1000


class KeptObjective(Objective):
    """The objective in a model's non-zero weights and its intercept, under an L2 penalty alone."""

    def __init__(self, model: FittedModel, slot_l2: np.ndarray, gradient: GradientFunction) -> None:
        """`slot_l2` has each slot's penalty."""
        spec, outputs = model.spec, model.linear.shape[1:]
        units, l2 = standardization(model), overall_penalty(model)
        super().__init__(
            spec.kind, spec.featurizer.n_slots, model.slots, units, 0, l2, gradient, outputs
        )
        self.shaped(self.l2)[: len(slot_l2)] = as_column(slot_l2, model.hashed)
        self.model, self.whole = model, np.zeros(len(self.l2))
        self.places = np.flatnonzero(np.append(model.stored_weights(), np.ones(outputs)))
        self.l1, self.l2 = self.l1[self.places], self.l2[self.places]

    def vector(self, hashed: np.ndarray, linear: np.ndarray, intercept: Intercept) -> np.ndarray:
        return super().vector(hashed, linear, intercept)[self.places]

    def weights(self, vector: np.ndarray) -> Weights:
        self.whole[self.places] = vector
        return super().weights(self.whole)

    def gradient(self, sums: Weights) -> np.ndarray:
        return super().gradient(sums)[self.places]

    def preconditioner(
        self, sample: Batch, offset: float, rows: int
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplication by a rough inverse Hessian, from a sample of so many rows.

        Frequent features overlap, which a diagonal would take L-BFGS many passes to find out.
        """
        model, loss = self.model, self.model.spec.loss
        by_class = row_hessians(model)
        features, classes = np.divmod(self.places, len(by_class))
        sizes = np.hypot(*model.stats.moments())[: len(model.slots)] * self.slot_scale.ravel()
        squares = np.append(sizes**2, np.ones(len(model.linear) + 1))
        one_row = by_class[classes] * (sample.row_weights().mean() or 1)
        diagonal = squares[features] * one_row * rows
        block = np.argsort(-diagonal, kind="stable")[:FULL_HESSIAN_WEIGHTS]
        inputs = input_matrix(sample, model, self.standardization)[:, features[block]]
        predictions = loss.prediction(model.weights.margins(sample) + offset)
        if loss.is_multiclass:
            hessian = softmax_hessian(inputs, classes[block], predictions, sample.row_weights())
        else:
            hessian = gram(inputs, loss.hessian(predictions) * sample.row_weights())
        # A feature that the sample lacks counts as having one row in it.
        hessian = (hessian + np.diag(one_row[block])) * (rows / len(sample))
        inverse = np.linalg.inv(hessian + np.diag(self.l2[block]))

        def multiply(vector: np.ndarray) -> np.ndarray:
            product = vector / (diagonal + self.l2 + 1e-300)
            product[block] = np.einsum("ij,j", inverse, vector[block])
            return product

        return multiply


def input_matrix(rows: Batch, model: FittedModel, units: Standardization) -> sparse.csr_array:
    """By row, the standardized input of each stored feature, and last that of the intercept."""
    starts, slots, values, dense = rows.tight().for_kernels()
    values = np.ones(len(slots)) if values is None else values
    shape = len(rows), model.spec.featurizer.n_slots
    by_slot = sparse.csr_array((values * units.of_slots(slots)[0], slots, starts), shape)
    terms = np.column_stack([dense, np.ones(len(rows))])
    by_term = sparse.csr_array((terms - units.center) * units.scale)
    return sparse.hstack([by_slot[:, model.slots], by_term], format="csr")


def standardization(model: FittedModel) -> Standardization:
    """The units in which weights are penalized. A term that was dropped gets a scale of zero."""
    featurizer, fit_intercept = model.spec.featurizer, model.spec.settings.fit_intercept
    center, spread = featurizer.term_moments()
    scale = np.divide(has_weight(model.linear), spread, out=np.zeros(len(spread)), where=spread > 0)
    slots, magnitudes = None, model.stats.slot_magnitudes()
    if (magnitudes != 1).any():
        slots = np.ones((featurizer.n_slots, 2))
        slots[model.slots, 0] = 1 / magnitudes
    penalty = np.ones(len(scale))
    return Standardization.of_terms(center * fit_intercept, scale, penalty, fit_intercept, slots)
