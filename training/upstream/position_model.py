"""Learning ptr from ads in slots: an ad sells with probability `slot weight * sigmoid(score)`.

Under this position-based model, an ad that was never shown is
no lost sale, and one in a low slot is not taken for a weak one.
"""

from typing import Any

import numpy as np
import pyarrow as pa
import xgboost
from scipy.optimize import minimize
from scipy.special import expit, logit

from darwo.errors import InputError
from darwo.ranking.impressions import codes_of, places
from darwo.ranking.model import MAX_SLOTS, Floats
from darwo.ranking.shown import slots_shown
from darwo.settings.schema import Settings
from darwo.settings.todays_ranking import assumed_ranking, slot_weights_of
from darwo.tables.positions import counted_from_one

SEEN = "_slot_weight"
PARAMETERS: dict[str, Any] = {"max_depth": 3, "eta": 0.05, "min_child_weight": 10}
_PLATT_PENALTY = 0.005


def shown_rows(table: pa.Table, settings: Settings) -> pa.Table:
    """The ads that were shown, each with its slot's weight from the settings."""
    owner, _ = codes_of(table["impression_id"])
    position = counted_from_one(table["position"].to_numpy(), settings.reading.first_position)
    zeros = np.bincount(owner[position == 0])
    if (zeros == 1).sum() > (zeros > 1).sum():
        raise InputError(
            "position is 0, which could be the first slot or an ad that was not shown. "
            "Set reading.first_position in darwo.toml: 0 if slots count from 0, else 1."
        )
    rows = np.flatnonzero(position > 0)
    rows = rows[np.lexsort((position[rows], owner[rows]))]
    purchased = table["purchased"].to_numpy()[rows]
    slot, seen = places(owner[rows]), np.zeros(len(rows))
    named = (
        table["placement"].fill_null("")
        if "placement" in table.column_names
        else pa.repeat("", len(table))
    )
    code, names = codes_of(named)
    for place, name in enumerate(names.to_pylist()):
        own, here = settings.placement(name), code[rows] == place
        counts, sizes = (
            np.bincount(one, minlength=owner.max() + 1)
            for one in (owner[rows][here], owner[code == place])
        )
        # Where positions are ranks, a slot that ever sold was shown.
        sold = int(slot[here & (purchased > 0)].max(initial=0)) + 1
        assumed = len(assumed_ranking(settings).strip(name).slot_weights)
        slots = own.slot_count or slots_shown(counts, sizes) or min(max(assumed, sold), MAX_SLOTS)
        weights = np.array(slot_weights_of(settings, own, slots))
        seen[here] = np.append(weights / weights[0], 0).take(slot[here], mode="clip")
    return table.take(rows[seen > 0]).append_column(SEEN, pa.array(seen[seen > 0]))


def method(purchased: Floats, seen: Floats, seen_in_validation: Floats) -> dict[str, Any]:
    """XGBoost's arguments for this likelihood, by Fisher scoring."""

    def objective(scores: Floats, examples: xgboost.DMatrix) -> tuple[Floats, Floats]:
        chance = expit(scores)
        curvature = seen * chance * (1 - chance) ** 2 / (1 - seen * chance).clip(1e-9)
        weight = examples.get_weight()
        return -weight * _slope(scores, purchased, seen), weight * curvature

    def metric(scores: Floats, examples: xgboost.DMatrix) -> tuple[str, float]:
        return "likelihood", float(
            examples.get_weight()
            @ _log_likelihood(scores, examples.get_label(), seen_in_validation)
        )

    level = float(logit(min(purchased.sum() / seen.sum(), 0.99)))
    params = PARAMETERS | {"base_score": level, "disable_default_eval_metric": True}
    return {"params": params, "obj": objective, "custom_metric": metric}


def platt(scores: Floats, purchased: Floats, seen: Floats, weight: Floats) -> tuple[float, float]:
    """The slope and the intercept of Platt scaling, under the same likelihood."""
    middle = scores.mean()

    def loss(line: Floats) -> tuple[float, Floats]:
        scaled = line[0] * (scores - middle) + line[1]
        pull = weight * _slope(scaled, purchased, seen)
        gradient = np.array([2 * _PLATT_PENALTY * line[0] - pull @ (scores - middle), -pull.sum()])
        return _PLATT_PENALTY * line[0] ** 2 - float(
            weight @ _log_likelihood(scaled, purchased, seen)
        ), gradient

    start = [1.0, logit(min(purchased.sum() / seen.sum(), 0.99))]
    slope, intercept = minimize(loss, start, jac=True, method="L-BFGS-B").x
    return float(slope), float(intercept - slope * middle)


def _log_likelihood(scores: Floats, purchased: Any, seen: Floats) -> Floats:
    sells = (seen * expit(scores)).clip(1e-15, 1 - 1e-15)
    return np.asarray(purchased * np.log(sells) + (1 - purchased) * np.log1p(-sells))


def _slope(scores: Floats, purchased: Floats, seen: Floats) -> Floats:
    """Of the log likelihood, by each score."""
    chance = expit(scores)
    return np.asarray((purchased - seen * chance) * (1 - chance) / (1 - seen * chance).clip(1e-9))
