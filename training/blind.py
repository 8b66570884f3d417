"""Fitting how /weight picks a weight, from a history of the seed item and no candidates."""

from typing import TYPE_CHECKING

from msgspec import Struct

from darwo.ranking.impressions import Impressions
from darwo.ranking.model import Blind
from darwo.training.evaluate import Lift, evaluate
from darwo.training.fit import fit_model
from darwo.training.problem import Problem

if TYPE_CHECKING:
    from darwo.feature_repo.snapshots import Snapshots


class BlindEvaluation(Struct, frozen=True):
    ad_revenue: Lift
    purchases: Lift
    total_revenue: Lift


def fit_blind(
    problem: Problem, holdout: Impressions, snapshots: "Snapshots"
) -> tuple[Blind, BlindEvaluation]:
    fixed = fit_model(problem, "fixed")
    found = evaluate(fixed, holdout)
    return Blind(fixed.rule.fixed_weight or 0.0), BlindEvaluation(
        found.ad_revenue, found.purchases, found.total_revenue
    )
