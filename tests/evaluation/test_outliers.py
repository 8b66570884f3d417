import pytest

import darwo
from benchmarks.worlds import traffic
from darwo.evaluation.judging import evaluate
from darwo.settings.schema import Settings
from darwo.training.dataset import load_dataset
from darwo.training.fit import fit_model

LOG = traffic(1500, 0).log(0).assign(sample_weight=1.0)


def gain(log):
    dataset = load_dataset(log, Settings(), observe=True)
    assert len(dataset.observed.timestamp) == len(dataset.fit) + len(dataset.holdout)
    model = fit_model(dataset.problem(Settings()), "priced")
    return evaluate(model, dataset.holdout).ad_revenue.value


@pytest.mark.parametrize("impression", [10, 1400])
@pytest.mark.parametrize(
    ("column", "value", "named"),
    [("price", 9_999_999, "9,999,999"), ("sample_weight", 1e6, "sample_weight of 1e+06")],
)
def test_one_wild_value_is_named_and_decides_nothing(tmp_path, impression, column, value, named):
    wild = LOG.copy()
    first = 40 * impression
    wild.loc[first : first + 39 * (column == "sample_weight"), column] = value
    [note] = darwo.check(wild, project=tmp_path).notes
    assert named in str(note)
    assert f"d00-{impression:07}" in str(note)
    assert gain(wild) == pytest.approx(gain(LOG), abs=0.3)


def test_dear_goods_that_are_common_are_no_outliers(tmp_path):
    dear = LOG.assign(price=LOG["price"].where(LOG.index // 40 % 10 > 0, 200 * LOG["price"]))
    assert darwo.check(dear, project=tmp_path).notes == []


@pytest.mark.parametrize("price", [99_999, 9_999_999])
def test_a_wild_price_in_many_impressions_decides_nothing(price):
    wild = LOG.copy()
    wild.loc[:: 40 * 12, "price"] = price
    assert gain(wild) == pytest.approx(gain(LOG[LOG.index // 40 % 12 > 0]))
