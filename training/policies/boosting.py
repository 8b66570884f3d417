"""Fitting XGBoost, and flattening its trees for the ranking kernel."""

import json
from typing import Any

import numpy as np
import xgboost as xgb

from darwo.ranking.model import Floats, Forest
from darwo.training.policies import Regression, r_squared

# One thread gives the same trees on every machine.
_USUAL = {"nthread": 1, "max_bin": 64, "learning_rate": 0.15, "min_child_weight": 20}


def boost(
    name: str, inputs: Floats, labels: Floats, rounds: int, **chosen: Any
) -> tuple[Forest, Regression]:
    parameters, examples = _USUAL | chosen, xgb.DMatrix(inputs, labels, nthread=1)
    booster = xgb.train(parameters, examples, rounds)
    tracked = parameters | {"rounds": rounds, "examples": len(labels)}
    r2 = r_squared(labels, booster.predict(examples))
    regression = Regression(name, tracked, r2, bytes(booster.save_raw("ubj")))
    return _flatten(booster, chosen["max_depth"]), regression


def _flatten(booster: xgb.Booster, depth: int) -> Forest:
    """The booster's trees, of at most this depth, with its base score added to the first."""
    learner = json.loads(booster.save_raw("json"))["learner"]
    trees = learner["gradient_booster"]["model"]["trees"]
    feature: list[int] = []
    threshold: list[float] = []
    leaf: list[float] = []
    base = json.loads(learner["learner_model_param"]["base_score"])[0]
    for tree in trees:
        # XGBoost keeps a leaf's value where a split keeps its threshold.
        numbers, level = np.array(tree["split_conditions"], np.float32), np.array([0])
        children = np.column_stack([tree["left_children"], tree["right_children"]])
        for _ in range(depth):
            feature += np.array(tree["split_indices"])[level].tolist()
            threshold += numbers[level].tolist()
            level = np.where(children[level] < 0, level[:, None], children[level]).ravel()
        leaf += (numbers[level].astype(np.float64) + base).tolist()
        base = 0.0
    return Forest(depth, feature, threshold, leaf)
