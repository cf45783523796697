"""Update rules for one weight. Each formula serves arrays and kernels alike.

All minimise  sum of losses + l1 * |w| + l2 / 2 * w^2.  A rule keeps a few *cells* for a weight and
works the weight out from them when a row needs it. Penalties run on one clock, which advances by
one for each pass over the rows, so a weight that no row touches costs nothing and misses nothing.
"""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

import numpy as np

from fastlogreg.jit import Value
from fastlogreg.options import OPTIMIZERS

Cells = tuple[Value, ...]


class Step(NamedTuple):
    """What a rule may know at one step."""

    rate: Value
    pace: Value  # 1 / rate
    l1: Value
    l2: Value
    floor: Value  # the scale of a gradient that counts as small
    clock: Value  # how many times over the penalties have come due
    share: Value  # how far this step moves the clock, at full gain
    gain: Value  # the rate's decay so far
    forget: Value
    first_bias: Value  # 1 - beta1^steps
    second_bias: Value


class Rule(ABC):
    """Each subclass is an optimiser's rule once `options.OPTIMIZERS` lists its name."""

    by_name: ClassVar[dict[str, "Rule"]] = {}

    name: str
    cells: int
    usual_rate: float  # the middle of the rates that `auto` tries
    floor = 0.0
    upfront = False  # it takes the first pass's penalty at once, needing no count of the rows
    bounded = False  # no gradient, however large, makes a large step
    betas: tuple[float, ...] = ()  # of its moving averages, if their biases are to be kept

    def __init_subclass__(cls) -> None:
        Rule.by_name[cls.name] = cls()

    @abstractmethod
    def weight(self, cells: Cells, step: Step) -> Value: ...

    @abstractmethod
    def update(self, cells: Cells, weight: Value, gradient: Value, step: Step) -> Cells: ...

    @abstractmethod
    def holding(self, cells: Cells, weight: Value, step: Step) -> Cells:
        """The cells, changed so that they give this weight. For arrays only."""

    def counted_once(self, cells: Cells, step: Step) -> Cells:
        """The cells as if their rows had been seen once, with the clock at 1. For arrays only."""
        return cells


def shrink(value: Value, amount: Value) -> Value:
    return value - np.maximum(np.minimum(value, amount), -amount)


class Ftrl(Rule):
    """FTRL-Proximal (McMahan et al., 2013). The cells are z and the root of n."""

    name = "ftrl"
    cells = 2
    usual_rate = 0.1
    floor = 1.0
    upfront = bounded = True

    def _precision(self, root: Value, step: Step) -> Value:
        return root * step.pace + (step.floor * step.pace + step.l2 * step.clock)

    def weight(self, cells: Cells, step: Step) -> Value:
        z, root = cells
        return shrink(-z, step.l1 * step.clock) / self._precision(root, step)

    def update(self, cells: Cells, weight: Value, gradient: Value, step: Step) -> Cells:
        z, root = cells
        n = root * root
        grown = np.sqrt(n + (gradient * gradient - n * step.forget))
        return z + gradient * step.gain - (grown - root) * (weight * step.pace), grown

    def holding(self, cells: Cells, weight: Value, step: Step) -> Cells:
        z, root = cells
        penalty = step.l1 * step.clock
        held = -weight * self._precision(root, step) - np.sign(weight) * penalty
        return np.where(weight == 0, np.clip(z, -penalty, penalty), held), root

    def counted_once(self, cells: Cells, step: Step) -> Cells:
        z, root = cells
        once = z / step.clock, root / np.sqrt(max(step.clock, 1))
        return self.holding(once, self.weight(cells, step), step._replace(clock=1.0))


class Adagrad(Ftrl):
    """AdaGrad (Duchi et al., 2011) in its dual form: FTRL with next to no floor under the root."""

    name = "adagrad"
    usual_rate = 0.05
    floor = 1e-8


class Sgd(Rule):
    """Gradient descent. L1 is cumulative (after Tsuruoka et al., 2009), which leaves true zeros.

    The cells are the weight before L1, and the clock up to which L2 has been applied.
    """

    name = "sgd"
    cells = 2
    usual_rate = 0.01

    def _after_l1(self, free: Value, step: Step) -> Value:
        return shrink(free, step.rate * step.l1 * step.clock)

    def weight(self, cells: Cells, step: Step) -> Value:
        free, stamp = cells
        return self._after_l1(free, step) / (1 + step.rate * step.l2 * (step.clock - stamp))

    def update(self, cells: Cells, weight: Value, gradient: Value, step: Step) -> Cells:
        free, rate = cells[0], step.rate * step.gain
        caught_up = free + (weight - self._after_l1(free, step))
        decay = np.minimum(rate * step.l2 * step.share, 1.0)
        return caught_up - rate * gradient - decay * weight, step.clock + step.gain * step.share

    def holding(self, cells: Cells, weight: Value, step: Step) -> Cells:
        penalty = step.rate * step.l1 * step.clock
        held = weight + np.sign(weight) * penalty
        return np.where(weight == 0, np.clip(cells[0], -penalty, penalty), held), step.clock


class Adam(Rule):
    """Adam (Kingma and Ba, 2015), stepping only the weights that a row touches."""

    name = "adam"
    cells = 4
    usual_rate = 0.004
    floor = 1e-8
    bounded = True
    betas = 0.9, 0.999

    def weight(self, cells: Cells, step: Step) -> Value:
        return cells[0]

    def update(self, cells: Cells, weight: Value, gradient: Value, step: Step) -> Cells:
        _, mean, square, stamp = cells
        first, second = self.betas
        gradient = gradient + step.l2 * weight * ((step.clock - stamp) / step.gain + step.share)
        mean = mean * first + gradient * (1 - first)
        square = square * second + gradient * gradient * (1 - second)
        move = mean / step.first_bias / (np.sqrt(square / step.second_bias) + step.floor)
        return (
            weight - move * step.rate * step.gain,
            mean,
            square,
            step.clock + step.gain * step.share,
        )

    def holding(self, cells: Cells, weight: Value, step: Step) -> Cells:
        return weight, *cells[1:]


RULES = {name: Rule.by_name[optimizer.rule] for name, optimizer in OPTIMIZERS.items()}
