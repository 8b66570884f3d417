"""The main job on real invoices: Online Retail, by Daqing Chen (UCI, doi:10.24432/C5BW33)."""

import httpx
import numpy as np
import pandas as pd
import pytest

import darwo
from darwo.serving.launch import launch
from tests.ranking import oracle

NUMBERS = ["price", "ptr", "ad_rate"]


def test_train_on_the_first_70_percent_then_promote_score_and_serve(cli, project, public_data):
    log = pd.read_parquet(public_data("giftware_onlineretail.parquet"))
    ids = log["impression_id"].unique()
    is_early = log["impression_id"].isin(ids[: round(0.7 * len(ids))])
    log[is_early].to_parquet(project.root / "early.parquet")
    for command in (["train", project.root / "early.parquet"], ["promote"]):
        assert cli(*command, "--project", project.root).returncode == 0

    later, ranker = log[~is_early], darwo.load(project=project.root)
    scored = ranker.score(later).set_index("impression_id")
    ours, current = np.zeros(5), np.zeros(5)
    with launch(project) as url, httpx.Client(base_url=url, trust_env=False) as client:
        for number, (name, rows) in enumerate(later.groupby("impression_id")):
            items, columns = rows["item_id"].tolist(), rows[NUMBERS].to_numpy().T
            decided = scored.loc[str(name)]
            slate = oracle.top(*columns, decided.weight, ids=items)
            assert list(decided.slate) == [items[i] for i in slate]
            ours += oracle.measure(*columns, slate)
            current += oracle.measure(*columns, oracle.top(*columns, 0.25, ids=items))
            if number < 300:
                request = rows[["marketplace", "category"]].iloc[0].to_dict()
                request["candidates"] = rows[["item_id", *NUMBERS]].to_dict("list")
                answer = client.post("/rerank", json=request).json()
                assert answer["slate"] == ranker.rerank(request).slate == list(decided.slate)
                assert answer["weight"] == pytest.approx(decided.weight)

    assert ours[1] >= 1.07 * current[1]
    assert ours[2] >= 0.995 * current[2]
    assert ours[3] >= 0.9975 * current[3]
