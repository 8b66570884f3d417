import pandas as pd
import pyarrow as pa
import pytest

from darwo.errors import InputError
from darwo.ranking.decider import Decider
from darwo.ranking.model import Rule
from darwo.settings.schema import Settings
from darwo.tables.frame import impressions_from_frame, score_frame
from darwo.tables.score import score_log
from tests.projects import plain_model
from tests.tables.logs import assert_holds, clean_log

LOG = clean_log()
FRAMES = {
    "clean": LOG,
    "shuffled": LOG.sample(frac=1, random_state=0),
    "indexed": LOG.set_index("impression_id"),
    "nullable": LOG.convert_dtypes(),
    "arrow-backed": LOG.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": LOG.astype({"item_id": "category", "impression_id": "category"}),
    "float32": LOG.astype({"ptr": "float32", "ad_rate": "float32"}),
    "text": LOG.astype(str),
    "odd extras": LOG.assign(extra=object()).rename(columns={"extra": 0}),
    "mixed ids": LOG.assign(item_id=[7 if one == "7" else one for one in LOG["item_id"]]),
    "arrow": pa.concat_tables(pa.Table.from_pandas(part) for part in (LOG[:9], LOG[9:])),
}


@pytest.mark.parametrize("name", FRAMES)
def test_any_frame_gives_the_clean_values(name):
    assert_holds(impressions_from_frame(FRAMES[name], Settings()), LOG)


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (LOG.assign(ptr=[0.1, 2] + [0.1] * (len(LOG) - 2)), r"ptr, 1 row: is above 1.\n +row 1 "),
        (LOG.drop(columns="item_id"), "column item_id: is missing"),
        (LOG.drop(columns="price"), "column price: is missing"),
        (LOG.assign(impression_id=None), "column impression_id, .*: is empty"),
        (pd.DataFrame(), "is missing"),
        (LOG.to_dict(), "DataFrame"),
    ],
)
def test_a_bad_frame_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        impressions_from_frame(frame, Settings())


def test_a_frame_scores_as_its_file_does(tmp_path):
    model = plain_model(Rule(0.1))
    log = LOG.assign(impression_id=LOG["impression_id"].astype(int)).sample(frac=1, random_state=0)
    log.to_csv(tmp_path / "log.csv")
    score_log(model, "3", tmp_path / "log.csv", tmp_path / "out.parquet", Settings())
    scored = score_frame(Decider(model, "3"), log, Settings())
    pd.testing.assert_frame_equal(scored, pd.read_parquet(tmp_path / "out.parquet"))
    assert scored["impression_id"].tolist() == [str(i) for i in range(12)]
    assert list(score_frame(Decider(model), log[:0], Settings())) == list(scored)
