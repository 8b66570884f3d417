"""Fill ./state with a synthetic Feast store, an MLflow registry and a sample request."""

import json
from datetime import timedelta
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import xgboost as xgb
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.on_demand_feature_view import on_demand_feature_view
from feast.types import Float64

STATE = Path(__file__).resolve().parent / "state"
SEED = ["seed_price", "seed_ptr", "seed_views", "seed_sales"]
DERIVED = ["seed_log_price", "seed_sell_through", "seed_value"]
STATS = [
    f"{c}_{s}" for c in ("price", "ptr", "ad_rate") for s in ("max", "min", "mean", "median", "std")
]
COLUMNS = ["size", *STATS, "marketplace", "category", *SEED, *DERIVED]
rng = np.random.default_rng(0)

STATE.mkdir(exist_ok=True)
(STATE / "feature_store.yaml").write_text(
    "project: baseline\nprovider: local\nregistry: registry.db\n"
    "online_store: {type: sqlite, path: online.db}\nentity_key_serialization_version: 3\n"
)
now = pd.Timestamp.now(tz="UTC")
seeds = pd.DataFrame(rng.uniform(0.01, 1, (10_000, 4)), columns=SEED)
seeds.assign(seed_item_id=seeds.index, ts=now).to_parquet(STATE / "seeds.parquet")
item = Entity(name="seed_item", join_keys=["seed_item_id"], value_type=ValueType.INT64)
view = FeatureView(
    name="seed",
    entities=[item],
    schema=[Field(name=n, dtype=Float64) for n in SEED],
    source=FileSource(path=str(STATE / "seeds.parquet"), timestamp_field="ts"),
)


@on_demand_feature_view(sources=[view], schema=[Field(name=n, dtype=Float64) for n in DERIVED])
def derived(inputs: pd.DataFrame) -> pd.DataFrame:
    out = pd.DataFrame()
    out["seed_log_price"] = np.log1p(inputs["seed_price"])
    out["seed_sell_through"] = inputs["seed_sales"] / (1 + inputs["seed_views"])
    out["seed_value"] = inputs["seed_price"] * inputs["seed_ptr"]
    return out


store = FeatureStore(str(STATE))
store.apply([item, view, derived])
store.materialize(now - timedelta(days=1), now + timedelta(days=1))

X = pd.DataFrame(rng.uniform(0, 1, (5_000, len(COLUMNS))), columns=COLUMNS)
y = 7 * X.mean(axis=1) + rng.normal(0, 0.5, len(X))
model = xgb.XGBRegressor(n_estimators=200, max_depth=6, learning_rate=0.05).fit(X, y)
mlflow.set_tracking_uri(f"sqlite:///{STATE}/mlflow.db")
if mlflow.get_experiment_by_name("baseline") is None:
    mlflow.create_experiment("baseline", artifact_location=(STATE / "artifacts").as_uri())
mlflow.set_experiment("baseline")
with mlflow.start_run():
    info = mlflow.xgboost.log_model(
        model,
        name="model",
        registered_model_name="weight",
        signature=mlflow.models.infer_signature(X, y.to_numpy()),
        pip_requirements=["xgboost"],
    )
mlflow.MlflowClient().set_registered_model_alias(
    "weight", "champion", info.registered_model_version
)

items = [
    {
        "item_id": 10**11 + i,
        "price": round(rng.lognormal(3, 0.6), 2),
        "ptr": round(rng.beta(2, 60), 6),
        "ad_rate": round(rng.uniform(0.01, 0.2), 3),
    }
    for i in range(200)
]
request = {"marketplace": 1, "category": 7, "seed_item_id": 42, "items": items}
(STATE / "request.json").write_text(json.dumps(request, separators=(",", ":")))
