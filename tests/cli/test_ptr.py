import json
import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import roc_auc_score

import darwo
from darwo.errors import StoreError
from darwo.project import Project
from darwo.registry.tracking import Run, Tracking
from darwo.simulation.traffic import FEATURES, simulate
from darwo.training.upstream import ptr
from darwo.training.upstream.purchase_model import decode_purchase_model


def traffic(impressions, seed):
    """With no positions: every candidate could be bought."""
    log = pa.concat_tables(simulate(impressions, seed, "long-tail", features=True)).to_pandas()
    bought = np.random.default_rng(seed).random(len(log)) < log.ptr
    return log.drop(columns="position").assign(purchased=bought.astype(np.int8))


@pytest.fixture(scope="module")
def log():
    return traffic(2_500, 0).drop(columns="ptr")


@pytest.fixture(scope="module")
def fitted(log, tmp_path_factory, empty_folder):
    folder = shutil.copytree(empty_folder, tmp_path_factory.mktemp("ptr") / "project")
    log.to_parquet(folder / "log.parquet")
    features = [*FEATURES, "marketplace"]
    return folder, *ptr.fit(Project.open(folder), str(folder / "log.parquet"), features, [])


def test_predictions_on_fresh_traffic_add_up_and_beat_any_one_feature(cli, fitted, tmp_path):
    fresh = traffic(1_500, 1).assign(note="007")
    fresh.loc[:50, "marketplace"] = "never seen"
    fresh.loc[20:80, "sales"] = np.nan
    fresh.to_csv(tmp_path / "fresh.csv", index=False)
    out = tmp_path / "out.parquet"
    result = cli("ptr", "predict", tmp_path / "fresh.csv", "--out", out, "--project", fitted[0])
    assert result.returncode == 0, result.stderr
    written = pd.read_parquet(out)
    assert set(written) == set(fresh)
    assert written[["item_id", "note", "price"]].equals(fresh[["item_id", "note", "price"]])
    assert not np.allclose(written.ptr, fresh.ptr)
    assert written.ptr.mean() == pytest.approx(fresh.ptr.mean(), rel=0.15)
    alone = [abs(roc_auc_score(fresh.purchased, fresh[f].fillna(0)) - 0.5) for f in FEATURES]
    assert roc_auc_score(fresh.purchased, written.ptr) - 0.5 > max(alone)


def test_orders_give_the_fit_that_the_column_gave(cli, fitted, log, project, tmp_path):
    log.assign(purchased="unknown").to_parquet(tmp_path / "log.parquet")
    log.query("purchased == 1")[["impression_id", "item_id"]].to_csv(tmp_path / "orders.csv")
    options = ("--features", ",".join([*FEATURES, "marketplace"]), "--project", project.root)
    files = (tmp_path / "log.parquet", "--outcomes", tmp_path / "orders.csv")
    answer = json.loads(cli("ptr", "fit", *files, *options, "--json").stdout)
    assert {name: answer[name] for name in fitted[2]} == pytest.approx(fitted[2])

    (tmp_path / "orders.csv").write_text("impression_id,item_id\nnone,none\n")
    assert "No order in" in cli("ptr", "fit", *files, *options).stderr


def test_an_unshown_ad_is_no_lost_sale_and_a_low_slot_no_weak_item(project):
    log, fresh = (
        darwo.simulate(size, seed=seed, market="long-tail", features=True).to_frame()
        for size, seed in ((12_000, 0), (1_000, 1))
    )
    ratios = []
    for columns in (["ptr"], ["ptr", "position"]):
        darwo.ptr.fit(log.drop(columns=columns), FEATURES, project=project.root)
        predicted = darwo.ptr.predict(fresh, project=project.root).to_frame().ptr
        is_shown = fresh.position.notna()
        ratios.append(predicted[is_shown].sum() / fresh.ptr[is_shown].sum())
    assert ratios[0] == pytest.approx(1, abs=0.15)
    assert ratios[1] < 0.5


def test_a_flag_predicts_alike_however_a_file_spells_it(project, log, tmp_path):
    flagged = log.assign(free=log.sales > 25)
    darwo.ptr.fit(flagged, ["similarity"], ["free"], project=project.root)
    flagged.to_csv(tmp_path / "log.csv", index=False)
    typed, spelt = (
        darwo.ptr.predict(one, project=project.root).to_frame().ptr
        for one in (flagged, tmp_path / "log.csv")
    )
    assert typed.equals(spelt)
    assert typed[flagged.free].mean() != pytest.approx(typed[~flagged.free].mean(), rel=0.2)


def test_the_run_holds_the_figures_and_a_json_model(fitted, tmp_path):
    folder, run_id, figures = fitted
    tracking = Tracking(Project.open(folder))
    assert tracking.client.get_run(run_id).data.metrics == figures
    Run(tracking, run_id).artifacts().download_artifacts("", str(tmp_path))
    (stored,) = tmp_path.iterdir()
    newer = json.loads(stored.read_text()) | {"format_version": 2}
    with pytest.raises(StoreError, match="Upgrade darwo"):
        decode_purchase_model(json.dumps(newer).encode())


def test_the_split_goes_by_time_whatever_the_order_of_rows(cli, log, fitted, tmp_path):
    log.sample(frac=1, random_state=0).to_parquet(tmp_path / "log.parquet")
    features = ("--features", ",".join(FEATURES), "--text-features", "marketplace")
    result = cli(
        "ptr", "fit", tmp_path / "log.parquet", *features, "--project", fitted[0], "--json"
    )
    figures = json.loads(result.stdout)
    latest = log[log.impression_id.isin(log.impression_id.unique()[2_000:])]
    assert figures["purchase_rate"] == pytest.approx(latest.purchased.mean())
    assert figures["auc"] == pytest.approx(fitted[2]["auc"])


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ("sales", "Use a longer log"),
        ("sales,Purchased", "purchased cannot be a feature"),
        ("salez", "salez"),
        ("brand", "--text-features"),
        ("", "No features"),
    ],
)
def test_a_fit_that_cannot_work_says_why(cli, log, tmp_path, features, cause):
    log.head(500).assign(brand="acme").to_parquet(tmp_path / "log.parquet")
    result = cli(
        "ptr", "fit", tmp_path / "log.parquet", "--features", features, "--project", tmp_path
    )
    assert result.returncode == 2
    assert cause in result.stderr


@pytest.mark.parametrize("run", [(), ("--run", "0" * 32), ("--run", "x' or 'a")])
def test_predicting_without_a_model_points_to_fit(cli, fitted, tmp_path, run):
    project = fitted[0] if run else tmp_path
    out = tmp_path / "out.csv"
    result = cli(
        "ptr", "predict", fitted[0] / "log.parquet", "--out", out, "--project", project, *run
    )
    assert result.returncode == 2
    assert "darwo ptr fit" in result.stderr
