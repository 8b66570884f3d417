import asyncio

import numpy as np
from msgspec.structs import replace

from darwo.feature_repo.online import Online
from darwo.ranking.aggregates import AGGREGATE_NAMES
from darwo.serving.handler import Handler
from darwo.serving.http.parsing import Parser
from darwo.serving.http.request import RerankRequest
from darwo.serving.routing.table import Route, RoutingTable
from tests.serving.harness import changed, copy_of, impression


def test_a_push_reaches_the_champions_histories_without_an_arms_filter(trained, ranker, tmp_path):
    project, model = copy_of(trained, tmp_path, "[serving]\npush_features = true"), ranker.model
    strict = Route("1", replace(model, quality_thresholds={"quality": 0.5}), "strict", 1.0)
    RoutingTable(Route("1", model), "study", (strict,)).write(tmp_path / "routing.json")
    body = changed(impression(size=10, unit_id=1, seed_item_id="new"), quality=[0.1, 0.9] * 5)

    handler = Handler(project, tmp_path / "routing.json")
    assert len(asyncio.run(handler.rerank(Parser(RerankRequest).from_fields(body))).slate) == 5
    handler.close()
    [history], _ = Online(project).read(["new"], [], model.weight_only.history_set)
    assert np.isclose(history[AGGREGATE_NAMES.index("recall_size")], 10)
