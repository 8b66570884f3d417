"""Two controllers of long-term constraints. Each keeps a multiplier for each segment and guard.

Both start from the trained prices, and take a step whenever darwo would: once a day.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np


@dataclass
class DualDescent:
    """Dual mirror descent: Balseiro, Lu and Mirrokni, arXiv:2011.10124.

    The reference function is the squared norm, or the entropy, whose steps multiply.
    """

    step: float
    entropy: bool

    def updated(self, multipliers: np.ndarray, slack: np.ndarray) -> np.ndarray:
        if self.entropy:
            return multipliers.clip(1e-3) * np.exp(-self.step * slack)
        return (multipliers - self.step * slack).clip(0)

    @classmethod
    def grid(cls) -> Iterator["DualDescent"]:
        for step, entropy in product(np.geomspace(2, 256, 15).tolist(), (False, True)):
            yield cls(step, entropy)


@dataclass
class StationaryController:
    """Brantley, Fang, Dean and Joachims, arXiv:2307.04923: Adam on the multipliers.

    They are kept between 0 and the cost of a violation, and the gradient is the step's shortfall.
    """

    rate: float
    beta: float
    epsilon: float
    cost: float = 100.0
    steps: int = 0
    mean: np.ndarray | float = 0.0
    square: np.ndarray | float = 0.0

    def updated(self, multipliers: np.ndarray, slack: np.ndarray) -> np.ndarray:
        self.steps += 1
        self.mean = self.beta * self.mean + (1 - self.beta) * slack
        self.square = 0.999 * self.square + 0.001 * slack**2
        mean, square = (
            self.mean / (1 - self.beta**self.steps),
            self.square / (1 - 0.999**self.steps),
        )
        return (multipliers - self.rate * mean / (np.sqrt(square) + self.epsilon)).clip(
            0, self.cost
        )

    @classmethod
    def grid(cls) -> Iterator["StationaryController"]:
        rates = np.geomspace(0.04, 5, 8).tolist()
        for rate, beta, epsilon in product(rates, (0.0, 0.5, 0.9), (1e-5, 1e-2)):
            yield cls(rate, beta, epsilon)
