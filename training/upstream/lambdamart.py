"""Fitting the purchase model: trees on the earliest impressions, scaling on the next ones."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xgboost
from msgspec.structs import asdict
from sklearn.metrics import log_loss, roc_auc_score

from darwo import progress
from darwo.errors import InputError
from darwo.evaluation.ranking_quality import ranking_quality
from darwo.ranking.impressions import codes_of, places
from darwo.ranking.model import Floats, Ints
from darwo.training.upstream import position_model
from darwo.training.upstream.position_model import SEEN
from darwo.training.upstream.purchase_model import Features, PurchaseModel

PARAMETERS = {
    "objective": "rank:ndcg",
    "lambdarank_pair_method": "topk",
    "lambdarank_num_pair_per_sample": 32,
    "eval_metric": "ndcg",
    "max_depth": 4,
    "eta": 0.1,
}
_MOST_TREES = 400
_PATIENCE = 30
_MOST_LEVELS = 1_000
_PARTS = {"earliest 60%": 0.6, "next 20%": 0.8, "latest 20%": 1.0}
MIN_IMPRESSIONS = 20
"""In each part: those that have both a candidate that was bought and one that was not."""


@dataclass(frozen=True)
class _Part:
    """Whole impressions, with their rows together and numbered from 0 in `owner`."""

    rows: pa.Table
    owner: Ints

    @property
    def purchased(self) -> Floats:
        return np.asarray(self.rows["purchased"])

    @property
    def seen(self) -> Floats:
        """Each row's slot weight, or 1 where the log has no positions."""
        return (
            np.asarray(self.rows[SEEN])
            if SEEN in self.rows.column_names
            else np.ones(len(self.rows))
        )

    @property
    def weight(self) -> Floats:
        if "sample_weight" not in self.rows.column_names:
            return np.ones(len(self.rows))
        weight = np.asarray(self.rows["sample_weight"].fill_null(1.0))
        return np.asarray(weight / weight.mean())

    @property
    def ranks_something(self) -> np.typing.NDArray[np.bool_]:
        bought = np.bincount(self.owner, self.purchased)
        return (bought > 0) & (bought < np.bincount(self.owner))

    def examples(self, features: Features) -> xgboost.DMatrix:
        """Without positions, only an impression that ranks something teaches LambdaMART."""
        is_ranking = SEEN not in self.rows.column_names
        kept = self.ranks_something[self.owner] | (not is_ranking)
        return xgboost.DMatrix(
            features.matrix(self.rows.filter(kept)),
            self.purchased[kept],
            weight=None if is_ranking else self.weight,
            qid=self.owner[kept] if is_ranking else None,
            feature_types=["c" if name in features.levels else "q" for name in features.names],
            enable_categorical=True,
        )


class _Progress(xgboost.callback.TrainingCallback):
    def __init__(self, advance: Callable[[float], None]) -> None:
        self._advance = advance

    def after_iteration(self, model: object, epoch: int, evals_log: object) -> bool:
        self._advance(1)
        return False


def fit_purchase_model(
    table: pa.Table, numbers: Sequence[str], texts: Sequence[str]
) -> tuple[PurchaseModel, dict[str, float]]:
    """The model, and its figures on the latest impressions, which it never saw."""
    earliest, middle, latest = _split_by_time(table)
    features = Features(list(numbers), {name: _commonest(earliest.rows[name]) for name in texts})
    by_slot = SEEN in table.column_names
    method: dict[str, Any] = (
        position_model.method(earliest.purchased, earliest.seen, middle.seen)
        if by_slot
        else {"params": PARAMETERS}
    )
    with progress.step("Fitting the trees", _MOST_TREES) as advance:
        booster = xgboost.train(
            dtrain=earliest.examples(features),
            num_boost_round=_MOST_TREES,
            evals=[(middle.examples(features), "middle")],
            callbacks=[
                xgboost.callback.EarlyStopping(rounds=_PATIENCE, maximize=True, save_best=True),
                _Progress(advance),
            ],
            verbose_eval=False,
            **method,
        )
    with progress.step("Calibrating"):
        scores = booster.inplace_predict(features.matrix(middle.rows)).astype(np.float64)
        slope, intercept = position_model.platt(
            scores, middle.purchased, middle.seen, middle.weight
        )
        model = PurchaseModel(features, booster.save_raw("json").decode(), slope, intercept)
        return model, _judge(model.predict(latest.rows), latest)


def _split_by_time(table: pa.Table) -> list[_Part]:
    """Without timestamps, impressions keep the order in which they first appear."""
    owner, ids = codes_of(table["impression_id"])
    if "timestamp" in table.column_names:
        starts = np.full(len(ids), np.iinfo(np.int64).max)
        np.minimum.at(starts, owner, table["timestamp"].cast(pa.int64()).to_numpy())
        order = pc.sort_indices(
            pa.table({"start": starts, "id": ids}), [("start", "ascending"), ("id", "ascending")]
        )
        owner = np.argsort(order.to_numpy())[owner]
    # Equal scores rank by row, so the file's order of candidates would otherwise reach the model.
    keys = table.append_column("_owner", pa.array(owner))
    by = [name for name in ("_owner", "item_id") if name in keys.column_names]
    rows = pc.sort_indices(keys, [(name, "ascending") for name in by]).to_numpy()
    parts, first = [], 0
    for name, share in _PARTS.items():
        end = round(share * len(ids))
        own = rows[(first <= owner[rows]) & (owner[rows] < end)]
        parts.append(_Part(table.take(own), owner[own] - first))
        if (found := int(parts[-1].ranks_something.sum())) < MIN_IMPRESSIONS:
            raise InputError(
                f"The {name} of the log has {found} impressions with both a candidate that was "
                f"bought and one that was not, and needs {MIN_IMPRESSIONS}. Use a longer log, "
                "with every candidate that was shown."
            )
        first = end
    return parts


def _commonest(column: pa.ChunkedArray) -> list[str]:
    counts = pa.Table.from_struct_array(pc.value_counts(column.drop_null()))
    ordered = counts.sort_by([("counts", "descending"), ("values", "ascending")])
    return list(ordered["values"][:_MOST_LEVELS].to_pylist())


def _judge(ptr: Floats, part: _Part) -> dict[str, float]:
    purchased = part.purchased
    # Ties are broken at random, as item ids or a file's order could give the purchases away.
    order = np.lexsort((np.random.default_rng(0).random(len(ptr)), -ptr, part.owner))
    bought = purchased[order] > 0
    return {
        "auc": float(roc_auc_score(purchased, ptr)),
        "log_loss": float(log_loss(purchased, part.seen * ptr)),
        "mean_ptr": float((part.weight * part.seen * ptr).mean()),
        "purchase_rate": float((part.weight * purchased).mean()),
        **asdict(ranking_quality(part.owner[bought], places(part.owner)[bought] + 1)),
    }
