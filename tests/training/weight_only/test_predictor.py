import numpy as np
import pytest
from msgspec.structs import replace

from darwo.ranking.model import Goal, WeightOnly
from darwo.ranking.profile import ladder, profiles, responses_of
from darwo.ranking.weight_only import WeightOnlyDecider
from darwo.training.weight_only.predictor import fit_predictor
from tests.ranking import oracle
from tests.training.problems import traffic


def remembered(seed):
    """Each impression as its own history, which is the most that a history could know."""
    profile = profiles(traffic(seed), oracle.PLACEMENT)
    histories = np.c_[profile, np.full(len(profile), 5.0), np.zeros(len(profile))]
    return histories, responses_of(profile)


def fit(histories, responses):
    return fit_predictor(histories, responses, Goal(), responses[:, 0, 0].sum())


def test_a_telling_history_gains_within_the_goal_as_served():
    predictor, _ = fit(*remembered(0))
    weigher = WeightOnlyDecider(
        replace(oracle.model_with(kl_budget=1), weight_only=WeightOnly(0.3, {"seed": predictor}))
    )
    histories, responses = remembered(1)
    weights = [weigher.weigh(None, history, None).weight for history in histories]
    steps = [list(ladder(oracle.PLACEMENT)).index(weight) for weight in weights]
    earned, current = responses[np.arange(len(steps)), steps].sum(0), responses[:, 0].sum(0)
    assert earned[0] > 1.03 * current[0]
    assert earned[1] == pytest.approx(current[1], rel=0.01)
    unknown = weigher.weigh(None, None, histories[0])
    assert (unknown.weight, unknown.source, unknown.slate) == (0.3, "fixed", None)
    other_settings = profiles(traffic(1), replace(oracle.PLACEMENT, max_weight=5.0))[0]
    assert weigher.weigh(None, np.r_[other_settings, 5, 0], None).source == "fixed"


def test_a_history_of_other_impressions_gains_next_to_nothing():
    histories, responses = remembered(0)
    rivals = 1.01 * responses[:, 0, 0].sum()
    assert fit_predictor(histories[::-1].copy(), responses, Goal(), rivals) is None
