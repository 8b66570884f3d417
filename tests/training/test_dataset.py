import numpy as np
import pyarrow as pa
import pytest

from darwo.errors import InputError
from darwo.settings.schema import Settings
from darwo.simulation.traffic import simulate
from darwo.tables.write import write_table
from darwo.training import dataset, sampling

LOG = pa.concat_tables(simulate(200, 0, "long-tail"))


def load(folder, table=LOG, name="log.parquet", **settings):
    write_table(folder / name, table)
    return dataset.load_dataset(str(folder / name), Settings(**settings), observe=True)


@pytest.mark.parametrize("dropped", [[], ["timestamp"]])
def test_the_latest_impressions_judge_in_any_row_order(tmp_path, dropped):
    table = LOG.drop_columns(dropped)
    clean = load(tmp_path, table)
    mixed = load(tmp_path, table.take(np.random.default_rng(0).permutation(len(table))), "log.csv")
    assert (
        clean.holdout.impression_id.to_pylist() == LOG["impression_id"].unique().to_pylist()[140:]
    )
    assert clean.fit.timestamp.max() <= clean.holdout.timestamp.min()
    assert mixed.fingerprint == clean.fingerprint
    assert mixed.fit.item_id.equals(clean.fit.item_id)
    assert sorted(mixed.observed.timestamp) == [*clean.fit.timestamp, *clean.holdout.timestamp]


@pytest.mark.parametrize("name", ["price", "ptr", "ad_rate", "quality"])
def test_one_other_value_changes_the_fingerprint(tmp_path, name):
    values = LOG[name].to_numpy().copy()
    values[7] += 0.01
    changed = LOG.set_column(LOG.column_names.index(name), name, pa.array(values))
    assert load(tmp_path, changed).fingerprint != load(tmp_path).fingerprint


def test_a_large_log_is_sampled_but_wholly_observed(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_IMPRESSIONS", 25)
    loaded = load(tmp_path)
    assert (len(loaded.fit), len(loaded.holdout), len(loaded.observed.timestamp)) == (25, 25, 200)
    assert loaded.fit.timestamp.max() <= loaded.holdout.timestamp.min()


def test_a_log_that_is_read_twice_gives_what_one_that_is_kept_does(tmp_path, monkeypatch):
    kept = load(tmp_path)
    monkeypatch.setattr(sampling, "MOST_CANDIDATES", len(LOG) - 1)
    again = load(tmp_path)
    for one, other in ((kept.fit, again.fit), (kept.holdout, again.holdout)):
        assert one.impression_id.equals(other.impression_id)
        assert one.item_id.equals(other.item_id)
        assert np.array_equal(one.ptr, other.ptr)


def test_a_misspelt_marketplace_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"(?s)'uk'.*'UK'"):
        load(tmp_path, currency_rates={"uk": 1.27})


def test_a_log_in_two_currencies_needs_their_rates(tmp_path):
    is_british = LOG["marketplace"].to_numpy() == "UK"
    price = pa.array(LOG["price"].to_numpy() * np.where(is_british, 150, 1))
    mixed = LOG.set_column(LOG.column_names.index("price"), "price", price)
    with pytest.raises(InputError, match=r"(?s)'UK'.*currency_rates"):
        load(tmp_path, mixed, holdout_share=0.05)
    assert (
        load(tmp_path, mixed, holdout_share=0.05, currency_rates={"UK": 1 / 150}).impressions == 200
    )
