"""Online optimizers, as update rules for one weight. Each formula serves arrays and kernels alike.

All minimise  sum of losses + l1 * |w| + l2 / 2 * w^2.  An optimizer keeps a few numbers of state
for a weight, and works the weight out from them when a row needs it. Penalties are applied lazily
from `Step.penalty_time`, so a weight that no row touches costs nothing and misses nothing.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from fastlogreg.jit import Value
from fastlogreg.optim.step_state import Step
from fastlogreg.options import OPTIMIZERS

WeightState = tuple[Value, ...]


class Optimizer(ABC):
    """An update rule. It is a frozen dataclass, since compiled kernels are looked up by it."""

    name: ClassVar[str]
    state_size: ClassVar[int]
    default_rate: ClassVar[float]  # the middle of the rates that `auto` tries
    beta: ClassVar[float] = 0.0
    penalizes_upfront: ClassVar[bool] = False  # so its first epoch needs no count of the rows
    is_bounded: ClassVar[bool] = False  # no gradient, however large, makes a large step
    momenta: ClassVar[tuple[float, ...]] = ()  # of moving averages that need bias correction
    allows_float32: ClassVar[bool] = False

    @abstractmethod
    def weight(self, state: WeightState, step: Step) -> Value:
        """The weight that a state stands for."""

    @abstractmethod
    def update(self, state: WeightState, weight: Value, gradient: Value, step: Step) -> WeightState:
        """The state after one step."""

    @abstractmethod
    def with_weight(self, state: WeightState, weight: Value, step: Step) -> WeightState:
        """The state, changed so that it stands for this weight. For arrays only."""

    def as_one_epoch(self, state: WeightState, step: Step) -> WeightState:
        """The state as if its rows had been seen once, with the same weight. For arrays only."""
        return state


def soft_threshold(value: Value, amount: Value) -> Value:
    """Move a value toward zero by an amount, stopping there."""
    return value - np.maximum(np.minimum(value, amount), -amount)


@dataclass(frozen=True)
class Ftrl(Optimizer):
    """FTRL-Proximal (McMahan et al., 2013). The state is z and the root of n."""

    name = "ftrl"
    state_size = 2
    default_rate = 0.1
    beta = 1.0
    penalizes_upfront = is_bounded = allows_float32 = True

    def weight(self, state: WeightState, step: Step) -> Value:
        z, root = state
        return soft_threshold(-z, step.l1 * step.penalty_time) / self._precision(root, step)

    def update(self, state: WeightState, weight: Value, gradient: Value, step: Step) -> WeightState:
        z, root = state
        n = root * root
        grown = np.sqrt(n + (gradient * gradient - n * step.forgetting))
        return z + gradient * step.rate_scale - (grown - root) * (weight * step.inv_rate), grown

    def with_weight(self, state: WeightState, weight: Value, step: Step) -> WeightState:
        z, root = state
        penalty = step.l1 * step.penalty_time
        wanted = -weight * self._precision(root, step) - np.sign(weight) * penalty
        return np.where(weight == 0, np.clip(z, -penalty, penalty), wanted), root

    def as_one_epoch(self, state: WeightState, step: Step) -> WeightState:
        z, root = state
        once = z / step.penalty_time, root / np.sqrt(max(step.penalty_time, 1))
        return self.with_weight(once, self.weight(state, step), step._replace(penalty_time=1.0))

    def _precision(self, root: Value, step: Step) -> Value:
        return root * step.inv_rate + (step.beta * step.inv_rate + step.l2 * step.penalty_time)


@dataclass(frozen=True)
class Adagrad(Ftrl):
    """AdaGrad (Duchi et al., 2011) in its dual form: FTRL with a beta of next to nothing."""

    name = "adagrad"
    default_rate = 0.05
    beta = 1e-8
    allows_float32 = False


@dataclass(frozen=True)
class Sgd(Optimizer):
    """Gradient descent, with cumulative L1 (after Tsuruoka et al., 2009) that leaves true zeros.

    The state is the weight before L1, and the penalty time up to which L2 has been applied.
    """

    name = "sgd"
    state_size = 2
    default_rate = 0.01

    def weight(self, state: WeightState, step: Step) -> Value:
        raw, last = state
        return self._after_l1(raw, step) / (1 + step.rate * step.l2 * (step.penalty_time - last))

    def update(self, state: WeightState, weight: Value, gradient: Value, step: Step) -> WeightState:
        raw, rate = state[0], step.rate * step.rate_scale
        caught_up = raw + (weight - self._after_l1(raw, step))
        decay = np.minimum(rate * step.l2 * step.penalty_step, 1.0)
        return caught_up - rate * gradient - decay * weight, _time_after(step)

    def with_weight(self, state: WeightState, weight: Value, step: Step) -> WeightState:
        penalty = step.rate * step.l1 * step.penalty_time
        wanted = weight + np.sign(weight) * penalty
        raw = np.where(weight == 0, np.clip(state[0], -penalty, penalty), wanted)
        return raw, step.penalty_time

    def _after_l1(self, raw: Value, step: Step) -> Value:
        return soft_threshold(raw, step.rate * step.l1 * step.penalty_time)


@dataclass(frozen=True)
class Adam(Optimizer):
    """Adam (Kingma and Ba, 2015), stepping only the weights that a row touches.

    The state is the weight, its two moments, and the penalty time up to which L2 has been applied.
    """

    name = "adam"
    state_size = 4
    default_rate = 0.004
    beta = 1e-8
    is_bounded = True
    momenta = 0.9, 0.999

    def weight(self, state: WeightState, step: Step) -> Value:
        return state[0]

    def update(self, state: WeightState, weight: Value, gradient: Value, step: Step) -> WeightState:
        _, mean, square, last = state
        beta1, beta2 = self.momenta
        due = (step.penalty_time - last) / step.rate_scale + step.penalty_step
        gradient = gradient + step.l2 * weight * due
        mean = mean * beta1 + gradient * (1 - beta1)
        square = square * beta2 + gradient * gradient * (1 - beta2)
        move = mean / step.bias1 / (np.sqrt(square / step.bias2) + step.beta)
        return weight - move * step.rate * step.rate_scale, mean, square, _time_after(step)

    def with_weight(self, state: WeightState, weight: Value, step: Step) -> WeightState:
        return weight, *state[1:]


def _time_after(step: Step) -> Value:
    return step.penalty_time + step.rate_scale * step.penalty_step


UPDATE_RULES = {each.name: each for each in (Ftrl(), Adagrad(), Sgd(), Adam())}


def optimizer_named(name: str) -> Optimizer:
    """The update rule behind a value of the `optimizer` option."""
    return UPDATE_RULES[OPTIMIZERS[name].rule]
