import json

import msgspec
import pandas as pd
import pytest

import darwo
from darwo.ranking.decider import Decider
from darwo.ranking.model import Rule
from tests.projects import plain_model, register
from tests.tables.logs import clean_log

LOG = clean_log()


def test_score_writes_each_impressions_decision_whatever_the_layout(cli, project, tmp_path):
    def score(log, *options):
        return cli("score", tmp_path / log, "--out", out, "--project", project.root, *options)

    model, out = plain_model(Rule(0.1)), tmp_path / "out.jsonl"
    version = register(project, model)
    LOG.to_parquet(tmp_path / "log.parquet")
    assert "darwo promote" in score("log.parquet").stderr

    done = score("log.parquet", "--model", "challenger", "--json")
    assert json.loads(done.stdout) == {"out": str(out), "impressions": 12, "model_version": version}
    expected = []
    for name, rows in LOG.groupby("impression_id"):
        numbers = (rows[column].to_numpy().copy() for column in ("price", "ptr", "ad_rate"))
        decision = Decider(model, version).decide(list(rows["item_id"]), *numbers)
        expected.append({"impression_id": name, **msgspec.structs.asdict(decision)})
    written = out.read_text()
    assert [json.loads(line) for line in written.splitlines()] == expected

    LOG.sample(frac=1, random_state=0).to_csv(tmp_path / "shuffled.csv")
    out.unlink()
    assert score("shuffled.csv", "--model", version).returncode == 0
    assert out.read_text() == written

    LOG.assign(ptr=2).to_csv(tmp_path / "bad.csv")
    assert score("bad.csv", "--model", version).returncode == 2
    assert out.read_text() == written


def test_a_frame_is_scored_in_memory_whatever_its_positions(project, tmp_path):
    version = register(project, plain_model(Rule(0.1)))
    options = {"model": version, "project": project.root}
    written = darwo.score(LOG, out=tmp_path / "out.parquet", **options)
    assert "decisions for 12 impressions to" in repr(written)
    kept = darwo.score(LOG.assign(position="top")[::-1], **options)
    pd.testing.assert_frame_equal(kept.to_frame(), pd.read_parquet(tmp_path / "out.parquet"))


@pytest.mark.parametrize(
    ("log", "out"),
    [("logs/a.csv", "logs/a.csv"), ("logs/a.csv", "link.csv"), ("logs", "logs/out.csv")],
)
def test_score_never_writes_over_or_into_its_log(cli, tmp_path, log, out):
    (tmp_path / "logs").mkdir()
    LOG.to_csv(tmp_path / "logs/a.csv")
    (tmp_path / "link.csv").symlink_to(tmp_path / "logs/a.csv")
    done = cli("score", tmp_path / log, "--out", tmp_path / out, "--project", tmp_path)
    assert done.returncode == 2
    assert "is the log, or is inside its folder" in done.stderr
