import numpy as np
import pytest
from msgspec.structs import replace

from darwo.ranking.model import WeightOnly
from darwo.ranking.profile import ladder, profiles, responses
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.training.weight_only.predictor import Outcomes, fit_predictor
from tests.ranking import oracle
from tests.training.problems import problem, traffic


def remembered(seed):
    """Each impression as its own history, which is the most that a history could know."""
    profile = profiles(traffic(seed), oracle.PLACEMENT)
    histories = np.c_[profile, np.full(len(profile), 5.0), np.zeros(len(profile))]
    return histories, responses(problem().on(traffic(seed)).baseline.batch, oracle.PLACEMENT)[1]


def test_a_telling_history_gains_within_the_goal_as_served():
    histories, earned = remembered(0)
    predictor, _ = fit_predictor(problem(), histories, Outcomes(earned, earned[:, 0]))
    weigher = WeightOnlyDecider(
        replace(oracle.model_with(kl_budget=1), weight_only=WeightOnly(0.25, {"seed": predictor}))
    )
    histories, earned = remembered(1)
    asked = zip(histories, traffic(1).marketplace.to_pylist(), strict=True)
    weights = [weigher.weigh(None, history, None, market).weight for history, market in asked]
    steps = [list(ladder(oracle.PLACEMENT)).index(weight) for weight in weights]
    chosen, current = earned[np.arange(len(steps)), steps].sum(0), earned[:, 0].sum(0)
    assert chosen[0] > 1.03 * current[0]
    assert chosen[1] == pytest.approx(current[1], rel=0.01)
    unknown = weigher.weigh(None, None, histories[0])
    assert (unknown.weight, unknown.source, unknown.slate) == (0.25, "fixed", None)
    other_settings = profiles(traffic(1), replace(oracle.PLACEMENT, max_weight=5.0))[0]
    assert weigher.weigh(None, np.r_[other_settings, 5, 0], None, "US").source == "fixed"


def test_a_history_of_other_impressions_gains_next_to_nothing():
    histories, earned = remembered(0)
    rivals = Outcomes(earned, 1.02 * earned[:, 0])
    assert fit_predictor(problem(), histories[::-1].copy(), rivals) is None
