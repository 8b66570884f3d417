"""The rows that regressors learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from darwo.ranking.aggregates import AGGREGATE_COUNT
from darwo.ranking.model import Floats, Ints, Levels
from darwo.ranking.profile import profiles
from darwo.ranking.regressor import (
    CATEGORY_LEVEL,
    MARKETPLACE_LEVEL,
    TRANSFORMED_KL,
    inputs_of,
    transformed_kl,
)
from darwo.training.problem import Problem

_MOST_KL_EXAMPLES = 60_000
_WEIGHTS_PER_IMPRESSION = 8
_PRIOR_EXAMPLES = 30


@dataclass(frozen=True)
class Examples:
    """Each row is an impression, a weight, and the regressor's inputs."""

    problem: Problem
    impression: Ints
    weight: Floats
    inputs: Floats

    @classmethod
    def of(cls, problem: Problem, impression: Ints, weight: Floats) -> Self:
        summary = profiles(problem.impressions, problem.placement)[impression, :AGGREGATE_COUNT]
        return cls(problem, impression, weight, inputs_of(np.ascontiguousarray(summary)))

    @classmethod
    def over_all_weights(cls, problem: Problem) -> Self:
        """The paper's examples (Eq 5): the KL that each impression has at random weights."""
        menus, rng = problem.menus, np.random.default_rng(0)
        count = min(_MOST_KL_EXAMPLES, _WEIGHTS_PER_IMPRESSION * len(problem.impressions))
        widths = menus.end - menus.start
        slate = np.sort(rng.choice(len(menus.kl), count, p=widths / widths.sum()))
        weight = rng.uniform(menus.start[slate], menus.end[slate])
        examples = cls.of(problem, menus.impression[slate], weight)
        examples.inputs[:, TRANSFORMED_KL] = transformed_kl(menus.kl[slate])
        return examples

    def context(self) -> pd.DataFrame:
        """Each row's marketplace and category."""
        impressions = self.problem.impressions
        columns = {"marketplace": impressions.marketplace, "category": impressions.category}
        return pd.DataFrame({n: c.take(self.impression).to_pandas() for n, c in columns.items()})

    def encode_context(self, target: Floats) -> Levels:
        """Give the inputs each marketplace's and category's mean target, shrunk to the whole's."""
        context, excess, means = self.context(), pd.Series(target - target.mean()), {}
        for name in context:
            groups = excess.groupby(context[name])
            means[name] = (groups.sum() / (groups.size() + _PRIOR_EXAMPLES)).to_dict()
        levels = Levels(**means)
        encoded = self.problem.impressions.levels(levels)[self.impression]
        self.inputs[:, [MARKETPLACE_LEVEL, CATEGORY_LEVEL]] = encoded
        return levels
