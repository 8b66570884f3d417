"""The rows that regressors learn from."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from msgspec.structs import replace

from darwo.ranking.decider import Decider
from darwo.ranking.model import Floats, Forest, Ints, Levels, Regressor, Rule
from darwo.ranking.regressor import (
    CATEGORY_LEVEL,
    MARKETPLACE_LEVEL,
    TRANSFORMED_KL,
    transformed_kl,
)
from darwo.training.problem import Problem

_MOST_KL_EXAMPLES = 30_000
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
    def of(cls, problem: Problem, rule: Rule, impression: Ints, weight: Floats) -> Self:
        """With the inputs that a regressor would be served under this rule."""
        untrained = Regressor(Levels(), Forest(depth=1, feature=[0], threshold=[0], leaf=[0, 0]))
        decider = Decider(problem.model(replace(rule, regressor=untrained)))
        inputs = decider.regressor_inputs(problem.impressions, problem.baseline.slots)
        return cls(problem, impression, weight, inputs[impression])

    @classmethod
    def over_all_weights(cls, problem: Problem) -> Self:
        """The paper's examples (Eq 5): the KL that each impression has at random weights."""
        options, rng = problem.slate_options, np.random.default_rng(0)
        count = min(_MOST_KL_EXAMPLES, _WEIGHTS_PER_IMPRESSION * len(problem.impressions))
        widths = options.end - options.start
        slate = np.sort(rng.choice(len(options.kl), count, p=widths / widths.sum()))
        weight = rng.uniform(options.start[slate], options.end[slate])
        examples = cls.of(problem, Rule(0.0), options.impression[slate], weight)
        examples.inputs[:, TRANSFORMED_KL] = transformed_kl(options.kl[slate])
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
        self.inputs[:, MARKETPLACE_LEVEL] = context["marketplace"].map(levels.marketplace)
        self.inputs[:, CATEGORY_LEVEL] = context["category"].map(levels.category)
        return levels
